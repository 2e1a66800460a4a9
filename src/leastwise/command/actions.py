"""What each command does."""

import json
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import leastwise as lw
from leastwise.command.answers import TABLES, request_of, rows_asked_about, spelling, warn_if_no_room
from leastwise.command.arguments import typed
from leastwise.command.streams import print_expression, rows_to
from leastwise.command.tables import paper_table
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.design.formula.parser import parse
from leastwise.design.new_data import rows_observed
from leastwise.opening import FitOptions
from leastwise.output import topics
from leastwise.output.atomic import check_target, replacing
from leastwise.output.topics import Topic
from leastwise.result import documents
from leastwise.support.wording import bullets

if TYPE_CHECKING:
    from leastwise.data.source import Source
    from leastwise.result import Fit


def perform(given: Namespace, words: Sequence[str]) -> None:
    if given.version:
        print(f"leastwise {lw.__version__} (kernel: {lw.kernel_name()})")
    elif given.command == "fit":
        _fit(given, shlex.join(["leastwise", *map(typed, words)]))
    else:
        {"predict": _predict, "score": _score, "show": _show}[given.command](given)


def _fit(given: Namespace, command: str) -> None:
    rereads = given.diagnose or given.plot or given.report or given.slopes or given.backtest or given.first_stages
    data = lw.source(given.data, reread=bool(rereads), **_read_options(given))
    readings = [name for name in (given.forecast, *given.invert) if isinstance(name, str)]
    _check_outputs([given.save, given.plot, given.report, given.output, given.table], (*data.paths, *readings))
    _check_names(given)
    if given.first_stages:
        _check_first_stages([given.formula, *given.more_formulas])
    names = FitOptions.__annotations__.keys() - ReadOptions.__annotations__.keys()
    keywords = {name: getattr(given, name) for name in names} | given.settings
    if given.more_formulas:
        with long_work():
            fits = lw.fit_each([given.formula, *given.more_formulas], data, **keywords)
            fits = [each for fit in fits for each in (*_first_stages(given, fit, data), fit)]
        _side_by_side(given, fits)
    elif given.by or given.window is not None or len(parse(given.formula).responses) > 1:
        from leastwise.command.many import fit_many

        fit_many(given, data, keywords, command)
    else:
        with long_work():
            fit = lw.fit(given.formula, data, **keywords)
        points = [fit.at(point, **spelling(given)) for point in given.at]
        with _summary_if_refused(given, fit), long_work():
            stages = _first_stages(given, fit, data)
            request = request_of(given, points, stages)
            found = request.topics(fit, data)
            shown = _shown(given, fit, found)
        with long_work():
            _write_files(given, [*stages, fit], found, data, (*data.paths, *request.paths), command)
        print(shown, flush=True)
        warn_if_no_room(given, request.questions())


@contextmanager
def _summary_if_refused(given: Namespace, fit: "Fit") -> Iterator[None]:
    """The fit may have taken long, so a question that is refused does not lose it."""
    try:
        yield
    except lw.LeastwiseError:
        print(json.dumps(fit.to_dict()) if given.json else fit.summary(), flush=True)
        raise


def _write_files(
    given: Namespace, fits: list["Fit"], found: list[Topic], data: "Source", inputs: tuple[str, ...], command: str
) -> None:
    """The last of `fits` is the fit, after any first stages."""
    fit, seed = fits[-1], given.seed or 0
    if given.save:
        fit.save(given.save)
    if given.output:
        documents.write_table(fit, found, given.output, inputs)
    if given.table:
        paper_table(given, fits).save(given.table)
    if given.plot:
        documents.write_plot(fit, found, rows_observed(fit.estimate.design, data, {}), given.plot, inputs, seed)
    if given.report:
        rows = rows_observed(fit.estimate.design, data, {})
        documents.write_report(fit, found, rows, given.report, inputs, seed, command)


def _check_first_stages(formulas: list[str]) -> None:
    if not any(syntax.instruments and len(syntax.responses) == 1 for syntax in map(parse, formulas)):
        raise lw.LeastwiseError("--first-stages needs a formula with one response and instruments: y ~ x | d ~ z.")


def _first_stages(given: Namespace, fit: "Fit", data: "Source") -> list["Fit"]:
    return lw.first_stages(fit, data) if given.first_stages and fit.estimate.design.formula.instrumented else []


