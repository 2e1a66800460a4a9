"""Predictions that skip the reader are those of the reader, with the same warnings and refusals."""

import multiprocessing
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import leastwise as lw
from leastwise.arithmetic import dot, kernel
from leastwise.prediction.equation import Equation
from leastwise.prediction.predictor import Predictor
from leastwise.sklearn import LinearRegression

needs_kernel = pytest.mark.skipif(lw.kernel_name() == "numpy", reason="there is no kernel")

RANDOM = np.random.default_rng(0)
DATA = {
    "a": RANDOM.random(60) + 0.5,
    "t": 1.7e9 + RANDOM.normal(size=60),
    "k": RANDOM.integers(1, 4, 60),
    "g": RANDOM.choice(["p", "q", "1.50", "1.5", "é"], 60).tolist(),
    "y": RANDOM.random(60) + 1,
}
PLAIN = ["y ~ a + t + k", "y ~ 0 + k + a", "log(y) ~ log(a) + a + sqrt(k)", "y ~ t + g", "y ~ 0 + g + log10(a)"]
OTHERS = ["y ~ a + offset(k)", "y ~ a | g", "y ~ a + C(k)", "y ~ a*k", "y ~ a + I(2*a)", "y ~ poly(a, 2)", "y ~ 1"]
ROWS = {"a": [0.7, 1.1, 3.0], "t": [1.7e9, 1.7e9 + 0.1, 0.0], "k": [1, 2, 3], "g": ["q", "p", "é"]}
CHANGES = [
    {},
    {"a": [np.nan, 1.0, np.nan], "t": [np.nan, np.nan, 1.0]},
    {"a": [np.inf, -1.0, 0.0]},
    {"a": [np.nan, 1.0, 1.0], "t": [np.inf, 1.0, 1.0]},
    {"t": [1e308, -1e308, 5e-324], "a": [1.7e308] * 3},
    {"k": [2**53 + 1, -(2**62) - 1, 3]},
    {"k": [2**53 + 1, None, 3]},
    {"k": [1, None, 3]},
    {"k": [True, False, True]},
    {"a": np.float32([0.1, 0.2, 0.3]), "k": np.uint8([1, 2, 3])},
    {"a": ["1.5", "2", "3"]},
    {"g": ["new", " p", ""]},
    {"g": ["1.50", "1.5", "q"]},
    {"g": [1.5, 1.5, 1.5]},
]


def in_chunks(rows):
    return pl.concat(pl.DataFrame(rows).iter_slices(2), rechunk=False)


def pandas_row(rows):
    return pd.DataFrame(rows)[:1]


def polars_row(rows):
    return pl.DataFrame(rows)[:1]


def first_row(rows):
    return {name: cells[0] for name, cells in rows.items()}


CONTAINERS = [dict, first_row, pd.DataFrame, pandas_row, in_chunks, polars_row]


