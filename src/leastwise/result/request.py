"""The questions that come with a report, a workbook, a plot or a summary, and putting them to a fit."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, cast

from leastwise.data.options import ReadOptions
from leastwise.design.new_data import rows_observed
from leastwise.errors import LeastwiseError
from leastwise.inference.after.answer import Answer
from leastwise.inference.result import Result
from leastwise.output import topics
from leastwise.output.answers import answer_of
from leastwise.output.topics import Topic
from leastwise.prediction.points import Point, predict_at
from leastwise.result.predictions import At
from leastwise.support.frozen import frozen

SPELLING = ("date_format", "decimal", "first_year")
FOR_OTHER_FILES = (*SPELLING, "encoding", "missing")  # the rest, such as the sheet, say where the fit's table lies

Question = Callable[[Any, Any], Topic]  # takes a fit and its data

_READING_ROWS = ("backtest", "slopes", "diagnose")
_SETTINGS = {
    "adjust": ("means",),
    "weighted": ("slopes", "means"),
    "sample": ("invert",),
    "hold": ("means", "effect", "invert", "forecast"),
}


class Asked(TypedDict, total=False):
    """The command's questions in the order of their answers, and then their settings."""

    forecast: Any  # a number of steps, or a table of future rows
    backtest: Any  # what lw.backtest returned
    invert: Any  # a reading; a list of readings, or of lists of replicates; or a table
    means: str | Sequence[str] | None
    slopes: bool
    combine: str | Sequence[str]
    test: str | Sequence[str]
    at: At
    effect: str | None
    first_stages: Sequence[Result]  # what lw.first_stages returned
    diagnose: bool

    adjust: str | None
    weighted: bool
    sample: str | None
    hold: Mapping[str, Any] | None


class AskedOptions(Asked, ReadOptions, total=False):
    """Questions, with the options for reading the data."""


def some_options(options: Mapping[str, Any], names: Sequence[str]) -> ReadOptions:
    return cast(ReadOptions, {name: options[name] for name in names if name in options})


def _is_given(value: Any) -> bool:
    return bool(value) if isinstance(value, bool | list | tuple | dict) else value is not None


