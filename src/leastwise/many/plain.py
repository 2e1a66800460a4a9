"""Many fits as plain values, ready for JSON."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.data.levels import level_of
from leastwise.many.counting import cautions_among
from leastwise.many.estimates import Estimates
from leastwise.many.group_fits import GroupFits
from leastwise.many.members import Members, Replies
from leastwise.output.record import with_nulls
from leastwise.prediction.points import Point
from leastwise.support import progress

_TERM_KEYS = ("estimate", "stderr", "t", "p", "low", "high", "df")


def plain_cell(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else level_of(value)


def key_record(members: Members, member: int) -> dict[str, Any]:
    (group, grouped), record = members.locate(member), dict[str, Any]()
    if labels := members.labels:
        record["by"] = dict(zip(labels.columns, map(plain_cell, labels.values(group)), strict=True))
    if len(members.responses) > 1:
        record["response"] = grouped.design.response
    return record


def fit_records(members: Members, points: Sequence[Replies[Point]]) -> Iterator[dict[str, Any]]:
    for member in range(len(members)):
        progress.report("Describing groups", member, len(members))
        group, grouped = members.locate(member)
        fit, own = grouped.member(group), [each.answers[member] for each in points if member in each.answers]
        yield key_record(members, member) | (
            _failure(grouped, group, fit) if isinstance(fit, str) else fit.to_dict(own)
        )


def _failure(grouped: GroupFits, group: int, reason: str) -> dict[str, Any]:
    terms = [{"name": name, **dict.fromkeys(_TERM_KEYS)} for name in grouped.design.names]
    return {
        "formula": grouped.design.formula.text,
        "terms": terms,
        "n": int(grouped.estimates.n[group]),
        "notes": [reason],
        "cautions": [],
    }


def notes_record(settings: Mapping[str, Any], notes: Sequence[str]) -> dict[str, Any]:
    return {
        "method": settings.get("method", "exact"),
        "notes": list(map(str, notes)),
        "cautions": list(map(str, cautions_among(notes))),
    }


def term_records(estimates: Estimates, names: Sequence[str], level: float) -> Iterator[list[dict[str, Any]]]:
    """The `terms` of each fit."""
    columns = estimates.term_columns(level)
    for fit in np.stack(list(columns.values())).T:
        terms = zip(names, fit.tolist(), strict=True)
        yield with_nulls([{"name": name, **dict(zip(columns, numbers, strict=True))} for name, numbers in terms])


def plain_row(row: Mapping[str, Any]) -> dict[str, Any]:
    return with_nulls({name: plain_cell(value) for name, value in row.items()})
