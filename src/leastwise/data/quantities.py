"""Typed cells as numbers, with no rounding that a fit could notice. Dates count days, and times count seconds."""

import json

import numpy as np
import polars as pl

from leastwise.arithmetic import expansion
from leastwise.data.cells import with_nulls_as, without_nulls
from leastwise.data.columns import Kind, Numbers
from leastwise.data.options import ReadOptions, missing_codes
from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, quoted

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
_DESCRIPTION = {"number": "numbers", "date": "dates", "datetime": "dates", "boolean": "true and false"}
_MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_MONTHS_IN = {"M": 1, "Q": 3, "Y": 12, "A": 12}  # each of pandas' periods
COMPACT_MONTHS = 1800_01, 2100_12
_LIMB = 2**43  # three of them hold 128 bits


def kind_of_type(name: str, cells: pl.Series) -> Kind:
    dtype = cells.dtype
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    kinds: dict[object, Kind] = {pl.Date: "date", pl.Datetime: "datetime", pl.Boolean: "boolean"}
    if kind := kinds.get(dtype.base_type()):
        return kind
    if dtype in (pl.Categorical, pl.Enum):
        return "category"
    raise LeastwiseError(
        f"Column {quoted(name)} holds values of type {printable(dtype)}, which cannot enter a regression. "
        "Convert it to numbers, dates or text."
    )


def compact_dates(numbers: pl.Series) -> pl.Series:
    """Numbers such as 20240131 as dates, or such as 202401 if most are like that; null for any other."""
    whole = numbers.cast(pl.Int64, strict=False)
    is_whole, is_month = whole == numbers, whole.is_between(*COMPACT_MONTHS)
    if 2 * is_month.sum() > whole.count():
        whole = whole.set(~is_month.fill_null(False), None) * 100 + 1
    is_date = (is_whole & whole.is_between(18_000_000, 22_000_000)).fill_null(False)
    return whole.set(~is_date, None).cast(pl.String).str.to_date("%Y%m%d", strict=False)


def has_times(cells: pl.Series) -> bool:
    """Whether some instant is no midnight in UTC."""
    if not isinstance(cells.dtype, pl.Datetime):
        return False
    ticks = without_nulls(cells).cast(pl.Int64).to_numpy()
    return bool((ticks % (_PER_SECOND[cells.dtype.time_unit] * _DAY)).any())


def periods_as_dates(cells: pl.Series) -> pl.Series:
    """Arrow and Parquet hold pandas' periods as counts from 1970. Each becomes its first day. Other cells stay."""
    if not isinstance(cells.dtype, pl.Extension) or cells.dtype.ext_name() != "pandas.period":
        return cells
    unit, _, last_month = json.loads(cells.dtype.ext_metadata() or "{}").get("freq", "").partition("-")
    if unit == "D":
        return cells.ext.storage().cast(pl.Date)
    if unit not in _MONTHS_IN:
        return cells
    early = 11 - _MONTH_NAMES.index(last_month or "DEC")  # a fiscal year is named for the year in which it ends
    months = pl.lit(cells.ext.storage()) * _MONTHS_IN[unit] - early
    return pl.select(pl.date(1970 + months // 12, months % 12 + 1, 1)).to_series()


def as_kind(name: str, kind: Kind, cells: pl.Series, places: Places) -> pl.Series:
    """Typed cells, once it is sure that they are of this kind."""
    if kind == "number" and cells.dtype.is_numeric():
        return cells
    cells = periods_as_dates(cells)
    wrong = cells.clear()
    if cells.dtype.is_numeric():
        wrong = cells.fill_nan(None) if cells.dtype.is_float() else cells
        cells = compact_dates(wrong)
        wrong = wrong.set(cells.is_not_null(), None)
    elif cells.count() and _DESCRIPTION.get(kind_of_type(name, cells)) != _DESCRIPTION[kind]:
        wrong = cells
    if wrong.count():
        row = wrong.is_not_null().arg_true()[0]
        raise LeastwiseError(
            f"Column {quoted(name)} should hold {_DESCRIPTION[kind]}, but has {quoted(wrong[row])} "
            f"({printable(wrong.dtype)}) on {places.name(row)}. Give it one type throughout."
        )
    return cells


def as_numbers(kind: Kind | None, cells: pl.Series) -> Numbers:
    if not cells.count():
        return Numbers((np.full(len(cells), np.nan),), 0.0)
    if cells.dtype.is_float():
        return Numbers.of(cells.to_numpy())
    if cells.dtype.is_integer():
        return _ratio(cells, 1)
    if isinstance(cells.dtype, pl.Decimal):
        return _ratio(cells.to_physical(), 10**cells.dtype.scale)
    unit = _DAY if kind == "date" else 1
    if cells.dtype == pl.Date:
        return _ratio(cells.cast(pl.Int64) * (_DAY // unit), 1)
    return _ratio(cells.cast(pl.Int64), _PER_SECOND[getattr(cells.dtype, "time_unit", "ns")] * unit)


def _ratio(integers: pl.Series, divisor: int) -> Numbers:
    whole, terms = with_nulls_as(integers, 0), expansion.PRECISE_DOUBLES
    quotient, remainder = _divided(whole, divisor) if divisor > 1 else (whole, None)
    parts = _exactly(quotient)
    if remainder is not None and remainder.max():
        exact_divisor = np.array([float(divisor)]), np.array([float(divisor - int(float(divisor)))])
        parts = expansion.add(parts, expansion.divide(_exactly(remainder), exact_divisor, terms), terms)
    if integers.null_count():
        parts = (np.where(integers.is_null().to_numpy(), np.nan, parts[0]), *parts[1:])
    return Numbers(parts, 0.0)


def _divided(whole: pl.Series, divisor: int) -> tuple[pl.Series, pl.Series]:
    if whole.dtype == pl.Int64:
        quotients, remainders = np.divmod(whole.to_numpy(), divisor)
        return pl.Series(quotients), pl.Series(remainders)
    by = pl.lit(divisor, whole.dtype)  # a Series has no arithmetic in 128 bits, but an expression has
    quotient, remainder = pl.select(quotient=pl.lit(whole) // by, remainder=pl.lit(whole) % by)
    return quotient, remainder


def _exactly(whole: pl.Series) -> expansion.Expansion:
    if whole.dtype not in (pl.Int128, pl.UInt128):
        return expansion.of(whole.to_numpy())
    if not (narrow := whole.cast(pl.Int64, strict=False)).null_count():
        return expansion.of(narrow.to_numpy())
    high, low = map(_exactly, _divided(whole, _LIMB))
    return expansion.add(tuple(part * _LIMB for part in high), low, expansion.PRECISE_DOUBLES)


def without_codes(cells: pl.Series, options: ReadOptions) -> pl.Series:
    """With null for each of the user's codes for a missing value. -999 also matches -999.0."""
    if not (codes := missing_codes(options)) or cells.dtype in (pl.Null, pl.Object) or cells.dtype.is_nested():
        return cells
    numbers = pl.Series(codes).str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    if cells.dtype.is_numeric():
        values = cells if cells.dtype.is_float() else cells.cast(pl.Float64)
        is_code = values.is_in(numbers.cast(values.dtype).implode())
    else:
        text = cells.cast(pl.String, strict=False).str.strip_chars()
        # A comma is a decimal mark here, except in what could be a group of thousands.
        values = text.str.replace(r",([0-9]{1,2}|[0-9]{4,})$", ".$1").cast(pl.Float64, strict=False)
        is_code = text.is_in(codes) | values.is_in(numbers.implode())
    return pl.select(pl.when(is_code).then(None).otherwise(cells)).to_series().alias("")
