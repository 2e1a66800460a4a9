"""Tables in memory, and streams of them, as parts. Only the columns asked for are converted."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from leastwise.data.batch import BATCH_CELLS, MANY_CELLS, Batch, Header, Part, Selection, batch_rows
from leastwise.data.header import locate, unique_names
from leastwise.data.matrices import check_aligned
from leastwise.data.places import Places
from leastwise.data.series import PandasMetadata, arrow_levels, in_declared_order, is_scalar, slice_of
from leastwise.data.spool import Spool
from leastwise.errors import LeastwiseError
from leastwise.support.arrays import is_pandas
from leastwise.support.wording import printable, quoted

_POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException


def _is_arrow(data: object, *kinds: str) -> bool:
    return type(data).__module__.startswith("pyarrow") and type(data).__name__ in kinds


def frame_part(data: Any, origin: str = "") -> "ColumnsPart | LazyPart | None":
    """None if `data` is not one table."""
    if isinstance(data, pl.DataFrame):
        return ColumnsPart(data.columns, data.to_series, origin, height=len(data))
    if is_pandas(data, "DataFrame"):
        levels = [k for k, name in enumerate(data.index.names) if name is not None and name not in data.columns]
        index = tuple(str(data.index.names[k]) for k in levels)
        names = [*index, *data.columns.tolist()]
        return ColumnsPart(names, partial(_pandas_column, data, levels, names), origin, index, len(data))
    if _is_arrow(data, "Table", "RecordBatch"):
        stored = PandasMetadata((data.schema.metadata or {}).get(b"pandas"))
        ranges = {name: rows for name, rows in stored.ranges.items() if len(rows) == len(data)}
        column = partial(_arrow_column, data, stored, list(ranges.values()))
        return ColumnsPart([*data.schema.names, *ranges], column, origin, (*stored.index, *ranges), len(data))
    if isinstance(data, np.ndarray) and (fields := data.dtype.names):
        data = {name: data[name] for name in fields}
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping) and _is_record(data[0]):
        if not all(isinstance(record, Mapping) for record in data):
            return None
        data = {name: [record.get(name) for record in data] for name in dict.fromkeys(chain.from_iterable(data))}
    if isinstance(data, Mapping):
        check_aligned({f"Column {quoted(name)}": column for name, column in data.items()})
        height = max((len(column) for column in data.values() if not is_scalar(column)), default=0)
        return ColumnsPart(data.keys(), list(data.values()).__getitem__, origin, height=height)
    return LazyPart(data) if isinstance(data, pl.LazyFrame) else None


def _is_record(mapping: Mapping[Any, Any]) -> bool:
    return all(map(is_scalar, mapping.values()))


def _pandas_column(frame: Any, levels: list[int], names: list[Any], k: int) -> Any:
    if k < len(levels):
        return frame.index.get_level_values(levels[k])
    if isinstance(names[k], str) and frame.columns.is_unique:
        return frame[names[k]]  # in half the time that iloc takes
    return frame.iloc[:, k - len(levels)]


def _arrow_column(table: Any, stored: PandasMetadata, ranges: list[range], k: int) -> Any:
    if k >= table.num_columns:
        return ranges[k - table.num_columns]
    name, column = table.schema.names[k], table.column(k)
    if name not in stored.categories:
        return column
    levels = arrow_levels(column) if hasattr(column.type, "index_type") else []
    cells = in_declared_order(slice_of(name, column, 0, len(column)), levels)
    return cells if levels else cells.cast(pl.Categorical)


class ColumnsPart(Part):
    """Columns that can be sliced."""

    def __init__(
        self,
        names: Iterable[object],
        column: Callable[[int], Any],
        origin: str,
        index: tuple[str, ...] = (),
        height: int = 0,
    ) -> None:
        self.names, self.column, self.origin, self.index = [str(name) for name in names], column, origin, index
        self.height = height  # if it is known
        self.surveyed: dict[int, pl.Series] = {}  # a short table's columns, from a survey until the next reading

    def is_long(self, width: int) -> bool:
        return self.height * width >= MANY_CELLS

    def header(self, names: Sequence[str]) -> Header:
        return Header(self.names, self.index)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        positions = locate(selection.names, self.names, self.origin)
        read = range(len(self.names)) if selection.whole_rows or not positions else positions
        # Only the pass that follows a survey takes its columns, so that later ones see any change to the table.
        surveyed, self.surveyed = {} if selection.survey else self.surveyed, {}
        columns = {k: surveyed[k] if k in surveyed else self.column(k) for k in read}
        lengths = {len(column): self.names[k] for k, column in columns.items() if not is_scalar(column)}
        if len(lengths) > 1:
            sizes = ", ".join(f"{quoted(name)} has {length:,}" for length, name in lengths.items())
            raise LeastwiseError(f"The columns differ in length: {sizes}. Give each one value a row.")
        for start, count in selection.ranges(next(iter(lengths), 1), len(columns)):
            cells = {k: slice_of(self.names[k], column, start, count) for k, column in columns.items()}
            if selection.survey and count == self.height and not self.is_long(len(self.names)):
                self.surveyed = cells
            named = zip(unique_names(self.names), cells.values(), strict=True) if selection.whole_rows else ()
            yield Batch(
                {name: cells[k] for name, k in zip(selection.names, positions, strict=True)},
                Places.of_rows(self.origin, start, count),
                whole=pl.DataFrame(dict(named)) if selection.whole_rows else None,
            )

    def converted(self) -> "ColumnsPart":
        """In a form that can be stored. A column that cannot be converted is refused only if it is asked for."""
        columns: list[Any] = []
        for k, name in enumerate(self.names):
            try:
                column = self.column(k)
                columns.append(column if is_scalar(column) else slice_of(name, column, 0, len(column)))
            except LeastwiseError as error:
                columns.append(error)
        return ColumnsPart(self.names, partial(_stored_column, columns), self.origin, self.index)


def _stored_column(columns: list[Any], k: int) -> Any:
    if isinstance(columns[k], LeastwiseError):
        raise columns[k]
    return columns[k]


class LazyPart(Part):
    def __init__(self, query: pl.LazyFrame) -> None:
        self.query = query

    def header(self, names: Sequence[str]) -> Header:
        return Header(next(_explained(lambda: [self.query.collect_schema().names()], "The lazy frame's query")))

    def batches(self, selection: Selection) -> Iterator[Batch]:
        positions = sorted(set(locate(selection.names, self.header(()).names, "")))
        query = self.query if selection.whole_rows or not positions else self.query.select(pl.nth(positions))
        size = batch_rows(len(positions))

        def frames() -> Iterator[pl.DataFrame]:
            if selection.survey:  # which often needs no more
                yield query.head(size // 64).collect()
            yield from query.slice(size // 64 * selection.survey).collect_batches(chunk_size=size)

        return ChainPart(_explained(frames, "The lazy frame's query")).batches(selection)

    def converted(self) -> ColumnsPart:
        frame = next(_explained(lambda: [self.query.collect()], "The lazy frame's query"))
        return ColumnsPart(frame.columns, frame.to_series, "").converted()


def _explained(tables: Callable[[], Iterable[Any]], what: str, any_error: bool = True) -> Iterator[Any]:
    """With a library's errors as ours. Those of the user's own generator stay as they are."""
    try:
        yield from tables()
    except (Exception, *_POLARS_ERRORS) as error:
        if not any_error and not type(error).__module__.startswith(("pyarrow", "polars")):
            raise
        raise LeastwiseError(f"{what} fails: {printable(str(error).partition(chr(10))[0])}") from error


class ChainPart(Part):
    """Tables, one after another."""

    def __init__(self, tables: Iterable[Any]) -> None:
        self.tables = tables

    def _parts(self, survey: bool) -> Iterator[Part]:
        return map(_table_part, self.tables)

    def header(self, names: Sequence[str]) -> Header:
        if first := next(self._parts(True), None):
            return first.header(names)
        raise LeastwiseError("The data has no rows: it yields no batches. An iterator can be read only once.")

    def batches(self, selection: Selection) -> Iterator[Batch]:
        before = 0
        for part in self._parts(selection.survey):
            for batch in part.batches(selection):
                yield replace(batch, places=Places.of_rows("", before, len(batch.places)))
                before += len(batch.places)


class TableStream(ChainPart):
    """Tables that can be had only once."""

    def __init__(self, tables: Iterator[Any]) -> None:
        self.spool = Spool(map(_table_part, tables), lambda part: part.converted())

    def _parts(self, survey: bool) -> Iterator[Part]:
        return self.spool.replay(survey)


def _table_part(table: Any) -> ColumnsPart | LazyPart:
    if part := table if isinstance(table, ColumnsPart) else frame_part(table):
        return part
    raise LeastwiseError(
        f"A batch must be a table with named columns, such as a frame or a dict, not {type(table).__name__}. "
        "For arrays, use fit_xy(X, y)."
    )


def stream_part(data: Any) -> Part | None:
    """None if `data` is neither a cursor, an Arrow stream nor an iterable."""
    if hasattr(data, "fetchmany") and (hasattr(data, "description") or hasattr(data, "keys")):
        is_on_server = getattr(data, "name", None)  # psycopg2 describes such a cursor only after a fetch
        if getattr(data, "description", ()) is None and not is_on_server:
            raise LeastwiseError("The cursor has no rows to give. Execute a SELECT on it first.")
        return TableStream(_explained(partial(_fetched, data), "The cursor"))
    if isinstance(data, pl.Series) or is_pandas(data, "Series") or _is_arrow(data, "ChunkedArray"):
        raise LeastwiseError(f"The data is one column ({type(data).__name__}), not a table. Give a frame or a dict.")
    if hasattr(data, "__arrow_c_stream__"):
        return TableStream(_explained(partial(_arrow_batches, data), "The Arrow stream"))
    if isinstance(data, list | tuple):
        return ChainPart(data)
    if isinstance(data, Iterable) and not isinstance(data, bytes | np.ndarray):
        return TableStream(_explained(lambda: data, "The stream", any_error=False))
    return None


def _fetched(cursor: Any) -> Iterator[ColumnsPart]:
    """From a DB-API cursor, or a SQLAlchemy result."""
    size = batch_rows(BATCH_CELLS)  # the fewest, until the width is known
    while rows := cursor.fetchmany(size):
        names = [column[0] for column in cursor.description] if hasattr(cursor, "description") else list(cursor.keys())
        size = batch_rows(16 * len(names))
        if not isinstance(rows[0], Mapping):
            columns: list[Any] = list(zip(*rows, strict=True))
        elif len(set(rows[0])) == len(names):
            columns = list(zip(*(row.values() for row in rows), strict=True))
        else:
            columns = [_lost(name) if names.count(name) > 1 else [row[name] for row in rows] for name in names]
        yield ColumnsPart(names, partial(_stored_column, columns), "")


def _lost(name: str) -> LeastwiseError:
    return LeastwiseError(
        f"The query has more than one column {quoted(name)}, and a row that is a dict keeps one. Rename one with AS."
    )


def _arrow_batches(data: Any) -> Iterable[Any]:
    if not find_spec("pyarrow"):
        return pl.scan_arrow_c_stream(data).collect_batches()
    import pyarrow  # which, unlike polars, passes on types that it cannot convert, and the order of levels

    return data if isinstance(data, pyarrow.RecordBatchReader) else pyarrow.RecordBatchReader.from_stream(data)
