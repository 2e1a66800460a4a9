"""Typed cells as numbers: dates count days, and times count seconds."""

import numpy as np
import polars as pl

from leastwise.arithmetic import expansion
from leastwise.data.columns import Kind, Numbers, TimesAppear
from leastwise.data.kinds import kind_of_type
from leastwise.data.places import Places
from leastwise.errors import LeastwiseError
from leastwise.support.wording import printable, quoted

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
_DESCRIPTION = {"number": "numbers", "date": "dates", "datetime": "dates", "boolean": "true and false"}


def as_numbers(name: str, kind: Kind, cells: pl.Series, places: Places, restartable: bool) -> Numbers:
    if cells.null_count() == len(cells) or (cells.dtype.is_float() and kind != "number" and cells.is_nan().all()):
        return Numbers((np.full(len(cells), np.nan),), 0.0)
    found = kind_of_type(cells)
    if _DESCRIPTION.get(found) != _DESCRIPTION[kind]:
        row = cells.is_not_null().arg_true()[0]
        raise LeastwiseError(
            f"Column {quoted(name)} should hold {_DESCRIPTION[kind]}, but has {quoted(cells[row])} "
            f"({printable(cells.dtype)}) on {places.name(row)}. Give it one type throughout."
        )
    if cells.dtype.is_numeric():
        if cells.dtype.is_float():
            return Numbers.of(cells.to_numpy())
        if not cells.dtype.is_integer() or cells.dtype in (pl.Int128, pl.UInt128):
            return Numbers.of(cells.cast(pl.Float64).to_numpy())
        return _ticks(cells, 1, 1)
    unit = _DAY if kind == "date" else 1
    if cells.dtype == pl.Date:
        return _ticks(cells.to_physical().cast(pl.Int64), _DAY // unit, 1)
    per_unit = _PER_SECOND[getattr(cells.dtype, "time_unit", "ns")] * unit
    if kind == "date" and restartable and (cells.to_physical() % per_unit != 0).any():
        raise TimesAppear(name)
    return _ticks(cells.to_physical(), 1, per_unit)


def _ticks(cells: pl.Series, multiplier: int, divisor: int) -> Numbers:
    """Integers times a ratio, with no rounding that a fit could notice."""
    whole = cells.fill_null(0).to_numpy()
    if divisor > 1:
        whole, remainder = np.divmod(whole, divisor)
    parts = expansion.of(whole * multiplier if multiplier > 1 else whole)
    if divisor > 1 and remainder.any():
        terms = expansion.PRECISE_DOUBLES
        fraction = expansion.divide(expansion.of(remainder), (np.array([float(divisor)]),), terms)
        parts = expansion.add(parts, fraction, terms)
    if cells.null_count():
        parts = (np.where(cells.is_null().to_numpy(), np.nan, parts[0]), *parts[1:])
    return Numbers(parts, 0.0)
