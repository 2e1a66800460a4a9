"""Quantile regression (Koenker and Bassett, 1978)."""

import math
import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.estimator import setting
from leastwise.estimators.problem import Problem
from leastwise.estimators.resistant import density
from leastwise.estimators.resistant.estimate import Resistance, Resistant, estimate_on
from leastwise.estimators.resistant.search import draw_sample, minimise
from leastwise.estimators.resistant.simplex import CheckLoss
from leastwise.estimators.resistant.space import ROUNDING, Held, Space
from leastwise.estimators.rounding import digits_of
from leastwise.support.arrays import Floats
from leastwise.support.wording import counted, number, quoted

_MOST_EXTREME = 1e-6
_FULL_LEVERAGE = 1 - 1e-11
_FEW_BEYOND = 5  # rows for each coefficient


@dataclass(frozen=True)
class Quantile(Resistant):
    """The plane with this share of the responses below it: by default the median, which has least absolute error."""

    name = "quantile"
    title = "Quantile regression"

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
        return estimate_on(
            system,
            plane,
            spread,
            digits=digits_of(system, np.ldexp(plane[0], -system.units), errors),
            covariance=self._covariance(space, problem.rows, sample, plane, step, width),
            sections=(FittedQuantile(self.quantile, vertices[0].is_unique),),
        )

    def _covariance(
        self, space: Space, rows: Rows, sample: Held, plane: Floats, step: Floats, width: float
    ) -> Covariance | None:
        """`step` leads from the plane of the quantile `width` below to that of the one above."""
        sandwich = partial(density.sandwich, space, rows, self.quantile)
        described = partial(Covariance, kind="sandwich", df=space.n - space.rank)
        if (matrix := sandwich(partial(density.by_gap, step, width))) is not None:
            return described(description="sandwich (Hendricks–Koenker)", matrix=matrix)
        residuals = space.residuals(sample, plane)
        if np.median(np.abs(residuals)) <= ROUNDING * space.spread(sample):
            return None
        scale = density.kernel_scale(residuals * sample.root_weights, self.quantile, width)
        if not scale or (matrix := sandwich(partial(density.by_kernel, space, plane, scale))) is None:
            return None
        note = (
            "Nearby quantiles share fitted values, as they do with many ties or a level of few rows. So the standard "
            "errors come from a kernel, and are rough."
        )
        alone = sample.coordinates[:, sample.norms > _FULL_LEVERAGE].T
        return described(description="sandwich (Powell's kernel)", matrix=matrix, exact_rows=alone, notes=(note,))


@dataclass(frozen=True)
class FittedQuantile(Resistance):
    kind = "quantile"

    quantile: float
    is_unique: bool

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
