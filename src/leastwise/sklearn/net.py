"""The drop-in lasso and elastic net."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from leastwise.errors import LeastwiseError
from leastwise.estimators.penalised.paths import largest_pull
from leastwise.estimators.penalised.samples import Sample
from leastwise.estimators.penalised.validation import held_out_squares
from leastwise.sklearn.penalised import Penalised, Splits, checked_alphas, samples_of
from leastwise.support.arrays import Floats

_LEAST_ALPHA = np.finfo(float).resolution  # the original's, where no column has any pull


class _Net(Penalised):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Find the minimum itself, so `tol`, `max_iter` and the other settings of the solver have no effect."""
        self._validate_params()
        samples = samples_of(data := self._checked(X, y, sample_weight))
        self._fit_at(data, samples, [self.alpha] * len(samples), float(self.l1_ratio))
        self.n_iter_ = [1] * len(samples) if len(samples) > 1 else 1
        self.dual_gap_ = np.zeros(len(samples)) if len(samples) > 1 else 0.0
        return self


class _NetCV(Penalised):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty by the mean of the splits' squared errors, and fit all the rows at it."""
        self._validate_params()
        data = self._checked(X, y, sample_weight, multi_output=False)
        splits = Splits(data, 5 if self.cv is None else self.cv, self._routed(sample_weight, params)["split"])
        ratios = np.atleast_1d(getattr(self, "l1_ratio", 1.0)).tolist()
        grids = np.array([self._grid(splits.samples[0], ratio) for ratio in ratios])
        errors = np.stack([self._errors(*split, grids, ratios) for (split,) in splits], axis=-1)
        best = np.unravel_index(errors.mean(axis=-1).argmin(), grids.shape)
        self.alpha_, self.mse_path_ = grids[best], np.squeeze(errors)
        self.alphas_ = grids if len(ratios) > 1 and self._count() else grids[0]
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best[0]]
        self._fit_at(data, splits.samples, [float(self.alpha_)], ratios[best[0]])
        self.n_iter_, self.dual_gap_ = 1, 0.0
        return self

    def _count(self) -> int | None:
        """How many penalties to make, unless they are given. Before 1.9 the original spelt that in several ways."""
        if np.ndim(self.alphas):
            return None
        counts = (self.alphas, getattr(self, "n_alphas", None), 100)
        return next(int(count) for count in counts if isinstance(count, numbers.Integral))

    def _grid(self, sample: Sample, l1_ratio: float) -> Floats:
        if not 0 <= l1_ratio <= 1:
            raise LeastwiseError(f"Each l1_ratio must be from 0 to 1, not {l1_ratio}.")
        if not (count := self._count()):
            return np.sort(checked_alphas(self.alphas))[::-1]
        if not l1_ratio:
            raise LeastwiseError("Automatic alpha grid generation is not supported for l1_ratio=0. Give alphas.")
        top = np.ldexp(largest_pull(sample.quadratic(self._convention)), sample.powers[-1]) / l1_ratio
        return np.geomspace(top, top * self.eps, count) if top else np.full(count, _LEAST_ALPHA)

    def _errors(self, training: Sample, fold: Sample, grids: Floats, ratios: list[float]) -> Floats:
        squares = [held_out_squares(training, fold, self._convention, *net) for net in zip(grids, ratios, strict=True)]
        return np.ldexp(squares, 2 * fold.powers[-1])


class Lasso(_Net, linear_model.Lasso):  # type: ignore[misc]
    """Minimises RSS/(2n) + alpha·‖w‖₁ on the columns as given, with scikit-learn's parameters and attributes."""


class ElasticNet(_Net, linear_model.ElasticNet):  # type: ignore[misc]
    """Minimises RSS/(2n) + alpha·(l1_ratio·‖w‖₁ + (1 − l1_ratio)/2·‖w‖²), as scikit-learn's does."""


class LassoCV(_NetCV, linear_model.LassoCV):  # type: ignore[misc]
    """`Lasso` with its penalty chosen by cross-validation, on scikit-learn's grid and splits."""


class ElasticNetCV(_NetCV, linear_model.ElasticNetCV):  # type: ignore[misc]
    """`ElasticNet` with its penalty chosen by cross-validation, on scikit-learn's grid and splits."""
