"""The command line. Imports nothing heavy, so that --help and a wrong call answer at once."""

import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from os.path import exists, realpath
from typing import Any

from leastwise.estimators.registry import METHODS

_DATA = "a CSV, TSV, gzip, Parquet or Excel file; a folder or quoted glob of them; or - for standard input"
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
    show = command("show", "print a saved model")
    show.add_argument("model", metavar="MODEL.json", help=_MODEL)
    show.add_argument("--json", action="store_true", help="print one JSON object")

    arguments = parser.parse_args(words)
    if not (arguments.command or arguments.version):
        parser.error("give a command: fit, predict or show")
    if arguments.command == "fit" and (conflict := _conflict(arguments)):
        fit.error(conflict)
    return arguments


def _add_fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("formula", metavar="FORMULA", type=typed, help='the model, as in R: "y ~ x + log(z) + group"')
    add("--at", metavar="NAME=VALUE,...", type=_point, action="append", default=[], help="predict at this point")
    add("--weights", metavar="COLUMN", type=typed, help="column of precision weights")

    add = parser.add_argument_group("inference").add_argument
    add("--level", type=_level, default=0.95, help="level of the intervals (default 0.95)")
    kinds = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster", "hac")
    add("--errors", type=str.lower, choices=kinds, help="kind of standard errors (default classical)")
    add("--cluster", metavar="COLUMN", type=typed, action="append", help="column to cluster the errors by")
    add("--lags", metavar="N", type=_count, help="lags for Newey-West errors")
    add("--diagnose", action="store_true", help="test the model's assumptions, and add the ANOVA table")

    add = parser.add_argument_group("method").add_argument
    add("--method", type=str.lower, choices=METHODS, default="exact", help="how to estimate (default exact)")
    add("--learning-rate", metavar="R", type=_positive, help="run the textbook descent at this rate")
    add("--max-steps", metavar="N", type=_count, help="stop a descent after this many steps")
    add("--tolerance", metavar="T", type=_positive, help="when a descent counts as converged")
    add("--seed", metavar="N", type=_count, help="for a random start of gd, for sgd, and for a plot's sample")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler whose workers read the files")
    _add_reading(parser)

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("--save", metavar="MODEL.json", help="save the model")
    add("--plot", metavar="FILE", help="draw the fit as PNG, SVG or PDF")
    add("--report", metavar="FILE.html", help="write a report in one file")


def _add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL.json", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--output", metavar="FILE", help="a .csv, .tsv or .parquet file (default: CSV on standard output)")
    add("--interval", choices=("prediction", "confidence"), help="add the interval for a new observation or the mean")
    add("--level", type=_level, help="level of the interval (default: the model's)")
    _add_reading(parser)


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading files").add_argument
    add("--encoding", metavar="NAME", help="encoding of text files (default UTF-8)")
    add("--date-format", metavar="FORMAT", type=typed, help="how dates are written, such as %%d/%%m/%%Y")
    add("--decimal", choices=("point", "comma"), help="the decimal mark, where a file leaves it in doubt")
    add("--sheet", metavar="NAME", type=typed, help="sheet of a workbook, by name or number")


def _conflict(given: Namespace) -> str | None:
    outputs = [realpath(path) for path in (given.save, given.plot, given.report) if path]
    conflicts = {
        "DATA comes first, then FORMULA": "~" in given.data[1:] and "~" not in given.formula and exists(given.formula),
        "--errors cluster needs --cluster COLUMN": given.errors == "cluster" and not given.cluster,
        "--cluster is for --errors cluster": given.cluster and given.errors not in (None, "cluster"),
        "--lags is for --errors hac": given.lags is not None and (given.errors not in (None, "hac") or given.cluster),
        "--diagnose needs --method exact or gd": given.diagnose and given.method == "sgd",
        "--save, --plot and --report need different files": len(set(outputs)) < len(outputs),
    }
    for setting in {name for entry in METHODS.values() for name in entry.settings} - {"seed"}:  # which plots use too
        takers = [method for method, entry in METHODS.items() if setting in entry.settings]
        message = f"--{setting.replace('_', '-')} is for --method {' or '.join(takers)}"
        conflicts[message] = getattr(given, setting) is not None and given.method not in takers
    return next((message for message, applies in conflicts.items() if applies), None)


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


def _between(text: str, high: float, wanted: str) -> float:
    try:
        if 0 < float(text) < high:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"it must be {wanted}, not {text!r}")


def _level(text: str) -> float:
    return _between(text, 1, "between 0 and 1, such as 0.95")


def _positive(text: str) -> float:
    return _between(text, float("inf"), "a positive number")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"it must be a whole number, 0 or more, not {text!r}")
    return int(text)
