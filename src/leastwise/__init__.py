"""Linear regression that is right to the last digit, on data of any size."""

from importlib import import_module
from typing import TYPE_CHECKING

from leastwise.errors import LeastwiseError
from leastwise.version import VERSION as __version__

if TYPE_CHECKING:
    from leastwise.accumulator import Accumulator
    from leastwise.api import fit, fit_xy, load
    from leastwise.data.source import source
    from leastwise.estimators.descent.settings import GradientDescent, StochasticDescent
    from leastwise.moments.kernel import kernel_name
    from leastwise.result import Fit

__all__ = [
    "Accumulator",
    "Fit",
    "GradientDescent",
    "LeastwiseError",
    "StochasticDescent",
    "__version__",
    "fit",
    "fit_xy",
    "kernel_name",
    "load",
    "source",
]

# Loaded on first use, so that `leastwise --help` imports neither NumPy nor polars.
_HOMES = {
    "Accumulator": "accumulator",
    "Fit": "result",
    "GradientDescent": "estimators.descent.settings",
    "StochasticDescent": "estimators.descent.settings",
    "fit": "api",
    "fit_xy": "api",
    "kernel_name": "moments.kernel",
    "load": "api",
    "source": "data.source",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"leastwise.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
