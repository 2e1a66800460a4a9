"""A set of rows, known by its moments or held as it is, with what a penalised fit needs of it.

The samples of one fit share their units: column j is counted in 2^powersⱼ, so that no square overflows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from leastwise.arithmetic.fixed import LONGEST_EXACT_SUM, Fixed
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.estimators.folds.gathering import check_held
from leastwise.estimators.penalised.free import dependent
from leastwise.estimators.penalised.quadratic import ROUNDING, Convention, Frame, Quadratic, Tall, Wide
from leastwise.moments.basis import alias_tolerance
from leastwise.moments.moments import GRAM_BITS, PRECISE_RADIUS, Moments, shifted
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen

_CHUNK_CELLS = 1 << 18
_SQUARED_CELLS = 1 << 14
_LARGEST_CANCELLATION = 2.0**16  # leaves 11 digits in a held-out error
_FAR = 1 - 2.0**-6  # a column whose mean has this share of its square is centred exactly


class Sample(ABC):
    powers: Integers

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def weight(self) -> tuple[float, int]:
        """The sum of the weights, as a number and the power of four that it counts."""

    @property
    @abstractmethod
    def means(self) -> Floats:
        """As two rows that add up."""

    @property
    @abstractmethod
    def deviations(self) -> Floats:
        """Standard deviations; zero for a column that is constant, to its rounding."""

    @abstractmethod
    def _quadratic(self, frame: Frame) -> Quadratic: ...

    @abstractmethod
    def mean_squares(self, residuals: Floats, centre: Floats) -> Floats:
        """Of each of these combinations of the columns less `centre`."""

    @abstractmethod
    def sums(self, columns: Integers) -> tuple[Fixed, Fixed]:
        """Exact and weighted, each as one row: of these columns, and of their squares."""

    @abstractmethod
    def products(self, columns: Integers, combinations: Fixed) -> Fixed:
        """Exact and weighted: of each of these columns with each row of combinations of them."""

    @property
    @abstractmethod
    def radius(self) -> Floats:
        """The mean product of two centred columns, or the ones, is off by no more than the product of theirs."""

    def frame(self, convention: Convention) -> Frame:
        has_slope = self.deviations > 0
        if not (convention.intercept or convention.scaled):
            has_slope |= self.means[0] != 0
        columns = np.flatnonzero(has_slope[1:-1]) + 1
        divisors = self.deviations[columns] if convention.scaled else np.ldexp(1.0, -self.powers[columns])
        return Frame(convention, columns, divisors, self.means * convention.intercept, self.powers)

    def quadratic(self, convention: Convention) -> Quadratic:
        """A free column that the earlier free ones span has no slope."""
        quadratic = self._quadratic(frame := self.frame(convention))
        (free,), is_aliased = frame.is_free.nonzero(), np.zeros(len(frame.columns), bool)
        is_aliased[free] = dependent(quadratic.block(free, free))
        return self._quadratic(frame.take(~is_aliased)) if is_aliased.any() else quadratic

    def is_flat(self, convention: Convention) -> bool:
        """Whether the response leaves nothing to explain."""
        return convention.intercept and not self.deviations[-1]

    def _tall(self, frame: Frame, products: Floats) -> Tall:
        """From the mean products of the frame's columns and the response."""
        lengths = np.append(frame.divisors, np.inf if self.is_flat(frame.convention) else 1)
        products = products / lengths / lengths[:, None]
        norms, rank = np.sqrt(products.diagonal()), self.rows - frame.convention.intercept
        return Tall(frame, rank, products[-1, :-1], norms[:-1], norms[-1], products[:-1, :-1].copy())


