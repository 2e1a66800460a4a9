"""Quantile regression (Koenker and Bassett, 1978), with clustered errors after Parente and Santos Silva (2016)."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import FULL_LEVERAGE, Estimate
from leastwise.estimators.estimator import setting
from leastwise.estimators.problem import Problem
from leastwise.estimators.resistant import density, ties
from leastwise.estimators.resistant.estimate import Resistance, Resistant, estimate_on
from leastwise.estimators.resistant.scores import Inverse, ResistantScores
from leastwise.estimators.resistant.search import draw_sample, minimise
from leastwise.estimators.resistant.simplex import CheckLoss
from leastwise.estimators.resistant.space import ROUNDING, Points, Space
from leastwise.estimators.rounding import digits_of
from leastwise.support.arrays import Floats, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution, counted, number, quoted

_MOST_EXTREME = 1e-6
_FEW_BEYOND = 5  # rows for each coefficient


@dataclass(frozen=True)
class Quantile(Resistant):
    """The plane with this share of the responses below it: by default the median, which has least absolute error."""

    name = "quantile"
    title = "Quantile regression"
    refuses_errors = dict(Resistant.refuses_errors) | dict.fromkeys(
        ("hc2", "hc3"), "they correct the size of each residual, and a quantile uses only its sign. Use --errors hc1."
    )

    quantile: float = setting(0.5, "the quantile to fit")

    def __post_init__(self) -> None:
        if not (isinstance(self.quantile, numbers.Real) and _MOST_EXTREME <= self.quantile <= 1 - _MOST_EXTREME):
            raise LeastwiseError(
                f"The quantile must be between {_MOST_EXTREME:f} and {1 - _MOST_EXTREME:f}, such as 0.5 for the "
                f"median or 0.9, not {quoted(self.quantile)}."
            )
        object.__setattr__(self, "quantile", float(self.quantile))

    def estimate(self, problem: Problem) -> Estimate:
        system = self.system_of(problem)
        space, width = Space(system), density.bandwidth(self.quantile, system.moments.rows)
        sample = draw_sample(space, problem.rows)
        spread = space.spread(sample)
        losses = [CheckLoss(space, self.quantile + shift, spread) for shift in (0, -width, width)]
        vertices = minimise(losses, space, problem.rows, sample)
        (plane, last_step), (below, _), (above, _) = map(CheckLoss.through, losses, vertices)
        basis = vertices[0].basis
        assert basis is not None
        gaps = space.residuals(basis, below) - space.residuals(basis, above)
        step = basis.step_through(np.where(np.abs(gaps) > ROUNDING * spread, gaps, 0))
        errors = np.abs(last_step) @ np.abs(system.orthonormal.floats())
        tied = ties.count_tied(space, problem.rows, sample, (plane, below, above))
        widening = ties.widening(space, self.quantile, width, tied)
        found = self._covariance(space, problem.rows, sample, plane, step, width, widening) if widening else None
        covariance, bread = found or (None, None)
        scores = None
        if bread and problem.design.spec.errors.kind != "classical":
            scores = _Signs(space, plane, self.quantile, ROUNDING * spread).scores(problem.rows, bread)
        return estimate_on(
            system,
            plane,
            spread,
            digits=digits_of(system, np.ldexp(plane[0], -system.units), errors),
            covariance=covariance,
            own_scores=scores,
            sections=(FittedQuantile(self.quantile, vertices[0].is_unique, tied, widening),),
        )

    def influence(self, estimate: Estimate, residuals: Floats, coordinates: Floats) -> Floats:
        is_on = np.abs(residuals) <= ROUNDING * np.abs(residuals).max()
        if is_on.all():
            return np.zeros(len(residuals))
        psi = np.where(is_on, 0, self.quantile - (residuals < 0))
        if len(residuals) == estimate.n:  # the rows on the plane balance the others
            balance = np.linalg.lstsq(coordinates[:, is_on], -coordinates @ psi, rcond=None)[0]
            psi[is_on] = np.clip(balance, self.quantile - 1, self.quantile)
        width = density.bandwidth(self.quantile, len(residuals))
        low, high = np.quantile(residuals[~is_on], [self.quantile - width, self.quantile + width])
        return psi * (high - low) / (2 * width)

    def _covariance(
        self, space: Space, rows: Rows, sample: Points, plane: Floats, step: Floats, width: float, widening: float
    ) -> tuple[Covariance, Inverse] | None:
        """With its bread. `step` leads from the plane of the quantile `width` below to that of the one above."""
        sandwich = partial(density.sandwich, space, rows, self.quantile, widening)
        described = partial(Covariance, kind="sandwich", df=space.n - space.rank)
        if found := sandwich(partial(density.by_gap, step, width)):
            return described(description="sandwich (Hendricks–Koenker)", matrix=found.matrix), found.bread
        residuals = space.residuals(sample, plane)
        if np.median(np.abs(residuals)) <= ROUNDING * space.spread(sample):
            return None
        scale = density.kernel_scale(residuals * sample.root_weights, self.quantile, width)
        if not scale or not (found := sandwich(partial(density.by_kernel, space, plane, scale))):
            return None
        note = (
            "Nearby quantiles share fitted values, as they do with many ties or a level of few rows. So the standard "
            "errors come from a kernel, and are rough."
        )
        alone = sample.coordinates[:, sample.norms > FULL_LEVERAGE].T
        kernel = described(description="sandwich (Powell's kernel)", matrix=found.matrix)
        return replace(kernel, exact_rows=alone, notes=(note,)), found.bread


@frozen
class _Signs:
    """ψ is τ above the plane and τ − 1 below. The rows on it take what makes the scores add up to zero, which without
    ties is the dual solution. So a cluster with a term of its own is seen to have no variation left."""

    space: Space
    plane: Floats
    quantile: float
    rounding: float  # a row with no larger a residual is on the plane

    def scores(self, rows: Rows, bread: Inverse) -> ResistantScores:
        sums = rows.fold(self._block_sums, add, self.space.precise)
        assert sums is not None
        balance = np.linalg.lstsq(sums[:-1], -sums[-1], rcond=None)[0]
        return ResistantScores(self.space, bread, partial(self._psi, balance), _leverage)

    def _sides(self, points: Points) -> tuple[Floats, Mask]:
        """ψ off the plane, and the rows on it."""
        residuals = self.space.residuals(points, self.plane)
        is_on = np.abs(residuals) <= self.rounding
        return np.where(is_on, 0, self.quantile - (residuals < 0)) * points.root_weights, is_on

    def _block_sums(self, block: Block) -> Floats:
        """The cross-products of the rows on the plane, above the sum of the others' scores."""
        sums = np.zeros((self.space.rank + 1, self.space.rank))
        for _, points in self.space.chunks(block):
            psi, is_on = self._sides(points)
            on = points.coordinates[:, is_on]
            sums += np.vstack([on @ on.T, points.coordinates @ psi])
        return sums

    def _psi(self, balance: Floats, points: Points) -> Floats:
        psi, is_on = self._sides(points)
        return np.where(is_on, balance @ points.coordinates, psi)


