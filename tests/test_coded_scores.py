"""Robust errors from a category's codes, against its dummies and against rational arithmetic."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from pytest import approx
from truth import dot, exact_fit, inverted, rational

import leastwise as lw
from leastwise.inference import coded

ERRORS = [{"errors": "hc1"}, {"errors": "hc2"}, {"errors": "hc3"}, {"cluster": "c"}, {"cluster": ["c", "h"]}]


def table(rows=400, levels=20):
    random = np.random.default_rng(rows)
    g, x, z = np.sort(np.arange(rows) % levels), *random.normal(size=(2, rows))
    columns = {"y": g + x + random.normal(size=rows) * (1 + g), "x": x + g / 4, "z": z, "time": 1e9 + 100 * z}
    columns |= {
        "w": random.uniform(0.1, 9, rows),
        "h": random.integers(3, size=rows),
        "c": random.integers(30, size=rows),
    }
    return pl.DataFrame(columns | {"g": g})


@pytest.fixture
def blocks_coded(monkeypatch):
    blocks, real = [], coded._coded
    monkeypatch.setattr(coded, "_coded", lambda *arguments: blocks.append(1) or real(*arguments))
    monkeypatch.setattr(coded, "_CELLS_TOGETHER", 1)
    return blocks


@pytest.mark.parametrize("errors", ERRORS, ids=str)
@pytest.mark.parametrize(
    ("terms", "weights"),
    [
        ("C(g)", None),
        ("0 + C(g) + x", "w"),
        ("C(h) + C(g) * z + I(x^2)", "w"),
        ("time + C(g) + I(g / 2) + x", None),
    ],
)
def test_codes_give_what_dummies_do(blocks_coded, monkeypatch, terms, weights, errors):
    data = table().with_columns(x=pl.when(pl.col("z") < 2).then("x"))
    fit = lw.fit(f"y ~ {terms}", data, weights=weights, **errors)
    assert blocks_coded
    monkeypatch.setattr(coded, "_FEW_LEVELS", 1000)
    dense = lw.fit(f"y ~ {terms}", data, weights=weights, **errors)
    assert fit.stderr == approx(dense.stderr, rel=1e-12, nan_ok=True)
    assert fit.p == approx(dense.p, rel=1e-9, nan_ok=True) and fit.notes == dense.notes


def test_hc0_is_that_of_rational_arithmetic(blocks_coded):
    """In two batches, each of which lacks some levels."""
    data = table(72, 24)
    fit = lw.fit("y ~ time + C(g)", iter([data[:57], data[57:]]), errors="hc0")
    columns = [rational(data["time"].to_list()), *([Fraction(g == k) for g in data["g"]] for k in range(1, 24))]
    coef, columns = exact_fit(columns, data["y"].to_list()).coef, [[Fraction(1)] * 72, *columns]
    rows = list(zip(*columns, strict=True))
    residuals = [Fraction(y) - dot(coef, row) for y, row in zip(data["y"], rows, strict=True)]
    bread = inverted([[dot(a, b) for b in columns] for a in columns])
    variances = [sum((dot(line, row) * e) ** 2 for row, e in zip(rows, residuals, strict=True)) for line in bread]
    assert blocks_coded and fit.stderr == approx(np.sqrt(np.array(variances, float)), rel=1e-13)


def test_a_level_with_one_row_is_fitted_exactly(blocks_coded):
    data = table().with_columns(g=pl.when(pl.int_range(400) == 300).then(99).otherwise("g"))
    fit = lw.fit("y ~ x + C(g)", data, errors="hc1")
    assert blocks_coded and np.flatnonzero(np.isnan(fit.stderr)).tolist() == [21]
    with pytest.raises(lw.LeastwiseError, match=r"row 301 .*leverage 1"):
        lw.fit("y ~ x + C(g)", data, errors="hc3")


@pytest.mark.parametrize("effects", ["c", "c + h", "c[z] + h"])
def test_a_category_among_absorbed_effects_equals_its_dummies(effects):
    data = table().with_columns(**{f"d{k}": (pl.col("g") == k).cast(float) for k in range(1, 20)})
    dummies = " + ".join(f"d{k}" for k in range(1, 20))
    fit, dense = (lw.fit(f"y ~ x + {each} | {effects}", data, weights="w", cluster="c") for each in ("C(g)", dummies))
    assert fit.coef == approx(dense.coef, rel=1e-14) and fit.stderr == approx(dense.stderr, rel=1e-12)
