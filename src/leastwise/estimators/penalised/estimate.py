"""A penalised fit, with the path that led to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import INFERENCE, Ability, Estimate, Section
from leastwise.estimators.penalised.finish import UNCONFIRMED
from leastwise.estimators.penalised.selection import Curve
from leastwise.estimators.rounding import MOST_DIGITS
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import Caution, counted, number, printable

_ENDS = {0.0: "ridge", 1.0: "lasso"}
_RULES = {"min": "by the least held-out error", "1se": "by the one-standard-error rule"}


@frozen
class Path:
    alphas: Floats  # falling
    columns: Integers  # of the coefficients, those that are not zero throughout
    estimates: Floats  # alphas × columns
    deviations: Floats  # the standard deviation of every coefficient's column

    @classmethod
    def of(cls, alphas: Floats, estimates: Floats, deviations: Floats) -> "Path":
        columns = np.flatnonzero(estimates.any(axis=0))
        return cls(alphas, columns, estimates[:, columns], deviations)

    @property
    def nonzero(self) -> Integers:
        """How many slopes each penalty leaves."""
        return np.count_nonzero(self.estimates[:, self.deviations[self.columns] > 0], axis=1)


@dataclass(frozen=True, kw_only=True)
class Penalty(Section):
    kind = "penalty"

    l1_ratio: float
    rule: str | None  # None if alpha was given
    chosen: int  # among the path's penalties
    path: Path
    curve: Curve | None
    term_sizes: float  # the sum of the norms of the equation's terms, in the squares' units

    @property
    def alpha(self) -> float:
        return float(self.path.alphas[self.chosen])

    def nonzero(self, estimate: Estimate) -> int:
        return int(np.count_nonzero(np.nan_to_num(estimate.coef[self.path.deviations > 0])))

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        reason = "a fit with no penalty, since a penalty biases the estimates. Use --method exact."
        return dict.fromkeys(("moments", "likelihood", *INFERENCE), reason)

    @property
    def label(self) -> str:
        name = _ENDS.get(self.l1_ratio) or f"elastic net, l1 ratio {number(self.l1_ratio)}"
        return f"{name}, α = {number(self.alpha)}"

    @property
    def selects_terms(self) -> bool:
        return True

    @property
    def deviations(self) -> Floats:
        return self.path.deviations

    @property
    def size_of_terms(self) -> float:
        return self.term_sizes

    def notes(self, estimate: Estimate) -> Iterator[str]:
        yield (
            "There are no standard errors, p-values or confidence intervals: the penalty pulls the estimates towards "
            f"zero{' and lets the data choose the terms' if self.l1_ratio else ''}, so the usual ones would mislead."
        )
        if self.rule and self.chosen == len(self.path.alphas) - 1:
            yield "The smallest penalty tried predicts best, so a penalty gains little or nothing on this data."
        elif self.rule and not self.chosen:
            yield "The largest penalty tried was chosen: the predictors do not clearly help on held-out rows."
        if (digits := estimate.digits) == 0:
            yield Caution(UNCONFIRMED)
        elif digits and digits < MOST_DIGITS:
            yield f"The columns are so nearly dependent that only {counted(digits, 'digit')} can be guaranteed."

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        lines = [("Penalty", f"{self.label}, {_RULES[self.rule]}" if self.rule else self.label)]
        if free := estimate.settings.get("free"):
            lines.append(("Not penalised", printable(", ".join(free))))
        if self.l1_ratio:
            lines.append(("Slopes kept", f"{self.nonzero(estimate):,} of {np.count_nonzero(self.path.deviations):,}"))
        return lines

    def record(self, estimate: Estimate) -> dict[str, Any]:
        nonzero = self.nonzero(estimate)
        return {"penalty": {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "nonzero": nonzero, "rule": self.rule}}

    def path_table(self, estimate: Estimate) -> dict[str, Array]:
        table: dict[str, Array] = {"alpha": self.path.alphas, "nonzero": self.path.nonzero}
        estimates = np.zeros((len(estimate.coef), len(self.path.alphas)))
        estimates[self.path.columns] = self.path.estimates.T
        estimates[:, self.chosen] = estimate.coef
        for name, column in zip(estimate.design.names, estimates, strict=True):
            while name in table:
                name += "_"
            table[name] = column
        return table

    def curve_table(self) -> dict[str, Array]:
        if not (curve := self.curve):
            raise LeastwiseError("This fit was not cross-validated. Give folds, or leave out alpha.")
        return {
            "alpha": self.path.alphas,
            "nonzero": self.path.nonzero,
            "rmse": curve.rmse,
            "low": curve.low,
            "high": curve.high,
            "chosen": np.arange(len(curve.rmse)) == self.chosen,
        }


def penalty_of(estimate: Estimate) -> Penalty:
    if not (penalty := estimate.section(Penalty)):
        raise LeastwiseError("Only a penalised fit has a path and a curve. Use method=lw.Lasso() or the like.")
    return penalty
