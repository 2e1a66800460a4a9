"""A second pass for polynomials far from zero, whose powers are too nearly dependent for the kernel.

The powers of x − c, for a c among the data, are far from dependent. So the kernel sums those, and the binomial theorem
turns their moments exactly into those of the powers of x. The error bound stays with the columns that were summed.
"""

import math
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction
from functools import partial
from operator import add

import numpy as np

from leastwise.arithmetic import expansion
from leastwise.arithmetic.expansion import FAST_DOUBLES, PRECISE_DOUBLES
from leastwise.arithmetic.fixed import Fixed
from leastwise.design.block import Block, Key
from leastwise.design.rows import Rows
from leastwise.moments.moments import Mixing, Moments
from leastwise.moments.system import System
from leastwise.moments.tally import block_moments

_CANCELLATION = 2.0**12  # among the powers; the kernel copes with less as they are

Polynomials = dict[tuple[Key, ...], float]  # the columns of x, x², …, and a centre for x


def with_centred_powers(system: System, rows: Rows) -> System | None:
    """None if the design has no polynomial that would gain by it."""
    if not (polynomials := _polynomials(system)):
        return None
    centred = rows.fold(partial(_centred_moments, polynomials), add, False)
    assert centred
    return System(system.design, _uncentred(centred.select(system.design.layout), polynomials, system.moments))


def _polynomials(system: System) -> Polynomials:
    moments, families = system.moments, defaultdict[object, dict[int, int]](dict)
    for position, (base, exponent) in system.design.powers.items():
        families[base][exponent] = position
    found = {}
    for family in families.values():
        if len(family) > 1 and sorted(family) == list(range(1, len(family) + 1)):
            mean = moments.floats[0, family[1]] / moments.floats[0, 0]
            distance, spread = 2 * abs(mean) * moments.norms[0], moments.spreads[family[1]]
            if distance > spread * _CANCELLATION ** (1 / len(family)) > 0:
                keys = tuple(moments.keys[family[exponent]] for exponent in sorted(family))
                found[keys] = math.ldexp(mean, int(moments.scale[family[1]] - moments.scale[0]))
    return found


def _centred_moments(polynomials: Polynomials, block: Block) -> Moments:
    columns = block.columns
    values, tails = columns.values.copy(), dict(columns.tails)
    for keys, centre in polynomials.items():
        places = [columns.keys.index(key) for key in keys]
        x = values[places[0]], *tails.get(places[0], ())
        power = base = expansion.add(x, (np.full(len(block), -centre),), FAST_DOUBLES)
        for exponent, place in enumerate(places, 1):
            power = expansion.multiply(power, base, FAST_DOUBLES) if exponent > 1 else base
            values[place], tails[place] = power[0], power[1:]
    tails = {place: tail for place, tail in tails.items() if tail}
    return block_moments(replace(block, columns=replace(columns, values=values, tails=tails)), False)


def _uncentred(centred: Moments, polynomials: Polynomials, plain: Moments) -> Moments:
    """In the scale of `plain`, the moments from the first pass."""
    keys, scale = centred.keys, centred.scale.copy()
    mixed = np.array([keys.index(key) for family in polynomials for key in family])
    scale[mixed] = plain.scale[mixed]
    shares = np.zeros((PRECISE_DOUBLES, len(keys), len(keys)))
    shares[0] = np.eye(len(keys))
    for family, centre in polynomials.items():
        places = [0, *map(keys.index, family)]
        for k, place in enumerate(places[1:], 1):
            for i, source in enumerate(places[: k + 1]):
                units = Fraction(2) ** int(centred.scale[source] - scale[place])
                shares[:, place, source] = expansion.of_fraction(math.comb(k, i) * Fraction(centre) ** (k - i) * units)
    exact = Fixed.of_sum(list(shares), centred.bits)
    is_mixed = np.isin(np.arange(len(keys)), mixed)
    return replace(
        centred,
        gram=exact.inner(centred.gram).inner(exact).rounded(centred.bits),
        scale=scale,
        shift=centred.shift * ~is_mixed,
        radius=centred.radius + is_mixed * np.abs(centred.centre) * centred.radius[0],
        mixing=Mixing(mixed, shares[0, mixed]),
        equilibrated=plain.equilibrated,
    )