def outcome(predict, data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return list(map(repr, predict(data).tolist())), [str(each.message) for each in caught]
        except lw.LeastwiseError as error:
            return str(error)


def assert_as_read(fit, data, monkeypatch):
    found, reader = outcome(fit.predict, data), Predictor(fit.estimate)
    with monkeypatch.context() as patch:
        patch.setattr(Equation, "of", lambda _: None)
        assert found == outcome(lambda data: reader.over(reader.rows(data, {}))[0], data), data


@pytest.mark.parametrize("formula", PLAIN)
def test_awkward_cells_give_what_the_reader_does(formula, monkeypatch):
    fit = lw.fit(formula, DATA)
    monkeypatch.setattr("leastwise.data.in_place._STRETCH", 2)
    for change in CHANGES:
        for container in CONTAINERS:
            assert_as_read(fit, container(ROWS | change), monkeypatch)


def test_other_models_give_what_the_reader_does(monkeypatch):
    gappy = DATA | {"a": np.append(np.nan, DATA["a"][1:])}
    fits = [lw.fit(formula, DATA) for formula in OTHERS]
    fits += [lw.fit("y ~ a + k", data, fill="mean") for data in (DATA, gappy)]
    fits += [lw.fit("y ~ a + t + k", DATA, weights="k", cluster="g", where="a > 0.6")]
    fits += [lw.fit("y ~ a + k + g", DATA, method=lw.Lasso(0.03)), lw.fit("y ~ a + lag(k)", DATA)]
    for fit in fits:
        for change in CHANGES[:2]:
            assert_as_read(fit, ROWS | change, monkeypatch)


def test_odd_tables_give_what_the_reader_does(monkeypatch):
    fit, pandas = lw.fit("y ~ a + k", DATA), pd.DataFrame(ROWS)
    tables = [{"a": 1}, {"A": 1, "k": 2}, {"a": 1, "k": [1, 2]}, {"a": [1, 2, 3], "k": [1, 2]}, {"a": [], "k": []}]
    tables += [{"a": [0.5, 0.5], "k": [2**53 + 1, 0.5]}, {"a": 1, "k": 10**400}, {"a": np.ones((1, 1)), "k": 1}]
    tables += [ROWS | {"u": pandas.a, "v": pandas.a[::-1]}, pandas[["a", "k", "a"]], pandas.set_index("k"), pandas[:0]]
    long = pl.DataFrame(ROWS).cast({"k": pl.Int128})
    tables += [long, long[:1], pandas[:1].astype({"k": "category"})]
    tables += [pandas[:1].astype({"k": kind}) for kind in (object, "Int64", "float16", np.longdouble)]
    for table in tables:
        assert_as_read(fit, table, monkeypatch)


def test_arrays_give_what_the_reader_does(monkeypatch):
    X = np.column_stack([DATA["a"], DATA["t"], DATA["k"]])
    sparse = lw.fit_xy(X, X[:, 0] + 0.01 * DATA["y"], method=lw.Lasso(0.1))
    assert np.count_nonzero(sparse.coef) == 2
    for fit in (lw.fit_xy(X, DATA["y"]), lw.fit_xy(X, DATA["y"], intercept=False), sparse):
        for change in CHANGES[:6]:
            new = np.column_stack([(ROWS | change)[name] for name in "atk"])
            for data in (new, new[0], new[:, :2], new[:0], new > 1, pd.DataFrame(new, columns=["x3", "x1", "x2"])):
                assert_as_read(fit, data, monkeypatch)


@needs_kernel
@pytest.mark.parametrize("formula", PLAIN)
def test_plain_rows_skip_the_reader(formula, monkeypatch):
    fit = lw.fit(formula, DATA)
    monkeypatch.setattr(Predictor, "rows", None)
    for container in CONTAINERS:
        assert np.isfinite(fit.predict(container(ROWS))).all()


def test_the_warning_points_at_the_caller_and_options_are_heeded():
    fit = lw.fit("y ~ a", DATA)
    for value, options in ((np.nan, {}), (-999, {"missing": "-999"})):
        with pytest.warns(UserWarning, match=r"1 with a gap \(1 in a\)") as caught:
            assert np.isnan(fit.predict({"a": value}, **options))
        assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_forked_child_is_refused_a_frame():
    fit = lw.fit("y ~ a", DATA)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(lw.LeastwiseError, match="spawn"):
        pool.apply_async(fit.predict, (pd.DataFrame({"a": [1.0]}),)).get(60)


@pytest.mark.parametrize("instruction_set", kernel.instruction_sets())
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (7, 2), (264, 13), (1100, 3), (24, 27)])
def test_sums_are_correctly_rounded_in_any_layout(instruction_set, rows, width, monkeypatch):
    monkeypatch.setenv("LEASTWISE_KERNEL", instruction_set)
    monkeypatch.setattr(dot, "_CELLS_A_CALL", 1)
    monkeypatch.setattr("leastwise.support.threads._WORK_A_THREAD", 1)
    random, exactly = np.random.default_rng(width), np.vectorize(Fraction, otypes=[object])
    X, slopes = random.normal(size=(rows, width)) + 1e6, random.normal(size=width)
    theta = np.append(-1e6 * slopes.sum(), slopes) * [[1], [2.0**-55]]
    whole = exactly(theta).sum(axis=0)
    expected = (exactly(X) @ whole[1:] + whole[0]).astype(float)
    unaligned = np.frombuffer(b" " + X.tobytes(), offset=1).reshape(X.shape)
    backwards, spaced = X[::-1].copy()[::-1], X.repeat(2, axis=1)[:, ::2]
    for layout in (X, np.asfortranarray(X), unaligned, backwards, spaced):
        for columns in ([layout.T], list(layout.T)):
            found, is_settled = dot.kernel_sums(columns, dot.paired(theta))
            assert is_settled
            assert found.tolist() == expected.tolist()
    X[-1, -1] = np.inf
    found, is_settled = dot.kernel_sums([X.T], dot.paired(theta))
    assert not is_settled
    assert np.flatnonzero(np.isnan(found)).tolist() == [rows - 1]


@needs_kernel
def test_the_kernel_refuses_sizes_that_do_not_match():
    from leastwise.arithmetic._dot import sums

    column, pairs, out = np.ones(4), np.ones((2, 2)), np.empty(4)
    for inputs, stop, room in [((column[:3],), 4, 4), ((column,), 4, 3), ((), 4, 4), ((np.ones((9, 4)),), 4, 4)]:
        with pytest.raises(ValueError, match=r"long enough|do not match"):
            sums("portable", inputs, pairs, 0, stop, out[:room])


def test_scikit_learns_checks_hold_for_one_row():
    frame = pd.DataFrame({"a": DATA["a"], "k": DATA["k"]})
    named, plain = (LinearRegression().fit(X, DATA["y"]) for X in (frame, frame.to_numpy()))
    expected = frame[:1].to_numpy() @ plain.coef_ + plain.intercept_
    for model, row in ((named, frame[:1]), (named, pl.from_pandas(frame[:1])), (plain, frame[:1].to_numpy())):
        np.testing.assert_allclose(model.predict(row), expected, rtol=1e-15)
    refused = [(named, frame[["k", "a"]], "order"), (named, frame * np.nan, "NaN"), (plain, np.ones((1, 3)), "3 feat")]
    refused += [(plain, np.array([[1, np.inf]]), "infinity"), (plain, np.ones((0, 2)), "0 sample")]
    for model, row, reason in refused:
        with pytest.raises(ValueError, match=reason):
            model.predict(row)
    for model, row in ((named, np.ones((1, 2))), (plain, frame)):
        with pytest.warns(UserWarning, match="feature names"):
            model.predict(row)
    with pytest.raises(NotFittedError):
        LinearRegression().predict(np.ones((1, 2)))
