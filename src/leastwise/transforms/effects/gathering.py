"""What a pass gathers for absorbed effects: each level's sums, and the cells, or combinations of levels, that occur."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import add
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.expansion import Expansion
from leastwise.design.block import Block, Columns, Key
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.moments.keyed import Codebook, factorised, first_rows, group_sums, is_time_to_merge
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers
from leastwise.support.hashing import combined
from leastwise.transforms.effects.loops import accumulate, are_ones, on_threads

_DENSE_CELLS = 1 << 22
_LITTLE = 1 << 20  # entries that are not worth merging before the end


def dense_pieces(block: Block, layout: tuple[Key, ...] | None = None) -> Iterator[Block]:
    """The block with every column dense, in as many pieces as keep that small. Without a layout, all its columns."""
    columns = block.columns
    keys = layout or columns.keys + (columns.sparse.keys if columns.sparse else ())
    if keys == columns.keys and not columns.sparse:
        yield block
        return
    size = max(_DENSE_CELLS // len(keys), 256)
    for start in range(0, len(block), size):
        piece = block if size >= len(block) else block.take(np.arange(start, min(start + size, len(block))))
        yield replace(piece, columns=_dense(piece.columns, keys))


def _dense(columns: Columns, keys: tuple[Key, ...]) -> Columns:
    sparse, known = columns.sparse, {key: position for position, key in enumerate(keys)}
    values, rounding = np.zeros((len(keys) + 1, columns.values.shape[1])), np.zeros(len(keys) + 1)
    places = [known.get(key, len(keys)) for key in columns.keys]  # the extra row takes the baselines
    values[places], rounding[places] = columns.values, columns.rounding
    tails = {places[row]: tail for row, tail in columns.tails.items()}
    if sparse:
        places = [known.get(key, len(keys)) for key in sparse.keys]
        entries, rounding[places] = (np.take(places, sparse.columns), sparse.rows), sparse.rounding
        values[entries] = sparse.values[0]
        further = np.zeros((len(sparse.values) - 1, *values.shape))
        further[:, *entries] = np.reshape(sparse.values[1:], (len(further), len(sparse.columns)))
        tails |= {place: tuple(further[:, place]) for place in places if further[:, place].any()}
    tails.pop(len(keys), None)
    return replace(columns, keys=keys, values=values[:-1], rounding=rounding[:-1], tails=tails, sparse=None)


def effect_keys(block: Block, effect: Sequence[str]) -> Integers:
    return combined([block.groupings[name].keys for name in effect])


class _Sums(NamedTuple):
    levels: Integers  # their keys, in ascending order
    columns: tuple[Key, ...]
    totals: Floats  # levels × (high, low) × columns


@dataclass(frozen=True)
class LevelSums:
    """Σ w·x over the rows of each level of one effect, to two doubles."""

    runs: tuple[_Sums, ...] = ()  # a level may be in several

    @classmethod
    def of(cls, block: Block, effect: Sequence[str]) -> "LevelSums":
        """Of a dense block."""
        (levels, codes), columns = factorised(effect_keys(block, effect)), block.columns
        totals = np.zeros((len(levels), 2, len(columns.keys)))
        accumulate(totals, codes, columns.values, block.weights)
        for depth in range(max(map(len, columns.tails.values()), default=0)):
            tails = np.zeros_like(columns.values)
            for row, tail in columns.tails.items():
                tails[row] = tail[depth] if depth < len(tail) else 0
            accumulate(totals, codes, tails, block.weights)
        return cls((_Sums(levels, columns.keys, totals),))

    def __add__(self, other: "LevelSums") -> "LevelSums":
        both = LevelSums(self.runs + other.runs)
        size = sum(run.totals.size for run in both.runs) // 2
        is_due = size > _LITTLE and is_time_to_merge([run.levels for run in both.runs])
        return LevelSums((both.totals(),)) if is_due or size > 2 * limits.LEVEL_SUMS else both

    def totals(self, columns: tuple[Key, ...] | None = None) -> _Sums:
        columns = columns or tuple(dict.fromkeys(chain(*(run.columns for run in self.runs))))
        levels, codes = factorised(np.concatenate([run.levels for run in self.runs]))
        if len(levels) * len(columns) > limits.LEVEL_SUMS:
            raise LeastwiseError(
                f"An absorbed effect has {len(levels):,} levels or more, and the model has {len(columns):,} columns; "
                f"the limit is {limits.LEVEL_SUMS:,} for their product. Use fewer columns, or absorb more of them."
            )
        totals, start = np.zeros((len(levels), 2, len(columns))), 0
        for run in self.runs:
            sums = run.totals
            if run.columns != columns:
                known = {key: position for position, key in enumerate(run.columns)}
                places = np.array([known.get(key, -1) for key in columns])
                sums = sums[:, :, places] * (places >= 0)
            for part in sums.transpose(1, 2, 0):
                accumulate(totals, codes[start : start + len(sums)], part)
            start += len(sums)
        return _Sums(levels, columns, totals)


def _narrowed(keys: Integers) -> Integers:
    """There may be a cell for every row, so their keys are most of the memory."""
    return keys.astype(np.int32) if max(-int(keys.min()), int(keys.max())) < 2**31 else keys


class CellRun(NamedTuple):
    keys: Mapping[str, Integers]  # by column
    rows: Floats  # how many each cell has
    weights: Expansion  # empty if the fit has none


@dataclass(frozen=True)
class Cells:
    """A cell may be listed more than once. That does no harm, so repeats are merged only where they are common."""

    runs: tuple[CellRun, ...]
    checked: int = 0  # how many there were when repeats were last looked for

    @classmethod
    def of(cls, block: Block, names: Sequence[str]) -> "Cells":
        keys = {name: _narrowed(block.groupings[name].keys) for name in names}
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


@dataclass(frozen=True)
class PanelSums:
    sums: tuple[LevelSums, ...]  # for each effect
    cells: Cells
    names: Mapping[str, Codebook]  # by column, unless it is typed as whole numbers, which are their own keys

    @classmethod
    def of(cls, spec: Spec, block: Block) -> "PanelSums":
        effects = spec.formula.absorbed
        columns = {name: block.groupings[name] for name in chain(*effects)}
        names = {name: Codebook.of(each)[0] for name, each in columns.items() if not each.cells.dtype.is_integer()}
        # With the clusters among a cell's keys, the cells show which effects are nested in them.
        return cls(level_sums(block, effects), Cells.of(block, [*columns, *spec.errors.clusters]), names)

    def __add__(self, other: "PanelSums") -> "PanelSums":
        names = {
            name: self.names.get(name, Codebook()) + other.names.get(name, Codebook())
            for name in {*self.names, *other.names}
        }
        return PanelSums(tuple(map(add, self.sums, other.sums)), self.cells + other.cells, names)


def level_sums(block: Block, effects: Sequence[Sequence[str]]) -> tuple[LevelSums, ...]:
    sums = (LevelSums(),) * len(effects)
    for piece in dense_pieces(block):
        sums = tuple(map(add, sums, on_threads(partial(LevelSums.of, piece), effects, piece.columns.values.size)))
    return sums
