"""Accepts what users pass as X, y, weights and groupings, without copying it."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.data.dask import DaskParts, RowLabels, is_dask
from leastwise.data.parts import Parts
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Array, is_pandas, is_sparse
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted

# Values that no NumPy type holds, such as decimals or large integers with a gap, as a double and what it leaves over.
_WIDE = np.dtype([("double", "f8"), ("rest", "f8")])


@frozen
class Matrices:
    """One part of the data for `fit_xy`."""

    X: Any  # an array, a SciPy matrix in compressed rows, or a list of columns of unlike types
    y: Array | None  # rows × responses
    weights: Array | None
    groupings: dict[str, Array]
    height: int
    origin: str = ""

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.X, np.ndarray | list)

    def take(self, rows: Array) -> "Matrices":
        X = [column[rows] for column in self.X] if isinstance(self.X, list) else self.X[rows]
        y, weights = (None if values is None else values[rows] for values in (self.y, self.weights))
        groupings = {name: cells[rows] for name, cells in self.groupings.items()}
        return Matrices(X, y, weights, groupings, len(rows), self.origin)

    def dense_columns(self) -> list[Array]:
        predictors = [] if self.is_sparse else self.X if isinstance(self.X, list) else self.X.T
        return [*predictors, *(() if self.y is None else self.y.T)]


def matrix_parts(X: Any, y: Any, weights: Any, groupings: dict[str, Any]) -> tuple[Parts[Matrices], list[str]]:
    """The parts, and the names of X's columns."""
    if any(map(is_dask, (X, y))):
        return _dask_parts(X, y, weights, groupings)
    check_aligned(
        {"X": X, "y": y, "weights": weights, **{f"cluster {name}": values for name, values in groupings.items()}}
    )
    part = _matrices("", X, y, weights, groupings)
    return Parts([part]), _names(X, len(part.X) if isinstance(part.X, list) else part.X.shape[1])


def check_aligned(given: dict[str, Any]) -> None:
    """Rows pair by position, which is a slip if pandas' labels show the same rows in another order."""
    indexes = {name: data.index for name, data in given.items() if is_pandas(data, "Series", "DataFrame")}
    for (first, index), (name, other) in pairwise(indexes.items()):
        if len(index) == len(other) and not index.equals(other) and index.isin(other).all():
            raise _misaligned(first, name)


def _misaligned(first: str, second: str) -> LeastwiseError:
    return LeastwiseError(
        f"{first} and {second} have the same row labels in different orders. Reorder one with .loc to pair the rows by "
        "label, or pass arrays to pair them by position."
    )


def series_name(data: Any) -> str | None:
    name = getattr(data, "name", None)
    return name if isinstance(name, str) and name and not hasattr(data, "chunks") else None


def response_names(y: Any, taken: list[str]) -> list[str]:
    """One for each column of y, unlike any of X's."""
    shape = y.shape if hasattr(y, "shape") else (0, *np.shape(next(iter(y), 0)))
    names = _names(y, (*shape, 1)[1], "y")
    while not set(names).isdisjoint(taken):
        names = [f"{name}_" for name in names]
    return names


def _names(X: Any, width: int, stem: str = "x") -> list[str]:
    given = list(getattr(X, "columns", [series_name(X)]))
    is_named = all(isinstance(name, str | Integral) for name in given) and given != list(range(width))
    if is_named and len(names := list(dict.fromkeys(map(str, given)))) == len(given) == width:
        return names
    return [stem] if width == 1 else [f"{stem}{k}" for k in range(1, width + 1)]


def in_order_of(X: Any, names: list[str]) -> Any:
    """A frame's columns by these names, if it has them; or by their numbers, if those are 0, 1, 2, … in any order."""
    labels = {str(label): label for label in getattr(X, "columns", ()) if isinstance(label, str | Integral)}
    for order in (names, list(map(str, range(len(labels))))):
        if order and labels.keys() >= set(order):
            return X[[labels[name] for name in order]]
    return X


def _matrices(origin: str, X: Any, y: Any, weights: Any, groupings: dict[str, Any]) -> Matrices:
    if is_sparse(X):
        X = (X if X.ndim == 2 else X.reshape(-1, 1)).tocsr()
        real(X.data, "X")
    elif hasattr(X, "columns") and len(X.columns):
        columns = enumerate(_columns_of(X), 1)
        X = [exact(column, f"Column {quoted(series_name(column) or k)} of X") for k, column in columns]
    else:
        X = _as_table(exact(X, "X"), "X")
        X = list(X.T) if X.dtype == _WIDE else X
    height = len(X[0]) if isinstance(X, list) else X.shape[0]
    others = {
        "y": None if y is None else _as_table(exact(y, "y"), "y"),
        "weights": None if weights is None else _as_vector(real(weights, "weights"), "weights"),
    }
    groups = {name: _as_vector(np.asarray(values), name) for name, values in groupings.items()}
    for name, values in (*others.items(), *groups.items()):
        if values is not None and len(values) != height:
            raise _mismatch(height, name, len(values))
    return Matrices(X, others["y"], others["weights"], groups, height, origin)


