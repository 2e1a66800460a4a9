"""Reads a cell in SQL as a number, a level or a gap. Whatever is not understood is NULL.

A table may hold a file's column as text or with a type, so most tests are of the cell's text.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import NoReturn

import numpy as np

from leastwise.data.levels import level_of, value_of
from leastwise.data.storage import CLOCK, DURATION, PLAIN, Storage
from leastwise.design.design import Variable
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.errors import LeastwiseError
from leastwise.output.expression.languages import gap_words, in_quotes
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable, quoted

DIGITS = "0123456789"

_SPACES = "\t\n\r\u00a0\u3000"
_NUMBER = "^[[:space:]]*[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?([0-2]?[0-9]{1,2}|30[0-7]))?[[:space:]]*$"
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}( [0-9]{2}:[0-9]{2}:[0-9.]{2,})?")


def number(value: float) -> str:
    """With an exponent, or it would be a decimal of limited range."""
    text = repr(value) if "e" in repr(value) else f"{value!r}e0"
    return f"({text})" if text[0] == "-" else text


def double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def when(condition: str, value: str) -> str:
    """Only CASE keeps a database from trying a cast that would stop the query."""
    return f"CASE WHEN {condition} THEN {value} END"


def literal(text: str) -> str:
    return in_quotes(text, "'")


def among(text: str, choices: Iterable[str]) -> str:
    return f"{text} IN ({', '.join(map(literal, dict.fromkeys(choices)))})"


@frozen
class Cell:
    name: str
    variable: Variable
    storage: Storage
    dialect: str | None
    is_open: bool  # a cell that matches nothing may still give a prediction, so no spelling may be overlooked

    @property
    def column(self) -> str:
        """SQLite takes an unknown name in double quotes for a string."""
        return in_quotes(self.name, "`" if self.dialect == "sqlite" else '"')

    @property
    def raw(self) -> str:
        return f"CAST({self.column} AS TEXT)"

    @property
    def text(self) -> str:
        if not self.is_open:
            return f"TRIM({self.raw})"
        if self.dialect is None:  # no function for a character is common to all three
            return f"TRIM({self.raw}, ' \u00a0')"
        function = "CHAR" if self.dialect == "sqlite" else "CHR"
        return f"TRIM({self.raw}, ' ' || {' || '.join(f'{function}({ord(space)})' for space in _SPACES)})"

    def refuse(self, holding: str, remedy: str) -> NoReturn:
        raise LeastwiseError(
            f"Column {quoted(self.name)} held {printable(holding)}, which SQL would not read as the fit did. "
            f"{remedy}, or use predict()."
        )

    def number(self, less: int) -> str:
        if self.storage.spelling == CLOCK:
            value = self._clock()
        elif self.storage.spelling != PLAIN:
            self.refuse(self.storage.spelling, "Store it as plain numbers and fit again")
        elif abs(less) > 2**53:  # a double would round the column before the difference is taken
            whole = f"CAST({self.column} AS DECIMAL(38, 0))" if self.storage.is_text and less < 1e30 else self.column
            return self.unless_code(when(self._is_number, double(f"{whole} - ({less})")))
        else:
            value = self._value
        value = self.unless_code(value)
        return f"({value} - {number(float(less))})" if less else value

    @property
    def _value(self) -> str:
        return when(self._is_number, double(self.column))

    @property
    def _is_number(self) -> str:
        """And finite. SQLite casts any text to a number, and the others stop at a word or let NaN through."""
        if self.dialect == "duckdb":
            return f"ISFINITE(TRY_CAST({self.column} AS DOUBLE))"
        if self.dialect == "postgresql":
            return f"{self.raw} ~ '{_NUMBER}'"
        if self.dialect == "sqlite" or not self.storage.is_text:
            # Against a CAST, SQLite converts text that is wholly a number. Other text is above every number.
            return f"{self.column} BETWEEN {double('-1e308')} AND {double('1e308')}"
        unsigned = f"LTRIM(LOWER(TRIM({self.raw})), '+-')"
        rest = f"LTRIM(LTRIM(TRIM({unsigned}, '{DIGITS}'), '.'), '{DIGITS}')"
        is_in_range = f"REPLACE(REPLACE({unsigned}, '+', ''), '-', '') NOT LIKE '%e___%'"
        return f"{rest} IN ('', 'e', 'e+', 'e-') AND TRIM({self.raw}, ' +-.eE') <> '' AND {is_in_range}"

    def _clock(self) -> str:
        """In seconds."""
        text, rest = self.text, f"LTRIM({self.text}, '{DIGITS}')"
        has_shape = (
            f"{text} NOT LIKE ':%' AND ({rest} LIKE ':__' OR {rest} LIKE ':__:__%') AND SUBSTR({rest}, 2, 1) < '6' "
            f"AND LTRIM(SUBSTR({rest}, 2, 2) || REPLACE(SUBSTR({rest}, 5), '.', ''), '{DIGITS}') = ''"
        )
        hours, minutes = double(f"REPLACE({text}, {rest}, '')"), double(f"SUBSTR({rest}, 2, 2)")
        seconds = double(f"'0' || SUBSTR({rest}, 5)")
        return when(has_shape, f"3600 * {hours} + 60 * {minutes} + {seconds}")

    def unless_code(self, value: str) -> str:
        """NULL for each of the user's codes for a missing value."""
        if not self.storage.codes:
            return value
        return f"CASE WHEN {self._is_among(self.storage.codes)} THEN NULL ELSE {value} END"

    def is_empty(self) -> str:
        return f"({self.column} IS NULL OR {self._is_among(gap_words(self.variable, self.storage))})"

    def _is_among(self, words: Iterable[str]) -> str:
        """Or is a code by value. Never NULL for a cell that is not."""
        condition = among(self.text, words)
        codes = [float(value) for code in self.storage.codes if (value := value_of(code)) is not None]
        if not (codes := list(filter(math.isfinite, codes))):
            return condition
        if self.variable.kind in ("date", "datetime", "boolean") or self.storage.spelling != PLAIN:
            return f"{condition} OR {among(self.text, map(repr, codes))}"
        return f"{condition} OR ({self._equals(codes)}) IS TRUE"

    def _equals(self, values: list[float]) -> str:
        if self.storage.is_single:
            values = [*values, *(float(np.float32(value)) for value in values if abs(value) < 3e38)]
        return f"{self._value} IN ({', '.join(map(number, dict.fromkeys(values)))})"

    def has_level(self, level: str) -> str:
        if level == MISSING_LEVEL:
            return f"({self.is_empty()} OR {self.text} = {literal(level)})"
        if self.storage.spelling in (DURATION, "periods") or self.storage.zone:
            held = "times with a zone" if self.storage.zone else self.storage.spelling
            self.refuse(f"{held} as its levels", "Store it as text and fit again")
        if level in ("True", "False"):
            digit = int(level == "True")
            is_stored_as_digit = self.variable.kind == "boolean" or set(self.variable.levels) <= {"True", "False"}
            digits = [f"{digit}", f"{digit}.0"] if is_stored_as_digit else []
            return among(f"LOWER({self.text})", [level.lower(), *digits])
        if _MOMENT.fullmatch(level):  # a midnight is its date, and closing zeros do not count
            return f"RTRIM(REPLACE({self.text}, 'T', ' '), '0:. ') = {literal(level.rstrip('0:. '))}"
        if self.storage.spelling == CLOCK and not self.storage.is_text:
            return f"RTRIM({self.text}, '0:.') = {literal(level.rstrip('0:.'))}"
        if _is_number(level) and self._levels_differ_by_value:
            return self._has_value(level_of(level))
        whole = [f"{level}.0"] if re.fullmatch("-?(0|[1-9][0-9]*)", level) else []
        return among(self.text, [level, unicodedata.normalize("NFD", level), *whole])

    @cached_property
    def _levels_differ_by_value(self) -> bool:
        """Unlike versions 3.1 and 3.10."""
        return len(set(map(level_of, self.variable.levels))) == len(self.variable.levels)

    def _has_value(self, level: str) -> str:
        is_whole = level.lstrip("-").isdecimal()
        if is_whole and (abs(int(level)) > 2**53 or (abs(int(level)) < 1e15 and not self.is_open)):
            return f"({self.text} = '{level}' OR RTRIM({self.text}, '0') = '{level}.')"
        if not self.storage.is_text:
            return self._equals([float(level)])
        unsigned = f"LTRIM({self.text}, '+-')"  # 007 and .5 are codes, not numbers
        is_no_code = f"({unsigned} = '0' OR {unsigned} LIKE '0.%' OR SUBSTR({unsigned}, 1, 1) NOT IN ('0', '.'))"
        return f"({self._equals([float(level)])} AND {is_no_code})"


def _is_number(level: str) -> bool:
    """One that has other spellings, which a code such as 007 has not."""
    return bool(re.fullmatch(r"-?(0|[1-9][0-9]{0,39})(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?", level))
