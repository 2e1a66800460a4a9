"""What a solver returns: the coefficients, and a section for each stage that has more to say."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np

from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.linear import linear_predictor
from leastwise.errors import LeastwiseError
from leastwise.estimators.covariance import Covariance
from leastwise.estimators.degrees import EffectiveDegrees, unit_columns
from leastwise.estimators.notes import alias_notes, dependency_reasons
from leastwise.estimators.rounding import Squares
from leastwise.moments.coordinates import Scores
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

FULL_LEVERAGE = 1 - 1e-11  # a row above it is fitted exactly, whatever its response

_SINGULAR = 1e-12


class Section:
    """One stage's part of an estimate. A subclass is a dataclass, and overrides what it has to say.

    Its fields are saved with a model, so they are plain values, arrays, or dataclasses of those.
    """

    kind: ClassVar[str]  # its name in a saved model
    classes: ClassVar[dict[str, type["Section"]]] = {}  # by kind

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            Section.classes[cls.kind] = cls

    def lacks(self, estimate: "Estimate") -> Mapping[Ability, str]:
        """What the estimate cannot give, each with the rest of the sentence "A test needs ..."."""
        return {}

    def notes(self, estimate: "Estimate") -> Iterator[str]:
        return iter(())

    def statistics(self, estimate: "Estimate") -> list[tuple[str, str]]:
        """Further lines for the summary."""
        return []

    def record(self, estimate: "Estimate") -> dict[str, Any]:
        """Further keys for the JSON."""
        return {}

    def predict(self, estimate: "Estimate", block: Block, predictions: Floats) -> Floats:
        """With this stage's share added, and NaN for a row that it leaves undetermined."""
        return predictions

    def unseen(self, block: Block) -> Mapping[str, Mask]:
        """By grouping, the rows that `predict` would refuse because the fit never saw their group."""
        return {}

    def left_out(self, block: Block) -> Mask | None:
        """Of the usable rows that the fit was given, any that this stage did not use."""
        return None

    def alias_reasons(self, estimate: "Estimate", positions: Integers, reasons: list[str]) -> list[str]:
        return reasons

    def noise_variance(self, estimate: "Estimate") -> float | None:
        """In the squares' units, if it is not the mean squared residual."""
        return None

    @property
    def label(self) -> str | None:
        """The method, in a few words for a table's cell."""
        return None

    @property
    def target(self) -> str | None:
        """What a fitted value is, if it is not the response's mean."""
        return None

    @property
    def df_absorbed(self) -> int:
        """Parameters that were fitted, and are not among the coefficients."""
        return 0

    @property
    def df_nested(self) -> int:
        """Those of them that lie within clusters."""
        return 0

    @property
    def selects_terms(self) -> bool:
        """Whether a coefficient of zero means that its term was left out."""
        return False

    @property
    def deviations(self) -> Floats | None:
        """The standard deviation of each coefficient's column, for an estimate that keeps no moments."""
        return None

    @property
    def size_of_terms(self) -> float | None:
        """Likewise, the sum of the norms of the equation's terms, in the squares' units."""
        return None


