"""Panels for the tests, and the fit with a dummy for every level, in rational arithmetic."""

from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
from truth import dot, exact_fit, rational


def firms():
    """12 firms in 4 sectors over 8 years, with gaps. It uses no random generator, since R's values are stored."""
    row = np.array([k for k in range(96) if k % 11 != 3])
    firm, year = np.divmod(row, 8)
    x, z1, z2, z3, u, v, w = ((row**2 * a + row * b) % 101 / 32 - 1.5 for a, b in enumerate(range(5, 40, 5), 17))
    d, e = z1 + z2 / 2 + x / 4 + u / 2 + v / 2 + firm / 8, z3 - z1 / 2 + w / 2 + u / 4
    y = 1 + x - 2 * d + e / 2 + u * (1 + firm % 3) + firm / 4 + year % 3
    columns = {"y": y, "x": x, "d": d, "e": e, "z1": z1, "z2": z2, "z3": z3, "w": 1 + row % 5 / 2}
    return pl.DataFrame(columns | {"firm": firm, "year": year, "sector": firm // 3})


def random_panel(seed, rows=60, sizes=(12, 6, 3)):
    random = np.random.default_rng(seed)
    levels = {name: random.integers(size, size=rows) for name, size in zip("abc", sizes, strict=True)}
    effects = sum(random.normal(size=size)[codes] for size, codes in zip(sizes, levels.values(), strict=True))
    x, z, noise = random.normal(size=(3, rows))
    columns = {"y": 2 * x - z + effects + noise, "x": x + effects, "z": z, "w": random.uniform(0.1, 5, rows)}
    return pl.DataFrame(columns | levels)


def without_singletons(data, effects):
    while True:
        counts = {name: Counter(data[name]) for name in effects}
        kept = [all(counts[name][row[name]] > 1 for name in effects) for row in data.iter_rows(named=True)]
        if all(kept):
            return data
        data = data.filter(kept)


def independent_dummies(data, effects):
    dummies, pivots = [], []
    for name in effects:
        for level in data[name].unique():
            left = dummy = [Fraction(cell == level) for cell in data[name]]
            for place, pivot in pivots:
                if share := left[place] / pivot[place]:
                    left = [a - share * b for a, b in zip(left, pivot, strict=True)]
            if any(left):
                dummies.append(dummy)
                pivots.append((next(k for k, value in enumerate(left) if value), left))
    return dummies


def with_dummies(data, regressors, effects, weights=None):
    """The exact fit, with the dummies first, and its fitted values. A regressor is a name or its values."""
    columns = independent_dummies(data, effects)
    columns += [rational(data[each].to_list() if isinstance(each, str) else each) for each in regressors]
    exact = exact_fit(columns, data["y"].to_list(), weights and data[weights].to_list(), intercept=False)
    return exact, [dot(exact.coef, row) for row in zip(*columns, strict=True)]
