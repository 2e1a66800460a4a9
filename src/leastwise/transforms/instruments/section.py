"""What a fit says about its instruments."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.estimators.covariance import Covariance
from leastwise.estimators.estimate import Ability, Estimate, Section
from leastwise.support.arrays import Floats, Integers
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.wording import Caution, listed, number, p_value
from leastwise.transforms.instruments.anderson_rubin import ConfidenceSet, ReducedForm
from leastwise.transforms.instruments.tests import Regression

_CONTROL, _UNUSED, _REDUCED = -3, -2, -1  # the last auxiliary regressions


class _Measure(NamedTuple):
    f: float
    kind: str
    name: str  # of the endogenous column


def _needed_f(instruments: int) -> float:
    """For one, Staiger and Stock's rule of thumb. For more, the F at which a 5% test rejects at most 10% of the time.

    That is a line through Stock and Yogo's (2005) critical values: 19.93 for 2, 38.54 for 10 and 86.17 for 30.
    """
    return 10 if instruments == 1 else 15 + 2.37 * instruments


def _covariance(estimate: Estimate, scores: Integers, extra: int) -> Floats | None:
    """If the errors are robust. The sandwich counted the second stage's parameters, and a regression has `extra`."""
    if not (robust := estimate.covariance):
        return None
    assert robust.auxiliary is not None
    spare = estimate.df_clustered if robust.kind == "cluster" else estimate.df_resid
    factor = 1 if robust.kind == "hc0" else spare / max(spare - extra, 1)
    return factor * robust.auxiliary[np.ix_(scores, scores)]


def _gmm_factor(estimate: Estimate, robust: Covariance) -> float:
    """What undoes the sandwich's small-sample factor, which GMM does not have.

    Absorbed effects still count, as in Sargan's n, since they shrink the residuals; but not within clusters.
    """
    n, rows = estimate.n, estimate.n - estimate.df_absorbed
    if robust.kind == "hc0":
        return 1.0
    if robust.kind != "cluster":
        return estimate.df_resid / rows
    factor = robust.df / (robust.df + 1) * estimate.df_clustered / (n - 1)
    return factor if estimate.df_clustered > estimate.df_resid else factor * n / rows


