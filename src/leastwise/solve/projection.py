"""The normal equation: what is left of a column after its best fit on a basis.

Iterative refinement with exact residuals. Each step shrinks the error by the basis's defect, and what remains of it
is bounded along with the error of the moments.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.arrays import Floats, Integers
from leastwise.moments.moments import GRAM_BITS, Moments
from leastwise.solve.basis import Basis

_ENOUGH = 2.0**-64
_STEPS = 30


@dataclass(frozen=True)
class Projection:
    """A row for each target."""

    residuals: Fixed  # as combinations of the columns: 1 at the target, and minus each coefficient
    values: Floats  # the same, in doubles
    errors: Floats  # bounds on each coefficient's error
    squares: list[Fraction]  # residual sums of squares
    noise: Floats  # the square of this bounds their error


def project(moments: Moments, basis: Basis, targets: Integers) -> Projection:
    own = np.arange(len(targets)), targets
    start = np.zeros((len(targets), len(moments.keys)))
    start[own] = 1
    if basis.exact:
        residuals = Fixed(start[None], 0) + basis.combination(-basis.coordinates(moments.gram[targets]))
    else:
        residuals = Fixed.near(start - moments.floats[targets] @ basis.directions.T @ basis.directions)
    reach = np.sqrt(np.add.reduce(basis.directions**2))
    doubt = moments.noise(basis.directions)
    for _ in range(_STEPS):
        products, values = residuals.inner(moments.gram), residuals.floats()
        along = basis.coordinates(products)
        residuals = (residuals + basis.combination(-along)).rounded(GRAM_BITS)
        size, noise = np.sqrt(np.add.reduce(along**2, axis=1)), moments.noise(values)
        remaining = 2 * basis.defect * size
        # The sum of squares is the target's own product, with corrections that must be small enough for doubles.
        shares = values * products.floats()
        square, shares[own] = np.abs(shares[own]), 0
        unsure = 2.0**-51 * np.abs(shares).sum(axis=1) + remaining * size
        unsolved = remaining[:, None] * reach
        is_settled = (unsolved <= _ENOUGH * np.abs(values)).all(axis=1)
        is_settled &= unsure + remaining**2 / _ENOUGH <= 8 * _ENOUGH * square
        if is_settled.all() or (is_settled | (size <= noise * doubt.max(initial=0))).all():
            break
    corrections = (shares.sum(axis=1) - size**2).tolist()
    squares = [part + Fraction(rest) for part, rest in zip(products[own].fractions(), corrections, strict=True)]
    values = residuals.floats()
    errors = unsolved + 2 * noise[:, None] * (doubt @ np.abs(basis.directions))
    noise = np.sqrt(noise**2 + unsure)
    # What cannot be told from zero is zero.
    if (unresolved := (np.abs(values) <= errors) & (values != 0)).any():
        residuals, values, errors = residuals.masked(~unresolved), values * ~unresolved, errors * (1 + unresolved)
    return Projection(residuals, values, errors, squares, noise)
