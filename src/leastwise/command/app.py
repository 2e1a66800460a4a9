"""The three commands and their options."""

import json
import os
import re
import shlex
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import leastwise as lw
from leastwise.command.terminal import showing_progress, typed

if TYPE_CHECKING:
    from leastwise.options import ReadOptions

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)


class Errors(StrEnum):
    CLASSICAL = "classical"
    HC0 = "hc0"
    HC1 = "hc1"
    HC2 = "hc2"
    HC3 = "hc3"
    CLUSTER = "cluster"
    HAC = "hac"


class Method(StrEnum):
    EXACT = "exact"
    GD = "gd"
    SGD = "sgd"


class Mark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class Interval(StrEnum):
    PREDICTION = "prediction"
    CONFIDENCE = "confidence"


def _checked_level(level: float | None) -> float | None:
    if level is not None and not 0 < level < 1:
        raise typer.BadParameter("it must be between 0 and 1, such as 0.95 for 95%.")
    return level


Data = Annotated[
    str,
    Argument(help="A CSV, TSV, gzip, Parquet or Excel file; a folder or quoted glob of them; or - for standard input."),
]
ModelFile = Annotated[str, Argument(metavar="MODEL.json", help="A model saved by 'fit --save'.")]
Level = Annotated[float | None, Option(help="Level of the intervals. [default: 0.95]", callback=_checked_level)]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Encoding of text files. [default: UTF-8]")]
DateFormat = Annotated[str | None, Option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y.")]
Decimal = Annotated[Mark | None, Option(help="The decimal mark, where a file leaves it in doubt.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Sheet of a workbook, by name or number.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"leastwise {lw.__version__} (kernel: {lw.kernel_name()})")
        raise typer.Exit


@app.callback()
def _leastwise(
    version: Annotated[
        bool,
        Option("--version", callback=_print_version, is_eager=True, help="Print the version and the kernel in use."),
    ] = False,
) -> None:
    """Linear regression that is right to the last digit, on data of any size."""


@app.command()
def fit(
    data: Data,
    formula: Annotated[str, Argument(help='The model, as in R: "y ~ x + log(z) + group".')],
    at: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE,...", help="Predict at this point. May be repeated.")
    ] = None,
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Column of precision weights.")] = None,
    level: Level = None,
    errors: Annotated[
        Errors | None, Option(case_sensitive=False, help="Kind of standard errors. [default: classical]")
    ] = None,
    cluster: Annotated[str | None, Option(metavar="COLUMN", help="Column to cluster the errors by.")] = None,
    lags: Annotated[int | None, Option(metavar="N", min=0, help="Lags for Newey-West errors.")] = None,
    diagnose: Annotated[
        bool, Option("--diagnose", help="Test the model's assumptions, and add the ANOVA table.")
    ] = False,
    method: Annotated[
        Method, Option(case_sensitive=False, help="Normal equation, or batch or stochastic descent.")
    ] = Method.EXACT,
    learning_rate: Annotated[float | None, Option(metavar="R", help="Run the textbook descent at this rate.")] = None,
    max_steps: Annotated[int | None, Option(metavar="N", min=0, help="Stop a descent after this many steps.")] = None,
    tolerance: Annotated[float | None, Option(metavar="T", help="When a descent counts as converged.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="For gd's random start, sgd, and a plot's sample.")
    ] = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers read the files.")
    ] = None,
    as_json: AsJson = False,
    save: Annotated[str | None, Option(metavar="MODEL.json", help="Save the model.")] = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw the fit as PNG, SVG or PDF.")] = None,
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a report in one file.")] = None,
) -> None:
    """Fit a regression and print its summary."""
    points = [_point(typed(text)) for text in at or ()]
    chosen = _method(method, learning_rate, max_steps, tolerance, seed)
    if errors == Errors.CLUSTER and not cluster:
        raise typer.BadParameter("--errors cluster needs --cluster COLUMN.")
    if diagnose and method == Method.SGD:
        raise typer.BadParameter("--diagnose needs --method exact or gd.")
    outputs = [path for path in (save, plot, report) if path]
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise typer.BadParameter("--save, --plot and --report need different files.")
    options = _read_options(encoding, date_format, decimal, sheet)
    rows = lw.source(data, reread=bool(diagnose or plot or report), **(options | {"scheduler": scheduler}))
    _check_outputs(outputs, plot, rows.paths)
    with showing_progress():
        result = lw.fit(
            typed(formula), rows, weights=weights and typed(weights), errors=errors, cluster=cluster and typed(cluster),
            lags=lags, method=chosen, level=level or 0.95,
        )  # fmt: skip
        predictions = [result.at(point, date_format=date_format, decimal=options["decimal"]) for point in points]
        diagnosis = result.diagnose(rows) if diagnose else None
        if save:
            result.save(save)
        if plot:
            result.save_plot(rows, plot, at=predictions, diagnose=diagnose, seed=seed or 0)
        if report:
            command = shlex.join(["leastwise", *map(typed, sys.argv[1:])])
            result.report(rows, report, at=predictions, seed=seed or 0, command=command)
    print(json.dumps(result.to_dict(predictions, diagnosis)) if as_json else result.summary(predictions, diagnosis))


@app.command()
def predict(
    model: ModelFile,
    data: Data,
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file. [default: CSV on standard output]"
        ),
    ] = None,
    interval: Annotated[
        Interval | None, Option(help="Add the interval for a new observation, or for the mean.")
    ] = None,
    level: Level = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
) -> None:
    """Write every row of DATA with its prediction added."""
    loaded, rows = lw.load(model), lw.source(data, **_read_options(encoding, date_format, decimal, sheet))
    target = sys.stdout.buffer if output in (None, "-") else output
    _check_outputs([target] if isinstance(target, str) else [], None, (model, *rows.paths))
    with showing_progress():
        scored = loaded.write_predictions(rows, target, interval or (Interval.PREDICTION if level else None), level)
    sys.stdout.flush()
    print(scored, file=sys.stderr)


