"""What a fit says about its instruments."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from leastwise.estimators.estimate import Ability, Estimate, Section
from leastwise.support.arrays import Floats
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.wording import Caution, listed, number, p_value
from leastwise.transforms.instruments.tests import Relevance


class _Measure(NamedTuple):
    f: float
    kind: str
    name: str  # of the endogenous column


def _needed_f(instruments: int) -> float:
    """For one, Staiger and Stock's rule of thumb. For more, the F at which a 5% test rejects at most 10% of the time.

    That is a line through Stock and Yogo's (2005) critical values: 19.93 for 2, 38.54 for 10 and 86.17 for 30.
    """
    return 10 if instruments == 1 else 15 + 2.37 * instruments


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

    def _covariance(self, estimate: Estimate, k: int) -> Floats | None:
        """Of one of the regressions, if the errors are robust."""
        if not (robust := estimate.covariance):
            return None
        assert robust.auxiliary is not None
        # The sandwich counted the second stage's parameters, and a first stage has more.
        spare = estimate.df_clustered if robust.kind == "cluster" else estimate.df_resid
        size = len(self.regressions[k].along)
        own = slice(k * size, (k + 1) * size)
        return robust.auxiliary[own, own] * (1 if robust.kind == "hc0" else spare / (spare - self._surplus))

    def _strength(self, estimate: Estimate, k: int) -> tuple[float, float]:
        """F and p for one of the regressions, by the errors in use."""
        regression, df, robust = self.regressions[k], estimate.df_resid - self._surplus, estimate.covariance
        f = regression.f(df, self._covariance(estimate, k))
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
        yield from self._weakness(estimate)
        if any(math.isnan(stage["f"]) for stage in self._first_stages(estimate)):
            yield "A first-stage F is undefined: there are too few clusters or rows to test the instruments together."

    def _measures(self, estimate: Estimate) -> Iterator[_Measure]:
        count = len(self.endogenous)
        for k, regression in enumerate(self.regressions):
            name, kind = self.endogenous[k % count], "first-stage" if k < count else "conditional"
            yield _Measure(self._strength(estimate, k)[0], kind, name)
            # Montiel Olea and Pflueger (2013). A robust F may be undefined, or owe its size to one quiet instrument.
            covariance = self._covariance(estimate, k)
            if covariance is not None and len(covariance) > 1 and (noise := float(covariance.trace())) > 0:
                effective = float(regression.along @ regression.along) / noise * len(covariance) / regression.df
                yield _Measure(effective, "effective", name)

    def _weakness(self, estimate: Estimate) -> Iterator[Caution]:
        needed = _needed_f(self._surplus + 1)
        weak = [measure for measure in self._measures(estimate) if measure.f < needed]
        if not weak:
            return
        worst, names = min(weak), list(dict.fromkeys(measure.name for measure in weak))
        given, remedy = "", "Find a stronger instrument"
        if self._surplus:
            given = f" for {self.regressions[0].df:,} instruments"
            remedy = "Keep only those that you expect to be strongest, or add them up into one"
        yield Caution(
            f"The instruments are weak for {listed(names)} ({worst.kind} F {number(worst.f, 3)}, under "
            f"{number(needed, 3)}{given}), so the estimates may be biased and the intervals too narrow. "
            f"{remedy}; or, to test for no effect, regress the response on the instruments."
        )
