"""Streams rows to CSV or Parquet with their predictions added."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
import polars as pl

from leastwise.data.header import folded
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.output.atomic import PathLike, replacing
from leastwise.prediction.predictor import Predictor
from leastwise.support.wording import counted, listed, printable, quoted

_NEW_COLUMNS = ("prediction", "prediction_low", "prediction_high")
_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t", "": ","}
_FORMULA_START = r"^[\t\r]|^\s*[=+\-@＝＋－＠]"
_HARMLESS = r"^ *[+-] ?(?:[$€£¥]?[0-9.,][0-9.,' \x{a0}\x{202f}]*(?:[eE][+-]?[0-9]+)? ?[%$€£¥]?|inf)? *$"
_CODE = r"^\+|^-?0[0-9]"  # a telephone number or a postcode, which a number would not keep


@dataclass
class Scored:
    """What was written."""

    rows: int = 0
    empty: int = 0  # rows with no prediction
    outside: int = 0  # rows outside the fitted range in some column
    outside_by_column: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        sentences = [f"Wrote {counted(self.rows, 'row')}."]
        if self.empty:
            sentences.append(
                f"No prediction for {self.empty:,}, where an input is missing or the fit cannot determine it."
            )
        if self.outside:
            columns = listed(
                [f"{count:,} in {printable(name)}" for name, count in self.outside_by_column.items() if count]
            )
            sentences.append(f"{counted(self.outside, 'row')} outside the fitted range ({columns}).")
        return " ".join(sentences)


def write_scored(predict: Predictor, rows: Rows, output: PathLike | BinaryIO, inputs: tuple[str, ...]) -> Scored:
    scored = Scored()
    frames = _frames(predict, rows, scored)
    if not isinstance(output, str | os.PathLike):
        _write_text(frames, output, ",")
        return scored
    suffix = os.path.splitext(output)[1].lower()
    if suffix not in (*_SEPARATORS, ".parquet", ".pq"):
        raise LeastwiseError(
            f"Predictions cannot be written as {quoted(suffix)}. End the name in .csv, .tsv or .parquet."
        )
    with replacing(output, (*inputs, *rows.paths)) as file:
        if suffix in _SEPARATORS:
            _write_text(frames, file, _SEPARATORS[suffix])
        else:
            _write_parquet(frames, file)
    return scored


def _frames(predict: Predictor, rows: Rows, scored: Scored) -> Iterator[pl.DataFrame]:
    header: list[str] | None = None
    for block in rows.blocks():
        values, outside = predict(block), predict.outside(block)
        scored.rows += values.shape[1]
        scored.empty += int(np.isnan(values[0]).sum())
        scored.outside += int(np.logical_or.reduce(list(outside.values())).sum())
        scored.outside_by_column.update({name: int(mask.sum()) for name, mask in outside.items()})
        header = block.origin.whole.columns if header is None else header
        added = [
            pl.Series(_free_name(name, header), column, nan_to_null=True)
            for name, column in zip(_NEW_COLUMNS, values, strict=False)
        ]
        yield _aligned(block.origin.whole, header, block.origin.places.origin).hstack(added)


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


def _write_text(frames: Iterator[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    for number, frame in enumerate(frames):
        if not number:
            names = _defused(pl.Series(frame.columns)).to_frame().transpose()
            file.write(names.write_csv(include_header=False, separator=separator).encode())
        columns = [_defused(column).alias(str(k)) for k, column in enumerate(frame)]
        file.write(pl.DataFrame(columns).write_csv(include_header=False, separator=separator).encode())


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
    runs = (text.str.contains(_FORMULA_START) & ~text.str.contains(_HARMLESS)).fill_null(False)
    return text.scatter(runs.arg_true(), "'" + text.filter(runs)) if runs.any() else text


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """By way of temporary files, since a column of text is known to be numbers only after its last row."""
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        pieces, types = list[str](), dict[str, list[pl.DataType]]()
        for frame in frames:
            pieces.append(os.path.join(folder, f"{len(pieces)}.arrow"))
            with open(pieces[-1], "wb") as piece:
                frame.write_ipc(piece)
            for column in frame:
                if column.dtype == pl.String:
                    types[column.name] = [
                        t for t in types.get(column.name, [pl.Int64(), pl.Float64()]) if _holds(column.alias(""), t)
                    ]
        try:
            table = (
                pl.concat([pl.scan_ipc(piece, glob=False) for piece in pieces], how="vertical_relaxed")
                if pieces
                else pl.LazyFrame()
            )
            names = table.collect_schema().names()
            casts = [pl.nth(names.index(name)).cast(fits[0]) for name, fits in types.items() if fits]
            table.with_columns(casts).sink_parquet(file)
        except pl.exceptions.PolarsError as error:
            raise LeastwiseError(f"The rows cannot be written as Parquet ({printable(error)}). Write CSV.") from None


def _holds(text: pl.Series, dtype: pl.DataType) -> bool:
    not_kept = _CODE if dtype == pl.Int64 else f"{_CODE}|^-?[0-9]{{16,}}$"
    return text.cast(dtype, strict=False).null_count() == text.null_count() and not text.str.contains(not_kept).any()
