"""A design's moments, with what is worked out from them at most once."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.moments.aliasing import basis_for
from leastwise.moments.basis import AliasRule, Basis, find_basis, polished, polishing
from leastwise.moments.moments import Moments
from leastwise.moments.projection import Projection, project, project_many
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen


@frozen
class System:
    design: Design
    moments: Moments  # in the design's layout
    known_basis: Basis | None = None  # from another response on the same columns
    kept: Integers | None = None  # the columns that a saved model estimated, by whatever rule it was made

    @cached_property
    def rule(self) -> AliasRule:
        return AliasRule(self.moments, self.design.powers)

    @cached_property
    def basis(self) -> Basis:
        basis = self.known_basis or basis_for(self.design, self.rule)
        return basis if self.kept is None or np.array_equal(basis.kept, self.kept) else find_basis(self.rule, self.kept)

    @cached_property
    def orthonormal(self) -> Fixed:
        exact = polished(self.basis, self.moments).exact
        assert exact is not None
        return exact

    @cached_property
    def loadings(self) -> Floats:
        """The orthonormal basis in doubles, which takes a fraction of the memory."""
        return self.basis.directions if self.basis.exact else np.add(*polishing(self.basis, self.moments))

    @cached_property
    def equilibrated(self) -> "System | None":
        """Where a few rows dominate, something counts as rounding only if it does so here as well."""
        if not (moments := self.moments.equilibrated):
            return None
        exactly = AliasRule(replace(moments, rounding=0 * moments.rounding))  # aliasing has been settled
        return System(self.design, moments, find_basis(exactly, self.basis.kept))

    @property
    def spare_rows(self) -> int:
        """Rows beyond the rank."""
        return max(self.moments.rows - len(self.basis.kept), 0)

    @cached_property
    def aliased(self) -> Integers:
        columns = self.design.columns
        return columns[:0] if len(self.basis.kept) == len(columns) else np.setdiff1d(columns, self.basis.kept)

    @cached_property
    def dependencies(self) -> Projection:
        """For each aliased column, the combination with the kept ones that comes to nothing."""
        return project_many(self.moments, self.basis, self.aliased)

    @cached_property
    def spans_constant(self) -> bool:
        if self.design.intercept:
            return True
        if self.equilibrated and not self.equilibrated.spans_constant:
            return False
        left = project(self.moments, self.basis, np.array([0]))
        return bool(float(left.squares[0]) <= (self.rule.allowance(left.values[0]) + left.noise[0]) ** 2)

    @cached_property
    def fitted(self) -> Projection:
        return project(self.moments, self.basis, np.array([len(self.moments.keys) - 1]))

    @property
    def response_power(self) -> int:
        return int(self.moments.scale[-1]) if self.moments.norms[-1] else 0

    @cached_property
    def deviation(self) -> Floats:
        """The response as a combination of the columns, less its mean if the model can fit that."""
        deviation = np.zeros(len(self.moments.keys))
        deviation[-1] = 1
        if self.spans_constant:
            deviation[0] = -self.moments.floats[0, -1] / self.moments.floats[0, 0]
        return deviation

    @cached_property
    def units(self) -> Integers:
        """The power of two that takes each coefficient of the scaled columns to the data's units."""
        return self.response_power - self.moments.scale

    def residual_for(self, coefficients: Floats) -> Fixed:
        """y − Xθ as a combination of the scaled columns. Rows of `coefficients` add up; NaN counts as zero."""
        values = np.zeros((len(coefficients), 1, len(self.moments.keys)))
        columns = self.design.columns
        with np.errstate(over="ignore"):
            values[:, 0, columns] = -np.ldexp(np.where(np.isnan(coefficients), 0, coefficients), -self.units[columns])
        if np.abs(values).max() > 2.0**400:
            raise LeastwiseError("These coefficients are infinite, or out of all scale with the data. Give others.")
        values[0, 0, -1] = 1
        return Fixed.of_sum(list(values), self.moments.bits)

    def square(self, combination: Fixed) -> Fraction:
        return max(combination.inner(self.moments.gram).inner(combination).fractions()[0], Fraction(0))
