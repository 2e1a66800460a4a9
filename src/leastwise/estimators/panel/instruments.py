"""Two-stage least squares, with or without absorbed effects."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Ability
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.least_squares import could_improve, solve
from leastwise.estimators.panel.absorbed import AbsorbedEstimate, check_absorbing, gather
from leastwise.estimators.panel.instrument_tests import Relevance, relevance, sargan, wu_hausman
from leastwise.estimators.panel.panel import Panel
from leastwise.estimators.panel.stages import Stages, StageScores, widened
from leastwise.estimators.rounding import squares_of
from leastwise.moments.coordinates import Whitener
from leastwise.moments.moments import Moments
from leastwise.moments.tally import Tally
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.wording import Caution, listed, number, p_value

_WEAK = 10  # Staiger and Stock's rule of thumb for a first stage's F


@dataclass(frozen=True)
class TwoStage(Estimator):
    """Two-stage least squares. A formula with instruments, such as 'y ~ x | d ~ z', selects it."""

    title = "Two-stage least squares"
    supports = frozenset({"robust errors", "absorbed effects", "instruments"})
    rereads = True

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if not spec.formula.instrumented:
            raise LeastwiseError("The formula has no instruments. Write 'y ~ x | d ~ z', or leave out the method.")
        check_absorbing(spec)
        if spec.errors.kind in ("cr2", "cr3"):
            raise LeastwiseError("CR2 and CR3 are for least squares. With instruments, use --errors cluster.")

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return gather(rows, precise)

    def estimate(self, problem: Problem) -> "TwoStageEstimate":
        design, layout = problem.design, widened(problem.design).layout
        panel = Panel(problem, layout) if design.formula.absorbed else None
        for moments in panel.attempts() if panel else _attempts(problem):
            stages = Stages(design, moments.select(layout))
            if not (failure := stages.failure()) and _is_settled(stages):
                break
        if failure:
            raise failure
        estimate = _estimate(stages, panel.n if panel else moments.rows)
        return estimate.with_effects(panel, stages.structural) if panel else estimate


def _attempts(problem: Problem) -> Iterator[Moments]:
    assert problem.tally.moments
    yield problem.tally.moments
    assert problem.refined.tally.moments
    yield problem.refined.tally.moments


def _is_settled(stages: Stages) -> bool:
    lost = np.setdiff1d(stages.offered, stages.basis.kept)
    has_doubts = stages.moments.norms[lost].any() or (stages.moments.noise(stages.basis.directions) > 2.0**-25).any()
    return not (has_doubts or could_improve(solve(stages.second)) or could_improve(solve(stages.structural)))


def _estimate(stages: Stages, n: int) -> "TwoStageEstimate":
    second, structural = solve(stages.second), stages.structural
    # The residuals are those of the columns themselves, not of their first-stage fits.
    residual = stages.second.fitted.residuals
    values = residual.floats()[0]
    squares = squares_of(structural, values, structural.square(residual), float(structural.moments.noise(values)))
    regressions, residuals = relevance(stages)
    hausman, hausman_df = wu_hausman(stages)
    is_robust = stages.design.spec.errors.kind != "classical"
    return TwoStageEstimate(
        **vars(replace(second, squares=squares)),
        endogenous=[stages.design.name_at(position) for position in stages.endogenous],
        redundant=[stages.wide.name_at(position) for position in np.setdiff1d(stages.offered, stages.basis.kept)],
        regressions=regressions,
        wu_hausman=math.nan if squares.perfect else hausman,
        wu_hausman_df=hausman_df,
        sargan=sargan(stages, residual @ stages.own, 0 if squares.perfect else squares.residual, n),
        stage_scores=StageScores(stages, Fixed.joined([[residual @ stages.own], [residuals]])) if is_robust else None,
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwoStageEstimate(AbsorbedEstimate):
    """Its moments are those of the second stage, in which the instrumented columns are their first-stage fits."""

    kind = "instruments"

    endogenous: list[str]
    redundant: list[str]  # instruments that add nothing
    regressions: list[Relevance]  # the first stages, then any conditional ones
    wu_hausman: float
    wu_hausman_df: int
    sargan: float
    stage_scores: StageScores | None = field(default=None, metadata={"saved": False})

    @property
    def lacks(self) -> Mapping[Ability, str]:
        reason = "a least-squares fit, and this one has instruments. Fit without them, or use test()."
        abilities: tuple[Ability, ...] = ("moments", "diagnostics", "likelihood", "prediction intervals")
        return {**super().lacks, **dict.fromkeys(abilities, reason)}

    @property
    def method(self) -> str:
        return "two-stage least squares"

    def scores(self) -> Whitener:
        assert self.stage_scores
        return self.stage_scores

    @property
    def _surplus(self) -> int:
        """Instruments beyond the number needed."""
        return self.regressions[0].df - len(self.endogenous)

    def _strength(self, k: int) -> tuple[float, float]:
        """F and p for one of the regressions, by the errors in use."""
        regression, df, covariance = self.regressions[k], self.df_resid - self._surplus, None
        if robust := self.covariance:
            assert robust.auxiliary is not None
            # The sandwich counted the second stage's parameters, and a first stage has more.
            spare = self.df_clustered if robust.kind == "cluster" else self.df_resid
            own = slice(k * len(regression.along), (k + 1) * len(regression.along))
            covariance = robust.auxiliary[own, own] * (1 if robust.kind == "hc0" else spare / (spare - self._surplus))
        f = regression.f(df, covariance)
        return f, f_tail(f, regression.df, self.df_tests if robust and robust.kind == "cluster" else df)

    def _first_stages(self) -> list[dict[str, Any]]:
        count, stages = len(self.endogenous), []
        for k, name in enumerate(self.endogenous):
            plain, conditional = self._strength(k), self._strength(k + count * (count > 1))
            stages.append(
                dict(
                    zip(("name", "f", "p", "conditional_f", "conditional_p"), (name, *plain, *conditional), strict=True)
                )
            )
        return stages

    def record(self) -> dict[str, Any]:
        return super().record() | {
            "first_stage": self._first_stages(),
            "wu_hausman": self.wu_hausman,
            "wu_hausman_p": f_tail(self.wu_hausman, self.wu_hausman_df, self.df_resid - self.wu_hausman_df),
            "sargan": self.sargan,
            "sargan_p": chi_square_tail(self.sargan, self._surplus),
        }

    def statistics(self) -> list[tuple[str, str]]:
        def test(value: float, p: float) -> str:
            return "undefined" if math.isnan(value) else f"{number(value)}, p = {p_value(p)}".replace("= <", "< ")

        record, lines = self.record(), super().statistics()
        for stage in record["first_stage"]:
            conditional = f" (conditional F {number(stage['conditional_f'])})" * (len(self.endogenous) > 1)
            lines.append(("First-stage F", f"{stage['name']}: {test(stage['f'], stage['p'])}{conditional}"))
        proviso = " (by classical errors)" * bool(self.covariance)
        lines.append(("Wu–Hausman", test(self.wu_hausman, record["wu_hausman_p"]) + proviso))
        return lines + [("Sargan", test(self.sargan, record["sargan_p"]) + proviso)] * bool(self._surplus)

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if self.squares.explained < 0:
            yield "R² is negative, as it may be with instruments: the estimates do not minimise the residuals."
        if self.redundant:
            yield f"Not counted among the instruments, since other columns already hold them: {listed(self.redundant)}."
        stages = self._first_stages()
        if weak := [stage for stage in stages if min(stage["f"], stage["conditional_f"]) < _WEAK]:
            least = min(min(stage["f"], stage["conditional_f"]) for stage in weak)
            kind = "first-stage" if least in [stage["f"] for stage in weak] else "conditional"
            yield Caution(
                f"The instruments are weak for {listed([stage['name'] for stage in weak])} ({kind} F "
                f"{number(least, 3)}, under {_WEAK}), so the estimates may be biased and the intervals too narrow."
            )
        if any(math.isnan(stage["f"]) for stage in stages):
            yield "A first-stage F is undefined: there are too few clusters or rows to test the instruments together."