@app.command()
def show(model: ModelFile, as_json: AsJson = False) -> None:
    """Print a saved model."""
    loaded = lw.load(model)
    print(json.dumps(loaded.to_dict()) if as_json else loaded)


def _read_options(encoding: str | None, date_format: str | None, decimal: Any, sheet: str | None) -> "ReadOptions":
    return {
        "encoding": encoding,
        "date_format": date_format and typed(date_format),
        "decimal": decimal,
        "sheet": sheet and typed(sheet),
    }


def _check_outputs(outputs: list[str], plot: str | None, inputs: tuple[str, ...]) -> None:
    """Before the work, which may be long."""
    from leastwise.output.atomic import check_target

    for path in outputs:
        check_target(path, (*inputs, "/dev/stdin") if os.path.isfile("/dev/stdin") else inputs)
    if plot:
        from leastwise.output.plots.figures import format_of

        format_of(plot)


def _point(text: str) -> dict[str, str]:
    """A comma starts a new pair only before NAME=, so a value may hold commas."""
    pairs = [piece.partition("=") for piece in re.split(r"[,，](?=[^,，=]*=)", text.replace("＝", "="))]
    point = {name.strip().strip("`"): value.strip() for name, _, value in pairs}
    if not all(name.strip() and sign for name, sign, _ in pairs) or len(point) < len(pairs):
        raise typer.BadParameter(f"write NAME=VALUE,NAME=VALUE with each name once, not {text!r}.", param_hint="--at")
    return point


def _method(method: Method, rate: float | None, steps: int | None, tolerance: float | None, seed: int | None) -> Any:
    if method == Method.GD:
        return lw.GradientDescent(rate, steps, tolerance, seed=seed)
    if rate is not None:
        raise typer.BadParameter("--learning-rate is for --method gd.")
    if method == Method.SGD:
        return lw.StochasticDescent(steps, tolerance, seed=seed or 0)
    if steps is not None or tolerance is not None:
        raise typer.BadParameter("--max-steps and --tolerance are for --method gd or sgd.")
    return None
