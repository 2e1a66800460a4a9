"""The effects' part of the hat matrix, which CR2, CR3, HC2, HC3 and Cook's distance need.

With the dummies split as [D E], it is the projection on D plus QQᵀ, where Q is an orthonormal basis of what D leaves
of E. Only Q is formed, so D may have any number of levels. For a row's leverage D is the largest effect, which gives
w/Σw. For clusters it is the nested effects, whose projection is orthogonal to each cluster's scores and drops out.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.moments.coordinates import ScoredRows, Scores
from leastwise.moments.keyed import Index, factorised, group_sums, joint_keys
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.memory import check_budget
from leastwise.support.wording import quoted
from leastwise.transforms.effects.graph import Graph
from leastwise.transforms.effects.loops import crossed_in_full, subtract
from leastwise.transforms.effects.panel import Panel
from leastwise.transforms.effects.solver import Solver

# Shares of its weight that a combination of E's dummies keeps after D.
_ROUNDING = 1e-11
_LEAST_RELIABLE = 1e-8
_CELLS_TOGETHER = 1 << 20


@frozen
class EffectBasis:
    effects: Sequence[Sequence[str]]
    levels: Sequence[Index]
    values: Sequence[Floats]  # for each effect, levels × coordinates; a row's add up to its unweighted row of Q
    largest: int  # the effect with most levels
    largest_weights: Floats

    @classmethod
    def for_rows(cls, panel: Panel, purpose: str, remedy: str) -> Self:
        return cls._after([int(np.argmax(panel.used.levels_used))], panel, 0, purpose, remedy)

    @classmethod
    def for_clusters(cls, panel: Panel, name: str, purpose: str, remedy: str) -> Self:
        nested = [k for k in range(len(panel.effects)) if k not in panel.unnested]
        clusters = len(factorised(panel.cells.keys[name][panel.kept])[0])
        return cls._after(nested, panel, clusters, purpose, remedy)

    @classmethod
    def _after(cls, first: list[int], panel: Panel, clusters: int, purpose: str, remedy: str) -> Self:
        """`first` are the effects in D. The `clusters` will each hold moments, so too many are refused now."""
        if panel.sloped:
            raise LeastwiseError(f"For {purpose}, absorbed slopes would have to be columns. {remedy}.")
        used, codes = zip(*map(factorised, panel.used.codes), strict=True)
        sizes, weights = list(map(len, used)), panel.graph.weights[0][panel.kept]
        rest = [k for k in range(len(sizes)) if k not in first]
        count = sum(sizes[k] for k in rest)
        holder = (
            f"For {purpose}, the {count:,} levels of {quoted(' + '.join('^'.join(panel.effects[k]) for k in rest))}"
        )
        if count > limits.COLUMNS:
            raise LeastwiseError(f"{holder} would be columns, and the limit is {limits.COLUMNS:,}. {remedy}.")
        check_budget(8 * count * (4 * sum(sizes) + (5 + 3 * clusters) * count), holder, remedy)

        graph = Graph([each.astype(np.int32) for each in codes], sizes, panel.used.rows, (weights,))
        level_weights = [group_sums(each, weights) for each in codes]
        values = _orthonormal(graph, level_weights, first, rest) if rest else [np.zeros((size, 0)) for size in sizes]
        if values is None:
            raise LeastwiseError(
                f"{holder} are too weakly connected, or the weights too uneven, to give their leverage. {remedy}."
            )
        levels = [Index(index.keys[each]) for index, each in zip(panel.within.levels, used, strict=True)]
        largest = int(np.argmax(sizes))
        return cls(panel.effects, levels, values, largest, level_weights[largest])

    @property
    def width(self) -> int:
        return self.values[0].shape[1]

    def codes(self, block: Block) -> list[Integers]:
        return [
            index.find(joint_keys(block.groupings, names))
            for index, names in zip(self.levels, self.effects, strict=True)
        ]

    def pieces(self, codes: list[Integers], rows: slice) -> Iterator[tuple[slice, Floats]]:
        """The unweighted coordinates of these rows, a few at a time."""
        step = max(_CELLS_TOGETHER // max(self.width, 1), 256)
        for start in range(rows.start, rows.stop, step):
            stop = min(start + step, rows.stop)
            zeros = np.zeros((stop - start, self.width)).T
            yield slice(start, stop), -subtract(zeros, self.values, [each[start:stop] for each in codes])

    def leverage(self, block: Block) -> Floats:
        """Of a basis made `for_rows`."""
        codes = self.codes(block)
        leverage = 1 / self.largest_weights[codes[self.largest]]
        if self.width:
            for rows, coordinates in self.pieces(codes, slice(0, len(block))):
                leverage[rows] += np.einsum("ij,ij->j", coordinates, coordinates)
        return leverage if block.weights is None else leverage * block.weights


def _orthonormal(graph: Graph, level_weights: list[Floats], first: list[int], rest: list[int]) -> list[Floats] | None:
    """Each effect's values for Q, or None if rounding would decide them."""
    roots = np.sqrt(np.concatenate([level_weights[k] for k in rest]))

    def shared(effect: int) -> Floats:
        """The weight that its levels share with those of E, whose dummies are scaled to norm 1."""
        return np.hstack([_crossed(graph, effect, k) for k in rest]) / roots

    left, explained = np.vstack([shared(k) for k in rest]) / roots[:, None], list[Floats]()
    if first:
        sums = [shared(k) for k in first]
        part = Graph([graph.codes[k] for k in first], [graph.sizes[k] for k in first], graph.rows, graph.weights)
        explained = Solver(part, [level_weights[k] for k in first]).solve(sums, np.full(len(roots), 2.0**-44))
        for each, values in zip(sums, explained, strict=True):
            left -= each.T @ values
    shares, axes = np.linalg.eigh(left)
    kept = shares > _ROUNDING
    if (shares[kept] < _LEAST_RELIABLE).any():
        return None
    # The rank of two effects is known, so a direction that was lost in rounding shows.
    if len(graph.sizes) == 2 and kept.sum() != graph.rank([0, 1]) - sum(graph.sizes[k] for k in first):
        return None
    basis = axes[:, kept] / np.sqrt(shares[kept])
    own = np.split(basis / roots[:, None], np.cumsum([graph.sizes[k] for k in rest[:-1]]))
    by_effect = dict(zip([*first, *rest], [*(each @ -basis for each in explained), *own], strict=True))
    return [np.ascontiguousarray(by_effect[k]) for k in range(len(by_effect))]


