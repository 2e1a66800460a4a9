"""From slopes in doubles to the minimum itself.

With the signs known, the minimum solves a linear system. Iterative refinement solves that with exact gradients, and
the same gradients then show whether the signs were right: the conditions of Karush, Kuhn and Tucker.
"""

import math
from decimal import Context, Decimal, localcontext

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.estimators.penalised.free import curvature_of
from leastwise.estimators.penalised.quadratic import ROUNDING, Curvature, Quadratic
from leastwise.estimators.penalised.samples import Sample
from leastwise.estimators.rounding import COEFFICIENT_DOUBLES, MOST_DIGITS, Squares
from leastwise.moments.moments import GRAM_BITS
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.frozen import frozen

UNCONFIRMED = "The columns are so nearly dependent that the minimum could not be confirmed. Use a larger alpha."

_WIDE = Context(prec=90)  # the standard deviations are irrational, so fractions would not do
_NEAR = 2.0**24  # times a gradient's rounding error: a column this near to entering is judged exactly
_TIE = 2.0**-46  # of the penalty: a copy of a column in other units differs from it by so little
_ENOUGH = 2.0**-85
_STEPS = 100
_MOST_IN_DECIMALS = 150  # columns; their inverse takes a second
_ROUNDS = 20


@frozen
class Solution:
    coefficients: Floats  # in the data's units, as rows that add up: the intercept, then every column's
    digits: int  # 0 if the conditions for a minimum could not be confirmed
    squares: Squares
    degrees_of_freedom: float  # of the slopes


def finish(sample: Sample, quadratic: Quadratic, slopes: Floats, alpha: float, l1_ratio: float) -> Solution:
    (active,), (l1, _) = slopes.nonzero(), quadratic.frame.strengths(alpha, l1_ratio)
    gradient, margin = quadratic.gradient(active, slopes[active]), quadratic.gradient_error(active, slopes[active])
    pull = gradient if quadratic.frame.convention.positive else np.abs(gradient)
    near = np.flatnonzero((slopes != 0) | quadratic.frame.is_free | (pull + _NEAR * margin > l1))
    with localcontext(_WIDE):
        return _Refinement(sample, quadratic, near, alpha, l1_ratio).minimum(slopes[near])