@dataclass(frozen=True, kw_only=True)
class Instruments(Section):
    kind = "instruments"

    endogenous: list[str]
    redundant: list[str]  # instruments that add nothing
    regressions: list[Regression]  # the first stages, then any conditional ones
    wu_hausman: float
    wu_hausman_df: int
    sargan: float
    # A model saved in format 2 has none of these. Their auxiliary scores follow those of `regressions`, in this order.
    control: Regression | None = None  # on the first-stage residuals
    unused: Regression | None = None  # of the residual on the surplus instruments
    reduced: ReducedForm | None = None  # for one instrumented column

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

    def _scores(self, k: int) -> Integers:
        """Where those of one regression stand among the auxiliary scores."""
        size = self.regressions[0].df
        ends = np.cumsum([0, *[size] * len(self.regressions), self.wu_hausman_df, self._surplus, size])
        return np.arange(ends[:-1][k], ends[1:][k])

    def _covariance(self, estimate: Estimate, k: int) -> Floats | None:
        """Of one of the first stages, if the errors are robust."""
        return _covariance(estimate, self._scores(k), self._surplus)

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

    def _degrees(self, estimate: Estimate, extra: int) -> float:
        """Of the denominator of a test: the fewest that an instrumented column has, by the errors in use."""
        if not (estimate.covariance and estimate.is_testable):
            return estimate.df_resid - extra
        return float(np.min(estimate.term_degrees()[-len(self.endogenous) :], initial=estimate.df_resid - extra))

    def _robust_tests(self, estimate: Estimate) -> dict[str, float]:
        if not ((robust := estimate.covariance) and self.control and self.unused):
            return {}
        count, surplus = self.control.df, self._surplus
        f = self.control.f(estimate.df_resid - count, _covariance(estimate, self._scores(_CONTROL), count))
        meat = _covariance(estimate, self._scores(_UNUSED), 0)
        assert meat is not None
        j = surplus * self.unused.f(estimate.df_resid, meat * _gmm_factor(estimate, robust))
        if robust.kind == "cluster" and robust.df < surplus:  # J would only count the clusters
            j = math.nan
        return {
            "endogeneity": f,
            "endogeneity_p": f_tail(f, count, self._degrees(estimate, count)),
            "hansen": j,
            "hansen_p": chi_square_tail(j, surplus),
        }

    def _anderson_rubin(self, estimate: Estimate, reduced: ReducedForm) -> ConfidenceSet:
        from scipy.special import fdtri

        design, surplus = estimate.design, self._surplus
        critical = float(fdtri(surplus + 1, self._degrees(estimate, surplus), design.spec.level))
        if not estimate.is_testable or math.isnan(critical + self._strength(estimate, 0)[0]):
            return ConfidenceSet(None)
        covariance = _covariance(estimate, np.append(self._scores(_REDUCED), self._scores(0)), surplus)
        centre = float(estimate.coef[design.names.index(self.endogenous[0])])
        pieces = reduced.accepted(critical, estimate.df_resid - surplus, covariance)
        return ConfidenceSet([(centre + low, centre + high) for low, high in pieces])

    def record(self, estimate: Estimate) -> dict[str, Any]:
        return {
            "first_stage": self._first_stages(estimate),
            "wu_hausman": self.wu_hausman,
            "wu_hausman_p": f_tail(self.wu_hausman, self.wu_hausman_df, estimate.df_resid - self.wu_hausman_df),
            "sargan": self.sargan,
            "sargan_p": chi_square_tail(self.sargan, self._surplus),
            **self._robust_tests(estimate),
            **({"anderson_rubin": self._anderson_rubin(estimate, self.reduced).record()} if self.reduced else {}),
        }

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        def test(value: float, p: float) -> str:
            return "undefined" if math.isnan(value) else f"{number(value)}, p = {p_value(p)}".replace("= <", "< ")

        record, lines = self.record(estimate), []
        for stage in record["first_stage"]:
            conditional = f" (conditional F {number(stage['conditional_f'])})" * (len(self.endogenous) > 1)
            lines.append(("First-stage F", f"{stage['name']}: {test(stage['f'], stage['p'])}{conditional}"))
        if self.reduced and any(self._weakness(estimate)):
            found, level = self._anderson_rubin(estimate, self.reduced), estimate.design.spec.level
            lines.append(("Anderson–Rubin", f"{self.endogenous[0]}, at {100 * level:g}%: {found}"))
        if "hansen" in record:
            tests, proviso = [("Endogeneity F", "endogeneity"), ("Hansen's J", "hansen")], ""
        else:
            tests = [("Wu–Hausman", "wu_hausman"), ("Sargan", "sargan")]
            proviso = " (by classical errors)" * bool(estimate.covariance)
        if not self._surplus:
            tests.pop()
        return lines + [(title, test(record[key], record[f"{key}_p"]) + proviso) for title, key in tests]

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if estimate.squares.explained < 0:
            yield "R² is negative, as it may be with instruments: the estimates do not minimise the residuals."
        if self.redundant:
            yield f"Not counted among the instruments, since other columns already hold them: {listed(self.redundant)}."
        yield from self._weakness(estimate)
        if any(math.isnan(stage["f"]) for stage in self._first_stages(estimate)):
            yield "A first-stage F is undefined: there are too few clusters or rows to test the instruments together."
        tests = self._robust_tests(estimate) if estimate.is_testable else {}
        if tests and (math.isnan(tests["endogeneity"]) or (self._surplus and math.isnan(tests["hansen"]))):
            yield "The test of endogeneity or Hansen's J is undefined: too few clusters or rows bear on it."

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
        given, remedy = "", "For a sharper answer, find a stronger instrument"
        if self._surplus:
            given = f" for {self.regressions[0].df:,} instruments"
            remedy = "For a sharper answer, keep only those that you expect to be strongest, or add them up into one"
        instead = "To test for no effect, regress the response on the instruments"
        if self.reduced:
            instead = "Report the Anderson–Rubin interval, which holds however weak they are"
        yield Caution(
            f"The instruments are weak for {listed(names)} ({worst.kind} F {number(worst.f, 3)}, under "
            f"{number(needed, 3)}{given}), so the estimates may be biased and the intervals too narrow. "
            f"{instead}. {remedy}."
        )
