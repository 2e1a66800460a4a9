"""Dates as people write them. A spelling is a format for the date; any usual time of day may follow it."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from leastwise.data.text.numbers import only
from leastwise.errors import LeastwiseError
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable, quoted

_COMPACT = "%Y%m%d"
_ORDERS = ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y", "%d{0}%m{0}%y", "%m{0}%d{0}%y", "%y{0}%m{0}%d")
_DATES = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(order.format(mark) for mark in "/-." for order in _ORDERS),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d%B%Y", "%d %B %y", "%d. %B %Y", "%B %d, %Y", "%B %d %Y"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%A %d %B %Y", "%A %B %d %Y", "%d/%B/%Y", "%Y-%B-%d", "%B-%d-%Y"),
    *("%Y年%m月%d日", "%Y년 %m월 %d일", _COMPACT),
)
_COMPACT_MONTH = "%Y%m"
_YEAR_THEN_QUARTER, _QUARTER_THEN_YEAR = "%Y%q", "%q%Y"
_PERIODS = (  # months and quarters, each read as its first day
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%YM%m", "%Ym%m", "%Y M%m", "%Y-M%m", "%Y年%m月", _COMPACT_MONTH),
    *("%B %Y", "%B-%Y", "%Y %B", "%Y-%B", _YEAR_THEN_QUARTER, _QUARTER_THEN_YEAR),
)
_QUARTERS = {  # polars has no code for a quarter
    _YEAR_THEN_QUARTER: r"^(?P<year>[0-9]{4})[ :/._-]?[Qq](?P<quarter>[1-4])$",
    _QUARTER_THEN_YEAR: r"^(?P<quarter>[Qq][1-4]|[1-4][Qq])[ /._-]?(?P<year>[0-9]{4})$",
}
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f UTC")
_TIMES = (*(gap + clock for gap in " T" for clock in _CLOCKS), "T%H%M%S%.f", "T%H%M%S%.f%#z", "T%H%M")
_ZONE = r"((?::|T[0-9]{2})[0-9.]{2,}) ?(?:Z|[+-][0-9]{2}(?::?[0-9]{2})?)$"
DISPUTED_YEARS = range(2030, 2070)  # spreadsheets read 30 as 1930, and POSIX reads 68 as 2068
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r" ?\d\d?(?i:st|nd|rd|th)?", " ": r"\s*"}
_FIELDS |= dict.fromkeys(["%A", "%B"], "[A-Za-z]{3,9}")
_PROBED = 24  # values whose shape decides which spellings are tried
_FEWEST_EVEN = 4  # three dates are too often evenly spaced by chance
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE_SHAPES = (
    r"^(?:\p{L}+\.?,? )?[0-9]{1,2}\.?[ /-](?:de )?\p{L}{3,}\.?,?[ /-](?:de )?(?:19|20)[0-9]{2}\b",  # 5 janv. 2024
    rf"^(?:\p{{L}}+,? )?{_MONTH_NAME}\p{{L}}*\.? +[0-9]{{1,2}}\b.*\b(?:19|20)[0-9]{{2}}\b",  # Fri Jan 5 09:30:00 2024
    rf"^{_MONTH_NAME}-[0-9]{{2}}$|^[0-9]{{1,2}}-{_MONTH_NAME}$",  # Jan-24 could be a month or a day
    r"^[0-9]{1,4}[/.-][0-9]{1,2}[/.-][0-9]{2,4},?[ T][0-9]{1,2}:[0-9]{2}",  # with an unknown zone, say
)


@frozen
class DateSpelling:
    format: str
    is_given: bool = False  # by --date-format
    first_year: int | None = None  # of the century that two-digit years fall in

    def read(self, cells: pl.Series) -> pl.Series:
        """Instants, in UTC. Null where a cell is no date in this spelling."""
        times = (_given if self.is_given else _usual)(cells, self.format)
        if self.first_year is not None and "%y" in self.format:
            years = times.dt.year()
            shift = self.first_year + (years - self.first_year) % 100 - years
            times = times.dt.offset_by(shift.cast(pl.String) + "y")
        # ISO dates cannot be misread, so a second date column or a workbook's own dates may keep them.
        if times.null_count() > cells.null_count() and not self.format.startswith("%Y-%d"):
            return times.fill_null(_usual(cells, "%Y-%m-%d"))
        return times

    def read_clock(self, cells: pl.Series) -> pl.Series:
        """What a clock in each cell's own zone showed."""
        local = self.format.replace("%z", "").replace("%:z", "").replace("%#z", "").strip()
        return DateSpelling(local, self.is_given, self.first_year).read(cells.str.replace(_ZONE, "$1"))


