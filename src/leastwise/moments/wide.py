"""The wide route: moments in plain doubles, made good by one more pass.

An exact product costs four operations, and there are columns² of them a row. But well-conditioned columns need
exactness only in Xᵀ(y − Xθ), which has columns products a row. So the first pass rounds, a pilot θ is solved for, and
the second pass multiplies its residual exactly. The moments of y are then restated to agree with that.

The bounds stay true. They give the estimates their 15 digits, and standard errors at least 11, or the route is left.
"""

from dataclasses import replace

import numpy as np

from leastwise.arithmetic import kernel
from leastwise.arithmetic.fixed import Fixed
from leastwise.data.matrices import Matrices
from leastwise.data.parts import Parts
from leastwise.design.arrays import ArrayReader
from leastwise.design.census import Census
from leastwise.design.rows import Rows
from leastwise.moments.basis import Basis, basis_by_cholesky
from leastwise.moments.moments import Mixing, Moments
from leastwise.moments.system import System
from leastwise.moments.tally import Tally, tally_in_place
from leastwise.support.arrays import Floats

_FEWEST_COLUMNS = 100  # below this, the second pass costs more than the first saves
_FEWEST_PRODUCTS = 1 << 28  # fewer take the exact kernel a few milliseconds
_ROWS_A_COLUMN = 3  # with fewer, the columns are too near to dependent
_VARIANCE_ERROR = 1.9e-11  # which leaves a standard error 11 digits
_PILOT_BITS = 60
_BITS = 100


def rounded_tally(rows: Rows) -> Tally | None:
    """The first pass, if these are clean arrays in memory with one response, and wide enough to gain by it."""
    reader = rows.reader
    if not isinstance(reader, ArrayReader) or type(rows.parts) is not Parts or len(reader.responses) > 1:
        return None
    (part,), width = rows.parts, len(reader.names)
    if width < _FEWEST_COLUMNS or part.height < max(_ROWS_A_COLUMN * width, _FEWEST_PRODUCTS / width**2):
        return None
    reader.check(Census())
    found = tally_in_place(reader, part, exact=False)
    return found[1] if found else None


def sharpened(system: System, rows: Rows) -> System | None:
    """After the second pass. None if the columns are too nearly dependent for this route."""
    moments = system.moments
    basis = basis_by_cholesky(system.rule, system.design.columns)
    if not basis or not moments.norms[-1] or not _variances_hold(moments, basis):
        return None
    pilot = moments.floats[-1] @ basis.directions.T @ basis.directions
    residual = np.append(-np.rint(pilot[:-1] * 2.0**_PILOT_BITS) / 2.0**_PILOT_BITS, 1)
    (part,) = rows.parts
    if (products := _products(moments, part, residual)) is None:
        return None
    exact = Fixed.of(residual[None], _PILOT_BITS)
    bounded = _with_pilot(moments, residual, products.inner(exact).floats().item())
    return System(system.design, replace(bounded, gram=_agreeing(moments.gram, exact, products)), basis)


def _variances_hold(moments: Moments, basis: Basis) -> bool:
    """To first order, an error E in the moments moves (G⁻¹)ᵢᵢ by (G⁻¹EG⁻¹)ᵢᵢ. A looser bound mostly spares G⁻¹."""
    directions, allowed = basis.directions, np.sqrt(_VARIANCE_ERROR) * basis.reach
    return all(moments.noise(directions) @ np.abs(directions) <= allowed) or all(
        moments.noise(directions.T @ directions) <= allowed
    )


def _products(moments: Moments, part: Matrices, combination: Floats) -> Fixed | None:
    """Of each scaled column with this combination of them. None if a scale is out of range."""
    # Any weights take the scale of the ones, so that neither they nor the columns are far from 1.
    power = 0 if part.weights is None else moments.scale[0]
    powers = np.where(moments.norms > 0, power - moments.scale, 0)
    if np.abs(powers).max() > 1000:
        return None
    scales = np.ldexp(1.0, powers if part.weights is None else np.append(powers, -2 * power))
    columns, frame = [np.broadcast_to(1.0, part.height), *part.dense_columns()], np.column_stack([0 * scales, scales])
    return Fixed.of_sum(list(kernel.residual_products(columns, part.weights, frame, combination)[:, None]), 2 * _BITS)


def _agreeing(gram: Fixed, residual: Fixed, products: Fixed) -> Fixed:
    """With its last row and column changed so that gram · residual gives these products."""
    change = (products - residual.inner(gram)).rounded(_BITS)
    corner = (change[:, -1:] - change.inner(residual)).rounded(_BITS)
    last = Fixed(np.eye(1, gram.shape[1], gram.shape[1] - 1)[None], 0)
    return gram.with_last_row_and_column(gram[-1:] + change + corner * last)


def _with_pilot(moments: Moments, residual: Floats, square: float) -> Moments:
    """With the bounds for the residual, which has this square, in place of those for y."""
    sizes, centre = np.abs(residual), np.abs(moments.centre)
    terms = sizes @ moments.norms
    sum_error = (len(residual) + 4) ** 2 * 2.0**-106 * terms  # of the residuals, summed in two doubles
    length = np.sqrt(abs(square)) + 2.0**-30 * terms
    errors = kernel.residual_error_bound(moments.rows) * length * moments.norms + 2.0**-_BITS
    own_radius = np.sqrt(sum_error * length + 2 * sizes @ errors)

    errors += sum_error * moments.norms
    radius, shifted_errors = moments.radius[:-1], (errors + centre * errors[0])[:-1]
    last_radius = (shifted_errors[radius > 0] / radius[radius > 0]).max()
    return replace(
        moments,
        shift=np.append(moments.shift[:-1], 0),
        radius=np.append(radius, last_radius),
        mixing=Mixing(np.array([len(radius)]), np.append(-residual[:-1], 1)[None], float(own_radius)),
    )