def _shown(given: Namespace, fit: "Fit", found: list[Topic]) -> str:
    from leastwise.output.record import with_nulls
    from leastwise.output.summary import summary_text

    found = [topic for topic in found if topic.text or topic.record]
    notes = [note for note in topics.notes_on(found) if note not in fit.notes]
    if not given.json:
        return summary_text(fit, (), None, [topic.text for topic in found], notes)
    record = fit.to_dict() | {"cautions": topics.cautions_on(fit, found)}
    record["notes"] += notes
    return json.dumps(record | {key: with_nulls(value) for topic in found for key, value in topic.record.items()})


def _side_by_side(given: Namespace, fits: list["Fit"]) -> None:
    table = paper_table(given, fits)
    if given.table:
        table.save(given.table)
    if given.json:
        print(json.dumps({"fits": [fit.to_dict() for fit in fits], "notes": table.notes}))
        return
    owners = {
        note: [title for title, fit in zip(table.titles, fits, strict=True) if note in fit.notes]
        for fit in fits
        for note in fit.notes
        if note not in fit.cautions  # which are under the table
    }
    notes = [note if len(titles) == len(fits) else f"{', '.join(titles)}: {note}" for note, titles in owners.items()]
    print("\n\n".join(filter(None, [str(table), bullets("Notes", notes)])))


def _show(given: Namespace) -> None:
    model = lw.load(given.model)
    if not isinstance(model, lw.Fit):
        from leastwise.command.many import show_many

        show_many(given, model)
    elif given.sql or given.excel:
        dialect = None if given.sql == "any" else given.sql
        print_expression(model.to_excel_formula() if given.excel else model.to_sql(dialect))
    else:
        _show_one(given, model)


def _show_one(given: Namespace, fit: "Fit") -> None:
    request, data = request_of(given), rows_asked_about(given)
    found, inputs = request.topics(fit, data), (given.model, *request.paths, *(data.paths if data else ()))
    by_name = {topic.name: topic for topic in found}
    if given.effect:
        from leastwise.output.plots import figures

        image_format, no_rows = figures.format_of(given.plot), cast(Any, None)
        with replacing(given.plot, inputs) as file:
            figures.write(by_name["effect"].draw(no_rows), file, image_format)
    if given.output:
        from leastwise.output.answers import answer_frame
        from leastwise.output.frames import is_workbook, write_frames

        table = next(by_name[name] for name in TABLES if name in by_name)
        if is_workbook(given.output):
            documents.write_table(fit, found, given.output, inputs)
        else:
            write_frames([answer_frame(table.answers[0])], given.output, inputs)
    print(_shown(given, fit, found))


def _score(given: Namespace) -> None:
    from leastwise.output.record import with_nulls

    if not isinstance(model := lw.load(given.model), lw.Fit):
        from leastwise.command.many import score_many

        score_many(given, model, _read_options(given))
        return
    with long_work():
        score = model.score(given.data, **_read_options(given))
    print(json.dumps(with_nulls(asdict(score))) if given.json else score)


def _predict(given: Namespace) -> None:
    model, data = lw.load(given.model), lw.source(given.data, **_read_options(given))
    output = None if given.output == "-" else given.output
    _check_outputs([output], (given.model, *data.paths))
    interval = given.interval or ("prediction" if given.level else None)
    with rows_to(output) as target, long_work():
        scored = model.write_predictions(data, target, interval, given.level)
    sys.stdout.flush()
    print(scored, file=sys.stderr)


def _read_options(given: Namespace) -> ReadOptions:
    return cast(ReadOptions, {name: getattr(given, name) for name in ReadOptions.__annotations__ if name in given})


def _check_outputs(outputs: Sequence[str | None], inputs: tuple[str, ...]) -> None:
    """Before the work, which may be long. Standard input may be a file too."""
    for path in filter(None, outputs):
        check_target(path, (*inputs, "/dev/stdin") if os.path.isfile("/dev/stdin") else inputs)


def _check_names(given: Namespace) -> None:
    """Likewise. Each check is imported only if it is needed, since some load Matplotlib."""
    checks = {
        "plot": ("plots.figures", "format_of"),
        "report": ("report", "check_report_name"),
        "table": ("side_by_side", "check_table_name"),
        "output": ("frames", "check_frames_name"),
    }
    for option, (module, check) in checks.items():
        if path := getattr(given, option):
            getattr(import_module(f"leastwise.output.{module}"), check)(path)
