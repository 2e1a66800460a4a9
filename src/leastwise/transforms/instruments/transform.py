"""Two-stage least squares: the instrumented columns give way to their first-stage fits."""

from dataclasses import replace

import numpy as np

from leastwise.design.block import Block
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.least_squares import could_improve, solve
from leastwise.estimators.problem import Problem, Transform, refine
from leastwise.estimators.rounding import squares_at
from leastwise.moments.tally import Tally
from leastwise.support.frozen import frozen
from leastwise.transforms.instruments.section import Instruments
from leastwise.transforms.instruments.stages import Stages, StageScores
from leastwise.transforms.instruments.tests import control_function, overidentification, reduced_form, relevance


class Instrumenting(Transform):
    def check(self, spec: Spec) -> None:
        if spec.errors.kind in ("hc2", "hc3", "cr2", "cr3"):
            raise LeastwiseError(
                f"{spec.errors.kind.upper()} corrects for leverage, which only least squares has. With instruments, "
                "use --errors hc1 or cluster."
            )

    def __call__(self, problem: Problem) -> Problem:
        problem, stages = refine(problem, _stages, _falls_short)
        if failure := stages.failure():
            raise failure
        return SecondStage(
            problem.design, Tally(problem.tally.census, stages.second.moments), problem.rows, problem, stages
        )


def _stages(problem: Problem) -> Stages:
    assert problem.tally.moments
    return Stages(problem.design, problem.tally.moments.select(problem.design.widened.layout))


def _falls_short(stages: Stages) -> bool:
    if stages.failure():
        return True
    lost = np.setdiff1d(stages.offered, stages.basis.kept)
    has_doubts = stages.moments.norms[lost].any() or (stages.moments.noise(stages.basis.directions) > 2.0**-25).any()
    return bool(has_doubts or could_improve(solve(stages.second)) or could_improve(solve(stages.structural)))


@frozen
class SecondStage(Problem):
    """Its rows are those of the problem that it was made from, since the scores need the instruments too."""

    given: Problem
    stages: Stages

    def sample(self) -> list[Block]:
        return self.given.sample()

    def finish(self, estimate: Estimate) -> Estimate:
        stages = self.stages
        # The residuals are those of the columns themselves, not of their first-stage fits.
        squares = squares_at(stages.structural, estimate.coefficients)
        residual = stages.structural.residual_for(estimate.coefficients) @ stages.own
        regressions, auxiliary = relevance(stages)
        control, control_scores = control_function(stages)
        if squares.perfect:
            control = replace(control, square=0.0)
        unused, unused_scores = overidentification(stages, residual, 0.0 if squares.perfect else squares.residual)
        auxiliary += [control_scores, unused_scores]
        reduced = None
        if len(stages.endogenous) == 1:
            reduced, reduced_scores = reduced_form(stages, residual)
            auxiliary.append(reduced_scores)
        rows = stages.moments.rows  # less the rank of any absorbed effects
        section = Instruments(
            endogenous=[stages.design.name_at(position) for position in stages.endogenous],
            redundant=[stages.wide.name_at(position) for position in np.setdiff1d(stages.offered, stages.basis.kept)],
            regressions=regressions,
            wu_hausman=control.f(estimate.df_resid - control.df, None),
            wu_hausman_df=control.df,
            sargan=unused.df * unused.f(rows, None),
            control=control,
            unused=unused,
            reduced=reduced,
        )
        scores = StageScores(stages, residual, auxiliary if self.design.spec.errors.kind != "classical" else ())
        return self.given.finish(estimate.with_section(section, squares=squares, own_scores=scores))
