"""Tables in memory, and iterables of them, as parts. Only the columns asked for are converted."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.batch import Batch, Part, Request, batch_rows
from leastwise.data.header import locate, unique_names
from leastwise.data.levels import declared_levels
from leastwise.data.objects import from_moments_in_time, from_objects
from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import is_pandas
from leastwise.support.wording import printable, quoted


def _is_arrow(data: object, *kinds: str) -> bool:
    return type(data).__module__.startswith("pyarrow") and type(data).__name__ in kinds


def frame_part(data: Any, origin: str = "") -> Part | None:
    """None if `data` is not one table."""
    if isinstance(data, pl.DataFrame):
        return ColumnsPart(data.columns, data.to_series, origin)
    if is_pandas(data, "DataFrame"):
        return ColumnsPart(data.columns, lambda k: data.iloc[:, k], origin)
    if _is_arrow(data, "Table", "RecordBatch"):
        return ColumnsPart(data.schema.names, data.column, origin)
    if isinstance(data, np.ndarray) and (fields := data.dtype.names):
        data = {name: data[name] for name in fields}
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping) and _is_record(data[0]):
        if not all(isinstance(record, Mapping) for record in data):
            return None
        data = {name: [record.get(name) for record in data] for name in dict.fromkeys(chain.from_iterable(data))}
    if isinstance(data, Mapping):
        return ColumnsPart(data.keys(), list(data.values()).__getitem__, origin)
    return LazyPart(data) if isinstance(data, pl.LazyFrame) else None


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _is_record(mapping: Mapping[Any, Any]) -> bool:
    return all(map(_is_scalar, mapping.values()))


class ColumnsPart(Part):
    """Columns that can be sliced. A single value stands for a whole column of it."""

    def __init__(self, names: Iterable[object], column: Callable[[int], Any], origin: str) -> None:
        self.names = [str(name) for name in names]
        self.column = column
        self.origin = origin

    def header(self, names: Sequence[str]) -> list[str]:
        return self.names

    def batches(self, request: Request) -> Iterator[Batch]:
        positions = locate(request.names, self.names, self.origin)
        read = range(len(self.names)) if request.whole_rows or not positions else positions
        columns = {k: self.column(k) for k in read}
        lengths = {len(column): self.names[k] for k, column in columns.items() if not _is_scalar(column)}
        if len(lengths) > 1:
            sizes = ", ".join(f"{quoted(name)} has {length:,}" for length, name in lengths.items())
            raise LeastwiseError(f"The columns differ in length: {sizes}. Give each one value a row.")
        for start, count in request.ranges(next(iter(lengths), 1), len(columns)):
            cells = {k: _convert(column, start, count, self.names[k]) for k, column in columns.items()}
            named = zip(unique_names(self.names), cells.values(), strict=True)
            yield Batch(
                {name: cells[k] for name, k in zip(request.names, positions, strict=True)},
                Places.of_rows(self.origin, start, count),
                whole=pl.DataFrame(dict(named)) if request.whole_rows else None,
            )


def _convert(column: Any, start: int, count: int, name: str) -> pl.Series:
    try:
        return _slice_of(column, start, count)
    except (TypeError, UnicodeError, OverflowError, pl.exceptions.PolarsError) as error:
        raise LeastwiseError(
            f"Column {quoted(name)} is not a list of numbers, dates or text ({printable(error)}). "
            "Give it one value a row."
        ) from None


def _slice_of(column: Any, start: int, count: int) -> pl.Series:
    if _is_scalar(column):
        return from_objects([column.item() if isinstance(column, np.ndarray) else column] * count)
    if isinstance(column, Mapping | set | frozenset) or getattr(column, "ndim", 1) > 1:
        raise TypeError(f"it is a {type(column).__name__}")
    values = (column.iloc if is_pandas(column, "Series") else column)[start : start + count]
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, np.ndarray):
        return _from_numpy(values)
    if _is_arrow(values, "ChunkedArray") or hasattr(values, "__arrow_c_array__"):
        return _from_arrow(values)
    if type(values).__module__.startswith("pandas"):
        return _from_pandas(sys.modules["pandas"].Series(values, copy=False))
    return from_objects(list(values))


def _from_numpy(values: Any) -> pl.Series:
    if np.ma.isMaskedArray(values):
        return _from_numpy(values.data).scatter(np.flatnonzero(np.ma.getmaskarray(values)), None)
    if values.dtype.kind == "M":
        return from_moments_in_time(values)
    if values.dtype.kind == "m":
        return pl.Series(values.astype("timedelta64[ns]"))
    if values.dtype.kind in "biuf":
        return pl.Series(values.astype(values.dtype.newbyteorder("=") if values.itemsize <= 8 else float, copy=False))
    return from_objects(values.tolist())


def _from_arrow(values: Any) -> pl.Series:
    series = pl.Series(values)
    if getattr(values.type, "ordered", False):
        chunks = getattr(values, "chunks", [values])
        levels = declared_levels([level for chunk in chunks for level in chunk.dictionary.to_pylist()])
        return pl.Series(declared_levels(series.to_list()), dtype=pl.Enum(list(dict.fromkeys(levels))))
    return series


def _from_pandas(values: Any) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(values.to_numpy())
    if dtype.name == "category":
        levels = declared_levels(dtype.categories.tolist())
        choices = pl.Series([*levels, None], dtype=pl.Enum(list(dict.fromkeys(levels))))
        return choices.gather(values.cat.codes.to_numpy())  # −1, the code for missing, is the last
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(values.array.__arrow_array__())
    if dtype.name.startswith("period"):
        return _from_numpy(values.dt.to_timestamp().to_numpy())
    if dtype.kind == "M":
        local = from_moments_in_time(values.dt.tz_localize(None).to_numpy())
        return local if local.dtype == pl.Date else _from_numpy(values.dt.tz_convert(None).to_numpy())
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        return _from_numpy(np.ma.array(values.to_numpy(dtype.numpy_dtype, na_value=0), mask=values.isna().to_numpy()))
    return from_objects(values.to_numpy(object, na_value=None).tolist())


class LazyPart(Part):
    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query

    def header(self, names: Sequence[str]) -> list[str]:
        try:
            return self.query.collect_schema().names()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from None

    def batches(self, request: Request) -> Iterator[Batch]:
        positions = sorted(set(locate(request.names, self.header(()), "")))
        query = self.query if request.whole_rows or not positions else self.query.select(pl.nth(positions))
        try:
            yield from ChainPart(query.collect_batches(chunk_size=batch_rows(len(positions)))).batches(request)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise _failed_query(error) from None


def _failed_query(error: Exception) -> LeastwiseError:
    return LeastwiseError(f"The lazy frame's query fails: {printable(str(error).partition(chr(10))[0])}")


class ChainPart(Part):
    """An iterable of tables. A list can be read again; anything else is taken to be used up."""

    def __init__(self, tables: Iterable[Any]) -> None:
        self.repeatable = isinstance(tables, list | tuple)
        self.tables = tables

    def header(self, names: Sequence[str]) -> list[str]:
        tables = iter(self.tables)
        for first in tables:
            if not self.repeatable:
                self.tables = chain([first], tables)
            return _table_part(first).header(names)
        raise LeastwiseError("The data has no rows: it yields no batches. An iterator can be read only once.")

    def batches(self, request: Request) -> Iterator[Batch]:
        before = 0
        for table in self.tables:
            for batch in _table_part(table).batches(request):
                yield Batch(batch.cells, Places.of_rows("", before, len(batch.places)), whole=batch.whole)
                before += len(batch.places)


def _table_part(table: Any) -> Part:
    if part := frame_part(table):
        return part
    raise LeastwiseError(
        f"A batch must be a table with named columns, such as a frame or a dict, not {type(table).__name__}. "
        "For arrays, use fit_xy(X, y)."
    )


def arrow_stream_part(data: Any) -> Part:
    if _is_arrow(data, "RecordBatchReader", "RecordBatchStreamReader", "CSVStreamingReader"):
        return ChainPart(iter(data))
    try:
        return ChainPart(pl.scan_arrow_c_stream(data).collect_batches())
    except ValueError:
        raise lone_column(data) from None


def lone_column(data: object) -> LeastwiseError:
    return LeastwiseError(
        f"The data is one column ({type(data).__name__}), not a table. Give a frame or a dict of them."
    )
