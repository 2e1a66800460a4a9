"""The one budget for what a fit holds by group, level, cluster or fold."""

import os

from leastwise.errors import LeastwiseError
from leastwise.support import limits

_GB = 1 << 30


def budget() -> int:
    setting = os.environ.get("LEASTWISE_MEMORY_GB", "")
    return int(setting) * _GB if setting.isdecimal() else limits.MEMORY_BYTES


def check_budget(size: int, holder: str, remedy: str, budgets: int = 1) -> None:
    """Call it before allocating. `holder` is such as "The sums of 9 clusters", and `size` its peak in bytes."""
    if size > (limit := budgets * budget()):
        raise LeastwiseError(
            f"{holder} would take {size / _GB:,.1f} GB or more, and the limit is {limit / _GB:g} GB. {remedy}, or "
            "set LEASTWISE_MEMORY_GB to allow more."
        )
