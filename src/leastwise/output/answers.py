"""Answers as text, as JSON and as frames."""

import datetime as dt
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from leastwise.errors import LeastwiseError
from leastwise.inference.after.answer import Answer
from leastwise.output.record import as_rows
from leastwise.prediction.settings import input_text
from leastwise.support.tables import Table
from leastwise.support.wording import Caution, p_value, percent, printable, printable_note

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 1000
_LABELS = (
    "level",
    "name",
    "within",
    "sample",
    "line",
    "reading",
    "replicates",
    "bounded",
    "time",
    "df",
    "origins",
    "steps",
    "n",
)


def own_unit_keys(answer: Answer) -> list[str]:
    """The columns in the units of y, for a response such as log(y): its values, or their ratios."""
    stems = tuple(key.removesuffix("_low") for key in answer.columns if key.endswith("_low"))
    return [key for key in answer.columns if key in stems or key.rpartition("_")[0] in stems]


def answer_tables(answers: Sequence[Answer], level: float, in_own_units: bool = False) -> list[Table]:
    """Without the columns that are undefined throughout; the notes say why."""
    headings = {"stderr": "std. error", "low": f"{percent(level)} low", "high": f"{percent(level)} high"}
    tables = []
    for answer in answers:
        numbers = {key: values for key, values in answer.columns.items() if key not in _LABELS}
        if in_own_units and (own := own_unit_keys(answer)):
            numbers = {key: numbers[key] for key in (*own, "p") if key in numbers}
            for key in own:
                column, _, statistic = key.rpartition("_")
                headings[key] = headings.get(statistic, f"{statistic} {column}".strip())
        shown = {key: values[:_MOST_ROWS] for key, values in numbers.items() if not all(map(math.isnan, values))}
        digits = _digits(shown)
        cells = [[_cell(answer, key, value, digits) for value in values] for key, values in shown.items()]
        rows = [list(row) for row in zip(answer.labels[:_MOST_ROWS], *cells, strict=True)]
        if more := len(answer.labels) - len(rows):
            rows.append([f"and {more:,} more", *[""] * len(shown)])
        if shown:
            tables.append(Table([answer.heading, *(headings.get(key, key) for key in shown)], rows))
    return tables


def _digits(columns: dict[str, list[float]]) -> int:
    """Enough to tell the ends of an interval apart."""
    ends = zip(columns.get("low", ()), columns.get("high", ()), strict=True)
    ratio = max((abs(high) / (high - low) for low, high in ends if 0 < high - low < math.inf), default=1)
    return min(max(6, 3 + math.ceil(math.log10(ratio or 1))), 15)


def _cell(answer: Answer, key: str, value: float, digits: int) -> str:
    if math.isinf(value):
        return "unbounded"
    if key == "p":
        return p_value(value)
    return input_text(answer.units, value, {"t": 4, "stderr": 6}.get(key, digits))


def answer_notes(answers: Sequence[Answer]) -> list[str]:
    return list(dict.fromkeys(printable_note(note) for answer in answers for note in answer.notes))


def answer_records(answers: Sequence[Answer]) -> dict[str, list[dict[str, Any]]]:
    records: dict[str, list[dict[str, Any]]] = {}
    for answer in answers:
        columns = {
            key: [cell.isoformat() if isinstance(cell, dt.date) else cell for cell in cells]
            for key, cells in answer.columns.items()
        }
        records.setdefault(answer.key, []).extend(as_rows(columns))
    return records


def warn_of(answer: Answer) -> Answer:
    """For a method of a fit, whose result has no place for notes."""
    for note in answer.notes:
        if isinstance(note, Caution):
            warnings.warn(printable(note), stacklevel=3)
    return answer


def answer_frame(answer: Answer) -> "pl.DataFrame":
    import polars as pl

    frame = pl.DataFrame(answer.columns)
    vars(frame)["_answer"] = answer  # a frame has no place for the notes, which a report needs
    return frame


def answer_of(frame: Any, key: str, refusal: str) -> Answer:
    """The answer that a frame was made from."""
    answer = getattr(frame, "_answer", None)
    if not isinstance(answer, Answer) or answer.key != key:
        raise LeastwiseError(refusal)
    return answer
