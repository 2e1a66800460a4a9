"""The algebra of two-stage least squares, on the moments of [1 X D Z y]: D is instrumented by Z."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.moments.basis import AliasRule, Basis, find_basis, polished
from leastwise.moments.coordinates import Combinations, ScoredRows, Scores
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.moments.projection import Projection, project
from leastwise.moments.system import System
from leastwise.support.arrays import Integers
from leastwise.support.wording import counted, listed, quoted


class Auxiliary(NamedTuple):
    """What a test needs from the sandwich's pass, as combinations of the wide columns."""

    directions: Fixed  # orthonormal
    residual: Fixed


class Stages:
    """Positions are in the wide layout, which agrees with the design's own but for the response."""

    def __init__(self, design: Design, moments: Moments) -> None:
        self.design, self.wide, self.moments = design, design.widened, moments
        self.rule = AliasRule(moments, self.wide.powers)
        self.structural = System(design, moments.select(design.layout))
        first = len(design.formula.terms) - design.formula.instrumented
        self.instrumented = np.array([k for term in design.terms[first:] for k in term.positions], int)
        kept = self.structural.basis.kept
        self.exogenous, self.endogenous = np.setdiff1d(kept, self.instrumented), np.intersect1d(kept, self.instrumented)
        self.offered = np.arange(len(design.layout) - 1, len(moments.keys) - 1)
        self.response = len(moments.keys) - 1

    @cached_property
    def basis(self) -> Basis:
        """Of the exogenous columns and then the instruments."""
        return polished(find_basis(self.rule, np.append(self.exogenous, self.offered)), self.moments)

    @cached_property
    def excluded(self) -> Fixed:
        """The orthonormal directions that the instruments add."""
        assert self.basis.exact is not None
        return self.basis.exact[np.isin(self.basis.kept, self.offered)]

    @cached_property
    def first(self) -> Projection:
        """The first stage of each endogenous column, and last that of the response."""
        return project(self.moments, self.basis, np.append(self.endogenous, self.response))

    def products(self, left: Fixed, right: Fixed) -> Fixed:
        return left.inner(self.moments.gram).inner(right)

    def unit(self, positions: Integers) -> Fixed:
        return Fixed((positions[:, None] == np.arange(len(self.moments.keys)))[None].astype(float), 0)

    @cached_property
    def own(self) -> Fixed:
        """The design's columns among the wide ones."""
        return self.unit(np.append(np.arange(len(self.design.layout) - 1), self.response))

    @cached_property
    def projected(self) -> Fixed:
        """The same, with each endogenous one replaced by its first-stage fit."""
        return self.own.plus_rows(self.endogenous, -self.first.residuals[:-1])

    @cached_property
    def second(self) -> System:
        """As DᵀD − VᵀV and Dᵀy − Vᵀv, for first-stage residuals V and v, these moments err only in second order."""
        moments, residuals, count = self.structural.moments, self.first.residuals, len(self.design.layout)
        changed = np.append(self.endogenous, count - 1)
        left = Fixed(np.zeros((1, count, len(self.moments.keys))), 0).plus_rows(changed, residuals)
        if not self.design.intercept:
            left = left.plus_rows([0], self.unit(np.zeros(1, int)))
        is_endogenous = np.isin(np.arange(count), self.endogenous)
        gram = moments.gram - self.products(left, left).masked(is_endogenous | is_endogenous[:, None])
        radius = moments.radius.copy()
        radius[changed] += 2 * self.first.noise
        second = moments.derived(gram=gram.rounded(GRAM_BITS), radius=radius)
        return System(self.design, second.with_rounding_error(moments.rounding_error))

    def failure(self) -> LeastwiseError | None:
        """Why the instruments do not identify the model, if they do not."""

        def named(positions: Integers) -> str:
            return listed([quoted(self.wide.name_at(position)) for position in positions])

        beside = "the other regressors" + " and the absorbed effects" * bool(self.design.formula.absorbed)
        if not len(self.endogenous):
            return LeastwiseError(
                f"There is nothing to instrument: {beside} leave nothing of {named(self.instrumented) or 'it'}. "
                "Remove what repeats it, or fit without instruments."
            )
        if (count := self.excluded.shape[0]) < len(self.endogenous):
            lost = np.setdiff1d(self.offered, self.basis.kept)
            reason = f", since nothing is left of {named(lost)} beside {beside}" if len(lost) else ""
            return LeastwiseError(
                f"There are too few instruments: {counted(len(self.endogenous), 'instrumented column')} "
                f"({named(self.endogenous)}) but {counted(count, 'instrument')}{reason}. Give at least one for each."
            )
        first = self.first
        is_exact = np.array(first.squares, float) <= (self.rule.allowance(first.values) + 2 * first.noise) ** 2
        if is_exact[:-1].any():
            return LeastwiseError(
                f"The instruments reproduce {named(self.endogenous[is_exact[:-1]])} exactly, so instrumenting it would "
                "only repeat least squares. Use other instruments, or make it an ordinary regressor."
            )
        if len(lost := np.setdiff1d(self.structural.basis.kept, self.second.basis.kept)):
            return LeastwiseError(
                f"The instruments do not identify {named(lost)}: they predict nothing of it beyond {beside}. "
                "Add an instrument that bears on it."
            )
        return None


class StageScores(Scores):
    """The projected columns times the structural residual; then the scores of each auxiliary regression."""

    def __init__(self, stages: Stages, residual: Fixed, auxiliary: Sequence[Auxiliary]) -> None:
        self.design = stages.wide
        regressions = [Auxiliary(stages.second.orthonormal @ stages.projected, residual), *auxiliary]
        residuals = Fixed.joined([[each.residual] for each in regressions])
        self.repeats = [each.directions.shape[0] for each in regressions]
        norms = np.sqrt(np.maximum(stages.products(residuals, residuals).diagonal().floats(), 0))
        sizes = np.append(np.ones(sum(self.repeats)), np.where(norms, norms, np.inf))
        combinations = Fixed.joined([*([each.directions] for each in regressions), [residuals]])
        self.combine = Combinations(stages.moments, combinations, sizes)

    def __call__(self, block: Block) -> Iterator[ScoredRows]:
        for chunk in self.design.chunks(block):
            root_weights = None if block.weights is None else np.sqrt(block.weights[chunk.rows])
            values = self.combine(chunk) * (1 if root_weights is None else root_weights)
            coordinates, residuals = np.split(values, [sum(self.repeats)])
            yield ScoredRows(chunk.rows, coordinates, residuals.repeat(self.repeats, axis=0), root_weights)
