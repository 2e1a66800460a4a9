"""The design as an operator on centred and scaled columns, for a solver that never forms their cross-products."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.arithmetic.fixed import span
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

_CONSTANT = 1e-14  # a spread this small beside the mean is rounding


class Spread(NamedTuple):
    """Weighted means, and norms about them, by position in the layout. Merged as in Chan, Golub and LeVeque (1979)."""

    rows: int
    weight: float
    log_weights: float
    cells: int
    means: Floats
    norms: Floats

    @classmethod
    def of(cls, design: Design, block: Block) -> "Spread":
        weights = np.ones(len(block)) if block.weights is None else block.weights
        total, width = float(weights.sum()), len(design.layout)
        means, norms = np.zeros(width), np.zeros(width)
        dense = design.positions(block.columns.keys)
        means[dense] = block.columns.values @ (weights / total)
        deviations = block.columns.values - means[dense, None]
        if block.weights is not None:
            deviations *= np.sqrt(weights)
        with np.errstate(over="ignore"):
            norms[dense] = np.sqrt(np.einsum("ij,ij->i", deviations, deviations))
        extreme = ~((norms[dense] > 1e-140) & (norms[dense] < 1e140))
        norms[dense[extreme]] = np.hypot.reduce(deviations[extreme], axis=1, initial=0)
        if sparse := block.columns.sparse:
            values, columns = sparse.values[0], sparse.columns
            mean = sparse.matrix(values).T @ weights / total
            deviations, size = values - mean.take(columns), np.ones(len(mean))
            if not 1e-100 < min(sizes := span(values.ravel())) <= max(sizes) < 1e100:  # squares would be out of range
                size = np.where(mean != 0, np.abs(mean), 1.0)
                deviations /= size.take(columns)
            present = sparse.matrix(np.square(deviations, out=deviations)).T @ weights
            absent = np.maximum(total - sparse.matrix(np.ones(len(values))).T @ weights, 0) * (mean / size) ** 2
            used = (positions := design.positions(sparse.keys)) >= 0  # baselines count for nothing
            means[positions[used]], norms[positions[used]] = mean[used], (size * np.sqrt(present + absent))[used]
        cells = block.columns.values.size + (len(sparse.columns) if sparse else 0)
        return cls(
            len(block), total, 0.0 if block.weights is None else float(np.log(weights).sum()), cells, means, norms
        )

    def merge(self, other: "Spread") -> "Spread":
        weight, gap = self.weight + other.weight, other.means - self.means
        between = gap * np.sqrt(self.weight / weight * other.weight)
        return Spread(
            self.rows + other.rows,
            weight,
            self.log_weights + other.log_weights,
            self.cells + other.cells,
            self.means + gap * (other.weight / weight),
            np.hypot(np.hypot(self.norms, other.norms), between),
        )


@frozen
class Frame:
    """Column j is used as (x − centreⱼ) · stretchⱼ. A column with nothing in it has no stretch."""

    centre: Floats
    stretch: Floats

    @classmethod
    def of(cls, spread: Spread, intercept: bool) -> "Frame":
        size = spread.norms / np.sqrt(spread.weight)
        size = np.where(size > _CONSTANT * np.abs(spread.means), size, 0) if intercept else np.hypot(size, spread.means)
        centre = spread.means * intercept
        centre[0], size[0] = 0, intercept
        return cls(centre, np.divide(1, size, out=np.zeros_like(size), where=size > 0))


@frozen
class Operator:
    """Some rows. Dense columns are centred as stored; sparse ones only in effect, so that they stay sparse."""

    frame: Frame
    positions: Integers  # of the dense columns
    dense: Floats  # columns × rows
    sparse: Any
    weights: Floats

    @classmethod
    def of(cls, design: Design, frame: Frame, block: Block) -> "Operator":
        positions = design.positions(block.columns.keys)
        dense = block.columns.values - frame.centre[positions, None]
        for row, tail in block.columns.tails.items():
            dense[row] += tail[0]
        weights = np.ones(len(block)) if block.weights is None else block.weights
        return cls(frame, positions, dense, design.sparse_matrix(block), weights)

    @classmethod
    def stacked(cls, operators: Sequence["Operator"]) -> "Operator":
        first = operators[0]
        if first.sparse is not None:
            from scipy.sparse import vstack

            first = replace(first, sparse=vstack([operator.sparse for operator in operators], "csr"))
        dense = np.concatenate([operator.dense.T for operator in operators]).T
        return replace(first, dense=dense, weights=np.concatenate([operator.weights for operator in operators]))

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Integers) -> "Operator":
        sparse = None if self.sparse is None else self.sparse[rows]
        return replace(self, dense=self.dense.T[rows].T, sparse=sparse, weights=self.weights[rows])

    def curve(self, vectors: Floats) -> tuple[Floats, float]:
        """ZᵀWZ times each row of `vectors`, and the weighted square of Z times the first."""
        scaled, centre = vectors * self.frame.stretch, self.frame.centre
        fitted = scaled[:, self.positions] @ self.dense
        if self.sparse is not None:
            scaled[:, self.positions] = 0
            fitted += (self.sparse @ scaled.T).T - (scaled @ centre)[:, None]
        weighted = fitted * self.weights
        products = np.zeros_like(vectors)
        if self.sparse is not None:
            products += (self.sparse.T @ weighted.T).T - np.outer(weighted.sum(axis=1), centre)
        products[:, self.positions] = weighted @ self.dense.T
        return products * self.frame.stretch, float(weighted[0] @ fitted[0])
