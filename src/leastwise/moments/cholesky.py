"""The inverse of a Cholesky factor, in doubles."""

import numpy as np

from leastwise.arithmetic.fixed import span
from leastwise.support.arrays import Array, Floats

try:
    from leastwise.moments._cholesky import inverse_factor as _inverse_factor_in_c
except ImportError:
    _inverse_factor_in_c = None  # type: ignore[assignment]

_SMALL = 64


def inverse_cholesky(gram: Floats) -> Floats | None:
    """None unless it is positive definite. Only the lower triangle is read."""
    if _inverse_factor_in_c is not None and len(gram) <= _SMALL:
        factor: Array = np.zeros(gram.shape)
        _inverse_factor_in_c(gram, factor)
    else:
        try:
            factor = np.linalg.cholesky(gram)
        except np.linalg.LinAlgError:
            return None
        _invert_triangle(factor)
    return factor if span(factor.ravel("K"))[1] < 1e100 else None


def _invert_triangle(lower: Array) -> None:
    """In place. NumPy has only the general inverse, at three times the work, and SciPy's takes long to import."""
    if len(lower) <= _SMALL:
        lower[:] = np.linalg.inv(lower.T).T  # an upper triangle needs no pivoting, so its zeros stay zeros
        return
    half = len(lower) // 2
    first, second, corner = lower[:half, :half], lower[half:, half:], lower[half:, :half]
    _invert_triangle(first)
    _invert_triangle(second)
    with np.errstate(all="ignore"):  # the caller checks the result
        corner[:] = second @ -(corner @ first)
