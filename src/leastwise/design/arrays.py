"""Reads arrays and sparse matrices as they are: a column of X is a column of the design."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import compress
from typing import Any

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.data.columns import Grouping, stored_rounding
from leastwise.data.levels import level_of
from leastwise.data.matrices import Matrices, exact_parts
from leastwise.data.places import Places
from leastwise.design.block import ONE, Block, Columns, Key, Origin, SparseColumns, response_key
from leastwise.design.census import Census
from leastwise.design.coding import coded_designs
from leastwise.design.design import Design, Variable
from leastwise.design.screening import refuse_infinite, usable_rows
from leastwise.design.spec import Spec
from leastwise.design.width import FOR_MOMENTS, Capacity
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.frozen import frozen

_BLOCK_CELLS = 1 << 19


@frozen
class ArrayReader:
    spec: Spec
    names: Sequence[str]  # of X's columns
    capacity: Capacity = FOR_MOMENTS
    unused: Mask | None = None  # columns of X to read as zero, whatever they hold

    @cached_property
    def predictor_keys(self) -> tuple[Key, ...]:
        return tuple(map(Key, range(len(self.names))))

    @cached_property
    def responses(self) -> list[str]:
        return [response.label for response in self.spec.formula.responses]

    def dense_keys(self, part: Matrices) -> tuple[Key, ...]:
        responses = [] if part.y is None else self.responses
        if part.y is not None and part.y.shape[1] != len(responses):
            raise LeastwiseError(f"y has {part.y.shape[1]} columns, but this fit has {len(responses)}. Give the same.")
        return (ONE, *(() if part.is_sparse else self.predictor_keys), *map(response_key, responses))

    def check(self, census: Census) -> None:
        self.capacity.check(len(self.names))
        if not self.names and not self.spec.formula.intercept:
            raise LeastwiseError("X has no columns and there is no intercept, so there is nothing to estimate.")

    def designs(self, census: Census) -> list[Design]:
        variables = dict.fromkeys(self.names, Variable("number"))  # a sparse matrix has no ranges
        variables |= {name: Variable("number", *ends) for name, ends in census.ranges.items()}
        return coded_designs(self.spec, variables, {}, self.capacity)

    def ranges(self, low: Floats, high: Floats) -> dict[str, tuple[float, float]]:
        """From the extremes of [1 X y]."""
        return dict(zip(self.names, zip(low[1:].tolist(), high[1:].tolist(), strict=True), strict=False))

    def blocks(self, part: Matrices, precise: bool, survey: bool) -> Iterator[Block]:
        keys, columns = self.dense_keys(part), part.dense_columns()
        cells = len(keys) + (part.X.nnz // max(part.height, 1) if part.is_sparse else 0)
        # A block is no smaller than what summarises it, or merging would take longer than reading.
        summary = 8 * len(self.names) ** 2 if survey and self.capacity.is_quadratic else 8 * len(self.names)
        size = min(max(max(_BLOCK_CELLS, summary) // cells, 1), 1 << 20)
        for start in range(0, part.height, size):
            yield self._block(part, keys, columns, slice(start, min(start + size, part.height)), survey)

    def _block(self, part: Matrices, keys: tuple[Key, ...], columns: list[Array], rows: slice, survey: bool) -> Block:
        places = Places.of_rows(part.origin, rows.start, rows.stop - rows.start)
        values = _copied(part, columns, rows)
        weights = None if part.weights is None else part.weights[rows].astype(float)
        sparse = _sparse_rows(part.X, rows) if part.is_sparse else None
        unused = self.unused if self.unused is not None and self.unused.any() else None
        if unused is not None and sparse is None:
            values[1 + np.flatnonzero(unused)] = 0
        elif unused is not None and sparse is not None:
            sparse.data = np.where(unused[sparse.indices], 0, sparse.data)
        groups = {name: cells[rows] for name, cells in part.groupings.items()}
        names = ["", *(() if part.is_sparse else self.names), *self.responses]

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
        missing |= {name: _unlabelled(cells) for name, cells in groups.items() if name not in missing}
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
                tail := exact_parts(column[rows][kept])[1:] if column.itemsize >= 8 else ()
            ):
                tails[row] = tail
            if survey:
                rounding[row] = stored_rounding(values[row], column.dtype)
        if survey and census.rows and sparse is None:
            low, high = extremes if isinstance(kept, slice) else (values.min(axis=1), values.max(axis=1))
            census.ranges.update(self.ranges(low, high))
        inputs = {} if part.is_sparse else dict(zip(self.names, values[1:], strict=False))
        if unused is not None and inputs:
            inputs = {name: inputs[name] for name in compress(self.names, ~unused)}
        entries = None if sparse is None else self._sparse_columns(sparse, kept, places)
        return Block(
            columns=Columns(keys=keys, values=values, rounding=rounding, tails=tails, sparse=entries),
            origin=Origin(census=census, places=places, kept=kept, inputs=inputs),
            weights=weights,
            groupings={name: _grouping(cells[kept]) for name, cells in groups.items()},
        )

    def _sparse_columns(self, sparse: Any, kept: Integers | slice, places: Places) -> SparseColumns:
        sparse = sparse if isinstance(kept, slice) else sparse[kept]
        if (infinite := np.isinf(sparse.data)).any():
            entry = infinite.argmax()
            row = np.searchsorted(sparse.indptr, entry, "right") - 1
            refuse_infinite(self.names[sparse.indices[entry]], sparse.data[[entry]], places.take(kept).take(row[None]))
        values = expansion.of(sparse.data)
        rounding = np.broadcast_to(stored_rounding(values[0], sparse.dtype), len(self.names))
        return SparseColumns(self.predictor_keys, sparse.indptr, sparse.indices, values, rounding)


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
        values[row] = exact_parts(column[rows])[0] if column.dtype.names else column[rows]
    return values


def _unlabelled(cells: Array) -> Mask:
    if cells.dtype.kind == "O":
        return np.array([cell is None or type(cell).__name__ == "NAType" or cell != cell for cell in cells], bool)
    return cells != cells


def _grouping(cells: Array) -> Grouping:
    if cells.dtype.kind in "biumM":
        return Grouping(cells.astype(np.int64, copy=False), cells)
    if cells.dtype.kind == "f":
        return Grouping((cells.astype(float) + 0.0).view(np.int64), cells)
    levels = np.array(list(map(level_of, cells)), str) if cells.dtype.kind == "O" else cells
    distinct, codes = np.unique(levels, return_inverse=True)
    hashes = b"".join(blake2b(ascii(level).encode(), digest_size=8).digest() for level in distinct.tolist())
    return Grouping(np.frombuffer(hashes, np.int64)[codes], cells)
