"""The slopes at a falling sequence of penalties, in doubles.

With an absolute penalty this is the active-set method of Osborne, Presnell and Turlach (2000), started from the
last penalty's solution. Unlike coordinate descent it ends at the minimum, however correlated the columns are.
"""

import math

import numpy as np

from leastwise.estimators.penalised.free import Partialled
from leastwise.estimators.penalised.quadratic import ROUNDING, Curvature, Quadratic, Tall
from leastwise.support.arrays import Floats, Integers

_MOST_ENTERING = 64
_DRIFT = 1.4  # how far the ridge may stray, either way, before the directions are made again


def path_of(quadratic: Quadratic, alphas: Floats, l1_ratio: float) -> Floats:
    """A row of slopes for each penalty."""
    if quadratic.frame.is_free.any():
        parts = Partialled(quadratic)
        return parts.completed(path_of(parts.left, alphas, l1_ratio))
    slopes = np.zeros((len(alphas), len(quadratic.products)))
    if not quadratic.products.any():
        return slopes
    is_smooth = not (l1_ratio or quadratic.frame.convention.positive)
    if is_smooth and len(alphas) == 1 and isinstance(quadratic, Tall):
        return quadratic.curvature(np.arange(slopes.size), float(alphas[0])).solve_once(quadratic.products)[None]
    if is_smooth:
        spectrum = quadratic.spectrum(float(alphas.min()))
        return (spectrum.shrinkage(alphas) * (spectrum.directions @ quadratic.products)) @ spectrum.directions
    solver: ActiveSet = FactoredSet(quadratic, l1_ratio < 1)
    for row, alpha in zip(slopes, alphas.tolist(), strict=True):
        solver = solver.approach(*quadratic.frame.strengths(alpha, l1_ratio))
        row[solver.active] = solver.slopes
    return slopes


def largest_pull(quadratic: Quadratic) -> float:
    """The absolute penalty at which the last slope becomes zero."""
    products = quadratic.products
    return float((products if quadratic.frame.convention.positive else np.abs(products)).max(initial=0))


class ActiveSet:
    """Invariant: each active slope has its sign or is zero, and no step raises the objective."""

    def __init__(self, quadratic: Quadratic) -> None:
        self.quadratic = quadratic
        self.active, self.signs, self.slopes = np.zeros(0, int), np.zeros(0), np.zeros(0)
        self.l1, self.l2 = largest_pull(quadratic), 0.0

    def approach(self, l1: float, l2: float) -> "ActiveSet":
        """The solver at that minimum. Steps are short, since after a long one many columns enter only to leave."""
        self.l2, negligible = l2, 1e-6 * self.l1
        while self.l1 > 2 * max(l1, negligible):
            self.l1 /= 2
            self._minimise()
        self.l1 = l1
        self._minimise()
        return self

    def _minimise(self) -> None:
        quadratic, seen = self.quadratic, set()
        while True:
            self._descend()
            gradient = quadratic.gradient(self.active, self.slopes)
            excess = (gradient if quadratic.frame.convention.positive else np.abs(gradient)) - self.l1
            excess[self.active] = 0
            (entering,) = (excess > quadratic.gradient_error(self.active, self.slopes)).nonzero()
            # Only rounding can bring a set of signs back.
            if not len(entering) or (state := np.sort((self.active + 1) * self.signs).tobytes()) in seen:
                return
            seen.add(state)
            entering = entering[np.argsort(-excess[entering] / quadratic.norms[entering], kind="stable")]
            self._enter(entering, np.sign(gradient[entering]))

    def _descend(self) -> None:
        """To the minimum over the active slopes, dropping each that reaches zero on the way."""
        while len(self.active):
            target = self._solve(self.quadratic.products[self.active] - self.l1 * self.signs)
            if (target * self.signs).min() >= 0:
                self.slopes = target
                return
            self._advance(target - self.slopes)

    def _advance(self, step: Floats) -> float:
        """Goes along `step` until a slope reaches zero, and gives the multiple taken."""
        (shrinking,) = (step * self.signs < 0).nonzero()
        reach = -self.slopes[shrinking] / step[shrinking]
        self.slopes = self.slopes + (length := float(reach.min())) * step
        for position in shrinking[reach <= length][::-1].tolist():
            self._drop(position)
        return length

    def _drop(self, position: int) -> None:
        """The last takes its place."""
        for values in (self.active, self.signs, self.slopes):
            values[position] = values[-1]
        self.active, self.signs, self.slopes = self.active[:-1], self.signs[:-1], self.slopes[:-1]

    def _enter(self, columns: Integers, signs: Floats) -> None:
        self.active, self.signs = np.concatenate([self.active, columns]), np.concatenate([self.signs, signs])
        self.slopes = np.concatenate([self.slopes, np.zeros(len(columns))])

    def _solve(self, vector: Floats) -> Floats:
        return self.quadratic.curvature(self.active, self.l2).solve_once(vector)


