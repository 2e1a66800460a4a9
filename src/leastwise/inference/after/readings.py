"""Readings of the response, as numbers or from a table."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.header import folded
from leastwise.data.levels import literal_level
from leastwise.data.matrices import real
from leastwise.data.options import ReadOptions
from leastwise.data.source import Source, source
from leastwise.design.design import Design
from leastwise.design.formula.expressions import names_in
from leastwise.design.roles import header_of
from leastwise.errors import LeastwiseError
from leastwise.prediction.grid import Settings, numeric_inputs
from leastwise.prediction.settings import input_blocks, weight_inputs
from leastwise.support import limits
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted


@frozen
class Readings:
    values: Floats  # as measured; NaN if missing
    inputs: dict[str, Any]  # other predictors and weights, where they came with the readings
    lines: list[int] | None = None
    samples: Any = None  # those with one label are replicates


def is_table(readings: Any) -> bool:
    return isinstance(readings, str | os.PathLike | Mapping | Source) or hasattr(readings, "columns")


def read_column(design: Design) -> str | None:
    """The column that is read, if the response is made from one; else a reading is of the response as it is."""
    names = set(names_in(design.formula.response.expression))
    return names.pop() if len(names) == 1 else None


def from_numbers(readings: Any) -> Readings:
    values = np.atleast_1d(real(readings, "The readings")).astype(float)
    if values.ndim > 1 or np.isinf(values).any():
        raise LeastwiseError("A reading is a finite number. Give one, a list of them, or a table.")
    _check_count(len(values))
    return Readings(values, {})


def from_replicates(samples: Sequence[Sequence[float]]) -> Readings:
    """Several readings of each unknown."""
    return Readings(np.concatenate(samples), {}, None, np.repeat(np.arange(len(samples)), list(map(len, samples))))


def from_table(design: Design, data: Any, sample: str | None, hold: Settings, options: ReadOptions) -> Readings:
    column, opened = read_column(design) or design.response, source(data, **options)
    header = set(map(folded, header_of(opened, [column])))
    # With one numeric predictor, that is the unknown, whatever the table has under its name.
    free = [name for name in numeric_inputs(design) if name not in hold]
    offered = (name for name in (*design.variables, *weight_inputs(design)) if folded(name) in header)
    given = [name for name in dict.fromkeys(offered) if name not in (column, *hold) and [name] != free]
    each_block, labels, count = [], list[str | None](), 0
    for block in input_blocks(design, [column, *given], opened, options, sample):
        origin = block.origin
        _check_count(count := count + len(origin.places))
        read = {**origin.inputs, **{name: np.array(each.levels)[each.codes] for name, each in origin.labels.items()}}
        kept = pl.DataFrame({" line": block.places.numbers, **read})
        each_block.append(
            pl.DataFrame({" line": origin.places.numbers}).join(kept, " line", "left", maintain_order="left")
        )
        cells = origin.groupings[sample].cells if sample else ()
        labels += [None if cell is None or cell != cell else literal_level(cell) for cell in cells]
    table = pl.concat([pl.DataFrame({" line": []}, {" line": pl.Int64}), *each_block], how="diagonal_relaxed")
    if column not in table.columns:
        raise LeastwiseError(f"The table has no complete reading. Check its column {quoted(column)}.")
    inputs = {name: table[name] for name in given}
    return Readings(table[column].to_numpy(), inputs, table[" line"].to_list(), labels if sample else None)


def _check_count(count: int) -> None:
    if count > limits.READINGS:
        raise LeastwiseError(f"The limit is {limits.READINGS:,} readings at once. Split them.")
