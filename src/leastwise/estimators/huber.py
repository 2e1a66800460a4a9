"""Huber regression (Huber, 1964 and 1981), with the standard errors of MASS's `summary.rlm`.

Its scores are those of R's sandwich package (Zeileis, 2006), which take the scale as known.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import setting
from leastwise.estimators.least_squares import solve
from leastwise.estimators.problem import Problem
from leastwise.estimators.resistant.estimate import Resistance, Resistant, estimate_on
from leastwise.estimators.resistant.reweighting import NORMAL_MEDIAN, ROUGHNESS, HuberLoss
from leastwise.estimators.resistant.scores import Inverse, ResistantScores
from leastwise.estimators.resistant.search import draw_sample, minimise
from leastwise.estimators.resistant.space import ROUNDING, Points, Space
from leastwise.support.arrays import Floats
from leastwise.support.checks import check_positive, check_whole
from leastwise.support.frozen import frozen
from leastwise.support.wording import counted, listed, number

_LISTED = 10
_NAMED = 5


@dataclass(frozen=True)
class Huber(Resistant):
    """Squared error for residuals within `k` times their scale, and absolute error beyond.

    The scale is the median size of the residuals over 0.6745. With Gaussian noise, the default `k` is 95% as
    efficient as least squares.
    """

    name = "huber"
    title = "Huber regression"

    k: float = setting(1.345, "where Huber's loss turns from squared to absolute, in standard deviations")
    max_steps: int = setting(5000, "the most steps to take")

    def __post_init__(self) -> None:
        check_positive("k of Huber's loss", self.k)
        check_whole("number of steps", self.max_steps, 1)

    def influence(self, estimate: Estimate, residuals: Floats, coordinates: Floats) -> Floats:
        section = estimate.section(Downweighting)
        assert section
        bend, inside = self.k * section.scale, max(estimate.n - section.n_downweighted, 1) / estimate.n
        return np.clip(residuals, -bend, bend) / inside

    def estimate(self, problem: Problem) -> Estimate:
        system = self.system_of(problem)
        space = Space(system)
        sample = draw_sample(space, problem.rows)
        spread = space.spread(sample)
        loss = HuberLoss(space, space.plane(solve(system).coefficients), self.k, spread, self.max_steps)
        (found,) = minimise([loss], space, problem.rows, sample)
        has_scale = found.median > ROUNDING * spread
        bend = loss.reach * max(found.median, ROUNDING * spread)
        clipped = problem.rows.fold(partial(_clip_block, space, found.plane, bend), _Clipped.merge, space.precise)
        assert clipped
        scale = math.ldexp(found.median / NORMAL_MEDIAN, space.power) * has_scale
        covariance = _covariance(space, clipped, bend) if has_scale and clipped.beyond < space.n else None
        scores = None
        if covariance and problem.design.spec.errors.kind != "classical":
            scores = _Clipping(space, found.plane, bend).scores(problem.rows)
        return estimate_on(
            system,
            found.plane,
            spread,
            digits=None,
            covariance=covariance,
            own_scores=scores,
            sections=(Downweighting(float(self.k), scale, clipped.beyond, tuple(clipped.lightest)),),
        )


@frozen
class Downweighted:
    source: str  # a file or partition; empty for data in memory
    unit: str  # "line" or "row"
    line: int  # counted from 1
    residual: float
    weight: float

    @property
    def place(self) -> str:
        return f"{self.unit} {self.line}" + f" of {self.source}" * bool(self.source)


class _Clipped(NamedTuple):
    beyond: int  # how many residuals lie past the bend
    square: float  # Σψ², in units of the bend
    lightest: list[Downweighted]

    def merge(self, other: "_Clipped") -> "_Clipped":
        lightest = sorted(self.lightest + other.lightest, key=lambda row: row.weight)[:_LISTED]
        return _Clipped(self.beyond + other.beyond, self.square + other.square, lightest)


def _clip_block(space: Space, plane: Floats, bend: float, block: Block) -> _Clipped:
    places, each_chunk = block.places, [_Clipped(0, 0.0, [])]
    for rows, points in space.chunks(block):
        residuals = space.residuals(points, plane, ROUGHNESS * bend)
        sizes, mine = np.abs(residuals) / bend, places.take(rows)
        largest = np.sort(np.argpartition(-sizes, min(_LISTED, len(sizes) - 1))[:_LISTED])
        own = np.ldexp(residuals[largest] / points.root_weights[largest], space.power).tolist()
        lightest = [
            Downweighted(mine.origin, mine.unit, int(mine.numbers[row]), residual, float(1 / sizes[row]))
            for row, residual in zip(largest, own, strict=True)
            if sizes[row] > 1
        ]
        each_chunk.append(
            _Clipped(int(np.count_nonzero(sizes > 1)), float((np.minimum(sizes, 1) ** 2).sum()), lightest)
        )
    return reduce(_Clipped.merge, each_chunk)


def _covariance(space: Space, clipped: _Clipped, bend: float) -> Covariance:
    n, df = space.n, space.n - space.rank
    inside = 1 - clipped.beyond / n
    correction = 1 + space.rank * (1 - inside) / ((n - 1) * inside)
    variance = clipped.square / df * (bend * correction / inside) ** 2
    return Covariance(kind="huber", description="Huber's", df=df, matrix=variance * np.eye(space.rank))


@frozen
class _Clipping:
    """ψ is the residual, clipped at the bend. Only the rows within the bend give the loss any curvature."""

    space: Space
    plane: Floats
    bend: float

    def scores(self, rows: Rows) -> ResistantScores:
        sums = rows.fold(self._block_sums, add, self.space.precise)
        assert sums is not None
        bread, reweighted = map(Inverse.of, sums)
        return ResistantScores(self.space, bread, self._psi, partial(self._leverage, reweighted.matrix))

    def _residuals(self, points: Points) -> Floats:
        return self.space.residuals(points, self.plane, ROUGHNESS * self.bend)

    def _weights(self, points: Points) -> Floats:
        return self.bend / np.maximum(np.abs(self._residuals(points)), self.bend)

    def _block_sums(self, block: Block) -> Floats:
        """The cross-products of the rows within the bend, and of all the rows as they are weighed down."""
        sums = np.zeros((2, self.space.rank, self.space.rank))
        for _, points in self.space.chunks(block):
            weights, coordinates = self._weights(points), points.coordinates
            sums += (coordinates * (weights == 1)) @ coordinates.T, (coordinates * weights) @ coordinates.T
        return sums

    def _psi(self, points: Points) -> Floats:
        return np.clip(self._residuals(points), -self.bend, self.bend)

    def _leverage(self, inverse: Floats, points: Points) -> Floats:
        """In the last step of reweighted least squares, as R's `hatvalues` has it."""
        return self._weights(points) * ((inverse @ points.coordinates) * points.coordinates).sum(axis=0)


@dataclass(frozen=True)
class Downweighting(Resistance):
    kind = "huber"

    k: float
    scale: float
    n_downweighted: int
    downweighted: tuple[Downweighted, ...]  # the lightest first

    @property
    def label(self) -> str:
        return "Huber"

    def noise_variance(self, estimate: Estimate) -> float:
        return math.ldexp(self.scale, -estimate.squares.power) ** 2

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if rows := self.downweighted[:_NAMED]:
            several = len({row.source for row in rows}) > 1
            places = (row.place if several else f"{row.unit} {row.line}" for row in rows)
            named = [f"{place} (weight {number(row.weight, 2)})" for place, row in zip(places, rows, strict=True)]
            yield f"Weighed down most: {listed(named)}."
        yield from super().notes(estimate)

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        return [("Huber's loss", f"weighs down {counted(self.n_downweighted, 'row')}, beyond {number(self.k)} σ")]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        rows = [asdict(row) for row in self.downweighted]
        return {"scale": self.scale, "n_downweighted": self.n_downweighted, "downweighted": rows}