SomeSection = TypeVar("SomeSection", bound=Section)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Estimate:
    design: Design
    coefficients: Floats  # rows that add up, the first being the nearest doubles; NaN where aliased
    digits: int | None  # None where there is no error bound
    squares: Squares
    n: int
    df_resid: int
    log_weights: float
    solved: System | None = None  # the moments that it was solved from, if it keeps them
    sections: tuple[Section, ...] = ()  # the solver's first
    covariance: Covariance | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # the estimator's keywords, where they are not the defaults
    smearing: tuple[float, ...] = ()  # errors to average over, for the mean of a transformed response
    own_scores: Scores | None = field(default=None, metadata={"saved": False})  # where least squares' would be wrong

    def __post_init__(self) -> None:
        self.coefficients.flags.writeable = False

    @classmethod
    def of(cls, system: System, **fields: Any) -> Self:
        moments = system.moments
        return cls(design=system.design, solved=system, n=moments.rows, log_weights=moments.log_weights, **fields)

    def with_section(self, section: Section, **changes: Any) -> Self:
        return replace(self, sections=(*self.sections, section), **changes)

    def section(self, cls: type[SomeSection]) -> SomeSection | None:
        return next((each for each in self.sections if isinstance(each, cls)), None)

    # What its sections say together

    @cached_property
    def lacks(self) -> Mapping[Ability, str]:
        """With the earliest stage's reason."""
        return {ability: reason for each in reversed(self.sections) for ability, reason in each.lacks(self).items()}

    def offers(self, ability: Ability) -> bool:
        return ability not in self.lacks

    def require(self, ability: Ability, purpose: str) -> None:
        if reason := self.lacks.get(ability):
            raise LeastwiseError(f"{purpose} needs {reason}")

    def notes(self) -> Iterator[str]:
        yield from alias_notes(self.design, self.design.columns[np.isnan(self.coef)], self._alias_reasons)
        if self.offers("errors") and not self.df_resid:
            yield f"With {counted(self.n, 'row')}, no degrees of freedom are left, so errors and tests are undefined."
        elif not self.squares.total:
            yield "The response is constant, so R² and the tests are undefined."
        elif self.squares.perfect:
            yield "The fit is perfect, to the rounding of the data, so the tests and the likelihood are undefined."
        if not self.squares.centred and self.offers("r2"):
            yield "With no intercept, R² is uncentred: it compares the fit with zero, not with the mean."
        for each in self.sections:
            yield from each.notes(self)

    def _alias_reasons(self, positions: Integers) -> list[str]:
        reasons = dependency_reasons(self.solved, positions) if self.solved else ["it is constant"] * len(positions)
        for each in self.sections:
            reasons = each.alias_reasons(self, positions, reasons)
        return reasons

    def statistics(self) -> list[tuple[str, str]]:
        return [line for each in self.sections for line in each.statistics(self)]

    def record(self) -> dict[str, Any]:
        return {key: value for each in self.sections for key, value in each.record(self).items()}

    def predict(self, block: Block) -> Floats:
        """NaN for a row that the fit does not determine."""
        predictions = linear_predictor(self.design, self.coefficients, block)
        if self.solved and not self.df_absorbed and np.isnan(self.coef).any():  # effects have their own dependencies
            for chunk in self.design.chunks(block):
                predictions[chunk.rows][self._dependencies.broken(chunk)] = np.nan
        for each in self.sections:
            predictions = each.predict(self, block, predictions)
        return predictions

    def was_fitted(self, block: Block) -> Mask:
        """For the usable rows that the fit was given."""
        masks = [*self.unseen(block).values(), *(each.left_out(block) for each in self.sections)]
        return ~np.logical_or.reduce([np.zeros(len(block), bool), *(mask for mask in masks if mask is not None)])

    def residuals(self, block: Block) -> Floats:
        """Observed less fitted. They are not taken from `predict`, whose rounding a large response would magnify."""
        excess = linear_predictor(self.design, self.coefficients, block, less_response=True)
        for each in self.sections:
            excess = each.predict(self, block, excess)
        return 0.0 - excess

    @cached_property
    def _dependencies(self) -> Dependencies:
        return Dependencies(self.system)

    def unseen(self, block: Block) -> Mapping[str, Mask]:
        return {name: rows for each in self.sections for name, rows in each.unseen(block).items()}

    @property
    def method(self) -> str:
        labels = (each.label for each in reversed(self.sections) if each.label)
        return next(labels, self.settings.get("method", "least squares"))

    @property
    def target(self) -> str:
        return next((each.target for each in self.sections if each.target), "mean")

    @property
    def selects_terms(self) -> bool:
        return any(each.selects_terms for each in self.sections)

    @property
    def deviations(self) -> Floats | None:
        """The standard deviation of each coefficient's column, if it is known."""
        if not self.offers("moments"):
            return next((each.deviations for each in self.sections if each.deviations is not None), None)
        moments, columns = self.system.moments, self.design.columns
        return np.ldexp(moments.spreads[columns] / moments.norms[0], moments.scale[columns] - moments.scale[0])

    @property
    def cancellation(self) -> float:
        """How many times larger the equation's terms are than the spread of the response, which is not constant."""
        if self.offers("moments"):
            size = float(abs(self.system.fitted.values[0]) @ self.system.moments.norms)
        else:
            size = sum(each.size_of_terms or 0.0 for each in self.sections)
        return size / math.sqrt(self.squares.total)

    # Counts

    @property
    def coef(self) -> Floats:
        return self.coefficients[0]

    @property
    def rank(self) -> int:
        count = int(np.count_nonzero(~np.isnan(self.coef)))
        # An unfinished descent has a value for aliased columns too.
        return min(count, self.n - self.df_resid) if self.solved else count

    @property
    def df_absorbed(self) -> int:
        return sum(each.df_absorbed for each in self.sections)

    @property
    def df_model(self) -> int:
        """A penalty leaves fewer than there are coefficients."""
        used = min(self.rank + self.df_absorbed, self.n - self.df_resid)
        return max(used - (self.df_absorbed or self.squares.centred), 0)

    @property
    def df_clustered(self) -> int:
        """Rows less parameters, as the small-sample factor of clustered errors counts them."""
        return self.df_resid + sum(each.df_nested for each in self.sections)

    @property
    def df_tests(self) -> float:
        return self.covariance.df if self.covariance else self.df_resid

    # Sampling error

    @property
    def system(self) -> System:
        """The moments whose orthonormal basis the inference is done in."""
        if not self.solved:
            raise LeastwiseError(f"This needs {self.lacks['moments']}")
        return self.solved

    def scores(self) -> Scores:
        """Each row's coordinates and residual, whose products make a sandwich's meat."""
        return self.own_scores or Scores(self.system, self.coefficients, self.squares.residual)

    @cached_property
    def scaled_variance(self) -> float:
        if not self.df_resid:
            return math.nan
        own = (variance for each in self.sections if (variance := each.noise_variance(self)) is not None)
        return next(own, self.squares.residual / self.df_resid)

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

    @property
    def effective(self) -> EffectiveDegrees | None:
        """Where each combination has degrees of freedom of its own."""
        return self.covariance.effective if self.covariance else None

    @cached_property
    def term_directions(self) -> Floats:
        """The coordinates of the estimates that are not aliased, as unit columns."""
        return unit_columns(self.system.loadings[:, self.design.columns[~np.isnan(self.coef)]])

    @cached_property
    def _to_terms(self) -> Floats:
        return np.asarray(np.linalg.inv(self.term_directions), float)

    def degrees(self, coordinates: Floats) -> Floats:
        """The degrees of freedom of each of those variances; NaN for one that rests on a single cluster."""
        if not (self.covariance and (effective := self.effective)):
            return np.full(coordinates.shape[1], float(self.df_tests))
        directions = unit_columns(coordinates)
        if effective.ways:
            return effective.along(directions, self.covariance.kind, self.df_tests)
        return effective.where_seen(effective.mixed(self._to_terms @ directions), directions)

    def term_degrees(self) -> Floats:
        """Those of the estimates that are not aliased."""
        if (effective := self.effective) and effective.of_terms is not None:
            return effective.where_seen(effective.of_terms, self.term_directions)
        return self.degrees(self.term_directions)

    def joint_degrees(self, directions: Floats) -> float:
        """Those of the denominator of `wald`: the harmonic mean over its uncorrelated combinations."""
        if not (self.covariance and self.effective and len(directions)):
            return self.df_tests
        axes = np.linalg.eigh(directions @ self.covariance.matrix @ directions.T)[1]
        return float(1 / np.mean(1 / self.degrees(directions.T @ axes)))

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
