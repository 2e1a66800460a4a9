"""Fills a batch's gaps and pools its levels, as the fit learned to."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.data.columns import DOUBLE_ROUNDING, Kind, Labels, Numbers
from leastwise.data.typed import TypedBatch
from leastwise.design.block import Key, SparseColumns
from leastwise.design.census import Census
from leastwise.design.filling import MEAN_LEVEL, Filling
from leastwise.design.formula.terms import Formula
from leastwise.design.functions.derived_levels import with_missing_level
from leastwise.design.time.cadence import SECONDS, zone_offsets
from leastwise.design.width import is_category
from leastwise.support.arrays import Array


def filled(batch: TypedBatch, filling: Filling, kinds: Mapping[str, Kind]) -> TypedBatch:
    numbers, labels, clocks, ranges = dict(batch.numbers), dict(batch.labels), dict(batch.clocks), dict(batch.ranges)
    for name, mean in filling.means.items():
        if name not in numbers or not (gaps := np.isnan(numbers[name].parts[0])).any():
            continue
        first, *tail = numbers[name].parts
        parts = (np.where(gaps, mean, first), *(np.where(gaps, 0.0, part) for part in tail))
        numbers[name] = Numbers(parts, max(numbers[name].rounding, DOUBLE_ROUNDING))
        ranges.pop(name, None)
        if name in clocks:
            clocks[name] = np.where(gaps, clock_at(mean * SECONDS[kinds[name]], batch.zones.get(name)), clocks[name])
    for name in filling.with_missing_level:
        if name in labels and labels[name].codes.min(initial=0) < 0:
            labels[name] = with_missing_level(labels[name])
    return replace(batch, numbers=numbers, labels=labels, clocks=clocks, ranges=ranges)


def clock_at(seconds: float, zone: str | None) -> Array:
    times = np.array([seconds])
    return np.floor(times + (zone_offsets(zone, times) if zone else 0)).astype("M8[s]")


def pooled(name: str, labels: Labels, filling: Filling) -> Labels:
    taken = [filling.level_for(name, level) for level in labels.levels]
    positions = {level: k for k, level in enumerate(dict.fromkeys(taken))}
    recode = np.array([*(positions[level] for level in taken), -1])
    return Labels(recode[labels.codes], tuple(positions), labels.declared)


def with_mean_effects(sparse: SparseColumns, formula: Formula, census: Census, filling: Filling) -> SparseColumns:
    """Each entry for the level that stands for the mean effect is shared among the category's levels."""
    averaged = [name for name in filling.levels if MEAN_LEVEL in census.levels.get(name, ())]
    if not (shares := {name: filling.shares(name) for name in averaged if MEAN_LEVEL not in filling.levels[name]}):
        return sparse

    def spread(key: Key) -> dict[Key, float]:
        names = (factor.column or "" for factor in formula.terms[key.term] if is_category(factor, census))
        choices = (
            shares[name].items() if level == MEAN_LEVEL and name in shares else [(level, 1.0)]
            for name, level in zip(names, key.levels, strict=True)
        )
        cells = (zip(*cell, strict=True) for cell in product(*choices))
        return {key._replace(levels=levels): math.prod(parts) for levels, parts in cells}

    spreads = list(map(spread, sparse.keys))
    rounding = {key: each for keys, each in zip(spreads, sparse.rounding.tolist(), strict=True) for key in keys}
    positions = {key: k for k, key in enumerate(rounding)}
    # A row for each old column, holding its shares of the new ones
    sharing = SparseColumns(
        tuple(positions),
        starts=np.cumsum([0, *map(len, spreads)]),
        columns=np.array([positions[key] for keys in spreads for key in keys]),
        values=(np.array([share for keys in spreads for share in keys.values()]),),
        rounding=np.array(list(rounding.values())),
    )
    entries = sharing.take(sparse.columns)
    owners, (share,) = entries.rows, entries.values
    values = tuple(part[owners] * share for part in sparse.values)
    return replace(entries, starts=entries.starts[sparse.starts], values=values)
