"""What one question adds to every output: the summary, the JSON, the page, the workbook and the plot."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.inference.after.answer import Answer
from leastwise.inference.bootstrap import p_text
from leastwise.inference.result import Result
from leastwise.output import record, summary
from leastwise.output.answers import answer_notes, answer_records, answer_tables, own_unit_keys
from leastwise.output.record import Columns, as_columns
from leastwise.prediction.points import Point
from leastwise.support.frozen import frozen
from leastwise.support.tables import Table
from leastwise.support.wording import Caution, number, p_value, percent, printable

if TYPE_CHECKING:
    from leastwise.inference.diagnostics import Diagnosis
    from leastwise.inference.hypothesis import HypothesisTest
    from leastwise.output.plots.sample import Sample
    from leastwise.output.plots.style import Panel
    from leastwise.prediction.grid import Settings

_TITLES = {"inverse": "Unknowns"}


@frozen
class Topic:
    name: str  # the keyword that asks for it
    title: str
    tables: Sequence[Table]  # for the page
    sheets: Mapping[str, Columns]  # for the workbook, by name
    text: str = ""  # for the summary
    record: Mapping[str, Any] = field(default_factory=dict)  # further keys of the JSON
    notes: Sequence[str] = ()  # with the cautions
    sentences: Sequence[str] = ()
    answers: Sequence[Answer] = ()  # which the page words
    draw: Callable[[Sample], list[Panel]] = lambda sample: []


def notes_on(topics: Iterable[Topic]) -> list[str]:
    return list(dict.fromkeys(note for topic in topics for note in topic.notes))


def cautions_on(fit: Result, topics: Iterable[Topic]) -> list[str]:
    return list(dict.fromkeys([*fit.cautions, *(note for note in notes_on(topics) if isinstance(note, Caution))]))


def of_answers(name: str, fit: Result, answers: Sequence[Answer], hold: Settings) -> Topic:
    def draw(sample: Sample) -> list[Panel]:
        from leastwise.output.plots.answers import answer_panels

        return answer_panels(fit, sample, answers, hold)

    sheets = {_TITLES.get(each.key, each.key.capitalize()): _cells(each) for each in answers}
    return Topic(
        name,
        next(iter(sheets)),
        answer_tables(answers, fit.level, in_own_units=True),
        sheets,
        "\n\n".join(table.text() for table in answer_tables(answers, fit.level)),
        answer_records(answers),
        answer_notes(answers),
        answers=answers,
        draw=draw,
    )


def _cells(answer: Answer) -> Columns:
    """A transformed response's own units come before those of the fit, and an unknown that is a date is one."""
    from leastwise.inference.after.horizon import moments

    columns, own = answer.columns, own_unit_keys(answer)
    if (units := answer.units) and units.kind.startswith("date"):
        columns = columns | {
            key: [moments(units, np.round([value]))[0] if abs(value) < math.inf else None for value in columns[key]]
            for key in ("estimate", "low", "high")
        }
    first = list(columns)[: list(columns).index("estimate")] if own else []
    return {key: columns[key] for key in (*first, *own, *columns)}


def of_effect(fit: Result, term: str, hold: Settings) -> Topic:
    from leastwise.inference.after.effect_table import effect_table
    from leastwise.output.plots.effect import effect_panels

    panels = effect_panels(fit.estimate, term, None, hold, fit.level)
    topic = of_answers("effect", fit, [effect_table(fit.estimate, term, hold, fit.level)], hold)
    title = printable(f"Effect of {term}")
    return Topic("effect", title, topic.tables, topic.sheets, notes=topic.notes, draw=lambda sample: panels)


def of_tests(fit: Result, tests: Sequence[HypothesisTest]) -> Topic:
    header = ["hypothesis", "difference", "std. error", "F", "df", "p"]
    cells = []
    for t in tests:
        difference = [number(t.estimate), number(t.stderr)] if t.df == 1 else ["", ""]
        cells.append([t.hypothesis, *difference, number(t.f, 4), str(t.df), p_value(t.p)])
    if drawn := [p_text(t.p_bootstrap, fit.estimate.design.spec) for t in tests if t.p_bootstrap is not None]:
        header, cells = [*header, "bootstrap p"], [[*row, p] for row, p in zip(cells, drawn, strict=True)]
    records = [{key: value for key, value in asdict(t).items() if value is not None} for t in tests]
    table, sentences = Table(header, cells), [printable(_verdict(fit, test)) for test in tests]
    sheets = {"Tests": as_columns(records)}
    return Topic("test", "Tests", [table], sheets, table.text(), {"tests": records}, sentences=sentences)


