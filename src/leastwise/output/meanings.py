"""What each coefficient means, in a plain sentence. Association, never cause."""

import math
from collections import Counter
from collections.abc import Iterator

from leastwise.design.design import Design, Term
from leastwise.formula.syntax import Call, Factor, Name, names_in
from leastwise.model.model import Model
from leastwise.output.summary import number, percent
from leastwise.wording import listed, printable

_MOST = 40
_STEPS = {"date": "one day later", "datetime": "one second later"}


def meanings(model: Model) -> list[str]:
    sentences = [printable(sentence) for sentence, _ in zip(_sentences(model), range(_MOST), strict=False)]
    return sentences + ["The table lists the other coefficients."] * (len(model.coef) > _MOST)


def _sentences(model: Model) -> Iterator[str]:
    design, intervals = model.design, model.conf_int()
    if design.intercept:
        yield _intercept(design, model.coef[0])
    terms = design.formula.terms if design.formula else [(Factor(name, Name(name)),) for name in design.variables]
    uses = Counter(name for term in terms for name in {name for factor in term for name in names_in(factor.expression)})
    for term, factors in zip(design.terms, terms, strict=True):
        for position in term.positions:
            k = position - (not design.intercept)
            value, (low, high) = model.coef[k], intervals[k]
            if math.isnan(value):
                yield f"{design.names[k]} repeats what other columns say, so the data cannot give it an effect of its own."
                continue
            sentence = _effect(design, term, factors, position, value, uses)
            if low < 0 < high:
                sentence += (
                    f" Its {percent(model.level)} interval includes zero, so the data does not settle the direction."
                )
            yield sentence


def _intercept(design: Design, value: float) -> str:
    if not design.variables:
        return f"The average of {design.response} is {number(value)}."
    has_levels = any(variable.levels for variable in design.variables.values())
    numeric = [v for v in design.variables.values() if not v.levels]
    where = listed(["every numeric term is zero"] * bool(numeric) + ["every category is at its baseline"] * has_levels)
    is_far = any(v.low is not None and v.high is not None and not v.low <= 0 <= v.high for v in numeric)
    caveat = " The data does not reach that point, so it only anchors the equation." * is_far
    return f"The intercept, {number(value)}, is the expected {design.response} where {where}.{caveat}"


def _effect(
    design: Design, term: Term, factors: tuple[Factor, ...], position: int, value: float, uses: Counter[str]
) -> str:
    name, response, factor = design.name_at(position), design.response, factors[0]
    columns = list(dict.fromkeys(column for each in factors for column in names_in(each.expression)))
    if len(factors) > 1:
        return f"{name}, {number(value)}, is an interaction: how {factor.label} goes with {response} depends on {listed([f.label for f in factors[1:]])}."
    is_shared = any(uses[column] > 1 for column in columns)
    others = ", other things in the model being equal" * (len(design.variables) > len(columns))
    if levels := design.layout[position].levels:
        proviso = ", where the terms that it interacts with are zero or at their baseline" if is_shared else others
        unlisted = set(design.variables[columns[0]].levels) - {design.layout[k].levels[0] for k in term.positions}
        if not unlisted:
            return f"Rows where {columns[0]} is {levels[0]} have an expected {response} of {number(value)} before other terms are added."
        return f"Rows where {columns[0]} is {levels[0]} have {response} {_change(value)} on average than rows where it is {min(unlisted)}{proviso}."
    if is_shared or factor.degree > 1:
        return f"{name}, {number(value)}, is one of several terms in {listed(columns)}, which only make sense together: read the plot, not this number alone."
    step = _STEPS.get(design.variables[columns[0]].kind, "one unit higher") if factor.column else "one unit higher"
    match factor.expression:
        case Call("log", Name(column)):
            name, step, value = column, "1% higher", value * math.log(1.01)
    return f"Where {name} is {step}, {response} is {_change(value)} on average{others}."


def _change(value: float) -> str:
    return f"{number(abs(value), 4)} {'lower' if value < 0 else 'higher'}"
