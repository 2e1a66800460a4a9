"""Gathers a fit's columns into one sum, with a table of values for each category."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import compress, product

import numpy as np

from leastwise.design.formula.syntax import Factor
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.output.expression.languages import Language
from leastwise.output.expression.terms import Monomial, Polynomial, Translator, added, constant
from leastwise.prediction.needs import terms_with, unused_terms
from leastwise.support.arrays import Mask

Categories = tuple[Factor, ...]
Table = dict[tuple[str, ...], Fraction]  # by the levels of some categories


def expression_for(estimate: Estimate, language: Language) -> str:
    design, translate = estimate.design, Translator(estimate.design, language)
    if design.formula.absorbed:
        raise LeastwiseError(
            f"Absorbed effects are a table, which {language.title} cannot hold. Use predict(), or fit them with C()."
        )
    coefficients = [sum(map(Fraction, parts), Fraction()) for parts in np.nan_to_num(estimate.coefficients).T.tolist()]
    offsets = [translate.value(offset.expression, centred=True) for offset in design.formula.offsets]
    total = _combination(
        translate, [Fraction()] * (not design.intercept) + coefficients, offsets, unused_terms(estimate)
    )
    conditions = list(_estimable(estimate, translate))
    return translate.checked(language.cases([(language.both(conditions), total)]) if conditions else total)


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
    design, language = translate.design, translate.language
    tables: dict[tuple[Categories, Monomial], Table] = defaultdict(lambda: defaultdict(Fraction))
    plain = [constant(coefficients[0]), *offsets]
    for categories, levels, polynomial in _columns(translate, coefficients, unused):
        for monomial, value in polynomial.items():
            tables[categories, monomial][levels] += value
    addends = []
    for (categories, monomial), table in tables.items():
        cells = list(product(*map(design.levels_of, categories)))
        plain.append({monomial: (first := table[cells[0]])})  # what all levels share may cancel against the rest
        if categories:
            lookup = language.cases(
                (
                    language.both(list(map(translate.has_level, categories, cell))),
                    language.number(float(table[cell] - first)),
                )
                for cell in cells
            )
            addends.append(translate.checked(" * ".join([lookup, *monomial])))
    return translate.summed([translate.text(added(*plain)), *addends])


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
            yield categories, key.levels, reduce(translate.times, columns, constant(coefficients[position]))
