"""The descents, as immutable settings."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted


@dataclass(frozen=True)
class GradientDescent:
    """Batch descent. With a learning rate it is the textbook's, on the columns as they are; without, it tunes itself.

    It starts from `start`, else from a normal draw if there is a `seed`, else from zeros. The textbook descent stops
    when the gradient's norm is below `tolerance`; the self-tuning one when every estimate is within `tolerance` of
    its optimum, relative to its size. A run that `max_steps` cuts short is returned, marked as not converged.
    """

    learning_rate: float | None = None
    max_steps: int | None = None
    tolerance: float | None = None
    start: Sequence[float] | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        _check(self.max_steps, self.tolerance, self.seed)
        _check_positive("learning rate", self.learning_rate)
        if self.start is not None:
            try:
                start = tuple(map(float, self.start))
            except (TypeError, ValueError):
                start = (math.nan,)
            if not all(map(math.isfinite, start)):
                raise LeastwiseError("start must be a list of finite numbers, one for each coefficient.")
            object.__setattr__(self, "start", start)


@dataclass(frozen=True)
class StochasticDescent:
    """Variance-reduced mini-batch descent, which needs no columns × columns matrix. A step is one pass over the data.

    It stops when the fitted values are estimated to be within `tolerance` of the optimal ones, relative to the size
    of the residuals.
    """

    max_steps: int | None = None
    tolerance: float | None = None
    batch_size: int | None = None
    seed: int | None = 0

    def __post_init__(self) -> None:
        _check(self.max_steps, self.tolerance, self.seed)
        check_whole("batch size", self.batch_size, 1)


Method = GradientDescent | StochasticDescent | None


def method_for(method: object) -> Method:
    """None is the normal equation."""
    if method is None or isinstance(method, GradientDescent | StochasticDescent):
        return method
    named: dict[str, Method] = {"exact": None, "gd": GradientDescent(), "sgd": StochasticDescent()}
    if isinstance(method, str) and method in named:
        return named[method]
    raise LeastwiseError(
        f"The method is {quoted(method)}. Use 'exact', 'gd', 'sgd', lw.GradientDescent() or lw.StochasticDescent()."
    )


def check_whole(name: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
        raise LeastwiseError(f"The {name} must be a whole number, {least} or more, not {quoted(value)}.")


def _check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise LeastwiseError(f"The {name} must be a positive number, not {quoted(value)}.")


def _check(max_steps: object, tolerance: object, seed: object) -> None:
    check_whole("step limit", max_steps, 0)
    check_whole("seed", seed, 0)
    _check_positive("tolerance", tolerance)
