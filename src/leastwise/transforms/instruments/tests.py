"""Whether instruments are strong, needed and consistent with each other."""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.moments.basis import AliasRule, find_basis, polished
from leastwise.moments.projection import project
from leastwise.support.arrays import Floats
from leastwise.transforms.instruments.stages import Stages

_SINGULAR = 1e-12
_UNSOLVED = 2.0**-60  # of a first-stage residual: what its solve may leave


@dataclass(frozen=True)
class Relevance:
    """A regression on the instruments, whose F tests that they have no effect."""

    along: Floats  # the fit, along the orthonormal directions that the instruments add
    square: float  # of its residuals
    df: int

    def f(self, df_resid: int, covariance: Floats | None) -> float:
        """With the covariance of `along`, or else the classical one."""
        if covariance is None:
            return float(self.along @ self.along) / self.df / (self.square / df_resid or math.nan)
        variances, axes = np.linalg.eigh(covariance)
        if variances[0] <= _SINGULAR * max(variances[-1], _SINGULAR * self.square / df_resid):
            return math.nan
        return float(((self.along @ axes) ** 2 / variances).sum()) / self.df


def relevance(stages: Stages) -> tuple[list[Relevance], Fixed]:
    """Each first stage; then, if there are several, each conditional one. With their residuals, as combinations.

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
    return [Relevance(mix @ along, *rest) for mix, *rest in zip(mixes, squares, dfs, strict=False)], residuals


def wu_hausman(stages: Stages) -> tuple[float, int]:
    """The classical F for adding the first-stage residuals to the regressors, and how many they are."""
    moments, kept, first = stages.moments, stages.structural.basis.kept, stages.first
    columns = Fixed.joined([[stages.unit(np.append(0, kept))], [first.residuals[:-1]], [stages.own[-1:]]])
    extended = moments.combine(columns)
    extended = replace(extended, radius=extended.radius + _UNSOLVED * extended.norms)
    last = len(extended.keys) - 1
    basis = polished(find_basis(AliasRule(extended), np.arange(1, last)), extended)
    along = basis.coordinates(extended.gram[-1:])[0, basis.kept > len(kept)]
    square, df_resid = float(project(extended, basis, np.array([last])).squares[0]), moments.rows - len(basis.kept)
    is_defined = len(along) and df_resid > 0 and square > 0
    return float(along @ along) / len(along) / (square / df_resid) if is_defined else math.nan, len(along)


def sargan(stages: Stages, residual: Fixed, square: float, n: int) -> float:
    """n times the share of the residuals' square that the instruments explain."""
    assert stages.basis.exact is not None
    if stages.excluded.shape[0] == len(stages.endogenous) or not square:
        return math.nan
    return n * float((stages.products(residual, stages.basis.exact).floats() ** 2).sum()) / square
