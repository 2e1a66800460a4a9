"""A prediction at one point that the user names."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastwise.data.options import ReadOptions
from leastwise.design.filling import MEAN_LEVEL
from leastwise.design.formula.expressions import names_in
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.new_data import rows_to_predict, without_terms
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.notes import extrapolation_note
from leastwise.prediction.predictor import Interval, Predictor, weight_remedy
from leastwise.prediction.settings import held
from leastwise.support.wording import listed, printable, quoted, suggestion


@dataclass(frozen=True)
class Point:
    """The prediction at one point, with its interval."""

    at: dict[str, Any]  # as given
    estimate: float
    low: float  # of the prediction interval
    high: float
    notes: tuple[str, ...]
    values: dict[str, float | str]  # as understood: numbers, and levels
    back: dict[str, float] = field(default_factory=dict)  # for log(y) and the like: y_median, y_low, y_high, y_mean

    @property
    def label(self) -> str:
        return printable(", ".join(f"{name} = {value}" for name, value in self.at.items()))


def predict_at(estimate: Estimate, at: Mapping[str, Any], options: ReadOptions) -> Point:
    from leastwise.data.header import folded

    if not isinstance(at, Mapping):
        raise LeastwiseError(f"A point is a dict of values by column, not {type(at).__name__}.")
    variables, given = estimate.design.variables, {folded(str(name)): value for name, value in at.items()}
    absorbed = [name for effect in estimate.design.formula.absorbed for name in effect]
    parts = (part for name in absorbed for part in estimate.design.spec.parts_of(name))
    of_effects = [name for part in parts for name in names_in(part.expression)]
    predict = Predictor(estimate, Interval("prediction", estimate.design.spec.level), back=True)
    formula = without_terms(estimate.design.formula, predict.unused)
    needed = list(dict.fromkeys([*formula.predictors, *of_effects, *formula.slope_columns]))
    weighting = estimate.design.spec.weighting
    known = list(dict.fromkeys([*variables, *needed, *(names_in(weighting) if weighting else ())]))
    for name in at:
        if folded(str(name)) not in map(folded, known):
            raise LeastwiseError(
                f"The model has no predictor {quoted(name)}. {suggestion(str(name), known, 'predictors')}"
            )
    if absent := [quoted(name) for name in needed if folded(name) not in given]:
        raise LeastwiseError(f"A prediction needs a value for {listed(absent)} too. Write --at NAME=VALUE,NAME=VALUE.")
    row = {name: [value] for name, value in at.items()}
    block = next(rows_to_predict(estimate.design, row, options, weighted=True, unused=predict.unused).blocks())
    if not len(block):
        raise LeastwiseError(
            f"The point has no value for {listed([quoted(name) for name in block.origin.census.missing])}. Give one."
        )
    if estimate.unseen(block):
        estimate.predict(block)  # which names the level
    found = predict(block)
    value, low, high, *back = found[:, 0].tolist()
    values: dict[str, float | str] = {name: float(column[0]) for name, column in block.origin.inputs.items()}
    notes = [
        extrapolation_note(name, variables[name], float(values[name]))
        for name, rows in predict.outside(block).items()
        if rows[0]
    ]
    if value != value:
        notes.append(
            "A prediction is undefined: at that point it depends on an aliased column, which the data cannot estimate."
        )
    elif predict.gaps(block, found).unweighted:
        notes.append(f"A prediction interval is undefined. {weight_remedy(estimate.design.spec.weights)}")
    elif reason := predict.lacking:
        notes.append(f"A prediction interval needs {reason}")
    values |= {name: labels.levels[0] for name, labels in block.origin.labels.items() if name in variables}
    values |= {name: block.groupings[name].levels(np.arange(1))[0] for name in absorbed if name not in values}
    for name in [name for name, level in values.items() if level == MEAN_LEVEL and folded(name) in given]:
        asked = given[folded(name)]
        values[name] = MISSING_LEVEL if asked is None or asked != asked or not str(asked) else str(asked)
    for name in (name for name in variables if name in at and name not in needed):
        with suppress(LeastwiseError):  # it places the point in a plot, if it can be read
            values |= held(estimate.design, {name: at[name]}, options, weighted=False)
    return Point(
        dict(at), value, low, high, tuple(notes), values, dict(zip(predict.column_names[3:], back, strict=True))
    )
