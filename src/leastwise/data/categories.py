"""Cells as the levels of a category, as true and false, or as the keys of a grouping."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from leastwise.data.cells import factorised, with_nulls_as
from leastwise.data.columns import Grouping, Labels, Numbers
from leastwise.data.levels import level_of, literal_level
from leastwise.data.places import Places
from leastwise.data.quantities import kind_of_type
from leastwise.data.text.spelling import present
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Mask
from leastwise.support.wording import in_formula, quoted


def as_labels(name: str, cells: pl.Series, missing: Sequence[str], by_value: bool, known: Sequence[str]) -> Labels:
    """A level that a model does not know is taken for the `known` one of the same value, if there is just one."""
    dtype, spell = cells.dtype, level_of if by_value else literal_level
    if isinstance(cells.dtype, pl.Enum):
        spelt = list(map(literal_level, cells.dtype.categories))
        codes = with_nulls_as(cells.to_physical().cast(pl.Int64), -1).to_numpy()
    else:
        if cells.dtype == pl.Categorical:
            cells = cells.cast(pl.String)
        elif cells.dtype.is_float():
            cells = cells.fill_nan(None)
            if cells.dtype != pl.Float64:  # by its shortest text, so that a float32 0.1 is the level 0.1
                cells = cells.cast(pl.String)
        elif cells.dtype not in (pl.String, pl.Null):
            kind_of_type(name, cells)
        values, codes = factorised(cells)
        spelt = list(map(str if cells.dtype.is_integer() else spell, values))
    if known and (unknown := set(spelt).difference(known)):
        by_level = {level_of(level): level for level in known}
        if len(by_level) == len(known):
            spelt = [by_level.get(level_of(level), level) if level in unknown else level for level in spelt]
    levels = {level: k for k, level in enumerate(dict.fromkeys(level for level in spelt if level not in missing))}
    recode = np.array([*(levels.get(level, -1) for level in spelt), -1])
    declared = tuple(levels) if dtype == pl.Enum else () if dtype == pl.Categorical else None
    return Labels(recode[codes], tuple(levels), declared)


def as_truths(name: str, labels: Labels, places: Places, not_data: Mask) -> Numbers:
    values = np.array([*({"False": 0.0, "True": 1.0}.get(level, np.inf) for level in labels.levels), np.nan])
    numbers = np.where(not_data, np.nan, values[labels.codes])
    if np.isinf(numbers).any():
        row = np.argmax(np.isinf(numbers))
        raise LeastwiseError(
            f"Column {quoted(name)} has {quoted(labels.levels[labels.codes[row]])} on {places.name(row)}, which is "
            f"neither true nor false. Correct it, or write C({in_formula(name)}) if the column is a category."
        )
    return Numbers((numbers,), 0.0)


def as_grouping(name: str, cells: pl.Series, missing: Sequence[str]) -> tuple[Grouping, Mask]:
    """With the rows that are in no group. A value has one key, whatever its type or its unit of time."""
    if cells.dtype in (pl.Int32, pl.Int64) and not cells.has_nulls():
        return Grouping(cells.to_numpy().astype(np.int64, copy=False), cells), np.zeros(len(cells), bool)
    given = cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    if cells.dtype not in (pl.String, pl.Null):
        kind_of_type(name, cells)
    if not cells.dtype.is_numeric() or ((whole := cells.cast(pl.Int64, strict=False)).ne_missing(cells)).any():
        cells = present(as_text(cells), missing)
        whole = cells.str.extract(r"^(0|-?[1-9][0-9]*)(?:\.0*)?$").cast(pl.Int64, strict=False)
        if whole.null_count() > cells.null_count():
            whole = whole.fill_null(cells.str.normalize("NFC").hash().reinterpret(signed=True))
    return Grouping(whole.fill_null(0).to_numpy(), given), cells.is_null().to_numpy()


def as_text(cells: pl.Series) -> pl.Series:
    if not cells.dtype.is_temporal() or cells.dtype == pl.Date:
        return cells.cast(pl.String)
    values = cells.unique().drop_nulls()  # times are slow to spell
    if values.dtype == pl.Datetime:
        text = values.dt.convert_time_zone("UTC").dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    else:
        text = values.dt.to_string("iso")
    return cells.to_physical().replace_strict(values.to_physical(), text, default=None, return_dtype=pl.String)
