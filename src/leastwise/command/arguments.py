"""The command line. Imports nothing heavy, so that --help and a wrong call answer at once."""

import csv
import math
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from os.path import exists, realpath
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from leastwise.estimators.registry import estimator_class, method_names

_DATA = "a CSV, TSV, Parquet, Excel, Stata, SPSS or SAS file; a folder or quoted glob of them; or - for standard input"
_TABLES = ("means", "slopes", "combine", "invert", "forecast")
QUESTIONS = ("at", "test", "effect", "backtest", *_TABLES)  # what can be asked of one fit
_FOR_ONE_FORMULA = (*QUESTIONS, "by", "window", "diagnose", "save", "plot", "report", "output")
_OF_A_TABLE = ("keep", "drop", "label", "titles", "headings", "row", "note", "statistics", "intervals", "round")

_MODEL = "a model saved by 'fit --save'"


class _StoreOnce(Action):
    """argparse would keep the last of a repeated option, and drop the others in silence."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        seen = vars(namespace).setdefault("options_seen", set())
        if self.dest in seen and getattr(namespace, self.dest) != values:
            parser.error(f"{option} is given twice, with different values; give it once")
        seen.add(self.dest)
        setattr(namespace, self.dest, values)


def parse_arguments(words: Sequence[str]) -> Namespace:
    """Exits with status 2 on a wrong call."""
    parser = ArgumentParser("leastwise", description="Linear regression that is right to the last digit.")
    parser.add_argument("--version", action="store_true", help="print the version and the kernel in use")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.register("action", None, _StoreOnce)
        return added

    _add_fit(fit := command("fit", "fit a regression and print its summary"))
    _add_predict(command("predict", "write every row of a file with its prediction added"))
    _add_score(command("score", "measure a saved model's errors on data that has the response"))
    _add_show(show := command("show", "print a saved model"))

    words = _with_signs_attached(words)
    takers = _add_settings(fit) if _may_need_settings(parser, words) else {}
    arguments = parser.parse_args(words)
    arguments.takers = takers
    arguments.settings = {name: value for name in takers if (value := getattr(arguments, name)) is not None}
    if not (arguments.command or arguments.version):
        parser.error("give a command: fit, predict, score or show")
    if arguments.command == "show" and (arguments.sql or arguments.excel) and _given(arguments, QUESTIONS):
        show.error("--sql and --excel print only the expression; leave out the other options")
    if arguments.command in ("fit", "show") and (conflict := _question_conflict(arguments)):
        (fit if arguments.command == "fit" else show).error(conflict)
    if arguments.command == "fit" and (conflict := _conflict(arguments)):
        fit.error(conflict)
    return arguments


def _may_need_settings(parser: ArgumentParser, words: Sequence[str]) -> bool:
    """The methods' own options are added only then, since that imports every estimator."""
    return "fit" in words[:1] and ("-h" in words or "--help" in words or bool(parser.parse_known_args(words)[1]))


def _add_settings(parser: ArgumentParser) -> dict[str, list[str]]:
    """An option for each field of an estimator. Returns the methods that take each."""
    from leastwise.estimators.estimator import all_settings

    takers = {name: methods for name, methods in all_settings().items() if name != "seed"}  # which folds use too
    add = parser.add_argument_group("settings of a method").add_argument
    for name, methods in takers.items():
        field = estimator_class(methods[0]).fields()[name]
        default = "" if field.default is None or methods[1:] else f"; default {field.default}"
        meaning = f"{field.metadata.get('meaning', name)} (for {', '.join(methods)}{default})"
        add(f"--{name.replace('_', '-')}", help=meaning.replace("%", "%%"), **_parsing(field.type))
    return takers


