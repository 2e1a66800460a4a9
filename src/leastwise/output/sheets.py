"""The sheets of a fit's workbook, with what was asked for first."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from leastwise.inference.result import Result
from leastwise.output import record, summary
from leastwise.output.topics import Columns, Topic, as_columns, cautions_on, notes_on

Sheets = Mapping[str, Iterable[Sequence[Any]]]

_LIST_TITLES = {"first_stage": "Instruments"}


def _rows(columns: Columns) -> list[Sequence[Any]]:
    return [list(columns), *zip(*columns.values(), strict=True)]


def asked_sheets(topics: Sequence[Topic]) -> Sheets:
    return {name: _rows(columns) for topic in topics for name, columns in topic.sheets.items() if columns}


def note_sheets(notes: Iterable[str], cautions: Sequence[str]) -> Sheets:
    """The notes include the cautions, whose own sheet shows by its tab that there are some."""
    sheets = {"Cautions": _rows({"caution": cautions})} if cautions else {}
    return sheets | {"Notes": _rows({"note": list(dict.fromkeys(notes))})}


def fit_sheets(fit: Result, topics: Sequence[Topic]) -> Sheets:
    """Each list that a section gives the JSON has a sheet, and its lines of the summary are in Model."""
    lists = {
        _LIST_TITLES.get(key, key.replace("_", " ").capitalize()): _rows(as_columns(rows))
        for key, rows in fit.estimate.record().items()
        if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    return {
        **asked_sheets(topics),
        "Table": _rows(record.term_columns(fit)),
        **lists,
        "Statistics": record.summary_sheets(fit)["Statistics"],
        "Model": [("item", "summary"), ("Equation", summary.equation(fit)), *summary.statistics(fit)],
        **note_sheets([*fit.notes, *notes_on(topics)], cautions_on(fit, topics)),
    }