@frozen
class Summed(Sample):
    moments: Moments  # in the layout
    powers: Integers

    @classmethod
    def of(cls, moments: Moments) -> "Summed":
        return cls(moments, np.where(moments.norms > 0, moments.scale - moments.scale[0], 0))

    @property
    def rows(self) -> int:
        return self.moments.rows

    @property
    def weight(self) -> tuple[float, int]:
        return float(self.moments.floats[0, 0]), int(self.moments.scale[0])

    @cached_property
    def _stretch(self) -> Floats:
        """From the moments' units."""
        return np.ldexp(1.0, self.moments.scale - self.moments.scale[0] - self.powers)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        """The means and the covariances."""
        products = self.moments.floats
        is_far = products[0] ** 2 > _FAR * products[0, 0] * products.diagonal()
        is_far[0] = False
        first = products[0] / products[0, 0] * is_far
        if is_far.any():
            products = shifted(self.moments.gram, -first).floats()
        second = products[0] / products[0, 0]
        covariances = (products / products[0, 0] - np.outer(second, second)) * np.outer(self._stretch, self._stretch)
        return np.array([first + second, second - (first + second - first)]) * self._stretch, covariances

    @property
    def means(self) -> Floats:
        return self._centred[0]

    @cached_property
    def deviations(self) -> Floats:
        moments, found = self.moments, np.sqrt(np.maximum(self._centred[1].diagonal(), 0))
        return found * _varies(found - 2 * self.radius, self.means[0], moments.rounding)

    @cached_property
    def radius(self) -> Floats:
        centred = np.eye(len(self.powers))
        centred[1:, 0] -= self.moments.floats[0, 1:] / self.moments.floats[0, 0]
        return self.moments.noise(centred) / self.moments.norms[0] * self._stretch

    def _quadratic(self, frame: Frame) -> Quadratic:
        means, covariances = self._centred
        used, rest = np.append(frame.columns, -1), means[0] * (not frame.convention.intercept)
        return self._tall(frame, (covariances + np.outer(rest, rest)).take(used, axis=0).take(used, axis=1))

    def mean_squares(self, residuals: Floats, centre: Floats) -> Floats:
        means, covariances = self._centred
        gaps = (means[0] - centre[0]) + (means[1] - centre[1])
        squares = np.einsum("ij,ij->i", residuals @ covariances, residuals) + (residuals @ gaps) ** 2
        sizes = np.abs(residuals) @ np.sqrt(np.abs(covariances.diagonal()) + gaps**2)
        if (cancels := _LARGEST_CANCELLATION * squares < sizes**2).any():
            squares[cancels] = self._exact_mean_squares(residuals[cancels], centre)
        return squares

    def _exact_mean_squares(self, residuals: Floats, centre: Floats) -> Floats:
        constant = Fixed.of(residuals, 100).inner(Fixed.of_sum(list(centre[:, None]), GRAM_BITS))
        combinations = Fixed.joined([[-constant.rounded(100), Fixed.of((residuals * self._stretch)[:, 1:], 100)]])
        squares = combinations.inner(self.moments.gram).inner(combinations).diagonal().floats()
        return np.maximum(squares, 0) / self.moments.floats[0, 0]

    def sums(self, columns: Integers) -> tuple[Fixed, Fixed]:
        return self.moments.gram[:1, columns], self.moments.gram.diagonal()[None, columns]

    def products(self, columns: Integers, combinations: Fixed) -> Fixed:
        spread = np.zeros((*combinations.limbs.shape[:2], len(self.powers)))
        spread[..., columns] = combinations.limbs
        return Fixed(spread, combinations.top).inner(self.moments.gram)[:, columns]


