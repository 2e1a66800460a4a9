"""A function of the coefficients, such as a turning point, with its error by the delta method."""

import re
from collections.abc import Sequence

import numpy as np

from leastwise.arithmetic.expansion import PRECISE_DOUBLES
from leastwise.data.columns import Numbers
from leastwise.data.places import Places
from leastwise.design.formula import expressions as tree
from leastwise.design.formula.arithmetic import ExpressionParser
from leastwise.design.formula.expressions import Call, Expression, Name, Text
from leastwise.design.functions.derivatives import derivative
from leastwise.design.functions.evaluation import Evaluator
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.linear import Combinations, as_lists, inferred, undefined_notes
from leastwise.prediction.grid import check_width
from leastwise.support.arrays import Floats
from leastwise.support.wording import quoted, suggestion


def functions(estimate: Estimate, texts: Sequence[str], level: float) -> Answer:
    check_width(estimate.design)
    values, gradients = zip(*(_linearised(estimate, text) for text in texts), strict=True)
    found = Combinations.of(estimate, np.array(gradients).T[None])
    stderr, df = found.stderr, found.degrees
    columns = {"name": list(texts)} | as_lists(inferred(estimate, np.array(values), stderr, level, df) | {"df": df})
    notes = undefined_notes(estimate, "combination", np.array(values), stderr, df)
    return Answer("combinations", "combination", list(texts), columns, tuple(notes))


def _linearised(estimate: Estimate, text: str) -> tuple[float, Floats]:
    """Its value, and its gradient over the layout."""
    design, expression = estimate.design, _parsed(estimate.design.names, text)
    index = {name: design.names.index(name) for name in tree.names_in(expression)}
    for name, k in index.items():
        if np.isnan(estimate.coef[k]):
            raise LeastwiseError(f"{quoted(name)} is aliased and has no estimate. Use the terms that it depends on.")
    columns = {name: Numbers(tuple(estimate.coefficients[:, [k]]), 0.0) for name, k in index.items()}
    rows = Evaluator(columns=columns, places=Places.of_rows("", 0, 1), doubles=PRECISE_DOUBLES, strict=False)
    value, gradient = float(rows.value(expression).parts[0][0]), np.zeros(len(design.layout))
    for name, k in index.items():
        gradient[design.columns[k]] = derivative(rows, expression, name)[0]
    if not np.isfinite([value, *gradient]).all():
        raise LeastwiseError(
            f"{quoted(text)} has no finite value or slope at the estimates. Check its divisions, roots and logarithms."
        )
    return value, gradient


def _parsed(names: Sequence[str], text: str) -> Expression:
    """Names hold brackets, colons and signs, so the longest that fits at a place is put in backticks first."""
    if not isinstance(text, str):
        raise LeastwiseError(f"A combination is text such as 'a / b', not {type(text).__name__}.")
    present = sorted((name for name in names if name in text), key=len, reverse=True)
    pattern = r"`(?:[^`\\]|\\.)*`" + "".join(rf"|(?<![\w.]){re.escape(name)}(?![\w.(\[])" for name in present)

    def marked(match: re.Match[str]) -> str:
        return "`" + re.sub(r"([`\\])", r"\\\1", match[0]) + "`" if match[0] in present else match[0]

    parser = ExpressionParser(re.sub(pattern, marked, text), "combination", knows_pi=True)
    expression = parser.arithmetic()
    for name in parser.names:
        if name not in names:
            raise LeastwiseError(f"The fit has no coefficient {quoted(name)}. {suggestion(name, names, 'names')}")
    if parser.token.kind != "end":
        raise parser.expected("an operator")
    if not parser.names or any(map(_is_for_columns, tree.walk(expression))):
        raise LeastwiseError(f"{quoted(text)} must be arithmetic on the coefficients, such as '-a / (2*b)'.")
    return expression


def _is_for_columns(part: Expression) -> bool:
    is_of_time = (isinstance(part, Call) and part.function in tree.CALENDAR) or (isinstance(part, Name) and part.lag)
    return bool(is_of_time) or isinstance(part, Text) or tree.is_condition(part)
