"""Which new rows a fit with aliased columns can predict: those that keep the dependencies that its own rows had."""

import numpy as np

from leastwise.design.design import Chunk
from leastwise.moments.basis import alias_tolerance
from leastwise.moments.coordinates import Combinations
from leastwise.moments.system import System
from leastwise.support.arrays import Mask


class Dependencies:
    def __init__(self, system: System) -> None:
        found, moments = system.dependencies, system.moments
        self.whiten = Combinations(moments, system.orthonormal, np.ones(len(system.basis.kept)))
        self.combine = Combinations(moments, found.residuals, np.full(len(system.aliased), np.inf))
        # A row may miss a dependency by the rounding of its inputs, and by that of the check itself.
        sizes = np.abs(self.combine.plain)
        self.slack = np.abs(np.ldexp(found.values, -self.combine.scale)) * alias_tolerance(moments.rounding)
        self.slack += 1e-14 * sizes
        self.slack[:, 0] += 1e-15 * sizes @ np.abs(self.combine.centre[:, 0])
        # One that held only to rounding is itself known no better, and less well far from the data.
        self.error_bound = 8 * (np.sqrt(np.abs(np.array(found.squares, float))) + found.noise)[:, None]

    def broken(self, chunk: Chunk) -> Mask:
        tolerance = self.slack @ np.abs(chunk.parts[0]) + self.error_bound * np.linalg.norm(self.whiten(chunk), axis=0)
        return np.count_nonzero(np.abs(self.combine(chunk)) > tolerance, axis=0) > 0
