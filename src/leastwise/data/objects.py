"""A list of Python values, from a dict, a pandas object column, a cursor or a workbook, as a polars column."""

import datetime as dt
import numbers
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

_DECIMAL_DIGITS = 38


def from_objects(values: Sequence[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return pl.Series(values, dtype=pl.String)
    if types == {str, float} and all(value != value for value in set(values) if type(value) is float):
        return pl.Series([value if type(value) is str else None for value in values], dtype=pl.String)  # pandas' gaps
    if types == {float}:
        return pl.Series(values, dtype=pl.Float64)
    values = [_plain(value) for value in values]
    given = [value for value in values if value is not None]
    types = set(map(type, given))
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if types == {int} and all(abs(value) < 2**63 for value in given):
        return pl.Series(values, dtype=pl.Int64)
    if types <= {bool, int, float, Decimal}:
        is_wide = Decimal in types or any(type(value) is int and abs(value) > 2**53 for value in given)
        if is_wide and (exact := _decimals(values)) is not None:
            return exact
        if all(type(value) is not int or abs(value) < 2**1023 for value in given):
            return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    if types in ({dt.date}, {dt.timedelta}, {dt.time}):
        return pl.Series(values)
    zones = {getattr(value, "tzinfo", None) for value in given}
    if types <= {dt.date, dt.datetime} and zones == {None}:
        return pl.Series(np.array(values, "datetime64[us]"))
    if types == {dt.datetime} and len(zones) == 1 and (zone := zone_name(*zones)):
        return pl.Series(values, dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone)
    # Times at other offsets are text too, which keeps both the instant and the local clock.
    return pl.Series([None if value is None else _unambiguous(value) for value in values], dtype=pl.String)


def zone_name(zone: Any) -> str | None:
    """Its name in the time zone database, if it has one."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or ("UTC" if str(zone) == "UTC" else None)


def _decimals(values: Sequence[Any]) -> pl.Series | None:
    exact = [None if value is None or value != value else Decimal(value) for value in values]
    if not all(value.is_finite() for value in exact if value is not None):
        return None
    scale = max([0, *(-int(value.as_tuple().exponent) for value in exact if value is not None)])
    if scale + max([0, *(value.adjusted() + 1 for value in exact if value is not None)]) > _DECIMAL_DIGITS:
        return None
    return pl.Series(exact, dtype=pl.Decimal(_DECIMAL_DIGITS, scale))


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{type(value).__name__}[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ == "Period":  # pandas'
        value = value.start_time
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, complex | Iterable) and not isinstance(value, str):
        raise TypeError(f"it holds a {type(value).__name__}")
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, Decimal | float) and value != value):
        return None
    if isinstance(value, numbers.Real) and not isinstance(value, int):
        return float(value)
    if isinstance(value, dt.timedelta):
        return dt.timedelta(value.days, value.seconds, value.microseconds)
    return dt.datetime.combine(value.date(), value.timetz()) if isinstance(value, dt.datetime) else value


def _unambiguous(value: Any) -> str:
    """A number among text is written with no decimal mark, so it reads the same whichever mark the text uses."""
    if isinstance(value, float) and np.isfinite(value):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        return f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent:+}"
    return str(value)
