"""The normal equation: what is left of a column after its best fit on a basis.

Iterative refinement with exact residuals. Each step shrinks the error by the basis's defect, and what remains of it
is bounded along with the error of the moments.
"""

from fractions import Fraction
from itertools import chain

import numpy as np

from leastwise.arithmetic.fixed import Fixed, span
from leastwise.moments.basis import Basis
from leastwise.moments.moments import Moments
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen

_ENOUGH = 2.0**-64
_STEPS = 30


@frozen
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
    basis_noise = moments.noise(basis.directions)
    worst_noise = span(basis_noise)[1]
    for _ in range(_STEPS):
        products, values = residuals.inner(moments.gram), residuals.floats()
        along = basis.coordinates(products)
        residuals = (residuals + basis.combination(-along)).rounded(moments.bits)
        size, noise = np.sqrt(np.add.reduce(along * along, 1)), moments.noise(values, basis.directions)
        remaining = 2 * basis.defect * size
        # The sum of squares is the target's own product, with corrections that must be small enough for doubles.
        shares = values * products.floats()
        square, shares[own] = np.abs(shares[own]), 0
        square_error = 2.0**-51 * np.add.reduce(np.abs(shares), 1) + remaining * size
        unsolved = remaining[:, None] * basis.reach
        is_settled = np.logical_and.reduce(unsolved <= _ENOUGH * np.abs(values), 1)
        is_settled &= square_error + remaining**2 / _ENOUGH <= 8 * _ENOUGH * square
        if all(is_settled) or all(is_settled | (size <= noise * worst_noise) & (square_error <= noise**2)):
            break
    corrections = (np.add.reduce(shares, 1) - size**2).tolist()
    squares = [part + Fraction(rest) for part, rest in zip(products[own].fractions(), corrections, strict=True)]
    values = residuals.floats()
    errors = unsolved + 2 * noise[:, None] * (basis_noise @ np.abs(basis.directions))
    noise = np.sqrt(moments.noise(values) ** 2 + square_error)
    # What cannot be told from zero is zero.
    if np.count_nonzero(values[np.abs(values) <= errors]):
        unresolved = (np.abs(values) <= errors) & (values != 0)
        residuals, values, errors = residuals.masked(~unresolved), values * ~unresolved, errors * (1 + unresolved)
    return Projection(residuals, values, errors, squares, noise)


def project_many(moments: Moments, basis: Basis, targets: Integers) -> Projection:
    """With far more targets than kept columns, as when rows are few, a group needs only a corner of the moments."""
    size = max(2 * len(basis.kept), 64)
    if len(targets) <= size:
        return project(moments, basis, targets)

    def widened(values: Floats, columns: Integers) -> Floats:
        wide = np.zeros((*values.shape[:-1], len(moments.keys)))
        wide[..., columns] = values
        return wide

    projections = []
    for group in np.array_split(targets, -(-len(targets) // size)):
        columns = np.union1d([0, *basis.kept], group)
        kept, exact = np.searchsorted(columns, basis.kept), basis.exact and basis.exact[:, columns]
        corner = moments.select([moments.keys[k] for k in columns])
        found = project(
            corner, Basis(kept, basis.directions[:, columns], exact, basis.defect), np.searchsorted(columns, group)
        )
        residuals = found.residuals.rounded(moments.bits // 2)
        wide = Fixed(widened(residuals.limbs, columns), residuals.top)
        projections.append(
            ([wide], widened(found.values, columns), widened(found.errors, columns), found.squares, found.noise)
        )
    rows, values, errors, squares, noise = zip(*projections, strict=True)
    return Projection(Fixed.joined(rows), np.vstack(values), np.vstack(errors), list(chain(*squares)), np.hstack(noise))


def involved_columns(moments: Moments, dependencies: Projection) -> Mask:
    """For each dependency, the columns that have a part in it. Rounded inputs leave traces of the others too."""
    effects = np.abs(dependencies.values) * moments.spreads
    left_over = np.sqrt(np.abs(np.array(dependencies.squares, float)))
    trace = np.maximum(10 * left_over, 1e-12 * effects[:, 1:].max(axis=1))
    return effects > np.minimum(trace, effects.max(axis=1) / 2)[:, None]
