"""The ways to make a fit."""

import os
import tempfile
from collections.abc import Sequence
from typing import Any, Unpack, cast, overload

from leastwise.errors import LeastwiseError
from leastwise.opening import FitOptions, MethodOptions, open_arrays, open_table, open_tables
from leastwise.pipeline import fit_rows
from leastwise.result import Fit

By = str | Sequence[str] | None


@overload
def fit(formula: str, data: Any, **options: Unpack[FitOptions]) -> Fit: ...
@overload
def fit(
    formula: str,
    data: Any,
    *,
    by: By = None,
    window: int | str | None = None,
    expanding: bool = False,
    min_rows: int | None = None,
    **options: Any,
) -> Any: ...
def fit(
    formula: str,
    data: Any,
    *,
    by: By = None,
    window: int | str | None = None,
    expanding: bool = False,
    min_rows: int | None = None,
    **options: Any,
) -> Any:
    """Fit a formula to a path, glob, folder, frame, cursor, dict of columns or iterable of batches.

    The keywords are the command's options. The usual ones:

    - `weights`: a column, or an expression such as "1/sd^2".
    - `errors`: "classical", "hc0" to "hc3", "hac" (with `lags`), or "cluster", "cr2" or "cr3" (with `cluster`).
    - `cluster`: one column or several.
    - `method`: an estimator such as `lw.Lasso()`, or its name with its settings as keywords.
    - `folds`: how many folds to cross-validate in, or the column that labels them.
    - `where`: a condition that the rows must meet, such as "year >= 2000".
    - `time`, `unit`: the columns that order the rows, for lags, windows, folds and Newey–West errors.
    - `level`: of the intervals (0.95).

    With several responses, as in "cbind(a, b) ~ x", the result is a `Fits`. With `by` it is that of `fit_by`, and
    with `window` that of `rolling`.
    """
    if window is not None:
        from leastwise.many.windows import rolling

        return rolling(formula, data, window, by=by, expanding=expanding, min_rows=min_rows, **options)
    if expanding:
        raise LeastwiseError("expanding= needs window=, the size of the first window.")
    if min_rows is not None:
        raise LeastwiseError("min_rows= needs window=, since it is the fewest rows that a window is fitted from.")
    if by is not None:
        from leastwise.many.fits import fit_by

        return fit_by(formula, data, by, **options)
    return _only(fit_rows(*open_table(formula, data, cast(FitOptions, options))))


def fit_each(formulas: Sequence[str], data: Any, **options: Unpack[FitOptions]) -> list[Fit]:
    """Fit several formulas with the same options, reading the data once. `lw.table` sets the fits side by side."""
    if isinstance(formulas, str) or not formulas:
        raise LeastwiseError('Give a list of formulas, as in ["y ~ x", "y ~ x + z"].')
    with tempfile.TemporaryFile(prefix="leastwise-") as file:
        return [fit for opened in open_tables(formulas, data, options, file) for fit in fit_rows(*opened)]


def fit_xy(X: Any, y: Any, intercept: bool = True, weights: Any = None, **options: Unpack[MethodOptions]) -> Fit:
    """Fit y to the columns of X: an array of any real type and order, a memory map, a sparse matrix or a Dask array.

    The keywords are those of `fit`, but `cluster` and `folds` take arrays of labels, and several clusters a dict of
    them. With several columns in y, the result is a `Fits`.
    """
    return _only(fit_rows(*open_arrays(X, y, intercept, weights, options)))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` or `leastwise fit --save` wrote."""
    from leastwise.output import saving

    def restore(content: dict[str, Any]) -> Any:
        if "families" not in content:
            return Fit(*saving.fit_from(content))
        from leastwise.many.fits import Fits
        from leastwise.many.saving import fits_from

        return Fits(*fits_from(content))

    return saving.read(os.fspath(path), restore)


def _only(fits: list[Fit]) -> Any:
    if len(fits) == 1:
        return fits[0]
    from leastwise.many.fits import Fits

    return Fits.of_responses(fits)
