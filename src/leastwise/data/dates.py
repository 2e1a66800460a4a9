"""Dates as people write them. A spelling is a format for the date; any usual time of day may follow it."""

from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, quoted

_COMPACT = "%Y%m%d"
_ORDERS = ("%d{0}%m{0}%Y", "%m{0}%d{0}%Y", "%d{0}%m{0}%y", "%m{0}%d{0}%y")
_DATES = (
    *(f"%Y{mark}%m{mark}%d" for mark in "-/."),
    *(order.format(mark) for mark in "/-." for order in _ORDERS),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%d%B%Y", "%d %B %y", "%d. %B %Y", "%B %d, %Y", "%B %d %Y"),
    *("%A, %B %d, %Y", "%A, %d %B %Y", "%A %d %B %Y", "%A %B %d %Y", "%d/%B/%Y", "%Y-%B-%d", "%B-%d-%Y"),
    *("%Y年%m月%d日", "%Y년 %m월 %d일", _COMPACT),
)
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%B %Y", "%B-%Y", "%Y年%m月")
_TIMES = tuple(
    f"{gap}{clock}"
    for gap in " T"
    for clock in ("%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f UTC")
)
_DATE_LIKE = r"^[\p{L}0-9][\p{L}0-9\s.,:/+-]{4,44}$"
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE_SHAPES = (
    r"^(?:\p{L}+\.?,? )?[0-9]{1,2}\.?[ /-](?:de )?\p{L}{3,}\.?,?[ /-](?:de )?(?:19|20)[0-9]{2}\b",  # 5 janv. 2024
    rf"^(?:\p{{L}}+,? )?{_MONTH_NAME}\p{{L}}*\.? +[0-9]{{1,2}}\b.*\b(?:19|20)[0-9]{{2}}\b",  # Fri Jan 5 09:30:00 2024
    rf"^{_MONTH_NAME}-[0-9]{{2}}$|^[0-9]{{1,2}}-{_MONTH_NAME}$",  # Jan-24 could be a month or a day
    r"^[0-9]{1,4}[/.-][0-9]{1,2}[/.-][0-9]{2,4},?[ T][0-9]{1,2}:[0-9]{2}",  # with an unknown zone, say
)
_FEWEST_COMPACT = 4  # one eight-digit number in 27, near 20,000,000, is a date by chance


def date_spellings(date_format: str | None) -> dict[str, Callable[[pl.Series], pl.Series]]:
    if date_format:
        return {date_format: partial(_given, date_format=date_format)}
    return {name: partial(_usual, date_format=name) for name in (*_DATES, *_MONTHS)}


def might_be_dates(cells: pl.Series) -> bool:
    """A quick test that spares most categories the trial of every spelling."""
    return 2 * (cells.str.contains(_DATE_LIKE) & cells.str.contains("[0-9]{2}")).sum() >= len(cells)


def shaped_like_dates(cells: pl.Series) -> bool:
    """For text that no spelling reads, and that would make a wrong category."""
    return 2 * cells.str.contains(f"(?i){'|'.join(_DATE_SHAPES)}").sum() > len(cells)


def are_compact_dates(columns: Iterable[pl.Series]) -> bool:
    """Whether numbers such as 20240131 are dates."""
    seen = pl.Series(dtype=pl.String)
    for cells in columns:
        if cells.dtype != pl.String or 2 * cells.str.contains("^[0-9]{8}$").sum() <= cells.count():
            return False
        seen = seen.append(cells.filter(cells.str.contains("^[0-9]+$"))).unique()
        dates = _usual(seen, _COMPACT).drop_nulls()
        if len(dates) < 0.9 * len(seen):
            return False
        if len(dates) >= _FEWEST_COMPACT:
            return True
    return False


def _parse(cells: pl.Series, spelling: str) -> pl.Series:
    moments = cells.str.to_datetime(spelling, time_unit="us", strict=False).dt.replace_time_zone(None)
    # %Y takes "24" for the year 24.
    return moments.set((moments.dt.year() < 1000).fill_null(False), None) if "%Y" in spelling else moments


def _usual(cells: pl.Series, date_format: str) -> pl.Series:
    """Dates, or timestamps if any cell has a time. Null where a cell is neither."""
    if date_format in _MONTHS:
        return _parse(cells + " 1", f"{date_format} %d").dt.date()
    if date_format == _COMPACT:  # or 2024111 would pass, as either of two days
        cells = cells.set(~cells.str.contains("^(?:1[89]|2[01])[0-9]{6}(?:$|[ T])").fill_null(True), None)
    if "%B" in date_format:
        cells = cells.str.replace(r"(?i)([0-9])(?:st|nd|rd|th)\b", "$1").str.replace(r"(?i)\bsept\b", "Sep")
    timed = cells.str.contains(":", literal=True).fill_null(False)
    moments = _parse(cells.set(timed, None), date_format)
    for time in _TIMES:
        unread = (timed & moments.is_null()).arg_true()
        if not len(unread):
            break
        moments = moments.scatter(unread, _parse(cells.gather(unread), date_format + time))
    return moments if moments.filter(timed).count() else moments.dt.date()


def _given(cells: pl.Series, date_format: str) -> pl.Series:
    spelling = date_format.replace(".%f", "%.f")  # Python's spelling of a fraction of a second
    try:
        if any(f"%{code}" in spelling for code in "HIsTR"):
            moments = _parse(cells, spelling)
        elif any(f"%{code}" in spelling for code in "dejFD"):
            moments = _usual(cells, spelling)
        else:
            moments = _parse(cells + " 1", f"{spelling} %d").dt.date()
    except pl.exceptions.PolarsError as error:
        cause = printable(str(error).partition("\n")[0])
        raise LeastwiseError(
            f"{quoted(date_format)} is not a usable --date-format ({cause}). Write it like %d/%m/%Y."
        ) from None
    # ISO dates cannot be misread, so a second date column or a workbook's own dates may keep them.
    if moments.null_count() > cells.null_count() and not spelling.startswith("%Y-%d"):
        iso = _usual(cells, "%Y-%m-%d")
        return pl.select(pl.coalesce(moments, iso)).to_series()
    return moments
