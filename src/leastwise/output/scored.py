"""Streams rows to CSV, Parquet or a workbook with their predictions added."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import BinaryIO

import numpy as np
import polars as pl

from leastwise.data.batch import Dialect
from leastwise.data.header import folded
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.frames import sheet_rows, write_text
from leastwise.prediction.predictor import NO_GAPS, Predictor
from leastwise.support.wording import counted, listed, printable, quoted

# Not a telephone number, a postcode such as 00501, a code such as 12E345, or more digits than a double keeps.
_WHOLE = r"^-?(?:0|[1-9][0-9]*)$"
_REAL = r"^-?(?:(?:0|[1-9][0-9]{0,14})|(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][+-]?[0-9]{1,2})?|[1-9][eE][+-][0-9]{2})$"


@dataclass
class Scored:
    """What was written."""

    rows: int = 0
    empty: int = 0  # rows with no prediction
    outside: int = 0  # rows outside the fitted range in some column
    outside_by_column: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        sentences = [f"Wrote {counted(self.rows, 'row')}."]
        if self.outside:
            columns = listed(
                [f"{count:,} in {printable(name)}" for name, count in self.outside_by_column.items() if count]
            )
            sentences.append(f"{counted(self.outside, 'row')} outside the fitted range ({columns}).")
        return " ".join([*sentences, *self.notes])


class ScoredFrames:
    """The rows with their predictions, a frame at a time. Each format has a writer that takes one of these."""

    def __init__(self, predict: Predictor, rows: Rows) -> None:
        self.predict, self.rows = predict, rows
        self.scored = Scored()
        self.dialect: Dialect | None = None  # if the last frame is from delimited text, whose cells have no types
        self.categories: set[str] = set()  # the model's, folded

    def __iter__(self) -> Iterator[pl.DataFrame]:
        header: list[str] | None = None
        gaps, on_reading = NO_GAPS, dict[str, None]()
        for block in self.rows.blocks():
            values, outside, origin = self.predict(block), self.predict.outside(block), block.origin
            gaps = gaps.merge(self.predict.gaps(block, values))
            self.scored.rows += values.shape[1]
            self.scored.empty += int(np.isnan(values[0]).sum())
            self.scored.outside += int(np.logical_or.reduce(list(outside.values())).sum())
            self.scored.outside_by_column.update({name: int(mask.sum()) for name, mask in outside.items()})
            on_reading.update(dict.fromkeys(origin.census.notes))
            self.dialect = origin.dialect
            self.categories.update(map(folded, origin.labels))
            header = origin.whole.columns if header is None else header
            added = [
                pl.Series(_free_name(name, header), column, nan_to_null=True)
                for name, column in zip(self.predict.column_names, values, strict=True)
            ]
            yield _aligned(origin.whole, header, origin.places.origin).hstack(added)
        self.scored.notes = [*map(printable, on_reading), *self.predict.notes(gaps)]


def write_scored(predict: Predictor, rows: Rows, output: PathLike | BinaryIO, inputs: tuple[str, ...]) -> Scored:
    frames = ScoredFrames(predict, rows)
    if not isinstance(output, str | os.PathLike):
        _WRITERS[".csv"](frames, output)
        return frames.scored
    suffix = os.path.splitext(output)[1].lower() or ".csv"
    if suffix not in _WRITERS:
        raise LeastwiseError(
            f"Predictions cannot be written as {quoted(suffix)}. End the name in one of {listed(list(_WRITERS))}."
        )
    with replacing(output, (*inputs, *rows.paths)) as file:
        _WRITERS[suffix](frames, file)
    return frames.scored


def _free_name(name: str, taken: list[str]) -> str:
    return next(
        candidate for k in range(len(taken) + 1) if (candidate := f"{name}_{k + 1}" if k else name) not in taken
    )


def _aligned(frame: pl.DataFrame, header: list[str], origin: str) -> pl.DataFrame:
    """Later parts take the first part's columns, matched by name."""
    if frame.columns == header:
        return frame
    known = {folded(name): name for name in header}
    for name in frame.columns:
        if folded(name) not in known:
            raise LeastwiseError(
                f"{printable(origin) or 'A later batch'} has a column {quoted(name)} that the first part lacks, so the "
                "parts cannot be written as one table. Predict for each by itself."
            )
    frame = frame.rename({name: known[folded(name)] for name in frame.columns if name not in header})
    return pl.DataFrame([frame[name] if name in frame else pl.Series(name, [None] * frame.height) for name in header])


