"""The fits of one response, one for each group."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.profile import Profile
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.least_squares import solve
from leastwise.inference.forecasting.fitting import attached
from leastwise.many import degrees, kernel
from leastwise.many.counting import NoteCounts
from leastwise.many.estimates import Estimates
from leastwise.many.levels import Presence, categories, cells_of, narrowed, stand_in_baselines
from leastwise.many.records import Records
from leastwise.many.separate import NO_ROWS, with_skipped
from leastwise.many.series import GroupSeries
from leastwise.moments.system import System
from leastwise.pipeline import as_fit
from leastwise.prediction.needs import unused_terms
from leastwise.result import Fit
from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.threads import in_shares
from leastwise.support.wording import Caution, printable


@dataclass(frozen=True)
class Batched:
    """A design on the groups' records, as the kernel takes it."""

    design: Design
    records: Records

    def presence(self, groups: slice) -> Presence:
        """A group has a level if any column for that level is not zero in it."""
        count, known = len(self.records.array[groups]), categories(self.design)
        presence = {name: np.zeros((len(levels), count), bool) for name, levels in known.items()}
        for position, key in enumerate(self.records.columns):
            for factor, level in cells_of(self.design, key):
                name = factor.column or ""
                presence[name][known[name].index(level)] |= self.records.is_nonzero(position, groups)
        return presence

    @cached_property
    def _for_kernel(self) -> tuple[tuple[Array, int, int], tuple[Floats, bool], Integers, Mask | None]:
        design, records = self.design, self.records
        baselines = stand_in_baselines(design, self.presence(slice(None)))
        return (
            records.for_kernel,
            kernel.solver_for(design, records.columns),
            records.positions(design.layout),
            baselines,
        )

    def solve(self, loadings: Floats | None = None) -> tuple[Estimates, Mask]:
        """With the groups that are too hard. `loadings` is filled with each estimate's coordinates."""
        from leastwise.many._batched import solve

        count, width, groups = len(self.records.array), len(self.design.layout), self._for_kernel
        out = np.empty((kernel.SCALARS + 2 * (width - 1), count))
        in_shares(lambda start, stop: solve(groups, start, stop, out, loadings), range(count), width**3)
        return kernel.unpacked(self.design, out)

    def locate(self, block: Block, groups: Integers) -> tuple[Floats, Floats, Floats]:
        """Each row's coordinates (a row each), residual and prediction, by its group's fit. NaN where that is −1."""
        from leastwise.many._batched import locate

        width, order = len(self.design.layout), np.argsort(groups)[np.count_nonzero(groups < 0) :]
        given = self._for_kernel, kernel.kernel_rows(block, self.design.layout), np.maximum(groups, 0)
        out = np.full((len(block), width + 1), np.nan)
        in_shares(lambda start, stop: locate(*given, order[start:stop], out), range(len(order)), width**2)
        return out[:, :-2], out[:, -2], out[:, -1]

    def design_of(self, group: int) -> Design:
        return narrowed(self.design, self.census(group))

    def census(self, group: int) -> Census:
        known, record = categories(self.design), self.records.array[group]
        levels = {
            name: frozenset(known[name][k] for k in np.flatnonzero(present))
            for name, present in self.presence(slice(group, group + 1)).items()
        }
        rows, inputs = int(record["rows"]), dict(zip(self.records.inputs, record["inputs"].tolist(), strict=True))
        ranges = {name: (low, high) for name, (low, high, _) in inputs.items()}
        profiles = {name: Profile(rows, total / rows) for name, (_, _, total) in inputs.items()}
        return Census(rows, ranges=ranges, levels=levels, profiles=profiles)


@dataclass(frozen=True)
class GroupFits:
    design: Design  # with every level that any group has
    estimates: Estimates
    separate: dict[int, Fit | str] = field(default_factory=dict)  # made one by one; or why there is no fit
    batched: Batched | None = None  # for the other groups
    meat: Floats | None = None  # of their robust errors: groups × terms × terms, in the response's units
    fourth_moments: Floats | None = None  # a row for each group, if the degrees of freedom are effective
    series: GroupSeries | None = None  # the states of the batched groups, if they are time series

    @classmethod
    def of_one(cls, fit: Fit) -> "GroupFits":
        grouped = cls(fit.estimate.design, Estimates.undefined(len(fit.names), 1))
        grouped.put(0, fit)
        return grouped

    def put(self, group: int, fit: Fit | str) -> None:
        self.separate[group] = fit
        self.estimates.put(group, None if isinstance(fit, str) else fit, self.design.names)

    def member(self, group: int, paths: tuple[str, ...] = ()) -> Fit | str:
        if group in self.separate:
            return self.separate[group]
        if not (self.batched and self.estimates.n[group]):
            return NO_ROWS
        census, records = self.batched.census(group), self.batched.records
        design = narrowed(self.design, census)
        estimate = solve(System(design, records.moments(group, design.layout)))
        if self.meat is not None and estimate.df_resid and estimate.rank:
            kept, kind = self.design.columns[~np.isnan(self.estimates.coef[:, group])], design.spec.errors.kind
            matrix = np.ldexp(self.meat[group][np.ix_(kept, kept)], -2 * estimate.squares.power)
            covariance = Covariance(kind=kind, description=kind.upper(), df=estimate.df_resid, matrix=matrix)
            if self.fourth_moments is not None:
                effective = degrees.of_group(self.fourth_moments[group], self.meat.shape[1], kept, kind)
                covariance = replace(covariance, effective=effective)
            estimate = replace(estimate, covariance=covariance)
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
        if self.batched or not masks:  # least squares, whose groups do not all find a coefficient of exactly zero
            return np.zeros(len(self.design.formula.terms), bool)
        return np.asarray(np.logical_and.reduce(masks))

    @property
    def settings(self) -> dict[str, Any]:
        """The estimator's keywords. The kernel's least squares has none."""
        return next((fit.estimate.settings for fit in self.separate.values() if isinstance(fit, Fit)), {})

    @cached_property
    def cautions(self) -> NoteCounts:
        """The kernel leaves every fit that needs one to the ordinary pipeline."""
        counts = NoteCounts()
        for group, fit in sorted(self.separate.items()):
            counts.add(group, map(Caution, fit.cautions) if isinstance(fit, Fit) else ())
        return counts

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
            return self.batched.presence(slice(None))
        known = categories(self.design)
        presence = {name: np.zeros((len(levels), len(self.has_fit)), bool) for name, levels in known.items()}
        for group, fit in self.separate.items():
            for name, levels in categories(fit.estimate.design).items() if isinstance(fit, Fit) else ():
                presence[name][:, group] = np.isin(known[name], levels)
        return presence