@frozen
class InMemory(Sample):
    parts: Floats  # arrays of layout × rows that add up
    weights: Floats
    weight_power: int
    rounding: Floats
    powers: Integers

    @classmethod
    def of(cls, design: Design, blocks: Sequence[Block]) -> "InMemory":
        weights = np.concatenate([np.ones(len(block)) if block.weights is None else block.weights for block in blocks])
        check_held(len(weights), width := len(design.layout))
        parts, rounding, start = np.zeros((1, width, len(weights))), np.zeros(width + 1), 0
        for block in blocks:
            for chunk in design.chunks(block):
                if len(chunk.parts) > len(parts):
                    parts = np.pad(parts, [(0, len(chunk.parts) - len(parts)), (0, 0), (0, 0)])
                parts[: len(chunk.parts), :, start + chunk.rows.start : start + chunk.rows.stop] = chunk.parts
            np.maximum.at(rounding, design.positions(block.columns.keys), block.columns.rounding)
            if sparse := block.columns.sparse:
                np.maximum.at(rounding, design.positions(sparse.keys), sparse.rounding)
            start += len(block)
        powers = np.frexp(np.maximum(parts[0].max(axis=1), -parts[0].min(axis=1)))[1] - 1
        power = int(np.frexp(weights.max())[1]) // 2
        return cls(
            np.ldexp(parts, -powers[:, None], parts), np.ldexp(weights, -2 * power), power, rounding[:-1], powers
        )

    def take(self, rows: Mask) -> "InMemory":
        return replace(self, parts=self.parts.compress(rows, axis=2), weights=self.weights[rows])

    @property
    def rows(self) -> int:
        return len(self.weights)

    @property
    def weight(self) -> tuple[float, int]:
        return float(self.weights.sum()), self.weight_power

    @cached_property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    def less(self, centre: Floats) -> Floats:
        """The columns, less a centre that is given as rows that add up."""
        centred = self.parts[0] - centre[0, :, None]
        for part in (*self.parts[1:], *-centre[1:, :, None]):
            centred += part
        return centred

    @cached_property
    def means(self) -> Floats:
        first = self.parts[0] @ self.shares
        return np.array([first, self.less(first[None]) @ self.shares])

    @cached_property
    def deviations(self) -> Floats:
        centred = self.less(self.means)
        found = np.sqrt(np.square(centred, out=centred) @ self.shares)
        # Rounding leaves a trace of the second mean in a constant column.
        found *= found > 8 * self.rows * ROUNDING * np.abs(self.means[1])
        return found * _varies(found - 2 * self.radius, self.means[0], self.rounding)

    @property
    def radius(self) -> Floats:
        return np.full(len(self.powers), PRECISE_RADIUS)

    def _quadratic(self, frame: Frame) -> Quadratic:
        convention = frame.convention
        data = self.less(frame.centre)[np.append(frame.columns, -1)]
        data *= np.sqrt(self.shares)
        if len(data) <= (rank := self.rows - convention.intercept):
            return self._tall(frame, data @ data.T)
        data, response = data[:-1], data[-1] * (not self.is_flat(convention))
        data /= frame.divisors[:, None]
        norms = np.sqrt(np.einsum("ij,ij->i", data, data))
        return Wide(frame, rank, data @ response, norms, float(np.linalg.norm(response)), data)

    def mean_squares(self, residuals: Floats, centre: Floats) -> Floats:
        return (residuals @ self.less(centre)) ** 2 @ self.shares

    def sums(self, columns: Integers) -> tuple[Fixed, Fixed]:
        """A few columns at a time: they stay in the cache, and a long column does not lengthen all the others."""
        size = max(_SQUARED_CELLS // self.rows, 1)
        found = [self._sums(columns[start : start + size]) for start in range(0, len(columns), size)]
        sums, squares = (Fixed.joined([each]) for each in zip(*found, strict=True))
        return sums, squares

    def _sums(self, columns: Integers) -> tuple[Fixed, Fixed]:
        found = [(weights.inner(values), weights.inner(values * values)) for values, weights in self._chunks(columns)]
        sums, squares = (reduce(add, each) for each in zip(*found, strict=True))
        return sums, squares

    def products(self, columns: Integers, combinations: Fixed) -> Fixed:
        pieces = [slice(start, start + LONGEST_EXACT_SUM) for start in range(0, len(columns), LONGEST_EXACT_SUM)]

        def of_chunk(values: Fixed, weights: Fixed) -> Fixed:
            combined = reduce(add, (combinations[:, piece] @ values[piece] for piece in pieces))
            return (combined * weights).inner(values)

        return reduce(add, (of_chunk(*chunk) for chunk in self._chunks(columns)))

    def _chunks(self, columns: Integers) -> Iterator[tuple[Fixed, Fixed]]:
        """These columns and the weights, exactly, for a few rows at a time."""
        size = min(max(_CHUNK_CELLS // len(columns), 16), LONGEST_EXACT_SUM)
        for start in range(0, self.rows, size):
            rows = slice(start, start + size)
            values = Fixed.of_sum(list(self.parts[:, columns, rows]), GRAM_BITS)
            yield values, Fixed.of(self.weights[None, rows], GRAM_BITS)


def _varies(deviations: Floats, means: Floats, rounding: Floats) -> Mask:
    return deviations > alias_tolerance(rounding) * np.abs(means)
