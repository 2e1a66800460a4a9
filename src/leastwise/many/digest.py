"""A few lines on many fits: how the estimates vary, the first fits, and where something is undefined."""

import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from leastwise.design.design import Design
from leastwise.many.estimates import Estimates
from leastwise.many.family import Family
from leastwise.many.levels import count_rebased, stand_in_baselines
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.summary import shown_coefficients
from leastwise.prediction.points import Point
from leastwise.result import Fit
from leastwise.support.arrays import Mask
from leastwise.support.tables import NO_MATHS, Table
from leastwise.support.wording import bullets, counted, listed, number, percent, printable

if TYPE_CHECKING:
    from leastwise.many.labels import Labels
    from leastwise.output.plots.figures import Panel

RESPONSES_SHOWN = 4

_FITS_SHOWN = 12
_TERMS_ACROSS = 4
_TERMS_DOWN = 20
_FITS_NAMED = 3


@dataclass(frozen=True)
class Digest:
    heading: list[str]
    tables: list[Table]
    notes: list[str]

    def text(self) -> str:
        sections = ["\n".join(self.heading), *(table.text() for table in self.tables), bullets("Notes", self.notes)]
        return "\n\n".join(filter(None, sections))

    def html(self) -> str:
        heading, notes = ("<br>".join(map(html.escape, lines)) for lines in (self.heading, self.notes))
        return f'<div class="{NO_MATHS}"><p>{heading}</p>{"".join(t.html() for t in self.tables)}<p>{notes}</p></div>'

    def write_page(self, panels: Sequence["Panel"], command: str, path: PathLike, inputs: tuple[str, ...]) -> None:
        from leastwise.output.report import Section, check_report_name, page

        check_report_name(path)
        sections = [Section("", panels=panels), Section("Estimates", tables=self.tables), Section("Notes", self.notes)]
        with replacing(path, inputs) as file:
            file.write(page(self.heading[0], self.heading[1:], (), sections, command).encode())


def heading(designs: Sequence[Design], extent: str) -> list[str]:
    spec = designs[0].spec
    responses = [design.response for design in designs]
    model = f"{listed(responses)}, each ~{spec.formula.text.partition('~')[2]}" if designs[1:] else spec.formula.text
    settings = [f"weights {spec.weights}"] * bool(spec.weights)
    settings += [f"{spec.errors.kind.upper()} errors"] * (spec.errors.kind != "classical" and not spec.errors.clusters)
    settings += [f"errors clustered by {listed(spec.errors.clusters)}"] * bool(spec.errors.clusters)
    return [printable(model), printable("; ".join([extent, *settings]))]


def spread_table(design: Design, estimates: Estimates) -> Table:
    """Each term's estimates, over the fits that have one."""
    rows = []
    for name, values in islice(zip(design.names, estimates.coef, strict=True), _TERMS_DOWN):
        defined = values[~np.isnan(values)]
        quantiles = np.quantile(defined, np.linspace(0, 1, 5)) if len(defined) else np.full(5, np.nan)
        rows.append([name, f"{len(defined):,}", *map(number, quantiles)])
    header = ["term", "fits", "least", "lower quartile", "median", "upper quartile", "greatest"]
    return _with_remainder(header, rows, len(design.names))


def for_response(table: Table, design: Design) -> Table:
    return replace(table, header=[f"term for {design.response}", *table.header[1:]])


def fits_table(title: str, names: Sequence[str], shown: Sequence[tuple[str, Estimates, int]], total: int) -> Table:
    """A row for each fit, which has a name and a place among its estimates."""
    across = names[:_TERMS_ACROSS]

    def row(name: str, estimates: Estimates, index: int) -> list[str]:
        pairs = zip(estimates.coef[: len(across), index], estimates.stderr[:, index], strict=False)
        cells = (number(coef) + ("" if np.isnan(stderr) else f" ({number(stderr, 3)})") for coef, stderr in pairs)
        return [name, f"{estimates.n[index]:,}", *cells, number(estimates.r2[index], 3)]

    return _with_remainder([title, "rows", *across, "R²"], [row(*fit) for fit in shown], total)


