"""The estimators there are. Imports none of them until asked, so that the command starts at once."""

from importlib import import_module
from typing import Any, NamedTuple


class Entry(NamedTuple):
    module: str  # in this package
    name: str  # of the class, which is public as lw.<name>
    settings: tuple[str, ...] = ()  # its fields that are options of the command
    implied_by: str | None = None  # a feature of the model that selects it; otherwise --method does


ESTIMATORS = {
    "exact": Entry("least_squares", "LeastSquares"),
    "gd": Entry("descent.batch", "GradientDescent", ("learning_rate", "max_steps", "tolerance", "seed")),
    "sgd": Entry("descent.stochastic", "StochasticDescent", ("max_steps", "tolerance", "seed")),
    "minimum-norm": Entry("minimum_norm", "MinimumNorm"),
    "ridge": Entry("penalised.estimators", "Ridge", ("alpha", "rule")),
    "lasso": Entry("penalised.estimators", "Lasso", ("alpha", "rule")),
    "elastic-net": Entry("penalised.estimators", "ElasticNet", ("alpha", "l1_ratio", "rule")),
    "quantile": Entry("quantile", "Quantile", ("quantile",)),
    "huber": Entry("huber", "Huber", ("max_steps",)),
    "instruments": Entry("panel.instruments", "TwoStage", implied_by="instruments"),
    "absorbed": Entry("panel.absorbed", "Absorbed", implied_by="absorbed effects"),
    "validated": Entry("penalised.validated", "Validated", implied_by="folds"),
}
METHODS = {method: entry for method, entry in ESTIMATORS.items() if not entry.implied_by}
SETTINGS = {
    setting: [method for method, taker in METHODS.items() if setting in taker.settings]
    for entry in METHODS.values()
    for setting in entry.settings
}  # with the methods that take each


def estimator_class(method: str) -> Any:
    entry = ESTIMATORS[method]
    return getattr(import_module(f"leastwise.estimators.{entry.module}"), entry.name)