def date_spellings(cells: pl.Series, date_format: str | None, first_year: int | None) -> list[DateSpelling]:
    """The given one, and those that some of these cells have the shape of; or else ISO's."""
    probe = cells.gather_every(len(cells) // _PROBED + 1).to_list()
    # A period cannot be misread, so it is understood beside a column that needs --date-format.
    formats = _PERIODS if date_format else (*_DATES, *_PERIODS)
    found = [DateSpelling(name, False, first_year) for name in formats if any(map(_shape(name).match, probe))]
    if date_format:
        return [DateSpelling(date_format, True, first_year), *found]
    return found or [DateSpelling(_DATES[0], False, first_year)]


@cache
def _shape(date_format: str) -> re.Pattern[str]:
    if date_format in _QUARTERS:
        return re.compile(_QUARTERS[date_format])
    pattern = re.sub("%[A-Za-z]|.", lambda token: _FIELDS.get(token[0], re.escape(token[0])), date_format)
    return re.compile(pattern + (r"(?:\.0*)?$" if date_format in _PERIODS else "(?![0-9])"))


def without_year_first(spellings: list[DateSpelling], cells: pl.Series) -> list[DateSpelling]:
    """31/01/24 could be in 2031. That reading goes if it scatters the dates over decades, and in no better order."""
    if len(spellings) < 2 or not spellings[-1].format.startswith("%y"):
        return spellings
    usual, year_first = (spelling.read(cells).drop_nulls().to_numpy() for spelling in (spellings[0], spellings[-1]))
    steps = [np.diff(times).astype(int) for times in (usual, year_first)]
    turns = [min((step < 0).sum(), (step > 0).sum()) for step in steps]
    is_scattered = len(usual) and np.ptp(year_first) > max(np.timedelta64(3650, "D"), 4 * np.ptp(usual))
    return spellings[:-1] if is_scattered and turns[1] and 2 * turns[1] >= turns[0] else spellings


def evenly_spacing(spellings: Sequence[DateSpelling], cells: pl.Series) -> DateSpelling | None:
    """The one spelling, if there is just one, that puts these dates at equal steps of time or of months."""
    even = [spelling for spelling in spellings if _are_even(spelling.read(cells).drop_nulls().unique().sort())]
    return even[0] if len(even) == 1 else None


def _are_even(times: pl.Series) -> bool:
    if len(times) < _FEWEST_EVEN:
        return False
    is_on_one_day = times.dt.day().n_unique() == 1
    months = 12 * times.dt.year() + times.dt.month()
    counts = (times, months) if is_on_one_day and months.is_unique().all() else (times,)
    return any(count.diff().drop_nulls().n_unique() == 1 for count in counts)


def shaped_like_dates(cells: pl.Series) -> bool:
    """For text that no spelling reads, and that would make a wrong category."""
    return 2 * cells.str.contains(f"(?i){'|'.join(_DATE_SHAPES)}").sum() > len(cells)


def _parse(cells: pl.Series, spelling: str) -> pl.Series:
    times = cells.str.to_datetime(spelling, time_unit="us", strict=False).dt.replace_time_zone(None)
    return only(times, times.dt.year() >= 1000) if "%Y" in spelling else times  # %Y takes "24" for the year 24


def _usual(cells: pl.Series, date_format: str) -> pl.Series:
    if date_format in _QUARTERS:
        year, quarter = (cells.str.extract_groups(_QUARTERS[date_format]).struct[part] for part in ("year", "quarter"))
        month = 3 * quarter.str.strip_chars("Qq").cast(pl.Int64) - 2
        return _usual(year + "-" + month.cast(pl.String), "%Y-%m")
    if date_format == _COMPACT_MONTH:  # pandas writes 202401.0 in a column with gaps
        cells = cells.str.extract(r"^([0-9]{6})(?:\.0*)?$")
    if date_format == _COMPACT:  # or 2024111 would pass, as either of two days
        cells = only(cells, cells.str.contains("^(?:1[89]|2[01])[0-9]{6}(?:$|[ T])"))
    if "%y" in date_format:  # polars would take one digit for a year
        cells = only(cells, cells.str.contains(r"^[0-9]{2}\D" if date_format[:2] == "%y" else r"\D[0-9]{2}(?:$|[ T])"))
    if "%B" in date_format:
        cells = cells.str.replace(r"(?i)([0-9])(?:st|nd|rd|th)\b", "$1").str.replace(r"(?i)\bsept\b", "Sep")
    if date_format in _PERIODS:
        return _parse(cells + " 1", f"{date_format} %d")
    timed = cells.str.contains_any([":", "T0", "T1", "T2"] if "%B" not in date_format else [":"]).fill_null(False)
    times = _parse(cells.set(timed, None), date_format)
    has_t = timed.any() and re.search("[0-9]T[0-9]", cells[timed.arg_max() or 0])
    for clock in sorted(_TIMES, key=lambda clock: clock.startswith("T") != bool(has_t)):  # the likeliest first
        if not len(unread := (timed & times.is_null()).arg_true()):
            break
        times = times.scatter(unread, _parse(cells.gather(unread), date_format + clock))
    return times


def _given(cells: pl.Series, date_format: str) -> pl.Series:
    spelling = date_format.replace(".%f", "%.f")  # Python's spelling of a fraction of a second
    try:
        if any(f"%{code}" in spelling for code in "HIsTR"):
            return _parse(cells, spelling)
        if any(f"%{code}" in spelling for code in "dejFD"):
            return _usual(cells, spelling)
        return _parse(cells + " 1", f"{spelling} %d")
    except pl.exceptions.PolarsError as error:
        cause = printable(str(error).partition("\n")[0])
        raise LeastwiseError(
            f"{quoted(date_format)} is not a usable --date-format ({cause}). Write it like %d/%m/%Y."
        ) from None
