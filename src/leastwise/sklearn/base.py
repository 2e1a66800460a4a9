"""What the estimators share: scikit-learn's input checks, its shapes and types, and prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from leastwise.errors import LeastwiseError
from leastwise.prediction.columns import is_frame
from leastwise.support.arrays import Floats, is_sparse

_LARGEST_CANCELLATION = 1e3
_FEW_ROWS = 1000


class Conventions:
    """scikit-learn's checks of what comes in, and its shapes and types for what goes out."""

    fit_intercept: bool

    def _checked(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True, multi_output: bool = True
    ) -> tuple[Any, Any, Any]:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise LeastwiseError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        _refuse_masks(X=X, y=y, sample_weight=sample_weight)
        sparse = get_tags(self).input_tags.sparse and "csr"
        X, y = validate_data(self, X, y, accept_sparse=sparse, y_numeric=True, multi_output=multi_output, reset=reset)
        if sample_weight is None:
            return X, y, None
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = check_array(weights, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight")
        if weights.shape != (len(y),):
            raise LeastwiseError(
                f"sample_weight has shape {weights.shape}. Give one weight for each of the {len(y):,} rows."
            )
        return X, y, weights

    def _store(self, estimates: Sequence[Any], X: Any, y: Any) -> None:
        """`estimates` has a vector for each target, with the intercept first if there is one."""
        values = np.array(estimates, np.float32 if X.dtype == np.float32 else float)
        values = values[0] if y.ndim == 1 else values
        self.coef_ = values[..., int(self.fit_intercept) :].copy()
        self.intercept_ = values[..., 0].copy()[()] if self.fit_intercept else 0.0


class Regressor(Conventions, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _names(self) -> list[str]:
        default = [f"x{k}" for k in range(1, self.n_features_in_ + 1)] if self.n_features_in_ > 1 else ["x"]
        names = list(getattr(self, "feature_names_in_", default))
        return names if len(set(names)) == len(names) else default

    def predict(self, X: Any) -> Any:
        """X @ coef_ + intercept_, worked out exactly where its terms would cancel."""
        X = self._new_rows(X)
        estimates = X @ self.coef_.T + self.intercept_
        fits = getattr(self, "fit_", None)
        fits = fits if isinstance(fits, list) else [fits]
        if is_sparse(X) or not all(map(self._cancels, fits, np.atleast_2d(self.coef_))):
            return estimates
        exact = np.column_stack([fit.predict(X) for fit in fits])
        return exact.reshape(estimates.shape).astype(estimates.dtype)

    def _new_rows(self, X: Any) -> Any:
        """scikit-learn's checks take far longer than a few rows' arithmetic, so rows that would pass them skip them."""
        names = getattr(self, "feature_names_in_", None)
        if names is None:
            is_as_fitted = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == getattr(self, "n_features_in_", -1)
        else:
            is_as_fitted = is_frame(X) and list(X.columns) == names.tolist()
        if is_as_fitted and hasattr(self, "coef_") and 0 < len(X) <= _FEW_ROWS:
            values = X if names is None else X.to_numpy()
            if values.dtype.char in "df" and np.isfinite(values).all():
                return values
        check_is_fitted(self)
        _refuse_masks(X=X)
        return validate_data(self, X, accept_sparse=["csr", "csc", "coo"], reset=False)

    def _cancels(self, fit: Any, coef: Floats) -> bool:
        """Whether X @ coef_ would lose digits that the fit can keep, provided the user has not replaced coef_."""
        if fit is None or not fit.estimate.offers("moments"):
            return False
        system = fit.estimate.system
        norms = system.moments.norms
        return bool(
            np.abs(system.fitted.values[0]) @ norms > _LARGEST_CANCELLATION * norms[-1]
            and np.array_equal(fit.coef[int(self.fit_intercept) :].astype(coef.dtype), coef)
            and (not self.fit_intercept or coef.dtype.type(fit.coef[0]) in np.atleast_1d(self.intercept_))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _refuse_masks(**given: Any) -> None:
    """scikit-learn's own checks would drop a mask, and use the values under it."""
    for name, values in given.items():
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            raise LeastwiseError(f"{name} has masked values, which are missing. Fill them, or leave out those rows.")
