"""The moments of what is left of the columns after the effects, with a bound on their error.

With D the dummies, R = DᵀWX the level sums, and any values U, the residuals X − DU have the moments G − RᵀU − Uᵀρ,
where ρ = R − DᵀWD·U. Those exceed the least possible by ρᵀ(DᵀWD)⁺ρ, which is of second order in the error of U.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from leastwise.arithmetic.fixed import Fixed
from leastwise.data.places import Places
from leastwise.design.block import ONE, Block, Columns, Key, Origin
from leastwise.design.census import Census
from leastwise.errors import LeastwiseError
from leastwise.moments.basis import alias_tolerance
from leastwise.moments.moments import EMPTY_SCALE, GRAM_BITS, Moments, shifted
from leastwise.moments.tally import block_moments
from leastwise.support.arrays import Floats
from leastwise.support.threads import on_threads
from leastwise.transforms.effects.loops import SUM_ERROR, accumulate, deduct
from leastwise.transforms.effects.solver import Solver, weighted_norms
from leastwise.transforms.effects.trends import TrendSolver, weighted
from leastwise.transforms.effects.within import Stage

_CELLS_TOGETHER = 1 << 16
_LEVELS_TOGETHER = 1 << 18
_ROWS_END_TO_END = 64
_LARGEST_POWER = 850  # of a level's sum, whose low part must be a double too


def absorbed(moments: Moments, sums: Sequence[Floats], solver: Solver) -> tuple[Moments, Stage]:
    """`sums` are each effect's and slope's, in the moments' layout. The column of ones is kept."""
    graph, count, sloped = solver.graph, len(solver.level_weights), solver if isinstance(solver, TrendSolver) else None
    weights = [*solver.level_weights, *(sloped.slope_weights if sloped else ())]
    scale = np.where(moments.norms > 0, moments.scale, 0)
    if np.abs(scale + scale[0]).max() > _LARGEST_POWER or not all(np.isfinite(totals).all() for totals in sums):
        raise LeastwiseError("The values or weights are too large or too small to absorb effects from. Rescale them.")
    # The means are taken out first, so that an offset costs the solve no digits.
    means = moments.floats[0] / moments.floats[0, 0]
    centre, units = np.ldexp(means, scale - scale[0])[1:], np.ldexp(1.0, scale[1:])
    right = [_centred(totals, centre, units) for totals in sums]
    norms, spreads = moments.norms[1:], moments.spreads[1:]
    effects = solver.solve([totals[:, 0] for totals in right], 2.0**-44 * norms)
    _put_on_one_grid(effects[:count])

    (fitted, radius), lows = _products(effects, right, weights), [totals[:, 1].copy() for totals in right]
    reduce = partial(_reduce, solver, effects, [totals[:, :, 0] for totals in sums], right)
    on_threads(reduce, range(len(right)), len(graph.rows) * len(norms))
    misses = [totals[:, 0] for totals in right]
    rough = np.sum(
        [values.T @ np.add(low, miss, out=low) for values, low, miss in zip(effects, lows, misses, strict=True)], axis=0
    )
    explained = (fitted + fitted.T) * Fixed.of(np.full((1, 1), 0.5), 1) + Fixed.of((rough + rough.T) / 2, GRAM_BITS)
    centring = np.eye(len(means))[1:] - np.outer(means[1:], np.eye(1, len(means)))
    gram = shifted(moments.gram, -np.append(0, means[1:]))[1:, 1:] - explained

    # Each error is at most a product aᵢ·bⱼ + bᵢ·aⱼ, which radii of t·a + b/t cover for any t.
    size = sum(weighted_norms(values, w) for w, values in zip(weights, effects, strict=True))
    missed = np.sum([weighted_norms(miss, 1 / w) for w, miss in zip(weights, misses, strict=True)], axis=0)
    in_sums = 4 * SUM_ERROR * (max(rows.max() for rows in graph.level_rows) + 4)
    if sloped:
        in_sums *= 4 * len(effects)  # a row adds several terms to a sum
    in_doubles = 2.0**-52 * (max(graph.sizes) + len(effects) + 4)
    varies = spreads > 2.0**-50 * norms
    offsets, shares = np.divide([norms, size + 2.0**-100 * norms], spreads, where=varies, out=np.ones((2, len(norms))))
    t = math.sqrt(offsets.max() / np.median(shares))
    excess = _excess(solver, misses[:count], missed, in_sums * (norms + size), math.sqrt(weights[0].sum()))
    radii = [
        moments.noise(centring),
        radius,
        math.sqrt(in_sums) * (t * size + (norms + size) / t),
        math.sqrt(in_doubles) * (2.0**-25 * len(effects) * size + 2.0**25 * missed),
        (excess + 1.01 * missed) * sloped.amplification if sloped else excess,
    ]
    nothing = Fixed(np.zeros((1, 1, len(norms))), 0)
    left = moments.derived(
        gram=Fixed.joined([[moments.gram[:1, :1], nothing], [nothing.T, gram.rounded(GRAM_BITS)]]),
        shift=np.zeros(len(means)),
        radius=np.append(moments.radius[0], np.linalg.norm(radii, axis=0)),
    )
    effects = [np.multiply(values, units, out=values) for values in effects]
    return left, Stage(centre, effects[:count], effects[count:])


