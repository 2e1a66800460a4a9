"""What a pass gathers for absorbed effects: each level's sums, and the cells, or combinations of levels, that occur."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, product
from operator import add
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.expansion import Expansion
from leastwise.design.block import Block, Key
from leastwise.design.spec import Spec
from leastwise.moments.keyed import Codebook, Keyed, factorised, first_rows, group_sums, joint_keys
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.hashing import combined
from leastwise.support.memory import budget, check_budget
from leastwise.support.threads import on_threads
from leastwise.transforms.effects.loops import accumulate, are_ones

_LITTLE = 1 << 20  # entries that are not worth merging before the end
_BYTES_A_SUM = 100  # for a level and a column, at the peak: the runs, their totals, and the solve's arrays


class _Sums(NamedTuple):
    levels: Integers  # their keys, in ascending order
    columns: tuple[Key, ...]
    totals: Floats  # levels × (high, low) × columns


class LevelSums(Keyed[_Sums]):
    """Σ w·x over the rows of each level of one effect, to two doubles."""

    @classmethod
    def of(cls, block: Block, effect: Sequence[str], factors: Expansion = ()) -> "LevelSums":
        """Any `factors` take the place of the block's weights."""
        (levels, codes), columns = factorised(joint_keys(block.groupings, effect)), block.columns
        totals = np.zeros((len(levels), 2, len(columns.keys)))
        each = factors or (block.weights,)
        for weights in each:
            accumulate(totals, codes, columns.values, weights)
        for depth in range(max(map(len, columns.tails.values()), default=0)):
            tails = np.zeros_like(columns.values)
            for row, tail in columns.tails.items():
                tails[row] = tail[depth] if depth < len(tail) else 0
            for weights in each:
                accumulate(totals, codes, tails, weights)
        if sparse := columns.sparse:
            rows, coded = sparse.rows, np.zeros((len(levels), len(sparse.keys), 2))
            places = codes[rows] * len(sparse.keys) + sparse.columns
            for part, weights in product(sparse.values, each):
                accumulate(coded.reshape(-1, 2, 1), places, part[None], None if weights is None else weights[rows])
            totals = np.concatenate([totals, coded.mT], axis=2)
        return cls((_Sums(levels, columns.all_keys, totals),))

    def is_time_to_merge(self) -> bool:
        return sum(run.totals.size for run in self.runs) > 2 * _LITTLE and super().is_time_to_merge()

    def totals(self, columns: tuple[Key, ...] | None = None) -> _Sums:
        columns = columns or tuple(dict.fromkeys(chain(*(run.columns for run in self.runs))))
        levels, numbers = self.numbered()
        totals = np.zeros((len(levels), 2, len(columns)))
        for run, codes in zip(self.runs, numbers, strict=True):
            sums = run.totals
            if run.columns != columns:
                known = {key: position for position, key in enumerate(run.columns)}
                places = np.array([known.get(key, -1) for key in columns])
                sums = sums.take(places, axis=2)
                sums[:, :, places < 0] = 0
            for part in sums.transpose(1, 2, 0):
                accumulate(totals, codes, part)
        return _Sums(levels, columns, totals)


def _narrowed(keys: Integers) -> Integers:
    """There may be a cell for every row, so their keys are most of the memory."""
    return keys.astype(np.int32) if max(-int(keys.min()), int(keys.max())) < 2**31 else keys


def _bits_of(slope: str) -> str:
    """The column of a slope is among the cells' keys, apart from any effect or cluster of the same name."""
    return f"\0{slope}"


class CellRun(NamedTuple):
    keys: Mapping[str, Integers]  # by column
    rows: Floats  # how many each cell has
    weights: Expansion  # empty if the fit has none

    def times(self, slope: str) -> Floats:
        return self.keys[_bits_of(slope)].view(np.float64)


