"""The linear predictor Xθ for a block, rounded only at the end: far from the origin, the terms cancel."""

import numpy as np

from leastwise.arithmetic import expansion, kernel
from leastwise.arithmetic.dot import DOUBLES, dot, kernel_sums, paired
from leastwise.data.matrices import Matrices
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.support.arrays import Array, Floats

_OPEN_CELLS = 1 << 22  # the most that are copied, for rows that the kernel leaves open


def linear_predictor(design: Design, coefficients: Floats, block: Block, less_response: bool = False) -> Floats:
    """The rows of `coefficients` add up, and NaN counts as zero."""
    in_layout = np.zeros((len(coefficients), len(design.layout) + 1))  # the extra one is a baseline's
    in_layout[:, design.columns] = np.where(np.isnan(coefficients), 0, coefficients)
    if less_response:
        in_layout[0, -2] = -1
    values, tails, sparse = block.columns.values, block.columns.tails, block.columns.sparse
    of_dense = in_layout[:, design.positions(block.columns.keys)]
    if not sparse:
        return dot(values, tails, of_dense)
    of_sparse = in_layout[:, design.positions(sparse.keys)]
    if np.ptp(lengths := np.diff(sparse.starts)) or not lengths[0]:
        return dot(values, tails, of_dense) + sparse.matrix(sparse.values[0]) @ of_sparse[0]
    # Each row has the same number of entries, as categories give. Each of those is one more column, already multiplied.
    gathered = tuple(part[sparse.columns] for part in of_sparse)
    products = [part.reshape(len(block), -1).T for part in expansion.multiply(sparse.values, gathered, DOUBLES)]
    ones = np.eye(len(coefficients), 1).repeat(len(products[0]), axis=1)
    tails = {**tails, **dict(enumerate(zip(*products[1:], strict=True), len(values)))}
    return dot(np.vstack([values, products[0]]), tails, np.hstack([of_dense, ones]))


def linear_predictor_in_place(design: Design, coefficients: Floats, part: Matrices) -> Floats | None:
    """The same for arrays where they lie, with NaN for a missing value. None if they need to be read as blocks."""
    columns = [np.broadcast_to(1.0, part.height)] * design.intercept + part.dense_columns()
    if part.is_sparse or not part.height or not kernel.can_read(columns) or not all(map(_fits_a_double, columns)):
        return None
    sums, _ = kernel_sums(columns, np.vstack([np.zeros(2), paired(coefficients)]))
    open_rows = np.flatnonzero(np.isnan(sums))
    if len(open_rows) * len(columns) > _OPEN_CELLS:
        return None
    if len(open_rows):
        values = np.array([column[open_rows] for column in columns], float)
        complete = ~np.isnan(values).any(axis=0)
        with np.errstate(all="ignore"):
            sums[open_rows[complete]] = found = dot(values[:, complete], {}, coefficients)
        if not np.isfinite(found).all():  # an infinite value is refused with its place, which a block knows
            return None
    return sums


def _fits_a_double(column: Array) -> bool:
    is_long = column.dtype.kind in "iu" and column.itemsize == 8
    return not is_long or -expansion.LARGEST_WHOLE < column.min() <= column.max() < expansion.LARGEST_WHOLE
