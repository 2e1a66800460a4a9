"""Terms that are free of the penalty. The other slopes are the penalised fit of what the free columns leave."""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import LeastwiseError
from leastwise.estimators.penalised.quadratic import ROUNDING, Curvature, Quadratic, Tall, Wide
from leastwise.support.arrays import Array, Floats, Integers, Mask
from leastwise.support.frozen import frozen
from leastwise.support.wording import quoted, suggestion


def free_positions(design: Design, names: Sequence[str]) -> tuple[int, ...]:
    """In the layout, of the columns of these terms or with these names."""
    if not names:
        return ()
    known = {name: [position] for name, position in zip(design.names, design.columns.tolist(), strict=True)}
    known |= {term.label: term.positions for term in design.terms}
    loosely = {_bare(name): positions for name, positions in known.items()}
    found = set[int]()
    for name in names:
        if (positions := known.get(name, loosely.get(_bare(name)))) is None:
            raise LeastwiseError(
                f"{quoted(name)} cannot be left free of the penalty, since the model has no such term or column. "
                f"{suggestion(name, known, 'terms and columns')}"
            )
        found.update(positions)
    return tuple(sorted(found))


def _bare(name: str) -> str:
    return name.replace(" ", "").replace("`", "")


def dependent(gram: Floats) -> Mask:
    """The columns that the earlier ones span, as far as doubles can tell."""
    directions, norms = np.zeros_like(gram), np.sqrt(gram.diagonal())
    for k, row in enumerate(gram):
        along = directions[:k] @ row
        mix, left = along @ directions[:k], row[k] - along @ along
        if left > 64 * ROUNDING * (row[k] + (effects := mix * norms) @ effects):
            directions[k], directions[k, k] = mix / -math.sqrt(left), left**-0.5
    return directions.diagonal() == 0


class Partialled:
    """A quadratic with its free columns, which must be independent, solved out."""

    def __init__(self, whole: Quadratic) -> None:
        self.is_free = is_free = whole.frame.is_free
        free, others = np.flatnonzero(is_free), np.flatnonzero(~is_free)
        frame, rank, norms = whole.frame.take(~is_free), max(whole.rank - len(free), 0), whole.norms[others]
        if isinstance(whole, Wide):
            basis, root = np.linalg.qr(whole.data[free].T)
            along = (whole.data[others] @ basis).T
        else:
            root = np.linalg.cholesky(whole.block(free, free)).T
            along = np.linalg.solve(root.T, whole.block(free, others))
        fitted = np.linalg.solve(root.T, whole.products[free])
        self.inverse_root = np.linalg.inv(root)
        # The regressions on the free columns, of the response and of each other column.
        self.response_shares, self.shares = self.inverse_root @ fitted, self.inverse_root @ along
        # The norms stay those of the whole columns, since the rounding errors do.
        common = frame, rank, whole.products[others] - fitted @ along, norms, whole.response_norm
        self.left: Quadratic
        if isinstance(whole, Wide):
            self.left = Wide(*common, whole.data[others] - (basis @ along).T)
        else:
            self.left = _Left(*common, whole.block(others, others) - along.T @ along)

    def completed(self, slopes: Floats) -> Floats:
        """Rows of every slope, from rows of the penalised ones."""
        every = np.zeros((len(slopes), len(self.is_free)))
        every[:, ~self.is_free], every[:, self.is_free] = slopes, self.response_shares - slopes @ self.shares.T
        return every


def penalised_part(quadratic: Quadratic) -> Quadratic:
    return Partialled(quadratic).left if quadratic.frame.is_free.any() else quadratic


def curvature_of(quadratic: Quadratic, active: Integers, ridge: float) -> Curvature:
    """With no ridge on the free columns, which must all be active."""
    if not quadratic.frame.is_free.any():
        return quadratic.curvature(active, ridge)
    return _Eliminated(Partialled(quadratic), active, ridge)


@frozen
class _Left(Tall):
    def curvature(self, active: Integers, ridge: float) -> Curvature:
        """The subtraction can leave G short of positive by the rounding of the whole columns."""
        nudge = 8 * ROUNDING * len(active) * self.norms[active] ** 2
        return Curvature(self.block(active, active) + np.diag(nudge), ridge)


class _Eliminated(Curvature):
    """Solves for the penalised slopes, and then for the free ones."""

    def __init__(self, parts: Partialled, active: Integers, ridge: float) -> None:
        self.is_free = parts.is_free[active]
        others = (np.cumsum(~parts.is_free) - 1)[active[~self.is_free]]
        self.left, self.shares = parts.left.curvature(others, ridge), parts.shares[:, others]
        self.free_inverse = parts.inverse_root @ parts.inverse_root.T

    def solve(self, vector: Array) -> Floats:
        found, free = vector.astype(float), vector[self.is_free].astype(float)
        found[~self.is_free] = others = self.left.solve(found[~self.is_free] - free @ self.shares)
        found[self.is_free] = self.free_inverse @ free - self.shares @ others
        return found

    def error_bound(self, errors: Floats) -> Floats:
        found, free, shares = errors.copy(), errors[self.is_free], np.abs(self.shares)
        found[~self.is_free] = others = self.left.error_bound(errors[~self.is_free] + free @ shares)
        found[self.is_free] = np.abs(self.free_inverse) @ free + shares @ others
        return found

    def degrees_of_freedom(self) -> float:
        return len(self.free_inverse) + self.left.degrees_of_freedom()
