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
from leastwise.command.answers import Section, answers, section_frame, spelling
from leastwise.command.arguments import typed
from leastwise.command.streams import print_expression, rows_to
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.design.formula.parser import parse
from leastwise.opening import FitOptions
from leastwise.output.atomic import check_target
from leastwise.support.wording import bullets

if TYPE_CHECKING:
    from leastwise.data.source import Source
    from leastwise.inference.diagnostics import Diagnosis
    from leastwise.prediction.points import Point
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
            fits = _for_table(given, fits, data)
        _side_by_side(given, fits)
    elif given.by or given.window is not None or len(parse(given.formula).responses) > 1:
        from leastwise.command.many import fit_many

        fit_many(given, data, keywords, command)
    else:
        with long_work():
            fit = lw.fit(given.formula, data, **keywords)
        points = _points(given, fit)
        with _summary_if_refused(given, fit), long_work():
            diagnosis = fit.diagnose(data) if given.diagnose else None
            found = answers(given, fit, data)
            shown = _shown(given, fit, points, diagnosis, found)
        with long_work():
            _write_files(given, fit, points, found, data, command)
        print(shown)


@contextmanager
def _summary_if_refused(given: Namespace, fit: "Fit") -> Iterator[None]:
    """The fit may have taken long, so a question that is refused does not lose it."""
    try:
        yield
    except lw.LeastwiseError:
        print(json.dumps(fit.to_dict()) if given.json else fit.summary(), flush=True)
        raise


def _write_files(
    given: Namespace, fit: "Fit", points: list["Point"], found: list[Section], data: "Source", command: str
) -> None:
    if given.save:
        fit.save(given.save)
    if given.output:
        fit.save_table(given.output)
    if given.table:
        lw.table(_for_table(given, [fit], data), stars=given.stars).save(given.table)
    if given.plot and not given.effect:
        ahead: Any = next((section_frame(each) for each in found if "forecast" in each.record), 0)
        fit.save_plot(data, given.plot, at=points, diagnose=given.diagnose, forecast=ahead, seed=given.seed or 0)
    if given.report:
        fit.report(data, given.report, at=points, seed=given.seed or 0, command=command)


def _check_first_stages(formulas: list[str]) -> None:
    if not any(syntax.instruments and len(syntax.responses) == 1 for syntax in map(parse, formulas)):
        raise lw.LeastwiseError("--first-stages needs a formula with one response and instruments: y ~ x | d ~ z.")


def _for_table(given: Namespace, fits: list["Fit"], data: "Source") -> list["Fit"]:
    """Each after its first stages, if they were asked for."""
    columns = []
    for fit in fits:
        if given.first_stages and fit.estimate.design.formula.instrumented:
            columns += lw.first_stages(fit, data)
        columns.append(fit)
    return columns


def _points(given: Namespace, fit: "Fit") -> list["Point"]:
    return [fit.at(point, **spelling(given)) for point in given.at]


def _shown(
    given: Namespace, fit: "Fit", points: list["Point"], diagnosis: "Diagnosis | None", found: list[Section]
) -> str:
    from leastwise.output.record import with_nulls
    from leastwise.output.summary import summary_text

    notes = list(dict.fromkeys(note for answer in found for note in answer.notes))
    if not given.json:
        return summary_text(fit, points, diagnosis, [answer.text for answer in found], notes)
    record = fit.to_dict(points, diagnosis)
    record["notes"] += notes
    return json.dumps(record | {key: with_nulls(value) for answer in found for key, value in answer.record.items()})


def _side_by_side(given: Namespace, fits: list["Fit"]) -> None:
    table = lw.table(fits, stars=given.stars)
    if given.table:
        table.save(given.table)
    if given.json:
        print(json.dumps({"fits": [fit.to_dict() for fit in fits], "notes": table.notes}))
        return
    owners = {
        note: [title for title, fit in zip(table.titles, fits, strict=True) if note in fit.notes]
        for fit in fits
        for note in fit.notes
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
        print(_shown(given, model, _points(given, model), None, answers(given, model, None)))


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
