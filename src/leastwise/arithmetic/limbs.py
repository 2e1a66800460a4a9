"""The loops under `Fixed`, in NumPy. _limbs.c has the same three, and is used if it was built."""

import numpy as np

from leastwise.support.arrays import Floats

BITS = 20
BASE = float(1 << BITS)


def span(values: Floats, /) -> tuple[float, float]:
    """The least size but zero, and the greatest."""
    sizes = np.abs(values)
    return float(sizes.min(initial=np.inf, where=sizes > 0)), float(sizes.max(initial=0))


def cut(values: Floats, scale: float, limbs: Floats, /) -> None:
    """Adds the slices of values · scale to the limbs."""
    rest = values * scale
    for k in range(len(limbs)):
        whole = np.rint(rest)
        limbs[k] += whole
        rest = (rest - whole) * BASE


def carry(limbs: Floats, count: int, /) -> tuple[int, int]:
    """Brings each limb but the first within half the base, and returns the range of those that are not all zero."""
    for k in range(count - 1, 0, -1):
        carried = np.rint(limbs[k] / BASE)
        limbs[k - 1] += carried
        limbs[k] -= carried * BASE
    used = np.flatnonzero(limbs.reshape(count, -1).any(axis=1))
    return (int(used[0]), int(used[-1]) + 1) if len(used) else (count, 0)
