"""Absorbing effects: the slopes of a fit with a dummy for every level, without those columns (Frisch and Waugh)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from leastwise.design.block import Block
from leastwise.design.census import check_rows
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.least_squares import precise_enough, solve
from leastwise.estimators.problem import Problem, Transform
from leastwise.moments.coordinates import Scores
from leastwise.moments.tally import Summariser, Tally, tally
from leastwise.support import limits
from leastwise.support.frozen import frozen
from leastwise.transforms.effects.gathering import PanelSums
from leastwise.transforms.effects.leverage import ClusterScores, EffectBasis, RowScores
from leastwise.transforms.effects.panel import Panel


class Absorbing(Transform):
    def check(self, spec: Spec) -> None:
        if len(spec.formula.absorbed) > limits.ABSORBED_EFFECTS:
            raise LeastwiseError(f"The limit is {limits.ABSORBED_EFFECTS} absorbed effects. Absorb fewer.")
        if sum(map(bool, spec.formula.slopes)) > 1:
            raise LeastwiseError(
                "Only one absorbed effect can have slopes. Keep those of the one with most levels, and write the "
                "others among the regressors, as in C(region):t."
            )

    def summaries(self, spec: Spec) -> Sequence[Summariser]:
        return [partial(PanelSums.of, spec)]

    def __call__(self, problem: Problem) -> Problem:
        first = Absorbed.next_of(Panel(problem))
        assert first
        return precise_enough(first)


@frozen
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

    def sample(self) -> list[Block]:
        within = self.panel.fitted_rows
        return [left for block in self.panel.problem.sample() for left in within.blocks(block, False)]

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
            own_scores=self._scores(estimate),
        )
        return panel.problem.finish(absorbed)

    def _scores(self, estimate: Estimate) -> Scores | None:
        """Errors that correct for leverage need that of the effects too."""
        errors = self.design.spec.errors
        if errors.kind not in ("hc2", "hc3", "cr2", "cr3") or not (estimate.offers("errors") and estimate.rank):
            return estimate.own_scores
        purpose = errors.kind.upper()
        if not errors.clusters:
            return RowScores(estimate.scores(), EffectBasis.for_rows(self.panel, purpose, "Use --errors hc1"))
        if not self.panel.unnested:
            return estimate.own_scores
        basis = EffectBasis.for_clusters(self.panel, errors.clusters[0], purpose, "Use --errors cluster")
        return ClusterScores(estimate.scores(), basis)


def absorbed_again(estimate: Estimate, rows: Rows) -> tuple[Rows, Scores]:
    """The fitted rows less their effects, which become their offset, and scores with each one's whole leverage."""
    found = tally(rows, False, Absorbing().summaries(estimate.design.spec))
    check_rows(found.census)
    panel = Panel(Problem(estimate.design, found, replace(rows, expected=found.census.rows)))
    basis = EffectBasis.for_rows(panel, "leverage", "Use residuals(), which needs no leverage")
    panel.within = replace(panel.within, keeps_observed=True)
    first = Absorbed.next_of(panel)
    assert first
    return precise_enough(first).rows, RowScores(estimate.scores(), basis)
