"""A few lines on many fits: how the estimates vary, the first fits, and where something is undefined."""

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.design.design import Design
from leastwise.many.counting import FITS_NAMED, cautions_among, in_some, prefixed
from leastwise.many.estimates import Estimates
from leastwise.many.group_fits import GroupFits
from leastwise.many.levels import count_rebased, stand_in_baselines
from leastwise.many.members import Members, Replies
from leastwise.output.atomic import PathLike, replacing
from leastwise.output.summary import shown_coefficients
from leastwise.prediction.points import Point
from leastwise.support.arrays import Mask
from leastwise.support.frozen import frozen
from leastwise.support.tables import NO_MATHS, Table
from leastwise.support.wording import Caution, bullets, counted, listed, number, percent, printable

if TYPE_CHECKING:
    from leastwise.many.labels import Labels
    from leastwise.output.plots.figures import Panel
    from leastwise.output.report import Section

RESPONSES_SHOWN = 4

FITS_SHOWN = 12
_TERMS_ACROSS = 4
_TERMS_DOWN = 20


@frozen
class Digest:
    heading: list[str]
    tables: list[Table]
    notes: list[str]  # with the cautions

    @property
    def other_notes(self) -> list[str]:
        return [note for note in self.notes if not isinstance(note, Caution)]

    def text(self, more: Sequence[str] = ()) -> str:
        sections = [
            bullets("Caution", cautions_among(self.notes)),
            "\n".join(self.heading),
            *(table.text() for table in self.tables),
            *more,
            bullets("Notes", self.other_notes),
        ]
        return "\n\n".join(filter(None, sections))

    def html(self) -> str:
        heading, notes = ("<br>".join(map(html.escape, lines)) for lines in (self.heading, self.other_notes))
        cautions = "".join(f"<p><strong>{html.escape(note)}</strong></p>" for note in cautions_among(self.notes))
        tables = "".join(table.html() for table in self.tables)
        return f'<div class="{NO_MATHS}">{cautions}<p>{heading}</p>{tables}<p>{notes}</p></div>'

    def write_page(
        self,
        title: str,
        asked: Sequence["Section"],
        panels: Sequence["Panel"],
        command: str,
        path: PathLike,
        inputs: tuple[str, ...],
    ) -> None:
        from leastwise.output.report import Section, check_report_name, page

        check_report_name(path)
        sections = [
            *asked,
            Section("The fits" if asked else "", panels=panels),
            Section("Estimates", tables=self.tables),
            Section("Notes", self.other_notes),
        ]
        with replacing(path, inputs) as file:
            formula, *lead = self.heading
            file.write(page(title, formula, lead, cautions_among(self.notes), sections, command).encode())


def heading(designs: Sequence[Design], extent: str, settings: Mapping[str, Any]) -> list[str]:
    """`settings` are the estimator's."""
    spec = designs[0].spec
    model, parts = spec.formula.text, [extent]
    if len(designs) > 1:
        model = f"{listed([design.response for design in designs])}, each ~{model.partition('~')[2]}"
    if spec.formula.instrumented:
        parts.append("two-stage least squares")
    if settings:
        parts.append(", ".join(f"{name.replace('_', ' ')} {value}" for name, value in settings.items()))
    if spec.weights:
        parts.append(f"weights {spec.weights}")
    if spec.errors.clusters:
        parts.append(f"errors clustered by {listed(spec.errors.clusters)}")
    elif spec.errors.kind == "driscoll-kraay":
        parts.append("Driscoll–Kraay errors")
    elif spec.errors.kind != "classical":
        parts.append(f"{spec.errors.kind.upper()} errors")
    return [printable(model), printable("; ".join(parts))]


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
    is_validated = all(estimates.cv_rmse is not None for _, estimates, _ in shown)

    def row(name: str, estimates: Estimates, index: int) -> list[str]:
        pairs = zip(estimates.coef[: len(across), index], estimates.stderr[:, index], strict=False)
        cells = (number(coef) + ("" if np.isnan(stderr) else f" ({number(stderr, 3)})") for coef, stderr in pairs)
        held_out = [] if estimates.cv_rmse is None else [number(estimates.cv_rmse[index])]
        drawn = [] if estimates.p_bootstrap is None else estimates.p_bootstrap[: len(across), index].tolist()
        figures = [number(estimates.r2[index], 3), *held_out, *(number(p, 3) for p in drawn)]
        return [name, f"{estimates.n[index]:,}", *cells, *figures]

    header = [title, "rows", *across, "R²"]
    if is_validated:
        header.append("held-out RMSE")
    if any(estimates.p_bootstrap is not None for _, estimates, _ in shown):
        header += [f"bootstrap p of {name}" for name in across]
    return _with_remainder(header, [row(*fit) for fit in shown], total)


