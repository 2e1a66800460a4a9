"""The table that answers a question, with its notes."""

from dataclasses import field
from typing import Any

from leastwise.design.design import Variable
from leastwise.support.frozen import frozen


@frozen
class Answer:
    key: str  # in the JSON
    heading: str  # over the labels
    labels: list[str]  # of the rows, for the summary
    columns: dict[str, list[Any]]
    notes: tuple[str, ...] = ()  # a Caution is a warning too, in Python
    units: Variable | None = None  # the input that the estimates are values of, if they are
    cells: dict[str, list[str]] = field(default_factory=dict)  # for means: by category, the level of each row
