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
    each = np.arange(len(targets))
    start = np.zeros((1, len(targets), len(moments.keys)))
    start[0, each, targets] = 1
    residuals = Fixed(start, 0)
    along = basis.coordinates(moments.gram[targets])
    reach = np.sqrt((basis.directions**2).sum(axis=0))
    doubt = moments.noise(basis.directions)
    for _ in range(_STEPS):
        residuals = (residuals - basis.combination(along)).rounded(GRAM_BITS)
        products = residuals.inner(moments.gram)
        along = basis.coordinates(products)
        values = residuals.floats()
        size = np.sqrt((along**2).sum(axis=1))
        remaining, noise = 2 * basis.defect * size, moments.noise(values)
        # The sum of squares is the target's own product, with corrections that must be small enough for doubles.
        shares = values * products.floats()
        square, shares[each, targets] = np.abs(shares[each, targets]), 0
        is_settled = (remaining[:, None] * reach <= _ENOUGH * np.abs(values)).all(axis=1)
        is_settled &= (np.abs(shares).sum(axis=1) <= 2.0**-10 * square) & (remaining**2 <= _ENOUGH**2 * square)
        if (is_settled | (size <= noise * doubt.max(initial=0))).all():
            break
    corrections = shares.sum(axis=1) - size**2
    squares = [
        own + Fraction(rest)
        for own, rest in zip(products[each, targets].fractions(), corrections.tolist(), strict=True)
    ]
    residuals = residuals - basis.combination(along)
    values = residuals.floats()
    errors = remaining[:, None] * reach + 2 * noise[:, None] * (doubt @ np.abs(basis.directions))
    noise = np.sqrt(noise**2 + 2.0**-51 * np.abs(shares).sum(axis=1) + remaining * size)
    # What cannot be told from zero is zero.
    if (unresolved := (np.abs(values) <= errors) & (values != 0)).any():
        residuals, values, errors = residuals.masked(~unresolved), values * ~unresolved, errors * (1 + unresolved)
    return Projection(residuals, values, errors, squares, noise)
