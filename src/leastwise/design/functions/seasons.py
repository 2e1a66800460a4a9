"""The parts of a date, as its own clock shows them."""

import numpy as np

from leastwise.support.arrays import Array, Floats

NAMES = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "quarter": ("Q1", "Q2", "Q3", "Q4"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
}


def part_of(function: str, clock: Array) -> Floats:
    """Months, quarters and weekdays count from 1, and Monday is first. NaN where the time is missing."""
    unit = {"weekday": "D", "hour": "h"}.get(function, "M")
    count = clock.astype(f"datetime64[{unit}]").astype(np.int64)  # since Thursday, 1970-01-01
    if function == "weekday":
        part = (count + 3) % 7 + 1
    elif function == "hour":
        part = count % 24
    elif function == "year":
        part = count // 12 + 1970
    else:
        part = count % 12 // (3 if function == "quarter" else 1) + 1
    return np.where(np.isnat(clock), np.nan, part)
