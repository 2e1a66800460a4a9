"""Among equally good estimates for dependent columns, the one whose slopes have the least norm."""

import numpy as np

from leastwise.moments.system import System
from leastwise.support.arrays import Floats


def minimum_norm(system: System, coefficients: Floats) -> Floats:
    """From estimates that are NaN where aliased. Columns in no dependency keep theirs to the last digit."""
    values = np.zeros(len(system.design.layout))
    values[system.design.columns] = np.nan_to_num(coefficients)
    is_nonzero = system.moments.norms[system.aliased] > 0
    if not is_nonzero.any():
        return values[system.design.columns]
    aliased, kept, scale = system.aliased[is_nonzero], system.basis.kept, system.moments.scale
    # Aliased column j is Σ shares[j, k] · kept column k, so b serves if b[kept] + b[aliased] @ shares is unchanged.
    shares = np.ldexp(-system.dependencies.values[is_nonzero][:, kept], scale[aliased, None] - scale[kept])
    tied = shares.any(axis=0) & (kept > 0)
    orthogonal, triangle = np.linalg.qr(np.vstack([np.eye(tied.sum()), shares[:, tied]]))
    values[np.concatenate([kept[tied], aliased])] = orthogonal @ np.linalg.solve(triangle.T, values[kept[tied]])
    if system.design.intercept:
        values[0] -= values[aliased] @ shares[:, 0]
    return values[system.design.columns]