def _with_remainder(header: list[str], rows: list[list[str]], total: int) -> Table:
    return Table(header, rows + [[f"and {total - len(rows):,} more", *[""] * (len(header) - 1)]] * (total > len(rows)))


def undefined_notes(estimates: Estimates, noun: str, name: Callable[[int], str], has_fit: Mask) -> Iterator[str]:
    """Counts the groups or windows where something is undefined, and names the first of them."""
    is_estimated = ~np.isnan(estimates.coef)
    lacks_errors = (np.isnan(estimates.stderr) & is_estimated).any(axis=0) & ~np.isnan(estimates.stderr).all()
    findings = {
        "there is no fit, for want of usable rows": estimates.n == 0,
        "there is no fit, since the method refuses the rows": ~has_fit & (estimates.n > 0),
        "some estimates are undefined: the rows are too few, lack a level, or make a column constant or dependent": (
            has_fit & estimates.is_incomplete
        ),
        "some standard errors are undefined, for want of spare rows or clusters": (
            lacks_errors | (has_fit & (estimates.df_resid == 0))
        ),
    }
    for finding, applies in findings.items():
        if count := int(applies.sum()):
            named = "; ".join(name(int(k)) for k in np.flatnonzero(applies)[:_FITS_NAMED]) + "; ..." * (
                count > _FITS_NAMED
            )
            yield f"In {count:,} of {counted(len(applies), noun)} ({named}), {finding}."


def baseline_note(count: int, noun: str) -> list[str]:
    note = f"In {counted(count, noun)} a category's baseline has no rows, so the first level present takes its place."
    return [note] * bool(count)


def for_each_response(designs: Sequence[Design], notes: Sequence[list[str]]) -> list[str]:
    """A note that every response shares is given once."""
    shared = [note for note in notes[0] if all(note in others for others in notes[1:])]
    own = ((design.response, note) for design, each in zip(designs, notes, strict=True) for note in each)
    return shared + [f"{printable(response)}: {note}" for response, note in own if note not in shared]


def group_notes(labels: "Labels | None", families: Sequence[Family]) -> list[str]:
    def of(family: Family) -> list[str]:
        if labels is None:
            return list(getattr(family.member(0), "notes", ()))
        notes = list(undefined_notes(family.estimates, "group", labels.title, family.has_fit))
        baselines = stand_in_baselines(family.design, family.presence())
        return notes + baseline_note(count_rebased(baselines), "group")

    return for_each_response([family.design for family in families], list(map(of, families)))


def groups_digest(
    labels: "Labels | None",
    families: Sequence[Family],
    notes: list[str],
    points: Callable[[Family, Fit], list[Point]] | None,
) -> Digest:
    design, count = families[0].design, len(families[0].estimates.n)
    extent = counted(int(families[0].estimates.n.sum()), "row")
    extent += f" in {counted(count, 'group')}, by {listed(design.spec.by)}" if labels else ""

    def name(group: int, family: Family) -> str:
        return ", ".join([*(labels.levels(group) if labels else ()), *[family.design.response] * len(families[1:2])])

    shown = list(islice(((group, family) for group in range(count) for family in families), _FITS_SHOWN))
    title = ", ".join([*design.spec.by, *["response"] * len(families[1:2])])
    rows = [(name(group, family), family.estimates, group) for group, family in shown]
    tables = [fits_table(title, design.names, rows, count * len(families))]
    if not labels or count > _FITS_SHOWN // len(families) or len(design.names) > _TERMS_ACROSS:
        for family in families[:RESPONSES_SHOWN]:
            table = spread_table(family.design, family.estimates) if labels else shown_coefficients(family.example)
            tables.append(for_response(table, family.design))
    if points:
        share, fits = (
            percent(design.spec.level),
            ((name(*member), member[1], member[1].member(member[0])) for member in shown),
        )
        cells = [
            [f"{name}: {point.label}", *map(number, (point.estimate, point.low, point.high))]
            for name, family, fit in fits
            if isinstance(fit, Fit)
            for point in points(family, fit)
        ]
        tables.append(Table(["prediction for", "estimate", f"{share} low", f"{share} high"], cells))
    return Digest(heading([family.design for family in families], extent), tables, notes)
