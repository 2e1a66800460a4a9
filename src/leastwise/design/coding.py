"""Treatment coding, by R's rules (Chambers and Hastie, "Statistical Models in S", chapter 2)."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

from leastwise.data.levels import level_of
from leastwise.design.block import ONE, Key, response_key
from leastwise.design.design import Design, Variable, levels_of
from leastwise.design.formula.expressions import Name, adoption_in, spelt
from leastwise.design.formula.syntax import Factor
from leastwise.design.formula.terms import Formula
from leastwise.design.functions.cohorts import Cell, cell_levels
from leastwise.design.spec import Spec
from leastwise.design.width import Capacity
from leastwise.errors import LeastwiseError
from leastwise.support.wording import quoted, suggestion


def coded_designs(
    spec: Spec, variables: dict[str, Variable], others: dict[str, Variable], capacity: Capacity
) -> list[Design]:
    """One for each response."""
    formula = spec.formula
    if formula.is_positional:  # nothing to code, and there may be millions of columns
        columns = dict(zip(map(Key, range(len(variables))), variables, strict=True))
    else:
        columns = _coded_columns(formula.with_instruments(), others | variables, capacity)
    instruments = (
        {key: name for key, name in columns.items() if key.term >= len(formula.terms)} if formula.instruments else {}
    )
    count = len(columns) - len(instruments)
    names, keys = tuple(columns.values())[:count], tuple(columns)[:count]
    if formula.intercept:
        names = ("Intercept", *names)
    return [
        Design(
            replace(spec, formula=formula.for_response(response)),
            names,
            (ONE, *keys, response_key(response.label)),
            variables,
            others,
            instruments,
        )
        for response in formula.responses
    ]


def _coded_columns(formula: Formula, variables: Mapping[str, Variable], capacity: Capacity) -> dict[Key, str]:
    _check_nestings(formula, variables)
    _check_adoption(formula)
    columns: dict[Key, str] = {}
    needs_constant = not (formula.intercept or formula.absorbed)
    containing: dict[Factor, set[int]] = defaultdict(set)
    for number, term in enumerate(formula.terms):
        choices: list[list[tuple[str, int | str]]] = []
        for factor in term:
            if adoption_in(factor.expression):
                choices.append([(f"{factor.label}[{level}]", level) for level in _cells(factor, variables)])
            elif levels := levels_of(factor, variables):
                # The baseline is dropped if an earlier term covers the rest of this one. With no intercept, the
                # first category keeps all its levels, to stand in for the constant.
                others = [containing[other] for other in term if other != factor]
                covered = not others or bool(set.intersection(*others))
                keeps_all, needs_constant = needs_constant or not covered, False
                coded = _baseline_first(factor, levels)[not keeps_all :]
                coded = levels if keeps_all and others else coded  # an event study's periods stay in order
                choices.append([(f"{factor.label}[{level}]", level) for level in coded])
            else:
                choices.append([(name, power) for power, name in enumerate(_numeric_names(factor))])
        capacity.check(len(columns) + math.prod(map(len, choices)))
        for backwards in product(*reversed(choices)):  # the first factor varies fastest
            part, cell = 0, []
            for factor, (_, choice) in zip(term, reversed(backwards), strict=True):
                if isinstance(choice, str):
                    cell.append(choice)
                else:
                    part = part * factor.width + choice
            columns[Key(number, part, tuple(cell))] = ":".join(name for name, _ in reversed(backwards))
        for factor in term:
            containing[factor].add(number)
    return columns


def _check_nestings(formula: Formula, variables: Mapping[str, Variable]) -> None:
    """Among numbers alone, '/' was surely meant to divide."""
    for factors in formula.nestings:
        if factors and not any(levels_of(factor, variables) for factor in factors):
            raise LeastwiseError(
                f"Outside I(), '/' nests terms within a category, but {quoted(factors[0].label)} is a number. To "
                "divide, write I(a/b). To nest, write C(a)/b."
            )


def _check_adoption(formula: Formula) -> None:
    uses = [k for k, term in enumerate(formula.terms) if any(adoption_in(factor.expression) for factor in term)]
    if uses and (len(uses) > 1 or len(formula.terms[uses[0]]) > 1):
        raise LeastwiseError(
            "sunab() must be a term by itself, and appear once. For its effects in each group, use --by (lw.fit_by)."
        )


def _cells(factor: Factor, variables: Mapping[str, Variable]) -> tuple[str, ...]:
    cells = cell_levels(levels_of(factor, variables))
    if not any(Cell.of(level).period >= 0 for level in cells):
        raise LeastwiseError(f"No treated row of {quoted(factor.label)} is left to fit. Check the gaps in those rows.")
    return cells


def _baseline_first(factor: Factor, levels: tuple[str, ...]) -> tuple[str, ...]:
    if (baseline := levels[0] if factor.baseline is None else level_of(factor.baseline)) not in levels:
        raise LeastwiseError(
            f"The baseline {quoted(baseline)} is not a level of {quoted(factor.column)} in the rows used. "
            f"{suggestion(baseline, levels, 'levels')}"
        )
    return (baseline, *(level for level in levels if level != baseline))


def _numeric_names(factor: Factor) -> list[str]:
    if not factor.degree:
        return [f"{factor.label}[{k + 1}]" for k in range(factor.width)] if factor.width > 1 else [factor.label]
    base = spelt(factor.expression)
    raised = base if isinstance(factor.expression, Name) or base.endswith(")") else f"({base})"
    return [base, *(f"{raised}^{power}" for power in range(2, factor.degree + 1))]
