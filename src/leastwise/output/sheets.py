"""The sheets of a fit's workbook, with what was asked for first."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from leastwise.inference.result import Result
from leastwise.output import record, summary
from leastwise.output.record import Columns, as_columns
from leastwise.output.topics import Topic, cautions_on, notes_on

Sheets = Mapping[str, Iterable[Sequence[Any]]]

_LIST_TITLES = {"first_stage": "Instruments"}


def _rows(columns: Columns) -> list[Sequence[Any]]:
    return [list(columns), *zip(*columns.values(), strict=True)]


def _asked_sheets(topics: Sequence[Topic]) -> Sheets:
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
        **_asked_sheets(topics),
        "Table": _rows(record.term_columns(fit)),
        **lists,
        "Statistics": [("statistic", "value"), *_single_values(record.to_dict(fit, (), None))],
        "Model": [("item", "summary"), ("Equation", summary.equation(fit)), *summary.statistics(fit)],
        **note_sheets([*fit.notes, *notes_on(topics)], cautions_on(fit, topics)),
    }


def _single_values(values: dict[str, Any]) -> list[tuple[str, Any]]:
    """Of the JSON, and then of the objects in it."""
    objects = {key: each for key, each in values.items() if isinstance(each, dict)}
    nested = {f"{key}.{name}": value for key, each in objects.items() for name, value in each.items()}
    return [(key, value) for key, value in (values | nested).items() if not isinstance(value, list | dict)]
