"""Textbook batch descent: θ ← θ − rate · Xᵀ(Xθ − y)/m, on the columns as they are.

The gradient is linear in θ, so it comes from the moments. θ is held as an anchor, whose gradient is exact, and a
short way from it. Moving the anchor now and then keeps rounding from setting a floor under the gradient.
"""

import math

import numpy as np

from leastwise.arithmetic.expansion import two_sum
from leastwise.arithmetic.fixed import Fixed
from leastwise.data.columns import DOUBLE_ROUNDING
from leastwise.errors import LeastwiseError
from leastwise.estimators.descent.history import Descent, History, Settings, unfinished
from leastwise.estimators.rounding import half_square
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Integers

_DEFAULT_ACCURACY = 1e-9
_DEFAULT_WORK = 2e10  # multiplications
_DEFAULT_STEPS = (10_000, 1_000_000)
_LONGEST_STRETCH = 1024


def curvature(system: System) -> Floats:
    """XᵀX/m in the data's units."""
    columns, moments = system.design.columns, system.moments
    scale = moments.scale[columns]
    with np.errstate(over="ignore"):
        matrix = np.ldexp(moments.floats[np.ix_(columns, columns)], scale[:, None] + scale) / moments.rows
    if not np.abs(matrix).max() < 1e150:
        raise LeastwiseError("These columns are too large for any learning rate. Leave the rate out, or rescale them.")
    return matrix


def largest_stable_rate(system: System) -> float:
    steepest = float(np.linalg.eigvalsh(curvature(system))[-1])
    return 2 / steepest if steepest > 0 else math.inf


def descend(system: System, method: Settings) -> tuple[Fixed, Integers, Descent]:
    """y − Xθ as a combination of the columns, the columns that have an estimate, and the way there."""
    assert method.learning_rate is not None
    if method.learning_rate >= (stable := largest_stable_rate(system)):
        raise LeastwiseError(
            f"The learning rate {method.learning_rate:g} diverges on this data: the largest stable rate is "
            f"{stable:.3g}. Use a rate below that, or leave the rate out and the descent tunes itself."
        )
    position, descent = run(system, method)
    if not descent.converged and method.max_steps is None:
        raise unfinished(
            descent.steps, "Centre and scale the columns, or leave the rate out and the descent tunes itself."
        )
    residual = system.residual_for(position)
    if not descent.converged or not len(system.aliased):
        return residual, system.design.columns, descent
    # An aliased column's share goes to the columns that it depends on, which leaves the fitted values as they are.
    residual = residual - residual[:, system.aliased] @ system.dependencies.residuals
    return residual, system.basis.kept, descent


def run(system: System, method: Settings) -> tuple[Floats, Descent]:
    """The last θ, as two rows that add up, and the way there."""
    matrix, rate, rows = curvature(system), method.learning_rate or 0.0, system.moments.rows
    count = len(matrix)
    limit = int(np.clip(_DEFAULT_WORK / count**2, *_DEFAULT_STEPS)) if method.max_steps is None else method.max_steps
    tolerance = method.tolerance or _default_tolerance(system)
    anchor = np.zeros((2, count))
    if (start := method.start) is not None:
        anchor[0] = start
    elif method.seed is not None:
        anchor[0] = np.random.default_rng(method.seed).standard_normal(count)

    history, step = History(), 0
    while True:
        loss, slope = _exactly(system, system.residual_for(anchor))
        norm = math.hypot(*slope)
        if norm <= tolerance or step == limit:
            history.record(step, loss, norm, anchor[0])
            return anchor, history.descent("textbook", norm <= tolerance, rate)
        way, gradient = np.zeros(count), slope
        stop = min(step + min(max(step, 16), _LONGEST_STRETCH), limit)
        while step < stop:
            if step >= history.due:
                change = rows / 2 * float(way @ (slope + gradient))
                history.record(step, max(loss + change, 0.0), math.hypot(*gradient), anchor[0] + way)
            way -= rate * gradient
            gradient = matrix.dot(way) + slope
            step += 1
            if gradient.dot(gradient) <= tolerance * tolerance:
                break
        anchor = np.array(two_sum(anchor[0], anchor[1] + way))


def _exactly(system: System, residual: Fixed) -> tuple[float, Floats]:
    """The loss and the gradient."""
    moments, columns = system.moments, system.design.columns
    products = residual.inner(moments.gram)
    loss = half_square(products.inner(residual).fractions()[0], system.response_power)
    if not loss < 1e300:
        raise LeastwiseError("The loss is too large for floating point. Leave the rate out, or rescale the response.")
    return loss, -np.ldexp(products.floats()[0, columns], moments.scale[columns] + system.response_power) / moments.rows


def _default_tolerance(system: System) -> float:
    """A gradient this small leaves every estimate 9 digits, or an effect below the rounding of y."""
    moments, kept = system.moments, system.basis.kept
    directions = system.basis.directions[:, kept]
    negligible = DOUBLE_ROUNDING / 4 * (moments.norms[-1] or 1.0) / moments.norms[kept]
    allowed = np.maximum(_DEFAULT_ACCURACY * np.abs(system.fitted.values[0, kept]), negligible)
    with np.errstate(all="ignore"):
        per_gradient = np.ldexp(directions.T @ directions, -moments.scale[kept] - system.response_power)
        return float(
            (allowed / (moments.rows * np.hypot.reduce(per_gradient, axis=1, initial=0))).min(initial=math.inf)
        )
