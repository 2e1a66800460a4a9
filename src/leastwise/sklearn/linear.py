"""The drop-in LinearRegression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from leastwise.data.matrices import matrix_parts
from leastwise.design.arrays import ArrayReader
from leastwise.design.block import response_key
from leastwise.design.design import array_design
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators import least_squares as normal
from leastwise.estimators.minimum_norm import minimum_norm
from leastwise.estimators.nonnegative import positive_columns
from leastwise.estimators.wide import wide_estimates
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, merge_tallies, tally
from leastwise.pipeline import check_rows, model_of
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
        X, y, weights = self._checked(X, y, sample_weight)
        rows, width = X.shape
        self._tally: Tally | None = None
        widest = _WIDEST_SPARSE if is_sparse(X) else _WIDEST_WITH_FEWER_ROWS if rows < width else limits.COLUMNS
        if width > widest and not (self.positive and is_sparse(X)):
            estimates, rank, self._singular = wide_estimates(X, y, weights, self.fit_intercept, self.positive)
            self.fit_, self.rank_ = None, rank
            self._store(estimates, X, y)
            return self
        return self._add(X, y, weights, precise=False)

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
        return self._add(X, y, weights, precise=True)

    def _add(self, X: Any, y: Any, weights: Any, precise: bool) -> Self:
        names = self._names()
        response = "y" + "_" * max((len(name) for name in names if name.rstrip("_") == "y"), default=0)
        reader = ArrayReader(names, bool(self.fit_intercept), response, y.size // len(y), weights is not None)
        with thread_allowance(self.n_jobs if self.n_jobs and self.n_jobs > 0 else None):
            counted = tally(Rows(matrix_parts(X, y, weights, None)[0], reader), precise)
        counted = merge_tallies(reader, self._tally, counted) if self._tally else counted
        check_rows(counted.census)
        assert counted.moments
        design = reader.design(counted.census)
        whole, fits, estimates = None, [], []
        for target in range(reader.responses):
            moments = replace(counted.moments.select((*design.layout[:-1], response_key(target))), keys=design.layout)
            whole = whole.with_response(moments) if whole else System(design, moments)
            system, positions = _positive_part(whole) if self.positive else (whole, design.columns)
            estimate, could_improve = normal.solve(system)
            if could_improve and not precise:
                return self._add(X, y, weights, precise=True)
            fits.append(Fit.of(model_of(system, counted.census, estimate, None, 0.95), ()))
            values = np.zeros(len(design.layout))
            values[positions] = minimum_norm(system, estimate.coefficients[0])
            estimates.append(values[design.columns])
        assert whole
        self._tally, self._singular = counted, whole
        self.fit_, self.rank_ = fits[0] if y.ndim == 1 else fits, len(whole.basis.kept) - design.intercept
        self._store(estimates, X, y)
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


def _positive_part(system: System) -> tuple[System, Any]:
    """The system of the columns whose slopes are positive, and where its estimates stand in the whole layout."""
    design, positive = system.design, positive_columns(system)
    variables = {name: design.variables[name] for name in map(design.name_at, positive)}
    part = array_design(variables, design.response, design.intercept, design.weights is not None)
    moments = system.moments.select(tuple(design.layout[k] for k in (0, *positive, -1)))
    return System(part, replace(moments, keys=part.layout)), np.array([0] * design.intercept + positive.tolist(), int)
