"""Moments by group, gathered in one pass over rows in any order. Memory grows with the groups, not the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import ONE, Block, Key
from leastwise.design.design import Design
from leastwise.many.kernel import SCALARS, Precision, coarser, kernel_rows, precisions
from leastwise.moments.kernel import TAIL_ERROR
from leastwise.moments.moments import EMPTY_SCALE, GRAM_BITS, PRECISE_RADIUS, Moments, shifted
from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.memory import budget, check_budget
from leastwise.support.threads import in_parallel, threads_for

_ROOM_TO_GROW = 4  # pages that are never written to take no memory
_BYTES_A_KEY = 64  # for a group's label and its place in the hash table


def record_type(width: int, inputs: int) -> np.dtype[np.void]:
    """As `Record` in _record.h, which states the invariant."""
    scalars = [(name, "f8") for name in ("rows", "skipped", "log_weights", "error")]
    shapes = {"shifts": (width, 2), "products": (width * (width + 1) // 2, 2), "inputs": (inputs, 3)}
    return np.dtype([*scalars, *((name, "f8", shape) for name, shape in shapes.items())])


@dataclass
class Records:
    """A record for each group. Its columns are all those seen so far, baselines included."""

    columns: dict[Key, Precision] = field(default_factory=lambda: {ONE: Precision()})
    inputs: tuple[str, ...] = ()  # the predictors whose least value, greatest value and sum are kept
    array: Array = field(default_factory=lambda: np.zeros(0, record_type(1, 0)))

    @property
    def for_kernel(self) -> tuple[Array, int, int]:
        return self.array, len(self.columns), len(self.inputs)

    def make_room(self, count: int, columns: dict[Key, Precision], inputs: Sequence[str]) -> None:
        """For so many groups. A new column has been zero on every row so far, and its products come last."""
        self.columns, self.inputs = coarser(self.columns, columns), self.inputs or tuple(inputs)
        width, old = len(self.columns), self.array
        wanted = record_type(width, len(self.inputs))
        each = wanted.itemsize + 8 * (SCALARS + 2 * width) + _BYTES_A_KEY  # with its estimates and their errors
        check_budget(
            count * each + (0 if wanted == old.dtype else old.nbytes),
            f"The sums of {count:,} groups with {width:,} columns",
            "Use fewer columns, or fit some groups at a time with --where",
        )
        storage = old.base if isinstance(old.base, np.ndarray) else old
        if wanted != old.dtype or count > len(storage):
            storage = np.zeros(_capacity(count, wanted.itemsize), wanted)
            for name in old.dtype.names or ():
                storage[name][tuple(map(slice, old[name].shape))] = old[name]
        self.array = storage[:count]

    def cover(self, designs: Sequence[Design]) -> None:
        """A cell of an interaction may have no rows in any group."""
        self.make_room(len(self.array), {key: Precision() for design in designs for key in design.layout}, ())

    def add_rows(self, block: Block, codes: Integers, count: int, predictors: Sequence[str]) -> None:
        """`count` is that of all the groups so far."""
        from leastwise.many._batched import accumulate

        self.make_room(count, precisions(block), [name for name in predictors if name in block.origin.inputs])
        inputs = np.array([block.origin.inputs[name] for name in self.inputs])
        add = partial(accumulate, self.for_kernel, kernel_rows(block, tuple(self.columns)), inputs, codes)
        threads = threads_for(len(block), len(self.columns) ** 2)
        in_parallel(lambda thread: add(thread, threads), range(threads))

    def add_skipped(self, codes: Integers, count: int, is_skipped: Mask) -> None:
        self.make_room(count, {}, ())
        np.add.at(self.array["skipped"], codes, is_skipped)

    def add_records(self, other: "Records", codes: Integers, count: int) -> None:
        from leastwise.many._batched import merge

        self.make_room(count, other.columns, other.inputs)
        merge(self.for_kernel, other._in_layout_of(self).for_kernel, codes)

    def _in_layout_of(self, wider: "Records") -> "Records":
        if list(self.columns) == list(wider.columns) and self.inputs == wider.inputs:
            return self
        array, known = np.zeros(len(self.array), wider.array.dtype), list(wider.columns)
        positions = np.array([known.index(key) for key in self.columns])
        for name in ("rows", "skipped", "log_weights", "error"):
            array[name] = self.array[name]
        if self.inputs:
            array["inputs"] = self.array["inputs"]
        array["shifts"][:, positions] = self.array["shifts"]
        array["products"][:, _pairs(positions)[np.tril_indices(len(positions))]] = self.array["products"]
        return Records(wider.columns, wider.inputs, array)

    def settle(self, order: Integers) -> None:
        """Puts the groups in their final order, and their shifts at their means."""
        from leastwise.many._batched import settle

        settle(self.for_kernel, order)

    def positions(self, keys: Sequence[Key]) -> Integers:
        known = {key: position for position, key in enumerate(self.columns)}
        return np.array([known[key] for key in keys], np.int64)

    def is_nonzero(self, position: int, groups: slice) -> Mask:
        squares = self.array["products"][groups, position * (position + 3) // 2, 0]
        return (squares != 0) | (self.array["shifts"][groups, position, 0] != 0)

    def covariances(self, keys: Sequence[Key]) -> Floats:
        """In doubles, a matrix for each group. The first key is the ones."""
        products = self.array["products"][:, _pairs(self.positions(keys)), 0]
        products /= products[:, :1, :1]
        return products - products[:, :1] * products[:, :, :1]

    def moments(self, group: int, keys: tuple[Key, ...]) -> Moments:
        record, positions = self.array[group], self.positions(keys)
        (high, low), shifts = np.moveaxis(record["products"][_pairs(positions)], 2, 0), record["shifts"][positions].T
        rounding, has_tail, _ = np.array([self.columns[key] for key in keys], float).T
        spreads = np.sqrt(high.diagonal())
        norms = spreads + np.abs(shifts[0]) * spreads[0]
        scale, varies = np.frexp(norms)[1], spreads > 0
        both = np.ldexp(1.0, -scale[:, None] - scale)
        gram = Fixed.of_sum([high * both, low * both], GRAM_BITS)
        for part in filter(np.any, shifts):
            gram = shifted(gram, np.ldexp(part, scale[0] - scale)).rounded(GRAM_BITS)
        error = record["error"] + 2.0**-101 + TAIL_ERROR * (has_tail * norms)[varies] @ (1 / spreads[varies])
        radius = np.ldexp(np.sqrt(error) * spreads + 2 * PRECISE_RADIUS * norms, -scale)
        scale = np.where(norms > 0, scale, EMPTY_SCALE)
        return Moments(
            keys, gram, scale, shifts[0], radius, rounding, int(record["rows"]), float(record["log_weights"])
        )


def _capacity(count: int, size: int) -> int:
    """The steps of growth end at the budget, so the last one copies only a part of it."""
    capacity = budget() // size
    while capacity > _ROOM_TO_GROW * count:
        capacity //= _ROOM_TO_GROW
    return capacity


def _pairs(positions: Integers) -> Integers:
    """Where the product of each two of these columns stands in a record."""
    later, earlier = np.maximum.outer(positions, positions), np.minimum.outer(positions, positions)
    return later * (later + 1) // 2 + earlier
