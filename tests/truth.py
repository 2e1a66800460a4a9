"""Least squares in rational arithmetic, which shares nothing with the product."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np


class Exact(NamedTuple):
    coef: list
    variances: list
    rss: Fraction
    inverse: list

    @property
    def stderr(self):
        return [root(variance) for variance in self.variances]


def rational(values):
    return [value if isinstance(value, Fraction) else Fraction(value) for value in np.asarray(values, object).tolist()]


def root(value):
    shift = 200 + max(value.denominator.bit_length() - value.numerator.bit_length(), 0)
    return Fraction(math.isqrt((value.numerator << 2 * shift) // value.denominator), 1 << shift)


def dot(*columns):
    return sum(map(math.prod, zip(*columns, strict=True)))


def inverted(matrix):
    size = len(matrix)
    rows = [[*row, *(Fraction(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        rows[i] = [value / rows[i][i] for value in rows[i]]
        for k in range(size):
            if k != i:
                rows[k] = [a - rows[k][i] * b for a, b in zip(rows[k], rows[i], strict=True)]
    return [row[size:] for row in rows]


def exact_fit(columns, y, weights=None, intercept=True):
    y = rational(y)
    columns = [[Fraction(1)] * len(y)] * intercept + [rational(column) for column in columns]
    w = [1] * len(y) if weights is None else rational(weights)
    inverse = inverted([[dot(a, b, w) for b in columns] for a in columns])
    products = [dot(column, y, w) for column in columns]
    coef = [dot(row, products) for row in inverse]
    rss = dot(y, y, w) - dot(coef, products)
    df = sum(weight > 0 for weight in w) - len(columns)
    return Exact(coef, [inverse[k][k] * rss / max(df, 1) for k in range(len(coef))], rss, inverse)


def digits(got, want):
    """Correct significant digits in the worst entry."""
    errors = [abs(Fraction(float(g)) - w) / (abs(w) or 1) for g, w in zip(got, map(Fraction, want), strict=True)]
    return -math.log10(max(*errors, Fraction(1, 10**20)))


def hard_tables(rows=60):
    """Name: (X, y). The kinds of data on which usual tools keep no digit."""
    random = np.random.default_rng(1)
    a, b, noise = random.normal(size=(3, rows))
    year = random.integers(1990, 2025, rows).astype(float)
    tables = {
        "unix seconds": ([1.7e9 + np.arange(rows), b], 0.01 * np.arange(rows) + 2 * b + noise),
        "unix milliseconds": ([1.7e12 + 10 * np.arange(rows), b], b + noise),
        "gdp and rate": ([np.exp(a) * 1e12, 0.05 + b / 100], np.exp(a) + b + noise),
        "extreme units": ([a * 1e170, b * 1e-170], a + b + noise),
        "near twins": ([a, a + 1e-9 * b], 2 * a + 1e-3 * noise),
        "almost perfect": ([a, b], 5 + 2 * a - b + 1e-11 * noise),
        "offset response": ([a, b], 1e11 + a + noise),
        "cubic in the year": ([year, year**2, year**3], (year - 2005) ** 3 / 1e3 + noise),
    }
    return {name: (np.column_stack(columns), y) for name, (columns, y) in tables.items()}
