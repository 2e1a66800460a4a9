"""The stages there are. None is imported until it is asked for, so that the command starts at once."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

# By --method: the module in this package, and the class, which is public as lw.<name>.
SOLVERS = {
    "exact": ("least_squares", "LeastSquares"),
    "gd": ("descent.batch", "GradientDescent"),
    "sgd": ("descent.stochastic", "StochasticDescent"),
    "minimum-norm": ("minimum_norm", "MinimumNorm"),
    "ridge": ("penalised.estimators", "Ridge"),
    "lasso": ("penalised.estimators", "Lasso"),
    "elastic-net": ("penalised.estimators", "ElasticNet"),
    "quantile": ("quantile", "Quantile"),
    "huber": ("huber", "Huber"),
}
# By the feature of a model that calls for it, in the order in which they apply.
TRANSFORMS = {
    "absorbed effects": ("effects.transform", "Absorbing"),
    "instruments": ("instruments.transform", "Instrumenting"),
    "serial noise": ("noise.transform", "Whitening"),
}

DEFINED: dict[str, Any] = {}  # each estimator that has a name enters itself here


def method_names() -> list[str]:
    return list(dict.fromkeys([*SOLVERS, *DEFINED]))


def estimator_class(method: str) -> Any:
    if method not in DEFINED:
        import_module(f"leastwise.estimators.{SOLVERS[method][0]}")
    return DEFINED[method]


def transform_class(feature: str) -> Any:
    module, name = TRANSFORMS[feature]
    return getattr(import_module(f"leastwise.transforms.{module}"), name)


def stage_classes() -> Iterator[Any]:
    """Imports them one by one."""
    yield from map(estimator_class, method_names())
    yield from map(transform_class, TRANSFORMS)
