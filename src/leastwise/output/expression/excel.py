"""How Excel spells what a prediction needs.

A sheet converts the text that it opens, so a cell may hold a number, a count of days, or text that was left as it was.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import lru_cache

import numpy as np
import polars as pl

from leastwise.data.quantities import as_numbers
from leastwise.data.storage import CLOCK, COMPACT_DAY, COMPACT_MONTH, DURATION, MONTH, PLAIN
from leastwise.data.text.spelling import first_difference, spellings_of
from leastwise.design.design import Design
from leastwise.design.filling import OTHER_LEVEL
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.functions.gaps import coverable
from leastwise.errors import LeastwiseError
from leastwise.output.expression.languages import Language, gap_words, in_quotes, storage_of
from leastwise.support import limits
from leastwise.support.frozen import frozen
from leastwise.support.wording import printable, quoted

_EPOCH = 25_569  # 1970-01-01, in a sheet's days
_DAYS = 61, 180_000  # sheets disagree before March 1900, and a larger number may be a month, such as 202401
_DIGITS = 15  # that a sheet keeps
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-][0-9]+)?")


@frozen
class Excel(Language):
    title = "an Excel formula"
    longest = limits.SHEET_FORMULA_LENGTH - 1
    design: Design
    cells: Mapping[str, str] | None = None  # by column; without them, the formula is for a row of a table
    _checks: dict[str, str] = field(default_factory=dict, compare=False)  # by column, gathered as cells are read

    def formula(self, prediction: str) -> str:
        """#N/A for any error, and for a cell that cannot be read and would pass for a gap or another level."""
        if self._checks:
            prediction = self.either(self.both(list(self._checks.values())), prediction, "NA()")
        prediction = self.first_defined(prediction, "NA()")
        if len(prediction) > self.longest:
            raise LeastwiseError(
                f"This model is too long for {self.title} ({self.longest:,} characters). Use predict()."
            )
        return f"={prediction}"

    def _cell(self, name: str) -> str:
        if self.cells is None:
            return "[@[" + re.sub(r"([\[\]#'@])", r"'\1", name) + "]]"
        if not re.fullmatch(r"\$?[A-Za-z]{1,3}\$?[0-9]{1,7}", str(self.cells.get(name))):
            raise LeastwiseError(f"Column {quoted(name)} needs a cell, as in {{{quoted(name)}: 'B2'}}.")
        return self.cells[name]

    def _refusal(self, name: str, reason: str, remedy: str) -> LeastwiseError:
        return LeastwiseError(
            f"Column {quoted(name)} has {printable(reason)}, which {self.title} cannot read. "
            f"{remedy} and fit again, or use predict()."
        )

    def _read(self, name: str, value: str) -> str:
        """Undefined for a code that marks a gap."""
        if storage_of(self.design, name).codes:
            value = self.either(self._is_gap(name), "NA()", value)
        formula = self.design.formula
        if any(name in coverable([factor.expression]) for factor in formula.factors_and_offsets):
            self._checks[name] = f"OR(ISNUMBER({value}),{self._is_gap(name)})"
        return value

    def column(self, name: str, less: int) -> str:
        cell, storage = self._cell(name), storage_of(self.design, name)
        if abs(less) >= 10**_DIGITS:
            raise self._refusal(name, f"numbers of more than {_DIGITS} digits", "Subtract a constant from them")
        if storage.spellings and {*storage.spellings} <= {CLOCK, DURATION}:
            value = f"IF(ISNUMBER({cell}),ROUND({cell}*86400,3),NA())"
        elif {*storage.spellings} & {CLOCK, DURATION} or "multipliers" in storage.spelling:
            raise self._refusal(name, storage.spelling, "Write them as plain numbers")
        elif storage.is_text and storage.spelling == PLAIN:
            # The exponent spoils what is not a plain number, such as a blank, a date or 12%.
            value = f'IF(ISNUMBER({cell}),{cell},NUMBERVALUE(SUBSTITUTE(TRIM({cell})," ","x")&"E0",".","|"))'
        else:
            value = f"IF(ISNUMBER({cell}),{cell},NA())"
        value = self._read(name, value)
        return f"({value}-({less}))" if less else value

    def _days(self, name: str) -> str:
        """As a sheet counts them. ISO text is read alike in every locale."""
        cell, storage = self._cell(name), storage_of(self.design, name)
        text, spelling = f"TRIM({cell})", storage.spelling
        if storage.offsets or storage.zone not in ("", "UTC"):
            raise self._refusal(name, "times with a zone", "Convert them to times without one")
        if spelling == COMPACT_DAY:
            return f'IF(LEN({text})=8,VALUE(REPLACE(REPLACE({text},7,0,"-"),5,0,"-")),NA())'
        if spelling == COMPACT_MONTH:
            return f'IF(LEN({text})=6,VALUE(REPLACE({text},5,0,"-")&"-01"),NA())'
        if {*storage.spellings} & {COMPACT_DAY, COMPACT_MONTH}:
            raise self._refusal(name, f"dates spelt as {spelling}", "Write them all like 2024-01-31")
        from_text = "NA()"
        if spelling == MONTH:
            from_text = f'IF(AND(LEN({text})=7,MID({text},5,1)="-"),VALUE({text}&"-01"),NA())'
        elif spelling == PLAIN and storage.is_text:
            is_iso = f'AND(MID({text},5,1)&MID({text},8,1)="--",MID({text},12,2)<"24")'
            from_text = f'IF({is_iso},VALUE(SUBSTITUTE({text},"T"," ")),NA())'
        return f"IF(ISNUMBER({cell}),IF(AND({cell}>={_DAYS[0]},{cell}<{_DAYS[1]}),{cell},NA()),{from_text})"

    def seconds(self, name: str, since: int) -> str:
        """A sheet counts days, which leaves a time good to the millisecond."""
        return f"(ROUND(({self._read(name, self._days(name))}-{_EPOCH})*86400,3)-({since}))"

    def season(self, part: str, name: str) -> str:
        """Of the whole second, since a sheet would round 23:59:59.75 into the next day."""
        days = f"INT(ROUND({self._read(name, self._days(name))}*86400,3))/86400"
        return f"WEEKDAY({days},2)" if part == "weekday" else f"{part.upper()}({days})"

    def has_level(self, name: str, level: str) -> str:
        filling = self.design.spec.filling
        if filling and name in {*filling.pooled, *filling.with_missing_level} and name not in self._checks:
            self._check_padding(name)
        if level == MISSING_LEVEL:
            return self.is_empty(name, is_text=True)
        if level in ("True", "False"):
            return self._has_truth(name, level)
        return self._has_value(name, level) or self._has_text(name, level)

    def _has_truth(self, name: str, level: str) -> str:
        cell = self._cell(name)
        by_value = f"IFERROR(AND(NOT(ISBLANK({cell})),{cell}*1={int(level == 'True')}),FALSE)"
        return f'IF(ISTEXT({cell}),UPPER(TRIM({cell}))="{level.upper()}",{by_value})'

    def _has_text(self, name: str, level: str) -> str:
        if len(level) > 255:
            raise LeastwiseError(f"The level {quoted(level)} is longer than a formula's text can be. Shorten it.")
        cell = self._cell(name)
        is_level = f"EXACT(TRIM({cell}),{in_quotes(re.sub(' +', ' ', level))})"
        if " " in level:  # TRIM joins the spaces between words too
            is_level = f"AND({is_level},ISNUMBER(FIND({in_quotes(level)},{cell})))"
        return f"IFERROR({is_level},FALSE)" if self.design.spec.filling else is_level

    def _has_value(self, name: str, level: str) -> str | None:
        """For a level that a sheet would hold as a number, a date or a duration."""
        cell, storage = self._cell(name), storage_of(self.design, name)
        levels = tuple(each for each in self.design.variables[name].levels if each not in (MISSING_LEVEL, OTHER_LEVEL))
        if level not in levels or not (reading := _as_held(name, levels)):
            return None
        dtype, values = reading
        value = values[level]
        if dtype == pl.Datetime:
            return f"IFERROR(ROUND(({self._days(name)}-{_EPOCH})*86400,3)={value!r},{self._has_text(name, level)})"
        if dtype == pl.Duration:
            return f"IF(ISNUMBER({cell}),ROUND({cell}*86400,3)={value!r},{self._has_text(name, level)})"
        if not _PLAIN_NUMBER.fullmatch(level):
            return f"IF(ISNUMBER({cell}),{cell}={value!r},{self._has_text(name, level)})"
        number = f"TRIM({cell})*1" if value == 0 else f"{cell}*1"  # or a blank would be 0
        forms = dict.fromkeys([value, float(np.float32(value))] if storage.is_single else [value])
        return self.first_defined(_any([f"{number}={form!r}" for form in forms]), "FALSE")

    def is_empty(self, name: str, is_text: bool) -> str:
        """Reading a number or a date gathers its check, which is.na() needs even where nothing else reads it."""
        kind = self.design.variables[name].kind
        if kind == "number":
            self.column(name, 0)
        elif kind in ("date", "datetime"):
            self.seconds(name, 0)
        elif kind == "boolean":
            truths = [self._has_truth(name, level) for level in ("True", "False")]
            self._checks[name] = _any([*truths, self._is_gap(name)])
        else:
            self._check_padding(name)
        return self._is_gap(name)

    def _is_gap(self, name: str) -> str:
        cell, storage = self._cell(name), storage_of(self.design, name)
        words = gap_words(self.design.variables[name], storage)
        error_is_gap = "#N/A" in words
        if not storage.is_text:
            words = ["", *storage.codes]
        words = [word for word in words if not re.fullmatch(r"#[A-Z/0]+[!?]", word)]  # those are error cells
        is_word = f"OR(EXACT(TRIM({cell}),{{{','.join(map(in_quotes, words))}}}))"
        tests = [is_word if len(words) > 1 else f'TRIM({cell})=""']
        codes = pl.Series(storage.codes, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
        tests += [f"IFERROR(TRIM({cell})*1={code!r},FALSE)" for code in codes.filter(codes.is_finite())]
        return f"IF(ISERROR({cell}),{'TRUE' if error_is_gap else 'NA()'},{_any(tests)})"

    def _check_padding(self, name: str) -> None:
        """TRIM takes only spaces from the ends, and leaves tabs, line breaks and no-break spaces."""
        text = f"TRIM({self._cell(name)})"
        ends = f'CLEAN(LEFT({text}&".")&RIGHT("."&{text}))'
        self._checks[name] = f'IFERROR(LEN(SUBSTITUTE(SUBSTITUTE({ends},"\u00a0",""),"\u3000",""))=2,TRUE)'

    def is_undefined(self, value: str) -> str:
        return f"ISERROR({value})"

    def first_defined(self, value: str, other: str) -> str:
        return f"IFERROR({value},{other})"

    def either(self, condition: str, yes: str, no: str) -> str:
        return f"IF({condition},{yes},{no})"

    def both(self, conditions: list[str]) -> str:
        return f"AND({','.join(conditions)})" if len(conditions) > 1 else conditions[0]

    def cases(self, choices: Iterable[tuple[str, str]]) -> str:
        pairs = [f"{condition},{value}" for condition, value in choices]
        if len(pairs) > 127:
            raise LeastwiseError("An Excel formula can choose among 127 levels at most. Use to_sql() or predict().")
        return f"IFS({','.join(pairs)})"


def _any(conditions: Sequence[str]) -> str:
    return f"OR({','.join(conditions)})" if len(conditions) > 1 else conditions[0]


@lru_cache(maxsize=8)
def _as_held(name: str, levels: tuple[str, ...]) -> tuple[pl.DataType, dict[str, float]] | None:
    """The type and values that a sheet makes of these levels, with times in seconds. None if they must stay text."""
    text = pl.Series(levels)
    if not text.str.contains("[0-9]").all() or text.str.contains(f"^-?[0-9]{{{_DIGITS + 1}}}").any():
        return None
    if all(map(_PLAIN_NUMBER.fullmatch, levels)):
        return _if_distinct(levels, text.cast(pl.Float64))
    for spellings in (spellings_of(kind, text, {}) for kind in ("number", "date")):
        if spellings and not (values := spellings[0].read(text)).null_count():
            if first_difference(spellings, text):
                raise LeastwiseError(
                    f"A sheet could read the levels of {quoted(name)}, such as {quoted(levels[0])}, in two ways. "
                    "Write them like 2024-01-31 or 1234.5 and fit again, or use predict()."
                )
            return _if_distinct(levels, values)
    return None


def _if_distinct(levels: Sequence[str], values: pl.Series) -> tuple[pl.DataType, dict[str, float]] | None:
    numbers = as_numbers("datetime", values).parts[0].tolist()
    return (values.dtype, dict(zip(levels, numbers, strict=True))) if len(set(numbers)) == len(levels) else None
