"""What a fit says about its instruments."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from leastwise.estimators.estimate import Ability, Estimate, Section
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.wording import Caution, listed, number, p_value
from leastwise.transforms.instruments.tests import Relevance

_WEAK = 10  # Staiger and Stock's rule of thumb for a first stage's F


@dataclass(frozen=True, kw_only=True)
class Instruments(Section):
    kind = "instruments"

    endogenous: list[str]
    redundant: list[str]  # instruments that add nothing
    regressions: list[Relevance]  # the first stages, then any conditional ones
    wu_hausman: float
    wu_hausman_df: int
    sargan: float

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        reason = "a least-squares fit, and this one has instruments. Fit without them, or use test()."
        abilities: tuple[Ability, ...] = ("moments", "diagnostics", "likelihood", "prediction intervals")
        return dict.fromkeys(abilities, reason)

    @property
    def label(self) -> str:
        return "two-stage least squares"

    @property
    def _surplus(self) -> int:
        """Instruments beyond the number needed."""
        return self.regressions[0].df - len(self.endogenous)

    def _strength(self, estimate: Estimate, k: int) -> tuple[float, float]:
        """F and p for one of the regressions, by the errors in use."""
        regression, df, covariance = self.regressions[k], estimate.df_resid - self._surplus, None
        if robust := estimate.covariance:
            assert robust.auxiliary is not None
            # The sandwich counted the second stage's parameters, and a first stage has more.
            spare = estimate.df_clustered if robust.kind == "cluster" else estimate.df_resid
            own = slice(k * len(regression.along), (k + 1) * len(regression.along))
            covariance = robust.auxiliary[own, own] * (1 if robust.kind == "hc0" else spare / (spare - self._surplus))
        f = regression.f(df, covariance)
        return f, f_tail(f, regression.df, estimate.df_tests if robust and robust.kind == "cluster" else df)

    def _first_stages(self, estimate: Estimate) -> list[dict[str, Any]]:
        count, stages = len(self.endogenous), []
        for k, name in enumerate(self.endogenous):
            f, p = self._strength(estimate, k)
            given_others = self._strength(estimate, k + count) if count > 1 else (f, p)
            stages.append(
                {"name": name, "f": f, "p": p, "conditional_f": given_others[0], "conditional_p": given_others[1]}
            )
        return stages

    def record(self, estimate: Estimate) -> dict[str, Any]:
        return {
            "first_stage": self._first_stages(estimate),
            "wu_hausman": self.wu_hausman,
            "wu_hausman_p": f_tail(self.wu_hausman, self.wu_hausman_df, estimate.df_resid - self.wu_hausman_df),
            "sargan": self.sargan,
            "sargan_p": chi_square_tail(self.sargan, self._surplus),
        }

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        def test(value: float, p: float) -> str:
            return "undefined" if math.isnan(value) else f"{number(value)}, p = {p_value(p)}".replace("= <", "< ")

        record, lines = self.record(estimate), []
        for stage in record["first_stage"]:
            conditional = f" (conditional F {number(stage['conditional_f'])})" * (len(self.endogenous) > 1)
            lines.append(("First-stage F", f"{stage['name']}: {test(stage['f'], stage['p'])}{conditional}"))
        proviso = " (by classical errors)" * bool(estimate.covariance)
        lines.append(("Wu–Hausman", test(self.wu_hausman, record["wu_hausman_p"]) + proviso))
        return lines + [("Sargan", test(self.sargan, record["sargan_p"]) + proviso)] * bool(self._surplus)

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if estimate.squares.explained < 0:
            yield "R² is negative, as it may be with instruments: the estimates do not minimise the residuals."
        if self.redundant:
            yield f"Not counted among the instruments, since other columns already hold them: {listed(self.redundant)}."
        stages = self._first_stages(estimate)
        if weak := [stage for stage in stages if min(stage["f"], stage["conditional_f"]) < _WEAK]:
            least = min(min(stage["f"], stage["conditional_f"]) for stage in weak)
            kind = "first-stage" if least in [stage["f"] for stage in weak] else "conditional"
            yield Caution(
                f"The instruments are weak for {listed([stage['name'] for stage in weak])} ({kind} F "
                f"{number(least, 3)}, under {_WEAK}), so the estimates may be biased and the intervals too narrow."
            )
        if any(math.isnan(stage["f"]) for stage in stages):
            yield "A first-stage F is undefined: there are too few clusters or rows to test the instruments together."
