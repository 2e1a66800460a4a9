"""The drop-in LinearRegression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.estimators.least_squares import precise_enough
from leastwise.estimators.minimum_norm import wide_estimates
from leastwise.estimators.nonnegative import NonNegative
from leastwise.moments.minimum_norm import minimum_norm
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, merge_tallies, tally
from leastwise.opening import open_arrays
from leastwise.pipeline import pose, solve
from leastwise.result import Fit
from leastwise.sklearn.base import Regressor
from leastwise.support import limits
from leastwise.support.arrays import Floats, is_sparse
from leastwise.support.threads import thread_allowance

# Past these widths the moments would cost far more than the data does.
_WIDEST_SPARSE = 1000
_WIDEST_WITH_FEWER_ROWS = 400


class LinearRegression(MultiOutputMixin, Regressor):  # type: ignore[misc]
    """Least squares with the parameters and attributes of scikit-learn's, exact to the last digit.

    `copy_X` and `tol` are accepted and have no effect: X is never changed, and no real column is ever cut.
    `fit_` is the full leastwise fit, a list of them for several targets, or None for very wide data.
    """

    fit_: Fit | list[Fit] | None

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit these rows, forgetting any earlier ones."""
        X, y, weights = self._checked(X, y, sample_weight)
        rows, width = X.shape
        self._tally: Tally | None = None
        widest = _WIDEST_SPARSE if is_sparse(X) else _WIDEST_WITH_FEWER_ROWS if rows < width else limits.COLUMNS
        if width > widest:
            estimates, rank, self._singular = wide_estimates(X, y, weights, self.fit_intercept, self.positive)
            self.fit_, self.rank_ = None, rank
            self._store(estimates, X, y)
            return self
        return self._add(X, y, weights, is_partial=False)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is the exact fit to all the rows given so far."""
        is_first = not hasattr(self, "coef_")
        X, y, weights = self._checked(X, y, sample_weight, reset=is_first)
        if is_first:
            self._tally = None
        elif self._tally is None:
            raise LeastwiseError("This very wide fit kept no moments to add to. Call fit() with all the rows.")
        elif y.size // len(y) != len(np.atleast_2d(self.coef_)):
            raise LeastwiseError("y has a different number of targets than before. Give the same targets each time.")
        return self._add(X, y, weights, is_partial=True)

    def _add(self, X: Any, y: Any, weights: Any, is_partial: bool) -> Self:
        method = NonNegative() if self.positive else None
        rows, estimator = open_arrays(X, y, self.fit_intercept, weights, {"method": method}, self._names())
        with thread_allowance(self.n_jobs if self.n_jobs and self.n_jobs > 0 else None):
            gathered = tally(rows, is_partial)
            if is_partial:
                gathered = merge_tallies(rows.reader, self._tally or Tally(), gathered)
            problems = list(map(precise_enough, pose(replace(rows, repeatable=not is_partial), estimator, gathered)))
            fits = [solve(problem, estimator) for problem in problems]
        finest = max(problems, key=lambda problem: problem.system.moments.is_precise)
        self._tally, self._singular = finest.tally, finest.system
        self.fit_ = fits[0] if y.ndim == 1 else fits
        self.rank_ = len(finest.system.basis.kept) - self.fit_intercept
        self._store([_estimates(fit, finest.design) for fit in fits], X, y)
        return self

    @property
    def singular_(self) -> Floats:
        """Of the centred X. Worked out on request, since a fit does not need them."""
        system = self._singular
        if system is None:
            raise AttributeError("singular_ is not computed for very wide sparse or positive fits.")
        if not isinstance(system, System):
            return system
        moments, count = system.moments, len(system.design.variables)
        triangle = system.orthonormal.inner(moments.gram).floats()[system.design.intercept :, 1:-1]
        found = (
            np.linalg.svd(np.ldexp(triangle, moments.scale[1:-1]), compute_uv=False) if len(triangle) else np.zeros(0)
        )
        return np.append(found, np.zeros(min(moments.rows, count) - len(found))).astype(self.coef_.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.positive
        return tags


def _estimates(fit: Fit, design: Design) -> Floats:
    """For every column of `design`. A fit with `positive` lacks those whose slopes are zero."""
    values, first = minimum_norm(fit.estimate.system, fit.coef), int(design.intercept)
    slopes = dict(zip(fit.estimate.design.variables, values[first:], strict=True))
    return np.array([*values[:first], *(slopes.get(name, 0.0) for name in design.variables)])
