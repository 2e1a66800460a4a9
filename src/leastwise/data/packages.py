"""The files of Stata, SPSS and SAS, through pyreadstat."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from leastwise.data.batch import Batch, Header, Part, Selection
from leastwise.data.frames import ColumnsPart
from leastwise.data.header import locate
from leastwise.data.levels import level_of, literal_level
from leastwise.data.options import ReadOptions
from leastwise.data.quantities import without_codes
from leastwise.data.series import in_declared_order
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable

_READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}
_STATA_TIME = re.compile(r"%-?(?:t([cdwmqh])|d)")  # a year, %ty, is stored as itself and stays a number
_STATA_EPOCH = 1960
_PERIODS_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}


class PackageTable(Part):
    """The columns asked for are held in memory, since some of these formats can be read only from the start."""

    def __init__(self, path: str, package: str, options: ReadOptions) -> None:
        self.path, self.package, self.options = path, package, options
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
            return read(self.path, encoding=self.options.get("encoding"), output_format="polars", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise LeastwiseError(
                f"{printable(self.path)} is not a readable {self.package} file ({printable(error)}). "
                "Get it again, or export it as CSV."
            ) from None

    def header(self, names: Sequence[str]) -> Header:
        value_labels = {
            name: {
                literal_level(text): float(code) for code, text in _levels(labels).items() if not isinstance(code, str)
            }
            for name, labels in self.metadata.variable_value_labels.items()
        }
        return Header(list(self.metadata.column_names), value_labels=value_labels)

    def batches(self, selection: Selection) -> Iterator[Batch]:
        header = list(self.metadata.column_names)
        asked = {
            header[k]: name for k, name in zip(locate(selection.names, header, self.path), selection.names, strict=True)
        }
        frame = self._read(usecols=None if selection.whole_rows or not asked else list(asked))[0]
        columns = [self._meant(cells, asked.get(cells.name), selection) for cells in frame]
        return ColumnsPart(frame.columns, columns.__getitem__, self.path).batches(selection)

    def _meant(self, stored: pl.Series, asked_as: str | None, selection: Selection) -> pl.Series:
        """Labels for codes, and dates for periods. After the survey the schema decides, so that all files agree."""
        is_settled, is_number = asked_as is not None and not selection.survey, asked_as in selection.numbers
        if stored.dtype.is_temporal() or (is_settled and is_number):
            return stored
        # --missing names codes, which labels and dates would hide.
        cells = stored.alias("") if asked_as is None else without_codes(stored.alias(""), self.options)
        if self.package == "Stata" and (unit := _STATA_TIME.match(self.metadata.original_variable_types[stored.name])):
            return _stata_times(cells, unit[1] or "d")
        labels = self.metadata.variable_value_labels.get(stored.name)
        if labels and not is_number and (is_settled or _is_category(cells, labels)):
            return _labelled(cells, labels)
        return cells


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
