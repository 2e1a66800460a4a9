"""The files of Stata, SPSS and SAS, through pyreadstat."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from leastwise.data.batch import Batch, Header, Part, Selection
from leastwise.data.frames import ColumnsPart
from leastwise.data.header import locate
from leastwise.data.levels import level_of
from leastwise.data.series import in_declared_order
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable

_READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}
_STATA_TIME = re.compile(r"%-?(?:t([cdwmqh])|d)")  # a year, %ty, is stored as itself and stays a number
_STATA_EPOCH = 1960
_PERIODS_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}


class PackageTable(Part):
    """The columns asked for are held in memory, since some of these formats can be read only from the start."""

    def __init__(self, path: str, package: str, encoding: str | None) -> None:
        self.path, self.package, self.encoding = path, package, encoding
        self.metadata = self._read(metadataonly=True)[1]

    def _read(self, **options: Any) -> tuple[pl.DataFrame, Any]:
        try:
            import pyreadstat
        except ImportError:
            raise LeastwiseError(
                f"{printable(self.path)} is a {self.package} file, which needs an extra. "
                'Install it: pip install ".[stats]" in a clone.'
            ) from None
        try:
            read = getattr(pyreadstat, _READERS[self.package])
            return read(self.path, encoding=self.encoding, output_format="polars", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise LeastwiseError(
                f"{printable(self.path)} is not a readable {self.package} file ({printable(error)}). "
                "Get it again, or export it as CSV."
            ) from None

    def header(self, names: Sequence[str]) -> Header:
        return Header(list(self.metadata.column_names))

    def batches(self, selection: Selection) -> Iterator[Batch]:
        header = self.header(()).names
        asked = {
            header[k]: name for k, name in zip(locate(selection.names, header, self.path), selection.names, strict=True)
        }
        frame = self._read(usecols=None if selection.whole_rows or not asked else list(asked))[0]
        columns = frame.to_dict()
        for name, cells in columns.items():
            # After the survey, the schema has said what each column asked for is, so that all files agree.
            is_settled, is_number = name in asked and not selection.survey, asked.get(name) in selection.numbers
            if is_settled and is_number:
                continue
            cells, labels = cells.alias(""), self.metadata.variable_value_labels.get(name)
            if self.package == "Stata" and (unit := _STATA_TIME.match(self.metadata.original_variable_types[name])):
                columns[name] = _stata_times(cells, unit[1] or "d") if cells.dtype.is_numeric() else cells
            elif (
                labels
                and not is_number
                and not cells.dtype.is_temporal()
                and (is_settled or _is_category(cells, labels))
            ):
                columns[name] = _labelled(cells, labels)
        return ColumnsPart(columns, list(columns.values()).__getitem__, self.path).batches(selection)


def _is_category(codes: pl.Series, labels: dict[Any, str]) -> bool:
    """A category may have a code that nobody labelled. A measurement has labels only on its ends or special codes."""
    used = codes.drop_nulls().unique().to_list()
    labelled = sum(code in labels for code in used)
    return labelled > 0 and len(used) - labelled <= max(1, labelled // 2)


def _levels(labels: dict[Any, str]) -> dict[Any, str]:
    """Codes that share a label stay different levels."""
    counts = Counter(labels.values())
    return {code: text if counts[text] == 1 else f"{text} ({level_of(code)})" for code, text in labels.items() if text}


def _labelled(codes: pl.Series, labels: dict[Any, str]) -> pl.Series:
    """A category in the order of its codes. A code with no label is its own."""
    used = codes.drop_nulls().unique().to_list()
    if not used:
        return codes
    levels = {code: level_of(code) for code in used} | _levels(labels)
    # Stata labels its missing values, .a to .z, by their letters.
    order = sorted(code for code in levels if isinstance(code, str) == (codes.dtype == pl.String))
    cells = codes.replace_strict(used, [levels[code] for code in used], default=None, return_dtype=pl.String)
    return in_declared_order(cells, [levels[code] for code in order])


def _stata_times(counts: pl.Series, unit: str) -> pl.Series:
    """The start of each period. Stata counts them from 1960, and starts the weeks afresh each year."""
    count = pl.lit(counts.cast(pl.Float64).floor().cast(pl.Int64, strict=False))
    if unit == "c":
        start = pl.datetime(_STATA_EPOCH, 1, 1) + pl.duration(milliseconds=count)
    elif unit == "d":
        start = pl.date(_STATA_EPOCH, 1, 1) + pl.duration(days=count)
    else:
        periods = _PERIODS_A_YEAR[unit]
        year, before = _STATA_EPOCH + count // periods, count % periods
        if unit == "w":
            start = pl.date(year, 1, 1) + pl.duration(weeks=before)
        else:
            start = pl.date(year, 1 + before * (12 // periods), 1)
    return pl.select(start).to_series()
