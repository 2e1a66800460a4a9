"""Which of some dependent columns loses its estimate. As in R it is the last, unless that would mislead."""

import numpy as np

from leastwise.design.design import Design
from leastwise.moments.basis import AliasRule, Basis, find_basis


def basis_for(design: Design, rule: AliasRule) -> Basis:
    columns = design.columns.tolist()
    basis = find_basis(rule, design.columns)
    if len(basis.kept) == len(columns) or design.formula.is_positional:
        return basis
    kept = set(basis.kept.tolist())

    def kept_in(order: list[int]) -> set[int]:
        return kept if order == columns else set(find_basis(rule, np.array(order, int)).kept.tolist())

    # Kept in a dummy's place, a term that categories wholly explain would seem to have an effect of its own.
    needed = kept_in(_categories_first(design))
    explained = {k for term in design.terms if needed.isdisjoint(term.positions) for k in term.positions} & kept
    chosen = kept_in([k for k in _baselines_last(design) if k not in explained])
    return basis if chosen == kept else find_basis(rule, np.array(sorted(chosen), int))


def _categories_first(design: Design) -> list[int]:
    """And of those, the finer before the coarser."""
    ranks = {0: (0, 0)}
    for term, factors in zip(design.terms, design.formula.terms, strict=True):
        is_category = all(len(design.layout[k].levels) == len(factors) for k in term.positions)
        rank = (len(factors), -len(term.positions) * (len(factors) == 1)) if is_category else (len(design.layout), 0)
        ranks |= dict.fromkeys(term.positions, rank)
    return sorted(design.columns.tolist(), key=ranks.__getitem__)


def _baselines_last(design: Design) -> list[int]:
    """Within each term, so that an event study keeps the reference period that its user named."""

    def place(position: int) -> tuple[int, bool, bool]:
        key = design.layout[position]
        if not key.levels:
            return key.term, False, False
        # Its treated group keeps the estimates, not its controls, which are the first level.
        factors = [factor for factor in design.formula.terms[key.term] if design.levels_of(factor)]
        is_study = len(factors) > 1 and bool(design.formula.absorbed or any(f.baseline is not None for f in factors))
        pairs = zip(map(design.levels_of, factors), key.levels, strict=True)
        is_control = is_study and any(len(levels) == 2 and level == levels[0] for levels, level in pairs)
        return key.term, design.has_named_baseline(key), is_control

    return sorted(design.columns.tolist(), key=place)
