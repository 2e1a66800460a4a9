"""Several responses in one pass."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from truth import digits, exact_fit

import leastwise as lw

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 40, 2))
DATA = pl.DataFrame({"g": list("pq") * 20, "x": X[:, 0], "z": X[:, 1], "a": Y[:, 0], "b": Y[:, 1]})


def test_arrays(tmp_path):
    fits = lw.fit_xy(X, Y)
    assert list(fits) == ["y1", "y2"]
    assert all(digits(fits.coef[k], exact_fit(X.T, Y[:, k]).coef) >= 15 for k in range(2))
    fits.save(tmp_path / "fits.json")
    loaded = lw.load(tmp_path / "fits.json")
    assert_array_equal(loaded.predict(X), np.column_stack([fits[0].predict(X), fits["y2"].predict(X)]))
    assert_array_equal(loaded.predict_interval(X)[:, 1], fits[1].predict_interval(X))
    assert [ax.get_title("left") for ax in fits.plot((X, Y))] == ["y1", "y2"]


def test_a_formula_takes_one_pass(passes):
    fits = lw.fit("cbind(a, log(b + 9)) ~ x", DATA)
    assert len(passes) == 1
    assert (
        fits.table().filter(response="log(b + 9)").drop("response", "n").equals(lw.fit("log(b + 9) ~ x", DATA).table())
    )
    with pytest.raises(KeyError, match="no response 'b'"):
        fits["b"]


@pytest.mark.parametrize("options", [{}, {"errors": "hc1"}, {"lags": 1}], ids=str)
def test_by_group(options):
    fits = lw.fit_by("cbind(a, b) ~ x + z", DATA, "g", **options)
    assert list(fits) == fits.statistics()["g", "response"].rows() == [("p", "a"), ("p", "b"), ("q", "a"), ("q", "b")]
    for row, (group, response) in enumerate(fits):
        fresh = lw.fit(f"{response} ~ x + z", DATA.filter(g=group), **options)
        assert_allclose([fits.stderr[row], fits[group, response].stderr], [fresh.stderr] * 2, 1e-13)
    assert_allclose(fits.predict(DATA)[1::2, 1], fresh.predict(DATA.filter(g="q")), 1e-15)


def test_in_windows():
    frame = lw.rolling("cbind(a, b) ~ x", DATA, 10)
    assert frame.filter(response="b").drop("response").equals(lw.rolling("b ~ x", DATA, 10))


def test_the_command(run, write, tmp_path):
    path, model = write(DATA.write_csv()), tmp_path / "model.json"
    record = json.loads(run("fit", path, "cbind(a, b) ~ x", "--json", "--save", model).stdout)
    assert [(fit["response"], fit["formula"]) for fit in record["responses"]] == [("a", "a ~ x"), ("b", "b ~ x")]
    assert "a and b, each ~ x" in run("show", model).stdout
    run("predict", model, path, "-o", tmp_path / "out.csv")
    assert_array_equal(pl.read_csv(tmp_path / "out.csv")["prediction_b"], lw.fit("b ~ x", DATA).predict(DATA))
