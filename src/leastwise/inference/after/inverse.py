"""Reads unknowns off a calibration: from readings of the response to values of the one predictor that is not given."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise.design.design import Design
from leastwise.design.formula.expressions import Name
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.calibration import Curve
from leastwise.inference.after.readings import Readings, read_column
from leastwise.prediction.grid import Settings, evaluator, numeric_inputs, weights_at
from leastwise.prediction.settings import range_notes, weight_inputs
from leastwise.support import limits
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.checks import check_positive, check_whole
from leastwise.support.wording import Caution, counted, listed, number, printable, quoted


def invert(
    estimate: Estimate,
    readings: Readings,
    hold: Settings,
    level: float,
    replicates: int = 1,
    weight: float | None = None,
) -> Answer:
    check_whole("number of replicates", replicates, 1)
    check_positive("weight", weight)
    design = estimate.design
    name = _unknown(design, {*hold, *readings.inputs})
    table = _averaged(design, readings)
    targets, counts = table[" target"].to_numpy(), table[" count"].to_numpy() * replicates
    found, others = np.full((3, len(table)), np.nan), [each for each in readings.inputs if each in design.variables]
    complete = table.with_row_index(" row").drop_nulls(list(readings.inputs))
    curves = complete.partition_by(others) if others else [complete]
    if len(curves) > limits.CALIBRATIONS:
        raise LeastwiseError(
            f"{printable(listed(others))} take over {limits.CALIBRATIONS:,} values. Split the readings."
        )
    known = {name, read_column(design), *hold, *readings.inputs}
    is_weighable = weight is not None or set(weight_inputs(design)) <= known
    is_ambiguous = np.zeros(len(table), bool)
    for some in curves:
        rows = some[" row"].to_numpy()
        curve = Curve(estimate, name, {**hold, **{other: some[other][0] for other in others}}, level)
        is_ambiguous[rows] = curve.crossings(targets[rows])[0] > 1
        if is_ambiguous.any() and (is_ambiguous | np.isnan(targets)).all():
            raise curve.refusal(curve.turn)
        inputs = {each: some[each].to_numpy() for each in readings.inputs}
        inputs[read_column(design) or design.response] = some[" value"].to_numpy()
        noise = partial(_noise, curve, hold, inputs, counts[rows], weight)
        has_band = estimate.offers("prediction intervals") and estimate.df_resid and is_weighable
        found[:, rows] = curve.inverse(targets[rows], noise if has_band else None)
    values = table[" value"].to_list()
    named = {"sample": table[" sample"].to_list()} if readings.lines and readings.samples is not None else {}
    named = named or ({"line": readings.lines} if readings.lines else {})
    columns = named | {"reading": values, "replicates": counts.tolist()}
    columns |= dict(zip(("estimate", "low", "high"), found.tolist(), strict=True))
    columns["bounded"] = [None if np.isnan(low) else bool(high - low < np.inf) for low, high in found[1:].T]
    notes = [*range_notes(design, hold), *_notes(estimate, name, targets, found, is_ambiguous, is_weighable)]
    heading = f"{name} for a reading of {read_column(design) or design.response}"
    return Answer("inverse", heading, _labels(columns), columns, tuple(map(Caution, notes)), design.variables[name])


def _unknown(design: Design, given: set[str]) -> str:
    if design.formula.absorbed:
        raise LeastwiseError("Inverting needs the errors of the effects. Write C(name) among the regressors instead.")
    free, numeric = [name for name in design.variables if name not in given], numeric_inputs(design)
    if not set(free) & set(numeric):
        remedy = "Leave the unknown out of --hold and of the readings' table" if numeric else "Fit a model with one"
        raise LeastwiseError(f"Inverting solves for a numeric predictor, and none is unknown. {remedy}.")
    if len(free) > 1:
        raise LeastwiseError(
            f"Inverting solves for one numeric predictor, but {listed(list(map(quoted, free)))} are unknown. Give the "
            "others with --hold NAME=VALUE (hold= in Python), or as columns beside the readings."
        )
    return free[0]


def _averaged(design: Design, readings: Readings) -> pl.DataFrame:
    """A row for each unknown. Replicates are averaged on the model's scale."""
    targets, response = readings.values, design.formula.response.expression
    if (column := read_column(design)) and len(targets) and not isinstance(response, Name):
        targets = evaluator(design, {column: targets}).value(response).parts[0]
        if len(bad := readings.values[~np.isfinite(targets) & ~np.isnan(readings.values)]):
            raise LeastwiseError(f"{printable(design.response)} has no value at the reading {bad[0]:g}. Leave it out.")
    table = pl.DataFrame({" value": readings.values, " target": targets, **readings.inputs}).fill_nan(None)
    if readings.samples is None:
        return table.with_columns(pl.col(" value").is_not_null().cast(int).alias(" count"))
    groups = table.with_columns(pl.Series(" sample", readings.samples))
    count = pl.col(" value").count().cast(int).alias(" count")
    return groups.group_by(" sample", *readings.inputs, maintain_order=True).agg(count, pl.mean(" value", " target"))


