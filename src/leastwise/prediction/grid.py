"""The design's columns at settings that we choose, and that no row need have.

What is not set is held as emmeans holds it: a number at its mean, and a category averaged over its levels.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from leastwise.arithmetic.expansion import PRECISE_DOUBLES
from leastwise.data.columns import Labels, Numbers
from leastwise.data.places import Places
from leastwise.design.block import ONE, Block, Columns, Key, Origin
from leastwise.design.census import Census
from leastwise.design.design import Design, Variable
from leastwise.design.formula.expressions import names_in
from leastwise.design.functions.derived_levels import derived_labels
from leastwise.design.functions.evaluation import Evaluator
from leastwise.design.interactions import term_columns
from leastwise.design.time.cadence import SECONDS
from leastwise.design.width import FOR_ROWS
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.moments.moments import Moments
from leastwise.support import limits
from leastwise.support.arrays import Array, Floats, Mask
from leastwise.support.wording import printable, quoted

Settings = Mapping[str, float | str | Array]  # by input: a number or a level, or one for each row

_ANY = "\0"  # the level of a category that is averaged over
_MOST_AVERAGED = 1000  # combinations of levels that must be worked out one by one


class Grid(NamedTuple):
    parts: Floats  # as a chunk's; NaN in a row that is undefined
    offset: Floats

    def block(self, design: Design, weights: Floats | None = None) -> Block:
        """For a `Predictor`."""
        kept = np.flatnonzero(np.isfinite(self.parts[0]).all(axis=0))
        first, *later = self.parts[:, :, kept]
        tails = {j: tuple(part[j] for part in later) for j in range(len(first)) if any(part[j].any() for part in later)}
        places = Places.of_rows("", 0, len(self.offset))
        return Block(
            columns=Columns(keys=design.layout, values=first, rounding=np.zeros(len(first)), tails=tails),
            origin=Origin(census=Census(), places=places, kept=kept, offset=self.offset[kept]),
            weights=None if weights is None else weights[kept],
        )


def categories(design: Design) -> dict[str, tuple[str, ...]]:
    """With their levels: the columns that are categories, and those that are worked out, such as month(date)."""
    stored = {name: variable.levels for name, variable in design.variables.items() if variable.levels}
    return stored | {f.column or "": levels for f in design.formula.factors if (levels := design.levels_of(f))}


def numeric_inputs(design: Design) -> list[str]:
    return [name for name, variable in design.variables.items() if not variable.levels]


def mean_of(estimate: Estimate, name: str) -> float:
    design = estimate.design
    if (mean := design.variables[name].mean) is not None:
        return mean
    # Arrays, groups and old models keep no means, but the moments have those of plain columns.
    is_plain = name in design.names and (design.formula.is_positional or not design.spec.weights)
    if not (is_plain and estimate.offers("moments")) or design.formula.absorbed:
        raise LeastwiseError(
            f"This fit does not know the mean of {quoted(name)}. Give it a value: --hold {printable(name)}=VALUE "
            "(hold= in Python)."
        )
    return column_mean(estimate.system.moments, design.columns[design.names.index(name)])


def column_mean(moments: Moments, position: int) -> float:
    mean = moments.floats[0, position] / moments.floats[0, 0]
    return float(np.ldexp(mean, moments.scale[position] - moments.scale[0]))


def check_width(design: Design) -> None:
    if len(design.names) > limits.COLUMNS + 1:
        raise LeastwiseError(f"This is for models of up to {limits.COLUMNS:,} columns. Use predict instead.")


def grid(estimate: Estimate, settings: Settings) -> Grid:
    design = estimate.design
    check_width(design)
    factors = (factor for factor in design.formula.factors_and_offsets if not factor.is_stored)
    in_arithmetic = {name for factor in factors for name in names_in(factor.expression)}
    in_arithmetic |= {f.label for f in design.formula.factors if f.is_stored and not design.levels_of(f)}
    tangled = {name: levels for name, levels in categories(design).items() if name in in_arithmetic - settings.keys()}
    if (count := math.prod(map(len, tangled.values()))) > _MOST_AVERAGED:
        raise LeastwiseError(f"There are too many levels to average over. Give {quoted(min(tangled))} one with --hold.")
    cells = (
        _one(estimate, {**settings, **dict(zip(tangled, cell, strict=True))}) for cell in product(*tangled.values())
    )
    parts, offset = next(cells)
    for cell in cells:
        parts, offset = parts + cell.parts, offset + cell.offset
    return Grid(parts / count, offset / count)


def weights_at(design: Design, settings: Settings) -> Floats | None:
    """Those of new observations; None if the fit has none, or the settings do not give them."""
    if not (weighting := design.spec.weighting) or not set(names_in(weighting)) <= settings.keys():
        return None
    return evaluator(design, settings).value(weighting).parts[0]


def clock_of(name: str) -> str:
    """The key of a setting that gives a time's clock, where that is known from more than its zone."""
    return f"{name}\0clock"


