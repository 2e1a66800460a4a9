"""What an estimator returns. One that differs from least squares subclasses it, and overrides what differs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.linear import linear_predictor
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.notes import alias_notes, dependency_reasons
from leastwise.estimators.rounding import Squares
from leastwise.moments.coordinates import Whitener
from leastwise.moments.estimable import Dependencies
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.wording import counted

# What some estimates do not have.
Ability = Literal[
    "moments",  # of the design's columns and the response, which give the loss at any coefficients
    "errors",  # of the coefficients, and so tests
    "confidence intervals",  # for the mean at a new row
    "prediction intervals",
    "diagnostics",  # those of least squares: leverage, tests of the residuals, the ANOVA table
    "likelihood",
    "r2",
]
INFERENCE: tuple[Ability, ...] = ("errors", "confidence intervals", "prediction intervals", "diagnostics")

_SINGULAR = 1e-12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Estimate:
    """Every field is saved with a model, so a subclass's are plain values, arrays, or dataclasses of those."""

    kind: ClassVar[str]  # its name in the registry and in a saved model
    classes: ClassVar[dict[str, type["Estimate"]]] = {}  # by kind

    design: Design
    coefficients: Floats  # rows that add up, the first being the nearest doubles; NaN where aliased
    digits: int | None  # None where there is no error bound
    squares: Squares
    n: int
    df_resid: int
    log_weights: float
    covariance: Covariance | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the estimator's, where they are not its defaults
    smearing: tuple[float, ...] = ()  # errors to average over, for the mean of a transformed response

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Estimate.classes[cls.kind] = cls

    def __post_init__(self) -> None:
        self.coefficients.flags.writeable = False

    # What an estimator may override

    @property
    def lacks(self) -> Mapping[Ability, str]:
        """What it cannot give, each with the rest of the sentence "A test needs ..."."""
        return {}

    @property
    def system(self) -> System:
        """The moments whose orthonormal basis the inference is done in."""
        raise LeastwiseError(f"This needs {self.lacks['moments']}")

    def scores(self) -> Whitener:
        """Each row's coordinates and residual, whose products make a sandwich's meat."""
        return Whitener(self.system, self.coefficients, self.squares.residual)

    def scored_rows(self, rows: Rows) -> Rows:
        """The rows as `scores` takes them."""
        return rows

    @property
    def df_clustered(self) -> int:
        """Rows less parameters, as the small-sample factor of clustered errors counts them."""
        return self.df_resid

    def predict(self, block: Block) -> Floats:
        """NaN for a row that the fit does not determine."""
        return linear_predictor(self.design, self.coefficients, block)

    def unseen(self, block: Block) -> Mapping[str, Mask]:
        """By grouping, the rows that `predict` would refuse because the fit never saw their group."""
        return {}

    @property
    def method(self) -> str:
        """In a few words, for a table's cell."""
        return self.kind

    @property
    def target(self) -> str:
        """What a fitted value is, of the response."""
        return "mean"

    @property
    def deviations(self) -> Floats | None:
        """The standard deviation of each coefficient's column, if it is known."""
        if not self.offers("moments"):
            return None
        moments, columns = self.system.moments, self.design.columns
        return np.ldexp(moments.spreads[columns] / moments.norms[0], moments.scale[columns] - moments.scale[0])

    @property
    def cancellation(self) -> float:
        """How many times larger the equation's terms are than the spread of the response, which is not constant."""
        if not self.offers("moments"):
            return 1.0
        return float(abs(self.system.fitted.values[0]) @ self.system.moments.norms) / math.sqrt(self.squares.total)

    def least_squares(self) -> "Estimate | None":
        """The plain fit of the same model, if plots should draw it beside this one."""
        return None

    def alias_reasons(self, positions: Integers) -> list[str]:
        return ["it is constant"] * len(positions)

    def notes(self) -> Iterator[str]:
        yield from alias_notes(self.design, self.design.columns[np.isnan(self.coef)], self.alias_reasons)
        if self.offers("errors") and not self.df_resid:
            yield f"With {counted(self.n, 'row')}, no degrees of freedom are left, so errors and tests are undefined."
        elif not self.squares.total:
            yield "The response is constant, so R² and the tests are undefined."
        elif self.squares.perfect:
            yield "The fit is perfect, to the rounding of the data, so the tests and the likelihood are undefined."
        if not self.squares.centred and self.offers("r2"):
            yield "With no intercept, R² is uncentred: it compares the fit with zero, not with the mean."

    def statistics(self) -> list[tuple[str, str]]:
        """Further lines for the summary."""
        return []

    def record(self) -> dict[str, Any]:
        """Further keys for the JSON, which are attributes of the fit too."""
        return {}

    # What follows from those

    def offers(self, ability: Ability) -> bool:
        return ability not in self.lacks

    def require(self, ability: Ability, purpose: str) -> None:
        if reason := self.lacks.get(ability):
            raise LeastwiseError(f"{purpose} needs {reason}")

    @property
    def coef(self) -> Floats:
        return self.coefficients[0]

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.coef)))

    @property
    def df_model(self) -> int:
        return self.rank - self.squares.centred

    @property
    def df_tests(self) -> int:
        return self.covariance.df if self.covariance else self.df_resid

    @property
    def scaled_variance(self) -> float:
        return self.squares.residual / self.df_resid if self.df_resid else math.nan

    @property
    def is_testable(self) -> bool:
        """With no noise to measure an effect against, a test has no answer."""
        return self.offers("errors") and self.df_resid > 0 and not self.squares.perfect

    def unscaled(self, value: float, times: int = 1) -> float:
        """From the squares' units to the response's, or with `times` 2 to their square."""
        with np.errstate(over="ignore"):
            return float(np.ldexp(value, times * self.squares.power))

    def variances(self, coordinates: Floats) -> Floats:
        """In the squares' units, of the combinations of estimates whose coordinates are the columns given."""
        classical = (coordinates**2).sum(axis=0) * self.scaled_variance
        return self.covariance.variances(coordinates, classical) if self.covariance else classical

    def wald(self, directions: Floats, values: Floats) -> float:
        """F for the hypothesis that orthonormal combinations of the coordinates, found to be `values`, are zero."""
        if not self.is_testable or not len(values):
            return math.nan
        if not self.covariance:
            return float(values @ values) / len(values) / self.scaled_variance
        variances, axes = np.linalg.eigh(directions @ self.covariance.matrix @ directions.T)
        if variances[0] <= _SINGULAR * variances[-1] or np.isnan(self.variances(directions.T @ axes)).any():
            return math.nan
        return float(((values @ axes) ** 2 / variances).mean())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SolvedEstimate(Estimate):
    """One that keeps the moments that it was solved from."""

    solved: System

    @classmethod
    def of(cls, system: System, **fields: Any) -> Self:
        moments = system.moments
        return cls(design=system.design, solved=system, n=moments.rows, log_weights=moments.log_weights, **fields)

    @property
    def system(self) -> System:
        return self.solved

    def predict(self, block: Block) -> Floats:
        predictions = super().predict(block)
        if np.isnan(self.coef).any():
            for chunk in self.design.chunks(block):
                predictions[chunk.rows][self._dependencies.broken(chunk)] = np.nan
        return predictions

    def alias_reasons(self, positions: Integers) -> list[str]:
        return dependency_reasons(self.system, positions)

    @cached_property
    def _dependencies(self) -> Dependencies:
        return Dependencies(self.system)