def _parsing(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, UnionType):
        annotation = get_args(annotation)[0]
    if get_origin(annotation) is Literal:
        return {"choices": get_args(annotation)}
    if annotation == Sequence[str]:  # a term may hold commas
        return {"metavar": "TERM", "type": typed, "action": "append"}
    if get_origin(annotation) is Sequence:
        item = _parsing(get_args(annotation)[0])["type"]
        return {"metavar": "A,B,...", "type": lambda text: list(map(item, text.split(","))), "action": "extend"}
    return {"metavar": "N" if annotation is int else "X", "type": {int: _count, float: float}.get(annotation, typed)}


def _add_fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("formula", metavar="FORMULA", type=typed, help='the model, as in R: "y ~ x + log(z) + group"')
    add(
        "more_formulas", metavar="MORE", type=typed, nargs="*", default=[], help="further formulas, to set side by side"
    )
    add("--weights", metavar="COLUMN", type=typed, help='precision weights: a column, or an expression like "1/sd^2"')
    add("--where", metavar="CONDITION", type=typed, help='fit only the rows that meet this, such as "year >= 2000"')
    add("--time", metavar="COLUMN", type=typed, help="orders the rows, for lags, windows and Newey-West errors")
    add("--unit", metavar="COLUMN", type=typed, help="whose series each row belongs to, for lags in a panel")
    add("--fill", action="store_true", help="fill and mark the gaps in predictors, instead of skipping their rows")
    add("--pool", metavar="N", type=_count, help="join the levels of fewer than N rows, and new ones, as (other)")

    _add_questions(parser)

    add = parser.add_argument_group("many fits").add_argument
    add("--by", metavar="COLUMN", type=typed, action="append", help="make a fit for each level of this column")
    add("--window", metavar="N", type=_count_or_text, help="make a fit for each run of N rows, or a span such as 90d")
    add("--min-rows", metavar="N", type=_count, help="the fewest usable rows that a window needs for a fit")
    add("--expanding", action="store_true", help="let the windows grow from N rows, keeping the first")
    add("-o", "--output", metavar="FILE", help="write the table of coefficients as .csv, .tsv, .parquet or .xlsx")

    add = parser.add_argument_group("inference").add_argument
    add("--level", type=_level, default=0.95, help="level of the intervals (default 0.95)")
    kinds = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster", "cr2", "cr3", "hac", "driscoll-kraay")
    add("--errors", type=str.lower, choices=kinds, help="kind of standard errors (default classical)")
    add(
        "--cluster",
        metavar="COLUMN",
        type=typed,
        action="append",
        help="cluster the errors, as by a or a^b; repeatable",
    )
    add("--lags", metavar="N", type=_count, help="lags for Newey-West or Driscoll-Kraay errors")
    add("--df", choices=("effective", "conventional"), help="degrees of freedom with robust errors (default effective)")
    add("--bootstrap", metavar="N", type=_count, help="add p-values from N draws of the wild cluster bootstrap")
    noises = ("independent", "ar1", "serial")
    add("--noise", type=str.lower, choices=noises, help="how the noise runs through time, in the fit and its forecast")
    add("--smearing", action="store_true", help="for a response such as log(y), predict the mean of y as well")
    add("--diagnose", action="store_true", help="test the model's assumptions, and add the ANOVA table")

    add = parser.add_argument_group("method").add_argument
    add("--method", type=str.lower, choices=method_names(), default="exact", help="how to estimate (default exact)")
    add("--folds", metavar="K", type=_count_or_text, help="cross-validate in K folds, or in those that a column labels")
    add("--seed", metavar="N", type=_count, help="for folds, descents and a plot's sample")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers read the files")
    _add_reading(parser)

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--save", metavar="MODEL.json", help="save the model")
    add("--plot", metavar="FILE", help="draw the fit as PNG, SVG or PDF")
    add("--report", metavar="FILE.html", help="write a report in one file")
    _add_table(parser)


