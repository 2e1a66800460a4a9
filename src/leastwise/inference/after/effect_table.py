"""The fitted value along one predictor, as a table."""

from itertools import product
from typing import Any

import numpy as np

from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.horizon import moments
from leastwise.inference.after.linear import Combinations, as_lists, undefined_notes
from leastwise.inference.after.means import term_names
from leastwise.prediction.back import BackTransform
from leastwise.prediction.grid import Settings, categories, grid
from leastwise.prediction.settings import held_notes, setting_text

_POINTS = 11  # over a number's range
_LINES = 3  # values of a number after the bar


def effect_table(estimate: Estimate, term: str, hold: Settings, level: float) -> Answer:
    """`term` is "x" or "x | g", and has passed the checks of its plot."""
    design, levels = estimate.design, categories(estimate.design)
    (name, *others), within = term_names(design, term, None)
    varying = [*others, *within, name]

    def values_of(each: str) -> list[Any]:
        if each in levels:
            return list(levels[each])
        variable = design.variables[each]
        values = np.linspace(variable.low or 0.0, variable.high or 0.0, _POINTS if each == name else _LINES)
        return list(np.unique(values.round()) if variable.kind.startswith("date") else values)

    cells = list(product(*map(values_of, varying)))
    settings = {
        each: np.array(values, object if each in levels else float)
        for each, values in zip(varying, zip(*cells, strict=True), strict=True)
    }
    found = Combinations.of(estimate, *grid(estimate, {**hold, **settings}))
    notes = [f"The effect's table is {how}." for how in held_notes(estimate, varying, hold)]
    if design.formula.absorbed:
        rows = np.arange(len(cells))
        found = found.less(rows, rows - rows % len(values_of(name)))
        notes.append(f"With absorbed effects, each value is less that at {setting_text(design, name, cells[0][-1])}.")
    columns = {
        key: values.tolist() if each in levels else moments(design.variables[each], values)
        for key, (each, values) in zip(("level", "within"), reversed(settings.items()), strict=False)
    }
    ends = found.intervals(level)
    numbers = dict(zip(("estimate", "low", "high"), ends, strict=True))
    if (back := BackTransform.of(design.spec)) and not design.formula.absorbed:
        numbers |= zip(back.column_names(estimate)[:3], back(ends), strict=True)
    columns |= as_lists(numbers)
    notes += undefined_notes(estimate, "fitted value", found.estimates, found.stderr, found.degrees)
    labels = [", ".join(setting_text(design, *pair) for pair in zip(varying, cell, strict=True)) for cell in cells]
    return Answer("effect", "fitted value at", labels, columns, tuple(notes))
