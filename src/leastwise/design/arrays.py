"""Reads arrays and sparse matrices as they are: a column of X is a column of the design."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.data.columns import stored_rounding
from leastwise.data.levels import level_of
from leastwise.data.matrices import Matrices
from leastwise.data.places import Places
from leastwise.design.block import ONE, Block, Key, Scattered, response_key
from leastwise.design.census import Census
from leastwise.design.design import Design, Variable, array_design
from leastwise.design.screening import refuse_infinite, usable_rows
from leastwise.design.width import check_columns
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats, Integers, Mask

_BLOCK_CELLS = 1 << 19


@dataclass(frozen=True)
class ArrayReader:
    names: list[str]
    intercept: bool = True
    response: str = "y"
    responses: int = 1
    weighted: bool = False
    limit: int = limits.COLUMNS

    @cached_property
    def predictor_keys(self) -> tuple[Key, ...]:
        return tuple(map(Key, range(len(self.names))))

    def dense_keys(self, part: Matrices) -> tuple[Key, ...]:
        responses = 0 if part.y is None else part.y.shape[1]
        if part.y is not None and responses != self.responses:
            raise LeastwiseError(f"y has {responses} columns, but a fit has one response. Fit each column by itself.")
        return (ONE, *(() if part.is_sparse else self.predictor_keys), *map(response_key, range(responses)))

    def check(self, census: Census) -> None:
        check_columns(len(self.names), self.limit)
        if not self.names and not self.intercept:
            raise LeastwiseError("X has no columns and there is no intercept, so there is nothing to estimate.")

    def design(self, census: Census) -> Design:
        variables = {name: Variable("number", *census.range_of(name)) for name in self.names}
        return array_design(variables, self.response, self.intercept, self.weighted)

    def ranges(self, low: Floats, high: Floats) -> dict[str, tuple[float, float]]:
        """From the extremes of [1 X y]."""
        return dict(zip(self.names, zip(low[1:].tolist(), high[1:].tolist(), strict=True), strict=False))

    def blocks(self, part: Matrices, precise: bool, survey: bool) -> Iterator[Block]:
        keys, columns = self.dense_keys(part), part.dense_columns()
        cells = len(keys) + (part.X.nnz // max(part.height, 1) if part.is_sparse else 0)
        # A block is no smaller than what summarises it, or merging would take longer than reading.
        summary = 8 * len(self.names) ** 2 if survey and self.limit == limits.COLUMNS else 8 * len(self.names)
        size = min(max(max(_BLOCK_CELLS, summary) // cells, 1), 1 << 20)
        for start in range(0, part.height, size):
            yield self._block(part, keys, columns, slice(start, min(start + size, part.height)), survey)

    def _block(self, part: Matrices, keys: tuple[Key, ...], columns: list[Array], rows: slice, survey: bool) -> Block:
        places = Places.of_rows(part.origin, rows.start, rows.stop - rows.start)
        values = _copied(part, columns, rows)
        weights = None if part.weights is None else part.weights[rows].astype(float)
        sparse = _sparse_rows(part.X, rows) if part.is_sparse else None
        clusters = None if part.clusters is None else part.clusters[rows]
        names = ["", *(() if part.is_sparse else self.names), *[self.response] * self.responses]

        # A survey needs each column's extremes, which show at no further cost whether it is all finite.
        extremes = [values.min(axis=1), values.max(axis=1)] if survey else [np.einsum("ij->i", values)]
        suspects = [
            row
            for row, ends in enumerate(zip(*map(np.ndarray.tolist, extremes), strict=True))
            if not math.isfinite(sum(ends))
        ]
        missing = {names[row]: np.isnan(values[row]) for row in suspects}
        if weights is not None:
            missing["weights"] = np.isnan(weights)
        if clusters is not None:
            missing["cluster"] = _unlabelled(clusters)
        if sparse is not None and np.isnan(sparse.data).any():
            missing["X"] = sparse @ np.zeros(sparse.shape[1]) != 0
        kept, census = usable_rows(missing, weights, np.zeros(len(places), bool), places)

        values, weights = values[:, kept], None if weights is None else weights[kept]
        for row in suspects:
            refuse_infinite(names[row], values[row], places.take(kept))
        if weights is not None:
            refuse_infinite("weights", weights, places.take(kept))
        tails, rounding = {}, np.zeros(len(keys))
        for row, column in enumerate(columns, 1):
            if column.dtype != np.float64 and (
                tail := expansion.of(column[rows][kept])[1:] if column.itemsize >= 8 else ()
            ):
                tails[row] = tail
            if survey:
                rounding[row] = stored_rounding(values[row], column.dtype)
        if survey and census.rows and sparse is None:
            low, high = extremes if isinstance(kept, slice) else (values.min(axis=1), values.max(axis=1))
            census.ranges.update(self.ranges(low, high))
        return Block(
            keys,
            values,
            tails,
            rounding,
            None if sparse is None else self._scattered(sparse, kept, places),
            weights,
            expansion.PRECISE_TERMS,
            census,
            places,
            kept,
            inputs={} if part.is_sparse else dict(zip(self.names, values[1:], strict=False)),
            clusters=None if clusters is None else _sortable(clusters[kept]),
        )

    def _scattered(self, sparse: Any, kept: Integers | slice, places: Places) -> Scattered:
        sparse = sparse if isinstance(kept, slice) else sparse[kept]
        for entry in np.flatnonzero(np.isinf(sparse.data))[:1]:
            row = np.searchsorted(sparse.indptr, entry, "right") - 1
            refuse_infinite(self.names[sparse.indices[entry]], sparse.data[[entry]], places.take(kept).take(row[None]))
        values = expansion.of(sparse.data)
        rounding = np.broadcast_to(stored_rounding(values[0], sparse.dtype), len(self.names))
        return Scattered(self.predictor_keys, sparse.indptr, sparse.indices, values, rounding)


def _sparse_rows(matrix: Any, rows: slice) -> Any:
    """A view, unless some entry is given twice."""
    if not matrix.has_canonical_format:
        (copy := matrix[rows].copy()).sum_duplicates()
        return copy
    starts = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    return type(matrix)(
        (matrix.data[entries], matrix.indices[entries], starts - starts[0]), (len(starts) - 1, matrix.shape[1])
    )


def _copied(part: Matrices, columns: list[Array], rows: slice) -> Floats:
    """[1 X y] for some rows, a column to a row, in whichever memory order copies fastest."""
    is_array = isinstance(part.X, np.ndarray)
    by_rows = is_array and part.X.shape[1] > 16 and abs(part.X.strides[1]) < abs(part.X.strides[0])
    values = np.empty((len(columns) + 1, rows.stop - rows.start), order="F" if by_rows else "C")
    values[0] = 1
    done = part.X.shape[1] if is_array else 0
    if is_array:
        values[1 : done + 1] = part.X[rows].T
    for row, column in enumerate(columns[done:], done + 1):
        values[row] = column[rows]
    return values


def _unlabelled(clusters: Array) -> Mask:
    if clusters.dtype.kind == "O":
        return np.array([name is None or type(name).__name__ == "NAType" or name != name for name in clusters], bool)
    return clusters != clusters


def _sortable(clusters: Array) -> Array:
    return np.array(list(map(level_of, clusters)), str) if clusters.dtype.kind == "O" else clusters
