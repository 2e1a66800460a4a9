"""The residuals of any fit, lined up with the rows that were read."""

from functools import partial
from operator import add

import numpy as np

from leastwise.design.block import Block
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.support.arrays import Floats


def residuals(estimate: Estimate, rows: Rows) -> Floats:
    """NaN for a row that was not fitted."""
    found = np.concatenate(rows.fold(partial(_of_block, estimate), add, True, empty_blocks=True) or [np.empty(0)])
    if (count := np.count_nonzero(~np.isnan(found))) != estimate.n:
        raise LeastwiseError(
            f"This is not the data that the model was fitted to: it has {count:,} usable rows, and the fit had "
            f"{estimate.n:,}. Give the same data; for new rows, subtract predict() from the response."
        )
    return found


def _of_block(estimate: Estimate, block: Block) -> list[Floats]:
    values = np.full(len(block.origin.places), np.nan)
    if len(block) and not (was_fitted := estimate.was_fitted(block)).all():
        block = block.take(np.flatnonzero(was_fitted))
    if len(block):
        estimate.design.check_levels(block)
        values[block.origin.kept] = estimate.residuals(block)
    return [values]
