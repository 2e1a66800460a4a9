"""Linear regression that is right to the last digit, on data of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError as LeastwiseError
from leastwise.estimators.registry import SOLVERS as _SOLVERS
from leastwise.version import VERSION as __version__

if TYPE_CHECKING:
    from leastwise.accumulator import Accumulator as Accumulator
    from leastwise.api import fit as fit
    from leastwise.api import fit_each as fit_each
    from leastwise.api import fit_xy as fit_xy
    from leastwise.api import load as load
    from leastwise.arithmetic.kernel import kernel_name as kernel_name
    from leastwise.backtesting import backtest as backtest
    from leastwise.data.source import source as source
    from leastwise.first_stage import first_stages as first_stages
    from leastwise.output.latex import Latex as Latex
    from leastwise.result import Fit as Fit
    from leastwise.tabulation import table as table

# Loaded on first use, so that `leastwise --help` imports neither NumPy nor polars.
_HOMES = {
    "Accumulator": "accumulator",
    "Fit": "result",
    "Fits": "many.fits",
    "Latex": "output.latex",
    "backtest": "backtesting",
    "first_stages": "first_stage",
    "fit": "api",
    "fit_by": "many.fits",
    "fit_each": "api",
    "fit_xy": "api",
    "kernel_name": "arithmetic.kernel",
    "load": "api",
    "fit_windows": "many.windows",
    "rolling": "many.windows",
    "Windows": "many.windows",
    "source": "data.source",
    "table": "tabulation",
} | {name: f"estimators.{module}" for module, name in _SOLVERS.values()}

__all__ = ["LeastwiseError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"leastwise.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
