"""fit_xy: what it accepts, what it refuses, and what it says when nothing can be known."""

import json
import math
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 100, (5000, 3)).astype(float)
Y = X @ [1.0, -2, 3] + RANDOM.integers(0, 9, 5000)

LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(np.repeat(a, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "lists": np.ndarray.tolist,
    "pandas": lambda a: pd.DataFrame(a).astype({0: "Int64", 1: "float32"}),
    "polars": pl.DataFrame,
    "masked": np.ma.array,
    "sparse": scipy.sparse.csc_matrix,
} | {dtype: lambda a, dtype=dtype: a.astype(dtype) for dtype in ("f4", "f2", "i8", "u1", ">f8", "g", "O")}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_fit(layout):
    assert lw.fit_xy(LAYOUTS[layout](X), Y).coef.tolist() == lw.fit_xy(X, Y).coef.tolist()


def test_booleans_and_one_dimension():
    fit = lw.fit_xy(np.array([False, False, True, True]), [1, 3, 6, 8])
    assert (fit.names, fit.coef.tolist()) == (["Intercept", "x"], [2, 5])
    assert fit.predict([0, 1]).tolist() == [2, 7]


@pytest.mark.parametrize("gap", [False, True])
def test_a_memory_map_is_neither_copied_nor_changed(tmp_path, gap):
    values = np.random.default_rng(0).random((1_500_000, 10), np.float32)
    values[5, 5] = np.nan if gap else 0
    np.save(tmp_path / "x.npy", values)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    tracemalloc.start()
    fit = lw.fit_xy(mapped[:, 1:], mapped[:, 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    assert fit.n_skipped == gap
    with pytest.raises(lw.LeastwiseError, match="input"):
        fit.save(tmp_path / "x.npy")


def test_a_frame_gives_its_names_and_is_matched_by_them():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = lw.fit_xy(frame, pd.Series(Y, name="price"))
    assert fit.formula == "price ~ a + b + c"
    assert fit.predict(frame[["c", "a", "b"]]).tolist() == fit.predict(X).tolist()
    assert fit.predict(X[0]).tolist() == fit.predict(X[:1]).tolist()


@pytest.mark.parametrize("size", [20, 5000])
def test_missing_values_and_zero_weights_are_left_out(size):
    x, y, w = X[:size].copy(), np.ma.array(Y[:size], copy=True), np.ones(size)
    x[1, 2], y[2], w[3], w[4], x[4, 0] = np.nan, np.ma.masked, np.nan, 0, np.nan
    fit = lw.fit_xy(x, y, weights=w)
    assert (fit.n, fit.n_skipped) == (size - 4, 3)
    assert (
        fit.coef.tolist()
        == lw.fit_xy(np.delete(X[:size], [1, 2, 3, 4], 0), np.delete(Y[:size], [1, 2, 3, 4])).coef.tolist()
    )
    assert "1 in x3" in fit.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.empty((0, 2)), []), "no rows"),
        (([np.nan, 1], [1, np.nan]), "missing value"),
        (([1, np.inf, 3], [1, 2, 3]), "'x' is infinite on row 2"),
        ((X, np.where(np.arange(5000) == 4321, -np.inf, Y)), "'y' is infinite on row 4322"),
        ((scipy.sparse.csr_array([[0, 1], [0, np.inf]]), [1, 2]), "'x2' is infinite on row 2"),
        (([1, 2, 3], [1, 2]), "3 rows but y has length 2"),
        (([1, 2, 3], [1, 2, 3], True, [1, -1, 1]), "row 2 is negative"),
        (([1, 2, 3], [1, 2, 3], True, [1, np.inf, 1]), "infinite"),
        (([1, 2, 3], [1, 2, 3], True, [0, 0, 0]), "weight is zero"),
        ((["a", "b"], [1, 2]), "formula"),
        (([1j, 2], [1, 2]), "real numbers"),
        (([[1, 2], [3]], [1, 2]), "rectangular"),
        ((np.ones((2, 2, 2)), [1, 2]), "3 dimensions"),
        ((None, [1]), "dimensions"),
        ((np.broadcast_to(1.0, (10**6, 5001)), np.ones(10**6)), "5,000.*sgd"),
        (([1e-300, 2e-300, 4e-300], [1e300, 3e300, 4e300]), "beyond the range"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit_xy(*arguments)


@given(st.integers(0, 2**32), st.integers(-100, 100), st.sampled_from([0, 273.15, 1e6]), st.sampled_from([15, 4000]))
def test_aliasing_is_found_whatever_the_units(seed, magnitude, offset, rows):
    a, b, c, y = np.random.default_rng(seed).normal(size=(4, rows))
    fit = lw.fit_xy(np.column_stack([a, c * 1e-30, b, (1.8 * a - b + offset) * 10.0**magnitude, c * c]), y)
    assert np.isnan(fit.coef).tolist() == [False, False, False, False, True, False]
    assert fit.notes == [
        f"x4 is aliased, so it has no estimate: it is a combination of {'Intercept, ' * bool(offset)}x1 and x3."
    ]
    assert fit.df_resid == rows - 5


def test_aliasing_allows_for_float32_and_for_fifteen_digits():
    celsius, y = np.random.default_rng(0).normal(15, 5, (2, 50))
    single = celsius.astype("f4")
    assert math.isnan(lw.fit_xy(np.column_stack([single, single + np.float32(273.15)]), y).coef[2])
    assert math.isnan(
        lw.fit_xy(np.column_stack([celsius, [float(f"{c * 1.8 + 32:.15g}") for c in celsius]]), y).coef[2]
    )


@pytest.mark.parametrize("rows", [30, 9000])
def test_whole_numbers_are_aliased_only_exactly(rows):
    random = np.random.default_rng(0)
    start, length = 10**15 + random.integers(0, 10**6, rows), random.integers(0, 100, rows)
    end, y = start + length, random.normal(size=rows)
    assert math.isnan(lw.fit_xy(np.column_stack([start, end, length]), y).coef[3])
    end[0] += 1
    assert lw.fit_xy(np.column_stack([start, end, length]), y).rank == 4


def test_powers_of_a_column_with_few_values_are_aliased():
    fit = lw.fit("y ~ poly(x, 4)", {"x": [0.1, 0.3, 0.1 + 0.2, 0.7] * 5, "y": np.sin(np.arange(20))})
    assert np.isnan(fit.coef).tolist() == [False, False, False, True, True]


def test_a_prediction_that_aliasing_leaves_open_is_undefined():
    celsius = np.array([12.4, 15.1, 16.6, 19.3, 22.0, 23.5])
    fit = lw.fit_xy(np.column_stack([celsius, celsius + 273.15, np.zeros(6)]), [3, 5, 4, 8, 9, 12])
    new = [[20, 293.15, 0], [5000, 5273.15, 0], [20, 293.1501, 0], [20, 293.15, 1e-9]]
    assert np.isnan(fit.predict(new)).tolist() == [False, False, True, True]
    assert np.isnan(fit.predict_interval(new)[:, 0]).tolist() == [False, False, True, True]


def undefined(fit):
    record = json.loads(json.dumps(fit.to_dict(), allow_nan=False))
    assert str(fit)
    return {name for name, value in (record | record["terms"][-1]).items() if value is None}


TESTS = {"t", "p", "f", "f_p", "loglik", "aic", "bic"}


@pytest.mark.parametrize("rows", [6, 9000])
@pytest.mark.parametrize("value", [0.1, 0.0])
def test_constant_response(rows, value):
    fit = lw.fit_xy(np.arange(rows) / 7, np.full(rows, value))
    assert (fit.coef.tolist(), fit.sigma, fit.digits) == ([value, 0], 0, 15)
    assert undefined(fit) == TESTS | {"r2", "adj_r2"}


@pytest.mark.parametrize("rows", [6, 9000])
@pytest.mark.parametrize("slope", [2, 0.3])
def test_perfect_fit(rows, slope):
    fit = lw.fit_xy(np.arange(rows), 1 + slope * np.arange(rows))
    assert fit.r2 == 1
    assert (fit.sigma == 0) == (slope == 2)
    assert undefined(fit) == TESTS


def test_as_many_rows_as_columns():
    assert undefined(lw.fit_xy([1, 2], [3, 5])) == TESTS | {"stderr", "low", "high", "df", "sigma", "adj_r2"}


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (3, 5), (20, 300)])
def test_fewer_rows_than_columns(rows, width):
    x = np.random.default_rng(0).normal(size=(rows, width + 1))
    fit = lw.fit_xy(x[:, 1:], x[:, 0])
    assert np.isnan(fit.coef).tolist() == [k >= rows for k in range(width + 1)]
    np.testing.assert_allclose(fit.predict(x[:, 1:]), x[:, 0], rtol=1e-13)
    assert {"sigma", "stderr", "estimate"} <= undefined(fit)


