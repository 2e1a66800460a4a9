"""Writes a table that comes a frame at a time, as CSV, TSV, Parquet or a workbook."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.output.atomic import PathLike, replacing
from leastwise.support.overlap import map_ahead
from leastwise.support.tables import FORMULA_START
from leastwise.support.wording import printable, quoted

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_HARMLESS = r"^ *[+-] ?(?:[$€£¥]?[0-9.,][0-9.,' \x{a0}\x{202f}]*(?:[eE][+-]?[0-9]+)? ?[%$€£¥]?|inf)? *$"


def check_frames_name(path: PathLike) -> str:
    if (suffix := os.path.splitext(path)[1].lower()) not in (*_SEPARATORS, ".parquet", ".xlsx"):
        raise LeastwiseError(
            f"A table cannot be written as {quoted(os.fspath(path))}. End the name in .csv, .tsv, .parquet or .xlsx."
        )
    return suffix


def is_workbook(path: PathLike) -> bool:
    return check_frames_name(path) == ".xlsx"


def write_sheets(sheets: Mapping[str, Iterable[Sequence[Any]]], path: PathLike, inputs: Iterable[PathLike]) -> None:
    from leastwise.output.workbook import write_workbook

    with replacing(path, inputs) as file:
        write_workbook(sheets, file)


def write_frames(frames: Iterable[pl.DataFrame], path: PathLike, inputs: Iterable[PathLike]) -> None:
    """There must be one frame at least, and all have the same columns."""
    if (suffix := check_frames_name(path)) == ".xlsx":
        write_sheets({"Table": sheet_rows(frames)}, path, inputs)
        return
    with replacing(path, inputs) as file:
        if suffix == ".parquet":
            _write_parquet(frames, file)
        else:
            write_text((frame.fill_nan(None) for frame in frames), file, _SEPARATORS[suffix])


def write_text(frames: Iterator[pl.DataFrame], file: BinaryIO, separator: str, has_comma: bool = False) -> None:
    """`has_comma` is for the decimal mark."""
    names = pl.Series((first := next(frames)).columns).to_frame().transpose()
    file.writelines(map_ahead(partial(_as_text, separator, has_comma), chain([names, first], frames)))


def sheet_rows(frames: Iterable[pl.DataFrame]) -> Iterator[Sequence[Any]]:
    for number, frame in enumerate(frames):
        if not number:
            yield frame.columns
        yield from frame.iter_rows()


def _write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """polars cannot append to a Parquet file, so the frames wait on disk."""
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        paths = []
        for number, frame in enumerate(frames):
            paths.append(os.path.join(folder, f"{number}.arrow"))
            frame.write_ipc(paths[-1])
        pl.scan_ipc(paths, glob=False).sink_parquet(file)


def _as_text(separator: str, has_comma: bool, frame: pl.DataFrame) -> memoryview:
    cells = pl.DataFrame({str(k): _defused(column) for k, column in enumerate(frame)})
    cells.write_csv(text := io.BytesIO(), include_header=False, separator=separator, decimal_comma=has_comma)
    return text.getbuffer()


def _defused(column: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise LeastwiseError(
            f"Column {quoted(column.name)} holds {printable(column.dtype)}, which CSV cannot. Write Parquet."
        )
    column = column.alias("")  # polars takes some names for patterns
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    if text.cast(pl.Float64, strict=False).null_count() == text.null_count():
        return text
    runs = (text.str.contains(FORMULA_START) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return text.scatter(runs.arg_true(), "'" + text.filter(runs)) if runs.any() else text