def _crossed(graph: Graph, a: int, b: int) -> Floats:
    return crossed_in_full(graph.codes[a], graph.codes[b], graph.weights[0], (graph.sizes[a], graph.sizes[b]))


class _WithEffects(Scores):
    def __init__(self, scores: Scores, basis: EffectBasis) -> None:
        self.scores, self.basis = scores, basis

    @property
    def precise(self) -> bool:
        return self.scores.precise


class RowScores(_WithEffects):
    """With each row's leverage in the fit with dummies."""

    def __call__(self, block: Block) -> Iterator[ScoredRows]:
        of_effects = self.basis.leverage(block)
        for chunk in self.scores(block):
            yield chunk._replace(own_leverage=chunk.leverage + of_effects[chunk.rows])


class ClusterScores(_WithEffects):
    """With further coordinates, those of the effects that are not nested in the clusters."""

    def __call__(self, block: Block) -> Iterator[ScoredRows]:
        codes = self.basis.codes(block)
        for chunk in self.scores(block):
            for rows, further in self.basis.pieces(codes, chunk.rows):
                own = slice(rows.start - chunk.rows.start, rows.stop - chunk.rows.start)
                root_weights = None if chunk.root_weights is None else chunk.root_weights[own]
                if root_weights is not None:
                    further *= root_weights
                coordinates = np.vstack([chunk.coordinates[:, own], further])
                yield ScoredRows(rows, coordinates, chunk.residuals[own], root_weights)