def _verdict(fit: Result, test: HypothesisTest) -> str:
    if test.p_bootstrap is None:
        p, evidence = test.p, f"p = {p_value(test.p)}"
    else:
        p, evidence = test.p_bootstrap, f"bootstrap p = {p_text(test.p_bootstrap, fit.estimate.design.spec)}"
    if math.isnan(p):
        return f"This fit cannot test “{test.hypothesis}”. The notes say why."
    claim = f"“{test.hypothesis}” at the {percent(round(1 - fit.level, 12))} level ({evidence.replace('= <', '< ')})"
    if p < 1 - fit.level:
        verdict = f"The data reject {claim}."
    else:
        verdict = f"The data do not reject {claim}, which does not show that it is true."
    if test.df == 1:
        verdict += f" Its left side less its right is {number(test.estimate, 4)} (std. error {number(test.stderr, 3)})."
    return verdict


def of_points(fit: Result, points: Sequence[Point]) -> Topic:
    def draw(sample: Sample) -> list[Panel]:
        from leastwise.output.plots.figures import fit_panels

        return fit_panels(fit, sample, points)

    table = summary.prediction_table(fit, points)
    rows = [{"at": p.label} | p.back | {"estimate": p.estimate, "low": p.low, "high": p.high} for p in points]
    return Topic(
        "at",
        "Predictions",
        [table],
        {"Predictions": as_columns(rows)},
        table.text(),
        record.point_keys(points),
        [note for point in points for note in point.notes],
        [printable(_prediction(fit, point)) for point in points],
        draw=draw,
    )


def _prediction(fit: Result, point: Point) -> str:
    name, values = fit.estimate.design.response, [point.estimate, point.low, point.high]
    if point.back:
        column, _, centre = next(iter(point.back)).rpartition("_")
        name, values = f"median {column}" if centre == "median" else f"quantile of {column}", list(point.back.values())
    estimate, low, high = values[:3]
    if math.isnan(estimate):
        return f"At {point.label}, this fit has no prediction."
    sentence = f"At {point.label}, the predicted {name} is {number(estimate)}"
    if math.isnan(low):
        return f"{sentence}."
    return f"{sentence} ({percent(fit.level)} interval for a new observation, {number(low)} to {number(high)})."


def of_first_stages(stages: Sequence[Result]) -> Topic:
    tables, rows = [], list[dict[str, Any]]()
    for stage in stages:
        table, columns = summary.shown_coefficients(stage), record.term_columns(stage)
        response = stage.estimate.design.response
        tables.append(replace(table, header=[f"first stage of {response}", *table.header[1:]]))
        rows += [{"response": response, **row} for row in record.as_rows(columns)]
    notes = [Caution(f"In a first stage: {caution}") for stage in stages for caution in stage.cautions]
    return Topic("first_stages", "First stages", tables, {"First stages": as_columns(rows)}, notes=notes)


def of_diagnosis(fit: Result, diagnosis: Diagnosis) -> Topic:
    def draw(sample: Sample) -> list[Panel]:
        from leastwise.output.plots.figures import diagnostic_panels

        return diagnostic_panels(fit, sample)

    figures = {key: value for key, value in asdict(diagnosis).items() if isinstance(value, int | float)}
    sheets: dict[str, Columns] = {
        "Findings": {"finding": diagnosis.sentences()},
        "Diagnostics": {"diagnostic": list(figures), "value": list(map(float, figures.values()))},
        "ANOVA": as_columns(list(map(asdict, diagnosis.anova))),
        "Variance inflation": {"column": list(diagnosis.vif), "vif": list(diagnosis.vif.values())},
        "Influential rows": as_columns(list(map(asdict, diagnosis.influential))),
    }
    return Topic(
        "diagnose",
        "Do the assumptions hold?",
        diagnosis.tables(),
        sheets,
        diagnosis.text(),
        record.diagnosis_keys(diagnosis),
        sentences=diagnosis.sentences(),
        draw=draw,
    )
