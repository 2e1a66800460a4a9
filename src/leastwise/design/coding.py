"""Treatment coding, by R's rules (Chambers and Hastie, "Statistical Models in S", chapter 2)."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import product

from leastwise.data.columns import Kind
from leastwise.data.levels import level_of
from leastwise.design.block import ONE, RESPONSE, Key
from leastwise.design.design import Design, Variable
from leastwise.design.formula.syntax import Factor, Name, spelt
from leastwise.design.formula.terms import Formula
from leastwise.design.width import check_columns
from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted, suggestion


def coded_design(
    formula: Formula, variables: dict[str, Variable], response_kinds: dict[str, Kind], weights: str | None, limit: int
) -> Design:
    names, layout = ["Intercept"] * formula.intercept, [ONE]
    needs_constant = not formula.intercept
    containing: dict[Factor, set[int]] = defaultdict(set)
    for number, term in enumerate(formula.terms):
        choices: list[list[tuple[str, int | str]]] = []
        for factor in term:
            if levels := _levels(factor, variables):
                # The baseline is dropped if an earlier term covers the rest of this one. With no intercept, the
                # first category keeps all its levels, to stand in for the constant.
                others = [containing[other] for other in term if other != factor]
                covered = not others or bool(set.intersection(*others))
                keeps_all, needs_constant = needs_constant or not covered, False
                choices.append([(f"{factor.label}[{level}]", level) for level in levels[not keeps_all :]])
            else:
                choices.append([(name, power) for power, name in enumerate(_numeric_names(factor))])
        check_columns(len(layout) - 1 + math.prod(map(len, choices)), limit)
        for backwards in product(*reversed(choices)):  # the first factor varies fastest
            part, cell = 0, []
            for factor, (_, choice) in zip(term, reversed(backwards), strict=True):
                if isinstance(choice, str):
                    cell.append(choice)
                else:
                    part = part * (factor.degree or 1) + choice
            names.append(":".join(name for name, _ in reversed(backwards)))
            layout.append(Key(number, part, tuple(cell)))
        for factor in term:
            containing[factor].add(number)
    return Design(
        formula,
        formula.response.label,
        formula.intercept,
        tuple(names),
        (*layout, RESPONSE),
        variables,
        weights,
        response_kinds,
    )


def _levels(factor: Factor, variables: Mapping[str, Variable]) -> list[str]:
    """Baseline first; empty for a numeric factor."""
    variable = variables.get(factor.column or "")
    if variable is None or not (factor.categorical or variable.kind in ("category", "boolean")):
        return []
    if factor.baseline is None:
        return list(variable.levels)
    if (baseline := level_of(factor.baseline)) not in variable.levels:
        raise LeastwiseError(
            f"The baseline {quoted(baseline)} is not a level of {quoted(factor.column)} in the rows used. "
            f"{suggestion(baseline, variable.levels, 'levels')}"
        )
    return [baseline, *(level for level in variable.levels if level != baseline)]


def _numeric_names(factor: Factor) -> list[str]:
    if not factor.degree:
        return [factor.label]
    base = spelt(factor.expression)
    raised = base if isinstance(factor.expression, Name) or base.endswith(")") else f"({base})"
    return [base, *(f"{raised}^{power}" for power in range(2, factor.degree + 1))]
