"""What an estimator is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from leastwise.design.design import Design
from leastwise.design.rows import Rows
from leastwise.design.spec import Feature, Spec
from leastwise.design.width import FOR_MOMENTS, Capacity
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.registry import ESTIMATORS, METHODS, SETTINGS, estimator_class
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, tally
from leastwise.support.wording import listed, quoted, suggestion


class Estimator(ABC):
    """Immutable settings, with the way from a problem to its estimate."""

    title: ClassVar[str]  # as a sentence would start with it
    supports: ClassVar[frozenset[Feature]] = frozenset()
    capacity: ClassVar[Capacity] = FOR_MOMENTS
    rereads: ClassVar[bool] = False  # it needs the rows again after the first pass

    def check(self, spec: Spec) -> None:
        """Refuses what it cannot do, before any row is read."""
        for feature in spec.features():
            if feature not in self.supports:
                remedy = "" if feature == "folds" else ", or use --method exact"
                raise LeastwiseError(f"{self.title} cannot be used with {feature}. Leave them out{remedy}.")

    def settings(self) -> dict[str, Any]:
        """Those that are keywords too, where they are not the defaults."""
        values = {name: value for name, value in vars(self).items() if name in SETTINGS}
        return {name: value for name, value in values.items() if value != getattr(type(self), name, None)}

    def gather(self, rows: Rows, precise: bool) -> Tally:
        """The first pass."""
        return tally(rows, precise)

    @abstractmethod
    def estimate(self, problem: "Problem") -> Estimate:
        """Any further passes, and the result."""


@dataclass(frozen=True)
class Problem:
    """One response's design, with what the first pass gathered, and the rows for any further pass."""

    estimator: Estimator
    design: Design
    tally: Tally
    rows: Rows
    is_precise: bool  # the first pass took the precise route
    sibling: "Problem | None" = None  # that of the first response, which does the work that they all share

    @cached_property
    def system(self) -> System:
        assert self.tally.moments
        return System(
            self.design,
            self.tally.moments.select(self.design.layout),
            self.sibling.system.basis if self.sibling else None,
        )

    @cached_property
    def refined(self) -> "Problem":
        """With the first pass made by the precise route."""
        if self.is_precise:
            return self
        sibling = self.sibling and self.sibling.refined
        gathered = sibling.tally if sibling else self.estimator.gather(self.rows, True)
        return replace(self, tally=gathered, is_precise=True, sibling=sibling)


def estimator_for(method: object, spec: Spec, settings: Mapping[str, Any]) -> Estimator:
    """`method` is an estimator, its name, or None for least squares. `settings` go with a name."""
    taken = METHODS[method].settings if isinstance(method, str) and method in METHODS else ()
    if stray := [name for name in settings if name not in (*taken, "seed")]:  # which also shuffles folds
        raise LeastwiseError(
            f"{stray[0]}= goes with a method's name: {listed(SETTINGS[stray[0]])}. An estimator holds its own settings."
        )
    if method is None or method == "exact" or isinstance(method, estimator_class("exact")):
        features = set(spec.features())
        implied = (name for name, entry in ESTIMATORS.items() if entry.implied_by in features)
        method = estimator_class(next(implied, "exact"))()
    elif isinstance(method, str) and method in METHODS:
        method = estimator_class(method)(**{name: settings[name] for name in taken if name in settings})
    if not isinstance(method, Estimator):
        raise LeastwiseError(
            f"The method is {quoted(method)}, but must be a name or an estimator such as lw.GradientDescent(). "
            f"{suggestion(str(method), METHODS, 'names')}"
        )
    method.check(spec)
    return method
