"""The questions among the command's options."""

import warnings
from argparse import Namespace
from collections.abc import Iterable, Sequence

from leastwise.data.options import ReadOptions
from leastwise.data.source import Source, source
from leastwise.inference.result import Result
from leastwise.prediction.points import Point
from leastwise.result.request import FOR_OTHER_FILES, SPELLING, Request, some_options
from leastwise.support.wording import listed, quoted

TABLES = ("forecast", "invert", "means", "slopes", "combine")  # `show --output` takes one of these


def request_of(given: Namespace, points: Sequence[Point] = (), stages: Sequence[Result] = ()) -> Request:
    """With any `points` that are predicted already, and the fit's first `stages`."""
    keywords = vars(given) | {"at": points or given.at, "first_stages": stages}
    if given.invert and isinstance(given.invert[0], str):
        keywords["invert"] = given.invert[0]
    if given.backtest:
        from leastwise.backtesting import backtest_answer

        keywords["backtest"] = backtest_answer
    return Request.of(keywords, _file_options(given))


def rows_asked_about(given: Namespace) -> Source | None:
    """A saved model has no data, so --slopes names a file."""
    return source(given.slopes, **_file_options(given)) if given.slopes else None


def warn_if_no_room(given: Namespace, asked: Iterable[str]) -> None:
    from leastwise.output.frames import is_workbook

    flags = [f"--{name.replace('_', '-')}" for name in asked]
    if flags and given.output and not is_workbook(given.output):
        warnings.warn(
            f"{quoted(given.output)} has the coefficients, and nothing from {listed(flags)}. For both, end the name in "
            ".xlsx. For one answer's table, --save the model and use 'show' with --output.",
            stacklevel=2,
        )


def spelling(given: Namespace) -> ReadOptions:
    return some_options(vars(given), SPELLING)


def _file_options(given: Namespace) -> ReadOptions:
    return some_options(vars(given), FOR_OTHER_FILES if given.command == "fit" else tuple(ReadOptions.__annotations__))
