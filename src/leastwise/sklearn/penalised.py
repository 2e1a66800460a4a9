"""What the penalised estimators share. Each inherits its parameters from the original, and replaces only `fit`."""

import numbers
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils import check_scalar
from sklearn.utils.metadata_routing import process_routing

from leastwise.errors import LeastwiseError
from leastwise.estimators.penalised.estimators import Lasso
from leastwise.estimators.penalised.finish import UNCONFIRMED, finish
from leastwise.estimators.penalised.paths import path_of
from leastwise.estimators.penalised.quadratic import Convention
from leastwise.estimators.penalised.samples import Sample
from leastwise.estimators.penalised.validation import Folds
from leastwise.opening import open_arrays
from leastwise.pipeline import pose
from leastwise.sklearn.base import Conventions
from leastwise.sklearn.linear import LinearRegression
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers

Data = tuple[Any, Any, Any]  # X, y and the weights
Metadata = dict[str, Any]
Split = list[tuple[Sample, Sample]]  # for each target, the training set and the rows held out


class Penalised(Conventions, BaseEstimator):  # type: ignore[misc]
    @property
    def _convention(self) -> Convention:
        return Convention(bool(self.fit_intercept), scaled=False, positive=bool(getattr(self, "positive", False)))

    def _routed(self, weights: Any, params: Metadata) -> dict[str, Metadata]:
        """The arguments of the splitter's `split` and the scorer's `score`. With routing off, `groups` is allowed."""
        if not is_routing():
            if others := sorted(params.keys() - {"groups"}):
                raise LeastwiseError(
                    f"fit takes {', '.join(others)} only after sklearn.set_config(enable_metadata_routing=True)."
                )
            return {"split": params, "score": weighting(weights)}
        routed = process_routing(self, "fit", **weighting(weights), **params)
        return {"split": routed["splitter"]["split"], "score": routed.get("scorer", {}).get("score", {})}

    def _fit_at(self, data: Data, samples: Sequence[Sample], alphas: Iterable[float], l1_ratio: float) -> None:
        """There is a sample for each target, and a penalty on its mean loss."""
        X, y, weights = data
        targets, estimates = y.reshape(len(y), -1).T, []
        for target, sample, alpha in zip(targets, samples, map(float, alphas), strict=True):
            estimate = self._penalised(sample, alpha, l1_ratio) if alpha else self._unpenalised(X, target, weights)
            estimates.append(estimate if self.fit_intercept else estimate[1:])
        self._store(estimates, X, y)
        if len(targets) == 1:
            self.coef_ = self.coef_.ravel()

    def _penalised(self, sample: Sample, alpha: float, l1_ratio: float) -> Floats:
        quadratic = sample.quadratic(self._convention)
        (slopes,) = path_of(quadratic, np.array([alpha]), l1_ratio)
        solution = finish(sample, quadratic, slopes, alpha, l1_ratio)
        if not solution.digits:
            warnings.warn(UNCONFIRMED, ConvergenceWarning, stacklevel=4)
        return solution.coefficients[0]

    def _unpenalised(self, X: Any, y: Any, weights: Any) -> Floats:
        plain = LinearRegression(fit_intercept=self.fit_intercept, positive=self._convention.positive)
        return np.append(plain.fit(X, y, weights).intercept_, plain.coef_)


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def weighting(weights: Any) -> Metadata:
    return {} if weights is None else {"sample_weight": weights}


def checked_alphas(alphas: Any, allows_zero: bool = True) -> Floats:
    values = list(np.ravel(np.asarray(alphas, object)))
    for k, alpha in enumerate(values):
        check_scalar(
            alpha, f"alphas[{k}]", numbers.Real, min_val=0.0, include_boundaries="left" if allows_zero else "neither"
        )
    if not (values and np.isfinite(floats := np.array(values, float)).all()):
        raise LeastwiseError("Give at least one alpha, and make each finite.")
    return floats


def samples_of(data: Data) -> list[Sample]:
    """One for each target."""
    return [folds.whole for folds in _gathered(data, None)]


class Splits:
    """If each row is held out once, from a fit to all the others, one pass serves every split."""

    def __init__(self, data: Data, cv: Any, metadata: Metadata) -> None:
        self._data, self._indices = data, []
        rows = len(data[1])
        if isinstance(cv, numbers.Integral) and 2 <= (count := int(cv)) <= rows:  # KFold's, without its lists of rows
            labels: Integers | None = np.repeat(np.arange(count), rows // count + (np.arange(count) < rows % count))
        else:
            self._indices = [tuple(map(np.asarray, split)) for split in check_cv(cv).split(*data[:2], **metadata)]
            labels, count = _fold_labels(self._indices, rows), len(self._indices)
        self._folds = _gathered(data, labels)
        self._is_partition = labels is not None
        if self._is_partition:
            _check_count(self._folds, count)
        self.samples = [folds.whole for folds in self._folds]

    def __iter__(self) -> Iterator[Split]:
        if self._is_partition:
            yield from map(list, zip(*(folds.splits() for folds in self._folds), strict=True))
            return
        for indices in self._indices:
            training, test = (np.arange(len(self._data[1]))[each] for each in indices)
            X, y, weights = (None if values is None else values[np.append(test, training)] for values in self._data)
            found = _gathered((X, y, weights), np.repeat([0, 1], [len(test), len(training)]))
            _check_count(found, 2)
            yield [next(folds.splits()) for folds in found]


def _gathered(data: Data, labels: Integers | None) -> list[Folds]:
    X, y, weights = data
    return list(map(Folds, pose(*open_arrays(X, y, True, weights, {"method": Lasso(1.0), "folds": labels}))))


def _fold_labels(indices: Sequence[tuple[Any, ...]], rows: int) -> Integers | None:
    labels = np.full(rows, -1)
    for fold, (training, test) in enumerate(indices):
        if len(training) + len(test) != rows or (labels[test] >= 0).any():
            return None
        labels[test] = fold
        is_seen = labels == fold
        is_seen[training] = True
        if not is_seen.all():
            return None
    return labels if labels.min() >= 0 and 1 < len(indices) <= limits.FOLDS else None


def _check_count(found: list[Folds], count: int) -> None:
    if found[0].count < count:
        raise LeastwiseError("A split has no rows of positive weight on one side. Use other splits, or other weights.")
