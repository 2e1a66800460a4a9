"""A list of Python values, from a dict, a pandas object column or a workbook, as a polars column."""

import datetime as dt
import numbers
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from leastwise.support.arrays import Array


def from_objects(values: Sequence[Any]) -> pl.Series:
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return pl.Series(values, dtype=pl.String)
    if types == {float}:
        return pl.Series(values, dtype=pl.Float64)
    values = [_plain(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if types == {int} and all(abs(value or 0) < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Int64)
    if types <= {bool, int, float} and all(type(value) is not int or abs(value) < 2**1023 for value in values):
        return pl.Series([None if value is None else float(value) for value in values], dtype=pl.Float64)
    if types in ({dt.date}, {dt.timedelta}, {dt.time}):
        return pl.Series(values)
    if types <= {dt.date, dt.datetime}:
        return from_moments_in_time(np.array([_in_utc(value) for value in values], "datetime64[us]"))
    return pl.Series([None if value is None else _unambiguous(value) for value in values], dtype=pl.String)


def from_moments_in_time(values: Array) -> pl.Series:
    """NumPy and pandas keep dates as timestamps, so a column of midnights is taken for dates."""
    days = values.astype("datetime64[D]")
    if ((days == values) | np.isnat(values)).all():
        return pl.Series(days)
    return pl.Series(values if np.datetime_data(values.dtype)[0] == "ns" else values.astype("datetime64[us]"))


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{type(value).__name__}[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, complex | Iterable) and not isinstance(value, str):
        raise TypeError(f"it holds a {type(value).__name__}")
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal | numbers.Real) and not isinstance(value, int):
        return None if value != value else float(value)
    return dt.datetime.combine(value.date(), value.timetz()) if isinstance(value, dt.datetime) else value


def _in_utc(value: Any) -> Any:
    return value.astimezone(dt.UTC).replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


def _unambiguous(value: Any) -> str:
    """A number among text is written with no decimal mark, so it reads the same whichever mark the text uses."""
    if isinstance(value, float) and np.isfinite(value):
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        sign, digits, exponent = Decimal(repr(value)).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return str(value)
