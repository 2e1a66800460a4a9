"""Tests of the Gaussian model's assumptions, and what they mean in plain words.

A finding needs both a small p and a sizeable effect: on millions of rows every test rejects.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.design.rows import Rows
from leastwise.estimators.estimate import Estimate
from leastwise.inference.anova import AnovaRow, anova
from leastwise.inference.influence import check_fitted_rows
from leastwise.inference.residual_sums import InfluentialRow, ResidualSummer, ResidualSums
from leastwise.support.arrays import Floats
from leastwise.support.distributions import chi_square_tail, f_tail
from leastwise.support.wording import listed, printable

_UNLIKELY = 0.002
_SIZEABLE_SHARE = 0.01
_SIZEABLE_CORRELATION = 0.1
_SIZEABLE_SKEW, _SIZEABLE_KURTOSIS = 0.5, 1.0
_LARGE_INFLATION = 10
_DEPENDENT = 1e-11  # of a helper column's square, left after the others


@dataclass(frozen=True)
class Finding:
    kind: str  # curvature, unequal_variance, autocorrelation, non_normal, collinearity, influence or leverage
    sentence: str

    def __str__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class Diagnosis:
    """Tests of the model's assumptions, and the `findings` that they lead to. Print it for a report."""

    durbin_watson: float
    breusch_pagan: float
    breusch_pagan_p: float
    jarque_bera: float
    jarque_bera_p: float
    reset: float
    reset_p: float
    skewness: float
    excess_kurtosis: float
    max_leverage: float
    max_cooks: float
    loo_rmse: float
    vif: dict[str, float]
    influential: tuple[InfluentialRow, ...]
    findings: tuple[Finding, ...]
    anova: tuple[AnovaRow, ...]

    def __str__(self) -> str:
        from leastwise.output.summary import diagnosis_text

        return diagnosis_text(self)


class _Test(NamedTuple):
    statistic: float = math.nan
    p: float = math.nan
    share: float = math.nan  # of the variation that the tested pattern explains

    @property
    def matters(self) -> bool:
        return self.p < _UNLIKELY and self.share > _SIZEABLE_SHARE


def diagnose(estimate: Estimate, rows: Rows) -> Diagnosis:
    summer = ResidualSummer(estimate)
    sums = rows.fold(summer, ResidualSums.merge, summer.measure.precise)
    check_fitted_rows(estimate, int(sums.powers[0]) if sums else 0, sums.powers[2] * summer.unit**2 if sums else 0)
    assert sums
    testable = estimate.is_testable
    spread, curve = (_breusch_pagan(estimate, sums), _reset(estimate, sums)) if testable else (_Test(), _Test())
    skewness, kurtosis = _shape(sums) if testable else (math.nan, math.nan)
    jarque_bera = estimate.n / 6 * (skewness**2 + kurtosis**2 / 4)
    durbin_watson = float(sums.steps / sums.powers[2]) if testable else math.nan
    normal_p, vif = chi_square_tail(jarque_bera, 2), _inflation(estimate)
    findings = (
        *_pattern_findings(estimate, curve, spread, durbin_watson),
        *_shape_findings(normal_p, skewness, kurtosis),
        *_column_findings(estimate, vif),
        *_row_findings(estimate, sums),
    )
    return Diagnosis(
        durbin_watson,
        spread.statistic,
        spread.p,
        jarque_bera,
        normal_p,
        curve.statistic,
        curve.p,
        skewness,
        kurtosis,
        sums.max_leverage,
        sums.influential[0].cooks if sums.influential else math.nan,
        math.nan if sums.fitted_exactly else estimate.unscaled(summer.unit * math.sqrt(sums.left_out / estimate.n)),
        vif,
        sums.influential,
        findings,
        tuple(anova(estimate)),
    )


def _explained(products: Floats, targets: Floats, scale: float) -> tuple[float, int]:
    """The sum of squares that helper columns explain, and how many of them are independent."""
    sizes, axes = np.linalg.eigh(products)
    usable = sizes > _DEPENDENT * scale
    return float(((targets @ axes[:, usable]) ** 2 / sizes[usable]).sum()), int(usable.sum())


def _breusch_pagan(estimate: Estimate, sums: ResidualSums) -> _Test:
    """Koenker's studentised form: n times the R² of the squared residuals on the columns."""
    centred = (sums.spread - np.outer(sums.spread[0], sums.spread[0]) / estimate.n)[1:, 1:]
    explained, df = _explained(centred[:-1, :-1], centred[-1, :-1], sums.spread.diagonal()[:-1].max())
    if not df or centred[-1, -1] <= _DEPENDENT * sums.spread[-1, -1]:
        return _Test()
    share = explained / float(centred[-1, -1])
    return _Test(estimate.n * share, chi_square_tail(estimate.n * share, df), share)


