"""Many fits as plain values, ready for JSON."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.data.levels import level_of
from leastwise.many.estimates import Estimates
from leastwise.many.family import Family
from leastwise.output.record import with_nulls
from leastwise.prediction.points import Point
from leastwise.result import Fit
from leastwise.support import progress

if TYPE_CHECKING:
    from leastwise.many.labels import Labels

_TERM_KEYS = ("estimate", "stderr", "t", "p", "low", "high")


def plain_cell(value: Any) -> Any:
    return value if isinstance(value, str | int | float) else level_of(value)


def fit_records(
    labels: "Labels | None", families: Sequence[Family], points: Callable[[Family, Fit], list[Point]]
) -> Iterator[dict[str, Any]]:
    for group in range(count := len(families[0].estimates.n)):
        progress.report("Describing groups", group, count)
        by = {"by": dict(zip(labels.columns, map(plain_cell, labels.values(group)), strict=True))} if labels else {}
        for family in families:
            key, fit = by | ({"response": family.design.response} if families[1:] else {}), family.member(group)
            yield key | (_failure(family, group, fit) if isinstance(fit, str) else fit.to_dict(points(family, fit)))


def _failure(family: Family, group: int, reason: str) -> dict[str, Any]:
    terms = [{"name": name, **dict.fromkeys(_TERM_KEYS)} for name in family.design.names]
    return {
        "formula": family.design.formula.text,
        "terms": terms,
        "n": int(family.estimates.n[group]),
        "notes": [reason],
    }


def term_records(estimates: Estimates, names: Sequence[str], level: float) -> Iterator[list[dict[str, Any]]]:
    """The `terms` of each fit."""
    columns = estimates.term_columns(level)
    for fit in np.stack(list(columns.values())).T:
        terms = zip(names, fit.tolist(), strict=True)
        yield with_nulls([{"name": name, **dict(zip(columns, numbers, strict=True))} for name, numbers in terms])


def plain_row(row: Mapping[str, Any]) -> dict[str, Any]:
    return with_nulls({name: plain_cell(value) for name, value in row.items()})
