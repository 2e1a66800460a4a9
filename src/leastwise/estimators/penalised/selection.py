"""The penalties to try, and the choice among them."""

import math

import numpy as np

from leastwise.estimators.penalised.free import penalised_part
from leastwise.estimators.penalised.paths import largest_pull
from leastwise.estimators.penalised.quadratic import Quadratic
from leastwise.estimators.penalised.validation import Folds, error_curve
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen

PENALTIES = 100
DEPTHS = (1e-4, 1e-8, 1e-12)  # how far the path falls; each is tried in turn while the error still falls
_WIDE_DEPTHS = (1e-2, 1e-4, 1e-8)  # with more columns than rows, the fit is soon perfect
STILL_FALLING = 1 - 1e-3
HEAVIEST_RIDGE = 100  # for each column
_LEAST_RATIO = 1e-3  # a net with less of the lasso has a ridge's path


@frozen
class Curve:
    """At each penalty, the held-out root mean squared error, and that with one standard error off and on its square."""

    rmse: Floats
    low: Floats
    high: Floats
    folds: int

    def choice(self, rule: str) -> int:
        best = int(self.rmse.argmin())
        return best if rule == "min" else int(np.argmax(self.rmse <= self.high[best]))


def penalties(quadratic: Quadratic, l1_ratio: float, given: float | None, attempt: int = 0) -> Floats:
    """From one that leaves no slope, or for a ridge next to none, down to the one given or to next to no penalty."""
    convention, quadratic = quadratic.frame.convention, penalised_part(quadratic)
    width, is_standard = len(quadratic.products), convention.scaled and convention.intercept and not convention.free
    trace = width if is_standard else float(quadratic.norms @ quadratic.norms)
    depth = (DEPTHS if width < quadratic.rank else _WIDE_DEPTHS)[attempt]
    pull = math.ldexp(largest_pull(quadratic), int(quadratic.frame.powers[-1])) or 1.0
    # The margin keeps rounding from leaving a slope.
    top = pull / l1_ratio * (1 + 1e-12) if l1_ratio >= _LEAST_RATIO else HEAVIEST_RIDGE * float(trace or 1)
    bottom = depth / max(l1_ratio / pull, 1 - l1_ratio) or math.ulp(0.0)  # a tiny pull's reciprocal overflows
    if given is None:
        return np.geomspace(top, bottom, PENALTIES)
    if not given:
        return np.append(np.geomspace(top, bottom, PENALTIES - 1), 0.0)
    return np.geomspace(top, given, PENALTIES) if given < top else np.array([given], float)


def validated_penalties(
    folds: Folds, quadratic: Quadratic, l1_ratio: float, given: float | None
) -> tuple[Floats, Curve]:
    for attempt in range(len(DEPTHS)):
        alphas = penalties(quadratic, l1_ratio, given, attempt)
        squares, errors = error_curve(folds, quadratic.frame.convention, alphas, l1_ratio)
        if given is not None or squares[-1] >= STILL_FALLING * squares[:-1].min():
            break
    roots = np.sqrt([squares, np.maximum(squares - errors, 0), squares + errors])
    rmse, low, high = np.ldexp(roots, folds.whole.powers[-1])
    return alphas, Curve(rmse, low, high, folds.count)
