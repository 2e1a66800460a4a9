"""Errors that allow for shocks common to all units, which may last (Driscoll and Kraay, 1998).

They are Newey–West errors of each period's total scores. The small-sample factor is fixest's.
"""

from collections.abc import Iterator
from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.design.time.series import Series
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.inference.bartlett import Windows, enough_lags, fixed_b_df, memory_of, persistence_cautions
from leastwise.moments.coordinates import Scores
from leastwise.moments.keyed import KeyedSums
from leastwise.support.arrays import Floats
from leastwise.support.wording import Caution, counted, printable, quoted

_NAME = "Driscoll–Kraay"
_ENOUGH_PERIODS = 20
_ROUNDING = 1e-7  # of the largest singular value
_ROUGH = "Treat them as a rough guide or, if the units share no shocks, use --cluster on the unit"


def driscoll_kraay(estimate: Estimate, rows: Rows, lags: int | None) -> Covariance:
    spec = estimate.design.spec
    if not spec.time:
        raise LeastwiseError(f"{_NAME} errors sum the rows of each period. Name the periods' column with --time.")
    times, totals = _period_totals(estimate, rows)
    periods, own = len(times), totals[: estimate.rank]
    _check_periods(spec.time, periods, lags or 0)
    memory = memory_of(Windows.of(own, 0).neighbours, periods)
    enough = enough_lags(memory, periods, periods)
    is_conventional = spec.df == "conventional"
    if lags is None:
        lags = int(periods**0.25) if is_conventional else enough
    df = periods - 1 if is_conventional else min(round(fixed_b_df((lags + 1) / periods)), periods - 1)
    factor = periods / (periods - 1) * (estimate.n - 1) / estimate.df_resid
    return Covariance(
        kind="driscoll-kraay",
        description=f"{_NAME}, {counted(lags, 'lag')}, over {spec.time} ({periods:,} periods)",
        df=df,
        matrix=factor * Windows.of(totals, lags).meat(),
        notes=(*_cautions(own, memory, lags, enough), *_gap_notes(spec.time, times)),
    )


def _check_periods(time: str, periods: int, lags: int) -> None:
    if periods < 2:
        raise LeastwiseError(
            f"Every row has the same {quoted(time)}, and {_NAME} errors need two periods or more. Use --errors hc1."
        )
    if lags >= periods:
        raise LeastwiseError(f"There are {periods:,} periods, too few for {counted(lags, 'lag')}. Use fewer lags.")


def _cautions(totals: Floats, memory: float, lags: int, enough: int) -> Iterator[Caution]:
    rank, periods = totals.shape
    sizes = np.linalg.svd(totals, compute_uv=False)
    if np.count_nonzero(sizes > _ROUNDING * sizes[0]) < min(rank, periods - 1):  # all periods' totals add to zero
        yield Caution(
            f"Some terms belong to single periods, whose totals the model fits exactly, so their {_NAME} errors are "
            "far too small. Absorb the periods' effects or, for an event study, use --cluster on the unit."
        )
    if periods < _ENOUGH_PERIODS:
        yield Caution(
            f"With only {periods} periods, too few to trust, {_NAME} errors tend to be too small, and p-values with "
            f"them. {_ROUGH}."
        )
    else:
        yield from persistence_cautions(_NAME, _ROUGH, periods, memory, lags, enough)


def _gap_notes(time: str, times: Floats) -> Iterator[str]:
    steps = np.diff(times)
    if steps.max() > 1.9 * steps.min():
        yield f"The rows used have gaps in {printable(time)}. {_NAME} lags count the periods present, so reach across."


def _period_totals(estimate: Estimate, rows: Rows) -> tuple[Floats, Floats]:
    """The times in order, and a column of summed scores for each."""
    scores = estimate.scores()
    found = rows.fold(partial(_block_totals, scores, estimate.design.spec), add, scores.precise)
    assert found
    keys, totals = found.totals()
    times = keys.view(np.float64)
    order = np.argsort(times)
    return times[order], totals[:, order]


def _block_totals(scores: Scores, spec: Spec, block: Block) -> KeyedSums:
    times = Series.of(block, spec, np.empty((0, len(block)))).times
    assert times is not None
    keys = (times + 0.0).view(np.int64)  # adding zero makes −0 the same key as 0
    total = KeyedSums()
    for chunk in scores(block):
        total += KeyedSums.of(keys[chunk.rows], chunk.coordinates * chunk.residuals)
    return total
