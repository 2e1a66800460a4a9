"""Many fits' answers in a workbook, a plot and a page. Python's methods and the command both come here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.data.options import ReadOptions
from leastwise.design.rows import Rows
from leastwise.errors import LeastwiseError
from leastwise.many.counting import cautions_among
from leastwise.many.digest import FITS_SHOWN
from leastwise.many.members import Members, Replies
from leastwise.many.questions import SplitRows
from leastwise.output.answers import answer_frame
from leastwise.output.frames import sheet_rows
from leastwise.output.plots.sample import draw_sample
from leastwise.output.sheets import Sheets, note_sheets
from leastwise.output.topics import Topic
from leastwise.result import Fit
from leastwise.result.request import Question, Request
from leastwise.support.frozen import frozen
from leastwise.support.tables import Table

if TYPE_CHECKING:
    from leastwise.output.plots.style import Panel
    from leastwise.output.report import Section

Answered = dict[str, Replies[Topic]]  # by the keyword that asked


def ask_each(members: Members, request: Request, data: Any, most: int | None) -> Answered:
    """Each question is put by itself, so that a fit's refusal of one does not lose its other answers."""
    for name in ("effect", "first_stages", "backtest"):
        if name in request.asked and not callable(request.asked[name]):
            raise LeastwiseError(f"{name}= is for one fit. Choose one with fits[key].")
    rows = SplitRows(members, data, {}) if request.reads_rows and data is not None else None

    def put(question: Question, member: int, fit: Fit) -> Topic:
        return question(fit, rows and rows.of(member, fit))

    questions = request.questions().items()
    return {name: members.ask(partial(put, question), lambda topic: topic.notes, most) for name, question in questions}


def notes_on(answered: Answered) -> list[str]:
    return list(dict.fromkeys(note for replies in answered.values() for note in replies.notes))


def main_frame(topic: Topic) -> pl.DataFrame:
    return answer_frame(topic.answers[0])


def workbook(answered: Answered, frames: dict[str, pl.DataFrame], notes: Sequence[str]) -> Sheets:
    """The answers of every fit, each row with its key; then `frames`, and the notes."""

    def frame(name: str, topic: Topic) -> pl.DataFrame:
        return pl.DataFrame(dict(topic.sheets[name]), strict=False)

    asked = {name: each.frame(partial(frame, name)) for each in answered.values() for name in _first(each).sheets}
    notes = [*notes, *notes_on(answered)]
    sheets = {name: sheet_rows([each]) for name, each in (asked | frames).items()}
    return {**sheets, **note_sheets(notes, cautions_among(notes))}


def _first(replies: Replies[Topic]) -> Topic:
    return next(iter(replies.answers.values()))


def _shown(replies: Replies[Topic]) -> dict[int, Topic]:
    return dict(islice(replies.answers.items(), FITS_SHOWN))


@frozen
class Showing:
    """The answers of the first fits, for a reader."""

    members: Members
    answered: Answered
    data: Any  # which can be read again
    seed: int

    @cached_property
    def _rows(self) -> SplitRows:
        wanted = {member for replies in self.answered.values() for member in _shown(replies)}
        return SplitRows(self.members, self.data, {}, only=wanted if self.members.labels else set())

    def _fit(self, member: int) -> Fit:
        group, grouped = self.members.locate(member)
        fit = grouped.member(group)
        assert isinstance(fit, Fit)
        return fit

    def _rows_of(self, member: int) -> Rows:
        return self._rows.of(member, self._fit(member))

    def _caption(self, shown: dict[int, Topic]) -> str:
        return f"The first {len(shown)} of {len(self.members):,} fits" if len(self.members) > FITS_SHOWN else ""

    def panels(self, name: str) -> list["Panel"]:
        """The first picture of each fit's answer."""
        from leastwise.many.plots import group_panels

        shown, panels = _shown(self.answered[name]), list["Panel"]()
        if name == "forecast" and _is_drawn(self._fit(next(iter(shown)))):
            chosen = [(*self.members.locate(member), self._fit(member)) for member in shown]
            frames, options = {member: main_frame(topic) for member, topic in shown.items()}, ReadOptions()
            return group_panels(self.members, chosen, self._caption(shown), self.data, options, self.seed, frames)
        for member, topic in shown.items():
            sample = draw_sample(self._fit(member).estimate, self._rows_of(member), self.seed)
            panels += [partial(_titled, draw, self.members.title(member)) for draw in topic.draw(sample)[:1]]
        return panels

    def sections(self) -> list["Section"]:
        return [self._section(name, replies) for name, replies in self.answered.items()]

    def _section(self, name: str, replies: Replies[Topic]) -> "Section":
        from leastwise.output.meanings import Meanings
        from leastwise.output.report import Section, sentences_of

        shown, sentences, tables = _shown(replies), [], dict[tuple[str, ...], Table]()
        for member, topic in shown.items():
            title = self.members.title(member)
            own = sentences_of(topic, Meanings(self._fit(member), self._rows_of(member)))
            sentences += [f"For {title}: {sentence}" for sentence in (own[:1] if topic.answers else own)]
            for table in topic.tables:
                rows = [[f"{title}: {label}", *cells] for label, *cells in table.rows]
                tables.setdefault(tuple(table.header), replace(table, rows=[])).rows.extend(rows)
        notes = [note for note in replies.notes if note not in cautions_among(replies.notes)]
        caption = self._caption(shown)
        aside = f"{caption}. A workbook has them all." if caption else ""
        return Section(_first(replies).title, sentences, aside, self.panels(name), list(tables.values()), notes=notes)


def _is_drawn(fit: Fit) -> bool:
    from leastwise.design.time.axis import time_variable

    return time_variable(fit.estimate.design) is not None


def _titled(draw: Callable[[Any], None], title: str, ax: Any) -> None:
    from leastwise.output.plots import style

    draw(ax)
    style.as_typed(ax.set_title(style.shortened(title, 44), loc="left", fontsize=11, pad=18))
