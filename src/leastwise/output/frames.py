"""Writes a table that comes a frame at a time, as CSV, TSV, Parquet or a workbook."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.tables import FORMULA_START, inert
from leastwise.support.wording import quoted

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def check_frames_name(path: PathLike) -> str:
    if (suffix := os.path.splitext(path)[1].lower()) not in (*_SEPARATORS, ".parquet", ".xlsx"):
        raise LeastwiseError(
            f"A table cannot be written as {quoted(os.fspath(path))}. End the name in .csv, .tsv, .parquet or .xlsx."
        )
    return suffix


def write_frames(
    frames: Iterable[pl.DataFrame],
    path: PathLike,
    inputs: Iterable[PathLike],
    more_sheets: Mapping[str, Iterable[Sequence[Any]]] | None = None,
) -> None:
    """There must be one frame at least, and all have the same columns. Only a workbook gets `more_sheets`."""
    suffix = check_frames_name(path)
    with replacing(path, inputs) as file:
        if suffix == ".xlsx":
            from leastwise.output.workbook import write_workbook

            write_workbook({"Table": sheet_rows(frames), **(more_sheets or {})}, file)
        elif suffix == ".parquet":
            _write_parquet(frames, file)
        else:
            for number, frame in enumerate(frames):
                _inert(frame).fill_nan(None).write_csv(file, separator=_SEPARATORS[suffix], include_header=not number)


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


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe keeps a spreadsheet from running a name or a level as a formula."""
    text = pl.col(pl.String, pl.Categorical).cast(pl.String)
    runs = text.str.contains(FORMULA_START) & text.cast(pl.Float64, strict=False).is_null()
    return frame.with_columns(pl.when(runs).then(text.str.replace("^", "'")).otherwise(text)).rename(inert)
