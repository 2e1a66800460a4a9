"""Rows along the orthonormal basis, and planes through them.

A plane is y − Xθ as three rows of doubles that add up, over the layout and in the data's units. Its residuals are
rounded only once, and steps from it are taken along the orthonormal basis. So neither a timestamp's offset nor a
gross outlier costs any digits.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.dot import DOUBLES, dot
from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.moments.coordinates import Combinations
from leastwise.moments.system import System
from leastwise.support.arrays import Array, Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted

ROUNDING = 2.0**-48  # a residual below this share of the response's spread is no evidence of noise

_LEAST_SPREAD = 1e-130


@frozen
class Points:
    """Some rows in memory. Every field has them along its last axis."""

    parts: Sequence[Floats]  # as a chunk's
    coordinates: Floats  # weighted
    root_weights: Floats
    lots: Floats  # two uniform draws, which are the same in every pass
    counts: Floats  # how many rows each stands for

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def norms(self) -> Floats:
        """The roots of the leverages: a step of length 1 moves a residual by no more."""
        return np.sqrt(np.einsum("ij,ij->j", self.coordinates, self.coordinates))

    @cached_property
    def largest(self) -> Floats:
        """Bounds each column's weighted values."""
        return np.maximum(self.parts[0].max(axis=1), -self.parts[0].min(axis=1)) * self.root_weights.max()

    def take(self, rows: Array) -> "Points":
        fields = (self.coordinates, self.root_weights, self.lots, self.counts)
        return Points([part.take(rows, axis=1) for part in self.parts], *(f.take(rows, axis=-1) for f in fields))

    def step_through(self, residuals: Floats) -> Floats:
        """For as many rows as coordinates: the step that takes these residuals to zero."""
        return np.linalg.solve(self.coordinates.T, residuals).astype(float)

    def distinct(self) -> "Points":
        """Equal rows as one."""
        values = np.vstack([*self.parts, self.root_weights])
        _, first, groups = np.unique(values, return_index=True, return_inverse=True, axis=1)
        return replace(self.take(first), counts=np.bincount(groups.ravel(), self.counts).astype(float))

    @classmethod
    def joined(cls, pieces: Sequence["Points"]) -> "Points":
        parts = [
            np.hstack([each.parts[k] if k < len(each.parts) else 0 * each.parts[0] for each in pieces])
            for k in range(max(len(each.parts) for each in pieces))
        ]
        fields = ((each.coordinates, each.root_weights, each.lots, each.counts) for each in pieces)
        return cls(parts, *map(np.hstack, zip(*fields, strict=True)))


class Space:
    def __init__(self, system: System) -> None:
        self.design, self.orthonormal = system.design, system.orthonormal
        self.n, self.rank = system.moments.rows, len(system.basis.kept)
        self.power, self.units = system.response_power, system.units
        self.whiten = Combinations(system.moments, self.orthonormal, np.ones(self.rank))
        self.precise = len(self.whiten.hard) > 0

    def chunks(self, block: Block) -> Iterator[tuple[slice, Points]]:
        places = block.places
        random = np.random.default_rng([zlib.crc32(ascii(places.origin).encode()), int(places.numbers[0])])
        for chunk in self.design.chunks(block):
            coordinates = self.whiten(chunk)
            if not self.design.intercept:  # centring leaves rounding on a row of zeros, which no plane can move
                coordinates *= chunk.parts[0][1:-1].any(axis=0)
            ones = root_weights = np.ones(coordinates.shape[1])
            if block.weights is not None:
                root_weights = np.sqrt(block.weights[chunk.rows])
                coordinates *= root_weights
            yield chunk.rows, Points(chunk.parts, coordinates, root_weights, random.random((2, len(ones))), ones)

    def plane(self, coefficients: Floats | float) -> Floats:
        """NaN counts as zero."""
        plane = np.zeros((DOUBLES, len(self.design.layout)))
        plane[:, self.design.columns] = -np.nan_to_num(coefficients)
        plane[0, -1] = 1
        return plane

    def residuals(self, points: Points, plane: Floats, tolerance: float = 0.0) -> Floats:
        """Weighted, in the units of the squares. Plain doubles are used if they are sure to be within `tolerance`."""
        (first, *later), scaled = points.parts, np.ldexp(plane[0], -self.power)
        if tolerance and (len(first) + 2) * 2.0**-53 * (np.abs(scaled) @ points.largest) < tolerance:
            return scaled @ first * points.root_weights
        tails = {j: tuple(part[j] for part in later) for j in range(len(first)) if any(part[j].any() for part in later)}
        return np.ldexp(dot(first, tails, plane), -self.power) * points.root_weights

    def moved(self, plane: Floats, step: Floats) -> Floats:
        """The plane whose residuals are less by `step` times the coordinates."""
        power = math.frexp(np.abs(step).max())[1]
        change = (Fixed.near(np.ldexp(-step, -power)[None]) @ self.orthonormal)[0].expansion(DOUBLES)
        total = expansion.add(tuple(plane), tuple(np.ldexp(change, self.units + power)), DOUBLES)
        return np.pad(total, [(0, DOUBLES - len(total)), (0, 0)])

    def spread(self, points: Points) -> float:
        """How much the response varies, whatever its outliers: positive, and in the units of the residuals."""
        response = np.ldexp(points.parts[0][-1], -self.power)
        deviations = np.abs(response - np.median(response)) * points.root_weights
        spread = float(np.median(deviations[deviations > 0])) if deviations.any() else 1 / math.sqrt(self.n)
        if spread < _LEAST_SPREAD:
            raise LeastwiseError(
                f"{quoted(self.design.response)} has a value over 1e120 times its usual size, which is beyond the "
                "range of floating point once squared. If it is a code for a missing value, name it with --missing."
            )
        return spread
