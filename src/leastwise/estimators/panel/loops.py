"""The loops over rows and cells that absorbing effects spends its time in."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from leastwise.arithmetic.expansion import two_product, two_sum
from leastwise.moments.keyed import group_sums
from leastwise.support.arrays import Floats, Integers

SUM_ERROR = 2.0**-104  # for each term added, relative to the sum of the terms' sizes


def accumulate(totals: Floats, codes: Integers, values: Floats, weights: Floats | None = None) -> None:
    """Adds each column of `values`, times its weight, to the totals of its level: levels × (high, low) × columns."""
    count = len(totals)
    for j, row in enumerate(values):
        for rest in (row,) if weights is None else two_product(row, weights):
            # Rump, Ogita and Oishi (2008): parts that are multiples of one unit add with no rounding.
            for _ in range(3):
                lever = np.ldexp(1.0, np.frexp(group_sums(codes, np.abs(rest), count))[1] + 1)[codes]
                leading = (rest + lever) - lever
                high, lost = two_sum(totals[:, 0, j], group_sums(codes, leading, count))
                totals[:, 0, j], totals[:, 1, j] = two_sum(high, totals[:, 1, j] + lost)
                if not (rest := rest - leading).any():
                    break


def summed_effects(effects: Sequence[Floats], codes: Sequence[Integers]) -> Floats:
    """Columns × rows: the sum over the effects, each of them levels × columns, of the values at the rows' levels."""
    return reduce(np.add, (values.T.take(levels, axis=1) for values, levels in zip(effects, codes, strict=True)))


def components(codes: Sequence[Integers], sizes: Sequence[int]) -> list[Integers]:
    """For each effect, a label for each level. Levels share a label if a chain of cells joins them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *sizes])
    others = np.concatenate([levels + start for levels, start in zip(codes, starts, strict=False)])
    links = (np.ones(len(others), bool), (np.tile(codes[0], len(codes)), others))
    labels = connected_components(coo_array(links, shape=(starts[-1], starts[-1])), directed=False)[1]
    return np.split(labels, starts[1:-1])
