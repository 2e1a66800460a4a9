"""Decides what a column holds, from its type or else from its text."""

from collections.abc import Iterable
from itertools import chain

import polars as pl

from leastwise.data.columns import Kind
from leastwise.data.dates import might_be_dates, shaped_like_dates
from leastwise.data.numbers import shared_unit
from leastwise.data.options import ReadOptions
from leastwise.data.spelling import present, spellings_for
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, quoted

_SAMPLE = 2000


def kind_of_type(cells: pl.Series) -> Kind:
    dtype = cells.dtype
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    kinds: dict[object, Kind] = {pl.Date: "date", pl.Datetime: "datetime", pl.Boolean: "boolean"}
    if kind := kinds.get(dtype.base_type()):
        return kind
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    raise LeastwiseError(
        f"Column {cells.name} holds values of type {printable(dtype)}, which cannot enter a regression. "
        "Convert it to numbers, dates or text."
    )


def kind_of_text(cells: pl.Series, more: Iterable[pl.Series], options: ReadOptions) -> Kind:
    """By what most cells are. `more` is consulted if these are all words that may only mean "missing"."""
    for column in chain([cells], more):
        if column.dtype != pl.String:
            if column.null_count() < len(column):
                return kind_of_type(column)
        elif len(values := present(column).drop_nulls()):
            return _kind_of_values(values.gather_every(len(values) // _SAMPLE + 1), options)
    return "category"


def _kind_of_values(values: pl.Series, options: ReadOptions) -> Kind:
    if values.str.to_lowercase().is_in(("true", "false")).all():
        return "boolean"
    numeric = any(2 * parse(values).count() >= len(values) for parse in spellings_for("number", {}).values())
    if options.get("date_format") or (not numeric and might_be_dates(values)):
        sample = values.gather_every(len(values) // 20 + 1)
        for parse in chain(
            spellings_for("date", options).values(), () if numeric else spellings_for("date", {}).values()
        ):
            if 2 * (dates := parse(sample)).count() >= len(sample):
                return kind_of_type(dates)
    if numeric:
        return "number"
    if shaped_like_dates(values):
        raise LeastwiseError(
            f"Column {values.name} seems to hold dates, such as {quoted(values[0])}, in a spelling that is unknown or "
            "has two readings. Give --date-format (date_format= in Python; month names must be English), write them "
            f"like 2024-01-31, or write C({values.name[1:-1]}) if the column is a category."
        )
    if unit := shared_unit(values):
        raise LeastwiseError(
            f"Column {values.name} has a unit typed beside its numbers, as in {quoted(values[0])}. "
            f"Remove {quoted(unit)} from the cells, or write C({values.name[1:-1]}) if the column is a category."
        )
    return "category"
