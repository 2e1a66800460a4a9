"""Which group a row is in, and what the groups are called."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.categories import as_grouping, as_text
from leastwise.data.columns import Grouping
from leastwise.data.levels import literal_level
from leastwise.moments.keyed import Index, factorised, first_rows, joint_keys
from leastwise.support.arrays import Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable

_TEXT = (pl.String, pl.Categorical, pl.Enum)


def joined_cells(pieces: Sequence[pl.Series]) -> pl.Series:
    """Parts of the data may differ in a column's type."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    return pl.concat([piece.to_frame("cells") for piece in pieces], how="vertical_relaxed")["cells"]


def typed_cells(cells: pl.Series, from_text: bool) -> pl.Series:
    """Text from a file becomes numbers, dates or truths if no cell loses its spelling by that."""
    if cells.dtype == pl.Float32:  # by its shortest text, so that 0.1 is the key 0.1
        return cells.cast(pl.String).cast(pl.Float64)
    if cells.dtype != pl.String:
        return cells
    text = cells.str.strip_chars().str.normalize("NFC")
    if not from_text:
        return text
    bare = text.str.to_lowercase().str.replace(r"\.0*$", "")
    truths = bare.replace_strict({"false": False, "true": True}, default=None)
    dates = bare.str.to_date("%F", strict=False)
    for values in (bare.cast(pl.Int64, strict=False), bare.cast(pl.Float64, strict=False), dates, truths):
        if values.cast(pl.String).str.strip_suffix(".0").eq_missing(bare).all():
            return values
    return text


def _sort_key(cells: pl.Series) -> pl.Series:
    """As `in_order`: by code point, or by value if all are numbers."""
    if cells.dtype not in (pl.String, pl.Categorical):
        return cells
    text = cells.cast(pl.String)
    values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return text if values.has_nulls() else pl.DataFrame({"value": values, "text": text}).to_struct()


@frozen
class Labels:
    """The groups, in the order of their levels."""

    columns: dict[str, pl.Series]

    @classmethod
    def in_order(cls, cells: Mapping[str, pl.Series], from_text: bool) -> tuple["Labels", Integers]:
        """From a row of each group. With where each group stood before."""
        typed = {name: typed_cells(column, from_text) for name, column in cells.items()}
        keys = pl.DataFrame({str(k): _sort_key(column) for k, column in enumerate(typed.values())})
        order = keys.select(pl.arg_sort_by(keys.columns)).to_series().cast(pl.Int64).to_numpy()
        return cls({name: column[order] for name, column in typed.items()}), order

    @classmethod
    def from_text(cls, saved: Mapping[str, tuple[bool, list[str]]]) -> "Labels":
        if len({len(cells) for _, cells in saved.values()}) != 1:
            raise ValueError("the columns differ in length")
        return cls(
            {
                name: typed_cells(pl.Series(cells, dtype=pl.String), is_typed)
                for name, (is_typed, cells) in saved.items()
            }
        )

    def as_text(self) -> dict[str, tuple[bool, list[str]]]:
        """Each column with whether it was other than text. Keys are not saved: their hash may change with polars."""
        return {name: (column.dtype not in _TEXT, as_text(column).to_list()) for name, column in self.columns.items()}

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def values(self, group: int) -> tuple[Any, ...]:
        return tuple(column[group] for column in self.columns.values())

    def levels(self, group: int) -> list[str]:
        return list(map(literal_level, self.values(group)))

    def title(self, group: int) -> str:
        return printable(
            ", ".join(f"{name} = {level}" for name, level in zip(self.columns, self.levels(group), strict=True))
        )

    def _as_groupings(self, cells: Iterable[pl.Series]) -> dict[str, Grouping]:
        return {name: as_grouping(name, column, ())[0] for name, column in zip(self.columns, cells, strict=True)}

    @cached_property
    def _index(self) -> tuple[Index, Integers]:
        """With the group that has each of its keys, and then −1."""
        keys = joint_keys(self._as_groupings(self.columns.values()), list(self.columns))
        distinct, codes = factorised(keys)
        return Index(distinct), np.append(first_rows(codes, len(distinct)), -1)

    def find(self, values: Sequence[Any]) -> int | None:
        """A value may be given as text."""
        if any(value is None for value in values):
            return None
        (group,) = self.groups_of(self._as_groupings(pl.Series([value]) for value in values))
        return None if group < 0 else int(group)

    def groups_of(self, groupings: Mapping[str, Grouping]) -> Integers:
        """For each row; −1 for one in no known group."""
        index, groups = self._index
        return groups[index.find(joint_keys(groupings, list(self.columns)))]
