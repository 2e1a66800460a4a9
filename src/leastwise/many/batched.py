"""A design on the groups' records, which the kernel solves and predicts from."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.profile import Profile
from leastwise.many import kernel
from leastwise.many.estimates import Estimates
from leastwise.many.levels import Presence, categories, cells_of, narrowed, stand_in_baselines
from leastwise.many.records import Records
from leastwise.moments.keyed import stable_order
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.threads import in_shares

if TYPE_CHECKING:
    from leastwise.many._batched import _Groups


@frozen
class Batched:
    design: Design
    records: Records
    penalties: kernel.Penalties | None = None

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
    def baselines(self) -> Mask | None:
        return stand_in_baselines(self.design, self.presence(slice(None)))

    @cached_property
    def _for_kernel(self) -> "_Groups":
        design, records = self.design, self.records
        solver = kernel.solver_for(design, records.columns)
        return records.for_kernel, solver, records.positions(design.layout), self.baselines, self.penalties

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

        width, order = len(self.design.layout), stable_order(groups + 1)[np.count_nonzero(groups < 0) :]
        given = self._for_kernel, kernel.kernel_rows(block, self.design.layout), np.maximum(groups, 0)
        out = np.full((len(block), width + 1), np.nan)
        in_shares(lambda start, stop: locate(*given, order[start:stop], out), range(len(order)), width**2)
        return out[:, :-2], out[:, -2], out[:, -1]

    def scores(self, block: Block, groups: Integers) -> tuple[Floats, Floats, Floats]:
        """The weighted coordinates, a row for each term; the weighted residuals; and the leverages."""
        coordinates, residuals, _ = self.locate(block, groups)
        roots = 1 if block.weights is None else np.sqrt(block.weights)
        columns = np.multiply(coordinates.T, roots, order="C")
        return columns, residuals * roots, np.einsum("ij,ij->j", columns, columns)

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
