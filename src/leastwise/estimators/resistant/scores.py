"""The scores of a fit that solves Σ coordinates·ψ = 0, where ψ is the slope of its loss at a row's residual.

To first order its error is bread·Σ coordinates·ψ, and the bread is the inverse of the loss's curvature (Huber, 1967).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.estimators.resistant.space import Points, Space
from leastwise.moments.coordinates import ScoredRows, Scores
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen

_SINGULAR = 1e-10


class Inverse(NamedTuple):
    matrix: Floats  # a generalised inverse
    null: Floats  # the directions that it leaves out, as rows

    @classmethod
    def of(cls, symmetric: Floats) -> "Inverse":
        sizes, axes = np.linalg.eigh(symmetric)
        kept = sizes > _SINGULAR * sizes[-1]
        return cls((axes[:, kept] / sizes[kept]) @ axes[:, kept].T, axes[:, ~kept].T)


@frozen
class ResistantScores(Scores):
    space: Space
    bread: Inverse
    psi: Callable[[Points], Floats]
    leverage: Callable[[Points], Floats]

    @property
    def precise(self) -> bool:
        return self.space.precise

    @property
    def flat_directions(self) -> Floats | None:
        return self.bread.null if len(self.bread.null) else None

    def __call__(self, block: Block) -> Iterator[ScoredRows]:
        for rows, points in self.space.chunks(block):
            coordinates = self.bread.matrix @ points.coordinates
            yield ScoredRows(rows, coordinates, self.psi(points), points.root_weights, self.leverage(points))
