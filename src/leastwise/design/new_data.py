"""Reads more data the way a fitted design read its own."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.data.matrices import exact, in_order_of, matrix_parts, real
from leastwise.data.options import ReadOptions
from leastwise.design.arrays import ArrayReader
from leastwise.design.design import Design
from leastwise.design.formula.expressions import names_in
from leastwise.design.formula.terms import Formula
from leastwise.design.rows import Rows
from leastwise.design.spec import Errors, Spec
from leastwise.design.width import FOR_ROWS
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Mask, is_pandas, is_sparse
from leastwise.support.wording import counted, listed, printable


def rows_to_predict(
    design: Design,
    data: Any,
    options: ReadOptions,
    whole_rows: bool = False,
    *,
    weighted: bool = False,
    lenient: bool = False,
    unused: Mask | None = None,
) -> Rows:
    """With `weighted`, blocks have weights if the data does. `lenient` leaves out rows that would be refused.

    The columns that only `unused` terms have are not read.
    """
    if _is_row_of_frame(design, data):
        data = data.to_dict()
    if _is_positional(design, data):
        is_table = is_sparse(data) or hasattr(data, "columns") or hasattr(data, "dask")
        X = data if is_table else np.atleast_1d((exact if design.formula.is_positional else real)(data, "X"))
        if not design.formula.is_positional:
            data = _by_name(design, X)
        else:
            is_one_row = len(design.variables) > 1 and getattr(X, "ndim", 2) == 1
            return _array_rows(design, X.reshape(1, -1) if is_one_row else X, None, None, unused)
    spec = _for_new_rows(design.spec, weighted, unused)
    return _table_rows(design, spec, data, options, with_response=False, whole_rows=whole_rows, lenient=lenient)


def rows_observed(
    design: Design,
    data: Any,
    options: ReadOptions,
    fitted: bool = True,
    reread: bool = False,
    unused: Mask | None = None,
) -> Rows:
    """With the response: the rows that were `fitted`, or else new ones, which are neither weighted nor filtered.

    For a fit made from arrays, `data` is (X, y) or (X, y, weights).
    """
    if isinstance(data, Rows):  # read already, as those of one group are
        return data
    weighted = fitted and design.spec.weights is not None
    if (
        design.formula.is_positional
        and isinstance(data, tuple)
        and len(data) in (2, 3)
        and not isinstance(data[1], Mapping)
    ):
        X, y, weights = data[0], data[1], data[2] if len(data) > 2 else None
        if weighted and weights is None:
            raise LeastwiseError("This fit was weighted. Give its data as (X, y, weights).")
        return _array_rows(design, X, y, weights if weighted else None, unused)
    if design.formula.is_positional and _is_positional(design, data):
        raise LeastwiseError("This needs the response as well. Give the data as a pair: (X, y).")
    is_array_fit = design.formula.is_positional  # whose clusters and folds were not columns
    spec = design.spec if fitted and not is_array_fit else _for_new_rows(design.spec, weighted, unused)
    reread = reread or (fitted and bool(spec.time))  # rows that prove to be out of order are read again
    return _table_rows(design, spec, data, options, reread=reread, lenient=not fitted)


def without_terms(formula: Formula, unused: Mask | None) -> Formula:
    """Those terms keep their places, by which columns are keyed, but have no factors."""
    if unused is None or not unused.any():
        return formula
    terms = [() if is_unused else term for term, is_unused in zip(formula.terms, unused, strict=True)]
    return replace(formula, terms=terms)


def _for_new_rows(spec: Spec, weighted: bool, unused: Mask | None) -> Spec:
    formula, weights = without_terms(spec.formula, unused), spec.weights if weighted else None
    return replace(spec, formula=formula, weights=weights, errors=Errors(), folds=None, bootstrap=None, where=None)


def _is_row_of_frame(design: Design, data: Any) -> bool:
    return is_pandas(data, "Series") and any(name in data.index for name in design.variables)


def _is_positional(design: Design, data: Any) -> bool:
    if isinstance(data, list | tuple):
        return not data or isinstance(data[0], numbers.Number | list | tuple | np.ndarray | type(None))
    if hasattr(data, "shape") and hasattr(data, "columns"):  # a frame, for a fit whose columns had no names
        has_own_names = next(iter(design.variables), "x") not in ("x", "x1")
        return (
            design.formula.is_positional
            and not has_own_names
            and not set(design.variables) & set(map(str, data.columns))
        )
    is_array = hasattr(data, "shape") and not getattr(getattr(data, "dtype", None), "names", None)
    return is_array or isinstance(data, numbers.Number | range)


def _by_name(design: Design, X: Any) -> dict[str, Any]:
    if len(design.variables) != 1 or X.shape[1:] not in ((), (1,)):
        names = listed([printable(name) for name in design.variables])
        raise LeastwiseError(f"This model finds its columns by name. Give a frame, a file or a dict with {names}.")
    return dict.fromkeys(design.variables, X.reshape(-1))


def _array_rows(design: Design, X: Any, y: Any, weights: Any, unused: Mask | None) -> Rows:
    parts, names = matrix_parts(in_order_of(X, list(design.variables)), y, weights, {})
    if len(names) != len(design.variables):
        raise LeastwiseError(
            f"X has {counted(len(names), 'column')}, but the fit had {len(design.variables):,}. Give the same columns."
        )
    return Rows(parts, ArrayReader(design.spec, list(design.variables), FOR_ROWS, unused))


def _table_rows(design: Design, spec: Spec, data: Any, options: ReadOptions, reread: bool = False, **how: Any) -> Rows:
    # Imported here so that work on arrays never loads polars.
    from leastwise.data.header import folded
    from leastwise.data.source import source
    from leastwise.design.roles import Roles, header_of
    from leastwise.design.tables import TableReader

    opened, roles = source(data, reread=reread, **options), Roles(spec, how.get("with_response", True))
    weights = set(names_in(spec.weighting)) if spec.weighting and not roles.with_response else set()
    header = set(map(folded, header_of(opened, roles.wanted.names))) if weights or roles.lags else set()
    if not set(map(folded, weights)) <= header:
        spec = replace(spec, weights=None)
    lags_given = bool(roles.lags) and set(map(folded, roles.lags)) <= header
    if spec is not design.spec and (lags_given or not roles.lags):  # new rows need no order
        spec = replace(spec, time=None, unit=None)
    known = design.others | design.variables
    return TableReader(
        spec,
        opened.options,
        kinds={name: variable.kind for name, variable in known.items()},
        levels={name: variable.levels for name, variable in known.items() if variable.levels},
        local_days=frozenset(name for name, variable in known.items() if variable.local_days),
        capacity=FOR_ROWS,
        lags_given=lags_given,
        **how,
    ).rows(opened)
