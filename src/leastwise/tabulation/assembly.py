"""`lw.table`: checks what was asked for, and puts the table's parts together."""

import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.inference.bootstrap import p_text
from leastwise.output.side_by_side import Cell, Figure, Interval, Row, SideBySide
from leastwise.result import Fit
from leastwise.support.checks import check_level
from leastwise.support.wording import counted, quoted
from leastwise.tabulation.effects import effect_names, effect_rows, unseen_effects
from leastwise.tabulation.estimands import Entry
from leastwise.tabulation.names import Labels, as_text, several
from leastwise.tabulation.notes import cautions, column_names, comparisons, legend
from leastwise.tabulation.response_mean import data_of_each
from leastwise.tabulation.rounding import Rounding
from leastwise.tabulation.statistics import Statistics, check_statistics, cluster_parts
from leastwise.tabulation.terms import Terms

_STAR_LEVELS = (0.05, 0.01, 0.001)


def table(
    fits: Fit | Iterable[Fit] | Mapping[Any, Fit],
    *,
    titles: Sequence[str] | None = None,
    headings: Sequence[str | None] | None = None,
    keep: str | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    digits: int | None = None,
    decimals: int | None = None,
    stars: bool | Sequence[float] = False,
    intervals: bool | float = False,
    statistics: str | Sequence[str] | None = None,
    rows: Mapping[str, Sequence[Any]] | None = None,
    notes: str | Sequence[str] = (),
    data: Any = None,
) -> SideBySide:
    """Set fits side by side: estimates over standard errors, then effects and statistics, with cautions below.

    `titles`, or the keys of a dict of fits, head the columns. `headings` has one for each column, to go above, and
    neighbours with the same one share it. `keep` chooses terms and their order, and `drop` leaves some out; each takes
    columns' names or whole terms. `rename` maps a column, a response, an effect or a cluster to its label.

    Figures have `digits` significant digits (4), or else `decimals` places. `stars` marks p below 0.05, 0.01 and
    0.001, or below the levels given. `intervals` replaces the errors, at the first fit's level or at the one given.

    `statistics` chooses those rows, such as ["n", "r2", "mean", "first_stage_f"]. For "mean", a fit that does not keep
    it needs `data`, or a list with each fit's. `rows` and `notes` add your own. Any label may be a `Latex`.
    """
    if not isinstance(data, list | None):
        data = data_of_each(fits, data)
    if isinstance(fits, Mapping):
        fits, titles = list(fits.values()), titles or list(map(as_text, fits))
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise LeastwiseError("A table needs one fit or more, and nothing else. Write lw.table([first, second]).")
    count, rounded = len(fits), Rounding(digits, decimals)
    titles = [f"({k})" for k in range(1, count + 1)] if titles is None else several(_for_each(titles, count, "title"))
    above = [""] * count if headings is None else several(_for_each(headings, count, "heading"))
    datasets = _for_each(data, count, "data set") if isinstance(data, list) else [data] * count
    own_rows, bounds, level = _own_rows(rows, count, rounded), _star_levels(stars), _level(intervals, fits)

    terms = Terms(fits, level)
    dropped = set(terms.named(several(drop or ())))
    shown = [row for row in (terms.rows if keep is None else terms.named(several(keep))) if row not in dropped]
    effects = unseen_effects(terms, shown)
    labels = Labels(rename or {}, terms.names | effect_names(effects) | set(_other_names(fits)))
    estimates = []
    for row in shown:
        cells = [_cells(fit, column.get(row), rounded, bounds) for fit, column in zip(fits, terms.columns, strict=True)]
        for part in ("estimate", "interval" if level else "std. error", "bootstrap p"):
            estimates.append(Row(terms.label(row, labels), part, [each.get(part, "") for each in cells]))
    facts = _statistics(Statistics(fits, datasets, labels, rounded), statistics)
    sections = [
        [Row("Response", "", [labels(fit.estimate.design.response) for fit in fits])],
        [row for row in estimates if any(row.cells)],
        [*effect_rows(effects, count, labels), *own_rows, *(row for each in facts.values() for row in each)],
    ]
    names = column_names(titles, above)
    below = [
        *legend(fits, level, bounds),
        *several(notes or ()),
        *comparisons(fits, names, terms, facts),
        *cautions(fits, names),
    ]
    inputs = tuple(path for fit in fits for path in fit._inputs)
    return SideBySide(titles, list(filter(None, sections)), below, inputs, tuple(above))


def _for_each(given: Any, count: int, noun: str, place: str = "") -> list[Any]:
    if isinstance(given, Mapping | set):
        raise LeastwiseError(f"The {noun}s{place} must be a list, with one {noun} for each fit.")
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if len(values) != count:
        raise LeastwiseError(
            f"The table has {counted(count, 'fit')} but {counted(len(values), noun)}{place}. Give one {noun} for each."
        )
    return values


def _star_levels(stars: bool | Sequence[float]) -> list[float]:
    if isinstance(stars, Iterable):
        return sorted(map(check_level, stars), reverse=True)
    return list(_STAR_LEVELS) if stars else []


def _level(intervals: bool | float, fits: Sequence[Fit]) -> float | None:
    if intervals is True:
        return fits[0].level
    return None if intervals is False else check_level(intervals)


def _other_names(fits: Sequence[Fit]) -> Iterator[str]:
    for design in (fit.estimate.design for fit in fits):
        yield from filter(None, [design.response, design.spec.weights])
        yield from map("^".join, cluster_parts(design.spec))


def _cells(fit: Fit, coefficient: Entry | None, rounded: Rounding, bounds: Sequence[float]) -> dict[str, Cell]:
    if coefficient is None:
        return {}
    if isinstance(found := coefficient.numbers, str):
        return {"estimate": found}
    cells: dict[str, Cell] = {"std. error": rounded(found["stderr"])}
    low, high = rounded(found["low"]), rounded(found["high"])
    if isinstance(low, Figure) and isinstance(high, Figure):
        cells["interval"] = Interval(low, high)
    p, spec = found.get("p_bootstrap", found["p"]), fit.estimate.design.spec
    if "p_bootstrap" in found and spec.bootstrap and not math.isnan(p):
        cells["bootstrap p"] = Figure(p, p_text(p, spec))
        p = p or math.nextafter(1 / spec.bootstrap, 0)  # no draw was as extreme, which says only this much
    return cells | {"estimate": rounded(found["estimate"], "*" * sum(p < bound for bound in bounds))}


def _statistics(source: Statistics, chosen: str | Sequence[str] | None) -> dict[str, list[Row]]:
    found = {}
    for name in source.usual() if chosen is None else check_statistics(several(chosen)):
        if rows := source.rows(name):
            found[name] = rows
        elif chosen is not None:
            raise LeastwiseError(f"None of these fits has the statistic {quoted(name)}. Leave it out.")
    return found


def _own_rows(rows: Mapping[str, Sequence[Any]] | None, count: int, rounded: Rounding) -> list[Row]:
    if not isinstance(rows, Mapping | None):
        raise LeastwiseError('rows is a dict with a value for each fit, such as {"Controls": ["no", "yes"]}.')
    found = []
    for name, given in (rows or {}).items():
        values = _for_each(given, count, "value", f" in the row {quoted(name)}")
        found.append(Row(as_text(name), "", [_own_cell(value, rounded) for value in values]))
    return found


def _own_cell(value: Any, rounded: Rounding) -> Cell:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return Figure(int(value), str(value))
    if isinstance(value, numbers.Real) and not math.isinf(value):
        return rounded(float(value))
    return as_text(value)
