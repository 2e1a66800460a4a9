"""The rows under the estimates: how each fit was made, and its statistics."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.folds.section import Validation
from leastwise.inference.events.staggered import Events
from leastwise.output.latex import joined
from leastwise.output.side_by_side import Cell, Figure, Row
from leastwise.result import Fit
from leastwise.support.wording import listed, quoted
from leastwise.tabulation.names import Labels
from leastwise.tabulation.response_mean import response_mean
from leastwise.tabulation.rounding import Rounding

# In the order that they are shown. The usual ones appear unasked, if any fit has them.
USUAL = (
    *("method", "instrumented", "weights", "errors", "clusters"),
    *("n", "r2", "r2_within", "first_stage_f", "held_out", "pretrend_p"),
)
_OTHERS = ("mean", "adj_r2", "sigma", "f", "loglik", "aic", "bic", "hansen_p", "sargan_p")

Facts = Iterator[tuple[str, Cell]]  # each with the name of its row; a fit that lacks one gives nothing, or ""


def check_statistics(names: Sequence[str]) -> list[str]:
    for name in names:
        if name not in (known := USUAL + _OTHERS):
            raise LeastwiseError(f"There is no statistic {quoted(name)}. Choose from {listed(known, len(known))}.")
    return list(dict.fromkeys(names))


@dataclass
class Statistics:
    fits: Sequence[Fit]
    data: Sequence[Any]  # for each fit
    labels: Labels
    rounded: Rounding
    _spellings: dict[frozenset[Any], str] = field(default_factory=dict)  # the first that was seen of each set of names

    def rows(self, statistic: str) -> list[Row]:
        facts = [dict(self._facts(statistic, fit, data)) for fit, data in zip(self.fits, self.data, strict=True)]
        names = dict.fromkeys(name for each in facts for name, cell in each.items() if cell)
        return [Row(name, "", [each.get(name, "") for each in facts]) for name in names]

    def usual(self) -> list[str]:
        """Instruments and effects have rows of their own, so they do not call for the method's."""
        estimates = [fit.estimate for fit in self.fits]
        if any("method" in each.settings or "serial noise" in each.design.spec.features() for each in estimates):
            return list(USUAL)
        return [name for name in USUAL if name != "method"]

    def _facts(self, statistic: str, fit: Fit, data: Any) -> Facts:
        estimate, spec = fit.estimate, fit.estimate.design.spec
        match statistic:
            case "method":
                yield "Method", estimate.method
            case "instrumented" if count := spec.formula.instrumented:
                terms = estimate.design.terms[-count:]
                names = (self._spelt(term.factors, self.labels(term.label)) for term in terms)
                yield "Instrumented", joined(names, ", ")
            case "weights" if spec.weights:
                yield "Weights", self.labels(spec.weights)
            case "errors":
                yield "Standard errors", self._errors(fit)
            case "clusters" if (robust := estimate.covariance) and fit.errors == "cluster":
                if len(spec.errors.clusters) == 1:
                    yield "Clusters", Figure(robust.df + 1, f"{robust.df + 1:,}")
            case "n":
                yield "N", Figure(fit.n, f"{fit.n:,}")
            case "mean":
                yield "Mean of response", self.rounded(response_mean(estimate, data))
            case "first_stage_f" if spec.formula.instrumented:
                for stage in fit.first_stage:
                    name = "First-stage F"
                    if len(fit.first_stage) > 1:
                        name = joined([f"{name}, ", self.labels(stage["name"])])
                    yield name, _places(2)(stage["f"]) or "undefined"
            case "held_out" if validation := estimate.section(Validation):
                yield validation.title, self.rounded(validation.rmse) or "undefined"
            case "pretrend_p" if (events := estimate.section(Events)) and events.pretrend.df:
                yield "Earlier periods, p", _p_value(events.pretrend.p) or "undefined"
            case "sigma":
                yield "Residual σ", self.rounded(fit.sigma)
            case _ if statistic in _SCALARS:
                name, rounded = _SCALARS[statistic]
                yield name, rounded(getattr(fit, statistic, math.nan))

    def _errors(self, fit: Fit) -> str:
        estimate, spec = fit.estimate, fit.estimate.design.spec
        if not estimate.offers("errors"):
            return "none"
        if not (robust := estimate.covariance):
            return "classical"
        if not spec.errors.clusters:
            return robust.description
        ways = {frozenset(parts): "^".join(parts) for parts in cluster_parts(spec)}
        names = (self._spelt(parts, self.labels(name)) for parts, name in ways.items())
        text = joined(["by ", self._spelt(frozenset(ways), joined(names, ", "))])
        return text if robust.kind == "cluster" else joined([text, f" ({robust.kind.upper()})"])

    def _spelt(self, parts: frozenset[Any], text: str) -> str:
        return self._spellings.setdefault(parts, text)


def cluster_parts(spec: Spec) -> list[list[str]]:
    return [[part.label for part in spec.parts_of(name)] for name in spec.errors.clusters]


def _places(count: int) -> Callable[[float], Figure | str]:
    return Rounding(None, count)


def _p_value(p: float) -> Figure | str:
    return Figure(p, "<0.001") if p < 0.0005 else _places(3)(p)


_SCALARS = {
    "r2": ("R²", _places(3)),
    "adj_r2": ("Adjusted R²", _places(3)),
    "r2_within": ("Within R²", _places(3)),
    "f": ("F", _places(2)),
    "loglik": ("Log-likelihood", _places(1)),
    "aic": ("AIC", _places(1)),
    "bic": ("BIC", _places(1)),
    "hansen_p": ("Hansen's J, p", _p_value),
    "sargan_p": ("Sargan, p", _p_value),
}