def _leverage(points: Points) -> Floats:
    return points.norms**2


@dataclass(frozen=True)
class FittedQuantile(Resistance):
    kind = "quantile"

    quantile: float
    is_unique: bool
    tied: int = 0  # rows on its plane or a nearby quantile's
    widening: float | None = 1.0  # of the standard errors, for those ties; None if they leave no errors

    @property
    def label(self) -> str:
        return f"quantile {number(self.quantile)}"

    @property
    def target(self) -> str:
        return "median" if self.quantile == 0.5 else f"{number(self.quantile)} quantile"

    def noise_variance(self, estimate: Estimate) -> float:
        """The noise is not taken to have one σ, or any."""
        return math.nan

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if not self.is_unique:
            yield "The minimum is not unique: other estimates have the same loss. These give the lowest fitted values."
        if self.widening is None and not estimate.squares.perfect:
            yield Caution(
                f"About {self.tied / estimate.n:.0%} of the rows tie at or near the {self.target}, so its estimate "
                "moves in jumps that no standard error describes. Fit the mean with --method exact, or break the "
                "ties: add uniform noise to the response, as wide as the step between its values."
            )
        elif estimate.covariance and self.widening and self.widening > 1:
            yield (
                f"About {counted(self.tied, 'row')} tie at or near the {self.target}, so its estimate moves in steps. "
                f"The standard errors are multiplied by {number(self.widening, 3)} to allow for that."
            )
        beyond = estimate.n * min(self.quantile, 1 - self.quantile)
        if estimate.covariance and beyond < _FEW_BEYOND * estimate.rank:
            yield (
                f"Only about {counted(round(beyond), 'row')} can lie beyond this quantile, so its standard errors are "
                "rough."
            )
        yield from super().notes(estimate)

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        return [("Quantile", number(self.quantile) + " (the median)" * (self.quantile == 0.5))]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        return {"quantile": self.quantile, "unique": self.is_unique}
