"""A fit for each group: by the kernel where it can vouch for them, and otherwise one by one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.data.columns import Grouping
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator
from leastwise.many import kernel, robust
from leastwise.many.estimates import Estimates
from leastwise.many.gathering import gather_records
from leastwise.many.group_fits import Batched, GroupFits
from leastwise.many.held import HeldRows, hold
from leastwise.many.labels import Labels
from leastwise.many.separate import fit_separately, with_skipped
from leastwise.many.series import group_series
from leastwise.result import Fit
from leastwise.support import limits, progress
from leastwise.support.arrays import Mask


def fit_groups(rows: Rows, estimator: Estimator) -> tuple[Census, Labels, list[GroupFits]]:
    route = _in_a_batch if kernel.can_solve(rows.reader.spec, estimator) else _separately
    census, labels, responses = route(rows, estimator)
    for grouped in responses:
        if not grouped.has_fit.any():
            group = int(grouped.estimates.n.astype(bool).argmax())
            raise LeastwiseError(f"No group can be fitted. For {labels.title(group)}: {grouped.member(group)}")
    return census, labels, responses


def _separately(rows: Rows, estimator: Estimator) -> tuple[Census, Labels, list[GroupFits]]:
    held, responses = hold(rows), []
    assert held.labels
    _check_count(len(held.labels))
    for design in rows.reader.designs(held.census):
        grouped = GroupFits(design, Estimates.undefined(len(design.names), len(held.labels)))
        grouped.estimates.n[:] = np.add.reduceat(held.roster.is_used, held.edges[:-1], dtype=int)
        for group, fit in enumerate(_one_by_one(held, np.ones(len(held.labels), bool), design, estimator, rows.paths)):
            grouped.put(group, fit)
        responses.append(grouped)
    return held.census, held.labels, responses


def _in_a_batch(rows: Rows, estimator: Estimator) -> tuple[Census, Labels, list[GroupFits]]:
    census, labels, records, series_rows = gather_records(rows)
    designs, rows = rows.reader.designs(census), replace(rows, expected=census.rows)
    # A cell of an interaction may have no rows in any group.
    records.make_room(len(labels), {key: kernel.Precision() for design in designs for key in design.layout}, ())
    responses, hard = [], []
    for batched in (Batched(design, records) for design in designs):
        is_classical = batched.design.spec.errors.kind == "classical"
        estimates, is_hard, *sums = (
            (*batched.solve(), None, None) if is_classical else robust.solve_robustly(batched, labels, rows)
        )
        series = group_series(batched.design, series_rows, estimates.coef, batched.design_of)
        responses.append(replace(GroupFits(batched.design, estimates, {}, batched, *sums), series=series))
        hard.append(is_hard)
    if (any_hard := np.any(hard, axis=0)).any():
        _check_count(int(any_hard.sum()))
        held = hold(rows, partial(_is_among, labels, any_hard))
        assert held.labels
        groups = labels.groups_of({name: g.take(held.edges[:-1]) for name, g in held.roster.groupings.items()})
        for grouped, is_hard in zip(responses, hard, strict=True):
            fits = _one_by_one(held, is_hard[groups], grouped.design, estimator, rows.paths)
            for group, fit in zip(groups[is_hard[groups]].tolist(), fits, strict=True):
                grouped.put(group, fit)
    return census, labels, responses


def _is_among(labels: Labels, chosen: Mask, groupings: Mapping[str, Grouping]) -> Mask:
    return np.append(chosen, False)[labels.groups_of(groupings)]


def _check_count(count: int) -> None:
    if count > limits.SEPARATE_FITS:
        raise LeastwiseError(
            f"{count:,} groups would have to be fitted one by one, and the limit is {limits.SEPARATE_FITS:,}. Fit some "
            "at a time with --where, or use least squares with classical or HC errors, which fits them together."
        )


def _one_by_one(
    held: HeldRows, chosen: Mask, design: Design, estimator: Estimator, paths: tuple[str, ...]
) -> Iterator[Fit | str]:
    used, skipped = (
        np.append(0, np.cumsum(mask))[held.edges] for mask in (held.roster.is_used, held.roster.is_skipped)
    )
    for done, group in enumerate(groups := np.flatnonzero(chosen)):
        progress.report("Fitting groups", done, len(groups))
        fit = fit_separately(held.block, np.arange(used[group], used[group + 1]), design, estimator, paths, True)
        yield fit if isinstance(fit, str) else with_skipped(fit, int(skipped[group + 1] - skipped[group]))
