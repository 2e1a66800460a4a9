"""Weighted sums over the fitted rows, read from the moments so that a saved model has them too."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from leastwise.design.block import Key
from leastwise.design.design import Design
from leastwise.design.formula.syntax import Factor
from leastwise.estimators.estimate import Estimate
from leastwise.support.arrays import Floats

Choice = tuple[Factor, str | int]  # a category's level, or one of a numeric factor's columns
Product = frozenset[Choice]
Signed = list[tuple[int, int]]  # columns of the layout, each with a sign

_EMPTY = 1e-12  # of the weights that a cell's was worked out from


def product_of(design: Design, key: Key) -> Product:
    """What a regressor's column multiplies."""
    levels, part, choices = list(key.levels), key.part, list[Choice]()
    for factor in reversed(design.formula.terms[key.term]):
        if design.levels_of(factor):
            choices.append((factor, levels.pop()))
        else:
            part, own = divmod(part, factor.width)
            choices.append((factor, own))
    return frozenset(choices)


def has_totals(estimate: Estimate) -> bool:
    """Absorbing loses them, and so do instruments that lack a constant."""
    formula = estimate.design.formula
    return estimate.offers("moments") and not formula.absorbed and (formula.intercept or not formula.instrumented)


class Totals:
    """Each is a share of the whole weight, and None if the model's columns do not determine it."""

    def __init__(self, estimate: Estimate) -> None:
        self.design, self.moments = estimate.design, estimate.system.moments

    def mean(self, product: Product) -> float | None:
        signed = self._signed(product)
        return None if signed is None else float(self._terms([(0, 1)], signed).sum())

    def share(self, cell: Product, other: Product = frozenset()) -> float | None:
        """Of the rows in a cell of categories, and in the `other` too. Exactly 0 if there are none."""
        left, right = self._signed(cell), self._signed(other)
        if left is None or right is None:
            return None
        terms = self._terms(left, right)
        return float(terms.sum()) if terms.sum() > _EMPTY * np.abs(terms).sum() else 0.0

    def _terms(self, left: Signed, right: Signed) -> Floats:
        (rows, row_signs), (columns, column_signs) = np.array(left).T, np.array(right).T
        sums, scale = self.moments.floats, self.moments.scale - self.moments.scale[0]
        shares = np.ldexp(sums[np.ix_(rows, columns)] / sums[0, 0], scale[rows, None] + scale[columns])
        return shares * np.outer(row_signs, column_signs)

    @cached_property
    def _positions(self) -> dict[Product, int]:
        regressors = enumerate(self.design.layout[1:-1], 1)
        return {frozenset(): 0} | {product_of(self.design, key): position for position, key in regressors}

    @cached_property
    def _coded(self) -> dict[frozenset[Factor], set[Choice]]:
        """By term, the choices that have columns."""
        coded: dict[frozenset[Factor], set[Choice]] = {}
        for product in self._positions:
            coded.setdefault(frozenset(factor for factor, _ in product), set()).update(product)
        return coded

    def _choices(self, factor: Factor) -> set[Choice]:
        return {(factor, level) for level in self.design.levels_of(factor)}

    def _signed(self, product: Product) -> Signed | None:
        if product in self._positions:
            return [(self._positions[product], 1)]
        factors = frozenset(factor for factor, _ in product)
        if factors in self._coded:  # a baseline is the whole less the other levels
            baseline = min(product - self._coded[factors], key=lambda choice: choice[0].label)
            rest = product - {baseline}
            return self._sum([(rest, 1), *((rest | {each}, -1) for each in self._choices(baseline[0]) - {baseline})])
        for term, coded in self._coded.items():  # else a larger term may have every level of a further category
            if factors < term and all(set() < self._choices(factor) <= coded for factor in term - factors):
                further = min(term - factors, key=lambda factor: factor.label)
                if all(choice in coded for choice in product):
                    return self._sum((product | {each}, 1) for each in self._choices(further))
        return None

    def _sum(self, products: Iterable[tuple[Product, int]]) -> Signed | None:
        found: Signed = []
        for product, sign in products:
            if (signed := self._signed(product)) is None:
                return None
            found += [(position, sign * own) for position, own in signed]
        return sorted(found)
