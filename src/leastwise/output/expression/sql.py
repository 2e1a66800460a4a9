"""How SQL spells what a prediction needs."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from leastwise.data.levels import value_of
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Expression, Name, names_in
from leastwise.design.functions.gaps import coverable
from leastwise.errors import LeastwiseError
from leastwise.output.expression import sql_cells
from leastwise.output.expression.languages import Language, storage_of
from leastwise.output.expression.sql_cells import Cell, literal
from leastwise.output.expression.sql_dates import Moment
from leastwise.support import limits
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed, quoted

DIALECTS = ("duckdb", "postgresql", "sqlite")


@frozen
class Sql(Language):
    """With no dialect, what SQLite, DuckDB and PostgreSQL all understand."""

    title = "SQL"
    longest = limits.SQL_LENGTH
    design: Design
    dialect: str | None = None

    def __post_init__(self) -> None:
        if self.dialect not in (None, *DIALECTS):
            raise LeastwiseError(f"The dialects are {listed(DIALECTS)}, not {quoted(self.dialect)}.")

    @cached_property
    def _expressions(self) -> list[Expression]:
        return [factor.expression for factor in self.design.formula.factors_and_offsets]

    @cached_property
    def _with_gaps(self) -> frozenset[str]:
        return coverable(self._expressions)

    @cached_property
    def _cells(self) -> dict[str, Cell]:
        design, cells = self.design, {}
        within_terms = {name for each in self._expressions if not isinstance(each, Name) for name in names_in(each)}
        for name, variable in design.variables.items():
            is_compared = variable.kind == "category" and name in within_terms
            is_open = bool(design.spec.filling) or is_compared or name in self._with_gaps
            cells[name] = Cell(name, variable, storage_of(design, name), self.dialect, is_open)
        return cells

    def guarded(self, expression: str) -> str:
        """NULL for the rows in which a cell that was not read could pass for a gap or another level."""
        cells = [cell for cell in self._cells.values() if cell.column in expression]
        doubts = [] if self.dialect else [doubt for cell in cells for doubt in _doubts(cell)]
        doubts += [
            f"NOT {cell.is_empty()} AND {_is_unread(cell)}"
            for cell in cells
            if cell.name in self._with_gaps and cell.variable.kind != "category"
        ]
        checks = "".join(f"WHEN {doubt} THEN NULL " for doubt in doubts)
        return f"CASE {checks}ELSE {expression} END" if checks else expression

    def number(self, value: float) -> str:
        return sql_cells.number(value)

    def column(self, name: str, less: int) -> str:
        return self._cells[name].number(less)

    def seconds(self, name: str, since: int) -> str:
        return Moment(self._cells[name]).seconds(since)

    def season(self, part: str, name: str) -> str:
        return Moment(self._cells[name]).season(part)

    def has_level(self, name: str, level: str) -> str:
        return self._cells[name].has_level(level)

    def is_empty(self, name: str, is_text: bool) -> str:
        return self._cells[name].is_empty()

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


def _is_unread(cell: Cell) -> str:
    if cell.variable.kind == "boolean":
        return f"NOT ({cell.has_level('False')} OR {cell.has_level('True')})"
    return f"{cell.number(0) if cell.variable.kind == 'number' else Moment(cell).if_valid('1')} IS NULL"


def _doubts(cell: Cell) -> Iterator[str]:
    """What only a dialect could settle."""
    if (cell.is_open or value_of(cell.name) is not None) and not _could_hold_its_name(cell):
        yield f"{cell.raw} = {literal(cell.name)}"  # SQLite reads an unknown column as the text of its name
    if cell.is_open and cell.variable.kind == "category":  # a tab or a line end, which TRIM has left
        for place in ("1", f"LENGTH({cell.text})"):
            yield f"NULLIF(SUBSTR({cell.text}, {place}, 1), '') < ' '"


def _could_hold_its_name(cell: Cell) -> bool:
    variable, value = cell.variable, value_of(cell.name)
    if value is None or variable.low is None or variable.high is None:
        return cell.name in variable.levels
    return variable.low <= value <= variable.high
