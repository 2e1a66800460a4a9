"""Whether instruments are strong, needed and consistent with each other."""

import math
from dataclasses import replace

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.moments.basis import AliasRule, find_basis, polished
from leastwise.moments.projection import project
from leastwise.support.arrays import Floats
from leastwise.support.frozen import frozen
from leastwise.transforms.instruments.anderson_rubin import ReducedForm
from leastwise.transforms.instruments.stages import Auxiliary, Stages

_SINGULAR = 1e-12
_UNSOLVED = 2.0**-60  # of a first-stage residual: what its solve may leave


@frozen
class Regression:
    """One whose F tests that some columns, such as the instruments, have no effect."""

    along: Floats  # the fit, along the orthonormal directions that those columns add
    square: float  # of its residuals
    df: int

    def f(self, df_resid: int, covariance: Floats | None) -> float:
        """With the covariance of `along`, or else the classical one."""
        if not self.df or df_resid <= 0 or not self.square > 0:
            return math.nan
        if covariance is None:
            return float(self.along @ self.along) / self.df / (self.square / df_resid)
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] <= _SINGULAR * max(variances[-1], _SINGULAR * self.square / df_resid):
            return math.nan
        return float(((self.along @ axes) ** 2 / variances).sum()) / self.df


def relevance(stages: Stages) -> tuple[list[Regression], list[Auxiliary]]:
    """Each first stage; then, if there are several, each conditional one.

    A conditional first stage (Sanderson and Windmeijer, 2016) is that of what two-stage least squares on the other
    endogenous columns leaves of this one. It is weak if the instruments move the columns only together.
    """
    along = stages.products(stages.unit(stages.endogenous), stages.excluded).floats()
    (count, instruments), mixes = along.shape, list(np.eye(len(along)))
    for k in range(count if count > 1 else 0):
        others = np.delete(along, k, axis=0)
        lengths = np.linalg.norm(others, axis=1)
        mixes.append(np.insert(-np.linalg.lstsq(others.T / lengths, along[k])[0] / lengths, k, 1))
    residuals = Fixed.of(np.array(mixes), 120) @ stages.first.residuals[:-1]
    squares = stages.products(residuals, residuals).diagonal().floats().tolist()
    dfs = [instruments] * count + [instruments - count + 1] * count
    regressions = [Regression(mix @ along, *rest) for mix, *rest in zip(mixes, squares, dfs, strict=False)]
    return regressions, [Auxiliary(stages.excluded, residuals[k : k + 1]) for k in range(len(mixes))]


def reduced_form(stages: Stages, residual: Fixed) -> tuple[ReducedForm, Auxiliary]:
    """For one instrumented column."""
    along = stages.products(Fixed.joined([[residual], [stages.unit(stages.endogenous)]]), stages.excluded).floats()
    left = residual - Fixed.of(along[:1], 120) @ stages.excluded  # it has nothing along the exogenous columns
    both, scale = Fixed.joined([[left], [stages.first.residuals[:1]]]), stages.moments.scale
    power = int(scale[stages.response] - scale[stages.endogenous[0]])
    return ReducedForm(along, stages.products(both, both).floats(), power), Auxiliary(stages.excluded, left)


def control_function(stages: Stages) -> tuple[Regression, Auxiliary]:
    """The first-stage residuals added to the regressors. They have no effect if least squares is consistent."""
    moments, kept, first = stages.moments, stages.structural.basis.kept, stages.first
    columns = Fixed.joined([[stages.unit(np.append(0, kept))], [first.residuals[:-1]], [stages.own[-1:]]])
    extended = moments.combine(columns)
    extended = replace(extended, radius=extended.radius + _UNSOLVED * extended.norms)
    last = len(extended.keys) - 1
    basis = polished(find_basis(AliasRule(extended), np.arange(1, last)), extended)
    assert basis.exact is not None
    is_added, fitted = basis.kept > len(kept), project(extended, basis, np.array([last]))
    along = basis.coordinates(extended.gram[-1:])[0, is_added]
    auxiliary = Auxiliary(basis.exact[is_added] @ columns, fitted.residuals @ columns)
    return Regression(along, float(fitted.squares[0]), len(along)), auxiliary


def overidentification(stages: Stages, residual: Fixed, square: float) -> tuple[Regression, Auxiliary]:
    """The residual along the directions of the instruments that no first stage uses.

    GMM can fit the other directions exactly whatever its weights, so these alone make Hansen's J.
    """
    used = stages.products(stages.unit(stages.endogenous), stages.excluded).floats()
    unused = np.linalg.qr(used.T, mode="complete").Q.T[len(used) :]
    along = unused @ stages.products(residual, stages.excluded).floats()[0]
    directions = Fixed.of(unused, 120) @ stages.excluded if len(unused) else stages.excluded[:0]
    return Regression(along, square, len(along)), Auxiliary(directions, residual)
