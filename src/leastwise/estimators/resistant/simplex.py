"""The exact minimum of Σ w·ρ(residual), where ρ has slope τ above zero and τ − 1 below.

Barrodale and Roberts (1973), as Koenker and d'Orey (1987) adapt it to quantiles. A vertex is a plane through as many
rows as it has coefficients. An edge frees one of them, and is followed for as long as the loss falls. A vertex is
returned only if no edge leads down, judged on residuals worked out afresh.

Ties would stall the descent, so each response is jittered far below its rounding. The jitter only chooses the rows:
the plane reported goes through them as they are.
"""

import math

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.resistant.search import Loss
from leastwise.estimators.resistant.space import Points, Space
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

_JITTER = 2.0**-62  # of the response's spread
_ROUNDING = 2.0**-46  # of a slope, for the terms that add up to it
_PARALLEL = 2.0**-36  # a row at a smaller angle to an edge does not move along it
_ZOOM = 2.0**-30  # a step this much shorter than an earlier one could be made of that one's rounding
_STRIDE = 32
_PIVOTS_PER_COLUMN = 1000


@frozen
class Vertex:
    plane: Floats  # through the jittered rows
    basis: Points | None = None  # those rows; None if no vertex was reached
    is_unique: bool = True


@frozen
class CheckLoss(Loss[Vertex]):
    space: Space
    quantile: float
    spread: float

    def residuals(self, points: Points, plane: Floats, tolerance: float = 0.0) -> Floats:
        return self.space.residuals(points, plane, tolerance) + _JITTER * self.spread * points.lots[1]

    def weights(self, points: Points) -> Floats:
        """Residuals carry the root of a weight already."""
        return points.counts * points.root_weights

    def split(self, points: Points, at: Vertex, radius: float) -> tuple[Floats, Floats]:
        residuals = self.residuals(points, at.plane, _ZOOM * radius * float(points.norms.min()))
        with np.errstate(divide="ignore"):
            margins = np.abs(residuals) / points.norms
        return margins, points.coordinates @ (
            self.weights(points) * (self.quantile - (residuals < 0)) * (margins > radius)
        )

    def solve(self, points: Points, start: Vertex | None, correction: Floats | None) -> tuple[Vertex, float]:
        start = start or Vertex(self.space.plane(0.0))
        walk = _Walk(self, points, start.plane, 0.0 if correction is None else correction)
        if not walk.descend():  # the rows held do not bound the loss, so more are needed
            return start, math.inf
        return Vertex(walk.plane, points.take(walk.basis), walk.is_unique()), math.hypot(*walk.total)

    def through(self, vertex: Vertex) -> tuple[Floats, Floats]:
        """The plane through the vertex's rows without their jitter, and the last step that refined it."""
        plane, basis = vertex.plane, vertex.basis
        assert basis is not None
        for _ in range(3):
            step = basis.step_through(self.space.residuals(basis, plane))
            plane = self.space.moved(plane, step)
        return plane, step


