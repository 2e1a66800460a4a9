"""What each command does."""

import json
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import cast

import leastwise as lw
from leastwise.command.arguments import typed
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.design.formula.parser import parse
from leastwise.opening import FitOptions
from leastwise.output.atomic import check_target


def perform(given: Namespace, words: Sequence[str]) -> None:
    if given.version:
        print(f"leastwise {lw.__version__} (kernel: {lw.kernel_name()})")
    elif given.command == "fit":
        _fit(given, shlex.join(["leastwise", *map(typed, words)]))
    elif given.command == "predict":
        _predict(given)
    else:
        model = lw.load(given.model)
        print(json.dumps(model.to_dict()) if given.json else model)


def _fit(given: Namespace, command: str) -> None:
    options = _read_options(given)
    data = lw.source(given.data, reread=bool(given.diagnose or given.plot or given.report), **options)
    _check_outputs([given.save, given.plot, given.report, given.output], data.paths)
    if given.plot:
        from leastwise.output.plots.figures import format_of

        format_of(given.plot)
    if given.report:
        from leastwise.output.report import check_report_name

        check_report_name(given.report)
    names = FitOptions.__annotations__.keys() - ReadOptions.__annotations__.keys()
    keywords = {name: getattr(given, name) for name in names}
    if given.by or given.window is not None or len(parse(given.formula).responses) > 1:
        from leastwise.command.many import fit_many

        fit_many(given, data, keywords)
        return
    with long_work():
        fit = lw.fit(given.formula, data, **keywords)
        points = [fit.at(point, date_format=given.date_format, decimal=given.decimal) for point in given.at]
        diagnosis = fit.diagnose(data) if given.diagnose else None
        if given.save:
            fit.save(given.save)
        if given.output:
            from leastwise.output.frames import write_frames

            write_frames([fit.table()], given.output, data.paths)
        if given.plot:
            fit.save_plot(data, given.plot, at=points, diagnose=given.diagnose, seed=given.seed or 0)
        if given.report:
            fit.report(data, given.report, at=points, seed=given.seed or 0, command=command)
    print(json.dumps(fit.to_dict(points, diagnosis)) if given.json else fit.summary(points, diagnosis))


def _predict(given: Namespace) -> None:
    model, data = lw.load(given.model), lw.source(given.data, **_read_options(given))
    output = None if given.output == "-" else given.output
    _check_outputs([output], (given.model, *data.paths))
    interval = given.interval or ("prediction" if given.level else None)
    with long_work():
        scored = model.write_predictions(data, output or sys.stdout.buffer, interval, given.level)
    sys.stdout.flush()
    print(scored, file=sys.stderr)


def _read_options(given: Namespace) -> ReadOptions:
    return cast(ReadOptions, {name: getattr(given, name) for name in ReadOptions.__annotations__ if name in given})


def _check_outputs(outputs: Sequence[str | None], inputs: tuple[str, ...]) -> None:
    """Before the work, which may be long. Standard input may be a file too."""
    for path in filter(None, outputs):
        check_target(path, (*inputs, "/dev/stdin") if os.path.isfile("/dev/stdin") else inputs)
