"""The ways to make a fit."""

import os
from dataclasses import replace
from typing import Any, Unpack

from leastwise.data.columns import Kind, TimesAppear
from leastwise.data.matrices import matrix_parts, series_name
from leastwise.data.options import ReadOptions
from leastwise.design.arrays import ArrayReader
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.settings import Method, StochasticDescent, method_for
from leastwise.inference.sandwich import Errors
from leastwise.output import saving
from leastwise.pipeline import check_request, fit_rows
from leastwise.result import Fit
from leastwise.support import limits
from leastwise.support.distributions import check_level


def fit(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    errors: str | None = None,
    cluster: str | None = None,
    lags: int | None = None,
    method: Method | str = None,
    level: float = 0.95,
    **options: Unpack[ReadOptions],
) -> Fit:
    """Fit a formula to a path, glob, folder, frame, dict of columns or iterable of batches.

    `errors` is "classical", "hc0" to "hc3", "cluster" (by the column `cluster`) or "hac" (with `lags`).
    """
    # Imported here so that work on arrays never loads polars.
    from leastwise.data.source import source
    from leastwise.design.formula.parser import parse
    from leastwise.design.tables import TableReader, column_name, formula_for

    weights, cluster = column_name(weights, "weights"), column_name(cluster, "cluster")
    chosen, wanted, level = method_for(method), Errors.of(errors, cluster, lags), check_level(level)
    check_request(chosen, wanted)
    syntax = parse(formula)
    opened = source(data, reread=wanted.kind != "classical" or isinstance(chosen, StochasticDescent), **options)
    reader = TableReader(
        formula_for(syntax, opened, [weights, cluster]),
        opened.options,
        weights,
        cluster,
        limit=_column_limit(chosen),
        alone=len(opened.parts.items) == 1,
        restartable=opened.repeatable,
    )
    timed: dict[str, Kind] = {}
    while True:
        try:
            rows = Rows(opened.parts, replace(reader, kinds=dict(timed)), opened.repeatable)
            return Fit.of(fit_rows(rows, chosen, wanted, level), opened.paths)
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
    method: Method | str = None,
    level: float = 0.95,
) -> Fit:
    """Fit y to the columns of X: an array of any real type and order, a memory map, a sparse matrix or a Dask array."""
    cluster_name = None if cluster is None else series_name(cluster) or "cluster"
    chosen, wanted, level = method_for(method), Errors.of(errors, cluster_name, lags), check_level(level)
    check_request(chosen, wanted)
    if y is None:
        raise LeastwiseError("y is None. Give the response, one value for each row of X.")
    parts, names = matrix_parts(X, y, weights, cluster)
    response = series_name(y) or "y"
    while response in names:
        response += "_"
    reader = ArrayReader(names, bool(intercept), response, weighted=weights is not None, limit=_column_limit(chosen))
    mapped = tuple(str(array.filename) for array in (X, y, weights) if hasattr(type(array), "flush") and array.filename)
    return Fit.of(fit_rows(Rows(parts, reader), chosen, wanted, level), mapped)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` or `leastwise fit --save` wrote."""
    return Fit.of(saving.read(os.fspath(path)), ())


def _column_limit(method: Method) -> int:
    return limits.DESCENT_COLUMNS if isinstance(method, StochasticDescent) else limits.COLUMNS
