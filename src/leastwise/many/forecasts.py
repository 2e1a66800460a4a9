"""Forecasts of many fits: those of a cohort together, and each group's from its own future rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.data.header import folded
from leastwise.data.source import Source
from leastwise.design.design import Design
from leastwise.design.new_data import rows_to_predict
from leastwise.design.roles import header_of
from leastwise.design.spec import Spec
from leastwise.inference.after.horizon import continued, lags_of
from leastwise.inference.forecasting.state import SeriesState
from leastwise.many.group_fits import GroupFits
from leastwise.many.labels import Labels
from leastwise.many.separate import runs_of
from leastwise.prediction.grid import Settings, grid, weights_at
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.result import Fit
from leastwise.support.distributions import t_critical


def of_cohort(
    grouped: GroupFits, group: int, fit: Fit, frame: pl.DataFrame, hold: Settings, level: float
) -> dict[int, pl.DataFrame]:
    """Given one group's forecast of its next steps, those of the later groups that were observed alike."""
    estimate, design = fit.estimate, fit.estimate.design
    own = estimate.section(SeriesState)
    if not (grouped.series and own) or group in grouped.separate or own.corrects_fit or lags_of(design):
        return {}
    state, groups = grouped.series.cohort_of(group)
    is_plain = grouped.estimates.is_testable[groups] & [each not in grouped.separate for each in groups.tolist()]
    if not (is_wanted := is_plain & (groups > group)).any():
        return {}
    assert isinstance(state, SeriesState)
    settings, steps = continued(design, len(frame), hold).settings, np.arange(1, len(frame) + 1)
    cells = grid(estimate, settings)
    block = cells.block(design, weights_at(design, settings))
    kept, values = block.origin.kept, np.full((3, len(groups), len(frame)), np.nan)
    if len(block):
        means, deviations, df = state.ahead(estimate, block, steps[kept])
        means, margins = means + cells.offset[kept], t_critical(level, df) * deviations
        values[:, :, kept] = means, means - margins, means + margins
    predict = Predictor(estimate, Interval("prediction", level), back=True)
    columns = predict.with_own_units(values[:, is_wanted].reshape(3, -1))
    times = frame.to_series().gather(np.tile(steps - 1, int(is_wanted.sum())))
    frames = pl.DataFrame(dict(zip(frame.columns, [times, *columns], strict=True))).iter_slices(len(frame))
    return dict(zip(groups[is_wanted].tolist(), frames, strict=True))


def future_rows_by_group(labels: Labels, design: Design, data: Source) -> dict[int, pl.DataFrame] | None:
    """None if the table names no groups, so that its rows are for them all."""
    by = design.spec.by
    if not set(map(folded, by)) & set(map(folded, header_of(data, by))):
        return None
    formula = replace(design.formula, terms=(), offsets=(), intercept=True)
    reading = replace(design, spec=Spec(formula, by=by), variables={}, others={})
    blocks = [block for block in rows_to_predict(reading, data, {}, whole_rows=True).blocks() if len(block)]
    if not blocks:
        return {}
    table = pl.concat([block.origin.whole[block.origin.kept] for block in blocks])
    groups = np.concatenate([labels.groups_of(block.groupings) for block in blocks])
    return {group: table[rows] for group, rows in runs_of(groups)}
