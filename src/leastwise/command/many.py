"""The commands with groups, windows or several responses."""

import json
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import Any, cast

import leastwise as lw
from leastwise.command.answers import (
    Question,
    Section,
    files_read,
    questions,
    rows_asked_about,
    section_frame,
    spelling,
)
from leastwise.command.arguments import QUESTIONS
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.data.source import Source
from leastwise.errors import LeastwiseError
from leastwise.many.counting import cautions_among
from leastwise.many.digest import FITS_SHOWN, Digest
from leastwise.many.frames import write_table
from leastwise.many.plain import key_record
from leastwise.many.questions import Members, Replies, SplitRows, scores
from leastwise.output.record import with_nulls
from leastwise.support.tables import Table
from leastwise.support.wording import number

_MOST_SIDE_BY_SIDE = 50
_FOR_ONE_FIT = "is for one fit. Choose one response, and one group or period with --where"


def fit_many(given: Namespace, data: Source, keywords: dict[str, Any], command: str) -> None:
    _refuse(given, ["effect"], _FOR_ONE_FIT)
    with long_work():
        text = (_fits if given.window is None else _windows)(given, data, keywords, command)
    print(text)


def show_many(given: Namespace, fits: "lw.Fits") -> None:
    _refuse(given, ["sql", "excel", "effect"], "is for one fit, and this file holds many. In Python, use fits[key]")
    with long_work():
        text = _shown(given, fits, None)
    print(text)


def score_many(given: Namespace, fits: "lw.Fits", options: ReadOptions) -> None:
    with long_work():
        found = scores(members := fits._members, given.data, options)
    if given.json:
        records = [key_record(members, member) | with_nulls(score) for member, score in found.answers.items()]
        notes = {"notes": found.notes, "cautions": cautions_among(found.notes)}
        print(json.dumps({"groups" if fits.by else "responses": records} | notes))
        return
    rows = [
        [members.title(member), f"{score['n']:,}", *(number(score[name]) for name in ("rmse", "mae", "r2"))]
        for member, score in found.answers.items()
    ]
    print(Digest([], [Table(["fit", "rows", "RMSE", "MAE", "R²"], rows)], found.notes).text())


def _shown(given: Namespace, fits: "lw.Fits", data: Source | None) -> str:
    """There is no `data` for a saved model, whose --output is the table asked for."""
    writes_answers = data is None and given.output
    replies = _replies(given, fits._members, data, None if given.json or writes_answers else FITS_SHOWN)
    notes = list(dict.fromkeys(note for each in replies for note in each.notes))
    if writes_answers:
        write_table(replies[-1].frame(section_frame), given.output, files_read(given, data), [*fits.notes, *notes])
    if given.json:
        record = fits.to_dict(given.at, **spelling(given))
        groups = record["groups" if fits.by else "responses"]
        for member, section in (answer for each in replies for answer in each.answers.items()):
            groups[member] |= with_nulls(section.record)
            groups[member]["notes"] += section.notes
        record["notes"] += notes
        record["cautions"] += cautions_among(notes)
        return json.dumps(record)
    texts = [
        f"For {fits._members.title(member)}\n{section.text}"
        for each in replies
        for member, section in islice(each.answers.items(), FITS_SHOWN)
    ]
    if texts and len(fits) > FITS_SHOWN:
        notes.append(f"These are the answers of the first {FITS_SHOWN} fits. --json gives them all.")
    return fits._digest(given.at, spelling(given), notes).text(texts)


def _replies(given: Namespace, members: Members, data: Source | None, most: int | None) -> list[Replies[Section]]:
    """Each question is put by itself, so that a fit's refusal of one does not lose its other answers."""
    asked, diagnoses = questions(given), data and given.diagnose
    if diagnoses:
        asked.append(_diagnosis)
    rows = (
        SplitRows(members, rows_asked_about(given, data), {}) if given.slopes or given.backtest or diagnoses else None
    )

    def put(question: Question, member: int, fit: "lw.Fit") -> Section:
        return question(fit, rows and rows.of(member, fit))

    return [members.ask(partial(put, question), lambda section: section.notes, most) for question in asked]


def _diagnosis(fit: "lw.Fit", rows: Any) -> Section:
    diagnosis = fit.diagnose(rows)
    record = fit.to_dict((), diagnosis)
    return Section({key: record[key] for key in ("diagnostics", "anova")}, diagnosis.text())


def _refuse(given: Namespace, options: Iterable[str], reason: str) -> None:
    for name in options:
        if getattr(given, name):
            raise LeastwiseError(f"--{name} {reason}.")


def _fits(given: Namespace, data: Source, keywords: dict[str, Any], command: str) -> str:
    if given.by:
        fits = lw.fit_by(given.formula, data, given.by, **keywords)
    else:
        fits = cast(lw.Fits, lw.fit(given.formula, data, **keywords))
    if len(fits) > _MOST_SIDE_BY_SIDE:
        _refuse(given, ["table"], f"sets up to {_MOST_SIDE_BY_SIDE} fits side by side, not {len(fits):,}. Use --output")
    text = _shown(given, fits, data)  # first, since a question may be refused
    if given.save:
        fits.save(given.save)
    if given.output:
        fits.save_table(given.output)
    if given.table:
        titles = [", ".join(map(str, key if isinstance(key, tuple) else [key])) for key in fits]
        lw.table(fits, titles=titles, stars=given.stars).save(given.table)
    if given.plot:
        fits.save_plot(data, given.plot, seed=given.seed or 0)
    if given.report:
        fits.report(data, given.report, seed=given.seed or 0, command=command)
    return text


def _windows(given: Namespace, data: Source, keywords: dict[str, Any], command: str) -> str:
    _refuse(
        given,
        ["save", "table", "diagnose", *QUESTIONS],
        "cannot be used with --window. --output writes each window's estimates",
    )
    windows = lw.fit_windows(
        given.formula, data, given.window, by=given.by, expanding=given.expanding, min_rows=given.min_rows, **keywords
    )
    if given.output:
        windows.save_table(given.output)
    if given.plot:
        windows.save_plot(given.plot)
    if given.report:
        windows.report(given.report, command=command)
    return json.dumps(windows.to_dict()) if given.json else windows.summary()
