"""Rows among the data that are no observations: a ruled line, the header again, or a note that stands alone."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from leastwise.data.batch import Batch
from leastwise.data.masks import all_of
from leastwise.data.spelling import Parser, present
from leastwise.support.arrays import Mask

_NAME = r'(?i)^[\s"\x{{feff}}]*{}[\s"]*$'
_RULE = r"^\s*[-=_:+]{3,}\s*$"
# A single word may be a slip for a number. The last two are a Markdown fence and the ^Z that ends a DOS file.
_PROSE = r"\p{L}.*[\s:：]|^#\s|^```|^[\x00\x1a]+$"


def without_remarks(batch: Batch, readers: Mapping[str, Iterable[Parser]]) -> Batch:
    """With those rows made blank. `readers` has the spellings of each column of text that holds numbers or dates."""
    if not readers or batch.blank is None:
        return batch
    table = batch.cells if batch.whole is None else batch.whole.to_dict()
    # The usual case, in one step: some column is numbers from end to end.
    if any(cells.dtype != pl.String and not cells.null_count() for cells in table.values()):
        return batch
    found = np.zeros(len(batch.places), bool)
    if all(cells.dtype == pl.String for cells in table.values()):
        found |= _repeats_header(table) | _is_ruled(table)
    if len(table) > 1 and sum(not cells.null_count() for cells in table.values()) < 2:
        alone = np.flatnonzero(sum(cells.is_not_null().to_numpy().astype(int) for cells in table.values()) == 1)
        for name, parsers in readers.items():
            found[alone] |= _is_prose(present(batch.column(name).gather(alone)), parsers)
    if not found.any():
        return batch
    cells = {name: batch.column(name).set(pl.Series(found), None) for name in batch.cells}
    return replace(batch, cells=cells, blank=batch.blank | found)


def _repeats_header(table: Mapping[str, pl.Series]) -> Mask:
    return all_of(_matches(cells, _NAME.format(pl.escape_regex(name))) for name, cells in table.items())


def _is_ruled(table: Mapping[str, pl.Series]) -> Mask:
    return all_of(_matches(cells, _RULE) for cells in table.values())


def _is_prose(text: pl.Series, parsers: Iterable[Parser]) -> Mask:
    return all_of(chain([_matches(text, _PROSE)], (parse(text).is_null() for parse in parsers)))


def _matches(cells: pl.Series, pattern: str) -> pl.Series:
    return cells.alias("").str.contains(pattern).fill_null(False)  # polars takes some names for patterns
