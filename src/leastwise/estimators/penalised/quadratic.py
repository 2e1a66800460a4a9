"""The loss in doubles, on centred and scaled columns: ½βᵀGβ − cᵀβ, where G and c are means of products."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.frozen import frozen

ROUNDING = 2.0**-53


class Convention(NamedTuple):
    intercept: bool
    scaled: bool = True  # the penalty is on columns of standard deviation 1, not on those given
    positive: bool = False
    free: tuple[int, ...] = ()  # the positions in the layout that have no penalty


@frozen
class Frame:
    """How the columns were standardised, in a sample's units."""

    convention: Convention
    columns: Integers  # the positions in the layout that have a slope
    divisors: Floats  # of those
    centre: Floats  # of the whole layout, as two rows that add up
    powers: Integers  # of two, from a sample's units to the data's

    @cached_property
    def is_free(self) -> Mask:
        """For each slope."""
        return np.isin(self.columns, self.convention.free)

    def take(self, slopes: Mask) -> "Frame":
        return replace(self, columns=self.columns[slopes], divisors=self.divisors[slopes])

    def residuals(self, slopes: Floats) -> Floats:
        """For each row of slopes, the residual as a combination of the centred columns."""
        combinations = np.zeros((len(slopes), len(self.powers)))
        combinations[:, self.columns], combinations[:, -1] = -slopes / self.divisors, 1
        return combinations

    def coefficients(self, slopes: Floats) -> Floats:
        """For each row of slopes, in the data's units: the intercept, then every column's."""
        values = -self.residuals(slopes)
        values[:, 0] = -(values @ self.centre[0])
        with np.errstate(over="ignore"):
            return np.ldexp(values, self.powers[-1] - self.powers)[:, :-1] + 0.0

    def strengths(self, alpha: float, l1_ratio: float) -> tuple[float, float]:
        """Of ‖β‖₁ and of ½‖β‖². The first has the response's units, and the second none."""
        with np.errstate(over="ignore"):
            return min(float(np.ldexp(alpha * l1_ratio, -self.powers[-1])), 1e300), alpha * (1 - l1_ratio)


@frozen
class Quadratic(ABC):
    frame: Frame
    rank: int  # the most that G can have
    products: Floats  # c
    norms: Floats  # the roots of G's diagonal
    response_norm: float

    @abstractmethod
    def block(self, rows: Integers, columns: Integers) -> Floats:
        """Of G."""

    @abstractmethod
    def gradient(self, active: Integers, slopes: Floats) -> Floats:
        """c − Gβ, where only the `active` slopes are not zero."""

    def gradient_error(self, active: Integers, slopes: Floats) -> Floats:
        return self.norms * (8 * ROUNDING * (self.response_norm + np.abs(slopes) @ self.norms[active]))

    def curvature(self, active: Integers, ridge: float) -> "Curvature":
        return Curvature(self.block(active, active), ridge)

    def spectrum(self, least: float) -> "Spectrum":
        """Whitening at the least ridge comes first, so that a column in small units loses nothing to a large one."""
        everything = np.arange(len(self.norms))
        whiten = self.curvature(everything, least).whitening()
        sizes, axes = np.linalg.eigh(whiten @ whiten.T)
        return Spectrum(axes.T @ whiten, np.ones(len(sizes)), np.maximum(sizes, 0), least)


@frozen
class Tall(Quadratic):
    gram: Floats

    def block(self, rows: Integers, columns: Integers) -> Floats:
        return self.gram[rows[:, None], columns]

    def gradient(self, active: Integers, slopes: Floats) -> Floats:
        if 4 * len(active) < len(self.gram):
            return self.products - slopes @ self.gram[active]
        every = np.zeros(len(self.gram))
        every[active] = slopes
        return self.products - self.gram @ every


@frozen
class Wide(Quadratic):
    """With more columns than rows G is never formed: it is ZZᵀ."""

    data: Floats  # Z, a row for each column

    def block(self, rows: Integers, columns: Integers) -> Floats:
        left = self.data[rows]
        return left @ (left if rows is columns else self.data[columns]).T

    def gradient(self, active: Integers, slopes: Floats) -> Floats:
        return self.products - self.data @ (slopes @ self.data[active])

    def curvature(self, active: Integers, ridge: float) -> "Curvature":
        is_wide = ridge and len(active) > self.data.shape[1]
        return WideCurvature(self.data[active], ridge) if is_wide else super().curvature(active, ridge)

    def spectrum(self, least: float) -> "Spectrum":
        """Of the rows' span, outside which a ridge has no slopes."""
        sizes, axes = np.linalg.eigh(self.data.T @ self.data)
        real = sizes > sizes[-1] * len(sizes) * ROUNDING
        return Spectrum((self.data @ (axes[:, real] / np.sqrt(sizes[real]))).T, sizes[real], np.ones(real.sum()), 0.0)


class Spectrum(NamedTuple):
    """(G + λI)⁻¹ = Dᵀ diag(1 / (base + (λ − least) · growth)) D, for every ridge λ from `least` up."""

    directions: Floats  # D
    base: Floats
    growth: Floats
    least: float

    def shrinkage(self, ridges: Floats) -> Floats:
        return 1 / (self.base + np.outer(ridges - self.least, self.growth))


class Curvature:
    """G + λI on some columns. It is nudged off singularity, which iterative refinement makes up for."""

    def __init__(self, gram: Floats, ridge: float) -> None:
        self.ridge, self.lengths = ridge, np.sqrt(gram.diagonal() + ridge)
        self.matrix = gram / self.lengths / self.lengths[:, None]
        np.fill_diagonal(self.matrix, 1 + 8 * ROUNDING * len(gram))

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.matrix) / self.lengths / self.lengths[:, None]

    def whitening(self) -> Floats:
        """Combinations of the columns, one a row, that are orthonormal under it."""
        return np.linalg.inv(np.linalg.cholesky(self.matrix).T).T / self.lengths

    def solve_once(self, vector: Floats) -> Floats:
        return np.linalg.solve(self.matrix, vector / self.lengths) / self.lengths

    def solve(self, vector: Array) -> Floats:
        return self.inverse @ vector.astype(float)

    def error_bound(self, errors: Floats) -> Floats:
        """Of a solution, from that of the right-hand side."""
        return np.abs(self.inverse) @ errors

    def degrees_of_freedom(self) -> float:
        """The trace of the hat matrix."""
        return len(self.inverse) - self.ridge * float(self.inverse.trace())


class WideCurvature(Curvature):
    """By Woodbury's identity, from ZᵀZ + λI, which has the same degrees of freedom."""

    def __init__(self, data: Floats, ridge: float) -> None:
        super().__init__(data.T @ data, ridge)
        self.data = data

    def solve_once(self, vector: Floats) -> Floats:
        return (vector - self.data @ super().solve_once(vector @ self.data)) / self.ridge

    def solve(self, vector: Array) -> Floats:
        vector = vector.astype(float)
        return (vector - self.data @ super().solve(vector @ self.data)) / self.ridge

    def error_bound(self, errors: Floats) -> Floats:
        return np.full(len(errors), np.linalg.norm(errors) / self.ridge)
