"""Conjugate gradients on a large sparse matrix where it lies (Hestenes and Stiefel, 1952).

There a whole pass costs less than the steps on a sample would, so stochastic descent starts with these.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.data.matrices import Matrices
from leastwise.design.rows import Rows
from leastwise.estimators.descent.standardised import Frame
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.threads import in_parallel, thread_count

try:
    from leastwise.estimators.descent._sparse import curve as _curve_in_c
except ImportError:
    _curve_in_c = None  # type: ignore[assignment]

_FEWEST_ENTRIES = 1 << 21
_FLAT = 1e-12  # curvature, or a share of the first square, that rounding could account for


class Step(NamedTuple):
    residual: Floats  # y − Zθ as a combination of the scaled columns
    square: float  # its mean square
    gradient_norm: float
    flattest: float  # the least curvature met; scaled columns have one of 1 or less


@frozen
class SparseProblem:
    X: Any
    y: Floats
    weights: Floats  # which add up to 1
    frame: Frame

    @classmethod
    def of(cls, rows: Rows, frame: Frame) -> "SparseProblem | None":
        """None unless the rows are one large sparse matrix, all of which is used."""
        part, *others = rows.parts.items
        if others or not isinstance(part, Matrices) or not part.is_sparse or part.X.nnz < _FEWEST_ENTRIES:
            return None
        if rows.expected != part.height or part.y is None or part.y.shape[1] > 1 or part.y.dtype.names:
            return None
        weights = np.ones(part.height) if part.weights is None else part.weights.astype(float)
        return cls(part.X, part.y[:, 0] - frame.centre[-1:], weights / weights.sum(), frame)

    def curve(self, vector: Floats) -> tuple[Floats, float]:
        """ZᵀWZ times a combination of the columns, but for y's entry; and that combination's mean square."""
        scaled, centre = vector * self.frame.stretch, self.frame.centre[1:-1]
        fitted = scaled[-1] * self.y + (scaled[0] - _dot(scaled[1:-1], centre))
        products = self._add_and_multiply(scaled[1:-1], fitted)
        mean = _dot(self.weights, fitted)
        return np.hstack([mean, products - mean * centre, 0]) * self.frame.stretch, _dot(self.weights, fitted, fitted)

    def _add_and_multiply(self, vector: Floats, fitted: Floats) -> Floats:
        """Adds X · vector to `fitted`, and returns XᵀW times that."""
        X, threads = self.X, thread_count()
        if _curve_in_c is None or X.dtype != float or not (X.data.flags.carray and X.indices.flags.carray):
            fitted += X @ vector
            return X.T @ (self.weights * fitted)

        def share(edges: tuple[int, int]) -> Floats:
            rows, products = slice(*edges), np.zeros(len(vector))
            starts = np.ascontiguousarray(X.indptr[rows.start : rows.stop + 1], X.indices.dtype)
            _curve_in_c(starts, X.indices, X.data, self.weights[rows], vector, fitted[rows], products)
            return products

        return np.sum(
            in_parallel(share, list(pairwise(len(fitted) * k // threads for k in range(threads + 1)))), axis=0
        )

    def steps(self, residual: Floats) -> Iterator[Step]:
        """They end where rounding has spoilt the recurrences."""
        downhill, square = self.curve(residual)
        way, size, least = downhill, _dot(downhill, downhill), _FLAT * square
        factor = np.zeros((0, 0))  # of Lanczos's tridiagonal matrix, whose eigenvalues are the curvatures met
        yield Step(residual, square, math.sqrt(size), 1.0)
        momentum = 0.0
        while square > least:
            bend, curvature = self.curve(way)
            if curvature <= _FLAT * _dot(way, way):
                return
            length = size / curvature
            factor = np.pad(factor, (0, 1))
            factor[-1, -2:] = math.sqrt(momentum) * factor.diagonal()[-2:]
            factor[-1, -1] = 1 / math.sqrt(length)
            residual, downhill, square = residual - length * way, downhill - length * bend, square - length * size
            momentum, size = (following := _dot(downhill, downhill)) / size, following
            way = downhill + momentum * way
            yield Step(residual, max(square, 0), math.sqrt(size), min(np.linalg.norm(factor, -2).item() ** 2, 1))


def _dot(*vectors: Floats) -> float:
    """Not by BLAS, whose threads would go on spinning while ours work."""
    return float(np.einsum(",".join("i" for _ in vectors), *vectors))
