"""The conditions that tell a category's levels apart."""

import math
from itertools import pairwise

from leastwise.design.filling import MEAN_LEVEL, OTHER_LEVEL
from leastwise.design.formula import expressions as tree
from leastwise.design.formula.expressions import Call, Expression, Knots, settings_of, spelt
from leastwise.design.formula.syntax import MISSING_LEVEL, Factor
from leastwise.design.functions import seasons
from leastwise.design.functions.cohorts import Cohorts
from leastwise.design.functions.derived_levels import interval_names
from leastwise.errors import LeastwiseError
from leastwise.output.expression.inputs import ALWAYS
from leastwise.output.expression.operations import INFINITY
from leastwise.output.expression.shapes import may_be_infinite
from leastwise.output.expression.values import Translator
from leastwise.support.wording import printable


def level_conditions(translate: Translator, factor: Factor) -> dict[str, str]:
    """To be tried in order: the last may take any value that is left."""
    name, filling, levels = factor.column or "", translate.inputs.filling, translate.design.levels_of(factor)
    if not factor.is_stored:
        return _derived(translate, factor.expression, levels)
    takes_gaps, is_gap = factor.keeps_missing or name in filling.with_missing_level, translate.inputs.is_empty(name)
    conditions = {level: translate.language.has_level(name, level) for level in levels}
    if MISSING_LEVEL in levels and translate.design.variables[name].kind != "category":
        conditions[MISSING_LEVEL] = is_gap
    if name in filling.pooled:
        rest = OTHER_LEVEL if conditions.pop(OTHER_LEVEL, None) else MEAN_LEVEL
        conditions[rest] = ALWAYS if takes_gaps else f"NOT({is_gap})"
        if translate.design.variables[name].kind == "boolean":  # any other word is a fault, not a new level
            readable = [translate.language.has_level(name, level) for level in ("False", "True")]
            if takes_gaps:
                readable.append(is_gap)
            conditions[rest] = f"NOT({translate.language.both([f'NOT({each})' for each in readable])})"
    elif name in filling.with_missing_level and MISSING_LEVEL not in conditions:
        conditions[MEAN_LEVEL] = is_gap
    return conditions


def _derived(translate: Translator, expression: Expression, levels: tuple[str, ...]) -> dict[str, str]:
    if call := tree.adoption_in(expression):
        cohorts = Cohorts.from_settings(settings_of(call, translate.design.spec.learned))
        return {level: f"{translate.truth(cohorts.condition(call, level))} = 1" for level in levels}
    if isinstance(expression, Call) and expression.knots:
        return _intervals(translate, expression, expression.knots, levels)
    return _values(translate, expression, levels)


def _intervals(translate: Translator, call: Call, knots: Knots, levels: tuple[str, ...]) -> dict[str, str]:
    operations, breaks = translate.operations, settings_of(call, translate.design.spec.learned)
    x, margin = translate.extended(call.argument), translate.margin(call.argument)
    edges = dict(zip(interval_names(breaks, knots), pairwise(breaks), strict=True))

    def within(level: str) -> str:
        signs = ">=" if level[0] == "[" else ">", "<=" if level[-1] == "]" else "<"
        conditions = []
        for sign, edge in zip(signs, edges[level], strict=True):
            if math.isfinite(edge):
                y = operations.threshold(edge)
                conditions.append(operations.holds(x, sign, y))
                if margin:
                    conditions.append(translate.is_clear(x, y, margin))
            elif may_be_infinite(call.argument) and "=" not in sign:
                conditions.append(f"{x} {sign} {operations.threshold(math.copysign(INFINITY, edge))}")
        return translate.language.both(conditions or [f"{x} = {x}"])

    return {level: within(level) for level in levels}


def _values(translate: Translator, expression: Expression, levels: tuple[str, ...]) -> dict[str, str]:
    operations, x, margin = translate.operations, translate.plain(expression), translate.margin(expression)
    names = seasons.NAMES.get(expression.function, ()) if isinstance(expression, Call) else ()
    known = {"False": 0, "True": 1} | {name: k + 1 for k, name in enumerate(names)}
    values = {level: float(known.get(level, level)) for level in levels}
    if not margin:
        return {level: operations.holds(x, "=", operations.threshold(value)) for level, value in values.items()}
    if any(math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-15) for a, b in pairwise(sorted(values.values()))):
        raise LeastwiseError(
            f"Levels of {printable(spelt(expression))} differ only by rounding, which {translate.language.title} "
            "cannot follow. Add it to the data as a rounded column, and fit again."
        )
    return {level: f"ABS({x} - {operations.threshold(value)}) <= {margin}" for level, value in values.items()}
