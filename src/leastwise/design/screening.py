"""Which rows a fit may use. Arrays and tables go by the same rules."""

from collections.abc import Mapping

import numpy as np

from leastwise.data.places import Places
from leastwise.design.census import Census
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.wording import quoted


def usable_rows(
    missing: Mapping[str, Mask], weights: Floats | None, ignored: Mask, places: Places
) -> tuple[Integers | slice, Census]:
    """Leaves out rows with a missing value, which are counted, and rows of weight zero, which count nowhere."""
    weightless = 0
    if weights is not None:
        if (negative := (weights < 0) & ~ignored).any():
            row = negative.argmax()
            raise LeastwiseError(
                f"The weight on {places.name(row)} is negative ({weights[row]:g}). Weights must be zero or more."
            )
        weightless = int(np.count_nonzero((weights == 0) & ~ignored))
        ignored = ignored | (weights == 0)
    if not missing and not np.count_nonzero(ignored):
        return slice(None), Census(len(ignored))
    gaps = {name: gap & ~ignored for name, gap in missing.items() if gap.any()}
    left_out = np.logical_or.reduce([ignored, *gaps.values()]) if gaps else ignored
    dropped = int(np.count_nonzero(left_out))
    census = Census(
        rows=len(ignored) - dropped,
        skipped=dropped - int(np.count_nonzero(ignored)),
        weightless=weightless,
        missing={name: count for name, gap in gaps.items() if (count := int(np.count_nonzero(gap)))},
    )
    return (np.flatnonzero(~left_out) if dropped else slice(None)), census


def refuse_infinite(name: str, values: Floats, places: Places) -> None:
    if (infinite := np.isinf(values)).any():
        row = infinite.argmax()
        raise LeastwiseError(
            f"Column {quoted(name)} is infinite on {places.name(row)}. Correct the value, or mark it as missing."
        )
