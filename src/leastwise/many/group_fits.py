"""The fits of one response, one for each group."""

from collections.abc import Callable
from dataclasses import field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import solve
from leastwise.inference.forecasting.fitting import attached
from leastwise.many import kernel
from leastwise.many.batched import Batched
from leastwise.many.counting import NoteCounts
from leastwise.many.estimates import Estimates
from leastwise.many.levels import Presence, categories, narrowed
from leastwise.many.sandwiches import Sandwiches
from leastwise.many.separate import NO_ROWS, with_skipped
from leastwise.many.series import GroupSeries
from leastwise.moments.system import System
from leastwise.pipeline import as_fit
from leastwise.prediction.needs import unused_terms
from leastwise.result import Fit
from leastwise.support import progress
from leastwise.support.arrays import Floats, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution, printable


@frozen
class GroupFits:
    design: Design  # with every level that any group has
    estimates: Estimates
    separate: dict[int, Fit | str] = field(default_factory=dict)  # made one by one; or why there is no fit
    batched: Batched | None = None  # for the other groups
    sandwiches: Sandwiches | None = None  # their robust errors
    series: GroupSeries | None = None  # the states of the batched groups, if they are time series
    from_rows: Callable[[int], Fit | str] | None = None  # makes a batched group's whole fit, if its moments cannot

    @classmethod
    def of_one(cls, fit: Fit) -> "GroupFits":
        grouped = cls(fit.estimate.design, Estimates.undefined(len(fit.names), 1))
        grouped.put(0, fit)
        return grouped

    def __reduce__(self) -> tuple[Any, ...]:
        settled = self.without_rows
        return GroupFits, tuple(getattr(settled, each.name) for each in fields(self))

    @property
    def without_rows(self) -> "GroupFits":
        """With every fit made that needs them."""
        if not self.from_rows:
            return self
        count, made = len(self.has_fit), {}
        for group in range(count):
            progress.report("Fitting groups", group, count)
            made[group] = self.member(group)
        return GroupFits(self.design, self.estimates, made)

    def put(self, group: int, fit: Fit | str) -> None:
        self.separate[group] = fit
        self.estimates.put(group, None if isinstance(fit, str) else fit, self.design.names)

    def member(self, group: int, paths: tuple[str, ...] = ()) -> Fit | str:
        if group in self.separate:
            return self.separate[group]
        if self.from_rows:
            return self.from_rows(group)
        if not (self.batched and self.estimates.n[group]):
            return NO_ROWS
        census, records = self.batched.census(group), self.batched.records
        design = narrowed(self.design, census)
        estimate = solve(System(design, records.moments(group, design.layout)))
        if self.sandwiches and estimate.df_resid and estimate.rank:
            kept = self.design.columns[~np.isnan(self.estimates.coef[:, group])]
            estimate = replace(estimate, covariance=self.sandwiches.covariance(group, estimate, kept))
        if self.series:
            estimate = attached(estimate, self.series.of(group))
        return with_skipped(as_fit(estimate, census, paths), int(records.array["skipped"][group]))

    @cached_property
    def has_fit(self) -> Mask:
        has_fit = self.estimates.n > 0
        has_fit[[group for group, fit in self.separate.items() if isinstance(fit, str)]] = False
        return has_fit

    @cached_property
    def example(self) -> Fit:
        fit = replace(self, series=None).member(int(self.has_fit.argmax()))
        if isinstance(fit, str):
            raise LeastwiseError(f"No group has a fit of {printable(self.design.response)}. For the first: {fit}")
        return fit

    @cached_property
    def unused_terms(self) -> Mask:
        """Those that no group's prediction needs."""
        masks = [unused_terms(fit.estimate) for fit in self.separate.values() if isinstance(fit, Fit)]
        if self.batched and self.batched.penalties:
            is_needed = np.nan_to_num(self.estimates.coef[:, self.has_fit], nan=1).any(axis=1)
            if not is_needed.all():  # a lasso may have left a term out of every group
                return self.without_rows.unused_terms
        if self.batched or not masks:
            return np.zeros(len(self.design.formula.terms), bool)
        return np.asarray(np.logical_and.reduce(masks))

    @property
    def settings(self) -> dict[str, Any]:
        """The estimator's keywords."""
        return self.example.estimate.settings

    @cached_property
    def cautions(self) -> NoteCounts:
        """A batched group can have cautions only on its clusters, so one fit speaks for all with the same figures."""
        each = {group: fit.cautions for group, fit in self.separate.items() if isinstance(fit, Fit)}
        if self.sandwiches and (clusters := self.sandwiches.clusters):
            plain, known = replace(self, series=None), dict[tuple[int, str], list[str]]()
            counts, shares = clusters.counts.min(axis=1).tolist(), clusters.dominant_shares.tolist()
            is_tested = self.estimates.is_testable & ~np.isnan(self.estimates.coef).all(axis=0)
            for group in set(np.flatnonzero(is_tested).tolist()) - set(self.separate):
                if (figures := (counts[group], f"{shares[group]:.0%}")) not in known:
                    fit = plain.member(group)
                    assert isinstance(fit, Fit)
                    known[figures] = fit.cautions
                each[group] = known[figures]
        found = NoteCounts()
        for group in sorted(each):
            found.add(group, map(Caution, each[group]))
        return found

    @property
    def locating(self) -> Batched | None:
        """The batch, if this machine has the kernel to predict from it."""
        return self.batched if kernel.is_available() else None

    def ranges(self, name: str) -> Floats:
        """An input's least and greatest value in each group, as two rows. NaN where there is no fit."""
        ranges = np.full((2, len(self.has_fit)), np.nan)
        if self.batched:
            records = self.batched.records
            ranges[:, self.has_fit] = records.array["inputs"][self.has_fit, records.inputs.index(name), :2].T
        for group, fit in self.separate.items():
            if isinstance(fit, Fit):
                variable = fit.estimate.design.variables[name]
                ranges[:, group] = variable.low, variable.high
        return ranges

    def presence(self) -> Presence:
        if self.batched:
            return {name: present & self.has_fit for name, present in self.batched.presence(slice(None)).items()}
        known = categories(self.design)
        presence = {name: np.zeros((len(levels), len(self.has_fit)), bool) for name, levels in known.items()}
        for group, fit in self.separate.items():
            for name, levels in categories(fit.estimate.design).items() if isinstance(fit, Fit) else ():
                presence[name][:, group] = np.isin(known[name], levels)
        return presence