def test_only_an_intercept_or_only_zeros():
    assert lw.fit_xy(np.empty((3, 0)), [1, 2, 6]).coef.tolist() == [3]
    nothing = lw.fit_xy(np.zeros(3), [1, 2, 6], intercept=False)
    assert (nothing.rank, nothing.sigma) == (0, math.sqrt(41 / 3))
    assert "estimate" in undefined(nothing)


def test_r2_is_centred_when_the_columns_span_a_constant():
    flag = X[:, 0] > 50
    assert lw.fit_xy(np.column_stack([flag, ~flag]), Y, intercept=False).r2 == pytest.approx(
        lw.fit_xy(flag, Y).r2, rel=1e-15
    )
    assert "uncentred" in str(lw.fit_xy(X, Y, intercept=False))


def test_a_fit_is_immutable_and_pickles():
    fit = lw.fit_xy(X, Y)
    with pytest.raises(ValueError, match="read-only"):
        fit.coef[0] = 1
    with pytest.raises(AttributeError):
        fit.n = 1
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def large_fit(_):
    return lw.fit_xy(np.tile(X, (60, 1)), np.tile(Y, 60)).coef.tolist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fits_from_several_threads_and_after_a_fork():
    expected = [lw.fit_xy(X, Y).coef.tolist()] * 4
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(large_fit, range(4))) == expected
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map_async(large_fit, range(4)).get(60) == expected


