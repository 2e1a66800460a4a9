"""What the diagnostics mean, in plain words.

A finding needs both a small p and a sizeable effect: on millions of rows every test rejects. The levels are shared out
so that fewer than 1 clean table in 20 has any finding; benchmarks/findings.py measures that, and their power.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from leastwise.design.formula.expressions import spelt
from leastwise.estimators.estimate import Estimate
from leastwise.inference.neighbours import Pairs
from leastwise.inference.residual_sums import ResidualSums
from leastwise.support.distributions import f_tail
from leastwise.support.wording import counted, listed, printable

_UNLIKELY = 0.01
_VERY_UNLIKELY = 0.002
_SIZEABLE_SHARE = 0.01
_SIZEABLE_CORRELATION = 0.1
_SIZEABLE_SKEW, _SIZEABLE_KURTOSIS = 0.5, 1.0
_LARGE_INFLATION = 10
_FEWEST_SPARE_ROWS = 3


@dataclass(frozen=True)
class Finding:
    """Something that contradicts the model's assumptions, with what to try.

    `kind` is curvature, outlier, unequal_variance, autocorrelation, non_normal, collinearity, influence, leverage
    or too_few_rows.
    """

    kind: str
    sentence: str

    def __str__(self) -> str:
        return self.sentence


class Test(NamedTuple):
    statistic: float = math.nan
    p: float = math.nan
    share: float = math.nan  # of the variation that the tested pattern explains

    def matters(self, level: float) -> bool:
        return self.p < level and self.share > _SIZEABLE_SHARE


class Evidence(NamedTuple):
    bend: Test = Test()  # the square of the fitted values
    bend_without_outlier: Test = Test()
    reset: Test = Test()  # their square and cube
    outlier: Test = Test()
    outlier_given_bend: Test = Test()
    spread: Test = Test()
    normality: Test = Test()
    skewness: float = math.nan
    kurtosis: float = math.nan
    durbin_watson: float = math.nan
    correlation: float = math.nan  # of neighbours
    pairs: Pairs = Pairs(0, 0, 0, 0)


def findings(estimate: Estimate, evidence: Evidence, sums: ResidualSums, vif: dict[str, float]) -> Iterator[Finding]:
    if 0 < estimate.df_resid < _FEWEST_SPARE_ROWS:
        yield Finding(
            "too_few_rows",
            f"With {counted(estimate.df_resid, 'row')} more than the model has coefficients, there are too few rows "
            "to check its assumptions.",
        )
    is_curved, has_outlier = _curved_or_outlying(evidence)
    curve = max(evidence.bend.share, evidence.reset.share) if is_curved else 0.0
    if is_curved:
        yield Finding(
            "curvature",
            f"The residuals curve with the fitted values (that explains {curve:.0%} of their variance), so the "
            "relation is not linear in these terms: try poly(x, 2), ns(x, df=3), a logarithm or an interaction.",
        )
    if has_outlier:
        yield Finding(
            "outlier",
            f"The observation on {printable(sums.extreme.place)} is an outlier, "
            f"{math.sqrt(evidence.outlier.statistic):.3g} standard deviations from where the other rows put it: check "
            "it, or fit with --method huber or --method quantile, which resist such rows.",
        )
    yield from _spread(estimate, evidence.spread)
    yield from _neighbours(estimate, evidence, curve)
    yield from _shape(estimate, evidence)
    yield from _columns(estimate, vif)
    yield from _rows(estimate, sums, is_curved)


def _curved_or_outlying(evidence: Evidence) -> tuple[bool, bool]:
    """Either can pass for the other, so where both show, each must hold up once the other is allowed for."""
    is_curved = evidence.bend.matters(_UNLIKELY) or evidence.reset.matters(_VERY_UNLIKELY)
    has_outlier = evidence.outlier.p < _UNLIKELY
    if not (is_curved and has_outlier):
        return is_curved, has_outlier
    twists = evidence.reset.share - evidence.bend.share > evidence.outlier.share
    both = evidence.bend_without_outlier.p < _UNLIKELY or twists, evidence.outlier_given_bend.p < _UNLIKELY
    curve_explains_more = evidence.bend.share > evidence.outlier.share
    return both if any(both) else (curve_explains_more, not curve_explains_more)


def _or_logarithm(estimate: Estimate) -> str:
    is_logged = "log" in spelt(estimate.design.formula.response.expression).rpartition("(")[0]
    return "" if is_logged else " or the logarithm of the response"


def _spread(estimate: Estimate, spread: Test) -> Iterator[Finding]:
    if spread.matters(2 * _VERY_UNLIKELY):
        remedy = f"the standard errors are unreliable: use --errors hc3, or try weights{_or_logarithm(estimate)}"
        if estimate.covariance:
            remedy = f"the errors in use allow for that, and weights{_or_logarithm(estimate)} may help"
        yield Finding(
            "unequal_variance",
            f"The residuals' variance changes with the predictors (Breusch–Pagan {spread.statistic:.3g}); {remedy}.",
        )


def _neighbours(estimate: Estimate, evidence: Evidence, curve: float) -> Iterator[Finding]:
    """`curve` is the share that curvature explains, which in sorted rows makes neighbours alike by as much."""
    spec, correlation, pairs = estimate.design.spec, evidence.correlation, evidence.pairs
    errors, by_chance = spec.errors, 3.1 / math.sqrt(pairs.number + 1)
    if abs(correlation) > max(_SIZEABLE_CORRELATION, by_chance) and not 0 < correlation < 1.2 * curve:
        remedy = "the standard errors are unreliable: try --errors hac for a time series, or cluster for groups"
        if errors.kind in ("hac", "driscoll-kraay") or 2 * pairs.same_cluster > pairs.number:
            remedy = "the errors in use allow for that, and a missing trend or group term may explain it"
        elif errors.clusters:
            remedy = "they are in different clusters, so the errors in use do not allow for that: try --errors hac"
        order = f" in the order of {spec.time}" * bool(spec.time) + f" within each {spec.unit}" * bool(spec.unit)
        yield Finding(
            "autocorrelation",
            f"Neighbouring rows' residuals are correlated{printable(order)} (about {correlation:.2f}, Durbin–Watson "
            f"{evidence.durbin_watson:.2f}); {remedy}.",
        )


def _shape(estimate: Estimate, evidence: Evidence) -> Iterator[Finding]:
    skewness, kurtosis = evidence.skewness, evidence.kurtosis
    is_skewed = abs(skewness) > _SIZEABLE_SKEW
    if evidence.normality.p < _VERY_UNLIKELY / 4 and (is_skewed or abs(kurtosis) > _SIZEABLE_KURTOSIS):
        shape = "skewed" if is_skewed else "heavy-tailed" if kurtosis > 0 else "short-tailed"
        remedy = f"try --method quantile or --method huber{_or_logarithm(estimate) * (skewness > _SIZEABLE_SKEW)}"
        remedy = remedy if is_skewed or kurtosis > 0 else "look for a grouping that the model lacks"
        yield Finding(
            "non_normal",
            f"The residuals are {shape}, not normal (skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}), so "
            f"prediction intervals are unreliable: {remedy}.",
        )


def _columns(estimate: Estimate, vif: dict[str, float]) -> Iterator[Finding]:
    """Powers, levels and interactions overlap by construction, which is no cause for advice."""
    design = estimate.design
    uses = Counter(factor for term in design.terms for factor in term.factors)
    bases = Counter(base for base, _ in design.powers.values())
    powers = {position for position, (base, _) in design.powers.items() if bases[base] > 1}
    uncrossed = [term.positions for term in design.terms if all(uses[factor] == 1 for factor in term.factors)]
    plain = [design.name_at(each[0]) for each in uncrossed if len(each) == 1 and each[0] not in powers]
    inflated = sorted((name for name in plain if vif[name] > _LARGE_INFLATION), key=lambda name: -vif[name])
    others = estimate.df_model - 1
    spare = estimate.df_resid + 1
    # In a few rows, unrelated columns line up by chance.
    if inflated and others and f_tail((vif[inflated[0]] - 1) * spare / others, others, spare) < _VERY_UNLIKELY:
        yield Finding(
            "collinearity",
            f"The other columns nearly determine {printable(listed(inflated))} (variance inflation up to "
            f"{vif[inflated[0]]:,.0f}), so their separate effects are uncertain: drop or combine some, unless you "
            "only need predictions.",
        )


def _rows(estimate: Estimate, sums: ResidualSums, is_curved: bool) -> Iterator[Finding]:
    if sums.fitted_exactly and estimate.df_resid:
        yield Finding(
            "leverage",
            f"The observation on {sums.fitted_exactly} has leverage 1, so one estimate rests on it alone: "
            "merge rare levels, or remove the term that singles it out.",
        )
    if not sums.influential or (row := sums.influential[0]).cooks <= (1.0 if estimate.n < 100 else 0.5):
        return
    # In a few rows some distance is always large, so the row must also be far out in its predictors or its residual.
    n, df, slopes = estimate.n, estimate.df_resid, estimate.df_model
    remote = f_tail(df * (row.leverage - 1 / n) / (slopes or math.nan) / (1 - row.leverage), slopes, df)
    square = row.standardised**2
    misfit = 1 if is_curved else f_tail(square * (df - 1) / max(df - square, 1e-16), 1, df - 1)
    if n * remote < 2 * _VERY_UNLIKELY or n * misfit < _UNLIKELY:
        yield Finding(
            "influence",
            f"The observation on {printable(row.place)} moves the estimates a long way by itself (Cook's "
            f"distance {row.cooks:.2g}): check it, and compare a fit without it.",
        )
