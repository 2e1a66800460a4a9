"""The gradient descents as an estimator."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from leastwise.api import fit_xy
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.batch import GradientDescent
from leastwise.estimators.descent.stochastic import StochasticDescent
from leastwise.moments.minimum_norm import minimum_norm
from leastwise.sklearn.base import Regressor

_WIDEST_FOR_BATCH = 1000


class DescentRegressor(Regressor):
    """Least squares by descent: "gd" (the textbook's if given a `learning_rate`), "sgd", or "auto" by width.

    The settings are those of `lw.GradientDescent` and `lw.StochasticDescent`. `fit_` is the full leastwise fit.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        fit_intercept: bool = True,
        learning_rate: float | None = None,
        max_steps: int | None = None,
        tolerance: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.fit_intercept = fit_intercept
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, weights = self._checked(X, y, sample_weight, multi_output=False)
        self.fit_ = fit = fit_xy(X, y, self.fit_intercept, weights, method=self._method(X.shape[1]))
        assert fit.descent
        if not fit.converged:
            warnings.warn("The descent stopped at max_steps before it converged.", ConvergenceWarning, stacklevel=2)
        self.n_iter_ = fit.descent.steps
        coef = minimum_norm(fit.estimate.system, fit.coef) if fit.estimate.offers("errors") else np.nan_to_num(fit.coef)
        self._store([coef], X, y)
        return self

    def _method(self, width: int) -> GradientDescent | StochasticDescent:
        if self.method == "gd" or (self.method == "auto" and (width <= _WIDEST_FOR_BATCH or self.learning_rate)):
            return GradientDescent(self.learning_rate, self.max_steps, self.tolerance)
        if self.method not in ("sgd", "auto") or self.learning_rate is not None:
            raise LeastwiseError("method must be 'auto', 'gd' or 'sgd', and 'sgd' chooses its own learning rate.")
        return StochasticDescent(
            self.max_steps, self.tolerance, seed=check_random_state(self.random_state).randint(1 << 31)
        )
