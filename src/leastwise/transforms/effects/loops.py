"""The loops over rows and cells that absorbing effects spends its time in: by _loops.c, or else by NumPy and SciPy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from leastwise.arithmetic.expansion import two_product, two_sum
from leastwise.arithmetic.kernel import kernel_name
from leastwise.moments.keyed import group_sums
from leastwise.support.arrays import Floats, Integers
from leastwise.support.threads import on_threads

SUM_ERROR = 2.0**-104  # for each term added, relative to the sum of the terms' sizes

_PANEL = 8  # columns that the compiled product takes at a time
_CACHED_CELLS = 1 << 17
_TERMS_A_SUM = 1 << 11
_ENTRIES_A_THREAD = 1 << 17


def _compiled() -> Any:
    if kernel_name() == "numpy":
        return None
    from leastwise.transforms.effects import _loops

    return _loops


def _narrow(codes: Integers) -> Integers:
    return np.ascontiguousarray(codes, np.int32)


def are_ones(weights: Floats) -> bool:
    """Whether these are a broadcast 1, which takes no memory."""
    return weights.strides == (0,) and weights[0] == 1


def _given(weights: Floats | None) -> Floats:
    """The compiled loops take no weights for weights of 1."""
    return np.zeros(0) if weights is None or are_ones(weights) else np.ascontiguousarray(weights)


def _aligned_zeros(height: int, width: int) -> Floats:
    """No row of up to 8 doubles straddles two cache lines."""
    spare = np.zeros(height * width + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: height * width].reshape(height, width)


def accumulate(totals: Floats, codes: Integers, values: Floats, weights: Floats | None = None) -> None:
    """Adds each column of `values`, times its weight, to the totals of its level: levels × (high, low) × columns."""
    if loops := _compiled():
        loops.accumulate(totals, _narrow(codes), values, _given(weights))
        return
    count = len(totals)
    for j, row in enumerate(values):
        for rest in (row,) if weights is None else two_product(row, weights):
            # Rump, Ogita and Oishi (2008): parts that are multiples of one unit add with no rounding.
            for _ in range(3):
                rounding_constant = np.ldexp(1.0, np.frexp(group_sums(codes, np.abs(rest), count))[1] + 1)[codes]
                leading = (rest + rounding_constant) - rounding_constant
                high, lost = two_sum(totals[:, 0, j], group_sums(codes, leading, count))
                totals[:, 0, j], totals[:, 1, j] = two_sum(high, totals[:, 1, j] + lost)
                if not (rest := rest - leading).any():
                    break


def deduct(
    totals: Floats, codes: Integers, effects: Sequence[Floats], levels: Sequence[Integers], weights: Floats
) -> None:
    """Likewise takes from the totals the effects at the rows' `levels`. The values of a row must add up exactly."""
    if not (loops := _compiled()):
        for start in range(0, len(codes), step := max(_CACHED_CELLS // totals.shape[2], len(totals))):
            rows = slice(start, start + step)
            fitted = sum(effect[each[rows]] for effect, each in zip(effects, levels, strict=True))
            accumulate(totals, codes[rows], np.negative(fitted).T, None if are_ones(weights) else weights[rows])
        return
    pairs = [*zip(effects, map(_narrow, levels), strict=True), (np.zeros(0), np.zeros(0, np.int32))]
    for first, second in zip(pairs[::2], pairs[1::2], strict=False):
        loops.deduct(totals, _narrow(codes), _given(weights), *first, *second)


def subtract(
    values: Floats, effects: Sequence[Floats], codes: Sequence[Integers], times: Floats | None = None
) -> Floats:
    """Takes each effect, levels × columns, at the rows' levels from `values`, columns × rows, in place.

    With `times`, the effects are slopes.
    """
    loops = _compiled()
    for effect, levels in zip(effects, codes, strict=True):
        if loops:
            loops.subtract(values, effect, _narrow(levels), _given(times))
        else:
            values -= effect[levels].T * (1 if times is None else times)
    return values


def components(codes: Sequence[Integers], sizes: Sequence[int]) -> list[Integers]:
    """For each effect, a label for each level. Levels share a label if a chain of cells joins them."""
    starts = np.cumsum([0, *sizes]).tolist()
    if loops := _compiled():
        labels = np.arange(starts[-1], dtype=np.int32)
        for other, start in zip(codes[1:], starts[1:], strict=False):
            loops.join(labels, _narrow(codes[0]), _narrow(other), np.array([start], np.int32))
    else:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        others = [levels + start for levels, start in zip(codes[1:], starts[1:], strict=False)]
        links = np.tile(codes[0], len(others)), np.concatenate(others)
        graph = coo_array((np.ones(len(links[0]), bool), links), shape=(starts[-1], starts[-1]))
        labels = connected_components(graph, directed=False)[1]
    return np.split(labels, starts[1:-1])


def crossed(rows: Integers, columns: Integers, weights: Floats, shape: tuple[int, int]) -> Any:
    """The sparse matrix of the cells' weights. Each row of `columns` gives every cell one entry."""
    from scipy.sparse import csr_array

    if len(columns) == 1 and 4 * shape[0] * shape[1] < len(rows):
        return csr_array(crossed_in_full(rows, columns[0], weights, shape))
    if not (loops := _compiled()):
        return csr_array((np.tile(weights, len(columns)), (np.tile(rows, len(columns)), columns.ravel())), shape=shape)
    starts, indices, values = np.zeros(shape[0] + 1, np.int32), np.empty(columns.size, np.int32), np.empty(columns.size)
    places = np.empty(shape[1], np.int32)
    loops.compress(starts, indices, values, places, _narrow(rows), _narrow(columns), _given(weights))
    return csr_array((values[: starts[-1]], indices[: starts[-1]], starts), shape=shape)


def crossed_in_full(rows: Integers, columns: Integers, weights: Floats, shape: tuple[int, int]) -> Floats:
    """The same with one entry for each cell, as a dense matrix."""
    return group_sums(rows.astype(np.int64) * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)


def through(links: Any, weights: Floats, values: Floats) -> Floats:
    """Cᵀ·W⁻¹·C·values, for a sparse C and a diagonal W."""
    # The shares do not depend on the number of threads, and so neither does the rounding. A balanced panel adds the
    # same term again and again, whose errors do not cancel, so each share's sums are kept short.
    count = max(1 + (links.nnz > 2 * _ENTRIES_A_THREAD), links.nnz // (len(values) * _TERMS_A_SUM))
    edges = np.linspace(0, len(weights), count + 1, dtype=int).tolist()
    if not (loops := _compiled()):
        means = links @ values / weights[:, None]
        return np.sum([links[first:last].T @ means[first:last] for first, last in pairwise(edges)], axis=0)
    result = np.empty_like(values)
    for start in range(0, values.shape[1], _PANEL):
        width = len(result.T[start : start + _PANEL])
        panel = _aligned_zeros(len(values), width + -width % 4)
        panel[:, :width] = values[:, start : start + width]

        def share(k: int, panel: Floats = panel) -> Floats:
            first, last, out = edges[k], edges[k + 1], _aligned_zeros(*panel.shape)
            loops.through(links.indptr[first : last + 1], links.indices, links.data, weights[first:last], panel, out)
            return out

        parts = on_threads(share, range(count), links.nnz // count)
        result[:, start : start + width] = np.sum(parts, axis=0)[:, :width]
    return result


def diagonal_through(links: Any, weights: Floats) -> Floats:
    """The diagonal of Cᵀ·W⁻¹·C."""
    if not (loops := _compiled()):
        return (1 / weights) @ links.power(2)
    diagonal = np.zeros(links.shape[1])
    loops.diagonal(links.indptr, links.indices, links.data, weights, diagonal)
    return diagonal
