"""Cells as the levels of a category, as true and false, or as the names of clusters."""

import numpy as np
import polars as pl

from leastwise.data.columns import Grouping, Labels, Numbers
from leastwise.data.kinds import kind_of_type
from leastwise.data.levels import level_of
from leastwise.data.places import Places
from leastwise.data.spelling import MISSING, present
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import Mask
from leastwise.support.wording import printable, quoted


def as_labels(cells: pl.Series, written: bool) -> Labels:
    dtype = cells.dtype
    if isinstance(cells.dtype, pl.Enum):
        spelt = [level_of(level) for level in cells.dtype.categories]
        codes = cells.to_physical().cast(pl.Int64)
    else:
        if cells.dtype == pl.Categorical:
            cells = cells.cast(pl.String)
        elif cells.dtype.is_float():
            cells = cells.fill_nan(None)
            if cells.dtype != pl.Float64:  # by its shortest text, so that a float32 0.1 is the level 0.1
                cells = cells.cast(pl.String)
        elif cells.dtype not in (pl.String, pl.Null):
            kind_of_type(cells)
        values = cells.drop_nulls().unique()
        spelt = list(map(str if cells.dtype.is_integer() else level_of, values.to_list()))
        codes = cells.replace_strict(values, np.arange(len(values)), default=None) if spelt else cells.cast(pl.Int64)
    missing = set(MISSING if written else ("",))
    levels = {level: k for k, level in enumerate(dict.fromkeys(level for level in spelt if level not in missing))}
    recode = np.array([*(levels.get(level, -1) for level in spelt), -1])
    declared = tuple(levels) if dtype == pl.Enum else () if dtype == pl.Categorical else None
    return Labels(recode[codes.fill_null(-1).to_numpy()], tuple(levels), declared)


def as_truths(name: str, labels: Labels, places: Places) -> Numbers:
    values = np.array([*({"False": 0.0, "True": 1.0}.get(level, np.inf) for level in labels.levels), np.nan])
    numbers = values[labels.codes]
    for row in np.flatnonzero(np.isinf(numbers))[:1]:
        raise LeastwiseError(
            f"Column {quoted(name)} has {quoted(labels.levels[labels.codes[row]])} on {places.name(row)}, which is "
            f"neither true nor false. Correct it, or write C({printable(name)}) if the column is a category."
        )
    return Numbers((numbers,), 0.0)


def as_grouping(cells: pl.Series, written: bool) -> tuple[Grouping, Mask]:
    """With the rows that are in no group."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    given = cells
    if not cells.dtype.is_numeric() or ((whole := cells.cast(pl.Int64, strict=False)).ne_missing(cells)).any():
        if cells.dtype not in (pl.String, pl.Null):
            kind_of_type(cells)
        text = cells.to_physical() if cells.dtype.is_temporal() else cells
        cells = present(text.cast(pl.String), MISSING if written else ("",))
        whole = cells.str.extract(r"^(0|-?[1-9][0-9]*)(?:\.0*)?$").cast(pl.Int64, strict=False)
        if whole.null_count() > cells.null_count():
            whole = whole.fill_null(cells.str.normalize("NFC").hash().reinterpret(signed=True))
    return Grouping(whole.fill_null(0).to_numpy(), given), cells.is_null().to_numpy()
