"""Absorbed slopes, as in `unit[t]`: a column for each level, which is t less one of that level's own times.

That difference is held exactly, so a year or a timestamp costs no digits. Lists that have an entry for each effect
have one for each slope after those.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.expansion import Expansion
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.moments.keyed import group_sums
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, quoted
from leastwise.transforms.effects.graph import Graph
from leastwise.transforms.effects.loops import are_ones, subtract
from leastwise.transforms.effects.solver import Solver, weighted_norms

_DEPENDENT = 1e-20  # the share of its squares that a slope's column keeps after the level's earlier ones
_LEAST_RELIABLE = 1e-15  # the product of those shares
_WIDEST_RANGE = 1e60
_NULL = 1e-6  # a probe is about 1 in every direction
_FIRST_PROBES = 2
_MOST_PROBED = 1 << 25  # levels × probes


@frozen
class Trends:
    """The effect that has slopes."""

    effect: int
    origins: dict[str, Floats]  # by column, where each level measures it from
    whole: list[str]  # the columns of whole numbers whose differences are doubles

    def since(self, times: Mapping[str, Floats], levels: Integers) -> list[Expansion]:
        """Each slope's column in rows that were fitted, exactly."""
        return [
            (self._rounded(name, times, levels),)
            if name in self.whole
            else expansion.two_sum(times[name], -origins.take(levels))
            for name, origins in self.origins.items()
        ]

    def subtract(self, values: Floats, slopes: Sequence[Floats], block: Block, codes: Sequence[Integers]) -> None:
        """Takes what the slopes, levels × columns, fit from `values`, columns × rows, in place and in doubles."""
        levels = codes[self.effect]
        for name, each in zip(self.origins, slopes, strict=True):
            subtract(values, [each], [levels], self._rounded(name, block.origin.inputs, levels))

    def _rounded(self, name: str, times: Mapping[str, Floats], levels: Integers) -> Floats:
        origins = self.origins[name].take(levels)
        return np.subtract(times[name], origins, out=origins)


def weighted(column: Expansion, weights: Expansion) -> Expansion:
    """No weights are weights of 1."""
    return expansion.multiply(column, weights, 2) if weights and not are_ones(weights[0]) else column


def _times(factors: Floats, values: Floats) -> Floats:
    return values if are_ones(factors) else factors * values