def _centred(totals: Floats, centre: Floats, units: Floats) -> Floats:
    """The sums of the columns but the first, less their centres and over their units."""
    result, levels = totals[:, :, 1:] / units, np.arange(len(totals), dtype=np.int32)
    for weights in filter(np.any, totals[:, :, 0].T):
        deduct(result, levels, [(centre / units)[None]], [np.zeros_like(levels)], weights)
    return result


def _put_on_one_grid(effects: list[Floats]) -> None:
    """Rounds them in place, so that the values of any row's levels add up exactly."""
    largest = sum(map(_largest, effects))
    # Adding and subtracting this leaves multiples of the largest sum's last place.
    rounding_constant = np.ldexp(1.5, np.frexp(1.001 * largest)[1])
    for values in effects:
        values += rounding_constant
        values -= rounding_constant


def _largest(values: Floats) -> Floats:
    """Of each column's sizes. NumPy is slow along short rows, so many are laid end to end."""
    whole = len(values) - len(values) % _ROWS_END_TO_END
    long = values[:whole].reshape(-1, _ROWS_END_TO_END * values.shape[1])
    sizes = np.maximum(long.max(axis=0, initial=0), -long.min(axis=0, initial=0)).reshape(_ROWS_END_TO_END, -1)
    return np.vstack([sizes, np.abs(values[whole:])]).max(axis=0)


