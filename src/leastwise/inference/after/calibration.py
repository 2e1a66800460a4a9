"""Where a curve, and each edge of its prediction band, reaches a reading (Fieller, 1954).

The curve is tabulated over the fitted range, and outwards from each end until it turns. The table brackets each
answer, which is then found on the model itself.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.estimators.estimate import Estimate
from leastwise.prediction.grid import Settings, grid
from leastwise.prediction.predictor import Interval, Predictor
from leastwise.prediction.settings import setting_text
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.wording import printable

Noise = Callable[[Floats, Integers], Floats]  # some readings' own margins of error, were they taken at these x

_INSIDE = 257
_OUTWARDS = 2.0 ** np.arange(-8, 40, 0.25)  # in fitted ranges
_CELLS = 1 << 18


class Curve:
    def __init__(self, estimate: Estimate, name: str, settings: Settings, level: float) -> None:
        self.estimate, self.name, self.settings = estimate, name, settings
        self.predict = Predictor(estimate, Interval("confidence", level))
        variable = estimate.design.variables[name]
        low, high = variable.low or 0.0, variable.high or 0.0
        inside = np.linspace(low, high, _INSIDE)
        fitted = self.at(inside)[0]
        steps = np.sign(np.diff(fitted))
        self.turn = inside[np.argmax((steps != steps[0]) | (steps == 0))]
        if np.isnan(steps).any() or not steps.any():
            raise self.refusal(inside[np.isnan(fitted).argmax()])
        self.is_monotone = bool((steps == steps[0]).all())
        before, after = self._outwards(low, low - high, -steps[0]), self._outwards(high, high - low, steps[-1])
        self.x = np.concatenate([before[:0:-1], inside, after[1:]])
        self.inside = range(len(before) - 1, len(before) - 1 + _INSIDE)
        self.fitted, self.margins = self.at(self.x)

    def refusal(self, x: float) -> LeastwiseError:
        place = setting_text(self.estimate.design, self.name, x)
        return LeastwiseError(
            printable(f"The curve turns, is flat or is undefined near {place}, so a reading has no one answer. ")
            + "Fit a range where it only rises or only falls, with --where."
        )

    def at(self, x: Floats) -> Floats:
        """The fitted values, and half the width of their confidence intervals."""
        design, found = self.estimate.design, []
        for some in np.array_split(x, len(x) * len(design.layout) // _CELLS + 1):
            fitted, _, high = self.predict(grid(self.estimate, {**self.settings, self.name: some}).block(design))
            found.append((fitted, high - fitted))
        return np.hstack(found)

    def _outwards(self, start: float, span: float, sign: float) -> Floats:
        """Points from `start` on, closing in on any turn or edge that ends the branch."""
        found, ahead = np.empty(0), np.append(start, start + span * _OUTWARDS)
        for _ in range(10):
            count = _rising(sign * self.at(ahead)[0])
            if count in (1, len(ahead)):
                return np.append(found, ahead[:count])
            # The last point that rose may lie past a turn already.
            found, ahead = np.append(found, ahead[: count - 2]), np.linspace(ahead[count - 2], ahead[count], 65)
        return np.append(found, ahead[0])

    def crossings(self, readings: Floats) -> tuple[Integers, Integers]:
        """How often the curve reaches each reading, and the place in the table just after it does.

        What lies beyond the fitted range counts only for a reading that is not reached within it.
        """
        counts, above = self._crossings(readings, self.inside[0], self.inside[-1])
        beyond = counts == 0
        counts[beyond], above[beyond] = self._crossings(readings[beyond], 0, len(self.x) - 1)
        return counts, above

    def _crossings(self, readings: Floats, first: int, last: int) -> tuple[Integers, Integers]:
        counts, above = np.zeros((2, len(readings)), int)
        steps = np.sign(np.diff(self.fitted[first : last + 1]))
        for start, end in pairwise([first, *(first + 1 + np.flatnonzero(np.diff(steps))), last]):
            sign = steps[start - first] or 1
            rising, targets = sign * self.fitted[start : end + 1], sign * readings
            reached = (rising[0] <= targets) & (targets <= rising[-1])
            counts += reached
            above[reached] = start + np.maximum(np.searchsorted(rising, targets[reached]), 1)
        return counts, above

    def inverse(self, readings: Floats, noise: Noise | None) -> Floats:
        """Estimates, low ends and high ends. NaN unless the curve gets there once; infinite if the band never does."""
        found = np.full((3, len(readings)), np.nan)
        counts, above = self.crossings(readings)
        rows = np.flatnonzero(counts == 1)
        above = above[rows]
        found[0, rows] = _roots(lambda x, k: self.at(x)[0] - readings[k], self.x[above - 1], self.x[above], rows)
        if noise is None or not len(rows):
            return found

        def excess(x: Floats, k: Integers, known: Floats | None = None) -> Floats:
            """Positive where the band leaves the reading out."""
            fitted, margins = self.at(x) if known is None else known
            return np.abs(fitted - readings[k]) - np.hypot(margins, noise(x, k))

        def leaves_out(index: Integers, k: Integers) -> Mask:
            return excess(self.x[index], k, np.array([self.fitted[index], self.margins[index]])) > 0

        is_known = ~np.isnan(excess(found[0, rows], rows))
        rows, above = rows[is_known], above[is_known]
        for end, start, direction in ((1, above - 1, -1), (2, above, 1)):
            inner = found[0, rows]
            # Past a turn the band may hold the reading again, and the interval must reach that far.
            for place in () if self.is_monotone else self.inside[::direction]:
                holds = (direction * (place - start) >= 0) & ~leaves_out(np.full(len(rows), place), rows)
                start, inner = np.where(holds, place, start), np.where(holds, self.x[place], inner)
            outside = self._first(leaves_out, rows, start, direction)
            closed = outside >= 0
            found[end, rows] = direction * np.inf
            found[end, rows[closed]] = _roots(excess, inner[closed], self.x[outside[closed]], rows[closed])
        # With a slope that may be zero, the band holds the reading far out on both sides, and no interval does.
        for end, other, index in ((1, 2, 0), (2, 1, -1)):
            is_open = np.isinf(found[other, rows]) & ~leaves_out(np.full(len(rows), index), rows)
            found[end, rows[is_open]] = np.inf if index else -np.inf
        return found

    def _first(
        self, test: Callable[[Integers, Integers], Mask], rows: Integers, start: Integers, direction: int
    ) -> Integers:
        """For each row, the first place in the table from `start` that passes the test; −1 if none does."""
        found, waiting, distance = np.full(len(rows), -1), np.arange(len(rows)), 0
        while len(waiting):
            index = np.clip(start[waiting] + direction * distance, 0, len(self.x) - 1)
            passes = test(index, rows[waiting])
            found[waiting[passes]] = index[passes]
            waiting = waiting[~passes & (index != (0 if direction < 0 else len(self.x) - 1))]
            distance += distance // 16 + 1
        return found


def _rising(values: Floats) -> int:
    """How many of the first values keep rising."""
    return int(np.append(np.diff(values) > 0, False).argmin()) + 1


def _roots(function: Callable[[Floats, Integers], Floats], a: Floats, b: Floats, rows: Integers) -> Floats:
    from scipy.optimize.elementwise import find_root

    if not len(rows):
        return a
    ends = np.minimum(a, b), np.maximum(a, b)
    result = find_root(lambda x, k: function(x, k.astype(int)), ends, args=(rows,), maxiter=200)
    # A band of no width, as a perfect fit has, leaves the root on the end of its bracket.
    return np.where(np.isnan(result.x), a, result.x)
