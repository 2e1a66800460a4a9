"""Accepts what users pass as X, y, weights and groupings, without copying it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.data.dask import DaskParts, is_dask
from leastwise.data.parts import Parts
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Array, is_pandas, is_sparse
from leastwise.support.wording import quoted


@dataclass(frozen=True)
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
            raise LeastwiseError(
                f"{first} and {name} have the same row labels in different orders. Reorder one with .loc to pair the "
                "rows by label, or pass .to_numpy() to pair them by position."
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
    if len(given) == width and all(isinstance(name, str) for name in given) and len(set(given)) == width:
        return given
    return [stem] if width == 1 else [f"{stem}{k}" for k in range(1, width + 1)]


def _matrices(origin: str, X: Any, y: Any, weights: Any, groupings: dict[str, Any]) -> Matrices:
    if is_sparse(X):
        X = (X if X.ndim == 2 else X.reshape(-1, 1)).tocsr()
        real(X.data, "X")
    elif hasattr(X, "columns") and len(X.columns):
        columns = enumerate(_columns_of(X), 1)
        X = [real(column, f"Column {quoted(series_name(column) or k)} of X") for k, column in columns]
    else:
        X = _as_table(real(X, "X"), "X")
    height = len(X[0]) if isinstance(X, list) else X.shape[0]
    others = {
        "y": None if y is None else _as_table(real(y, "y"), "y"),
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

    def as_array(data: Any) -> Any:
        return dask.array.asarray(data.to_dask_array(lengths=True) if hasattr(data, "to_dask_array") else data)

    given = {"X": X, "y": y, "weights": weights, **{f"cluster {name}": values for name, values in groupings.items()}}
    arrays = {name: as_array(data) for name, data in given.items() if data is not None}
    for name, array in arrays.items():
        if np.isnan(array.shape).any():
            arrays[name] = array = array.copy().compute_chunk_sizes()
        if array.ndim not in (1, 2):
            raise LeastwiseError(f"{name} has {array.ndim} dimensions. Give it one row for each observation.")
        if len(array) != len(arrays["X"]):
            raise _mismatch(len(arrays["X"]), name, len(array))
    rows = arrays["X"].chunks[0]
    # Left unoptimised, X and a y made from it share their tasks.
    delayed = {
        name: array.rechunk((rows, -1)[: array.ndim]).to_delayed(optimize_graph=False).ravel()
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
