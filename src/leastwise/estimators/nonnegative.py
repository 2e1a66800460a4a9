"""Which columns have positive slopes when none may be negative.

Lawson and Hanson's active-set method (1974), on the exact normal equation. SciPy's, in doubles, gives the first guess.
"""

import numpy as np
from scipy.optimize import nnls

from leastwise.moments.basis import find_basis
from leastwise.moments.moments import shifted
from leastwise.moments.projection import project
from leastwise.moments.system import System
from leastwise.support.arrays import Integers


def positive_columns(system: System) -> Integers:
    """Positions in the layout, the intercept's aside."""
    moments, constant = system.moments, [0] * system.design.intercept
    active, feasible = _guess(system), np.zeros(len(moments.keys))
    refused = np.zeros(len(moments.keys), bool)
    refused[[0, -1]] = True
    for _ in range(10 * len(moments.keys)):
        basis = find_basis(system.rule, np.array([*constant, *active], int))
        refused[np.setdiff1d(active, basis.kept)] = True
        active = basis.kept[basis.kept > 0]
        fitted = project(moments, basis, np.array([len(moments.keys) - 1]))
        slopes = -fitted.values[0]
        if len(negative := active[slopes[active] < 0]):  # go only as far as the first slope to reach zero
            shares = feasible[negative] / (feasible[negative] - slopes[negative])
            feasible += shares.min() * (slopes - feasible)
            feasible[negative[shares.argmin()]] = 0
            active = active[active != negative[shares.argmin()]]
            continue
        feasible = slopes
        pull = fitted.residuals.inner(moments.gram).floats()[0]
        doubt = 4 * fitted.noise[0] * moments.noise(np.eye(len(pull))) + 2.0**-60 * moments.spreads * np.sqrt(
            abs(float(fitted.squares[0]))
        )
        wanted = (pull > doubt) & ~refused & ~np.isin(np.arange(len(pull)), active)
        if not wanted.any():
            break
        active = np.append(active, np.argmax(pull * wanted / np.where(moments.spreads > 0, moments.spreads, 1)))
    return np.sort(active[feasible[active] > 0])


def _guess(system: System) -> Integers:
    moments = system.moments
    offsets = -moments.floats[0] / moments.floats[0, 0] * system.design.intercept
    offsets[0] = 0
    gram = shifted(moments.gram, offsets).floats()[1:, 1:]
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    sizes, axes = np.linalg.eigh(gram / np.outer(lengths, lengths))
    root = (axes * np.sqrt(np.maximum(sizes, 0))).T
    return np.flatnonzero(nnls(root[:, :-1], root[:, -1], maxiter=50 * len(root))[0]) + 1
