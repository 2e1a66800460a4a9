"""The one description of a model: all that the user asked for, but for the data and the estimator."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from leastwise.design.filling import MEAN_LEVEL, Filling
from leastwise.design.formula.arithmetic import parse_expression
from leastwise.design.formula.expressions import Expression, Name, names_in
from leastwise.design.formula.parser import parse_groups
from leastwise.design.formula.syntax import Factor
from leastwise.design.formula.terms import Formula
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.checks import check_level, check_whole
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, quoted

ERROR_KINDS = ("classical", "hc0", "hc1", "hc2", "hc3", "cluster", "cr2", "cr3", "hac", "driscoll-kraay")
NOISE_KINDS = ("independent", "ar1", "serial")
CLUSTERED = ("cluster", "cr2", "cr3")

# What only some estimators can do.
Feature = Literal["robust errors", "absorbed effects", "instruments", "folds", "serial noise"]


@frozen
class Errors:
    """The standard errors asked for."""

    kind: str = "classical"
    clusters: tuple[str, ...] = ()
    lags: int | None = None

    @classmethod
    def of(cls, kind: str | None, clusters: tuple[str, ...], lags: int | None) -> "Errors":
        if kind is None:
            kind = "cluster" if clusters else "classical" if lags is None else "hac"
        if (kind := str(kind).lower()) not in ERROR_KINDS:
            raise LeastwiseError(f"Errors can be {listed(ERROR_KINDS)}, not {quoted(kind)}.")
        if (kind in CLUSTERED) != bool(clusters):
            raise LeastwiseError(
                "--errors cluster, cr2 or cr3 and --cluster COLUMN go together (errors= and cluster= in Python)."
            )
        if lags is not None and kind not in ("hac", "driscoll-kraay"):
            raise LeastwiseError(
                "Lags are for Newey–West and Driscoll–Kraay errors. Add --errors hac or driscoll-kraay, or drop --lags."
            )
        check_whole("number of lags", lags, 0)
        if (lags or 0) > limits.LAGS:
            raise LeastwiseError(f"The limit is {limits.LAGS:,} lags. Use fewer.")
        return cls(kind, clusters, None if lags is None else int(lags))


@dataclass(frozen=True)
class Spec:
    """Fields besides the formula are plain values, and are saved with a model as they are."""

    formula: Formula
    weights: str | None = None
    errors: Errors = field(default_factory=Errors)
    level: float = 0.95
    df: str = "effective"  # or "conventional": the degrees of freedom of tests with robust errors
    bootstrap: int | None = None  # how many draws of the wild cluster bootstrap
    where: str | None = None  # the condition that a row must meet
    time: str | None = None  # the column that orders the rows
    unit: str | None = None  # and the one that tells whose series a row belongs to
    noise: str | None = None  # one of NOISE_KINDS; by default independent in the fit, and serial in a forecast
    by: tuple[str, ...] = ()  # a fit for each combination of these columns
    folds: int | str | None = None  # how many, or the column that labels them
    seed: int | None = None
    smearing: bool = False  # keep what the mean of a transformed response needs
    fill: bool = False  # the predictors' gaps
    pool: int | None = None  # the levels with fewer rows than this
    # What the data settled
    weights_are_a_column: bool = True  # and not an expression
    knows_pi: bool = True  # false if a column has that name
    derived: tuple[str, ...] = ()  # the effects and clusters that are worked out, since no column has their name
    step: int | None = None  # of a time that counts in whole numbers
    # None while these two are unsettled. Models saved without them have the defaults.
    unit_step: float | None = 0.0  # of a panel's dates; with 0, they step to the previous one in the table
    unit_spans_groups: bool | None = False  # so that a lag may come from another group
    learned: dict[str, tuple[float, ...]] = field(default_factory=dict)  # knots and the like, by term
    filling: Filling | None = None  # with `fill` or `pool`
    value_labels: dict[str, dict[str, float]] = field(default_factory=dict)  # the codes that conditions compare

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", check_level(self.level))
        check_whole("seed", self.seed, 0)
        if self.df not in ("effective", "conventional"):
            raise LeastwiseError(f"df must be 'effective' or 'conventional', not {quoted(self.df)}.")
        if self.noise not in (None, *NOISE_KINDS):
            raise LeastwiseError(f"The noise can be {listed(NOISE_KINDS)}, not {quoted(self.noise)}.")
        check_whole("number of rows for pool", self.pool, 1)
        object.__setattr__(self, "pool", self.pool and int(self.pool))
        check_whole("number of bootstrap draws", self.bootstrap, 1)
        object.__setattr__(self, "bootstrap", self.bootstrap and int(self.bootstrap))
        if not isinstance(self.folds, str):
            check_whole("number of folds", self.folds, 2)
            object.__setattr__(self, "folds", self.folds and int(self.folds))
        object.__setattr__(self, "seed", None if self.seed is None else int(self.seed))

    @property
    def groupings(self) -> tuple[str, ...]:
        """The columns that sort rows into groups, for whatever purpose."""
        folds = [self.folds] if isinstance(self.folds, str) else []
        stored = (part.label for name in self.panel_hints for part in self.parts_of(name) if part.is_stored)
        return tuple(dict.fromkeys([*stored, *self.units, *folds]))

    @cached_property
    def derivations(self) -> dict[str, tuple[Factor, ...]]:
        """For each effect or cluster that is worked out, the factors whose combinations are its groups."""
        effects = {factor.label: (factor,) for factor in self.formula.derived_effects}
        names = (name for name in self.panel_hints if name in self.derived)
        return {name: effects.get(name) or parse_groups(name, self.knows_pi) for name in names}

    def parts_of(self, grouping: str) -> tuple[Factor, ...]:
        return self.derivations.get(grouping) or (Factor(grouping, Name(grouping)),)

    @property
    def grouping_expressions(self) -> list[Expression]:
        return [part.expression for parts in self.derivations.values() for part in parts if not part.is_stored]

    @property
    def grouping_inputs(self) -> list[str]:
        """The columns that those expressions use."""
        return [name for expression in self.grouping_expressions for name in names_in(expression)]

    @property
    def units(self) -> tuple[str, ...]:
        """The columns that tell one time series from another."""
        return tuple(dict.fromkeys([*self.by, *filter(None, [self.unit])]))

    @property
    def panel_hints(self) -> tuple[str, ...]:
        """The columns of effects and clusters, which suggest that the rows are several series."""
        absorbed = (name for effect in self.formula.absorbed for name in effect)
        return tuple(dict.fromkeys([*absorbed, *self.errors.clusters]))

    @property
    def lag_units(self) -> tuple[str, ...]:
        """The columns that a row shares with the one that gives its lag."""
        return (self.unit,) if self.unit and self.unit_spans_groups else self.units

    @cached_property
    def condition(self) -> Expression | None:
        return None if self.where is None else parse_expression(self.where, "filter", self.knows_pi)

    @cached_property
    def weighting(self) -> Expression | None:
        if self.weights is None:
            return None
        return (
            Name(self.weights) if self.weights_are_a_column else parse_expression(self.weights, "weight", self.knows_pi)
        )

    def levels_taken(self, fitted: Sequence[str]) -> set[str]:
        """Those that a block of new rows may have."""
        return {*fitted, MEAN_LEVEL} if self.filling else set(fitted)

    def features(self) -> Iterator[Feature]:
        if self.errors.kind != "classical":
            yield "robust errors"
        if self.noise in ("ar1", "serial"):
            yield "serial noise"
        if self.formula.absorbed:
            yield "absorbed effects"
        if self.formula.instrumented:
            yield "instruments"
        if self.folds is not None:
            yield "folds"


def column_name(value: object, purpose: str) -> str | None:
    if value is not None and not isinstance(value, str):
        raise LeastwiseError(
            f"With a formula, {purpose} is the name of a column, not {type(value).__name__}. Add it to the data."
        )
    return value


def column_names(value: object, purpose: str) -> tuple[str, ...]:
    """From one name, several or None."""
    given = value if isinstance(value, Sequence) and all(isinstance(name, str) for name in value) else [value]
    names = (column_name(name, purpose) for name in ([value] if isinstance(value, str) else given))
    return tuple(dict.fromkeys(name for name in names if name is not None))