def _with_remainder(header: list[str], rows: list[list[str]], total: int) -> Table:
    if total > len(rows):
        rows = [*rows, [f"and {total - len(rows):,} more", *[""] * (len(header) - 1)]]
    return Table(header, rows)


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
            names = [name(int(k)) for k in np.flatnonzero(applies)[:FITS_NAMED]]
            yield f"{in_some(count, len(applies), noun, names)}, {finding}."


def baseline_note(count: int, noun: str) -> list[str]:
    note = f"In {counted(count, noun)} a category's baseline has no rows, so the first level present takes its place."
    return [note] if count else []


def for_each_response(designs: Sequence[Design], notes: Sequence[list[str]]) -> list[str]:
    """A note that every response shares is given once."""
    shared = [note for note in notes[0] if all(note in others for others in notes[1:])]
    own = ((design.response, note) for design, each in zip(designs, notes, strict=True) for note in each)
    return shared + [prefixed(printable(response), note) for response, note in own if note not in shared]


def group_notes(labels: "Labels | None", responses: Sequence[GroupFits]) -> list[str]:
    def of(grouped: GroupFits) -> list[str]:
        if labels is None:
            return list(grouped.example._notes)
        notes = list(grouped.cautions.sentences(len(labels), "group", labels.title))
        notes += list(undefined_notes(grouped.estimates, "group", labels.title, grouped.has_fit))
        baselines = stand_in_baselines(grouped.design, grouped.presence())
        return notes + baseline_note(count_rebased(baselines), "group")

    return for_each_response([grouped.design for grouped in responses], list(map(of, responses)))


def groups_digest(members: Members, notes: list[str], points: Sequence[Replies[Point]]) -> Digest:
    labels, responses = members.labels, members.responses
    design, count = responses[0].design, len(responses[0].estimates.n)
    extent = counted(int(responses[0].estimates.n.sum()), "row")
    extent += f" in {counted(count, 'group')}, by {listed(design.spec.by)}" if labels else ""

    def name(group: int, grouped: GroupFits) -> str:
        parts = labels.levels(group) if labels else []
        return ", ".join([*parts, grouped.design.response] if len(responses) > 1 else parts)

    shown = map(members.locate, range(min(len(members), FITS_SHOWN)))
    title = ", ".join([*design.spec.by, "response"] if len(responses) > 1 else design.spec.by)
    rows = [(name(group, grouped), grouped.estimates, group) for group, grouped in shown]
    tables = [fits_table(title, design.names, rows, count * len(responses))]
    if not labels or count > FITS_SHOWN // len(responses) or len(design.names) > _TERMS_ACROSS:
        for grouped in responses[:RESPONSES_SHOWN]:
            table = spread_table(grouped.design, grouped.estimates) if labels else shown_coefficients(grouped.example)
            tables.append(for_response(table, grouped.design))
    if points:
        share, cells = percent(design.spec.level), []
        for member in sorted({member for each in points for member in each.answers}):
            for point in (each.answers[member] for each in points if member in each.answers):
                label = f"{name(*members.locate(member))}: {point.label}"
                cells.append([label, *map(number, (point.estimate, point.low, point.high))])
        tables.append(Table(["prediction for", "estimate", f"{share} low", f"{share} high"], cells))
    return Digest(heading([grouped.design for grouped in responses], extent, responses[0].settings), tables, notes)
