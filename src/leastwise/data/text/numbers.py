"""Numbers as people write them: either decimal mark, thousands groups, a currency, per cent, K and M, or a clock."""

import numpy as np
import polars as pl

from leastwise.arithmetic.expansion import LARGEST_WHOLE
from leastwise.support.frozen import frozen

_CODES = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|KRW|SGD|HKD|RUB"
_CURRENCY = rf"([A-Z]{{1,2}}\$|\p{{Sc}}|\b(?:{_CODES}|kr|Rs)\b\.?|zł|Kč|[元円])"
# Two ways to keep a spreadsheet from reformatting a number. With a leading zero it is a code, and stays text.
_FORCED_TEXT = r"""^(?:="|')((?:[^0"]|0[.,]).*?|0)"?$"""
_LEDGER_MINUS = r"^\((.*)\)$|^(.*[0-9])-$"
_TYPOGRAPHY = dict(zip("０１２３４５６７８９．，＋－−％￥＄\u00a0\u202f\u2009’", "0123456789.,+--%¥$   '", strict=True))
_WITH_UNIT = r"^[+-]?[0-9][0-9.,\s]*?\s*([^0-9.,\s][^\s]{0,11})$"
_POWERS = {"K": 3, "k": 3, "M": 6, "m": 6, "B": 9, "bn": 9, "T": 12}
_MULTIPLIER = rf"[0-9] ?({'|'.join(_POWERS)})$"
_FEWEST_MEASUREMENTS = 5  # 1Story and 2Story are levels
_SECONDS = r"(?P<s>[0-9]+)(?:\.(?P<f>[0-9]{1,9}))?"
_DAYS = r"(?P<d>-?[0-9]+) days?,? \+?"
_DURATIONS = (
    rf"^(?P<minus>-)?(?P<m>[0-9]+):{_SECONDS.removesuffix('?')}$",  # 3:45.2
    rf"^(?:{_DAYS}|(?P<minus>-))?(?P<h>[0-9]+):(?P<m>[0-5][0-9])(?::{_SECONDS})?(?P<half> ?[AP]M)?$",
    rf"^(?P<minus>-)?P(?:(?P<d>[0-9]+)D)?T(?:(?P<h>[0-9]+)H)?(?:(?P<m>[0-9]+)M)?(?:{_SECONDS}S)?$",  # ISO 8601
    r"^(?P<minus>-)?(?:P(?P<d>[0-9]+)D|(?P<h>0) days)$",
)


@frozen
class NumberSpelling:
    mark: str = "."
    currency: str = ""
    percent: bool = False
    has_multipliers: bool = False  # as in 950K and 1.2M

    def read(self, cells: pl.Series) -> pl.Series:
        """Null where a cell is no number in this spelling."""
        if self.mark == "." and not self.percent and (plain := as_plain(cells)).null_count() == cells.null_count():
            return plain
        text, group = cells, "," if self.mark == "." else "."
        if self.percent or text.str.contains(r"[^0-9.,eE+-]|-$").any():
            text = (
                text.str.replace(_FORCED_TEXT, "$1").str.replace_many(_TYPOGRAPHY).str.replace(_LEDGER_MINUS, "-$1$2")
            )
            if sign := pl.escape_regex(self.currency):
                text = text.str.replace(rf"^([+-]?) ?{sign} ?| ?{sign}$", "$1")
            if self.percent:  # zero is the same with the sign or without
                text = only(text, text.str.contains(r"%$|^[0.,]+$")).str.replace(r"([0-9.,]) ?%$", "${1}e-2")
            for suffix, power in _POWERS.items() if self.has_multipliers else ():
                text = text.str.replace(f"([0-9]) ?{suffix}$", f"${{1}}e{power}")
        groups = [rf"[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+" for separator in (group, " ", "'")]
        lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if group == "," else groups[0]
        number = rf"(?:{'|'.join(groups)}|{lakhs}|[0-9]*)(?:[{self.mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?"
        text = only(text, text.str.contains(rf"^[+-]?(?:{number}|(?i:inf|infinity))$"))
        return as_plain(text.str.replace_many({group: "", " ": "", "'": "", self.mark: "."}))


