"""The sentences that tell a user what was done with their data, and what could not be known."""

import datetime as dt
from collections.abc import Iterator

import numpy as np

from leastwise.data.levels import look_alikes
from leastwise.design.census import Census
from leastwise.design.design import Design, Variable
from leastwise.estimators.estimate import MOST_DIGITS, Estimate
from leastwise.moments.projection import involved_columns, project
from leastwise.moments.system import System
from leastwise.support.arrays import Integers
from leastwise.support.wording import counted, listed, printable

_ALIASES_NAMED = 10
_UNITS = {"date": "days", "datetime": "seconds"}


def notes_for(design: Design, census: Census, estimate: Estimate, system: System | None) -> tuple[str, ...]:
    notes = (
        *census.notes,
        *_rows(census),
        *_columns(design),
        *_aliases(design, estimate, system),
        *_result(census, estimate),
    )
    return tuple(map(printable, notes))


def _rows(census: Census) -> Iterator[str]:
    if census.skipped:
        by_column = listed([f"{count:,} in {name}" for name, count in census.missing.items()])
        yield f"Skipped {counted(census.skipped, 'row')} with a missing value: {by_column}."
    if census.weightless:
        yield f"Left out {counted(census.weightless, 'row')} of weight zero."


def _columns(design: Design) -> Iterator[str]:
    for name, kind in design.response_kinds.items():
        if kind in _UNITS:
            yield f"{name} counts {_UNITS[kind]} since 1970-01-01."
    for name, variable in design.variables.items() if design.formula else ():
        if variable.kind in _UNITS:
            yield f"{name} counts {_UNITS[variable.kind]} since 1970-01-01."
        if len(variable.levels) == 1:
            yield f"{name} has only one level in the rows used, {variable.levels[0]}, so it tells no rows apart."
        for alike in look_alikes(variable.levels)[:1]:
            yield f"{name} has levels that look alike, such as {listed(alike)}; they count as different."


def _aliases(design: Design, estimate: Estimate, system: System | None) -> Iterator[str]:
    undefined = design.columns[np.isnan(estimate.coefficients[0])]
    named, rest = undefined[:_ALIASES_NAMED], undefined[_ALIASES_NAMED:]
    reasons = _dependencies(system, named) if system and len(named) else ["it is constant"] * len(named)
    for position, reason in zip(named, reasons, strict=True):
        yield f"{design.name_at(position)} is aliased, so it has no estimate: {reason}."
    if len(rest):
        yield f"Also aliased: {listed([design.name_at(position) for position in rest], 40)}."


def _dependencies(system: System, aliased: Integers) -> Iterator[str]:
    parts = involved_columns(system.moments, project(system.moments, system.basis, aliased))
    for position, has_part in zip(aliased, parts, strict=True):
        involved = np.flatnonzero(has_part[:position])
        if not len(involved):
            yield "it is zero on every row"
        elif not involved.any():
            yield "it is constant, like the intercept"
        else:
            yield f"it is a combination of {listed([system.design.name_at(other) for other in involved])}"


def _result(census: Census, estimate: Estimate) -> Iterator[str]:
    squares, descent = estimate.squares, estimate.descent
    if descent and not descent.converged:
        yield (
            f"The descent stopped at its limit of {counted(descent.steps, 'step')} and has not converged: these are "
            "not the least-squares estimates, and they have no standard errors."
        )
    if descent and descent.method == "stochastic":
        yield "Stochastic descent gives no standard errors, guarantees no digits and does not look for aliased columns."
    elif np.count_nonzero(~np.isnan(estimate.coefficients[0])) >= census.rows:
        yield f"With {counted(census.rows, 'row')}, no degrees of freedom are left, so errors and tests are undefined."
    elif not squares.total:
        yield "The response is constant, so R² and the tests are undefined."
    elif squares.perfect:
        yield "The fit is perfect, to the rounding of the data, so the tests and the likelihood are undefined."
    if not squares.centred:
        yield "With no intercept, R² is uncentred: it compares the fit with zero, not with the mean."
    if not descent and estimate.digits < MOST_DIGITS:
        yield f"The columns are so nearly dependent that only {counted(estimate.digits, 'digit')} can be guaranteed."


def value_text(variable: Variable, value: float) -> str:
    if variable.kind in _UNITS and abs(seconds := value * (86_400 if variable.kind == "date" else 1)) < 6e10:
        moment = dt.datetime(1970, 1, 1) + dt.timedelta(seconds=seconds)
        return str(moment.date() if variable.kind == "date" and not value % 1 else moment)
    return f"{value:.15g}"


def extrapolation_note(name: str, variable: Variable, value: float) -> str:
    low, high, given = (value_text(variable, number or 0.0) for number in (variable.low, variable.high, value))
    return printable(
        f"{name} = {given} lies outside the fitted range ({low} to {high}), so this prediction is an extrapolation."
    )
