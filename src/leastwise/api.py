"""The ways to make a fit."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from leastwise.data.columns import Kind, TimesAppear
from leastwise.data.options import ReadOptions
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimator import Estimator
from leastwise.opening import open_arrays, open_table
from leastwise.pipeline import fit_rows
from leastwise.result import Fit


def fit(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    errors: str | None = None,
    cluster: str | Sequence[str] | None = None,
    lags: int | None = None,
    method: Estimator | str | None = None,
    level: float = 0.95,
    **options: Unpack[ReadOptions],
) -> Fit:
    """Fit a formula to a path, glob, folder, frame, dict of columns or iterable of batches.

    `errors` is "classical", "hc0" to "hc3", "cluster" (by the column `cluster`) or "hac" (with `lags`).
    """
    rows, estimator = open_table(
        formula, data, options, method=method, weights=weights, errors=errors, cluster=cluster, lags=lags, level=level
    )
    timed: dict[str, Kind] = {}
    while True:
        try:
            return _only(fit_rows(replace(rows, reader=replace(rows.reader, kinds=dict(timed))), estimator))  # type: ignore[type-var]
        except TimesAppear as discovery:
            if discovery.column in timed:
                raise
            timed[discovery.column] = "datetime"


def fit_xy(
    X: Any,
    y: Any,
    intercept: bool = True,
    weights: Any = None,
    *,
    errors: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    method: Estimator | str | None = None,
    level: float = 0.95,
) -> Fit:
    """Fit y to the columns of X: an array of any real type and order, a memory map, a sparse matrix or a Dask array."""
    rows, estimator = open_arrays(
        X, y, intercept, weights, method=method, errors=errors, cluster=cluster, lags=lags, level=level
    )
    return _only(fit_rows(rows, estimator))


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` or `leastwise fit --save` wrote."""
    from leastwise.output import saving

    return Fit(*saving.read(os.fspath(path)))


def _only(fits: list[Fit]) -> Fit:
    if len(fits) > 1:
        raise LeastwiseError(f"There are {len(fits)} responses, but a fit has one response. Fit each column by itself.")
    return fits[0]
