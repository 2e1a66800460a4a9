"""Which terms a prediction can do without, so that their columns are not read."""

import numpy as np

from leastwise.design.design import Design
from leastwise.estimators.estimate import Estimate
from leastwise.support.arrays import Mask


def unused_terms(estimate: Estimate) -> Mask:
    """For each term, whether all its coefficients are zero."""
    design, coefficients = estimate.design, estimate.coefficients
    checks_dependencies = estimate.df_absorbed or not estimate.selects_terms
    if checks_dependencies and np.isnan(estimate.coef).any():  # any column may be part of one
        return np.zeros(len(design.formula.terms), bool)
    unused = ~terms_with(design, np.count_nonzero(np.nan_to_num(coefficients), axis=0) > 0)
    if not estimate.selects_terms:  # a category of one level has no coefficient, and any other level is unseen
        unused &= terms_with(design, np.ones(len(estimate.coef), bool))
    return unused


def terms_with(design: Design, coefficients: Mask) -> Mask:
    """For each term, whether it has any of these coefficients."""
    slopes = coefficients[1:] if design.intercept else coefficients
    if design.formula.is_positional:
        return slopes
    found = np.zeros(len(design.formula.terms), bool)
    found[[key.term for key, is_chosen in zip(design.layout[1:-1], slopes, strict=True) if is_chosen]] = True
    return found
