"""Some rows of a column from NumPy, pandas or Arrow as a polars column, with its declared type."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.levels import level_of
from leastwise.data.objects import from_objects, zone_name
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import is_pandas
from leastwise.support.wording import printable, quoted


def is_scalar(value: object) -> bool:
    if isinstance(value, pl.Series):  # which is slow to say that it has no `ndim`
        return False
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def slice_of(name: str, column: Any, start: int, count: int) -> pl.Series:
    """A single value stands for a whole column of it."""
    if isinstance(column, pl.Series):
        return column.slice(start, count)
    try:
        if is_scalar(column):
            return from_objects([column.item() if isinstance(column, np.ndarray) else column] * count)
        if isinstance(column, Mapping | set | frozenset) or getattr(column, "ndim", 1) > 1:
            raise TypeError(f"it is a {type(column).__name__}")
        if is_pandas(column, "Series"):
            return _from_pandas(column if count == len(column) else column.iloc[start : start + count])
        return _converted(column[start : start + count])
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise LeastwiseError(
            f"Column {quoted(name)} is not a list of numbers, dates or text ({printable(error)}). "
            "Give it one value a row."
        ) from None


def _converted(values: Any) -> pl.Series:
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    if type(values).__module__.startswith("pandas"):
        return _from_pandas(sys.modules["pandas"].Series(values, copy=False))
    return _from_arrow(values) if type(values).__module__.startswith("pyarrow") else from_objects(list(values))


def _from_numpy(values: Any) -> pl.Series:
    if np.ma.isMaskedArray(values):
        return _from_numpy(values.data).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    if values.dtype.kind in "Mm":
        unit = np.datetime_data(values.dtype)[0]
        kept = ("D", "ms", "us", "ns") if values.dtype.kind == "M" else ("ms", "us", "ns")
        return pl.Series(values.astype(f"{values.dtype.kind}8[{unit if unit in kept else 'ms'}]"))
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype(values.dtype.newbyteorder("=") if values.itemsize <= 8 else float, copy=False))
    return from_objects(values.tolist())


def level_texts(values: list[Any]) -> list[str | None]:
    return [value if value is None or isinstance(value, str) else level_of(value) for value in values]


def in_declared_order(cells: pl.Series, levels: list[Any]) -> pl.Series:
    """As a category whose levels are in this order."""
    if cells.dtype not in (pl.String, pl.Categorical):
        values = cells.unique().drop_nulls()
        cells = cells.replace_strict(values, pl.Series(level_texts(values.to_list()), dtype=pl.String), default=None)
    order = dict.fromkeys([*level_texts(levels), *cells.unique().cast(pl.String)])
    return cells.cast(pl.String).cast(pl.Enum([level for level in order if level is not None]))


def arrow_levels(values: Any) -> list[Any]:
    return [level for chunk in getattr(values, "chunks", [values]) for level in chunk.dictionary.to_pylist()]


def _from_arrow(values: Any) -> pl.Series:
    zone = getattr(values.type, "tz", None) or ""
    if str(values.type).startswith("decimal256") or (zone.startswith(("+", "-")) and not zone.endswith("00")):
        return from_objects(values.to_pylist())  # polars has no such types
    series = pl.Series(values)
    if getattr(values.type, "ordered", False):
        return in_declared_order(series, arrow_levels(values))
    is_dictionary = hasattr(values.type, "index_type")
    return in_declared_order(series, []).cast(pl.Categorical) if is_dictionary else series


def _from_pandas(values: Any) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(values.to_numpy())
    if dtype.name == "category":
        levels = level_texts(dtype.categories.tolist())
        choices = pl.Series([*levels, None], dtype=pl.Enum(list(dict.fromkeys(map(str, levels)))))
        return choices.gather(values.cat.codes.to_numpy())  # −1, the code for missing, is the last
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(values.array.__arrow_array__())
    if dtype.name.startswith("period"):
        return _from_numpy(values.dt.to_timestamp().to_numpy())
    if dtype.kind == "M" and (zone := zone_name(dtype.tz)):
        return _from_numpy(values.dt.tz_convert(None).to_numpy()).dt.convert_time_zone(zone)
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return _from_numpy(np.ma.array(values.to_numpy(dtype.numpy_dtype, na_value=0), mask=values.isna().to_numpy()))
    return from_objects(values.to_numpy(object, na_value=None).tolist())


class PandasMetadata:
    """What pandas records of a frame when it becomes an Arrow table or a Parquet file."""

    def __init__(self, text: str | bytes | None) -> None:
        try:
            record = json.loads(text or "{}")
            index, columns = record.get("index_columns", []), record.get("columns", [])
            self.index = tuple(entry for entry in index if isinstance(entry, str))
            # A named RangeIndex is not stored, but described.
            self.ranges = {
                str(entry["name"]): range(entry["start"], entry["stop"], entry["step"])
                for entry in index
                if isinstance(entry, dict) and entry.get("name") is not None
            }
            self.categories = {c["field_name"]: c["metadata"] for c in columns if c["pandas_type"] == "categorical"}
        except (ValueError, LookupError, TypeError, AttributeError):
            self.index, self.ranges, self.categories = (), {}, {}
