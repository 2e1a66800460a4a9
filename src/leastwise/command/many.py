"""`fit` with groups, windows or several responses."""

import json
from argparse import Namespace
from typing import Any

import leastwise as lw
from leastwise.command.terminal import long_work
from leastwise.data.options import ReadOptions
from leastwise.data.source import Source
from leastwise.errors import LeastwiseError
from leastwise.output.frames import check_frames_name, write_frames

_FOR_ONE_FIT = ("diagnose", "report", "means", "slopes", "invert")
_NOT_FOR_WINDOWS = ("save", "at")


def fit_many(given: Namespace, data: Source, keywords: dict[str, Any]) -> None:
    _refuse_options(given, _FOR_ONE_FIT, "is for one fit. Choose one response, and one group or period with --where")
    if given.output:
        check_frames_name(given.output)
    with long_work():
        text = (_fits if given.window is None else _windows)(given, data, keywords)
    print(text)


def _refuse_options(given: Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(given, name, None):
            raise LeastwiseError(f"--{name} {reason}.")


def _fits(given: Namespace, data: Source, keywords: dict[str, Any]) -> str:
    fits: Any = (
        lw.fit_by(given.formula, data, given.by, **keywords) if given.by else lw.fit(given.formula, data, **keywords)
    )
    reading = ReadOptions(date_format=given.date_format, decimal=given.decimal)
    text = json.dumps(fits.to_dict(given.at, **reading)) if given.json else fits.summary(given.at, **reading)
    if given.save:
        fits.save(given.save)
    if given.output:
        write_frames([fits.table()], given.output, data.paths)
    if given.plot:
        fits.save_plot(data, given.plot, seed=given.seed or 0)
    return text


def _windows(given: Namespace, data: Source, keywords: dict[str, Any]) -> str:
    _refuse_options(given, _NOT_FOR_WINDOWS, "cannot be used with --window. --output writes each window's estimates")
    windows = lw.fit_windows(given.formula, data, given.window, by=given.by, expanding=given.expanding, **keywords)
    if given.output:
        write_frames([windows.table()], given.output, data.paths)
    if given.plot:
        windows.save_plot(given.plot)
    return json.dumps(windows.to_dict()) if given.json else windows.summary()
