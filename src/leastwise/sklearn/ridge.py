"""The drop-in ridge regression. Its alpha is on the sum of the squared errors, not on their mean."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from leastwise.errors import LeastwiseError
from leastwise.estimators.penalised.quadratic import Quadratic, Wide
from leastwise.estimators.penalised.samples import Sample
from leastwise.estimators.penalised.validation import held_out_squares
from leastwise.sklearn.penalised import (
    Data,
    Metadata,
    Penalised,
    Splits,
    checked_alphas,
    is_routing,
    samples_of,
    weighting,
)
from leastwise.support.arrays import Floats, is_sparse

_CHUNK_CELLS = 1 << 16
_FROM_SQUARES = (None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error")  # scores that need no rows


class Ridge(Penalised, linear_model.Ridge):  # type: ignore[misc]
    """Minimises RSS + alpha·‖w‖² on the columns as given, with scikit-learn's parameters and attributes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the minimum itself, so `solver`, `tol` and `max_iter` have no effect."""
        self._validate_params()
        samples, alphas = samples_of(data := self._checked(X, y, sample_weight)), checked_alphas(self.alpha)
        if len(alphas) not in (1, len(samples)):
            raise LeastwiseError(
                f"Number of targets and number of penalties do not correspond: {len(alphas)} != {len(samples)}"
            )
        self._fit_at(data, samples, np.broadcast_to(alphas, len(samples)) / _total_weight(samples[0]), 0.0)
        self.n_iter_, self.solver_ = np.ones(len(samples), int), self.solver.replace("auto", "cholesky")
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support, tags.input_tags.sparse = False, True
        return tags


class RidgeCV(Penalised, linear_model.RidgeCV):  # type: ignore[misc]
    """`Ridge` with its penalty chosen by leaving out each row in turn, or by the splits of `cv`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty that scores best, and fit all the rows at it."""
        self._validate_params()
        data, alphas = self._checked(X, y, sample_weight), checked_alphas(self.alphas, self.cv is not None)
        if self.cv is None:
            samples = samples_of(data)
            scores = self._scores_by_row(data, samples, alphas, self._routed(data[2], params)["score"])
        else:
            for option in ("store_cv_results", "alpha_per_target"):
                if getattr(self, option):
                    raise LeastwiseError(f"cv!=None and {option}=True are incompatible. Leave one out.")
            samples, scores = self._scores_by_split(data, alphas, params)
        self.alpha_, self.best_score_ = alphas[scores.argmax(axis=0)], scores.max(axis=0)
        self._fit_at(data, samples, np.broadcast_to(self.alpha_, len(samples)) / _total_weight(samples[0]), 0.0)
        return self

    def _scores_by_split(self, data: Data, alphas: Floats, params: Metadata) -> tuple[list[Sample], Floats]:
        X, y, weights = data
        routed = self._routed(weights, params)
        if self.scoring not in _FROM_SQUARES:
            ridge = Ridge(fit_intercept=self.fit_intercept)
            if is_routing():
                ridge.set_fit_request(sample_weight=True)
            search = GridSearchCV(ridge, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False)
            search.fit(X, y, **params, **weighting(weights))
            return samples_of(data), search.cv_results_["mean_test_score"]
        splits = Splits(data, self.cv, routed["split"])
        scores = [self._score_of(training, fold, alphas) for split in splits for training, fold in split]
        return splits.samples, np.mean(scores, axis=0)

    def _score_of(self, training: Sample, fold: Sample, alphas: Floats) -> Floats:
        squares = held_out_squares(training, fold, self._convention, alphas / _total_weight(training), 0.0)
        if self.scoring in (None, "r2") and fold.rows < 2:
            warnings.warn("R² is undefined on one row. Use larger folds, or other scoring.", UndefinedMetricWarning, 2)
            return np.full(len(alphas), np.nan)
        if self.scoring in (None, "r2"):
            return 1 - squares / fold.deviations[-1] ** 2 if fold.deviations[-1] else np.where(squares == 0, 1.0, 0.0)
        squares = np.ldexp(squares, 2 * fold.powers[-1])
        return -squares if self.scoring == "neg_mean_squared_error" else -np.sqrt(squares)

    def _scores_by_row(self, data: Data, samples: list[Sample], alphas: Floats, metadata: Metadata) -> Floats:
        """A row for each penalty, and with `alpha_per_target` a column for each target."""
        X, y, weights = data
        targets, each_weight = y.reshape(len(y), -1).T, np.ones(len(y)) if weights is None else weights
        by_target = [
            _left_out_errors(sample.quadratic(self._convention), X, target, each_weight, alphas)
            for sample, target in zip(samples, targets, strict=True)
        ]
        is_separate = self.alpha_per_target and len(samples) > 1
        if self.scoring is None and not self.store_cv_results:  # then the errors need not be kept
            scores = np.array([-sum(each_weight[rows] @ errors**2 for rows, errors in found) for found in by_target])
            return (scores.T if is_separate else scores.mean(axis=0)) / len(y)
        errors = np.stack([np.vstack([errors for _, errors in found]) for found in by_target], axis=1)
        if self.scoring is None:
            results = errors**2 * each_weight[:, None, None]
            scores = -results.mean(axis=0).T if is_separate else -results.mean(axis=(0, 1))
        else:
            results, scorer = targets.T[..., None] - errors, check_scoring(self, self.scoring)

            def score(predictions: Floats, truth: Floats) -> float:
                return scorer(_Given(), predictions, truth, **metadata)

            scores = np.array(
                [
                    list(map(score, each, targets)) if is_separate else score(each.T.reshape(y.shape), y)
                    for each in results.T
                ]
            )
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if y.ndim == 1 else results
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags


class _Given(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


def _left_out_errors(
    quadratic: Quadratic, X: Any, y: Any, weights: Floats, alphas: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Each row's error at each penalty in a fit to the others: its residual over one less its leverage."""
    frame, total = quadratic.frame, weights.sum(dtype=float)
    ridges, centre = alphas / total, np.ldexp(frame.centre, frame.powers)
    spectrum = quadratic.spectrum(float(ridges.min()))
    directions = np.zeros((len(spectrum.directions), X.shape[1]))
    directions[:, frame.columns - 1] = spectrum.directions
    shrinkage = spectrum.shrinkage(ridges).T
    # Where the columns span every row, only the penalty leaves a residual, and subtraction would lose a small one.
    is_spanned = isinstance(quadratic, Wide) and len(directions) == quadratic.rank and weights.all()
    if is_spanned:
        shrinkage *= -ridges / spectrum.base[:, None]
    slopes = shrinkage * np.ldexp(spectrum.directions @ quadratic.products, frame.powers[-1])[:, None]
    size = max(_CHUNK_CELLS // max(X.shape[1], len(alphas)), 256)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        centred = (X[rows].toarray() if is_sparse(X) else X[rows]) - centre[0, 1:-1]
        coordinates, shares = centred @ directions.T - directions @ centre[1, 1:-1], weights[rows, None] / total
        errors, leverage = coordinates @ slopes, (coordinates**2 * shares) @ shrinkage
        if not is_spanned:
            errors -= (y[rows] - centre[0, -1] - centre[1, -1])[:, None]
            leverage -= 1 - shares * frame.convention.intercept
        with np.errstate(divide="ignore", invalid="ignore"):  # a lone row cannot be predicted
            errors /= leverage
        yield rows, errors


def _total_weight(sample: Sample) -> float:
    return math.ldexp(sample.weight[0], 2 * sample.weight[1])
