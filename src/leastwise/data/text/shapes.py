"""Names the spelling of a batch of cells, for its `Storage`."""

import polars as pl

from leastwise.data.cells import matching
from leastwise.data.quantities import COMPACT_MONTHS
from leastwise.data.storage import CLOCK, COMPACT_DAY, COMPACT_MONTH, DURATION, MONTH, PLAIN
from leastwise.data.text.dates import DateSpelling
from leastwise.data.text.numbers import NumberSpelling, as_plain
from leastwise.data.text.spelling import Spelling

_CLOCK = r"^[0-9]+:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,6})?)?$"
_TIME = "[ T][0-9]{2}:[0-9]{2}(?::[0-9.]{2,})?"
_OFFSET = "Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?"
_DATES = {
    "%Y-%m-%d": (PLAIN, f"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:{_TIME} ?(?:{_OFFSET})?)?$"),
    "%Y%m%d": (COMPACT_DAY, "^[0-9]{8}$"),
    "%Y%m": (COMPACT_MONTH, r"^[0-9]{6}(?:\.0*)?$"),
    "%Y-%m": (MONTH, "^[0-9]{4}-[0-9]{2}$"),
}


def typed_spelling(cells: pl.Series, are_dates: bool) -> str:
    if are_dates and cells.dtype.is_numeric():
        return COMPACT_MONTH if cells.is_between(*COMPACT_MONTHS).any() else COMPACT_DAY
    if isinstance(cells.dtype, pl.Extension):
        return "periods"
    return DURATION if cells.dtype == pl.Duration else CLOCK if cells.dtype == pl.Time else PLAIN


def text_spelling(text: pl.Series, values: pl.Series, spelling: Spelling) -> str:
    """Of the cells that gave `values`."""
    if isinstance(spelling, NumberSpelling):
        return PLAIN if as_plain(text).cast(pl.Float64).equals(values.cast(pl.Float64)) else _described(spelling)
    text = text.filter(values.is_not_null())
    if not isinstance(spelling, DateSpelling):
        return CLOCK if text.str.contains(_CLOCK).all() else DURATION
    iso = "%Y-%m-%d"
    date_format = iso if spelling.format.startswith(iso) else spelling.format
    for name, pattern in filter(None, [_DATES.get(date_format), None if spelling.is_given else _DATES[iso]]):
        if text.str.contains(pattern).all():
            return name
    return "dates of uneven shape" if date_format in _DATES else f"dates in the format {date_format}"


def _described(spelling: NumberSpelling) -> str:
    features = {
        "a currency sign": spelling.currency,
        "a per cent sign": spelling.percent,
        "multipliers": spelling.has_multipliers,
        "a decimal comma": spelling.mark == ",",
    }
    return "numbers with " + next((name for name, has in features.items() if has), "thousands marks or other signs")


def stated_offsets(text: pl.Series) -> tuple[int, ...]:
    """From UTC, in seconds."""
    zoned = matching(text, f":[0-9.]+ ?(?:{_OFFSET})$")
    marks = zoned.str.tail(6).unique().str.extract(f"({_OFFSET})$").unique()
    return tuple(sorted(set(map(_seconds, marks))))


def _seconds(offset: str) -> int:
    if offset in ("Z", "UTC"):
        return 0
    minutes = 60 * int(offset[1:3]) + int(offset[3:].lstrip(":") or 0)
    return -60 * minutes if offset[0] == "-" else 60 * minutes
