"""The sentences that tell a user what was done with their data, and what could not be known."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from leastwise.data.levels import look_alikes
from leastwise.design.census import Census, absent_levels
from leastwise.design.design import Design, Variable, value_text
from leastwise.design.fillable import fillable
from leastwise.design.filling import OTHER_LEVEL
from leastwise.design.formula.expressions import adoption_in, lags_in, names_in, operands
from leastwise.design.formula.syntax import MISSING_LEVEL
from leastwise.design.missing_codes import code_text
from leastwise.design.spec import Spec
from leastwise.moments.projection import involved_columns, project
from leastwise.moments.system import System
from leastwise.support.arrays import Integers
from leastwise.support.wording import Caution, counted, in_formula, listed, number, printable

_ALIASES_NAMED = 10
_FILLS_NAMED = 4
_MANY_LEVELS = 50
_MANY_SKIPPED = 0.25
_UNITS = {"date": "days", "datetime": "seconds"}


def data_notes(design: Design, census: Census) -> tuple[str, ...]:
    starts = _starts(design.spec)  # in which a code such as 9999 means never treated
    census = replace(census, codes={name: tails for name, tails in census.codes.items() if name not in starts})
    spec = design.spec
    may_fill = census.skipped and not (spec.formula.is_positional or spec.by)
    rows = row_notes(census, design.variables, fillable(spec) if may_fill else ())
    return (*census.notes, *rows, *_filling(spec), *_columns(design), *_terms(spec))


def _filling(spec: Spec) -> Iterator[str]:
    if not (filling := spec.filling):
        return
    if filling.empty:
        yield f"Left out {counted(len(filling.empty), 'column')} with no values: {listed(filling.empty, _FILLS_NAMED)}."
    as_level = {name: count for name, count in filling.gaps.items() if name in filling.with_missing_level}
    if by_mean := {name: count for name, count in filling.gaps.items() if name not in as_level}:
        mean = "weighted mean" if spec.weights else "mean"
        yield f"Filled {_total(by_mean, 'gap')} with the column's {mean}, marked by is.na(): {_largest(by_mean)}."
    if as_level:
        yield f"Kept {_total(as_level, 'gap')} as the level {MISSING_LEVEL}: {_largest(as_level)}."
    if pooled := {name: count for name, count in filling.pooled.items() if count}:
        yield f"Pooled {_total(pooled, 'level')} as {OTHER_LEVEL}, each under {spec.pool:,} rows: {_largest(pooled)}."
    if spec.pool and (derived := [f.label for f in spec.formula.factors if f.categorical and not f.is_stored]):
        yield f"The levels of {listed(derived)} are worked out by the formula, so they are not pooled."


def _total(counts: Mapping[str, int], noun: str) -> str:
    total = counted(sum(counts.values()), noun)
    return f"{total} in {len(counts):,} columns" if len(counts) > 1 else total


def _largest(counts: Mapping[str, int]) -> str:
    return listed([f"{count:,} in {name}" for name, count in Counter(counts).most_common()], _FILLS_NAMED)


def _starts(spec: Spec) -> set[str]:
    calls = () if spec.formula.is_positional else (adoption_in(factor.expression) for factor in spec.formula.factors)
    return {name for call in calls if call for name in names_in(operands(call.argument)[1])}


def inference_notes(spec: Spec) -> Iterator[str]:
    if spec.weights is not None and spec.errors.kind == "classical":
        yield (
            "These errors take the weights to be precisions (inverse variances). For survey weights, use --errors hc1 "
            "or --cluster."
        )
    if spec.filling and spec.filling.gaps:
        yield "Filling suits prediction. It can bias the estimates, and their errors take the filled values as known."


def row_notes(census: Census, predictors: Collection[str] = (), to_fill: Collection[str] = ()) -> Iterator[str]:
    if census.skipped:
        worst = sorted(census.missing.items(), key=lambda item: -item[1])
        by_column = listed([f"{count:,} in {name}" for name, count in worst])
        sentence = f"Skipped {counted(census.skipped, 'row')} with a missing value: {by_column}."
        # A series' first rows have no lag and its last no lead, which says nothing about them.
        gaps = [(name, count) for name, count in worst if not name.startswith(("lag(", "lead("))]
        total = census.skipped + census.rows
        if gaps and min(census.skipped, sum(count for _, count in gaps)) / total >= _MANY_SKIPPED:
            share = census.skipped / total
            sentence = Caution(
                f"{sentence} That is {share:.0%} of the rows, so the {census.rows:,} left may be unlike the rest. "
                + _remedy_for_gaps(gaps[0][0], census, predictors, to_fill)
            )
        yield sentence
    if census.filtered:
        yield f"Left out {counted(census.filtered, 'row')} by the filter."
    yield from map(Caution, absent_levels(census))
    if census.weightless:
        yield f"Left out {counted(census.weightless, 'row')} of weight zero."
    for sort, rows in census.not_data.items():
        remedy = " --summary-rows keep fits such rows." if "summary" in sort else ""
        yield f"Left out {counted(rows.count, sort)}, as not data: {rows}.{remedy}"
    yield from _code_cautions(census)


def _remedy_for_gaps(name: str, census: Census, predictors: Collection[str], to_fill: Collection[str]) -> str:
    if name not in predictors:
        return f"Fill the gaps in {name} if you can."
    remedy = f"Leave out {in_formula(name)}, or fill it"
    if name in to_fill:
        remedy += " with --fill (fill=True in Python)"
    if census.kinds.get(name) in ("category", "boolean"):
        return f"{remedy}; C({in_formula(name)}, missing=True) keeps its gaps as a level."
    return f"{remedy}."


def _code_cautions(census: Census) -> Iterator[Caution]:
    """One for each set of codes, since a file often has the same in many columns."""
    columns: dict[tuple[float, ...], list[str]] = {}
    for name, tails in census.codes.items():
        if census.kinds.get(name) == "number" and (codes := tails.codes()):
            columns.setdefault(tuple(codes), []).append(f"{counted(sum(codes.values()), 'row')} of {name}")
    for values, places in columns.items():
        texts = list(map(code_text, values))
        yield Caution(
            f"{' or '.join(texts)} was fitted as a number on {listed(places)}, but stands apart from the other "
            f"values. If it marks a missing value, pass {' '.join(f'--missing={text}' for text in texts)}."
        )


def _columns(design: Design) -> Iterator[str]:
    for name, variable in (design.others | design.variables).items():
        if variable.kind in _UNITS:
            first, last = (value_text(variable, extreme or 0.0) for extreme in (variable.low, variable.high))
            yield f"{name} counts {_UNITS[variable.kind]} since 1970-01-01; as read, it runs from {first} to {last}."
        if len(variable.levels) == 1:
            yield f"{name} has only one level in the rows used, {variable.levels[0]}, so it tells no rows apart."
        if len(variable.levels) >= _MANY_LEVELS and any(
            [factor.column for factor in term] == [name] and not adoption_in(term[0].expression)
            for term in design.formula.terms
        ):
            yield (
                f"{name} has {len(variable.levels):,} levels. If their estimates are of no interest, absorb them, "
                f"which is quicker and gives the same slopes: 'y ~ x | {in_formula(name)}'."
            )
        if variable.levels and (alike := look_alikes(variable.levels)):
            yield f"{name} has levels that look alike, such as {listed(alike[0])}; they count as different."


def _terms(spec: Spec) -> Iterator[str]:
    whose = ", from the rows of all groups together" if spec.by else ""
    for term, values in spec.learned.items():
        shown = [number(value) for value in values]
        if term.startswith("scale"):
            yield f"{term} subtracts {shown[0]} and divides by {shown[1]}{whose}."
        elif not term.startswith(("cut", "sunab")):
            yield f"{term} has knots at {listed(shown)}{whose}."
    if spec.formula.is_positional:
        return
    if spec.formula.offsets:
        yield f"R² and F are for the response less {listed([offset.label for offset in spec.formula.offsets])}."
    has_lags = any(lags_in(expression) for expression in [*spec.formula.expressions, spec.condition] if expression)
    if has_lags and not spec.time:
        yield "Lags take the rows in the order of the data. If that is not their order in time, give --time."
    if has_lags and spec.panel_hints and not spec.units:
        yield (
            f"Lags take all the rows as one series, whatever their {listed(spec.panel_hints)}. "
            "If there are several series, give --unit."
        )


def alias_notes(design: Design, aliased: Integers, reasons_for: Callable[[Integers], list[str]]) -> Iterator[str]:
    named, rest = aliased[:_ALIASES_NAMED], aliased[_ALIASES_NAMED:]
    reasons = reasons_for(named) if len(named) else []
    for position, reason in zip(named, reasons, strict=True):
        yield f"{design.name_at(position)} is aliased, so it has no estimate: {reason}."
    if len(rest):
        yield f"Also aliased: {listed([design.name_at(position) for position in rest], 40)}."


def dependency_reasons(system: System, aliased: Integers) -> list[str]:
    def reason(involved: Integers) -> str:
        if not len(involved):
            return "it is zero on every row"
        if not involved.any():
            return "it is constant, like the intercept"
        return f"it is a combination of {listed([system.design.name_at(other) for other in involved])}"

    parts = involved_columns(system.moments, project(system.moments, system.basis, aliased))
    return [reason(np.setdiff1d(np.flatnonzero(has_part), aliased)) for has_part in parts]


def extrapolation_note(name: str, variable: Variable, value: float) -> str:
    low, high, given = (value_text(variable, number or 0.0) for number in (variable.low, variable.high, value))
    return printable(
        f"{name} = {given} lies outside the fitted range ({low} to {high}), so this prediction is an extrapolation."
    )
