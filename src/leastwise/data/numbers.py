"""Numbers as people write them: either decimal mark, thousands groups, a currency sign, per cent."""

import numpy as np
import polars as pl

from leastwise.arithmetic.expansion import LARGEST_WHOLE

_CODES = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|KRW|SGD|HKD|RUB"
_CURRENCY = rf"(?:[A-Z]{{1,2}}\$|\p{{Sc}}|\b(?:{_CODES}|kr|Rs)\b\.?|zł|Kč|[元円])"
# Two ways to keep a spreadsheet from reformatting a number. With a leading zero it is a code, and stays text.
_FORCED_TEXT = r"""^(?:="|')((?:[^0"]|0[.,]).*?|0)"?$"""
_TYPOGRAPHY = dict(zip("０１２３４５６７８９．，＋－−％￥＄\u00a0\u202f\u2009’", "0123456789.,+--%¥$   '", strict=True))
_WITH_UNIT = r"^[+-]?[0-9][0-9.,\s]*?\s*([^0-9.,\s][^\s]{0,11})$"


def with_point(cells: pl.Series) -> pl.Series:
    plain = as_plain(cells)
    return plain if plain.null_count() == cells.null_count() else _parse(cells, r"\.", ",")


def with_comma(cells: pl.Series) -> pl.Series:
    return _parse(cells, ",", ".")


def as_plain(cells: pl.Series) -> pl.Series:
    """Doubles, or integers where doubles would round them."""
    numbers = cells.cast(pl.Float64, strict=False)
    if np.fmax.reduce(np.abs(numbers.to_numpy()), initial=0) >= LARGEST_WHOLE:
        for dtype in (pl.Int64, pl.UInt64):
            if (whole := cells.cast(dtype, strict=False)).null_count() == numbers.null_count():
                return whole
    return numbers


def _parse(cells: pl.Series, mark: str, group: str) -> pl.Series:
    """Null where a cell is no number in this spelling."""
    text = cells
    if text.str.contains(r"[^0-9.,eE+-]").any():
        text = text.str.replace(_FORCED_TEXT, "$1").str.replace_many(_TYPOGRAPHY).str.replace(r"^\((.*)\)$", "-$1")
        # One currency a column: a second sign stays, and makes its cell a stray.
        if len(signs := text.str.extract(f"({_CURRENCY})").drop_nulls()):
            sign = pl.escape_regex(signs[0])
            text = text.str.replace(rf"^([+-]?) ?{sign} ?| ?{sign}$", "$1")
        text = text.str.replace(r"([0-9.,]) ?%$", "${1}e-2")
    groups = [rf"[1-9][0-9]{{0,2}}(?:[{separator}][0-9]{{3}})+" for separator in (group, " ", "'")]
    lakhs = rf"[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}" if group == "," else groups[0]
    number = rf"(?:{'|'.join(groups)}|{lakhs}|[0-9]*)(?:{mark}[0-9]*)?(?:[eE][+-]?[0-9]+)?"
    valid = text.str.contains(rf"^[+-]?(?:{number}|(?i:inf|infinity))$")
    return as_plain(
        text.set(~valid.fill_null(False), None).str.replace_many({group: "", " ": "", "'": "", mark[-1]: "."})
    )


def shared_unit(cells: pl.Series) -> str | None:
    """The unit that most cells carry after a number, as in "12 kg"."""
    units = cells.str.extract(_WITH_UNIT).drop_nulls()
    if len(units) and 2 * (units == (unit := units.mode().sort()[0])).sum() > len(cells):
        return None if unit in ("st", "nd", "rd", "th") or unit[0] in "-–/+:" else unit
    return None