@frozen
class ClockSpelling:
    """Durations and times of day: 1:30 is an hour and a half, as in a spreadsheet."""

    def read(self, cells: pl.Series) -> pl.Series:
        """Null where a cell is no duration."""
        total = pl.Series([None] * len(cells), dtype=pl.Int64)
        for pattern in _DURATIONS:
            found = cells.str.extract_groups(pattern).struct.unnest()
            part = {name: pl.col(name) if name in found else pl.lit(None, pl.String) for name in (*"dhmsf", "half")}
            days, hours, minutes, seconds = (part[name].cast(pl.Int64, strict=False).fill_null(0) for name in "dhms")
            afternoon = part["half"].str.contains("P").cast(pl.Int64)
            hours = (hours % 12 + 12 * afternoon).fill_null(hours)
            fraction = part["f"].str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
            size = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 10**6 + fraction
            signed = found.select(pl.when(pl.col("minus").is_null()).then(size).otherwise(-size)).to_series()
            total = total.fill_null(only(signed, cells.str.contains(pattern)))
        return total.cast(pl.Duration("us"))


def only(cells: pl.Series, condition: pl.Series) -> pl.Series:
    """With null wherever the condition does not hold."""
    return cells.set(~condition.fill_null(False), None)


def number_spellings(values: pl.Series, marks: str) -> list[NumberSpelling]:
    """One for each decimal mark, with the currency, per cent sign and multipliers that these values usually have."""
    signed = values.filter(values.str.contains(r"[^0-9.,eE+-]")).str.replace_many(_TYPOGRAPHY)
    signs = signed.filter(~signed.str.contains(r"\p{L}{4}")).str.extract(_CURRENCY).drop_nulls()
    shares = signed.str.contains(r"[0-9.,] ?%\)?$").sum()
    percent = shares > 0 and 2 * shares >= values.str.contains("[1-9]").sum()
    currency = signs[0] if len(signs) else ""
    has_multipliers = _has_multipliers(signed, currency)
    return [NumberSpelling(mark, currency, bool(percent), has_multipliers) for mark in marks]


def _has_multipliers(values: pl.Series, currency: str) -> bool:
    """One letter alone may be a unit, as in 300K and 5m, and a few whole numbers may be levels, as in 5K and 10M."""
    suffixes = set(values.str.extract(_MULTIPLIER).drop_nulls())
    if currency:
        return bool(suffixes)
    units = set(values.str.extract(_WITH_UNIT).drop_nulls())  # seats 12A and 14B, or terms 3M and 1Y
    is_measured = values.str.contains("[0-9][.,][0-9]").any() or values.n_unique() >= _FEWEST_MEASUREMENTS
    return is_measured and "m" not in suffixes and units == suffixes and len({_POWERS[s] for s in suffixes}) > 1


def as_plain(cells: pl.Series) -> pl.Series:
    """Doubles, or integers where doubles would round them."""
    numbers = cells.cast(pl.Float64, strict=False)
    if np.fmax.reduce(np.abs(numbers.to_numpy()), initial=0) >= LARGEST_WHOLE:
        whole = cells.str.replace(r"\.0*$", "").cast(pl.Decimal(38, 0), strict=False)
        if whole.null_count() == numbers.null_count() and not cells.str.contains(r"\.0*[1-9]|[eE]").any():
            return whole
    return numbers


def shared_unit(cells: pl.Series) -> str | None:
    """The unit that most cells carry after a measurement, as in "12 kg". The multipliers count as one unit."""
    typed = cells.str.extract(_WITH_UNIT)
    units = typed.replace(list(_POWERS), "K")
    if units.count() and 2 * (has := units == (unit := units.drop_nulls().mode().sort()[0])).sum() > len(cells):
        measurements = cells.filter(has.fill_null(False) | cells.cast(pl.Float64, strict=False).is_not_null())
        is_measured = measurements.n_unique() >= min(_FEWEST_MEASUREMENTS, max(len(cells), 3))
        if is_measured and unit not in ("st", "nd", "rd", "th") and unit[0] not in "-–/+:":
            return str(typed.filter(has)[0])
    return None