def _products(effects: list[Floats], sums: list[Floats], weights: Sequence[Floats]) -> tuple[Fixed, Floats]:
    """UᵀR for the sums' high parts, with the radii of its error."""
    count, total = effects[0].shape[1], None
    keys, step = (ONE, *map(Key, range(2 * count))), max(_LEVELS_TOGETHER // count, 4 * count)
    first, second = slice(1, count + 1), slice(count + 1, None)
    origin = Origin(census=Census(), places=Places.of_rows("", 0, 0), kept=slice(None))
    for values, totals, weight in zip(effects, sums, weights, strict=True):
        for start in range(0, len(values), step):
            levels = slice(start, start + step)
            balance = np.ldexp(1.0, np.frexp(weight[levels])[1] // 2)  # which keeps both factors near the data's size
            both = np.ones((len(keys), len(balance)))
            np.multiply(values[levels].T, balance, out=both[first])
            np.divide(totals[levels, 0].T, balance, out=both[second])
            columns = Columns(keys=keys, values=both, rounding=np.zeros(len(keys)))
            more = block_moments(Block(columns=columns, origin=origin), False)
            total = more if total is None else total + more
    assert total
    units = np.where(total.norms > 0, np.ldexp(1.0, total.scale), 0)
    radii = total.noise(np.diag(units))
    exact = total.gram[first, second] * Fixed.of(np.outer(units[first], units[second]), GRAM_BITS)
    return exact, radii[first] + radii[second]


def _reduce(solver: Solver, effects: list[Floats], ones: list[Floats], sums: list[Floats], target: int) -> None:
    """Turns the sums of one effect or slope into its ρ. `ones` are the sums of the column of ones, for each."""
    graph, totals, count = solver.graph, sums[target], len(solver.level_weights)
    times = solver.columns if isinstance(solver, TrendSolver) else []
    own, levels = target if target < count else solver.main, np.arange(len(totals), dtype=np.int32)
    others, slopes = [k for k in range(count) if k != own], list(enumerate(times, count))
    squares = np.zeros((len(times), len(totals), 2, 1))
    for start in range(0, len(graph.rows), _CELLS_TOGETHER):
        cells = slice(start, start + _CELLS_TOGETHER)
        codes, factors = [each[cells] for each in graph.codes], tuple(part[cells] for part in graph.weights)
        if target >= count:
            factors = weighted(tuple(part[cells] for part in times[target - count]), factors)
        for factor in factors if others else ():
            deduct(totals, codes[own], [effects[k] for k in others], [codes[k] for k in others], factor)
        for k, time in slopes:
            if own != solver.main:
                for factor in weighted(tuple(part[cells] for part in time), factors):
                    deduct(totals, codes[own], [effects[k]], [codes[solver.main]], factor)
            elif target >= count:
                for part, factor in product(time, factors):
                    accumulate(squares[k - count], codes[own], part[None, cells], factor)

    # What a level's own values fit needs only the level's own sums.
    shared = {own: ones[target]}
    if own == solver.main:
        shared |= {k: ones[k] if target < count else squares[k - count, ..., 0] for k, _ in slopes}
    for k, weights in shared.items():
        for part in filter(np.any, weights.T):
            deduct(totals, levels, [effects[k]], [levels], part)


def _excess(solver: Solver, misses: list[Floats], missed: Floats, error: Floats, root_weight: float) -> Floats:
    """Bounds √(ρᵀA⁺ρ) for one effect or two. For more it is only a cautious estimate. It uses up `misses`.

    With two effects A is, but for signs, the Laplacian of a graph whose edges are the cells, and ρᵀA⁺ρ is the least
    energy of a flow with sources ρ (Thomson's principle). Half of ‖ρ‖₁ must flow, along shortest paths.
    """
    if len(misses) == 1:
        return 1.01 * missed + error
    flow = sum(np.einsum("ij->j", np.abs(miss, out=miss)) for miss in misses) + len(misses) * root_weight * error
    return 0.51 * flow * math.sqrt(solver.diameter / solver.graph.weights[0].min())


def settled(left: Moments, original: Moments) -> tuple[Moments, bool]:
    """In the original's scale and with its rounding. A column of which nothing is left but those errors is zeros.

    Also whether one of them had something left that only the rounding of its inputs explains.
    """
    shrink = np.where(
        (left.scale == EMPTY_SCALE) | (original.norms == 0), 0, np.ldexp(1.0, left.scale - original.scale)
    )
    norms, radius = left.norms * shrink, left.radius * shrink
    slack = alias_tolerance(original.rounding) * original.norms
    rounding_error = np.append(slack[:-1] / 4, original.rounding_error[-1])
    remains = norms > 2 * radius + np.append(slack[:-1], 0)
    shrink *= remains
    moments = replace(
        left,
        gram=(left.gram * Fixed.of(np.outer(shrink, shrink), GRAM_BITS)).rounded(GRAM_BITS),
        scale=original.scale,
        radius=(radius + 2.0**-110) * remains,
    )
    return moments.with_rounding_error(rounding_error), bool((norms > 2 * radius)[~remains].any())
