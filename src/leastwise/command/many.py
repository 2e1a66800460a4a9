"""The commands with groups, windows or several responses."""

import json
from argparse import Namespace
from collections.abc import Iterable
from itertools import islice
from typing import Any, cast

import leastwise as lw
from leastwise.command.answers import TABLES, request_of, rows_asked_about, spelling, warn_if_no_room
from leastwise.command.arguments import QUESTIONS
from leastwise.command.tables import paper_table
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.data.source import Source
from leastwise.errors import LeastwiseError
from leastwise.many.counting import cautions_among
from leastwise.many.digest import FITS_SHOWN, Digest
from leastwise.many.documents import Answered, ask_each, main_frame, notes_on
from leastwise.many.plain import key_record
from leastwise.many.questions import scores
from leastwise.output.frames import is_workbook, write_frames
from leastwise.output.record import with_nulls
from leastwise.support.tables import Table
from leastwise.support.wording import number

_MOST_SIDE_BY_SIDE = 50
_FOR_ONE_FIT = "is for one fit. Choose one response, and one group or period with --where"


def fit_many(given: Namespace, data: Source, keywords: dict[str, Any], command: str) -> None:
    _refuse(given, ["effect"], _FOR_ONE_FIT)
    with long_work():
        text = (_fits if given.window is None else _windows)(given, data, keywords, command)
    print(text, flush=True)
    warn_if_no_room(given, request_of(given).questions())


def show_many(given: Namespace, fits: "lw.Fits") -> None:
    _refuse(given, ["sql", "excel", "effect"], "is for one fit, and this file holds many. In Python, use fits[key]")
    with long_work():
        request, data = request_of(given), rows_asked_about(given)
        answered = ask_each(fits._members, request, data, None if given.json or given.output else FITS_SHOWN)
        inputs = (given.model, *request.paths, *(data.paths if data else ()))
        if given.output and is_workbook(given.output):
            fits._write_table(answered, given.output, inputs)
        elif given.output:
            table = next(answered[name] for name in TABLES if name in answered)
            write_frames([table.frame(main_frame)], given.output, inputs)
        text = _shown(given, fits, answered)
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


def _shown(given: Namespace, fits: "lw.Fits", answered: Answered) -> str:
    answered = {name: each for name, each in answered.items() if name != "at"}  # the digest has one table of those
    replies, notes = answered.values(), notes_on(answered)
    if given.json:
        record = fits.to_dict(given.at, **spelling(given))
        groups = record["groups" if fits.by else "responses"]
        for member, topic in (answer for each in replies for answer in each.answers.items()):
            groups[member] |= with_nulls(topic.record)
            groups[member]["notes"] += topic.notes
        record["notes"] += notes
        record["cautions"] += cautions_among(notes)
        return json.dumps(record)
    texts = [
        f"For {fits._members.title(member)}\n{topic.text}"
        for each in replies
        for member, topic in islice(each.answers.items(), FITS_SHOWN)
    ]
    if texts and len(fits) > FITS_SHOWN:
        notes.append(f"These are the answers of the first {FITS_SHOWN} fits. --json gives them all.")
    return fits._digest(given.at, spelling(given), notes).text(texts)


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
    request, seed = request_of(given), given.seed or 0
    asks_all = given.json or (given.output and is_workbook(given.output))
    answered = ask_each(fits._members, request, data, None if asks_all else FITS_SHOWN)
    text, inputs = _shown(given, fits, answered), (*data.paths, *request.paths)
    if given.save:
        fits.save(given.save)
    if given.output:
        fits._write_table(answered, given.output, inputs)
    if given.table:
        titles = [", ".join(map(str, key if isinstance(key, tuple) else [key])) for key in fits]
        paper_table(given, fits, titles).save(given.table)
    if given.plot:
        fits._write_plot(answered, data, None, given.plot, inputs, seed)
    if given.report:
        fits._write_report(answered, data, given.report, inputs, seed, command)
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
