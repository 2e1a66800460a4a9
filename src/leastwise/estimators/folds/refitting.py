"""The held-out error of any fit: each training set is fitted afresh, and predicts the fold that it lacks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from operator import add, eq, lt, ne

import numpy as np

from leastwise.design.block import Block
from leastwise.design.census import Census
from leastwise.design.design import Design
from leastwise.design.linear import linear_predictor
from leastwise.design.rows import ReaderWrapper, Rows
from leastwise.design.spec import Errors, Spec
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.estimators.folds.assignment import FOLD, assignment_for, check_least_folds, check_most_folds
from leastwise.estimators.folds.relearning import FoldCounts, Relearning
from leastwise.estimators.folds.scheme import scheme_of
from leastwise.estimators.folds.section import Validation
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen


def validate_by_refitting(rows: Rows, whole: Estimate, fit: Callable[[Rows], Estimate]) -> Validation:
    design = whole.design
    labelled = assignment_for(rows).labelled(rows)
    folds = sorted(labelled.fold(_folds_in, _joined_folds, False) or ())
    if (scheme := scheme_of(design.spec)) == "forward":
        folds = folds[1:]
    trains = lt if scheme == "forward" else ne
    check_least_folds(design.spec, len(folds))
    plain = replace(design, spec=replace(design.spec, folds=None, errors=Errors(), smearing=False, bootstrap=None))
    labelled = replace(labelled, reader=_WithDesign(labelled.reader, plain))
    errors, lacking = HeldOutErrors(), np.zeros(len(whole.coef), bool)
    counts = labelled.fold(partial(FoldCounts.of, design.spec), add, False) if design.spec.filling else None
    for fold in folds:
        relearning = counts.relearning(design, fold) if counts else Relearning.of({})
        relearned = labelled.mapped(partial(relearning.of_block, design.widened.layout), None)
        training, held_out = (relearned.mapped(partial(_side, fold, relation), None) for relation in (trains, eq))
        try:
            estimate = fit(training)
        except LeastwiseError as error:
            raise LeastwiseError(f"With one of the {len(folds):,} folds held out, the fit fails. {error}") from None
        errors += held_out.fold(partial(HeldOutErrors.of, estimate), add, True) or HeldOutErrors()
        if not whole.df_absorbed:  # with effects, the rows that need such a column go unpredicted
            lacking |= np.isnan(estimate.coef) & ~np.isnan(whole.coef) & ~np.isin(design.columns, relearning.emptied)
    names = tuple(name for name, lacks in zip(design.names, lacking, strict=True) if lacks)
    return Validation(errors.rmse, len(folds), names, errors.unpredicted, scheme=scheme)


@frozen
class HeldOutErrors:
    """Norms rather than sums of squares, which could overflow."""

    norm: float = 0.0  # √(Σ w·e²)
    root_weight: float = 0.0  # √(Σ w)
    unpredicted: int = 0

    @classmethod
    def of(cls, estimate: Estimate, block: Block) -> "HeldOutErrors":
        errors = block.columns[estimate.design.layout[-1]] - _predictions(estimate, block)
        known = ~np.isnan(errors)
        roots = np.ones(known.sum()) if block.weights is None else np.sqrt(block.weights[known])
        return cls(_norm(roots * errors[known]), _norm(roots), len(block) - len(roots))

    def __add__(self, other: "HeldOutErrors") -> "HeldOutErrors":
        norm, root_weight = math.hypot(self.norm, other.norm), math.hypot(self.root_weight, other.root_weight)
        return HeldOutErrors(norm, root_weight, self.unpredicted + other.unpredicted)

    @property
    def rmse(self) -> float:
        return self.norm / self.root_weight if self.root_weight else math.nan


def _norm(values: Floats) -> float:
    power = np.frexp(np.abs(values).max(initial=0))[1]
    with np.errstate(over="ignore"):
        return float(np.ldexp(np.linalg.norm(np.ldexp(values, -power)), power))


def _predictions(estimate: Estimate, block: Block) -> Floats:
    """NaN where the absorbed effects are undetermined."""
    seen = np.ones(len(block), bool)
    for unseen in estimate.unseen(block).values():
        seen &= ~unseen
    predictions = np.full(len(block), np.nan)
    if seen.any():
        predictions[seen] = estimate.predict(block.take(np.flatnonzero(seen)))
    if not estimate.df_absorbed and (gaps := np.isnan(predictions) & seen).any():
        # A slope with no estimate counts as zero, as it does on the route from moments.
        predictions[gaps] = linear_predictor(estimate.design, estimate.coefficients, block)[gaps]
    return predictions


def _folds_in(block: Block) -> set[int]:
    return _joined_folds(set(), set(np.unique(block.groupings[FOLD].keys).tolist()))


def _joined_folds(a: set[int], b: set[int]) -> set[int]:
    check_most_folds(len(both := a | b))
    return both


def _side(fold: int, relation: Callable[[Integers, int], Mask], block: Block, precise: bool) -> Iterator[Block]:
    """The rows whose fold has this relation to the one given, with a census that counts only them."""
    if len(rows := np.flatnonzero(relation(block.groupings[FOLD].keys, fold))):
        some = block.take(rows)
        yield replace(some, origin=replace(some.origin, census=Census(len(rows)), ledger=None))


@dataclass
class _WithDesign(ReaderWrapper):
    """Every training set has the columns of the whole, so that it can predict any row."""

    design: Design

    @property
    def spec(self) -> Spec:
        return self.design.spec

    def designs(self, census: Census) -> list[Design]:
        return [self.design]
