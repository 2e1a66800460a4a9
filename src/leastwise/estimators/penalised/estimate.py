"""A penalised fit, with the path that led to it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import INFERENCE, Ability, Estimate
from leastwise.estimators.penalised.finish import UNCONFIRMED
from leastwise.estimators.penalised.folds import cluster_notes
from leastwise.estimators.penalised.selection import Curve
from leastwise.estimators.penalised.validation import Validation
from leastwise.estimators.rounding import MOST_DIGITS
from leastwise.support.arrays import Array, Floats, Integers
from leastwise.support.wording import Caution, counted, number

_ENDS = {0.0: "ridge", 1.0: "lasso"}
_RULES = {"min": "by the least held-out error", "1se": "by the one-standard-error rule"}


@dataclass(frozen=True)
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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PenalisedEstimate(Estimate):
    kind = "elastic-net"  # of which the ridge and the lasso are the two ends

    l1_ratio: float
    rule: str | None  # None if alpha was given
    chosen: int  # among the path's penalties
    path: Path
    curve: Curve | None
    term_sizes: float  # the sum of the norms of the equation's terms, in the squares' units

    @property
    def alpha(self) -> float:
        return float(self.path.alphas[self.chosen])

    @property
    def nonzero(self) -> int:
        return int(np.count_nonzero(np.nan_to_num(self.coef[self.path.deviations > 0])))

    @property
    def validation(self) -> Validation | None:
        return Validation(float(self.curve.rmse[self.chosen]), self.curve.folds) if self.curve else None

    @property
    def df_model(self) -> int:
        """Effective: the trace of the hat matrix, to the nearest whole number."""
        return self.n - self.df_resid - self.squares.centred

    @property
    def lacks(self) -> Mapping[Ability, str]:
        reason = "a fit with no penalty, since a penalty biases the estimates. Use --method exact."
        return dict.fromkeys(("moments", "likelihood", *INFERENCE), reason)

    @property
    def method(self) -> str:
        name = _ENDS.get(self.l1_ratio) or f"elastic net, l1 ratio {number(self.l1_ratio)}"
        return f"{name}, α = {number(self.alpha)}"

    @property
    def deviations(self) -> Floats:
        return self.path.deviations

    @property
    def cancellation(self) -> float:
        return self.term_sizes / math.sqrt(self.squares.total)

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        yield from cluster_notes(self.design.spec)
        yield (
            "There are no standard errors, p-values or intervals: the penalty pulls the estimates towards zero"
            f"{' and lets the data choose the terms' if self.l1_ratio else ''}, so the usual ones would mislead."
        )
        if self.rule and self.chosen == len(self.path.alphas) - 1:
            yield "The smallest penalty tried predicts best, so a penalty gains little or nothing on this data."
        elif self.rule and not self.chosen:
            yield "The largest penalty tried was chosen: the predictors do not clearly help on held-out rows."
        if not self.digits:
            yield Caution(UNCONFIRMED)
        elif self.digits < MOST_DIGITS:
            yield f"The columns are so nearly dependent that only {counted(self.digits, 'digit')} can be guaranteed."

    def statistics(self) -> list[tuple[str, str]]:
        lines = [("Penalty", f"{self.method}, {_RULES[self.rule]}" if self.rule else self.method)]
        if self.l1_ratio:
            lines.append(("Slopes kept", f"{self.nonzero:,} of {np.count_nonzero(self.path.deviations):,}"))
        return lines + ([self.validation.line(self.design.spec)] if self.validation else [])

    def record(self) -> dict[str, Any]:
        penalty = {"alpha": self.alpha, "l1_ratio": self.l1_ratio, "nonzero": self.nonzero, "rule": self.rule}
        return {"penalty": penalty} | ({"cv": vars(self.validation)} if self.validation else {})

    def path_table(self) -> dict[str, Array]:
        table: dict[str, Array] = {"alpha": self.path.alphas, "nonzero": self.path.nonzero}
        estimates = np.zeros((len(self.coef), len(self.path.alphas)))
        estimates[self.path.columns] = self.path.estimates.T
        estimates[:, self.chosen] = self.coef
        for name, column in zip(self.design.names, estimates, strict=True):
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