@frozen
class Request:
    asked: Mapping[str, Any]  # only what was given
    options: ReadOptions  # for values, and for files of readings or future rows

    @classmethod
    def of(cls, keywords: Mapping[str, Any], options: ReadOptions) -> "Request":
        asked = {name: keywords[name] for name in Asked.__annotations__ if _is_given(keywords.get(name))}
        for setting, questions in _SETTINGS.items():
            if setting in asked and asked.keys().isdisjoint(questions):
                raise LeastwiseError(f"{setting}= is for {'= or '.join(questions)}=. Add that, or leave it out.")
        for name in asked.keys() & {"combine", "test"}:
            asked[name] = [asked[name]] if isinstance(asked[name], str) else asked[name]
        if "at" in asked and not isinstance(asked["at"], Sequence):
            asked["at"] = [asked["at"]]
        return cls(asked, options)

    @classmethod
    def split(cls, keywords: Mapping[str, Any]) -> tuple["Request", ReadOptions]:
        """The other keywords say how to read the data."""
        options = some_options(keywords, [name for name in keywords if name not in Asked.__annotations__])
        return cls.of(keywords, some_options(options, FOR_OTHER_FILES)), options

    @property
    def reads_rows(self) -> bool:
        return not self.asked.keys().isdisjoint(_READING_ROWS)

    @property
    def paths(self) -> tuple[str, ...]:
        """The files that the questions read."""
        names = [self.asked[name] for name in ("forecast", "invert") if name in self.asked]
        if not (names := [name for name in names if isinstance(name, str | os.PathLike)]):
            return ()
        from leastwise.data.source import source

        return tuple(path for name in names for path in source(name).paths)

    def questions(self) -> dict[str, Question]:
        return {name: partial(self._topic, name) for name in self.asked if name not in _SETTINGS}

    def topics(self, fit: Result, data: Any) -> list[Topic]:
        return [question(fit, data) for question in self.questions().values()]

    def _topic(self, name: str, fit: Result, data: Any) -> Topic:
        estimate, value, spelling = fit.estimate, self.asked[name], some_options(self.options, SPELLING)
        if data is None and name in ("slopes", "diagnose"):
            raise LeastwiseError(f"{name}=True needs the rows that were fitted. Give them as data=.")
        match name:
            case "test":
                from leastwise.inference import hypothesis

                return topics.of_tests(fit, [hypothesis.wald_test(estimate, statement) for statement in value])
            case "at":
                points = [each if isinstance(each, Point) else predict_at(estimate, each, spelling) for each in value]
                return topics.of_points(fit, points)
            case "first_stages":
                if not (isinstance(value, Sequence) and all(isinstance(each, Result) for each in value)):
                    raise LeastwiseError("first_stages= takes what lw.first_stages(fit, data) returns.")
                return topics.of_first_stages(value)
            case "diagnose":
                from leastwise.inference import diagnostics

                rows = rows_observed(estimate.design, data, {})
                return topics.of_diagnosis(fit, diagnostics.diagnose(estimate, rows))
        from leastwise.prediction.settings import held

        is_of_new_rows = "invert" in self.asked or "forecast" in self.asked
        hold = held(estimate.design, self.asked.get("hold"), spelling, is_of_new_rows)
        if name == "effect":
            return topics.of_effect(fit, value, hold)
        return topics.of_answers(name, fit, self._answers(name, fit, data, hold), hold)

    def _answers(self, name: str, fit: Result, data: Any, hold: dict[str, Any]) -> list[Answer]:
        estimate, value, weighted = fit.estimate, self.asked[name], "weighted" in self.asked
        match name:
            case "forecast":
                from leastwise.inference.after.forecast import forecast

                return [forecast(estimate, value, hold, fit.level, self.options)]
            case "backtest":  # which fits again, so it is made by the caller
                if not callable(value):
                    return [answer_of(value, "backtest", "backtest= takes what lw.backtest(fit, data) returns.")]
                steps = self.asked.get("forecast")
                if isinstance(steps, str):
                    steps = len(self._answers("forecast", fit, data, hold)[0].labels)
                return [value(fit, data, steps, fit.level, {})]
            case "invert":
                from leastwise.inference.after import inverse, readings

                if readings.is_table(value):
                    read = readings.from_table(estimate.design, value, self.asked.get("sample"), hold, self.options)
                elif "sample" in self.asked:
                    raise LeastwiseError("sample= names a column of a table of readings. Give invert= such a table.")
                else:
                    read = readings.from_replicates(replicates(value))
                return [inverse.invert(estimate, read, hold, fit.level)]
            case "means":
                from leastwise.inference.after.means import Means

                means = Means(estimate, value, None, hold, fit.level, weighted)
                return [means.means(), means.contrasts(self.asked.get("adjust", "tukey"))]
            case "slopes":
                from leastwise.inference.after.slopes import slopes

                return [slopes(estimate, rows_observed(estimate.design, data, {}), fit.level, weighted)]
        from leastwise.inference.after.nonlinear import functions

        return [functions(estimate, value, fit.level)]

    def flags(self) -> list[str] | None:
        """The command's words for these questions, if it has any."""
        words = []
        for name, value in self.asked.items():
            if name in ("at", "hold"):
                points = [value] if name == "hold" else map(_values_of, value)
                values: list[Any] = [",".join(f"{key}={each}" for key, each in point.items()) for point in points]
            elif name in ("test", "combine") and all(isinstance(each, str) for each in value):
                values = value
            elif name == "invert" and isinstance(value, int | float | list | tuple):
                values = [",".join(map(str, each)) for each in replicates(value)]
            elif isinstance(value, int | str | os.PathLike):
                values = [value]
            else:
                return None
            words += [f"--{name}" if each is True else f"--{name}={each}" for each in values]
        return words

    def keywords(self) -> list[str]:
        """The same in Python. A table in memory goes by its keyword's name."""
        words = []
        for name, value in self.asked.items():
            if name in ("backtest", "first_stages"):
                words.append(f"{name}=lw.{name}(fit, data)")
            elif name == "at":
                words.append(f"at={list(map(_values_of, value))!r}")
            elif isinstance(value, int | float | str | os.PathLike | list | tuple) or name == "hold":
                words.append(f"{name}={os.fspath(value) if isinstance(value, os.PathLike) else value!r}")
            else:
                words.append(f"{name}={name}")
        return words


def _values_of(point: Mapping[str, Any] | Point) -> dict[str, Any]:
    return dict(point.at if isinstance(point, Point) else point)


def replicates(readings: Any) -> list[list[float]]:
    """The readings of each unknown."""
    from leastwise.inference.after.readings import from_numbers

    unknowns = readings if isinstance(readings, list | tuple) else from_numbers(readings).values
    return [from_numbers(each).values.tolist() for each in unknowns]
