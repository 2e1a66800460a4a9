"""What an estimator must do, and how its settings become keywords."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import Field, field, fields, is_dataclass
from typing import Any, ClassVar, TypeVar

from leastwise.design.rows import Rows
from leastwise.design.spec import Feature, Spec
from leastwise.design.width import FOR_MOMENTS, Capacity
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.problem import Problem
from leastwise.estimators.registry import DEFINED, estimator_class, method_names
from leastwise.moments.tally import Tally, tally
from leastwise.support.arrays import Floats
from leastwise.support.wording import listed, quoted, suggestion

Value = TypeVar("Value")

# What the solvers for very wide data refuse.
WITHOUT_MOMENTS: Mapping[Feature, str] = {
    "robust errors": "it has no standard errors of any kind. Leave them out, or use --method exact.",
    "instruments": "it cannot tell whether they identify the model. Use --method exact.",
}


def setting(default: Value, meaning: str, kw_only: bool = False) -> Value:
    """A field of an estimator, with the help for its option."""
    return field(default=default, kw_only=kw_only, metadata={"meaning": meaning})


class Estimator(ABC):
    """A frozen dataclass. Each field is a keyword of `fit` and an option of the command, and is saved with a model."""

    name: ClassVar[str] = "exact"  # for --method
    title: ClassVar[str]  # as a sentence would start with it
    refuses: ClassVar[Mapping[Feature, str]] = {}  # each with the reason and the remedy
    capacity: ClassVar[Capacity] = FOR_MOMENTS
    rereads: ClassVar[bool] = False  # it needs the rows again after the first pass
    holds_out: ClassVar[bool] = False  # its prediction intervals come from `left_out_errors`

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            DEFINED[cls.name] = cls

    @classmethod
    def fields(cls) -> Mapping[str, Field[Any]]:
        return {each.name: each for each in fields(cls)} if is_dataclass(cls) else {}

    def check(self, spec: Spec) -> None:
        """Refuses what it cannot do, before any row is read."""
        for feature in spec.features():
            if reason := self.refuses.get(feature):
                raise LeastwiseError(f"{self.title} cannot be used with {feature}: {reason}")
        if "serial noise" in spec.features() and self.name != "exact":
            raise LeastwiseError(
                f"{self.title} cannot be used with serial noise: the noise is estimated by the likelihood of exact "
                "least squares. Use --method exact, or leave out --noise."
            )

    def keywords(self) -> dict[str, Any]:
        """Those of `fit` that make this estimator, but for defaults."""
        method = {} if self.name == "exact" else {"method": self.name}
        values = {name: getattr(self, name) for name in self.fields()}
        return method | {name: value for name, value in values.items() if value != self.fields()[name].default}

    def validates(self, spec: Spec) -> bool:
        """Whether its own estimate has a `Validation`. If not, folds refit it on each training set."""
        return False

    def as_chosen(self, estimate: Estimate) -> "Estimator":
        """For such a refit: with any setting that the data chose held at that estimate's value."""
        return self

    def gather(self, rows: Rows, precise: bool) -> Tally:
        """The first pass, unless a transform needs its own."""
        return tally(rows, precise)

    def left_out_errors(self, estimate: Estimate, problem: Problem) -> Floats:
        """For each row of the problem's sample, its error at a weight of 1 had the fit been made without it."""
        raise NotImplementedError

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate:
        """Any further passes, and the result."""


def all_settings() -> dict[str, list[str]]:
    """Each with the methods that take it. This imports every estimator."""
    takers: dict[str, list[str]] = {}
    for method in method_names():
        for name in estimator_class(method).fields():
            takers.setdefault(name, []).append(method)
    return takers


def estimator_for(method: object, spec: Spec, settings: Mapping[str, Any]) -> Estimator:
    """`method` is an estimator, its name, or None for least squares. `settings` go with a name."""
    method = "exact" if method is None else method
    cls = estimator_class(method) if isinstance(method, str) and method in method_names() else None
    taken = cls.fields() if cls else {}
    if stray := [name for name in settings if name not in taken]:
        raise LeastwiseError(
            f"{stray[0]}= goes with a method's name: {listed(all_settings()[stray[0]])}. An estimator holds its own "
            "settings."
        )
    if cls:
        seed = {"seed": spec.seed} if "seed" in taken and spec.seed is not None else {}  # which also shuffles folds
        method = cls(**settings, **seed)
    if not isinstance(method, Estimator):
        raise LeastwiseError(
            f"The method is {quoted(method)}, but must be a name or an estimator such as lw.GradientDescent(). "
            f"{suggestion(str(method), method_names(), 'names')}"
        )
    method.check(spec)
    return method