class FactoredSet(ActiveSet):
    """Keeps combinations of the active columns orthonormal under G + λI, so that no step needs a factorisation.

    An elastic net's ridge changes along the path, so its λ is only near the true one.
    """

    def __init__(self, quadratic: Quadratic, has_ridge: bool) -> None:
        super().__init__(quadratic)
        size = min((1 + has_ridge) * quadratic.rank, len(quadratic.products))
        self.directions, self.ridge = np.zeros((size, size)), 0.0  # one a row; and λ

    def approach(self, l1: float, l2: float) -> ActiveSet:
        if not self.ridge / _DRIFT <= l2 <= self.ridge * _DRIFT:
            self.ridge, count = l2 / _DRIFT, len(self.active)
            self.directions[:count, :count] = Curvature(
                self.quadratic.block(self.active, self.active), self.ridge
            ).whitening()
        super().approach(l1, l2)
        if not (l2 and len(self.active) == len(self.directions) < len(self.quadratic.products)):
            return self
        plain = ActiveSet(self.quadratic)  # with so many columns, it is quicker to solve among the rows
        plain.active, plain.signs, plain.slopes, plain.l1 = self.active, self.signs, self.slopes, l1
        return plain.approach(l1, l2)

    def _solve(self, vector: Floats) -> Floats:
        """Conjugate gradients, along the directions, make up the difference in the ridge."""
        directions, difference = self.directions[: len(vector), : len(vector)], self.l2 - self.ridge
        if not difference:
            return directions @ vector @ directions
        search = left = directions @ vector
        solution, square = np.zeros(len(vector)), left @ left
        enough = square * (16 * ROUNDING) ** 2
        while square > enough:
            step = search @ directions
            image = search + difference * (directions @ step)
            solution += (length := square / (search @ image)) * step
            left = left - length * image
            square, before = left @ left, square
            search = left + square / before * search
        return solution

    def _enter(self, columns: Integers, signs: Floats) -> None:
        """Those that the active columns do not span. If there is none, one is exchanged for an active column."""
        if self.l2 and len(self.active) == len(self.directions):
            return
        for start in range(0, len(columns), _MOST_ENTERING):
            batch = slice(start, start + _MOST_ENTERING)
            if self._enter_independent(columns[batch], signs[batch]):
                return
        for column, sign in zip(columns[:, None], signs[:, None], strict=True):
            step = -sign * self._solve(self.quadratic.block(self.active, column)[:, 0])
            if self.l1 and step @ self.signs < -1 - 1e-9:  # the same fit at a smaller penalty
                length = self._advance(step)
                if self._enter_independent(column, sign):
                    self.slopes[-1] = length * sign[0]
                return

    def _enter_independent(self, columns: Integers, signs: Floats) -> bool:
        """By Gram and Schmidt."""
        count, taken = len(self.active), list[int]()
        products = self.quadratic.block(columns, both := np.concatenate([self.active, columns]))
        norms = self.quadratic.norms[both]
        for k, row in enumerate(products):
            if (size := count + len(taken)) == len(self.directions):
                break
            along = (directions := self.directions[:size, :size]) @ row[:size]
            mix, own = along @ directions, row[count + k] + self.ridge
            left = own - along @ along
            if left > 64 * ROUNDING * (own + (effects := mix * norms[:size]) @ effects):
                self.directions[size, :size], self.directions[size, size] = mix / -math.sqrt(left), left**-0.5
                self.directions[:size, size] = 0
                products[:, size], norms[size] = products[:, count + k], norms[count + k]
                taken.append(k)
        super()._enter(columns[taken], signs[taken])
        return bool(taken)

    def _drop(self, position: int) -> None:
        """A Householder reflection leaves the column in the last direction alone, and that direction goes."""
        directions = self.directions[: len(self.active), : len(self.active)]
        normal = directions[:, position].copy()
        normal[-1] += math.copysign(math.sqrt(normal @ normal), normal[-1])
        directions -= np.outer(normal * (2 / (normal @ normal)), normal @ directions)
        directions[:, position] = directions[:, -1]
        super()._drop(position)