def _write_text(separator: str, frames: ScoredFrames, file: BinaryIO) -> None:
    """With the input's decimal comma, if it has one, and then with semicolons: 1,250 must not read as thousands."""
    if (first := next(rest := iter(frames), None)) is None:
        return
    has_comma = bool(frames.dialect and frames.dialect.has_decimal_comma)
    write_text(chain([first], rest), file, ";" if has_comma and separator == "," else separator, has_comma)


def _write_parquet(frames: ScoredFrames, file: BinaryIO) -> None:
    with _typed_table(frames, "Parquet") as table:
        table.sink_parquet(file)


def _write_workbook(frames: ScoredFrames, file: BinaryIO) -> None:
    from leastwise.output.workbook import check_size, write_workbook

    with _typed_table(frames, "a workbook") as table:
        check_size(frames.scored.rows + 1, len(table.collect_schema()))
        write_workbook({"Predictions": sheet_rows([table.collect()])}, file)


@contextmanager
def _typed_table(frames: ScoredFrames, purpose: str) -> Iterator[pl.LazyFrame]:
    """By way of temporary files, since a column of delimited text is known to be numbers only after its last row."""
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        paths, types = list[str](), dict[str, list[pl.DataType]]()
        for frame in frames:
            paths.append(os.path.join(folder, f"{len(paths)}.arrow"))
            for column in (column for column in frame if column.dtype == pl.String):
                possible = types.get(column.name, [pl.Int64(), pl.Float64()]) if frames.dialect else []
                possible = [t for t in possible if t == pl.Int64 or folded(column.name) not in frames.categories]
                types[column.name] = [dtype for dtype in possible if _holds(column.alias(""), dtype)]
            with open(paths[-1], "wb") as temporary:
                frame.write_ipc(temporary)
        try:
            scans = [pl.scan_ipc(path, glob=False) for path in paths] or [pl.LazyFrame()]
            names = scans[0].collect_schema().names()
            table = pl.concat(_with_one_type(scans), how="vertical_relaxed")
            casts = [pl.nth(names.index(name)).cast(fits[0]) for name, fits in types.items() if fits]
            yield table.with_columns(casts)
        except pl.exceptions.PolarsError as error:
            raise LeastwiseError(f"The rows cannot be written as {purpose} ({printable(error)}). Write CSV.") from None


def _with_one_type(scans: list[pl.LazyFrame]) -> list[pl.LazyFrame]:
    """Batches may declare different levels for one category."""
    columns = zip(*(scan.collect_schema().dtypes() for scan in scans), strict=True)
    casts = [
        pl.nth(k).cast(pl.String).cast(pl.Categorical)
        for k, dtypes in enumerate(columns)
        if any(dtype == pl.Enum for dtype in dtypes) and any(dtype != dtypes[0] for dtype in dtypes)
    ]
    return [scan.with_columns(casts) for scan in scans]


def _holds(text: pl.Series, dtype: pl.DataType) -> bool:
    is_plain = text.str.contains(_WHOLE if dtype == pl.Int64 else _REAL).all()
    return is_plain and text.cast(dtype, strict=False).null_count() == text.null_count()


_WRITERS: dict[str, Callable[[ScoredFrames, BinaryIO], None]] = {
    ".csv": partial(_write_text, ","),
    ".txt": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".xlsx": _write_workbook,
}
