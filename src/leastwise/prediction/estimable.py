"""Which new rows a fit with aliased columns can predict: those that keep the dependencies that its own rows had."""

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Chunk
from leastwise.model.model import Model
from leastwise.moments.basis import alias_tolerance
from leastwise.moments.coordinates import Combinations
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Mask


class Dependencies:
    def __init__(self, system: System) -> None:
        found, moments = system.dependencies, system.moments
        self.combine = Combinations(moments, found.residuals, np.full(len(system.aliased), np.inf))
        # A row may miss a dependency by the rounding of its inputs, and by that of the check itself.
        sizes = np.abs(self.combine.plain)
        self.slack = np.abs(np.ldexp(found.values, -self.combine.scale)) * alias_tolerance(moments.rounding)
        self.slack += 1e-14 * sizes
        self.slack[:, 0] += 1e-15 * sizes @ np.abs(self.combine.centre[:, 0])
        # One that held only to rounding is itself known no better, and less well far from the data.
        self.doubt = 8 * (np.sqrt(np.abs(np.array(found.squares, float))) + found.noise)[:, None]

    def broken(self, chunk: Chunk, coordinates: Floats) -> Mask:
        tolerance = self.slack @ np.abs(chunk.parts[0]) + self.doubt * np.linalg.norm(coordinates, axis=0)
        return np.count_nonzero(np.abs(self.combine(chunk)) > tolerance, axis=0) > 0


def constants_changed(model: Model, block: Block) -> Mask:
    """For stochastic descent, whose only aliased columns are constant ones."""
    design = model.design
    expected = np.full(len(design.layout) + 1, np.nan)  # the extra one is a baseline's
    expected[design.columns[np.isnan(model.coef)]] = model.estimate.constants

    def differ(values: Floats, wanted: Floats) -> Mask:
        return np.abs(values - wanted) > 1e-12 * np.abs(wanted)

    changed = np.count_nonzero(differ(block.values, expected[design.positions(block.keys), None]), axis=0) > 0
    if entries := block.scattered:
        wanted = expected[design.positions(entries.keys)[entries.columns]]
        changed[entries.rows[differ(entries.values[0], wanted)]] = True
    return changed
