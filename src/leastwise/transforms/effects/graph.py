"""How the cells join the levels of the effects: singletons, rank and nesting."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastwise.arithmetic.expansion import Expansion
from leastwise.moments.keyed import group_sums
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.transforms.effects.loops import components


@frozen
class Graph:
    codes: Sequence[Integers]  # for each effect, each cell's level
    sizes: Sequence[int]  # and its number of levels
    rows: Floats  # in each cell
    weights: Expansion  # of each cell
    known_rows: list[Floats] | None = None  # in each level, if they need not be counted

    @cached_property
    def level_rows(self) -> list[Floats]:
        counted = (group_sums(codes, self.rows, size) for codes, size in zip(self.codes, self.sizes, strict=True))
        return self.known_rows or list(counted)

    @cached_property
    def levels_used(self) -> list[int]:
        return [int(np.count_nonzero(rows)) for rows in self.level_rows]

    @cached_property
    def components(self) -> list[Integers]:
        if len(self.sizes) == 1:
            return [np.arange(self.sizes[0])]
        return components(self.codes, self.sizes)

    def take(self, cells: Mask | slice) -> "Graph":
        if isinstance(cells, slice):
            return self
        return Graph([codes[cells] for codes in self.codes], self.sizes, self.rows[cells], ())

    def without_singletons(self) -> Mask | slice:
        """The cells left once every row that is alone in a level has gone, along with those that this leaves alone."""
        if not any((rows == 1).any() for rows in self.level_rows):
            return slice(None)
        # Where a level has one cell left, the sum of its cells' numbers names that cell. So a round costs only what
        # it removes, and a long chain is no slower than a short one.
        kept, numbers = np.ones(len(self.rows), bool), np.arange(len(self.rows))
        rows, sums = [count.copy() for count in self.level_rows], [np.zeros(size, np.int64) for size in self.sizes]
        for total, codes in zip(sums, self.codes, strict=True):
            np.add.at(total, codes, numbers)
        alone = [total[count == 1] for total, count in zip(sums, rows, strict=True)]
        while len(cells := np.unique(np.concatenate(alone))):
            kept[cells], alone = False, []
            for total, count, codes in zip(sums, rows, self.codes, strict=True):
                levels = codes[cells]
                np.subtract.at(count, levels, 1.0)
                np.subtract.at(total, levels, cells)
                alone.append(total[levels[count[levels] == 1]])
        return kept

    def rank(self, effects: Sequence[int]) -> int:
        """Of the dummies of these effects and a constant: exact for two, and never too small for more.

        Two effects repeat each other once in each connected component. A further effect repeats at least as much of
        the earlier ones together as it does of any one of them.
        """
        ordered = sorted(effects, key=self.levels_used.__getitem__, reverse=True)
        repeats = (max(self._shared(earlier, later) for earlier in ordered[:k]) for k, later in enumerate(ordered) if k)
        return sum(self.levels_used[effect] for effect in effects) - sum(repeats) or 1

    def _shared(self, a: int, b: int) -> int:
        if (pair := (min(a, b), max(a, b))) not in self._known:
            is_all = len(self.sizes) == 2
            labels = (
                self.components if is_all else components([self.codes[k] for k in pair], [self.sizes[k] for k in pair])
            )
            self._known[pair] = len(np.unique(labels[pair.index(b)][self.level_rows[b] > 0]))
        return self._known[pair]

    @cached_property
    def _known(self) -> dict[tuple[int, int], int]:
        return {}

    def is_nested(self, effect: int, clusters: Integers) -> bool:
        """Whether each level lies within one cluster, given each cell's."""
        codes, cluster_of = self.codes[effect], np.empty(self.sizes[effect], clusters.dtype)
        for cells in (slice(4096), slice(None)):  # the first few nearly always show it if not
            cluster_of[codes[cells]] = clusters[cells]
            if (cluster_of[codes[cells]] != clusters[cells]).any():
                return False
        return True
