"""`fit` with groups, windows or several responses."""

import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, cast

import leastwise as lw
from leastwise.command.arguments import QUESTIONS
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.data.source import Source
from leastwise.errors import LeastwiseError
from leastwise.output.frames import write_frames

_MOST_SIDE_BY_SIDE = 50


def fit_many(given: Namespace, data: Source, keywords: dict[str, Any], command: str) -> None:
    for_one_fit = ["diagnose", *(name for name in QUESTIONS if name != "at")]
    _refuse(given, for_one_fit, "is for one fit. Choose one response, and one group or period with --where")
    with long_work():
        text = (_fits if given.window is None else _windows)(given, data, keywords, command)
    print(text)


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
    spelling = ReadOptions(date_format=given.date_format, decimal=given.decimal, first_year=given.first_year)
    text = json.dumps(fits.to_dict(given.at, **spelling)) if given.json else fits.summary(given.at, **spelling)
    if given.save:
        fits.save(given.save)
    if given.output:
        write_frames([fits.table()], given.output, data.paths)
    if given.table:
        titles = [", ".join(map(str, key if isinstance(key, tuple) else [key])) for key in fits]
        lw.table(fits, titles=titles, stars=given.stars).save(given.table)
    if given.plot:
        fits.save_plot(data, given.plot, seed=given.seed or 0)
    if given.report:
        fits.report(data, given.report, seed=given.seed or 0, command=command)
    return text


def _windows(given: Namespace, data: Source, keywords: dict[str, Any], command: str) -> str:
    _refuse(given, ["save", "at", "table"], "cannot be used with --window. --output writes each window's estimates")
    windows = lw.fit_windows(given.formula, data, given.window, by=given.by, expanding=given.expanding, **keywords)
    if given.output:
        write_frames([windows.table()], given.output, data.paths)
    if given.plot:
        windows.save_plot(given.plot)
    if given.report:
        windows.report(given.report, command=command)
    return json.dumps(windows.to_dict()) if given.json else windows.summary()
