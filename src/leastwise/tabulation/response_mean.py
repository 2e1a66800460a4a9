"""The mean of a fit's response over the rows that it used, with its weights."""

from functools import partial
from operator import add
from typing import Any

import numpy as np

from leastwise.design.block import Block
from leastwise.design.new_data import rows_observed
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.prediction.grid import column_mean
from leastwise.support.arrays import Floats
from leastwise.support.wording import quoted


def data_of_each(fits: object, data: Any) -> Any:
    """For fits by group, a list with each one's rows; otherwise the data as it is."""
    from leastwise.many.fits import Fits
    from leastwise.many.questions import SplitRows

    if not (isinstance(fits, Fits) and fits.by):
        return data
    members = fits._members
    split, located = SplitRows(members, data, {}), enumerate(map(members.locate, range(len(members))))
    fitted = (member for member, (group, grouped) in located if grouped.has_fit[group])
    return [split.of(member, fit) for member, fit in zip(fitted, fits.values(), strict=True)]


def response_mean(estimate: Estimate, data: Any) -> float:
    """From the fit's moments if they are those of the response as it was read, and otherwise from `data`."""
    design = estimate.design
    is_transformed = design.formula.absorbed or design.formula.offsets or "serial noise" in design.spec.features()
    if estimate.solved and not is_transformed:
        return column_mean(estimate.solved.moments, -1)
    if data is None:
        raise LeastwiseError(
            f"The fit {quoted(design.formula.text)} does not keep its response's mean, so its rows must be read again. "
            "Pass data= to lw.table; on the command, give a file and not a stream."
        )
    sums = rows_observed(design, data, {}).fold(partial(_sums, estimate), add, True)
    count, weight, total = np.zeros(3) if sums is None else sums
    if count != estimate.n:
        raise LeastwiseError(
            f"This is not the data that {quoted(design.formula.text)} was fitted to: it has {count:,.0f} usable rows, "
            f"and the fit had {estimate.n:,}. Give the same data, or a list with that of each fit."
        )
    return float(total / weight)


def _sums(estimate: Estimate, block: Block) -> Floats:
    used = estimate.was_fitted(block)
    weights = used * (1.0 if block.weights is None else block.weights)
    return np.array([used.sum(), weights.sum(), weights @ block.observed])
