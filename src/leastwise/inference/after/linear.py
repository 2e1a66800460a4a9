"""Linear combinations of the coefficients: their values, their errors, and whether the data determines them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.dot import dot
from leastwise.arithmetic.fixed import Fixed
from leastwise.estimators.estimate import Estimate
from leastwise.moments.projection import involved_columns
from leastwise.support.arrays import Array, Floats
from leastwise.support.distributions import t_criticals, t_tails
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution

_ESTIMABLE = 1e-10  # of the terms of a dependency among the columns


@frozen
class Combinations:
    """Every array has them along its last axis."""

    estimate: Estimate
    values: Floats
    coordinates: Floats  # along the orthonormal basis; none if the fit has no errors
    gaps: Floats  # by how much each breaks each dependency among the columns
    slack: Floats  # and by how much rounding could

    @classmethod
    def of(cls, estimate: Estimate, parts: Floats, offset: Floats | float = 0.0) -> "Combinations":
        """`parts` add up to a factor for each column of the layout, as a chunk's do."""
        design, is_defined = estimate.design, np.isfinite(parts).all(axis=(0, 1))
        parts = np.where(is_defined, parts, 0)
        if design.formula.absorbed:  # the effects hold the constant
            parts[:, 0] = 0
        coefficients = np.zeros((len(estimate.coefficients), len(design.layout)))
        coefficients[:, design.columns] = np.nan_to_num(estimate.coefficients)
        tails = {j: tuple(parts[1:, j]) for j in np.flatnonzero(parts[1:].any(axis=(0, 2))).tolist()}
        values = np.where(is_defined, dot(parts[0], tails, coefficients) + offset, np.nan)
        coordinates = gaps = slack = np.empty((0, len(values)))
        if estimate.solved:
            system, moments = estimate.system, estimate.system.moments
            scaled = np.ldexp(parts, -np.where(moments.norms > 0, moments.scale, 0)[:, None])
            if estimate.offers("errors") and estimate.rank:
                powers = np.frexp(np.abs(scaled[0]).max(axis=0))[1]
                exact = Fixed.of_sum([part.T for part in np.ldexp(scaled, -powers)], 180)
                coordinates = np.ldexp(exact.inner(system.orthonormal.rounded(200)).floats().T, powers)
            if np.isnan(estimate.coef).any():
                found, own = system.dependencies, system.aliased[:, None] == np.arange(len(design.layout))
                dependencies = found.values * (involved_columns(moments, found) | own)
                dependencies = dependencies[np.isnan(estimate.coef[system.aliased - design.columns[0]])]
                gaps, slack = dependencies @ scaled[0], _ESTIMABLE * np.abs(dependencies) @ np.abs(scaled[0])
        return cls(estimate, values, coordinates, gaps, slack)

    @classmethod
    def from_first(cls, estimate: Estimate, parts: Floats, offset: Floats | float = 0.0) -> "Combinations":
        """Each less the first defined one, before any rounding: what they share may dwarf their differences."""
        first = parts[:, :, [np.isfinite(parts[0]).all(axis=0).argmax()]]
        return cls.of(estimate, np.array(expansion.add(tuple(parts), tuple(-first), len(parts) + 1)), offset)

    def less(self, first: Array, second: Array) -> "Combinations":
        """The differences between pairs of them."""
        arrays = (self.values, self.coordinates, self.gaps)
        values, coordinates, gaps = (array[..., first] - array[..., second] for array in arrays)
        return Combinations(self.estimate, values, coordinates, gaps, self.slack[:, first] + self.slack[:, second])

    @property
    def estimates(self) -> Floats:
        return np.where((np.abs(self.gaps) > self.slack).any(axis=0), np.nan, self.values)

    @property
    def stderr(self) -> Floats:
        if not len(self.coordinates):
            return np.full(len(self.values), np.nan)
        spreads = np.ldexp(np.sqrt(self.estimate.variances(self.coordinates)), self.estimate.squares.power)
        return np.where(np.isnan(self.estimates), np.nan, spreads)

    @property
    def degrees(self) -> Floats:
        """Of each one's t."""
        if not len(self.coordinates):
            return np.full(len(self.values), float(self.estimate.df_tests))
        return self.estimate.degrees(self.coordinates)

    def intervals(self, level: float) -> Floats:
        """Rows of estimates, low ends and high ends."""
        values, margins = self.estimates, t_criticals(level, self.degrees) * self.stderr
        return np.array([values, values - margins, values + margins])


def inferred(
    estimate: Estimate, values: Floats, stderr: Floats, level: float, df: Floats | None = None
) -> dict[str, Floats]:
    """The columns of a coefficient table."""
    df = np.full(len(values), float(estimate.df_tests)) if df is None else df
    t = np.divide(values, stderr, out=np.full(len(values), np.nan), where=(stderr > 0) & estimate.is_testable)
    margin, p = t_criticals(level, df) * stderr, t_tails(t, df)
    return {"estimate": values, "stderr": stderr, "t": t, "p": p, "low": values - margin, "high": values + margin}


def as_lists(columns: dict[str, Floats]) -> dict[str, list[Any]]:
    return {name: values.tolist() for name, values in columns.items()}


def undefined_notes(
    estimate: Estimate, noun: str, values: Floats, stderr: Floats, df: Floats | None = None
) -> Iterator[str]:
    """`noun` is such as "mean"."""
    if np.isnan(values).any():
        yield Caution(
            f"A {noun} is undefined where it depends on an aliased column, such as that of an empty cell, or on a "
            "term with no finite value."
        )
    if reason := estimate.lacks.get("errors"):
        yield Caution(f"The standard error of a {noun} needs {reason}")
    elif np.isnan(stderr[~np.isnan(values)]).any():
        yield Caution(f"The standard error of a {noun} is undefined where the residuals say nothing about it.")
    if df is not None and np.isnan(df[~np.isnan(stderr)]).any():
        unit = "cluster" if estimate.design.spec.errors.clusters else "row"
        yield Caution(f"The test and interval of a {noun} are undefined where it rests on a single {unit}.")