@frozen
class Cells:
    """A cell may be listed more than once. That does no harm, so repeats are merged only where they are common."""

    runs: tuple[CellRun, ...]
    checked: int = 0  # how many there were when repeats were last looked for

    @classmethod
    def of(cls, block: Block, names: Sequence[str], slopes: Iterable[str] = ()) -> "Cells":
        keys = {name: _narrowed(block.groupings[name].keys) for name in names}
        keys |= {_bits_of(name): block.origin.inputs[name].astype(float).view(np.int64) for name in slopes}
        if len(keys) == 1 and block.weights is None:  # the cells are levels, and merging them is only counting
            levels, codes = factorised(keys[names[0]])
            return cls((CellRun({names[0]: levels}, np.bincount(codes).astype(float), ()),))
        weights = () if block.weights is None else (block.weights,)
        return cls((CellRun(keys, np.broadcast_to(1.0, len(block)), weights),))

    def __add__(self, other: "Cells") -> "Cells":
        both = Cells(self.runs + other.runs, max(self.checked, other.checked))
        count = sum(len(run.rows) for run in both.runs)
        if count <= max(2 * both.checked, _LITTLE):
            return both
        if not both._repeat():
            return Cells(both.runs, count)
        merged = both._merged()
        return Cells((merged,), len(merged.rows))

    def totals(self) -> CellRun:
        return self._merged() if self._repeat() else self._joined()

    def _joined(self) -> CellRun:
        runs, depth = self.runs, max(len(run.weights) for run in self.runs)
        padded = [(*run.weights, np.broadcast_to(0.0, len(run.rows)))[:depth] for run in runs]
        rows = [run.rows for run in runs]
        return CellRun(
            {name: np.concatenate([run.keys[name] for run in runs]) for name in runs[0].keys},
            np.broadcast_to(1.0, sum(map(len, rows))) if all(map(are_ones, rows)) else np.concatenate(rows),
            tuple(map(np.concatenate, zip(*padded, strict=True))),
        )

    def _merged(self) -> CellRun:
        cells = self._joined()
        distinct, codes = factorised(combined(list(cells.keys.values())))
        first, weights = first_rows(codes, len(distinct)), np.zeros((len(distinct), 2, 1))
        for part in cells.weights:
            accumulate(weights, codes, part[None])
        return CellRun(
            {name: keys[first] for name, keys in cells.keys.items()},
            group_sums(codes, cells.rows),
            tuple(weights[..., 0].T.copy()) if cells.weights else (),
        )

    def _repeat(self) -> bool:
        """Whether a cell is listed twice on average. A sample of 8√n entries then holds some 32 pairs."""
        share, random = 8 / math.sqrt(sum(len(run.rows) for run in self.runs)), np.random.default_rng(0)
        sample = []
        for run in self.runs:
            rows = random.choice(len(run.rows), math.ceil(min(share, 1) * len(run.rows)), replace=False, shuffle=False)
            sample.append(combined([keys[rows] for keys in run.keys.values()]))
        keys = np.sort(np.concatenate(sample))
        return bool(np.count_nonzero(keys[1:] == keys[:-1]) >= 32)


@frozen
class PanelSums:
    sums: tuple[LevelSums, ...]  # for each effect
    cells: Cells
    names: Mapping[str, Codebook]  # by column, unless it is typed as whole numbers, which are their own keys
    columns: frozenset[Key]

    @classmethod
    def of(cls, spec: Spec, block: Block) -> "PanelSums":
        effects, keys = spec.formula.absorbed, frozenset(block.columns.all_keys)
        _check_size([[joint_keys(block.groupings, effect)] for effect in effects], len(keys))
        columns = {name: block.groupings[name] for name in chain(*effects)}
        names = {name: Codebook.of(each)[0] for name, each in columns.items() if not each.cells.dtype.is_integer()}
        # With the clusters among a cell's keys, the cells show which effects are nested in them.
        cells = Cells.of(block, [*columns, *spec.errors.clusters], chain(*spec.formula.slopes))
        return cls(level_sums(block, effects), cells, names, keys)

    def __add__(self, other: "PanelSums") -> "PanelSums":
        pairs, columns = zip(self.sums, other.sums, strict=True), self.columns | other.columns
        _check_size([[run.levels for run in a.runs + b.runs] for a, b in pairs], len(columns))
        names = {
            name: self.names.get(name, Codebook()) + other.names.get(name, Codebook())
            for name in {*self.names, *other.names}
        }
        return PanelSums(tuple(map(add, self.sums, other.sums)), self.cells + other.cells, names, columns)


def _check_size(effects: Sequence[Sequence[Integers]], width: int) -> None:
    """Each effect has some runs of keys. These may repeat, so the levels are counted only if they may be too many."""
    if sum(map(len, chain(*effects))) * width * _BYTES_A_SUM > budget():
        levels = sum(len(factorised(np.concatenate(runs))[0]) for runs in effects)
        holder = f"Absorbing {levels:,} levels from {width:,} columns"
        check_budget(levels * width * _BYTES_A_SUM, holder, "Use fewer columns, or absorb the categories among them")


def level_sums(block: Block, effects: Sequence[Sequence[str]]) -> tuple[LevelSums, ...]:
    return tuple(on_threads(partial(LevelSums.of, block), effects, block.columns.values.size))
