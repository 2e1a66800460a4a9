"""A backtest, which stands above the pipeline because it fits again."""

from typing import TYPE_CHECKING, Any, Unpack

from leastwise.data.options import ReadOptions
from leastwise.design.new_data import rows_observed
from leastwise.inference.after import backtest as scoring
from leastwise.inference.after.answer import Answer
from leastwise.output.answers import answer_frame, warn_of
from leastwise.pipeline import fit_rows
from leastwise.result import Fit
from leastwise.support.checks import check_level

if TYPE_CHECKING:
    import polars as pl


def backtest(
    fit: Fit, data: Any, steps: int | None = None, *, level: float | None = None, **options: Unpack[ReadOptions]
) -> "pl.DataFrame":
    """The error and coverage of a fit's forecasts from earlier origins in `data`, and of repeating the last season.

    Each origin is fitted afresh, and forecasts `steps` ahead: by default a season.
    """
    level = fit.level if level is None else check_level(level)
    return answer_frame(warn_of(backtest_answer(fit, data, steps, level, options)))


def backtest_answer(fit: Fit, data: Any, steps: int | None, level: float, options: ReadOptions) -> Answer:
    rows = rows_observed(fit.estimate.design, data, options, reread=True)
    return scoring.backtest(fit.estimate, rows, steps, level, lambda *given: fit_rows(*given)[0].estimate)