def evaluator(design: Design, settings: Settings) -> Evaluator:
    known = design.others | design.variables
    count = max([1, *map(np.size, settings.values())])
    numbers, labels = {}, {}
    for name, setting in settings.items():
        values = np.broadcast_to(setting, count)
        if values.dtype.kind == "M":
            continue
        if values.dtype.kind == "f":
            numbers[name] = values.copy()
            continue
        levels, codes = np.unique(values, return_inverse=True)
        labels[name] = Labels(codes, tuple(levels.tolist()))
        if known[name].low is not None:
            numbers[name] = np.array([_number(level, known[name]) for level in labels[name].levels])[codes]
    clocks = {
        name: np.broadcast_to(settings.get(clock_of(name), _clock(known[name], values)), count)
        for name, values in numbers.items()
        if name in known and known[name].kind in SECONDS
    }
    return Evaluator(
        columns={name: Numbers((values,), 0.0) for name, values in numbers.items()},
        labels=labels,
        clocks=clocks,
        kinds={name: variable.kind for name, variable in known.items()},
        learned=design.spec.learned,
        value_labels=design.spec.value_labels,
        places=Places.of_rows("", 0, count),
        doubles=PRECISE_DOUBLES,
        strict=False,
    )


def _clock(variable: Variable, values: Floats) -> Array:
    seconds = values * SECONDS[variable.kind]
    offsets = variable.offsets(seconds) if variable.kind == "datetime" else 0
    return np.floor(np.clip(seconds + offsets, -1e15, 1e15)).astype("M8[s]")


def _number(level: str, variable: Variable) -> float:
    """For a column that the model uses both as a category and as a number."""
    if variable.kind in SECONDS:
        return float(np.datetime64(level[:19], "s").astype(float)) / SECONDS[variable.kind]
    return float(level.lower() == "true") if variable.kind == "boolean" else float(level)


def labels_at(design: Design, rows: Evaluator, settings: Settings) -> tuple[dict[str, Labels], set[str], Mask]:
    """Each category's labels, the categories that are averaged over, and the rows whose levels the fit knows."""
    levels, labels, averaged = categories(design), dict(rows.labels), set()
    count = len(rows.places)
    is_defined = np.ones(count, bool)
    for factor in design.formula.factors:
        if not design.levels_of(factor) or (name := factor.column or "") in labels:
            continue
        if set(names_in(factor.expression)) <= settings.keys():
            found = derived_labels(factor.expression, rows)
            is_defined &= np.array([*(level in levels[name] for level in found.levels), False])[found.codes]
            labels[name] = Labels(np.maximum(found.codes, 0), found.levels or (_ANY,))
        else:
            labels[name] = Labels(np.zeros(count, int), (_ANY,))
            averaged.add(name)
    return labels, averaged, is_defined


def _one(estimate: Estimate, settings: Settings) -> Grid:
    design, levels = estimate.design, categories(estimate.design)
    means = {name: mean_of(estimate, name) for name in numeric_inputs(design) if name not in settings}
    rows = evaluator(design, {**means, **settings})
    count, (labels, averaged, is_defined) = len(rows.places), labels_at(design, rows, settings)
    with np.errstate(all="ignore"):
        dense, sparse = term_columns(design.formula, Census(count, kinds=dict(rows.kinds)), rows, labels, FOR_ROWS)
        offset = sum((rows.value(each.expression).parts[0] for each in design.formula.offsets), np.zeros(count))
        columns = Columns(
            keys=(ONE, *dense),
            values=np.array([np.ones(count), *(column.parts[0] for column in dense.values())]),
            rounding=np.zeros(len(dense) + 1),
            tails={row: column.parts[1:] for row, column in enumerate(dense.values(), 1) if len(column.parts) > 1},
            sparse=sparse,
        )
        parts = _in_layout(design, columns, {name: len(levels[name]) for name in averaged})
    parts[:, :, ~(is_defined & np.isfinite(offset) & np.isfinite(parts).all(axis=(0, 1)))] = np.nan
    return Grid(parts, offset)


def _in_layout(design: Design, columns: Columns, averaged: Mapping[str, int]) -> Floats:
    """A column made for any level of a category is shared equally among its levels."""

    def source(key: Key) -> tuple[Key, float]:
        term = design.formula.terms[key.term] if key.term >= 0 and key.levels else None
        if term is None:
            return key, 1
        names = [factor.column or "" for factor in term if design.levels_of(factor)]
        cell = tuple(_ANY if name in averaged else level for name, level in zip(names, key.levels, strict=True))
        return key._replace(levels=cell), 1 / math.prod(averaged.get(name, 1) for name in names)

    sources, shares = zip(*map(source, design.layout), strict=True)
    made = replace(design, layout=tuple(dict.fromkeys(sources)))
    origin = Origin(census=Census(), places=Places.of_rows("", 0, 0), kept=slice(None))
    parts = np.concatenate([chunk.parts for chunk in made.chunks(Block(columns=columns, origin=origin))], axis=2)
    return parts[:, made.positions(sources)] * np.array(shares)[:, None]
