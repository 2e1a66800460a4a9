"""Scores of rows with a category of many levels, from its codes rather than its dummies.

A row's coordinates are t + A·z. Here t is its level's, A's few orthonormal columns span what the other columns add,
and t is orthogonal to them. So neither a leverage nor a sum of products cancels, and a row costs only the length of z.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.design.block import Block
from leastwise.moments.coordinates import Scores
from leastwise.moments.keyed import add_by_code, factorised, group_sums
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen

_FEW_LEVELS = 16  # whose dummies are as quick
_CELLS_TOGETHER = 1 << 21


@frozen
class CodedRows:
    """Answers as `ScoredRows` does, but holds the coordinates in factors."""

    rows: slice
    levels: Floats  # rank × levels: t
    axes: Floats  # A
    codes: Integers
    along: Floats  # z, weighted
    residuals: Floats
    root_weights: Floats
    own_leverage: None = None

    @property
    def width(self) -> int:
        return len(self.levels)

    def squared_norms(self, rank: int) -> Floats:
        of_levels = (self.levels[:rank] ** 2).sum(axis=0)[self.codes] * self.root_weights**2
        return of_levels + np.einsum("ij,ij->j", self.along, self.along)

    def coordinates_of(self, rows: Integers) -> Floats:
        return self.levels[:, self.codes[rows]] * self.root_weights[rows] + self.axes @ self.along[:, rows]

    def products(self, residuals: Floats) -> Floats:
        shares, own, count = self.along * residuals, residuals * self.root_weights, self.levels.shape[1]
        of_levels = self.levels * np.sqrt(group_sums(self.codes, own**2, count))
        crossed = np.zeros((len(shares), count))
        add_by_code(crossed, self.codes, shares * own)
        half = self.axes @ (crossed @ self.levels.T + (shares @ shares.T / 2) @ self.axes.T)
        return of_levels @ of_levels.T + (half + half.T)

    def add_scores(self, sums: Floats, groups: Integers) -> None:
        from scipy.sparse import csr_array

        shape, along = (sums.shape[1], self.levels.shape[1]), np.zeros((len(self.along), sums.shape[1]))
        add_by_code(along, groups, self.along * self.residuals)
        sums += self.axes @ along
        sums += (csr_array((self.residuals * self.root_weights, (groups, self.codes)), shape=shape) @ self.levels.T).T


def coded_rows(scores: Scores, block: Block) -> Iterator[CodedRows] | None:
    """Only least squares' own scores are linear in the columns, and only if they need no more than doubles."""
    codes = _widest_category(block) if type(scores) is Scores and not scores.precise else None
    return None if codes is None else _coded(scores, block, codes)


def _widest_category(block: Block) -> Integers | None:
    """Each row's sparse column for the term of plain dummies with most levels, if they are many."""
    sparse = block.columns.sparse
    if not (sparse and block.origin.labels):
        return None
    terms = int(sparse.starts[1])
    if (np.diff(sparse.starts) != terms).any():
        return None
    widest, most, everywhere = None, _FEW_LEVELS, np.bincount(sparse.columns)
    for term in range(terms):
        codes, (ones, *tails) = sparse.columns[term::terms], (part[term::terms] for part in sparse.values)
        used = np.flatnonzero(np.bincount(codes))
        are_dummies = (ones == 1).all() and not np.any(tails) and everywhere[used].sum() == len(block)
        if are_dummies and len(used) > most:
            widest, most = codes, len(used)
    return widest


def _coded(scores: Scores, block: Block, sparse_columns: Integers) -> Iterator[CodedRows]:
    design, columns, plain, centre = scores.design, block.columns, scores.combine.plain, scores.combine.centre
    design.check_levels(block)
    (used, codes), positions = factorised(sparse_columns), design.positions(columns.all_keys)
    dummies = positions[len(columns.keys) + used]
    varying = np.setdiff1d(positions[positions > 0], dummies)
    layout = tuple(design.layout[position] for position in varying)

    constant = np.eye(len(centre), 1) - centre
    constant[varying] = 0
    levels = plain @ constant + plain[:, dummies] * (dummies >= 0)  # a baseline has no column
    axes, triangle = np.linalg.qr(plain[:-1, varying[:-1]])  # the response comes last, and has no coordinates
    of_levels = np.vstack([axes.T @ levels[:-1], levels[-1]])
    of_columns = np.vstack([np.pad(triangle, ((0, 0), (0, 1))), plain[-1, varying]])
    apart, places = levels[:-1] - axes @ of_levels[:-1], columns.positions_in(layout)

    for start in range(0, len(block), step := max(_CELLS_TOGETHER // len(layout), 256)):
        rows = slice(start, min(start + step, len(block)))
        centred, *tails = columns.dense_parts(layout, places, rows, 2)
        centred -= centre[varying]
        for tail in tails:
            centred += tail
        values = of_columns @ centred
        values += of_levels.take(codes[rows], axis=1, out=centred[: len(values)], mode="clip")
        roots = np.ones(values.shape[1]) if block.weights is None else np.sqrt(block.weights[rows])
        values *= roots
        yield CodedRows(rows, apart, axes, codes[rows], values[:-1], values[-1] * scores.has_residuals, roots)
