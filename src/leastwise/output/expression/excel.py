"""How Excel spells what a prediction needs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.errors import LeastwiseError
from leastwise.output.expression.languages import Language, in_quotes
from leastwise.support import limits
from leastwise.support.wording import quoted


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
        return f"EXACT({cell},{in_quotes('' if level == MISSING_LEVEL else level)})"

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