def _add_table(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("a table for a paper").add_argument
    add("--table", metavar="FILE", help="write the fits side by side as .tex, .docx, .md, .html, .csv, .xlsx or .txt")
    add("--first-stages", action="store_true", help="put the first stages before a fit with instruments")
    add("--stars", action="store_true", help="mark p below 0.05, 0.01 and 0.001")
    add("--intervals", action="store_true", help="show intervals, at --level, in place of standard errors")
    add("--round", metavar="N", type=_count, help="show N decimals (default: 4 significant digits)")
    add("--keep", metavar="TERM", type=typed, action="append", help="show only such terms, in order; repeatable")
    add("--drop", metavar="TERM", type=typed, action="append", help="leave this term out; repeatable")
    add("--label", metavar="NAME=LABEL", type=_named, action="append", help="rename a row or a response; repeatable")
    add("--titles", metavar="A,B,...", type=_cells, help="a title for each column")
    add("--headings", metavar="A,A,B,...", type=_cells, help="a heading for each column, merged where they repeat")
    add("--statistics", metavar="A,B,...", type=_statistics, help="those to show, such as n,r2,mean,first_stage_f")
    add("--row", metavar="NAME=A,B,...", type=_row, action="append", help="add a row of your own; repeatable")
    add("--note", metavar="TEXT", type=typed, action="append", help="add a note of your own; repeatable")
    add("--latex-labels", action="store_true", help="take your labels, titles, rows and notes as raw LaTeX")


def _add_questions(parser: ArgumentParser, has_data: bool = True) -> None:
    add = parser.add_argument_group("questions for the fit").add_argument
    add("--at", metavar="NAME=VALUE,...", type=_point, action="append", default=[], help="predict at this point")
    add("--test", metavar="EQUATION", type=typed, action="append", default=[], help='test one such as "a = b"')
    add("--means", metavar="TERM", type=typed, help='marginal means and their contrasts, for "a", "a:b" or "a | b"')
    add("--adjust", type=str.lower, choices=("tukey", "holm", "none"), help="of the contrasts (default tukey)")
    if has_data:
        add("--slopes", action="store_true", help="the average slope in each numeric column")
    else:
        add("--slopes", metavar="DATA", help="the slope in each numeric column, averaged over these rows")
    add("--weighted", action="store_true", help="let --slopes and --means average with the fit's weights")
    add("--combine", metavar="EXPRESSION", type=typed, action="append", default=[], help='estimate one like "a / b"')
    readings = "find the x for a reading, for replicates such as 0.51,0.49, or for each in a file"
    add("--invert", metavar="Y", type=_readings, action="append", default=[], help=readings)
    add("--sample", metavar="COLUMN", type=typed, help="average the readings in a file that share this label")
    add("--forecast", metavar="N|FILE", type=_count_or_file, help="predict the next N times, or a file's future rows")
    if has_data:
        add("--backtest", action="store_true", help="score forecasts from earlier origins against the last season")
    else:
        parser.set_defaults(backtest=False)
    add("--effect", metavar="NAME", type=typed, help='make --plot the effect of one predictor, as "x" or "x | g"')
    add("--hold", metavar="NAME=VALUE,...", type=_point, help="fix inputs of --means, --effect, --invert, --forecast")


def _add_show(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.json", help=_MODEL)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print one JSON object")
    dialects = ("any", "duckdb", "postgresql", "sqlite")
    add("--sql", nargs="?", const="any", choices=dialects, help="print the prediction as one SQL expression")
    add("--excel", action="store_true", help="print it as a formula for a row of an Excel table")
    _add_questions(parser, has_data=False)
    parser.add_argument("--plot", metavar="FILE", help="draw --effect as PNG, SVG or PDF")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the table asked for as .csv, .parquet or .xlsx")
    _add_reading(parser)


def _add_score(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.json", help=_MODEL)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _add_reading(parser)


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL.json", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--output", metavar="FILE", help="a .csv, .tsv, .parquet or .xlsx file (default: standard output)")
    add("--interval", choices=("prediction", "confidence"), help="add the interval for a new observation or the mean")
    add("--level", type=_level, help="level of the interval (default: the model's)")
    _add_reading(parser)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--encoding", metavar="NAME", help="encoding of text files (default UTF-8)")
    add("--names", metavar="A,B,...", type=typed, help="the names of the columns, for a file with no header")
    add("--skip", metavar="LINES", type=typed, action="append", help="lines to leave out, from 1, as in 2-3,60-")
    add("--missing", metavar="CODE", type=typed, action="append", help="a code for a missing value, as --missing=-999")
    add("--date-format", metavar="FORMAT", type=typed, help="how dates are written, such as %%d/%%m/%%Y")
    add("--first-year", metavar="YEAR", type=_count, help="the earliest year that a two-digit year can mean")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, where a file leaves it in doubt")
    add("--comments", choices=("skip", "data"), help="what lines that start with # are")
    add("--summary-rows", choices=("keep", "skip"), help="what to do with rows that may be totals or averages")
    add("--sheet", metavar="NAME", type=typed, help="sheet of a workbook, by name or number")


def _conflict(given: Namespace) -> str | None:
    outputs = [realpath(path) for path in (given.save, given.plot, given.report, given.output, given.table) if path]
    clustered = ("cluster", "cr2", "cr3")
    has_table = given.table or given.more_formulas
    shows_table = given.table or (given.more_formulas and not given.json)
    of_a_table = _given(given, _OF_A_TABLE)
    repeated = [name for name in ("label", "row") if len(dict(pairs := getattr(given, name) or [])) < len(pairs)]
    takes_lags = given.errors in (None, "hac", "driscoll-kraay") and not given.cluster
    conflicts = {
        "DATA comes first, then FORMULA": "~" in given.data[1:] and "~" not in given.formula and exists(given.formula),
        f"--errors {given.errors} needs --cluster COLUMN": given.errors in clustered and not given.cluster,
        "--cluster is for --errors cluster, cr2 or cr3": given.cluster and given.errors not in (None, *clustered),
        "--expanding needs --window N, the size of the first window": given.expanding and given.window is None,
        "--backtest is for one series; choose a group with --where, not --by": given.backtest and given.by,
        "--min-rows is for --window": given.min_rows is not None and given.window is None,
        "--lags is for --errors hac or driscoll-kraay": given.lags is not None and not takes_lags,
        "--diagnose needs --method exact or gd": given.diagnose and given.method == "sgd",
        "put the formula in quotes, so that it is one argument": any("~" not in each for each in given.more_formulas),
        f"{_given(given, _FOR_ONE_FORMULA)} is for one formula": given.more_formulas
        and _given(given, _FOR_ONE_FORMULA),
        "--first-stages is for --table, --report, --output or several formulas": given.first_stages
        and not (has_table or given.report or given.output),
        "--first-stages is not for --by or --window": given.first_stages and _given(given, ("by", "window")),
        "--stars is for --table, or for several formulas": given.stars and not has_table,
        f"{of_a_table} is for --table, or for several formulas without --json": of_a_table and not shows_table,
        f"{_given(given, repeated)} is given twice for one name; give it once": repeated,
        "--latex-labels is for --table FILE.tex": given.latex_labels and not str(given.table).lower().endswith(".tex"),
        "--save, --plot, --report, --output and --table need different files": len(set(outputs)) < len(outputs),
    }
    for name in given.settings:
        takers = given.takers[name]
        conflicts[f"--{name.replace('_', '-')} is for --method {' or '.join(takers)}"] = given.method not in takers
    return next((message for message, applies in conflicts.items() if applies), None)


def _question_conflict(given: Namespace) -> str | None:
    is_show, has_file = given.command == "show", any(isinstance(each, str) for each in given.invert)
    tables, holding = [name for name in _TABLES if _given(given, [name])], ("means", "effect", "invert", "forecast")
    conflicts = {
        "--forecast needs 1 step or more": given.forecast == 0,
        "--weighted is for --slopes or --means": given.weighted and not (given.slopes or given.means),
        "--adjust is for --means": given.adjust and not given.means,
        "--hold is for --means, --effect, --invert or --forecast": given.hold and not _given(given, holding),
        "--invert takes numbers, or one file": has_file and given.invert[1:],
        "--sample is for --invert FILE": given.sample and not has_file,
        "--effect needs --plot FILE": given.effect
        and not given.plot
        and (is_show or not (given.report or given.output)),
        "show has no rows to draw, so --plot needs --effect NAME": is_show and given.plot and not given.effect,
        "--output needs one of --" + ", --".join(_TABLES): is_show and given.output and len(tables) != 1,
    }
    return next((message for message, applies in conflicts.items() if applies), None)


def _given(arguments: Namespace, names: Sequence[str]) -> str:
    """The first of these options that was given, if any."""
    values = ((name, getattr(arguments, name)) for name in names)
    return next((f"--{name}" for name, value in values if value is not False and value not in (None, [])), "")


def typed(argument: str) -> str:
    """An argument as it was typed, even under an ASCII locale."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def _point(text: str) -> dict[str, str]:
    """A comma starts a new pair only before NAME=, so a value may hold commas."""
    pairs = [piece.partition("=") for piece in re.split(r"[,，](?=[^,，=]*=)", typed(text).replace("＝", "="))]
    point = {name.strip().strip("`"): value.strip() for name, _, value in pairs}
    if not all(name.strip() and sign for name, sign, _ in pairs) or len(point) < len(pairs):
        raise ArgumentTypeError(f"write NAME=VALUE,NAME=VALUE with each name once, not {text!r}")
    return point


def _cells(text: str) -> list[str]:
    """As a line of CSV, so that a cell in double quotes may hold commas."""
    try:
        return next(csv.reader([typed(text)], skipinitialspace=True, strict=True)) or [""]
    except csv.Error:
        raise ArgumentTypeError(
            f'write A,B,... on one line, with "..." around any that has a comma, not {text!r}'
        ) from None


def _named(text: str) -> tuple[str, str]:
    """A name may hold an equals sign within brackets, as I(x == 1) does."""
    depth = 0
    for place, character in enumerate(text := typed(text)):
        depth += (character in "([") - (character in ")]")
        if character == "=" and place and not depth:
            return text[:place].strip(), text[place + 1 :].strip()
    raise ArgumentTypeError(f"write a name, then = and what to show, not {text!r}")


def _row(text: str) -> tuple[str, list[str]]:
    name, cells = _named(text)
    return name, _cells(cells)


def _statistics(text: str) -> list[str]:
    from leastwise.errors import LeastwiseError
    from leastwise.tabulation.statistics import check_statistics

    try:
        return check_statistics(_cells(text))
    except LeastwiseError as error:
        raise ArgumentTypeError(str(error)) from None


def _with_signs_attached(words: Sequence[str]) -> list[str]:
    """argparse would take the value in --combine -a/b for an option."""
    attached: list[str] = []
    for word in words:
        if attached[-1:] in (["--combine"], ["--invert"]) and re.match("-[^-]", word):
            word = f"{attached.pop()}={word}"
        attached.append(word)
    return attached


def _readings(text: str) -> list[float] | str:
    """Replicates, or else a file."""
    try:
        values = [float(piece) for piece in text.split(",")]
    except ValueError:
        return text
    if not all(map(math.isfinite, values)):
        raise ArgumentTypeError(f"a reading must be a finite number, not {text!r}")
    return values


def _between(text: str, high: float, wanted: str) -> float:
    try:
        if 0 < float(text) < high:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"it must be {wanted}, not {text!r}")


def _level(text: str) -> float:
    return _between(text, 1, "between 0 and 1, such as 0.95")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"it must be a whole number, 0 or more, not {text!r}")
    return int(text)


def _count_or_file(text: str) -> int | str:
    return _count(text) if re.fullmatch(r"[-+.\d]*", text) else text


def _count_or_text(text: str) -> int | str:
    return int(text) if text.isdecimal() else typed(text)
