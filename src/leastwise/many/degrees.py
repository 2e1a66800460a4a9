"""The effective degrees of freedom of every group's errors, from its fourth moments. See inference/effective.py."""

from itertools import combinations_with_replacement

import numpy as np

from leastwise.design.spec import CLUSTERED, Errors
from leastwise.estimators.degrees import EffectiveDegrees, Traces, degrees_from, pair_indices, pairs, unit_columns
from leastwise.support.arrays import Floats, Integers

_CELLS_TOGETHER = 1 << 20


def _monomials(terms: int) -> list[tuple[int, ...]]:
    return list(combinations_with_replacement(range(terms), 4))


def moment_count(terms: int, errors: Errors) -> int:
    """For clusters they are whole quartics, one for each way."""
    if errors.clusters:
        return len(errors.clusters) * len(pair_indices(terms)[0]) ** 2
    return len(_monomials(terms)) * (2 if errors.kind == "hc2" else 1)


def fourth_moments(columns: Floats, leverage: Floats, kind: str, codes: Integers, count: int) -> Floats:
    """A column for each of `count` groups, with each distinct product once. `columns` are weighted coordinates."""
    weightings = [1 - (leverage / (1 - leverage)) ** 2, 1 / (1 - leverage)] if kind == "hc2" else [1]
    sums = []
    for weights in weightings:
        for i, j, k in combinations_with_replacement(range(len(columns)), 3):
            third = weights * columns[i] * columns[j] * columns[k]
            sums += [np.bincount(codes, third * column, count) for column in columns[k:]]
    return np.array(sums)


def quartics(moments: Floats, terms: int, kind: str) -> Floats:
    """tr Ω² as a form in the pairs of coordinates, for each row of moments and each way of clustering."""
    if kind in CLUSTERED:
        size = len(pair_indices(terms)[0])
        return moments.reshape(len(moments), -1, size, size)
    (i, j, factors), known = pair_indices(terms), {monomial: k for k, monomial in enumerate(_monomials(terms))}
    both = list(zip(i.tolist(), j.tolist(), strict=True))
    positions = np.array([[known[tuple(sorted(a + b))] for b in both] for a in both])
    own = moments[:, positions] * np.outer(factors, factors)
    if kind != "hc2":
        return own[:, None]
    crossed = moments[:, len(known) + positions] * np.outer(factors, factors)
    return (own + crossed @ crossed)[:, None]


def degrees_of(moments: Floats, groups: Integers, coordinates: Floats, kind: str, conventional: Integers) -> Floats:
    """`coordinates` are terms × len(groups) × combinations, and so is the result without its first axis."""
    terms, count, each = coordinates.shape
    squares, step = np.empty((count, each)), _CELLS_TOGETHER // len(pair_indices(terms)[0]) ** 2
    for start in range(0, count, step):
        some = slice(start, start + step)
        directions = unit_columns(coordinates[:, some].reshape(terms, -1))
        products = pairs(directions).T.reshape(len(groups[some]), each, -1)
        each_way = (products[:, None] @ quartics(moments[groups[some]], terms, kind)) * products[:, None]
        squares[some] = each_way.sum(axis=3).max(axis=1)
    return degrees_from(kind, np.ones(squares.shape), squares, conventional[groups, None].astype(float))


def of_group(moments: Floats, terms: int, kept: Integers, kind: str) -> EffectiveDegrees:
    i, j, _ = pair_indices(terms)
    used = np.flatnonzero(np.isin(i, kept) & np.isin(j, kept))
    ways = quartics(moments[None], terms, kind)[0]
    return EffectiveDegrees(tuple(Traces(np.eye(len(kept)), way[np.ix_(used, used)]) for way in ways))