def _noise(
    curve: Curve,
    hold: Settings,
    inputs: dict[str, Any],
    counts: Floats,
    weight: float | None,
    x: Floats,
    rows: Integers,
) -> Floats:
    estimate, weights = curve.estimate, np.full(len(x), weight or 1.0)
    if weight is None and estimate.design.spec.weights and len(x):
        settings = {**hold, **{name: values[rows] for name, values in inputs.items()}, curve.name: x}
        weights = np.asarray(weights_at(estimate.design, settings))
        # Weights such as 1/x say that the noise vanishes at zero, and nothing about what lies beyond.
        weights = np.where(weights > 0, weights, np.inf if curve.name in weight_inputs(estimate.design) else np.nan)
    return curve.predict.critical * np.ldexp(
        np.sqrt(estimate.scaled_variance / (weights * counts[rows])), estimate.squares.power
    )


def _labels(columns: dict[str, list[Any]]) -> list[str]:
    labels = []
    for value, count in zip(columns["reading"], columns["replicates"], strict=True):
        text = "missing" if value is None else number(value)
        labels.append(f"{text} (mean of {count:,})" if count > 1 else text)
    if places := columns.get("sample") or [f"line {line}" for line in columns.get("line", ())]:
        return [f"{place or 'incomplete'}: {text}" for place, text in zip(places, labels, strict=True)]
    return labels


def _notes(
    estimate: Estimate, name: str, targets: Floats, found: Floats, is_ambiguous: Mask, is_weighable: bool
) -> Iterator[str]:
    design, variable = estimate.design, estimate.design.variables[name]
    if count := int(np.count_nonzero(np.isnan(targets))):
        yield f"No answer for {counted(count, 'reading')} with a missing value."
    if count := int(np.count_nonzero(is_ambiguous)):
        yield f"No answer for {counted(count, 'reading')} that the curve reaches twice. Fit a narrower range."
    if count := int(np.count_nonzero(np.isnan(found[0]) & ~np.isnan(targets) & ~is_ambiguous)):
        yield f"No answer for {counted(count, 'reading')} that the curve does not reach before it turns or levels off."
    if count := int(np.count_nonzero((found[0] < variable.low) | (found[0] > variable.high))):
        yield f"For {counted(count, 'reading')}, {name} lies outside the fitted range, so it is an extrapolation."
    if count := int(np.count_nonzero(np.isinf(found).any(axis=0))):
        yield (
            f"The interval is unbounded for {counted(count, 'reading')}: the curve is too flat for its noise there, so "
            f"the data cannot limit {name} on one side or both."
        )
    if reason := estimate.lacks.get("prediction intervals"):
        yield f"An interval for {name} needs {reason}"
    elif not is_weighable:
        yield (
            f"In a weighted fit, an interval for {name} needs the reading's weight. Give "
            f"{listed(weight_inputs(design))} with --hold or as a column beside the readings (or weight= in Python)."
        )
    elif np.isnan(found[1, ~np.isnan(found[0])]).any():
        yield f"An interval for {name} is undefined where the fit has no errors, or a weight is not positive."
