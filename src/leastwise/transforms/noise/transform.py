"""Generalised least squares: least squares on rows that have been filtered until their noise is independent.

Only the orthonormal basis and the residual of least squares are filtered. Each column is an exact combination of
those, so columns that are nearly dependent, such as timestamps and the intercept, cost no digits.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.degrees import EffectiveDegrees, unit_columns
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.folds.scheme import scheme_of
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.problem import Problem, Transform
from leastwise.moments.coordinates import ScoredRows, Scores
from leastwise.moments.moments import PRECISE_RADIUS, Moments
from leastwise.moments.system import System
from leastwise.moments.tally import Tally
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.transforms.noise.held import HeldSeries
from leastwise.transforms.noise.likelihood import Choice, first_order, serial
from leastwise.transforms.noise.process import Ordered
from leastwise.transforms.noise.section import SerialNoise

_FEWEST_SPARE_ROWS = 3


class Whitening(Transform):
    def check(self, spec: Spec) -> None:
        if refusal := _refusal(spec):
            raise LeastwiseError(f"--noise {spec.noise} cannot be used with {refusal}")

    def __call__(self, problem: Problem) -> Problem:
        problem = precise_enough(problem)
        plain = solve(problem.system)
        _check_noise_shows(plain)
        held = HeldSeries.of(problem, plain)
        choice = (first_order if problem.design.spec.noise == "ar1" else serial)(held.series)
        values = Ordered(np.vstack([held.series.values, held.ones]), held.series.gaps).whitened(choice.best.process)[0]
        shares = _shares(plain.system)
        section = SerialNoise(
            rho=choice.best.process.rho,
            share=choice.best.process.share,
            time=held.time,
            step=held.step,
            column_deviations=plain.deviations,
            term_size=plain.cancellation * math.sqrt(plain.squares.total) if plain.squares.total else 0.0,
        )
        whitened = Tally(problem.tally.census, _moments(plain.system.moments, shares, values))
        return Whitened(problem.design, whitened, held.rows(problem.rows, values), problem, shares, choice, section)


def _refusal(spec: Spec) -> str | None:
    if spec.formula.absorbed:
        return (
            "absorbed effects: taking out each level's mean is right only for independent noise. Write C(name) "
            "instead, or use --cluster in place of --noise."
        )
    if spec.formula.instrumented:
        return (
            "instruments: it mixes each row with earlier ones, whose noise a valid instrument may depend on. Use "
            "--errors hac or --cluster in place of --noise."
        )
    if spec.errors.kind in ("hac", "driscoll-kraay"):
        name = "Newey–West" if spec.errors.kind == "hac" else "Driscoll–Kraay"
        return f"{name} errors: they allow for the correlation that it takes out. Choose one of the two."
    if spec.bootstrap:
        return "the bootstrap: its draws do not estimate the noise again. Use --errors cr2 in place of --bootstrap."
    if spec.folds is not None and not spec.time and scheme_of(spec) != "units":
        return (
            "folds unless there is a --time: the rows on either side of one that is held out would pass for "
            "neighbours. Name the time's column with --time."
        )
    return None


def _check_noise_shows(plain: Estimate) -> None:
    if plain.df_resid < _FEWEST_SPARE_ROWS:
        raise LeastwiseError(
            f"Serial noise needs at least {_FEWEST_SPARE_ROWS} more rows than coefficients. Leave out --noise."
        )
    if plain.squares.perfect or not plain.squares.residual:
        raise LeastwiseError("The fit is perfect, so there is no noise to model. Leave out --noise.")
    if not plain.rank:
        raise LeastwiseError("Serial noise needs a column that is not zero on every row. Add one, or an intercept.")


def _shares(system: System) -> Fixed:
    """A row for each scaled column, as a combination of the basis, the residual and the column of ones."""
    along = system.moments.gram.inner(system.orthonormal)
    beyond = np.zeros((along.shape[0], 2))
    beyond[-1, 0] = 1
    if not system.spans_constant:
        along = along.masked(np.arange(len(beyond))[:, None] > 0)
        beyond[0, 1] = 1
    return Fixed.joined([[along, Fixed.of(beyond, 0)]])


def _moments(given: Moments, shares: Fixed, values: Floats) -> Moments:
    gram = shares.inner(Fixed.of(values @ values.T, given.bits)).inner(shares).rounded(given.bits)
    radius = PRECISE_RADIUS * np.sqrt(gram.diagonal().floats())
    return given.derived(gram=gram, shift=np.zeros(len(radius)), radius=radius)


@frozen
class Whitened(Problem):
    """Its rows hold the whitened basis, residual and column of ones, and are there only for robust errors."""

    given: Problem
    shares: Fixed
    choice: Choice
    section: SerialNoise

    @cached_property
    def system(self) -> System:
        assert self.tally.moments
        return System(self.design, self.tally.moments, kept=self.given.system.basis.kept)

    def finish(self, estimate: Estimate) -> Estimate:
        # ρ is found by a search, which gives no bound on the error.
        estimate = estimate.with_section(self.section, digits=None)
        if self.design.spec.errors.kind == "classical":
            return self.given.finish(replace(estimate, covariance=self._covariance(estimate)))
        combinations = Fixed.joined([[self.system.orthonormal], [self.system.residual_for(estimate.coefficients)]])
        return self.given.finish(replace(estimate, own_scores=_Scores(estimate, (combinations @ self.shares).floats())))

    def _covariance(self, estimate: Estimate) -> Covariance | None:
        """It allows for the doubt about the noise: in the degrees of freedom for AR(1), else in the variances."""
        spec, rank, df = self.design.spec, estimate.rank, estimate.df_resid
        if spec.noise == "serial":
            # From the coordinates of least squares to these.
            change = np.linalg.inv((self.system.orthonormal @ self.shares).floats()[:, :rank].T)
            matrix = change @ self.choice.covariance() @ change.T
            return Covariance(kind="classical", description="averaged over the likely noises", df=df, matrix=matrix)
        if spec.df == "conventional":
            return None
        plain = self.given.system
        degrees = self.choice.degrees(unit_columns(plain.loadings[:, plain.basis.kept]), df)
        return Covariance(
            kind="classical",
            description="classical, for this noise",
            df=df,
            matrix=estimate.scaled_variance * np.eye(rank),
            effective=EffectiveDegrees(of_terms=degrees),
        )


class _Scores(Scores):
    def __init__(self, estimate: Estimate, matrix: Floats) -> None:
        self.design, self.matrix = estimate.design, matrix

    @property
    def precise(self) -> bool:
        return False

    def __call__(self, block: Block) -> Iterator[ScoredRows]:
        values = self.matrix @ block.columns.values
        yield ScoredRows(slice(0, len(block)), values[:-1], values[-1], None)
