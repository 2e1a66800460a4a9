"""Absorbing effects: the slopes of a fit with a dummy for every level, without those columns (Frisch and Waugh)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.problem import Problem, Transform
from leastwise.moments.tally import Summariser, Tally
from leastwise.support import limits
from leastwise.support.wording import quoted
from leastwise.transforms.effects.gathering import PanelSums
from leastwise.transforms.effects.panel import Panel


class Absorbing(Transform):
    def check(self, spec: Spec) -> None:
        if len(spec.formula.absorbed) > limits.ABSORBED_EFFECTS:
            raise LeastwiseError(f"The limit is {limits.ABSORBED_EFFECTS} absorbed effects. Absorb fewer.")
        if spec.errors.kind in ("hc2", "hc3"):
            raise LeastwiseError(
                f"{spec.errors.kind.upper()} needs each row's leverage, which a fit with absorbed effects does not "
                "have. Use --errors hc1, or cluster."
            )

    def summaries(self, spec: Spec) -> Sequence[Summariser]:
        return [partial(PanelSums.of, spec)]

    def __call__(self, problem: Problem) -> Problem:
        panel = Panel(problem)
        if problem.design.spec.errors.kind in ("cr2", "cr3") and panel.unnested:
            name = ":".join(f"C({name})" for name in panel.effects[panel.unnested[0]])
            raise LeastwiseError(
                "CR2 and CR3 need each absorbed level to lie within one cluster, and those of "
                f"{quoted('^'.join(panel.effects[panel.unnested[0]]))} do not. Put {quoted(name)} among the regressors "
                "instead, or use --errors cluster."
            )
        first = Absorbed.next_of(panel)
        assert first
        return precise_enough(first)


@dataclass(frozen=True)
class Absorbed(Problem):
    """Its moments and rows are what the effects leave of the columns."""

    panel: Panel

    @classmethod
    def next_of(cls, panel: Panel) -> "Absorbed | None":
        if not (moments := next(panel.attempts, None)):
            return None
        given = panel.problem
        return cls(given.design, Tally(given.tally.census, moments), panel.rows_left(moments), panel)

    @cached_property
    def refined(self) -> Problem | None:
        return self.next_of(self.panel)

    def finish(self, estimate: Estimate) -> Estimate:
        panel, within = self.panel, solve(self.system).squares
        panel.check_dominance(self.system, within)
        parameters = estimate.n - estimate.df_resid
        absorbed = estimate.with_section(
            panel.estimated(self.system, estimate.coefficients, within.total),
            n=panel.n,
            df_resid=max(panel.n - panel.rank - parameters, 0),
            digits=panel.guaranteed(estimate.digits),
            squares=panel.squares(estimate.squares),
            log_weights=panel.response.log_weights,
        )
        return panel.problem.finish(absorbed)
