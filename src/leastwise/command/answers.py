"""What the command can ask of a fit, beyond its summary."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

from leastwise.data.source import Source
from leastwise.output.tables import Table
from leastwise.result import Fit
from leastwise.support.wording import number, p_value


class Answer(NamedTuple):
    record: dict[str, Any]  # further keys of the JSON
    text: str  # a further section of the summary
    notes: tuple[str, ...] = ()


def answers(given: Namespace, fit: Fit, data: Source | None) -> Iterator[Answer]:
    """There is no `data` for a saved model."""
    if tests := [fit.test(statement) for statement in given.test]:
        rows = [
            [
                t.hypothesis,
                *(number(v) if t.df == 1 else "" for v in (t.estimate, t.stderr)),
                number(t.f, 4),
                str(t.df),
                p_value(t.p),
            ]
            for t in tests
        ]
        table = Table(["hypothesis", "difference", "std. error", "F", "df", "p"], rows)
        yield Answer({"tests": list(map(asdict, tests))}, table.text())
