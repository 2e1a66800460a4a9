"""A fit for each group: by the kernel where it can vouch for them, and otherwise one by one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastwise.data.columns import Grouping
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.spec import CLUSTERED
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator
from leastwise.many import kernel, robust
from leastwise.many.batched import Batched
from leastwise.many.estimates import Estimates
from leastwise.many.gathering import gather_records
from leastwise.many.group_fits import GroupFits
from leastwise.many.held import HeldRows, hold
from leastwise.many.labels import Labels
from leastwise.many.penalised import penalised_batches
from leastwise.many.separate import fit_separately, with_skipped
from leastwise.many.series import group_series
from leastwise.result import Fit
from leastwise.support import limits, progress
from leastwise.support.arrays import Integers, Mask


def fit_groups(rows: Rows, estimator: Estimator) -> tuple[Census, Labels, list[GroupFits]]:
    route = _from_moments if kernel.can_solve(rows.reader.spec, estimator, CLUSTERED) else _from_rows
    census, labels, responses = route(rows, estimator)
    for grouped in responses:
        if not grouped.has_fit.any():
            group = int(grouped.estimates.n.astype(bool).argmax())
            raise LeastwiseError(f"No group can be fitted. For {labels.title(group)}: {grouped.member(group)}")
    return census, labels, responses


def _from_rows(rows: Rows, estimator: Estimator) -> tuple[Census, Labels, list[GroupFits]]:
    """Where the kernel gives a group's numbers, its whole fit waits until it is asked for."""
    held, responses = hold(rows), []
    assert held.labels
    _check_count(count := len(held.labels))
    designs, sizes = rows.reader.designs(held.census), np.add.reduceat(held.roster.is_used, held.edges[:-1], dtype=int)
    batches = penalised_batches(held.block, sizes, designs, estimator)
    for number, design in enumerate(designs):
        fit = _fitter(held, design, estimator, rows.paths)
        if batches:
            batched, estimates, is_hard = batches[number]
            grouped = GroupFits(design, estimates, batched=batched, from_rows=cache(fit))
        else:
            grouped, is_hard = GroupFits(design, Estimates.undefined(len(design.names), count)), np.ones(count, bool)
            grouped.estimates.n[:] = sizes
        _one_by_one(grouped, np.arange(count), is_hard, fit)
        responses.append(grouped)
    return held.census, held.labels, responses


def _from_moments(rows: Rows, estimator: Estimator) -> tuple[Census, Labels, list[GroupFits]]:
    census, labels, records, series_rows = gather_records(rows)
    designs, rows = rows.reader.designs(census), replace(rows, expected=census.rows)
    records.cover(designs)
    responses, hard = [], []
    for batched in (Batched(design, records) for design in designs):
        is_classical = batched.design.spec.errors.kind == "classical"
        estimates, is_hard, sandwiches = (
            (*batched.solve(), None) if is_classical else robust.solve_robustly(batched, labels, rows)
        )
        series = group_series(batched.design, series_rows, estimates.coef, batched.design_of)
        responses.append(GroupFits(batched.design, estimates, {}, batched, sandwiches, series))
        hard.append(is_hard)
    if (any_hard := np.any(hard, axis=0)).any():
        _check_count(int(any_hard.sum()))
        held = hold(rows, partial(_is_among, labels, any_hard))
        assert held.labels
        groups = labels.groups_of({name: g.take(held.edges[:-1]) for name, g in held.roster.groupings.items()})
        for grouped, is_hard in zip(responses, hard, strict=True):
            _one_by_one(grouped, groups, is_hard[groups], _fitter(held, grouped.design, estimator, rows.paths))
    return census, labels, responses


def _is_among(labels: Labels, chosen: Mask, groupings: Mapping[str, Grouping]) -> Mask:
    return np.append(chosen, False)[labels.groups_of(groupings)]


def _check_count(count: int) -> None:
    if count > limits.SEPARATE_FITS:
        raise LeastwiseError(
            f"{count:,} groups would have to be fitted one by one, and the limit is {limits.SEPARATE_FITS:,}. Fit some "
            "at a time with --where, or use least squares with classical, HC or clustered errors."
        )


def _fitter(held: HeldRows, design: Design, estimator: Estimator, paths: tuple[str, ...]) -> Callable[[int], Fit | str]:
    """Fits a group, given its number among those held."""
    block, masks = held.block, (held.roster.is_used, held.roster.is_skipped)
    used, skipped = (np.append(0, np.cumsum(mask))[held.edges] for mask in masks)

    def fit(group: int) -> Fit | str:
        made = fit_separately(block, np.arange(used[group], used[group + 1]), design, estimator, paths, True)
        return made if isinstance(made, str) else with_skipped(made, int(skipped[group + 1] - skipped[group]))

    return fit


def _one_by_one(grouped: GroupFits, groups: Integers, chosen: Mask, fit: Callable[[int], Fit | str]) -> None:
    """`groups` are those that are held, and some of them are `chosen`."""
    for done, number in enumerate(numbers := np.flatnonzero(chosen).tolist()):
        progress.report("Fitting groups", done, len(numbers))
        grouped.put(int(groups[number]), fit(number))
