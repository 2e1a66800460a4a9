"""From an exact solution to what is reported: coefficients in the data's units, their digits, and sums of squares."""

import math
from fractions import Fraction

import numpy as np

from leastwise.arithmetic.fixed import Fixed, span
from leastwise.data.columns import DOUBLE_ROUNDING
from leastwise.errors import LeastwiseError
from leastwise.moments.dominance import dwarfed
from leastwise.moments.system import System
from leastwise.support.arrays import Floats, Integers
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted

MOST_DIGITS = 15
COEFFICIENT_DOUBLES = 3


@frozen
class Squares:
    """Sums of squares, in units of 4^power so that none overflows."""

    residual: float
    explained: float
    total: float  # zero if the response is constant, to its rounding
    power: int
    centred: bool
    perfect: bool  # the residuals are no more than the inputs' rounding


def coefficients_of(system: System, residual: Fixed, defined: Integers) -> Floats:
    """In the data's units, from y − Xθ as a combination of the scaled columns."""
    design = system.design
    scaled = residual[0].expansion(COEFFICIENT_DOUBLES).take(defined, axis=1)
    coefficients = np.empty((COEFFICIENT_DOUBLES, len(design.layout)))
    coefficients.fill(np.nan)
    powers = np.frexp(scaled[0])[1] + (units := system.units[defined])
    if max(map(abs, powers.tolist()), default=0) > 1020:
        beyond = (powers > 1023) & (scaled[0] != 0) | (powers < -1021) & (np.abs(scaled[0]) > DOUBLE_ROUNDING)
        if beyond.any():
            raise beyond_range(design.name_at(defined[beyond][0]))
    coefficients[:, defined] = 0.0 - np.ldexp(scaled, units)
    return coefficients[:, int(not design.intercept) : -1]


def beyond_range(name: str) -> LeastwiseError:
    return LeastwiseError(
        f"The estimate for {quoted(name)} is beyond the range of floating point. Rescale that column or the response."
    )


def digits_of(system: System, values: Floats, errors: Floats) -> int:
    """Guaranteed in every scaled estimate, but for those whose whole effect is below the rounding of y."""
    norms, kept = system.moments.norms, system.basis.kept
    sizes, errors = np.abs(values[kept]), errors[kept]
    matters = (sizes + errors) * norms[kept] > DOUBLE_ROUNDING * norms[-1]
    if usual := system.moments.equilibrated:
        powers = usual.scale - system.moments.scale
        effects = np.ldexp((sizes + errors) * usual.norms[kept], np.minimum(powers[kept] - powers[-1], 500))
        matters |= effects > DOUBLE_ROUNDING * usual.norms[-1]
    sizes, errors = sizes[matters], errors[matters]
    if np.count_nonzero(errors >= sizes / 2):
        return 0
    worst = span(errors / (sizes - errors))[1]
    return min(int(-math.log10(worst + DOUBLE_ROUNDING)), MOST_DIGITS)


def squares_of(system: System, values: Floats, residual: Fraction, noise: float) -> Squares:
    """`values` is y − Xθ as a combination, and `residual` its square, known to within noise²."""
    moments, centred = system.moments, system.spans_constant
    ends = slice(None, None, len(values) - 1)
    (ones, response_sum, _, square), power = moments.gram[ends, ends].integers()
    above, below = (square * ones - response_sum**2, ones) if centred else (square, 1)
    above, below = above << max(power, 0), below << max(-power, 0)
    total, left = above / below, float(residual)  # each rounded once, with no search for a common factor
    total_noise = float(moments.noise(system.deviation))
    rounding_error = 2 * moments.rounding_error
    is_constant = total <= (rounding_error[-1] + 2 * total_noise) ** 2
    if left <= 2 * noise**2:
        residual, left = Fraction(0), 0.0
    is_perfect = bool(left <= (np.abs(values) @ rounding_error) ** 2)
    if is_perfect and residual and system.design.powers:
        is_perfect = left <= system.rule.movement(system.fitted.residuals, 2 * moments.rounding) ** 2
    if (is_constant or is_perfect) and system.spare_rows and (usual := system.equilibrated):
        judged = squares_of(usual, usual.fitted.values[0], usual.fitted.squares[0], float(usual.fitted.noise[0]))
        is_constant, is_perfect = is_constant and not judged.total, is_perfect and judged.perfect
        if moments.is_precise and not is_perfect and left <= 2.0**20 * noise**2:
            raise dwarfed()
    explained = (above * residual.denominator - below * residual.numerator) / (below * residual.denominator)
    return Squares(
        left,
        0.0 if abs(explained) <= 2 * (noise**2 + total_noise**2) else explained,
        0.0 if is_constant else total,
        system.response_power,
        centred,
        is_perfect,
    )


def squares_at(system: System, coefficients: Floats) -> Squares:
    residual = system.residual_for(coefficients)
    values = residual.floats()[0]
    return squares_of(system, values, system.square(residual), float(system.moments.noise(values)))


def half_square(square: Fraction | float, power: int) -> float:
    """The loss in the data's units, from a scaled sum of squares."""
    try:
        return math.ldexp(max(float(square), 0.0), 2 * power - 1)
    except OverflowError:
        return math.inf