def _columns_of(frame: Any) -> Iterable[Any]:
    if hasattr(frame, "items"):  # pandas
        return [column for _, column in frame.items()]
    return frame.iter_columns() if hasattr(frame, "iter_columns") else frame.columns  # polars, or Arrow


def _mismatch(height: int, name: str, length: int) -> LeastwiseError:
    return LeastwiseError(
        f"X has {height:,} rows but {name} has length {length:,}. Give both one row for each observation."
    )


def real(data: Any, name: str) -> Array:
    """An array of real numbers, with NaN for whatever marks a missing value."""
    try:
        if isinstance(data, np.ma.MaskedArray) and data.dtype.kind in "biuf":
            return np.where(data.mask, np.nan, data.data) if data.mask.any() else data.data
        values = np.asarray(data)
        if values.dtype.kind == "O":
            if hasattr(data, "isna"):
                values = data.to_numpy(object, na_value=np.nan)
            if not any(isinstance(value, str | bytes) for value in values.flat):
                values = values.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise LeastwiseError(f"{name} is not a rectangular array of numbers ({error}).") from None
    if values.dtype.kind not in "biuf":
        raise LeastwiseError(
            f"{name} holds {values.dtype} values, not real numbers. For text and dates, use fit() with a formula."
        )
    return values


def exact(data: Any, name: str) -> Array:
    """As `real`, but wide if doubles would round the values."""
    if isinstance(data, np.ndarray) and data.dtype == _WIDE:
        return data
    declared = str(getattr(data, "dtype", getattr(data, "type", "object"))).lower()
    values = real(data.cast(float) if declared.endswith("int128") else data, name)
    if values.dtype != np.float64 or "float" in declared or "double" in declared:
        return values
    if "int" in declared and not (np.abs(values) >= expansion.LARGEST_WHOLE).any():
        return values
    listing = next((getattr(data, name) for name in ("to_pylist", "to_list") if hasattr(data, name)), lambda: data)
    cells = np.array(listing(), object).ravel()
    if set(map(type, cells)) <= {float, np.float64, type(None)}:
        return values
    wide = np.zeros(values.shape, _WIDE)
    wide["double"] = values
    for k in np.flatnonzero(np.isfinite(values)):
        if isinstance(cells[k], Decimal | int) and cells[k] != (double := values.item(k)):
            wide["rest"].flat[k] = Fraction(cells[k]) - Fraction(double)
    return wide if wide["rest"].any() else values


def exact_parts(column: Array) -> expansion.Expansion:
    """A column of X or y as a sum of doubles."""
    return (column["double"], column["rest"]) if column.dtype == _WIDE else expansion.of(column)


def _as_table(values: Array, name: str) -> Array:
    if values.ndim not in (1, 2):
        raise LeastwiseError(f"{name} has {values.ndim} dimensions. Give it one row for each observation.")
    return values[:, None] if values.ndim == 1 else values


def _as_vector(values: Array, name: str) -> Array:
    if _as_table(values, name).shape[1] != 1:
        raise LeastwiseError(f"{name} has shape {values.shape}. Give it one value for each observation.")
    return values.reshape(-1)


def _dask_parts(X: Any, y: Any, weights: Any, groupings: dict[str, Any]) -> tuple[Parts[Matrices], list[str]]:
    import dask
    import dask.array

    given = {"X": X, "y": y, "weights": weights, **{f"cluster {name}": values for name, values in groupings.items()}}
    given = {name: data for name, data in given.items() if data is not None}
    labels = RowLabels.of({name: data for name, data in given.items() if hasattr(data, "to_dask_array")})
    for first, second in pairwise(labels):
        if labels[first].is_reordered(labels[second]):
            raise _misaligned(first, second)
    arrays = {
        name: data.to_dask_array(lengths=labels[name].lengths) if name in labels else dask.array.asarray(data)
        for name, data in given.items()
    }
    for name, array in arrays.items():
        if np.isnan(array.shape).any():
            arrays[name] = array = array.copy().compute_chunk_sizes()
        if array.ndim not in (1, 2):
            raise LeastwiseError(f"{name} has {array.ndim} dimensions. Give it one row for each observation.")
        if len(array) != len(arrays["X"]):
            raise _mismatch(len(arrays["X"]), name, len(array))
    rows = arrays["X"].chunks[0]
    # A frame keeps the types of its columns. Left unoptimised, an array X and a y made from it share their tasks.
    delayed = {
        name: given[name].to_delayed()
        if name in labels and labels[name].lengths == rows
        else array.rechunk((rows, -1)[: array.ndim]).to_delayed(optimize_graph=False).ravel()
        for name, array in arrays.items()
    }
    parts = [
        dask.delayed(_matrices)(
            f"chunk {k}",
            *(delayed[name][k] if name in delayed else None for name in ("X", "y", "weights")),
            {name: delayed[f"cluster {name}"][k] for name in groupings},
        )
        for k in range(len(rows))
    ]
    return DaskParts(parts, None), _names(X, (*arrays["X"].shape, 1)[1])
