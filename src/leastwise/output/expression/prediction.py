"""Gathers a fit's columns into one sum, with a table of values for each category."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import compress, product

import numpy as np

from leastwise.design.filling import MEAN_LEVEL, Filling
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.gaps import coverable
from leastwise.design.new_data import without_terms
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.output.expression.excel import Excel
from leastwise.output.expression.inputs import ALWAYS, Inputs
from leastwise.output.expression.languages import Language
from leastwise.output.expression.levels import level_conditions
from leastwise.output.expression.operations import Operations, SheetOperations
from leastwise.output.expression.polynomials import Monomial, Polynomial, added, constant
from leastwise.output.expression.values import Translator
from leastwise.prediction.needs import terms_with, unused_terms
from leastwise.support.arrays import Mask

Categories = tuple[Factor, ...]
Table = dict[tuple[str, ...], Fraction]  # by the levels of some categories


def expression_for(estimate: Estimate, language: Language) -> str:
    design, unused = estimate.design, unused_terms(estimate)
    formula = without_terms(design.formula, unused)
    covered = coverable([factor.expression for factor in formula.factors_and_offsets])
    operations = SheetOperations(language) if isinstance(language, Excel) else Operations(language)
    translate = Translator(Inputs(design, operations, design.spec.filling or Filling()), covered)
    if design.formula.absorbed:
        raise LeastwiseError(
            f"Absorbed effects are a table, which {language.title} cannot hold. Use predict(), or fit them with C()."
        )
    coefficients = [sum(map(Fraction, parts), Fraction()) for parts in np.nan_to_num(estimate.coefficients).T.tolist()]
    offsets = [translate.centred(offset.expression) for offset in design.formula.offsets]
    total = _combination(translate, coefficients if design.intercept else [Fraction(), *coefficients], offsets, unused)
    conditions = list(_estimable(estimate, translate))
    return operations.checked(language.cases([(language.both(conditions), total)]) if conditions else total)


def _estimable(estimate: Estimate, translate: Translator) -> Iterator[str]:
    """A row must keep each dependency that the fitted rows had, or an aliased column would count."""
    if not estimate.solved or not np.isnan(estimate.coef).any():
        return
    moments, found = estimate.system.moments, estimate.system.dependencies
    for position, values in zip(estimate.system.aliased, found.values, strict=True):
        slack = 1e-7 * (moments.spreads[position] or moments.norms[0]) + 1e-13 * np.abs(values) @ moments.norms
        scale = np.where(moments.norms > 0, moments.scale, 0)
        weights = np.ldexp(values, scale[0] - scale) * moments.norms[0] / slack
        unused = ~terms_with(estimate.design, weights[estimate.design.columns] != 0)
        yield f"ABS({_combination(translate, list(map(Fraction, weights[:-1].tolist())), [], unused)}) <= 1"


def _combination(
    translate: Translator, coefficients: Sequence[Fraction], offsets: list[Polynomial], unused: Mask
) -> str:
    """Of the layout's columns. A weight of zero stays unless its term is `unused`, so that a gap gives no value."""
    design = translate.design
    tables: dict[tuple[Categories, Monomial], Table] = defaultdict(lambda: defaultdict(Fraction))
    plain = [constant(coefficients[0]), *offsets]
    for categories, levels, polynomial in _columns(translate, coefficients, unused):
        for monomial, value in polynomial.items():
            tables[categories, monomial][levels] += value
    addends = []
    for (categories, monomial), table in tables.items():
        first = table[tuple(design.levels_of(factor)[0] for factor in categories)]
        plain.append({monomial: first})  # what all levels share may cancel against the rest
        if categories:
            factors = [_lookup(translate, categories, table, first)]
            if monomial:
                largest = max(abs(value - first) for value in table.values())
                factors.append(translate.operations.product(monomial, float(largest)))
            addends.append(translate.operations.checked(" * ".join(factors)))
    return translate.operations.summed([translate.algebra.text(added(*plain)), *addends])


def _lookup(translate: Translator, categories: Categories, table: Table, less: Fraction) -> str:
    language, choices = translate.language, []
    for cell in product(*(level_conditions(translate, factor).items() for factor in categories)):
        levels, conditions = zip(*cell, strict=True)
        value = _effect(translate.inputs.filling, categories, table, levels) - less
        choices.append((language.both(list(conditions)), language.number(float(value))))
    if len(categories) == 1 and choices[-1][0] == ALWAYS:  # after a lasso, most levels are like the rest
        choices = [choice for choice in choices[:-1] if choice[1] != choices[-1][1]] + choices[-1:]
    return language.cases(choices)


def _effect(filling: Filling, categories: Categories, table: Table, levels: tuple[str, ...]) -> Fraction:
    """With the mean over a category's levels, for a level that stands for that."""
    shares = [
        filling.shares(factor.column or "") if level == MEAN_LEVEL else {level: 1.0}
        for factor, level in zip(categories, levels, strict=True)
    ]
    weights = product(*(map(Fraction, each.values()) for each in shares))
    return sum(
        (table[cell] * math.prod(parts) for cell, parts in zip(product(*shares), weights, strict=True)), Fraction()
    )


def _columns(
    translate: Translator, coefficients: Sequence[Fraction], unused: Mask
) -> Iterator[tuple[Categories, tuple[str, ...], Polynomial]]:
    design = translate.design
    for term, factors in compress(zip(design.terms, design.formula.terms, strict=True), ~unused):
        categories = tuple(factor for factor in factors if design.levels_of(factor))
        numeric = [factor for factor in factors if factor not in categories]
        if len(factors) == len(numeric) == 1 and numeric[0].width > 1 and not numeric[0].degree:
            yield (), (), translate.spline(numeric[0], np.array([coefficients[k] for k in term.positions], float))
            continue
        if categories and not term.positions:  # it had one level, and any other is unseen
            yield categories, (), constant(0)
        for position in term.positions:
            key = design.layout[position]
            parts = np.unravel_index(key.part, [factor.width for factor in numeric] or 1)
            columns = map(translate.column, numeric, map(int, parts))
            yield categories, key.levels, reduce(translate.algebra.times, columns, constant(coefficients[position]))
