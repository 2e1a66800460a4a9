"""How SQL and Excel spell the few things that a prediction needs. Users' names and levels are always quoted."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.errors import LeastwiseError
from leastwise.support import limits
from leastwise.support.wording import listed, quoted

DIALECTS = ("duckdb", "postgresql", "sqlite")


class Language(ABC):
    title: ClassVar[str]
    longest: ClassVar[int]  # characters

    @abstractmethod
    def column(self, name: str, less: int) -> str:
        """As a double, undefined if it is empty."""

    @abstractmethod
    def seconds(self, name: str, since: int) -> str:
        """Of a date or a time. `since` counts from 1970."""

    @abstractmethod
    def season(self, part: str, name: str) -> str:
        """The year, month, hour or weekday, with Monday as 1."""

    @abstractmethod
    def has_level(self, name: str, level: str) -> str: ...

    @abstractmethod
    def is_empty(self, name: str, is_text: bool) -> str: ...

    @abstractmethod
    def is_undefined(self, value: str) -> str: ...

    @abstractmethod
    def first_defined(self, value: str, other: str) -> str: ...

    @abstractmethod
    def either(self, condition: str, yes: str, no: str) -> str: ...

    @abstractmethod
    def both(self, conditions: list[str]) -> str: ...

    @abstractmethod
    def cases(self, choices: Iterable[tuple[str, str]]) -> str:
        """The value for the first condition that holds, and undefined if none does."""

    def number(self, value: float) -> str:
        return f"({value!r})" if value < 0 else repr(value)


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
            return _double(f"{_quoted(name)} - ({less})")
        return f"({_double(_quoted(name))} - {self.number(float(less))})" if less else _double(_quoted(name))

    def seconds(self, name: str, since: int) -> str:
        column, text = _quoted(name), _text(name)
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
        return f"TRIM({_text(name)}) IN ({', '.join(_quoted(each, chr(39)) for each in spellings)})"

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


def _quoted(text: str, mark: str = '"') -> str:
    if "\0" in text:
        raise LeastwiseError(f"{quoted(text)} has a NUL character, which cannot be quoted. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark


def _double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def _text(name: str) -> str:
    return f"CAST({_quoted(name)} AS TEXT)"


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


@dataclass(frozen=True)
class Excel(Language):
    title = "an Excel formula"
    longest = limits.SHEET_FORMULA_LENGTH - 1
    cells: Mapping[str, str] | None = None  # by column; without them, the formula is for a row of a table

    def _cell(self, name: str) -> str:
        if self.cells is None:
            return "[@[" + re.sub(r"([\[\]#'@])", r"'\1", name) + "]]"
        if not re.fullmatch(r"\$?[A-Za-z]{1,3}\$?[0-9]{1,7}", str(self.cells.get(name))):
            raise LeastwiseError(f"Column {quoted(name)} needs a cell, as in {{{quoted(name)}: 'B2'}}.")
        return self.cells[name]

    def column(self, name: str, less: int) -> str:
        cell = self._cell(name)
        return f"IF(ISNUMBER({cell}),{cell}{f'-({less})' * bool(less)},NA())"

    def seconds(self, name: str, since: int) -> str:
        """A sheet counts days, which leaves a time good to the millisecond."""
        return f"(ROUND({self.column(name, 25_569)}*86400,3)-({since}))"

    def season(self, part: str, name: str) -> str:
        return f"{part.upper()}({self.column(name, 0)}{',2' * (part == 'weekday')})"

    def has_level(self, name: str, level: str) -> str:
        cell = self._cell(name)
        if level in ("True", "False"):
            return f'OR(UPPER({cell})="{level.upper()}",{cell}&""="{int(level == "True")}")'
        if len(level) > 255:
            raise LeastwiseError(f"The level {quoted(level)} is longer than a formula's text can be. Shorten it.")
        if "  " not in level:  # TRIM joins the spaces between words too
            cell = f"TRIM({cell})"
        return f"EXACT({cell},{_quoted('' if level == MISSING_LEVEL else level)})"

    def is_empty(self, name: str, is_text: bool) -> str:
        return f'IFERROR(TRIM({self._cell(name)})="",TRUE)'

    def is_undefined(self, value: str) -> str:
        return f"ISERROR({value})"

    def first_defined(self, value: str, other: str) -> str:
        return f"IFERROR({value},{other})"

    def either(self, condition: str, yes: str, no: str) -> str:
        return f"IF({condition},{yes},{no})"

    def both(self, conditions: list[str]) -> str:
        return f"AND({','.join(conditions)})" if conditions[1:] else conditions[0]

    def cases(self, choices: Iterable[tuple[str, str]]) -> str:
        pairs = [f"{condition},{value}" for condition, value in choices]
        if len(pairs) > 127:
            raise LeastwiseError("An Excel formula can choose among 127 levels at most. Use to_sql() or predict().")
        return f"IFS({','.join(pairs)})"