def test_heavy_libraries_load_only_when_needed():
    script = (
        "import sys, leastwise as lw; assert 'numpy' not in sys.modules; lw.fit_xy([1, 2, 4], [1, 2, 3]).predict([1]);"
        "print(sorted({'polars', 'scipy', 'matplotlib', 'sklearn', 'dask', 'pandas'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_pandas_rows_in_another_order_are_refused():
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [3, 5, 9]}, index=[7, 8, 9])
    with pytest.raises(lw.LeastwiseError, match="X and y have the same row labels in different orders"):
        lw.fit_xy(frame[["x"]], frame.y.iloc[::-1])
    assert lw.fit_xy(frame[["x"]].reset_index(drop=True), frame.y).coef.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_predictions_made_in_place_are_rounded_once(dtype, monkeypatch):
    random = np.random.default_rng(0)
    new = (random.normal(size=(600, 2)) * 1000 + [1.7e9, 0]).astype(dtype)
    fit = lw.fit_xy(new, random.normal(size=600))
    theta = [sum(map(Fraction, parts)) for parts in fit.estimate.coefficients.T.tolist()]
    expected = [float(theta[0] + theta[1] * Fraction(a) + theta[2] * Fraction(b)) for a, b in new.tolist()]
    if lw.kernel_name() != "numpy":
        monkeypatch.setattr("leastwise.design.arrays.ArrayReader._block", None)
    assert fit.predict(new).tolist() == expected


def test_predictions_for_awkward_rows_of_an_array():
    fit = lw.fit_xy([1, 2, 4], [-2, -1, 1])
    np.testing.assert_array_equal(fit.predict([3, np.nan, 5]), [0, np.nan, 2])
    assert fit.predict(np.array([2**53 + 3])).tolist() == [2**53]
    with pytest.raises(lw.LeastwiseError, match="infinite on row"):
        fit.predict([1, np.inf])
