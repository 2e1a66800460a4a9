"""The linear predictor Xθ for a block, rounded only at the end: far from the origin, the terms cancel."""

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.dot import DOUBLES, dot
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.support.arrays import Floats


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
