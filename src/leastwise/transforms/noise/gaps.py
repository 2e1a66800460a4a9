"""How many steps of time lie between a row and the one before it."""

import numpy as np

from leastwise.design.time.cadence import SECONDS
from leastwise.support.arrays import Floats

_MONTH = 365.25 / 12
_SPARSEST = 10  # steps in the usual gap; beyond it, a common divisor is only the clock's resolution
_NEARLY = 0.15  # of a step


def steps_between(earlier: Floats, later: Floats, kind: str) -> tuple[Floats, str]:
    """With the step in words. They are whole numbers, unless the times keep to no step."""
    gaps, unit = later - earlier, {"date": "day", "datetime": "second"}.get(kind, "")
    if kind == "date" and gaps.min() == 1 and later.max() - earlier.min() > 6:
        first, second = (times.astype(int).astype("M8[D]") for times in (earlier, later))
        if not (gaps % 1).any() and np.is_busday(first).all() and np.is_busday(second).all():
            return np.busday_count(first, second).astype(float), "1 working day"
    step = _common_step(gaps)
    if not step and kind in SECONDS:
        months = _rounded(gaps * (SECONDS[kind] / 86_400 / _MONTH))
        if step := _common_step(months):
            gaps, unit = months, "month"
    step = step or _usual(gaps)
    if unit and step != 1:
        unit += "s"
    return _rounded(gaps / step), f"{step:,.6g} {unit}".strip()


def _usual(gaps: Floats) -> float:
    return float(np.quantile(gaps, 0.5, method="lower"))


def _common_step(gaps: Floats) -> float | None:
    if (gaps % 1).any() or gaps.max() > 2.0**62:
        return None
    step = float(np.gcd.reduce(gaps.astype(np.int64)))
    return step if _usual(gaps) <= _SPARSEST * step else None


def _rounded(steps: Floats) -> Floats:
    """Only if all of them are nearly whole."""
    whole = np.maximum(np.rint(steps), 1)
    return whole if (np.abs(steps - whole) <= _NEARLY).all() else steps
