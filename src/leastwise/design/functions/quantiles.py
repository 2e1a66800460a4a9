"""Exact sample quantiles (R's type 7) of more values than memory holds.

The first pass keeps every value, or past a limit every second, fourth and so on. Those bracket each quantile, and a
second pass counts what lies below a bracket and keeps what lies inside.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.support.arrays import Floats, Integers

_MOST_KEPT = 1 << 23

Fold = Callable[[Callable[[Floats], Any], Callable[[Any, Any], Any]], Any]  # a pass over the values


class Sample(NamedTuple):
    kept: list[Floats]
    stride: int = 1

    def merge(self, other: "Sample") -> "Sample":
        stride = max(self.stride, other.stride)
        kept = [values[:: stride // each.stride] for each in (self, other) for values in each.kept]
        if sum(map(len, kept)) > _MOST_KEPT:
            return Sample([np.concatenate([values[::2] for values in kept])], 2 * stride)
        return Sample(kept, stride)


def quantiles(shares: Floats, count: int, sample: Sample, fold: Fold) -> Floats:
    positions = (count - 1) * shares
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)]).astype(int)
    (ordered := np.concatenate(sample.kept)).sort()
    found = ordered[ranks] if sample.stride == 1 else _select(ranks, count, ordered, fold)
    below, above = np.split(found, 2)
    return below + (positions % 1) * (above - below)


def _select(ranks: Integers, count: int, ordered: Floats, fold: Fold) -> Floats:
    padded, margin = np.concatenate([[-np.inf], ordered, [np.inf]]), 2 * int(np.sqrt(len(ordered))) + 1
    guesses, found = (ranks / count * len(ordered)).astype(int), np.full(len(ranks), np.nan)
    while len(todo := np.flatnonzero(np.isnan(found))):
        lows, highs = (padded.take(guesses[todo] + step, mode="clip") for step in (-margin, margin))
        for k, low, high, bracket in zip(
            todo, lows, highs, fold(partial(_brackets, lows, highs), _merged), strict=True
        ):
            if bracket.counts[0] <= ranks[k] < bracket.counts[2]:
                inside = np.concatenate([[low], np.sort(np.concatenate(bracket.inside)), [high]])
                found[k] = inside.take(ranks[k] - bracket.counts[1] + 1, mode="clip")
        margin *= 8  # rows with a period can fool an even sample
    return found


class _Bracket(NamedTuple):
    counts: Integers  # below its low end, up to that, and up to its high end
    inside: list[Floats]  # strictly, so that ties take no room


def _brackets(lows: Floats, highs: Floats, values: Floats) -> list[_Bracket]:
    values = np.sort(values)
    edges = [values.searchsorted(ends, side) for ends in (lows, highs) for side in ("left", "right")]
    return [_Bracket(np.array([a, b, d]), [values[b:c].copy()]) for a, b, c, d in zip(*edges, strict=True)]


def _merged(first: list[_Bracket], second: list[_Bracket]) -> list[_Bracket]:
    return [_Bracket(a.counts + b.counts, a.inside + b.inside) for a, b in zip(first, second, strict=True)]
