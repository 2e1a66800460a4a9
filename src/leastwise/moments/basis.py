"""Orthonormal combinations of the columns, and which columns are aliased.

Ogita and Oishi (2012), "Accurate and robust inverse Cholesky factorization". Cholesky in doubles gives combinations
that are nearer to orthonormal; their cross-products are then taken exactly, and the step is repeated. Each round
gains some 16 digits, whatever the condition number.

Invariant: direction k combines only the first k + 1 kept columns, so a column is judged against those before it.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import field, replace
from functools import cached_property

import numpy as np

from leastwise.arithmetic.fixed import Fixed, span
from leastwise.errors import LeastwiseError
from leastwise.moments.cholesky import inverse_cholesky
from leastwise.moments.dominance import dwarfed
from leastwise.moments.moments import Moments
from leastwise.support.arrays import Floats, Integers, Mask
from leastwise.support.frozen import frozen

Powers = Mapping[int, tuple[object, int]]

_UNIT = 2.0**-53
_SPREADSHEET_ROUNDING = 1e-14  # they write 15 digits
_LARGEST_DEFECT = 1e-5  # for each column, since the bound overstates the truth by about their number
_WEAKEST_PIVOT = 1e-10
_ROUNDS = 100
_BAND = 256


@frozen
class Basis:
    kept: Integers  # positions of the columns that are not aliased
    directions: Floats  # one a row
    exact: Fixed | None  # the same to more than a double, once the directions are orthonormal to rounding
    defect: float  # bounds their distance from orthonormal

    @cached_property
    def reach(self) -> Floats:
        """The most that each coefficient can be in a combination of length 1."""
        return np.sqrt(np.add.reduce(self.directions**2))

    def coordinates(self, products: Fixed) -> Floats:
        """Along each direction, of vectors given by their products with the columns."""
        return products.inner(self.exact).floats() if self.exact else products.floats() @ self.directions.T

    def combination(self, coordinates: Floats) -> Fixed:
        return Fixed.near(coordinates) @ self.exact if self.exact else Fixed.near(coordinates @ self.directions)


@frozen
class AliasRule:
    """A combination of columns counts as zero if the rounding of their inputs could account for all of it."""

    moments: Moments
    powers: Powers = field(default_factory=dict)

    @property
    def slack(self) -> Floats:
        return alias_tolerance(self.moments.rounding) * self.moments.norms

    def allowance(self, combinations: Floats) -> Floats:
        return np.abs(combinations) @ self.slack + 2 * self.moments.noise(combinations)

    def allowance_with_powers(self, combination: Fixed) -> float:
        noise = float(self.moments.noise(combination.floats()[0]))
        return 2 * noise + self.movement(combination, alias_tolerance(self.moments.rounding))

    def movement(self, combination: Fixed, rounding: Floats) -> float:
        """How far such rounding can move it. The powers of x share its rounding, which moves their sum by x·P′(x)."""
        values = combination.floats()[0]
        families = defaultdict(list)
        for position, (base, exponent) in self.powers.items():
            families[base].append((position, exponent))
        shared, separate = 0.0, np.abs(values)
        for family in families.values():
            if len(family) == 1:
                continue
            positions, exponents = map(list, zip(*family, strict=True))
            derivative = combination[:, positions] * Fixed.of(np.array([exponents], float), 0)
            square = derivative.inner(self.moments.gram[np.ix_(positions, positions)]).inner(derivative).floats()
            shared += rounding[positions].max() * np.sqrt(abs(square.item()))
            separate[positions] = 0
        return shared + float(separate @ (rounding * self.moments.norms))


def alias_tolerance(rounding: Floats) -> Floats:
    return np.maximum(4 * rounding, _SPREADSHEET_ROUNDING * (rounding > 0))


def find_basis(rule: AliasRule, columns: Integers) -> Basis:
    moments, basis = rule.moments, _basis(rule, columns)
    if not moments.equilibrated or len(basis.kept) == np.count_nonzero(moments.norms[columns]):
        return basis
    # What seemed to be the rounding of a few dominant rows may be all the other rows.
    kept = _basis(replace(rule, moments=moments.equilibrated), columns).kept
    if len(kept) > len(basis.kept):
        basis = _basis(AliasRule(replace(moments, rounding=0 * moments.rounding)), kept)
    if len(kept) > len(basis.kept) and moments.is_precise:
        raise dwarfed()
    return basis


def _basis(rule: AliasRule, columns: Integers) -> Basis:
    return basis_by_cholesky(rule, columns) or _by_rounds(rule, columns[rule.moments.norms[columns] > 0])


def basis_by_cholesky(rule: AliasRule, columns: Integers) -> Basis | None:
    """None unless the columns, but for any of zeros, are so far from dependent that doubles are enough."""
    moments = rule.moments
    kept = columns[moments.norms[columns] > 0]
    among = slice(kept[0], kept[-1] + 1) if len(kept) and _is_a_run(kept) else kept  # saves copies
    factor = inverse_cholesky(moments.floats[among][:, among])
    if factor is None:
        return None
    directions = np.zeros((len(kept), len(moments.keys)))
    directions[:, among] = factor
    defect = _defect(directions, moments.norms)
    if defect < _LARGEST_DEFECT * max(len(kept), 10) and span(rule.allowance(directions))[1] < 0.5:
        return Basis(kept, directions, None, defect)
    return None


def _is_a_run(positions: Integers) -> bool:
    return positions.tolist() == list(range(positions[0], positions[0] + len(positions)))


def polished(basis: Basis, moments: Moments) -> Basis:
    """Orthonormal to rounding, as standard errors need and estimates do not."""
    if basis.exact:
        return basis
    coarse, correction = polishing(basis, moments)
    exact = Fixed.of_sum([coarse, correction], 70 + _bits(moments.norms))
    return Basis(basis.kept, coarse + correction, exact, _defect(np.eye(len(coarse)), np.ones(len(coarse))))


def polishing(basis: Basis, moments: Moments) -> tuple[Floats, Floats]:
    """Two matrices whose sum is orthonormal: the directions cut to a few bits, and a small correction to them."""
    count, sizes = len(basis.kept), np.maximum.reduce(np.abs(basis.directions), 1)
    units = np.ldexp(2.0, np.frexp(sizes)[1])[:, None]  # so that each direction fills its first limb
    # The cut must leave the correction so small that its own rounding, in doubles, does not show.
    coarse = Fixed.of(basis.directions / units, 2 * _bits(sizes * span(moments.norms)[1]) + count.bit_length() // 2 + 7)
    bits = 56 + _bits(np.add.reduce(np.abs(basis.directions), 1))
    gram = moments.gram.rounded(2 * bits - 56)
    # A direction uses only the columns up to its own, so bands of them skip two thirds of the work.
    bands = [slice(start, start + _BAND) for start in range(0, count, _BAND)]
    reaches = [slice(max(basis.kept[: band.stop].tolist()) + 1) for band in bands]
    overlap = np.zeros((count, count))
    for band, reach in zip(bands, reaches, strict=True):
        products = coarse[band, reach].inner(gram[reach, reach]).rounded(bits + _bits(units))
        found = products.inner(coarse[: band.stop, reach]).floats()
        overlap[band, : band.stop] = found * units[band] * units[: band.stop].T
    factor = inverse_cholesky(overlap)
    assert factor is not None, "the directions were nearly orthonormal already"
    factor.flat[:: count + 1] -= 1
    directions = coarse.floats() * units
    del overlap, coarse  # 200 MB each, at the widest
    correction = np.zeros(directions.shape)
    for band, reach in zip(bands, reaches, strict=True):
        correction[band, reach] = factor[band, : band.stop] @ directions[: band.stop, reach]
    return directions, correction


def _bits(values: Floats) -> int:
    return max(math.frexp(span(values.ravel())[1])[1], 0)


def _defect(directions: Floats, norms: Floats) -> float:
    spread = np.abs(directions) @ norms
    return float(4 * (len(spread) + 2) * _UNIT * (spread @ spread))


def _by_rounds(rule: AliasRule, kept: Integers) -> Basis:
    moments = rule.moments
    directions = Fixed(np.eye(len(moments.keys))[None, kept], 0)
    bits = 70 + _bits(moments.norms)
    for round_number in range(_ROUNDS):
        overlap = (
            directions.inner(moments.gram).inner(directions).floats()
            if round_number
            else moments.floats[np.ix_(kept, kept)]
        )
        lengths = np.sqrt(np.maximum(overlap.diagonal(), moments.noise(directions.floats()) ** 2))
        stretch = np.ldexp(1.0, -np.frexp(lengths)[1])
        overlap *= np.outer(stretch, stretch)
        directions = directions * Fixed.of(stretch[:, None], bits)
        step, survivors, is_complete = _sweep(rule, overlap, directions, kept)
        dropped, kept = kept[~survivors], kept[survivors]
        directions = (Fixed.of(step[survivors], 60) @ directions).rounded(bits)
        # A direction that leant on a dropped column starts again as its own column.
        stale = np.count_nonzero(directions[:, dropped].limbs, axis=(0, 2)) > 0
        if stale.any():
            directions = directions.masked(~stale[:, None]) + Fixed(
                np.eye(len(moments.keys))[None, kept] * stale[:, None], 0
            )
        elif is_complete and (np.abs(step[survivors]) ** 2).sum(axis=1).max(initial=0) < 8:
            return Basis(kept, directions.floats(), directions, _defect(step[survivors], np.ones(len(step))))
    raise LeastwiseError("The columns are too nearly dependent to tell apart. Remove some, or centre them.")


def _sweep(rule: AliasRule, overlap: Floats, directions: Fixed, columns: Integers) -> tuple[Floats, Mask, bool]:
    """One round in doubles: how to recombine the directions, which survive, and whether all of those were settled."""
    count, rough = len(overlap), directions.floats()
    survivors = np.ones(count, bool)
    step = inverse_cholesky(overlap)
    if (
        step is not None
        and (step**2).sum(axis=1).max(initial=0) < 1 / _WEAKEST_PIVOT
        and rule.allowance(step @ rough).max(initial=0) < 1
    ):
        return step, survivors, True

    # Cholesky failed or may have hidden an aliased column, so Gram–Schmidt takes the directions one by one.
    step, is_complete = np.eye(count), True
    pivots, images, found = np.zeros((count, count)), np.zeros((count, count)), 0
    for k in range(count):
        if found == rule.moments.rows and is_complete and not rough[k:, columns[:k][~survivors[:k]]].any():
            survivors[k:] = False  # as many columns as rows span everything
            break
        mix, end = step[k, : k + 1], k + 1
        is_aliased = overlap[k, k] <= (2 * rule.moments.noise(rough[k])) ** 2
        if not is_aliased:
            for _ in range(2):  # twice is enough (Kahan and Parlett)
                mix -= (images[:found, :end] @ mix) @ pivots[:found, :end]
            image = _combined(mix, overlap)
            square = image[:end] @ mix
            at_most = np.sqrt(max(square, 0) + 8 * _UNIT * np.abs(mix).sum() ** 2)
            is_aliased = at_most <= rule.allowance(_combined(mix, rough))
            if is_aliased and rule.powers.get(columns[k], (None, 1))[1] > 1:
                is_aliased = at_most <= rule.allowance_with_powers(Fixed.of(mix[None], 60) @ directions[:end])
        if is_aliased:
            survivors[k] = False
            if rough[end:, columns[k]].any():
                return step, survivors, False
        elif square > _WEAKEST_PIVOT * (mix @ mix):
            mix /= np.sqrt(square)
            pivots[found, :end], images[found] = mix, image / np.sqrt(square)
            found += 1
        else:  # too little is left to judge in doubles; the next round sees it enlarged
            is_complete = False
    return step, survivors, is_complete


def _combined(mix: Floats, rows: Floats) -> Floats:
    """Where most columns are aliased, most of the mix is zeros."""
    used = np.flatnonzero(mix)
    return mix @ rows[: len(mix)] if 2 * len(used) > len(mix) else mix[used] @ rows[used]