class _Walk:
    def __init__(self, loss: CheckLoss, points: Points, plane: Floats, correction: Floats | float) -> None:
        self.loss, self.points, self.plane, self.correction = loss, points, plane, correction
        self.weights, rank = loss.weights(points), loss.space.rank
        self.start_from(loss.residuals(points, plane))
        self.basis: Integers = np.full(rank, -1)  # −1 for an axis that no row has replaced yet
        self.normals = np.eye(rank)  # the coordinates of those rows
        self.pending, self.total = np.zeros(rank), np.zeros(rank)  # steps not yet in `plane`; all steps
        self.rounding = _ROUNDING * float(self.weights @ points.norms)
        # Of equally good planes it takes the lowest, so that the answer does not depend on the way there.
        self.tilt = np.eye(1, rank)[0] + 1e-3 / np.sqrt(np.arange(rank) + np.pi)

    def descend(self) -> bool:
        """False if the loss falls for ever."""
        longest = 0.0  # of the steps since the residuals were last exact
        for _ in range(_PIVOTS_PER_COLUMN * len(self.basis)):
            if edge := self.best_edge():
                if (length := self.follow(*edge)) == math.inf:
                    return False
                longest = max(longest, length)
                if length >= _ZOOM * longest:
                    continue
            elif not longest:
                return True
            self.refresh()
            longest = 0.0
        raise LeastwiseError(
            "Quantile regression did not converge. Remove columns that are nearly dependent, or use --method huber."
        )

    def start_from(self, residuals: Floats) -> None:
        self.residuals, self.is_below = residuals, residuals < 0
        self.pull = self.points.coordinates @ (self.weights * (self.loss.quantile - self.is_below)) + self.correction

    def edges(self) -> tuple[Floats, Floats]:
        """The unit direction of each edge, as a column, and the loss's slope along it."""
        quantile, inverse = self.loss.quantile, np.linalg.inv(self.normals)
        lengths, own = np.tile(np.linalg.norm(inverse, axis=0), 2), self.weights[self.basis] * (self.basis >= 0)
        others = self.pull @ inverse - own * (quantile - self.is_below[self.basis])
        slopes = np.append((1 - quantile) * own - others, quantile * own + others)
        return np.hstack([inverse, -inverse]) / lengths, slopes / lengths

    def best_edge(self) -> tuple[int, Floats, float] | None:
        """The member of the basis to free, the direction and the slope; None at the minimum."""
        directions, slopes = self.edges()
        is_flat = np.abs(slopes) <= self.rounding
        gains = np.where(is_flat, self.rounding * np.sign(self.tilt @ directions) / 2, slopes)
        if (self.basis < 0).any():
            gains[np.tile(self.basis >= 0, 2)] = np.inf
        best = int(gains.argmin())
        return (best % len(self.basis), directions[:, best], slopes[best]) if gains[best] < 0 else None

    def follow(self, freed: int, direction: Floats, slope: float) -> float:
        """Goes to the row at which the loss stops falling, and returns how far that was."""
        coordinates = self.points.coordinates
        rates = direction @ coordinates
        if (row := self.turning_row(rates, slope)) is None:
            return math.inf
        length = float(self.residuals[row] / rates[row])
        self.residuals -= length * rates
        crossed = np.flatnonzero((self.residuals < 0) != self.is_below)
        self.pull += coordinates[:, crossed] @ (self.weights[crossed] * np.where(self.is_below[crossed], 1, -1))
        self.is_below[crossed] ^= True
        self.pending += length * direction
        self.basis[freed], self.normals[freed] = row, coordinates[:, row]
        return length

    def turning_row(self, rates: Floats, slope: float) -> int | None:
        """Each row that is crossed adds to the slope. Few are, so only the nearest are sorted."""
        with np.errstate(all="ignore"):
            nearness = rates / self.residuals
        nearness[self.basis[self.basis >= 0]] = 0
        probe = np.sort(np.fmax(nearness[::_STRIDE], 0))[::-1]
        for least in (*(probe[k] for k in (8, 64, 512) if k < len(probe)), 0):
            rows = np.flatnonzero(nearness > least)
            rows = rows[np.abs(rates[rows]) > _PARALLEL * self.points.norms[rows]]
            rows = rows[np.argsort(-nearness[rows])]
            stop = np.searchsorted(np.cumsum(self.weights[rows] * np.abs(rates[rows])), -slope - self.rounding)
            if stop < len(rows):
                return int(rows[stop])
        return None

    def refresh(self) -> None:
        """Sheds the rounding of the steps taken."""
        space, is_row = self.loss.space, self.basis >= 0
        basis = self.points.take(self.basis)
        for _ in range(3):
            self.plane = space.moved(self.plane, self.pending)
            self.total += self.pending
            self.pending[:] = np.linalg.solve(self.normals, self.loss.residuals(basis, self.plane) * is_row)
        self.start_from(self.loss.residuals(self.points, self.plane) - self.pending @ self.points.coordinates)

    def is_unique(self) -> bool:
        """Other minima lie along the flat edges, unless rows that tie with the basis bar every mix of those."""
        directions, slopes = self.edges()
        flat = directions[:, slopes <= self.rounding]
        is_tied = np.abs(self.residuals) < 2.0**-40 * self.loss.spread
        is_tied[self.basis] = False
        if not flat.size or not is_tied.any():
            return not flat.size
        from scipy.optimize import linprog

        tied = np.flatnonzero(is_tied & (self.points.norms > 0))
        sides = np.where(self.residuals[tied] < 0, -1, 1) / self.points.norms[tied]
        bars = (flat.T @ self.points.coordinates[:, tied] * sides).T.round(9)
        return bool(linprog(-np.ones(flat.shape[1]), bars, np.zeros(len(bars)), bounds=(0, 1)).fun > -0.5)
