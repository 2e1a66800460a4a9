"""What each coefficient means, in a plain sentence. Association, never cause."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from leastwise.design.design import Design, TermColumns
from leastwise.design.formula.expressions import Call, Name, names_in
from leastwise.design.formula.syntax import Factor
from leastwise.support.wording import listed, number, percent, printable

if TYPE_CHECKING:
    from leastwise.result import Fit

_MOST = 40
_STEPS = {"date": "one day later", "datetime": "one second later"}


def meanings(fit: Fit) -> list[str]:
    sentences = list(map(printable, islice(_sentences(fit), _MOST)))
    return sentences + ["The table lists the other coefficients."] * (len(fit.coef) > _MOST)


def _sentences(fit: Fit) -> Iterator[str]:
    design, intervals = fit.estimate.design, fit.conf_int()
    if design.intercept:
        yield _intercept(design, fit.coef[0])
    terms = design.formula.terms
    forms = Counter(name for factor in {f for term in terms for f in term} for name in set(names_in(factor.expression)))
    crossed = {factor for term in terms if term[1:] for factor in term}
    for term, (factor, *others) in zip(design.terms, terms, strict=True):
        columns = list(dict.fromkeys(names_in(factor.expression)))
        proviso = ", other things in the model being equal" * (len(design.variables) > len(columns))
        if factor in crossed:
            proviso = ", when what it interacts with is zero or at its baseline"
        for position in term.positions:
            k = position - (not design.intercept)
            value, (low, high) = fit.coef[k], intervals[k]
            subject = f"{design.names[k]}, {number(value)},"
            if math.isnan(value):
                sentence = f"{design.names[k]} repeats what other columns say, so it has no estimate of its own."
            elif others:
                partners = listed([other.label for other in others])
                link = f"how {factor.label} goes with {design.response}"
                sentence = f"{subject} is an interaction: {link} depends on {partners}."
            elif factor.degree > 1 or any(forms[column] > 1 for column in columns):
                sentence = f"{subject} is one of several terms in {listed(columns)}, which only make sense together."
            elif design.layout[position].levels:
                sentence = _level(design, term, columns[0], position, value, proviso)
            else:
                sentence = _slope(design, factor, value, proviso)
            unsettled = f" Its {percent(fit.level)} interval includes zero, so the direction is uncertain."
            yield sentence + unsettled * bool(low < 0 < high)


def _intercept(design: Design, value: float) -> str:
    if not design.variables:
        return f"The average of {design.response} is {number(value)}."
    has_levels = any(variable.levels for variable in design.variables.values())
    numeric = [v for v in design.variables.values() if not v.levels]
    where = listed(["every numeric term is zero"] * bool(numeric) + ["every category is at its baseline"] * has_levels)
    is_far = any(v.low is not None and v.high is not None and not v.low <= 0 <= v.high for v in numeric)
    caveat = " That may be far from the data, so it mainly anchors the equation." * is_far
    return f"The intercept, {number(value)}, is the expected {design.response} where {where}.{caveat}"


def _level(design: Design, term: TermColumns, column: str, position: int, value: float, proviso: str) -> str:
    rows = f"Rows where {column} is {design.layout[position].levels[0]}"
    baselines = set(design.variables[column].levels) - {design.layout[k].levels[0] for k in term.positions}
    if not baselines:
        return f"{rows} have an expected {design.response} of {number(value)} before other terms are added."
    return f"{rows} have {design.response} {_change(value)} on average than rows where it is {min(baselines)}{proviso}."


def _slope(design: Design, factor: Factor, value: float, proviso: str) -> str:
    name, step = factor.label, "one unit higher"
    match factor.expression:
        case Name(column):
            step = _STEPS.get(design.variables[column].kind, step)
        case Call("log", Name(column)):
            name, step, value = column, "1% higher", value * math.log(1.01)
    return f"Where {name} is {step}, {design.response} is {_change(value)} on average{proviso}."


def _change(value: float) -> str:
    return f"{number(abs(value), 4)} {'lower' if value < 0 else 'higher'}"
