"""Average slopes: the derivative of the fitted value in each numeric column, averaged over the rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np

from leastwise.data.columns import Numbers
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.formula.expressions import Name
from leastwise.design.formula.syntax import Factor
from leastwise.design.functions.derivatives import derivative, factor_derivatives, smooth_inputs
from leastwise.design.functions.unfilled import FilledEvaluator
from leastwise.design.interactions import term_columns
from leastwise.design.rows import Rows
from leastwise.design.width import FOR_ROWS
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.inference.after.answer import Answer
from leastwise.inference.after.linear import Combinations, as_lists, inferred, undefined_notes
from leastwise.prediction.grid import check_width, numeric_inputs
from leastwise.prediction.weighted import check_weighted
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import listed

_UNITS = {"date": "day", "datetime": "second"}


@frozen(kw_only=True)
class _Differentiating(FilledEvaluator):
    """Gives one factor's derivatives for its values, so that a term's columns are one step of the product rule."""

    chosen: Factor
    name: str

    def factor(self, factor: Factor) -> list[Numbers]:
        if factor != self.chosen:
            return super().factor(factor)
        return [Numbers((column,), 0.0) for column in factor_derivatives(self, factor, self.name)]


def slopes(estimate: Estimate, rows: Rows, level: float, weighted: bool = False) -> Answer:
    design = estimate.design
    if weighted:
        check_weighted(design)
    check_width(design)
    numeric = (f for f in design.formula.factors_and_offsets if not design.levels_of(f))
    inputs = {factor: smooth_inputs(factor.expression) for factor in numeric}
    sloping = set().union(*inputs.values())
    if not (names := [name for name in design.variables if name in sloping]):
        raise LeastwiseError("The model has no numeric predictor with a slope. For a category, use --means.")
    with np.errstate(invalid="ignore"):
        sums = rows.fold(partial(_block_sums, estimate, inputs, names, weighted), add, False)
    if sums is None or not sums[0, 0]:
        raise LeastwiseError(
            "The data has no complete rows to average over. If it is an iterator, it has been used up."
        )
    count, offsets = sums[0, 0], sums[-1].copy()
    sums[[0, -1]] = 0
    found = Combinations.of(estimate, sums[None] / count, offsets / count)
    values, stderr = found.estimates, found.stderr
    notes = (*_notes(design, names, weighted), *undefined_notes(estimate, "slope", values, stderr, found.degrees))
    columns = {"name": names} | as_lists(inferred(estimate, values, stderr, level, found.degrees))
    return Answer("slopes", "average slope in", names, columns, notes)


def _block_sums(
    estimate: Estimate, inputs: dict[Factor, set[str]], names: list[str], weighted: bool, block: Block
) -> Floats:
    """Layout × names. The row of the ones has the rows' weight, and that of the response has the offsets' slopes."""
    design = estimate.design
    design.check_levels(block)
    weights = estimate.was_fitted(block) * (block.weights if weighted and block.weights is not None else 1.0)

    def weighed(values: Floats, rows: Integers | slice = slice(None)) -> Floats:
        return np.where(weights[rows] > 0, values * weights[rows], 0)  # a row left out may have no finite slope

    sums, index = np.zeros((len(design.layout), len(names))), {name: k for k, name in enumerate(names)}
    sums[0] = total = weights.sum()
    for term, columns in zip(design.formula.terms, design.terms, strict=True):
        for factor, name in ((f, each) for f in term for each in inputs.get(f, ())):
            if len(term) == 1 and factor.column == name:
                sums[columns.positions, index[name]] += total
                continue
            rows = _Differentiating(**vars(block.origin.evaluator) | {"strict": False}, chosen=factor, name=name)
            one_term = replace(design.formula, terms=(term,))
            dense, sparse = term_columns(one_term, block.origin.census, rows, block.origin.labels, FOR_ROWS)
            totals = {key: weighed(column.parts[0]).sum() for key, column in dense.items()}
            if sparse:
                values = weighed(sparse.values[0], sparse.rows)
                totals |= zip(sparse.keys, np.bincount(sparse.columns, values, len(sparse.keys)), strict=True)
            for position in columns.positions:
                sums[position, index[name]] += totals.get(design.layout[position]._replace(term=0), 0)
    for offset in design.formula.offsets:
        for name in inputs[offset]:
            sums[-1, index[name]] += weighed(derivative(block.origin.evaluator, offset.expression, name)).sum()
    return sums


def _notes(design: Design, names: list[str], weighted: bool) -> Iterator[str]:
    if weighted:
        yield "Slopes are averaged over the rows with their weights."
    elif design.spec.weights is not None:
        yield "Slopes are averaged over the rows equally. To use the weights, add --weighted (weighted=True)."
    if not isinstance(design.formula.response.expression, Name):
        yield f"Slopes are of {design.response}, not of the column as it was measured."
    for name in names:
        if unit := _UNITS.get(design.variables[name].kind):
            yield f"The slope in {name} is for one {unit}."
    if flat := [name for name in numeric_inputs(design) if name not in names]:
        yield f"There is no slope in {listed(flat)}, which the model uses only in steps."
