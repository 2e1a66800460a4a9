"""Least squares with absorbed effects: the slopes of a fit with a dummy for every level, without those columns."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Ability, SolvedEstimate
from leastwise.estimators.estimator import Estimator, Problem
from leastwise.estimators.least_squares import could_improve, solve
from leastwise.estimators.panel.effects import Effects
from leastwise.estimators.panel.gathering import first_tally
from leastwise.estimators.panel.panel import Panel
from leastwise.estimators.panel.within import Within
from leastwise.estimators.rounding import MOST_DIGITS
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, survey, tally
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.wording import counted, listed, number, quoted


@dataclass(frozen=True)
class Absorbed(Estimator):
    """Least squares with the effects after a formula's '|' absorbed. Such a formula selects it."""

    title = "Absorbing effects"
    supports = frozenset({"robust errors", "absorbed effects"})
    rereads = True

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if not spec.formula.absorbed:
            raise LeastwiseError("The formula has no effects to absorb. Write 'y ~ x | firm', or leave out the method.")
        check_absorbing(spec)

    def gather(self, rows: Rows, precise: bool) -> Tally:
        return gather(rows, precise)

    def estimate(self, problem: Problem) -> "AbsorbedEstimate":
        panel = Panel(problem, problem.design.layout)
        if problem.design.spec.errors.kind in ("cr2", "cr3") and panel.unnested:
            name = ":".join(f"C({name})" for name in panel.effects[panel.unnested[0]])
            raise LeastwiseError(
                "CR2 and CR3 need each absorbed level to lie within one cluster, and those of "
                f"{quoted('^'.join(panel.effects[panel.unnested[0]]))} do not. Put {quoted(name)} among the regressors "
                "instead, or use --errors cluster."
            )
        for moments in panel.attempts():
            exact = solve(System(problem.design, moments))
            if not could_improve(exact):
                break
        return AbsorbedEstimate(**vars(exact)).with_effects(panel, exact.system)


def check_absorbing(spec: Spec) -> None:
    if len(spec.formula.absorbed) > limits.ABSORBED_EFFECTS:
        raise LeastwiseError(f"The limit is {limits.ABSORBED_EFFECTS} absorbed effects. Absorb fewer.")
    if spec.errors.kind in ("hc2", "hc3"):
        raise LeastwiseError(
            f"{spec.errors.kind.upper()} needs each row's leverage, which a fit with absorbed effects or instruments "
            "does not have. Use --errors hc1, or cluster."
        )


def gather(rows: Rows, precise: bool) -> Tally:
    spec = rows.reader.spec
    if not spec.formula.absorbed:
        return tally(rows, precise)
    return survey(rows, partial(first_tally, spec, precise), precise)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AbsorbedEstimate(SolvedEstimate):
    """Its moments are those of what the effects leave of the columns. A subclass may have no effects."""

    kind = "absorbed"

    effects: Effects | None = None
    within: Within | None = field(default=None, metadata={"saved": False})  # only the sandwich needs it

    def with_effects(self, panel: Panel, system: System) -> Self:
        """From the estimate for the absorbed moments, which `system` has."""
        panel.check_dominance(system, self.squares)
        return replace(
            self,
            n=panel.n,
            digits=panel.guaranteed(self.digits),
            squares=panel.squares(self.squares),
            log_weights=panel.response.log_weights,
            effects=panel.estimated(system, self.coefficients, self.squares.total),
            within=None if self.design.spec.errors.kind == "classical" else panel.fitted_rows,
        )

    @property
    def lacks(self) -> Mapping[Ability, str]:
        if not self.effects:
            return {}
        remedy = "which absorbing does not give. With few levels, write C(name) among the regressors instead."
        return {
            "confidence intervals": f"the errors of the effects, {remedy}",
            "prediction intervals": f"the errors of the effects, {remedy}",
            "diagnostics": f"the leverages and sums of squares of the effects, {remedy}",
        }

    @property
    def method(self) -> str:
        return "least squares"

    @property
    def df_model(self) -> int:
        return self.rank if self.effects else super().df_model

    @property
    def df_clustered(self) -> int:
        return self.df_resid + (self.effects.rank - self.effects.unnested_rank if self.effects else 0)

    @property
    def r2_within(self) -> float:
        total = self.effects.within_total if self.effects else 0
        return 1 - self.squares.residual / total if total else math.nan

    def scored_rows(self, rows: Rows) -> Rows:
        return self.within.over(rows, self.n) if self.within else rows

    def predict(self, block: Block) -> Floats:
        return self.effects.predict(self.design, self.coefficients, block) if self.effects else super().predict(block)

    def unseen(self, block: Block) -> Mapping[str, Mask]:
        return self.effects.unseen(block) if self.effects else {}

    def effects_table(self) -> dict[str, Any]:
        if not self.effects:
            raise LeastwiseError("Only a fit with absorbed effects has them. Write y ~ x | firm | d ~ z.")
        return self.effects.table()

    def alias_reasons(self, positions: Integers) -> list[str]:
        reasons = super().alias_reasons(positions)
        if not self.effects:
            return reasons
        names = listed([effect.name for effect in self.effects.each])
        return [
            f"beyond the effects, {reason}" if norm else f"the effects of {names} leave nothing of it"
            for reason, norm in zip(reasons, self.system.moments.norms[positions], strict=True)
        ]

    def notes(self) -> Iterator[str]:
        if self.effects and (count := self.effects.singletons):
            yield (
                f"Left out {counted(count, 'singleton')}: a row that is alone in a level of an absorbed effect, or is "
                "once others have gone, is fitted exactly and says nothing about the slopes."
            )
        if self.effects and self.effects.each[1:]:
            first = self.effects.each[0]
            if (sets := np.count_nonzero(np.bincount(first.components, first.rows))) > 1:
                yield f"The levels form {sets:,} sets that no row connects. Effects can be compared only within a set."
        yield from super().notes()
        if self.digits is not None and self.digits < MOST_DIGITS:
            cause = "The columns are so nearly dependent" + ", or the levels so weakly connected," * bool(self.effects)
            yield f"{cause} that only {counted(self.digits, 'digit')} can be guaranteed."

    def statistics(self) -> list[tuple[str, str]]:
        if not self.effects:
            return []
        sizes = [f"{each['name']} ({counted(each['levels'], 'level')})" for each in self.record()["absorbed"]]
        return [("Absorbed", ", ".join(sizes)), ("Within R²", number(self.r2_within))]

    def record(self) -> dict[str, Any]:
        if not self.effects:
            return {}
        absorbed = [{"name": each.name, "levels": int(np.count_nonzero(each.rows))} for each in self.effects.each]
        return {"absorbed": absorbed, "n_singletons": self.effects.singletons, "r2_within": self.r2_within}
