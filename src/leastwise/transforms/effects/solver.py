"""The normal equations of the effects alone, A·u = r, solved in doubles for many columns at once.

The effect with most levels is eliminated exactly. That leaves the Schur complement S over the other effects' levels,
which conjugate gradients solve in a few steps if the levels are well connected. If they are not, S has a narrow
envelope, so that a sparse factorisation is cheap.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.support import progress
from leastwise.support.arrays import Floats
from leastwise.transforms.effects.graph import Graph
from leastwise.transforms.effects.loops import crossed, diagonal_through, through

MOST_STEPS = 20_000

# Residuals, relative to the sums that the right-hand side was made from.
_SOLVED = 2.0**-49
_NEARLY_SOLVED = 2.0**-38  # rounding may allow no better
_RIDGE = 2.0**-47  # S is singular, since the effects share a constant
_WIDEST_WEIGHTS = 1e30
_FEW_LEVELS = 32  # forming S takes no longer than a few steps
_FIRST_REVIEW = 4  # steps
_LARGEST_ENVELOPE = 1 << 26


class Solver:
    def __init__(self, graph: Graph, level_weights: Sequence[Floats], main: int | None = None) -> None:
        self.graph, self.main = graph, int(np.argmax(graph.sizes)) if main is None else main
        self.others = [k for k in range(len(graph.sizes)) if k != self.main]
        self.level_weights, self._main_weights = level_weights, level_weights[self.main]
        if self.others and graph.weights[0].max() > _WIDEST_WEIGHTS * graph.weights[0].min():
            raise LeastwiseError(
                f"The weights differ by more than {_WIDEST_WEIGHTS:.0e} times, which is too much for absorbing several "
                "effects. Set the negligible ones to zero."
            )
        self.factor: Callable[[Floats], Floats] | None = None
        self.null: list[Floats] = []  # with three effects or more: values whose sum is zero in every cell
        self._steps = 0  # that conjugate gradients took
        self._work = 0.0  # that a factorisation takes, once known

    def solve(self, sums: Sequence[Floats], floor: Floats) -> list[Floats]:
        """Each effect's values, from its sums; both are levels × columns. Less than `floor` of a column is noise."""
        main_weights = self._main_weights[:, None]
        means = sums[self.main] / main_weights
        if not self.others:
            return [means]
        right = np.vstack([sums[k] for k in self.others]) - self._links.T @ means
        sizes = [weighted_norms(sums[k], 1 / self.level_weights[k]) for k in self.others]
        scale = np.linalg.norm([weighted_norms(means, self._main_weights), *sizes], axis=0) + floor
        if len(self.others) == 1 or self.null:
            return self._completed(self._reduced_solution(right, scale), means)
        # What a solve cannot recover of a random vector is a random solution of A·u = 0.
        probe = np.random.default_rng(0).standard_normal((len(right), 1))
        right, scale = np.hstack([right, self._apply(probe)]), np.append(scale, math.sqrt(self._weights.sum()))
        rest = self._reduced_solution(right, scale)
        rest[:, -1:] -= probe
        effects = self._completed(rest, means)
        self.null = [values[:, -1].copy() for values in effects]
        return [values[:, :-1].copy() for values in effects]

    @cached_property
    def diameter(self) -> int:
        """Bounds how many cells lie between two connected levels; with three effects, only roughly. Solve first."""
        if not self.factor:
            if self.others[1:]:
                return 4 * self._steps + 2
            # A breadth-first search from one level of each component, for as long as the solve took.
            reached, main_weights = np.zeros((len(self._weights), 1)), self._main_weights
            reached[np.unique(self.graph.components[self.others[0]], return_index=True)[1]] = 1
            for hops in range(self._steps + 1):
                if reached.all():
                    return 4 * hops + 2
                reached = np.sign(reached + through(self._links, main_weights, reached))
        return 2 * len(self._weights)  # a path visits no level twice

    def _completed(self, rest: Floats, means: Floats) -> list[Floats]:
        effects = np.split(rest, self._starts[1:-1])
        main = self._links @ rest
        main /= -self._main_weights[:, None]
        main[:, : means.shape[1]] += means
        effects.insert(self.main, main)
        return effects

    @cached_property
    def _starts(self) -> list[int]:
        return np.cumsum([0, *(self.graph.sizes[k] for k in self.others)]).tolist()

    @cached_property
    def _weights(self) -> Floats:
        return np.concatenate([self.level_weights[k] for k in self.others])

    def _crossed(self, effect: int, others: Sequence[int], weights: Floats) -> Any:
        """The weight that each level of one effect shares with each level of some others."""
        codes, sizes = self.graph.codes, self.graph.sizes
        starts = np.cumsum([0, *(sizes[k] for k in others)], dtype=np.int32)
        columns = codes[others[0]][None]
        if others[1:]:
            columns = np.array([codes[k] for k in others])
            columns += starts[:-1, None]
        return crossed(codes[effect], columns, weights, (sizes[effect], int(starts[-1])))

    @cached_property
    def _links(self) -> Any:
        return self._crossed(self.main, self.others, self.graph.weights[0])

    @cached_property
    def _among_others(self) -> Any:
        from scipy.sparse import block_array, diags_array

        upper = {
            (a, b): self._crossed(a, [b], self.graph.weights[0]) for a in self.others for b in self.others if a < b
        }
        blocks = upper | {(b, a): block.T for (a, b), block in upper.items()}
        blocks |= {(a, a): diags_array(self.level_weights[a]) for a in self.others}
        return block_array([[blocks[a, b] for b in self.others] for a in self.others], format="csr")

    def _apply(self, values: Floats) -> Floats:
        return self._formed @ values if len(values) <= _FEW_LEVELS else self._through_cells(values)

    def _through_cells(self, values: Floats) -> Floats:
        return self._among_others @ values - through(self._links, self._main_weights, values)

    @cached_property
    def _formed(self) -> Floats:
        return self._through_cells(np.eye(len(self._weights)))

    @cached_property
    def _inverse_diagonal(self) -> Floats:
        diagonal = self._weights - diagonal_through(self._links, self._main_weights)
        # A level that the main effect explains in full has nothing on the diagonal but rounding.
        return 1 / np.where(diagonal > 32 * _RIDGE * self._weights, diagonal, self._weights)[:, None]

    def _reduced_solution(self, right: Floats, scale: Floats) -> Floats:
        """Of S·u = right. Residuals are judged against `scale`."""
        scale = np.where(scale > 0, scale, 1)
        right = right / scale
        values, sizes = (np.zeros_like(right), np.ones(1)) if self.factor else self._conjugate_gradients(right)
        if self.factor:
            values, sizes = self._refined(self.factor, values, right - self._apply(values))
        # Weak links make the solution far larger than the right-hand side, and its rounding with it.
        if not (sizes <= _NEARLY_SOLVED + _SOLVED * weighted_norms(values, self._weights)).all():
            raise unconverged()
        return values * scale

    def _sizes(self, residual: Floats) -> Floats:
        return weighted_norms(residual, 1 / self._weights)

    def _conjugate_gradients(self, right: Floats) -> tuple[Floats, Floats]:
        """A column stops when it is solved, or when rounding starts to undo it. Its best step is kept."""
        residual, (values, best, direction) = right.copy(), np.zeros((3, *right.shape))
        count, review = right.shape[1], _FIRST_REVIEW
        least, product, active = np.full(count, np.inf), np.ones(count), np.ones(count, bool)
        for step in range(MOST_STEPS):
            size = self._sizes(residual)
            np.copyto(best, values, where=size < least)
            least = np.fmin(size, least)
            active &= (size > _SOLVED) & ((least > _NEARLY_SOLVED) | (size < 16 * least))
            if not active.any():
                break
            if step == review // 2:
                earlier = least
            if step == review:
                progress.report("Solving for the effects", step, None)
                rates = np.maximum(np.log(earlier[active] / least[active]) / (review // 2), 1 / review**2)
                if self._factorised((np.log(least[active] / _SOLVED) / rates).max() * count):
                    break
                earlier, review = least, 2 * review
            guess = residual * self._inverse_diagonal
            previous, product = product, _dots(residual, guess)
            direction = guess * active + direction * _ratio(product, previous, active)
            image = self._apply(direction)
            curvature = _dots(direction, image)
            active &= curvature > 0
            length = _ratio(product, curvature, active)
            values += length * direction
            residual -= length * image
        self._steps = step
        return best, least

    def _refined(self, factor: Callable[[Floats], Floats], values: Floats, residual: Floats) -> tuple[Floats, Floats]:
        """The factorisation is of S plus a little, so it takes a few steps, each of which gains many digits."""
        sizes = self._sizes(residual)
        for _ in range(MOST_STEPS):
            step = factor(residual)
            values, residual = values + step, residual - self._apply(step)
            earlier, sizes = sizes, self._sizes(residual)
            if ((sizes <= _SOLVED) | (sizes > 0.98 * earlier)).all():
                break
        return values, sizes

    def _factorised(self, column_steps: float) -> bool:
        """Factorises S, if that looks cheaper than so many more steps for one column."""
        budget = column_steps * (2 * self._links.nnz + self._among_others.nnz + 10 * len(self._weights))
        if 8 * self._products > budget or self._products > 8 * _LARGEST_ENVELOPE or self._work > budget:
            return False
        from scipy.sparse import diags_array
        from scipy.sparse.csgraph import reverse_cuthill_mckee
        from scipy.sparse.linalg import splu

        scaled = diags_array(1 / self._main_weights) @ self._links
        schur = (self._among_others + diags_array(_RIDGE * self._weights) - self._links.T @ scaled).tocsr()
        # Levels that meet a great many others, as years do, would widen the envelope for all. They go last.
        degrees = np.diff(schur.indptr)
        is_dense = degrees > max(10 * np.median(degrees), math.sqrt(len(degrees)))
        sparse = np.flatnonzero(~is_dense)
        order = np.append(sparse[reverse_cuthill_mckee(schur[sparse][:, sparse], True)], np.flatnonzero(is_dense))
        schur = schur[order][:, order]
        first = np.minimum.reduceat(schur.indices, schur.indptr[:-1])
        heights = np.cumsum(np.bincount(first, minlength=len(first)) - 1.0)  # of the factor's columns, at most
        self._work = float(heights @ heights) if heights.sum() < _LARGEST_ENVELOPE else math.inf
        if self._work > budget:
            return False
        factor = splu(schur.tocsc(), "NATURAL", diag_pivot_thresh=0, options={"SymmetricMode": True})
        back = np.argsort(order)
        self.factor = lambda residual: factor.solve(residual[order])[back]
        return True

    @cached_property
    def _products(self) -> float:
        """That it takes to form S."""
        return float((np.diff(self._links.indptr).astype(float) ** 2).sum())


def unconverged() -> LeastwiseError:
    return LeastwiseError(
        "The absorbed effects did not converge, because their levels are too weakly connected or the weights too "
        "uneven. Absorb fewer effects, or fit the best connected rows."
    )


def weighted_norms(values: Floats, weights: Floats) -> Floats:
    return np.sqrt(np.einsum("i,ij,ij->j", weights, values, values))


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("ij,ij->j", a, b)


def _ratio(above: Floats, below: Floats, where: Any) -> Floats:
    return np.divide(above, below, where=where, out=np.zeros(len(above)))