def _reset(estimate: Estimate, sums: ResidualSums) -> _Test:
    along, own, targets = np.split(sums.curves, [estimate.rank, estimate.rank + 2], axis=1)
    if not own.diagonal().all():
        return _Test()
    unit = 1 / np.sqrt(own.diagonal())
    explained, df = _explained((own - along @ along.T) * np.outer(unit, unit), targets[:, 0] * unit, 1.0)
    total, df_left = float(sums.powers[2]), estimate.df_resid - df
    if not df or df_left < 1:
        return _Test()
    f = explained / df / (max(total - explained, 1e-16 * total) / df_left)
    return _Test(f, f_tail(f, df, df_left), explained / total)


def _shape(sums: ResidualSums) -> tuple[float, float]:
    _, mean, second, third, fourth = (sums.powers / sums.powers[0]).tolist()
    if (variance := second - mean**2) <= _DEPENDENT * second:
        return math.nan, math.nan
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    return skewness, (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3


def _inflation(estimate: Estimate) -> dict[str, float]:
    estimate.require("diagnostics", "Diagnosis")
    system = estimate.system
    sizes = system.moments.spreads if estimate.design.intercept else system.moments.norms
    inflation = (system.orthonormal.floats() ** 2).sum(axis=0) * sizes**2
    inflation[system.aliased] = np.nan
    return {estimate.design.name_at(k): float(inflation[k]) for k in estimate.design.columns if k}


def _pattern_findings(estimate: Estimate, curve: _Test, spread: _Test, durbin_watson: float) -> Iterator[Finding]:
    if curve.matters:
        yield Finding(
            "curvature",
            f"The residuals bend with the fitted values (RESET explains {curve.share:.0%} of their variance), so the "
            "relation is not linear in these terms: try poly(x, 2), a logarithm or an interaction.",
        )
    if spread.matters:
        remedy = "the standard errors are unreliable: try --errors hc3, weights or the logarithm of the response"
        if estimate.covariance:
            remedy = "the errors in use allow for that, and weights or the logarithm of the response may help"
        yield Finding(
            "unequal_variance",
            f"The residuals' variance changes with the predictors (Breusch–Pagan {spread.statistic:.3g}); {remedy}.",
        )
    correlation = 1 - durbin_watson / 2
    if abs(correlation) > max(_SIZEABLE_CORRELATION, 3.1 / math.sqrt(estimate.n)):
        remedy = "the standard errors are unreliable: try --errors hac for a time series, or cluster for groups"
        if estimate.design.spec.errors.kind in ("hac", "cluster"):
            remedy = "the errors in use allow for that, and a missing trend or group term may explain it"
        yield Finding(
            "autocorrelation",
            f"Neighbouring rows' residuals are correlated (about {correlation:.2f}, Durbin–Watson "
            f"{durbin_watson:.2f}); {remedy}.",
        )


def _shape_findings(p: float, skewness: float, kurtosis: float) -> Iterator[Finding]:
    if p < _UNLIKELY / 4 and (abs(skewness) > _SIZEABLE_SKEW or abs(kurtosis) > _SIZEABLE_KURTOSIS):
        shape = "skewed" if abs(skewness) > _SIZEABLE_SKEW else "heavy-tailed" if kurtosis > 0 else "short-tailed"
        yield Finding(
            "non_normal",
            f"The residuals are {shape}, not normal (skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}), so "
            "prediction intervals are unreliable: look for outliers, or try the logarithm of the response.",
        )


def _column_findings(estimate: Estimate, vif: dict[str, float]) -> Iterator[Finding]:
    """Powers, levels and interactions overlap by construction, which is no cause for advice."""
    design = estimate.design
    uses = Counter(factor for term in design.terms for factor in term.factors)
    bases = Counter(base for base, _ in design.powers.values())
    powers = {position for position, (base, _) in design.powers.items() if bases[base] > 1}
    alone = [term.positions for term in design.terms if all(uses[factor] == 1 for factor in term.factors)]
    plain = [design.name_at(positions[0]) for positions in alone if len(positions) == 1 and positions[0] not in powers]
    if inflated := sorted((name for name in plain if vif[name] > _LARGE_INFLATION), key=lambda name: -vif[name]):
        yield Finding(
            "collinearity",
            f"The other columns nearly determine {printable(listed(inflated))} (variance inflation up to "
            f"{vif[inflated[0]]:,.0f}), so their separate effects are uncertain: drop or combine some, unless you "
            "only need predictions.",
        )


def _row_findings(estimate: Estimate, sums: ResidualSums) -> Iterator[Finding]:
    if sums.fitted_exactly and estimate.df_resid:
        yield Finding(
            "leverage",
            f"The observation on {sums.fitted_exactly} has leverage 1, so one estimate rests on it alone: "
            "merge rare levels, or remove the term that singles it out.",
        )
    for row in sums.influential[:1]:
        if row.cooks > (1.0 if estimate.n < 100 else 0.5):
            yield Finding(
                "influence",
                f"The observation on {printable(row.place)} moves the estimates a long way by itself (Cook's "
                f"distance {row.cooks:.2g}): check it, and compare a fit without it.",
            )
