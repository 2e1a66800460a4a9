"""What the descents share: their history, and an honest account of where they ended."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import INFERENCE, Ability, Estimate, Section
from leastwise.support.arrays import Floats, Integers
from leastwise.support.checks import check_positive, check_whole
from leastwise.support.wording import Caution, counted, number

_EVERY_STEP_UNTIL = 1000
_WIDEST_PATH = 1000


@dataclass(frozen=True)
class Descent(Section):
    """How a descent went. The arrays are its history, thinned on long runs."""

    kind = "descent"

    method: str
    converged: bool
    learning_rate: float | None
    step_numbers: Integers
    losses: Floats
    gradient_norms: Floats
    path: Floats  # the coefficients at each recorded step; no columns on very wide data

    @property
    def steps(self) -> int:
        """How many it took."""
        return int(self.step_numbers[-1])

    @property
    def loss(self) -> float:
        """½‖Xθ − y‖² at the end."""
        return float(self.losses[-1])

    def lacks(self, estimate: Estimate) -> Mapping[Ability, str]:
        reason = "the optimum, which this descent did not reach. Allow it more steps."
        return {} if self.converged else dict.fromkeys(INFERENCE, reason)

    def notes(self, estimate: Estimate) -> Iterator[str]:
        if not self.converged:
            yield Caution(
                f"The descent stopped at its limit of {counted(self.steps, 'step')} and has not converged: "
                "these are not the least-squares estimates, and they have no standard errors."
            )

    def statistics(self, estimate: Estimate) -> list[tuple[str, str]]:
        ending = "converged" if self.converged else "not converged"
        return [("Descent", f"{self.method}, {ending} after {counted(self.steps, 'step')}, loss {number(self.loss)}")]

    def record(self, estimate: Estimate) -> dict[str, Any]:
        return {"descent": {"method": self.method, "converged": self.converged, "steps": self.steps, "loss": self.loss}}


class Settings(Protocol):
    """Of a batch descent."""

    @property
    def learning_rate(self) -> float | None: ...
    @property
    def max_steps(self) -> int | None: ...
    @property
    def tolerance(self) -> float | None: ...
    @property
    def start(self) -> Sequence[float] | None: ...
    @property
    def seed(self) -> int | None: ...


class History:
    """Every step at first, then steps 1% apart."""

    def __init__(self) -> None:
        self.due = 0
        self.entries: list[tuple[int, float, float, Floats]] = []

    def record(self, step: int, loss: float, gradient_norm: float, coefficients: Floats) -> None:
        if self.entries and self.entries[-1][0] == step:
            self.entries.pop()
        self.entries.append(
            (step, loss, gradient_norm, coefficients[: len(coefficients) * (len(coefficients) <= _WIDEST_PATH)].copy())
        )
        self.due = step + (1 if step < _EVERY_STEP_UNTIL else step // 100)

    def descent(self, method: str, converged: bool, learning_rate: float | None = None) -> Descent:
        steps, losses, gradient_norms, path = map(np.array, zip(*self.entries, strict=True))
        return Descent(method, converged, learning_rate, steps, losses, gradient_norms, path)


def check_settings(max_steps: object, tolerance: object, seed: object) -> None:
    check_whole("step limit", max_steps, 0)
    check_whole("seed", seed, 0)
    check_positive("tolerance", tolerance)


def unfinished(steps: int, remedy: str) -> LeastwiseError:
    return LeastwiseError(
        f"The descent has not reached the optimum after {steps:,} steps. {remedy} "
        "To see where it gets to, set a step limit with --max-steps (max_steps= in Python)."
    )
