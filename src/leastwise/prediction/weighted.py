"""The design's columns averaged over the fitted rows with their weights, as if every row had the settings."""

import numpy as np

from leastwise.design.design import Design
from leastwise.design.formula.expressions import names_in
from leastwise.design.formula.syntax import Factor
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.prediction.grid import Grid, Settings, check_width, evaluator, labels_at
from leastwise.prediction.totals import Totals, has_totals, product_of
from leastwise.support.arrays import Floats
from leastwise.support.wording import quoted


def check_weighted(design: Design) -> None:
    if design.spec.weights is None:
        raise LeastwiseError(
            "This fit has no weights to average with. Give it some, or leave out --weighted (weighted= in Python)."
        )


def check_totals(estimate: Estimate) -> None:
    if not has_totals(estimate):
        raise LeastwiseError(
            "Weighted means need the sums of the columns, which this fit does not keep. Fit by least squares with an "
            "intercept and C(name) for any absorbed effect, or leave out --weighted (weighted= in Python)."
        )


def weighted_grid(estimate: Estimate, settings: Settings) -> Grid:
    design, totals = estimate.design, Totals(estimate)
    check_width(design)
    rows = evaluator(design, settings)
    labels, _, is_defined = labels_at(design, rows, settings)
    fixed = {factor for factor in design.formula.factors_and_offsets if _is_set(factor, settings)}
    if free := [offset for offset in design.formula.offsets if offset not in fixed]:
        raise _unknown(free[0].label)

    def values(factor: Factor, choice: str | int) -> Floats:
        if isinstance(choice, int):
            return rows.factor(factor)[choice].parts[0]
        column = labels[factor.column or ""]
        return np.array([level == choice for level in column.levels], float)[column.codes]

    columns = np.ones((len(design.layout), len(is_defined)))
    columns[-1] = 0
    with np.errstate(all="ignore"):
        for position, key in enumerate(design.layout[1:-1], 1):
            product = product_of(design, key)
            averaged = frozenset(choice for choice in product if choice[0] not in fixed)
            if (mean := totals.mean(averaged)) is None:
                raise _unknown(design.name_at(position))
            columns[position] = mean
            for factor, choice in sorted(product - averaged, key=lambda choice: choice[0].label):
                columns[position] *= values(factor, choice)
        offset = sum((rows.value(each.expression).parts[0] for each in design.formula.offsets), columns[-1].copy())
    columns[:, ~(is_defined & np.isfinite(offset) & np.isfinite(columns).all(axis=0))] = np.nan
    return Grid(columns[None], offset)


def _is_set(factor: Factor, settings: Settings) -> bool:
    inputs = set(names_in(factor.expression))
    if factor.column in settings or inputs <= settings.keys():
        return True
    if inputs & settings.keys():
        raise _unknown(factor.label)
    return False


def _unknown(label: str) -> LeastwiseError:
    return LeastwiseError(
        f"This fit does not know the weighted mean of {quoted(label)} at each level. Give its inputs values with "
        "--hold NAME=VALUE (hold= in Python)."
    )
