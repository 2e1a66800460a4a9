"""Names and values that a user gives for a model's inputs, read as new rows are."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from leastwise.data.options import ReadOptions
from leastwise.design.block import Block
from leastwise.design.design import Design, Variable, value_text
from leastwise.design.formula.expressions import Call, Name, lags_in, names_in
from leastwise.design.formula.syntax import Factor
from leastwise.design.formula.terms import Formula
from leastwise.design.new_data import rows_to_predict
from leastwise.design.spec import Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.notes import extrapolation_note
from leastwise.prediction.grid import Settings, categories, mean_of, numeric_inputs
from leastwise.support.wording import listed, number, printable, quoted, suggestion


def weight_inputs(design: Design) -> list[str]:
    return list(dict.fromkeys(names_in(design.spec.weighting))) if design.spec.weighting else []


def input_named(design: Design, text: object, more: Iterable[str] = ()) -> str:
    """A predictor or a category, by its column or by its term, as cyl or C(cyl). Spaces and backticks do not count."""
    known = {name: name for name in (*more, *design.variables, *categories(design))}
    terms = {factor.label: factor.column for factor in design.formula.factors if factor.column}
    spellings = {"".join(spelling.split()): name for spelling, name in (terms | known).items()}
    if (found := known.get(str(text)) or spellings.get("".join(str(text).split()).strip("`"))) is None:
        raise LeastwiseError(f"The model has no predictor {quoted(text)}. {suggestion(str(text), known, 'predictors')}")
    return found


def input_blocks(
    design: Design,
    names: Iterable[str],
    data: Any,
    options: ReadOptions,
    label: str | None = None,
    with_clocks: bool = False,
) -> Iterator[Block]:
    """Blocks whose origins have just these inputs. A column `label` arrives as a grouping."""
    known, levels = design.others | design.variables, categories(design)
    variables = {name: known.get(name, Variable("number")) for name in names}
    terms = [(Factor(name, Name(name), categorical=name in levels),) for name in variables]
    if with_clocks:  # a term that reads the clock makes the reader keep it
        times = (name for name, variable in variables.items() if variable.kind == "datetime")
        terms += [(Factor(f"hour({name})", Call("hour", Name(name))),) for name in times]
    formula = Formula(design.formula.text, (), design.formula.responses, terms, True)
    reading = replace(design, spec=Spec(formula, by=(label,) if label else ()), variables=variables, others={})
    for block in rows_to_predict(reading, data, options).blocks():
        reading.check_levels(block)
        yield block


def held(design: Design, hold: Mapping[str, Any] | None, options: ReadOptions, weighted: bool) -> dict[str, Any]:
    """As settings. With `weighted`, they may give a new observation's weight, or a lagged column."""
    if not isinstance(hold, Mapping | None):
        raise LeastwiseError(f"hold is a dict of values by column, not {type(hold).__name__}.")
    if not hold:
        return {}
    factors = design.formula.factors_and_offsets
    lagged = {lag.column for factor in factors for lag in lags_in(factor.expression).values()}
    lagged -= set(names_in(design.formula.response.expression))
    more = [*weight_inputs(design), *sorted(lagged)] if weighted else ()
    row = {input_named(design, name, more): [value] for name, value in hold.items()}
    origin = next(input_blocks(design, row, row, options)).origin
    if origin.census.missing:
        raise LeastwiseError(
            f"There is no value to hold {listed(list(map(quoted, origin.census.missing)))} at. Give one."
        )
    numbers = {name: float(values[0]) for name, values in origin.inputs.items()}
    return numbers | {name: labels.levels[0] for name, labels in origin.labels.items()}


def check_free(names: Iterable[str], hold: Settings) -> None:
    for name in names:
        if name in hold:
            raise LeastwiseError(f"{quoted(name)} is what varies here, so it cannot be held. Take it out of --hold.")


def setting_text(design: Design, name: str, value: Any) -> str:
    return f"{name} = {value if isinstance(value, str) else input_text(design.variables.get(name), value)}"


def input_text(variable: Variable | None, value: float, digits: int = 6) -> str:
    """A date or a time as one, and any other value to so many digits."""
    if variable and variable.kind.startswith("date") and math.isfinite(value):
        return value_text(variable, round(value))
    return number(value, digits)


def held_notes(estimate: Estimate, varying: Iterable[str], hold: Settings) -> Iterator[str]:
    """What was done with the inputs that do not vary."""
    design, fixed = estimate.design, {*varying, *hold}
    derived = {f.column: set(names_in(f.expression)) for f in design.formula.factors if f.categorical}
    in_numbers = (f for f in design.formula.factors_and_offsets if not f.categorical)
    used = {name for factor in in_numbers for name in names_in(factor.expression)}
    means = [
        setting_text(design, name, mean_of(estimate, name)) + " (its mean)"
        for name in numeric_inputs(design)
        if name in used - fixed
    ]
    values = [*(setting_text(design, name, value) for name, value in hold.items()), *means]
    averaged = [name for name in categories(design) if name not in fixed and not derived.get(name, {name}) <= fixed]
    parts = [f"{how} {listed(names)}" for how, names in (("at", values), ("averaged equally over", averaged)) if names]
    if parts:
        yield printable(", ".join(parts))


def range_notes(design: Design, hold: Settings) -> Iterator[str]:
    for name, value in hold.items():
        variable = design.variables.get(name)
        if variable and isinstance(value, float) and not (variable.low or 0) <= value <= (variable.high or 0):
            yield extrapolation_note(name, variable, value)
