"""How SQL spells what a prediction needs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.errors import LeastwiseError
from leastwise.output.expression.languages import Language, in_quotes
from leastwise.support import limits
from leastwise.support.wording import listed, quoted

DIALECTS = ("duckdb", "postgresql", "sqlite")


@dataclass(frozen=True)
class Sql(Language):
    """With no dialect, what SQLite, DuckDB and PostgreSQL all understand: dates are read from their ISO text."""

    title = "SQL"
    longest = limits.SQL_LENGTH
    dialect: str | None = None

    def __post_init__(self) -> None:
        if self.dialect not in (None, *DIALECTS):
            raise LeastwiseError(f"The dialects are {listed(DIALECTS)}, not {quoted(self.dialect)}.")

    def number(self, value: float) -> str:
        """With an exponent, or it would be a decimal of limited range."""
        text = repr(value) + "e0" * ("e" not in repr(value))
        return f"({text})" if text[0] == "-" else text

    def column(self, name: str, less: int) -> str:
        if abs(less) > 2**53:  # a double would round the column before the difference is taken
            return _double(f"{in_quotes(name)} - ({less})")
        return f"({_double(in_quotes(name))} - {self.number(float(less))})" if less else _double(in_quotes(name))

    def seconds(self, name: str, since: int) -> str:
        column, text = in_quotes(name), _text(name)
        if self.dialect == "sqlite":
            whole, rest = f"strftime('%s', {column})", f"strftime('%f', {column}) - strftime('%S', {column})"
        elif self.dialect:
            whole = f"EXTRACT(EPOCH FROM date_trunc('second', {column}))"
            rest = f"EXTRACT(MICROSECONDS FROM date_trunc('microseconds', {column})) % 1000000 / 1e6"
        else:
            whole = f"86400e0 * {_days(name)} + 3600 * {_field(name, 12)} + 60 * {_field(name, 15)}"
            has_no_zone = f"{text} NOT LIKE '%:%+%' AND {text} NOT LIKE '%:%-%'"
            rest = self.cases([(has_no_zone, _double(f"'0' || SUBSTR({text}, 18)"))])
        return _double(f"{whole} - ({since}) + ({rest})")

    def season(self, part: str, name: str) -> str:
        if part == "weekday":
            return f"(CAST({_days(name)} + 7 * 102782 + 3 AS INTEGER) % 7 + 1)"
        return _field(name, *{"year": (1, 4), "month": (6, 2), "hour": (12, 2)}[part])

    def has_level(self, name: str, level: str) -> str:
        """By the cell's text, so that a column of any type will do, and anything unexpected is no level."""
        if level == MISSING_LEVEL:
            return f"COALESCE(TRIM({_text(name)}), '') IN ('', '{level}')"
        spellings = {level: None} | dict.fromkeys([f"{level}.0"] * bool(re.fullmatch(r"-?(0|[1-9][0-9]*)", level)))
        if level in ("True", "False"):
            spellings |= dict.fromkeys([level.lower(), level.upper(), str(int(level == "True"))])
        return f"TRIM({_text(name)}) IN ({', '.join(in_quotes(each, chr(39)) for each in spellings)})"

    def is_empty(self, name: str, is_text: bool) -> str:
        gaps = "''" if is_text else "'', 'nan', '-nan', 'NaN'"
        return f"COALESCE(TRIM({_text(name)}), '') IN ({gaps})"

    def is_undefined(self, value: str) -> str:
        return f"{value} IS NULL"

    def first_defined(self, value: str, other: str) -> str:
        return f"COALESCE({value}, {other})"

    def either(self, condition: str, yes: str, no: str) -> str:
        return f"CASE WHEN {condition} THEN {yes} ELSE {no} END"

    def both(self, conditions: list[str]) -> str:
        return " AND ".join(conditions)

    def cases(self, choices: Iterable[tuple[str, str]]) -> str:
        return f"CASE {' '.join(f'WHEN {condition} THEN {value}' for condition, value in choices)} END"


def _double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def _text(name: str) -> str:
    return f"CAST({in_quotes(name)} AS TEXT)"


def _field(name: str, start: int, length: int = 2) -> str:
    """Some digits of an ISO date. Those of a time that is not there are 0."""
    return f"CAST('0' || SUBSTR({_text(name)}, {start}, {length}) AS INTEGER)"


def _days(name: str) -> str:
    """Since 1970, by years that start in March, so that a leap day comes last."""
    month = _field(name, 6)
    year = f"({_field(name, 1, 4)} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    leaps = f"FLOOR({year} / 4e0) - FLOOR({year} / 1e2) + FLOOR({year} / 4e2)"
    days = f"365 * {year} + {leaps} + FLOOR((153 * (({month} + 9) % 12) + 2) / 5e0) + {_field(name, 9)} - 719469"
    return f"CASE WHEN {_text(name)} LIKE '____-__-__%' THEN {days} END"