class _Refinement:
    """Its vectors of decimals run over the ones, the `near` columns and the response."""

    def __init__(self, sample: Sample, quadratic: Quadratic, near: Integers, alpha: float, l1_ratio: float) -> None:
        frame = quadratic.frame
        self.sample, self.quadratic, self.near, self.convention = sample, quadratic, near, frame.convention
        self.columns = np.array([0, *frame.columns[near], len(frame.powers) - 1])
        self.units = np.array([Decimal(2) ** power for power in frame.powers[self.columns].tolist()])
        sums, squares = map(_decimals, sample.sums(self.columns))
        self.weight, means = sums[0], sums / sums[0]
        self.centre = means * frame.convention.intercept
        self.total = squares[-1] / self.weight - self.centre[-1] ** 2
        variances = (squares / self.weight - means**2)[1:-1]
        self.divisors = np.sqrt(variances) if frame.convention.scaled else 1 / self.units[1:-1]
        self.l1 = Decimal(alpha) * Decimal(l1_ratio) / self.units[-1]
        self.l2 = Decimal(alpha) * (1 - Decimal(l1_ratio))
        self.is_penalised = ~frame.is_free[near]
        # The residual as a combination of the centred columns, and its mean product with each.
        self.residual, self.products = np.full((2, len(self.columns)), Decimal(0))

    @property
    def slopes(self) -> Array:
        return -self.residual[1:-1] * self.divisors

    @property
    def gradient(self) -> Array:
        return self.products[1:-1] / self.divisors

    def minimum(self, slopes: Floats) -> Solution:
        is_smooth = not (self.l1 or self.convention.positive) and bool(self.l2)
        signs, best = np.ones(len(slopes), int) if is_smooth else np.sign(slopes).astype(int), None
        signs[~self.is_penalised] = 1  # always active
        self._move(slopes, response=1.0)
        for _ in range(_ROUNDS):
            (active,) = signs.nonzero()
            curvature = curvature_of(self.quadratic, self.near[active], float(self.l2))
            errors = self._refine(curvature, active, signs[active])
            if errors is None and len(active) <= _MOST_IN_DECIMALS and (exact := self._exact_curvature(active)):
                errors = self._refine(curvature := exact, active, signs[active])
            if errors is None:
                break
            gradient, crossed = self.gradient, (self.slopes * signs < 0) & self.is_penalised
            pull = gradient if self.convention.positive else abs(gradient)
            excess = (pull - self.l1).astype(float) - _TIE * float(self.l1) - self._gradient_error()
            excess[active] = 0
            if crossed.any() and not is_smooth:
                signs[crossed] = 0
                self._clear(np.flatnonzero(crossed) + 1)
            elif excess.max(initial=0) > 0:
                best = self._solution(curvature, 0)
                signs[excess.argmax()] = 1 if gradient[excess.argmax()] > 0 else -1
            else:
                return self._solution(curvature, self._digits(active, errors))
        if best is None:
            self._clear(np.arange(1, len(slopes) + 1))
            self._move(slopes)
        return best or self._solution(curvature, 0)

    def _refine(self, curvature: Curvature, active: Integers, signs: Integers) -> Floats | None:
        """Bounds on the active slopes' errors, or None if the columns are too nearly dependent for `curvature`."""
        step, last, norms = np.zeros(len(self.near)), math.inf, self.quadratic.norms[self.near[active]]
        for _ in range(_STEPS):
            slopes = self.slopes[active]
            penalty = np.where(self.is_penalised[active], self.l1 * signs + self.l2 * slopes, 0)
            step[active] = curvature.solve(self.gradient[active] - penalty)
            if (size := float(np.abs(step[active]) @ norms)) <= _ENOUGH * (np.abs(slopes.astype(float)) @ norms):
                return 2 * np.abs(step[active]) + curvature.error_bound(self._gradient_error()[active])
            if not size < last / 2:
                break
            self._move(step)
            last = size
        return None

    def _exact_curvature(self, active: Integers) -> Curvature | None:
        """By Gauss and Jordan, in decimals. None if it is singular."""
        centre, divisors, size = self.centre[active + 1], self.divisors[active], len(active)
        products = self.sample.products(self.columns[active + 1], Fixed(np.eye(size)[None], 0))
        matrix = _decimals(products).reshape(size, size) / self.weight - np.outer(centre, centre)
        matrix = matrix / np.outer(divisors, divisors) + self.l2 * np.diag(self.is_penalised[active].astype(int))
        radius = self.sample.radius[self.columns[active + 1]] / divisors.astype(float)
        for k in range(size):
            pivot, row, column = matrix[k, k], matrix[k].copy(), matrix[:, k].copy()
            if float(pivot) <= (radius[k] + np.abs(column[:k].astype(float)) @ radius[:k]) ** 2:
                return None
            matrix -= np.outer(column, row / pivot)
            matrix[k], matrix[:, k], matrix[k, k] = row / pivot, -column / pivot, 1 / pivot
        return _KnownInverse(matrix, np.where(self.is_penalised[active], float(self.l2), 0.0))

    def _move(self, step: Floats, response: float = 0.0) -> None:
        change = np.concatenate([[0.0], -step / self.divisors.astype(float), [response]])
        exact = np.array(list(map(Decimal, change.tolist())))
        products = _decimals(self.sample.products(self.columns, Fixed.of(change[None], 2 * GRAM_BITS)))
        self.residual += exact
        self.products += products / self.weight - self.centre * (self.centre @ exact)

    def _clear(self, positions: Integers) -> None:
        """Sets these slopes to zero, a double's worth at a time."""
        for _ in range(COEFFICIENT_DOUBLES + 1):
            step = np.zeros(len(self.near))
            step[positions - 1] = -self.slopes[positions - 1]
            self._move(step)
        self.residual[positions] = Decimal(0)

    def _gradient_error(self) -> Floats:
        """What the error of the moments can do, directly and through the standard deviations."""
        radius, divisors = self.sample.radius[self.columns], self.divisors.astype(float)
        own = radius[1:-1] / divisors
        through_scale = np.abs(self.gradient.astype(float)) * own**2 * self.convention.scaled
        return own * (np.abs(self.residual.astype(float)) @ radius) + through_scale

    def _digits(self, active: Integers, errors: Floats) -> int:
        """In every estimate, but for those whose whole effect is below the rounding of y."""
        centre, norms = np.abs(self.centre.astype(float)), self.quadratic.norms[self.near[active]]
        intercept_error = errors @ (centre[1:-1] / self.divisors.astype(float))[active]
        if self.convention.intercept:  # the means have errors of their own
            radius = self.sample.radius[self.columns]
            intercept_error += radius[0] * (np.abs(self.residual.astype(float)) @ radius)
        sizes = np.abs(np.append(self.slopes[active].astype(float) * norms, float(self.centre @ self.residual)))
        errors = np.append(errors * norms, intercept_error)
        matters = sizes + errors > ROUNDING * math.hypot(self.quadratic.response_norm, centre[-1])
        worst = (errors[matters] / np.maximum(sizes, errors)[matters]).max(initial=0)
        return max(min(int(-math.log10(2 * worst + ROUNDING)), MOST_DIGITS), 0)

    def _solution(self, curvature: Curvature, digits: int) -> Solution:
        values = np.append(self.centre @ self.residual, -self.residual[1:-1] / self.units[1:-1]) * self.units[-1]
        coefficients = np.zeros((COEFFICIENT_DOUBLES, len(self.sample.powers) - 1))
        for row in coefficients:
            row[self.columns[:-1]] = nearest = values.astype(float) + 0.0
            values = values - np.array(list(map(Decimal, np.nan_to_num(nearest).tolist())))
        total = self.total * (not self.sample.is_flat(self.convention)) * self.weight
        residual = max(self.residual @ self.products * self.weight, Decimal(0)) if total else total
        power = int(self.sample.powers[-1]) + self.sample.weight[1]
        squares = Squares(
            float(residual), float(total - residual), float(total), power, self.convention.intercept, False
        )
        return Solution(coefficients, digits, squares, curvature.degrees_of_freedom())


class _KnownInverse(Curvature):
    def __init__(self, decimals: Array, ridges: Floats) -> None:
        self.decimals, self.inverse, self.ridges = decimals, decimals.astype(float), ridges

    def degrees_of_freedom(self) -> float:
        return len(self.inverse) - float(self.ridges @ self.inverse.diagonal())

    def solve(self, vector: Array) -> Floats:
        return (self.decimals @ vector).astype(float)


def _decimals(values: Fixed) -> Array:
    entries, power = values.integers()
    return np.array(list(map(Decimal, entries))) * Decimal(2) ** power
