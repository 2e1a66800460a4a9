"""The report: one HTML file that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

import jinja2
from matplotlib.axes import Axes

from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.inference.result import Result
from leastwise.output import summary
from leastwise.output.atomic import PathLike
from leastwise.output.meanings import Meanings
from leastwise.output.plots import figures
from leastwise.output.plots.sample import Sample
from leastwise.output.topics import Topic, cautions_on
from leastwise.support.tables import Table
from leastwise.support.wording import Caution, printable, quoted
from leastwise.version import VERSION

_LONG_FORMULA = 160  # characters, beyond which it is folded
_LONG_TABLE = 30
_FIRST_ROWS = 12  # that show of a long table until it is unfolded
_FIRST_SENTENCES = 6


def check_report_name(path: PathLike) -> None:
    if os.path.splitext(path)[1].lower() not in ("", ".html", ".htm"):
        raise LeastwiseError(
            f"A report is a web page, so it cannot be {quoted(os.fspath(path))}. End the name in .html; a browser can "
            "print it to PDF."
        )


@dataclass(frozen=True)
class Section:
    """Its parts appear in this order. One with none is left out."""

    title: str
    sentences: Sequence[str] = ()
    aside: str = ""
    panels: Sequence[figures.Panel] = ()
    tables: Sequence[Table] = ()
    statistics: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()


def page(
    title: str, formula: str, lead: Sequence[str], cautions: Sequence[str], sections: Sequence[Section], command: str
) -> str:
    """`lead` starts with the main finding."""
    template = files("leastwise.output").joinpath("report.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    filled = (
        s for s in sections if s.sentences or s.aside or s.panels or s.statistics or any(t.rows for t in s.tables)
    )
    return environment.from_string(template).render(
        title=printable(title),
        formula=printable(formula),
        is_long=len(formula) > _LONG_FORMULA,
        lead=lead,
        cautions=cautions,
        sections=[(section, _images(section.panels)) for section in filled],
        start_of=_start_of,
        first_sentences=_FIRST_SENTENCES,
        command="\n".join(map(printable, command.splitlines())),
        version=VERSION,
    )


def _start_of(table: Table) -> Table | None:
    return replace(table, rows=table.rows[:_FIRST_ROWS]) if len(table.rows) > _LONG_TABLE else None


def sentences_of(topic: Topic, meanings: Meanings) -> list[str]:
    return meanings.of_answers(topic.answers) if topic.answers else list(topic.sentences)


def report_html(
    fit: Result, rows: Rows, sample: Sample, asked: Sequence[Topic], unasked: Sequence[Topic], command: str
) -> str:
    """What was `asked` comes first, and its first sentence leads the page. What was `unasked` comes last."""
    meanings = Meanings(fit, rows)

    def section(topic: Topic) -> Section:
        notes = [note for note in topic.notes if not isinstance(note, Caution) and note not in fit.notes]
        return Section(topic.title, sentences_of(topic, meanings), "", topic.draw(sample), topic.tables, notes=notes)

    first, lead, findings = list(map(section, asked)), meanings.lead(), meanings.others()
    if first and first[0].sentences and asked[0].name != "diagnose":
        lead, findings = [first[0].sentences[0]], [*lead, *findings]
        first[0] = replace(first[0], sentences=first[0].sentences[1:])
    picture = figures.fit_panels(fit, sample, ())
    drawn = {topic.name for topic, each in zip(asked, first, strict=True) if each.panels}
    if "at" in drawn or (len(picture) == 1 and drawn & {"forecast", "invert"}):  # which show the fit already
        picture = []
    if asked:
        first.append(Section("What the fit shows", findings, meanings.proviso(), picture))
    else:
        first += [
            Section("", panels=picture),
            Section("What else the fit shows" if findings else "", findings, meanings.proviso()),
        ]
    sections = [
        *first,
        Section(
            "Estimates",
            aside=summary.equation(fit),
            tables=[summary.shown_coefficients(fit)],
            statistics=summary.statistics(fit),
        ),
        Section("Notes", summary.other_notes(fit, ())),
        Section("The descent", panels=figures.descent_panels(fit) if fit.descent else []),
        *map(section, unasked),
    ]
    return page(meanings.title(), fit.formula, lead, cautions_on(fit, asked), sections, command)


def _images(panels: Sequence[figures.Panel]) -> list[tuple[str, str]]:
    """Each panel by itself, so that they stack on a phone: its title, and its SVG in base 64."""
    images, titles = [], list[str]()
    for panel in panels:

        def titled(ax: Axes, panel: figures.Panel = panel) -> None:
            panel(ax)
            titles.append(ax.get_title("left"))

        figures.write([titled], svg := io.BytesIO(), "svg", (5.6, 4.3) if len(panels) == 1 else (4.8, 3.7))
        images.append(base64.b64encode(svg.getvalue()).decode())
    return list(zip(titles, images, strict=True))