class TrendSolver(Solver):
    """Eliminates the effect with slopes. In a basis that is orthogonal within each level, a slope is one more level."""

    def __init__(self, graph: Graph, level_weights: Sequence[Floats], effect: int, times: Mapping[str, Floats]) -> None:
        super().__init__(graph, level_weights, effect)
        self.times, levels = times, graph.codes[effect]
        self._largest = sizes = {name: max(each.max(), -each.min()) for name, each in times.items()}
        whole = [name for name, each in times.items() if sizes[name] < 2.0**52 and (each == np.rint(each)).all()]
        self.trends = Trends(effect, {name: np.empty(graph.sizes[effect]) for name in times}, whole)
        for name, origins in self.trends.origins.items():
            origins[levels] = times[name]
            if sizes[name] and not 1 / _WIDEST_RANGE < sizes[name] < _WIDEST_RANGE:
                raise LeastwiseError(f"{quoted(name)} is too large or too small to absorb slopes of. Rescale it.")
        self.columns = self.trends.since(times, levels)
        self._orthogonalise()
        if self.others:  # now, because stacking them takes memory that the sums will need
            self._links = self._linked()
        self._weighted.clear()
        self._probed: tuple[Floats, Floats] | None = None  # the probes, and what the solve missed of them

    def _orthogonalise(self) -> None:
        """By Gram and Schmidt. For each level, `_basis[j, k]` is how much of column k the j-th orthogonal one has."""
        levels, weights, count = self.graph.codes[self.main].astype(np.intp), self.graph.weights[0], len(self.columns)
        norms = [self.level_weights[self.main]]
        self._basis = np.eye(count + 1)[:, :, None].repeat(len(norms[0]), axis=2)
        self._weighted, orthogonal = [weights], [np.broadcast_to(1.0, len(levels))]
        self.slope_weights, self.determined, shares = list[Floats](), list[Mask](), np.ones(1)
        for j, (column, *_) in enumerate(self.columns, 1):
            squares = group_sums(levels, _times(weights, column) * column)
            for k in list(range(j)) * min(j, 2):  # a second round mends what cancelled in the first
                overlap = group_sums(levels, _times(self._weighted[k], column)) / norms[k]
                column = column - _times(orthogonal[k], overlap.take(levels))
                self._basis[j] -= overlap * self._basis[k]
            left = group_sums(levels, _times(weights, column) * column)
            determined = left > _DEPENDENT * squares * (j > 1)
            if not determined.all():
                column = column * determined[levels]
            orthogonal.append(column)
            self._weighted.append(_times(weights, column))
            norms.append(np.where(determined, left, 1))
            self.slope_weights.append(np.where(squares > 0, squares, 1))
            self.determined.append(determined)
            shares = shares * np.where(determined, left / self.slope_weights[-1], 1)
        self._main_weights = np.concatenate(norms)
        self._kept = self._basis * np.array([norms[0] > 0, *self.determined])[:, None]
        if np.min(shares) < _LEAST_RELIABLE:
            raise LeastwiseError(
                f"Within some level, {listed(list(map(quoted, self.times)))} are too nearly dependent to absorb their "
                "slopes. Subtract a middle value from a time before taking its powers, or absorb fewer slopes."
            )
        # The least eigenvalue of a matrix of correlations is at least its determinant over e.
        self.amplification = math.sqrt(math.e / np.min(shares))

    def solve(self, sums: Sequence[Floats], floor: Floats) -> list[Floats]:
        count = len(self.level_weights)
        own, stacked = np.array([sums[self.main], *sums[count:]]), list(sums[:count])
        stacked[self.main] = np.concatenate(np.einsum("jkl,klc->jlc", self._kept, own))
        if self.others and self.columns[1:]:  # what cancels in the change of basis leaves its rounding
            sizes = np.concatenate(np.einsum("jkl,klc->jlc", np.abs(self._kept), np.abs(own)))
            floor = floor + weighted_norms(sizes, 1 / self._main_weights)
        return self._in_columns(super().solve(stacked, floor))

    def _in_columns(self, values: list[Floats]) -> list[Floats]:
        own = values[self.main].reshape(len(self._kept), self.graph.sizes[self.main], -1)
        values[self.main], *slopes = np.ascontiguousarray(np.einsum("jkl,jlc->klc", self._kept, own))
        return values + slopes

    def _reduced_solution(self, right: Floats, scale: Floats) -> Floats:
        """The first solve takes along the first probes for `added_rank`, which cost little beside its own columns."""
        if self._probed:
            return super()._reduced_solution(right, scale)
        return self._with_probes(_FIRST_PROBES, right, scale)

    def _with_probes(self, count: int, right: Floats, scale: Floats) -> Floats:
        """What a solve cannot recover of a random vector is a random solution of A·u = 0."""
        probe = np.random.default_rng(count).standard_normal((len(right), count)) / np.sqrt(self._weights)[:, None]
        right, scale = np.hstack([right, self._apply(probe)]), np.append(scale, weighted_norms(probe, self._weights))
        rest = super()._reduced_solution(right, scale)
        self._probed = probe, rest[:, -count:] - probe
        return rest[:, :-count].copy()

    def added_rank(self) -> int:
        """What the slopes add to the effects' rank. Solve first. It also finds `null`.

        Other effects may repeat slopes, as those of years repeat the mean trend. Random solutions of A·u = 0 show how
        many. If there are more than can be probed, the rank is too large.
        """
        slopes, size = sum(int(determined.sum()) for determined in self.determined), self.graph.sizes[self.main]
        if not self.others:
            return slopes
        while True:
            assert self._probed
            probe, rest = self._probed
            null, probes = self._completed(rest, np.zeros((len(self._main_weights), 0))), probe.shape[1]
            in_slopes = null[self.main][size:] * np.sqrt(self._main_weights[size:, None])
            repeated = int((np.linalg.svd(in_slopes, compute_uv=False) > _NULL).sum())
            if repeated < probes or probes * (len(self._main_weights) + len(rest)) > _MOST_PROBED:
                break
            self._with_probes(2 * probes, rest[:, :0], np.zeros(0))
        self.null = [values[:, 0] / np.abs(probe[:, 0]).max() for values in self._in_columns(null)]
        return slopes - repeated

    def undetermined(self) -> list[Floats]:
        """Values that add up to zero in every cell, and elsewhere are not zero where a level lacks a slope."""
        random, mix = np.random.default_rng(0), np.zeros(self._basis.shape[1:])
        for row, determined, times in zip(self._basis[1:], self.determined, self.times.values(), strict=True):
            mix += row * ~determined * random.uniform(1, 2) / (np.ptp(times) or np.abs(times).max() or 1)
        values = [np.zeros(size) for size in self.graph.sizes]
        values[self.main] = mix[0]
        return [*values, *mix[1:]]

    def rounding_error(self, slopes: Sequence[Floats]) -> Floats:
        """How far the rounding of the times may have moved what these slopes fit of each column, as a norm."""
        errors = np.zeros(slopes[0].shape[1])
        for values, (name, size) in zip(slopes, self._largest.items(), strict=True):
            if name not in self.trends.whole:
                errors += 2.0**-53 * size * weighted_norms(values, self.level_weights[self.main])
        return errors

    @property
    def is_bounded(self) -> bool:
        """Whether the bound on the error is proven. Larger whole numbers were rounded as they were read."""
        first, *further = self._largest.values()
        return not (self.others or further) and first < expansion.LARGEST_WHOLE

    @cached_property
    def diameter(self) -> int:
        return 2 * len(self._weights) if self.factor else 4 * self._steps + 2

    def _linked(self) -> Any:
        from scipy.sparse import vstack

        return vstack([self._crossed(self.main, self.others, weights) for weights in self._weighted], format="csr")
