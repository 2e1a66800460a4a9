"""Self-tuning descent: conjugate gradients on the centred and scaled columns.

Hestenes and Stiefel (1952), with Polak and Ribière's momentum. Each step goes down the gradient plus a share of the
last step, as far as the curvature in that direction says is best.

Invariant: the gradient is exact, so the loss never rises and rounding sets no floor.
"""

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.data.columns import DOUBLE_ROUNDING
from leastwise.estimators.descent.history import Descent, History, Settings, unfinished
from leastwise.estimators.rounding import half_square
from leastwise.moments.moments import GRAM_BITS, shifted
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Integers

_DEFAULT_TOLERANCE = 1e-11


def descend(system: System, method: Settings) -> tuple[Fixed, Integers, Descent]:
    """y − Xθ as a combination of the columns, the columns that have an estimate, and the way there."""
    moments, kept, columns = system.moments, system.basis.kept, system.design.columns
    offsets = np.zeros(len(moments.keys))
    if system.design.intercept:
        offsets[1:] = -moments.floats[0, 1:] / moments.floats[0, 0]
    gram = shifted(moments.gram, offsets)
    lengths = np.sqrt(gram[kept, kept].floats())
    offset = Fixed.of(offsets[None], GRAM_BITS)

    def moved(residual: Fixed, sign: int) -> Fixed:
        """Between combinations of the centred columns and of the columns as they are."""
        constant = residual.inner(offset)
        return residual.T.plus_rows(slice(1), constant if sign > 0 else -constant).T

    def among_kept(standardised: Floats) -> Fixed:
        values = np.zeros((1, len(offsets)))
        values[0, kept] = standardised / lengths
        return Fixed.near(values)

    # An estimate is no further from its optimum than this times the gradient's norm, however flat the surface.
    reach = np.sqrt((system.basis.directions[:, kept] ** 2).sum(axis=0))
    reach *= np.sqrt(1 + ((reach * lengths)[kept > 0] ** 2).sum())
    negligible = DOUBLE_ROUNDING / 4 * (moments.norms[-1] or 1.0) / moments.norms[kept]
    limit = 2000 + 100 * len(kept) if method.max_steps is None else method.max_steps

    residual = Fixed(np.eye(len(offsets))[None, -1:], 0)
    if (start := method.start) is not None:
        residual = moved(system.residual_for(np.where(np.isin(columns, kept), start, 0)[None]), -1)
    elif method.seed is not None:
        residual = residual - among_kept(np.random.default_rng(method.seed).standard_normal(len(kept)))
    products = residual.inner(gram)
    history, direction, previous = History(), np.zeros(len(kept)), np.ones(len(kept))
    for step in range(limit + 1):
        downhill = products.floats()[0, kept] / lengths
        norm, values = float(np.linalg.norm(downhill)), moved(residual, 1).floats()[0]
        allowed = np.maximum((method.tolerance or _DEFAULT_TOLERANCE) * np.abs(values[kept]), negligible)
        converged = bool((reach * norm <= allowed).all())
        if converged or step >= min(history.due, limit):
            loss = half_square(products.inner(residual).fractions()[0], system.response_power)
            with np.errstate(over="ignore"):
                history.record(step, loss, norm, np.ldexp(-values[columns], system.units[columns]))
        if converged or step == limit:
            break
        direction = downhill + max(downhill @ (downhill - previous), 0) / (previous @ previous) * direction
        previous, way = downhill, among_kept(direction)
        bend = way.inner(gram)
        length = Fixed.near(products.inner(way).floats() / bend.inner(way).floats())
        residual, products = (residual - length * way).rounded(GRAM_BITS), (products - length * bend).rounded(GRAM_BITS)
    if not converged and method.max_steps is None:
        raise unfinished(limit, "The columns are very nearly dependent; --method exact solves them.")
    return moved(residual, 1), kept, history.descent("self-tuning", converged)
