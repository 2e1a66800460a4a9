import datetime as dt
import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import leastwise as lw

FORMULA = "y ~ x + g + day + flag"
DATA = {
    "y": [float(k * k % 11) for k in range(24)],
    "x": [None, *(k * 7 % 13 for k in range(23))],
    "g": ["a", None, *"abc" * 7, "a"],
    "day": [
        dt.date(2024, 1, 1),
        dt.date(2024, 1, 1),
        None,
        *(dt.date(2024, 1, 1) + dt.timedelta(k * k) for k in range(21)),
    ],
    "flag": [True, True, True, None, *[True, False] * 10],
}
PANDAS = pd.DataFrame(DATA).assign(day=lambda frame: pd.to_datetime(frame.day))
KINDS = {
    "pandas": lambda: PANDAS,
    "pandas objects": lambda: pd.DataFrame(DATA, dtype=object),
    "pandas nullable": lambda: PANDAS.convert_dtypes().astype({"g": "category", "day": "datetime64[s]"}),
    "pandas on arrow": lambda: pa.table(DATA).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas with a zone": lambda: PANDAS.assign(day=PANDAS.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "pandas series": lambda: dict(PANDAS.set_axis(range(50, 26, -1)).items()),
    "polars": lambda: pl.DataFrame(DATA).cast({"g": pl.Categorical, "x": pl.UInt8, "y": pl.Decimal(9, 2)}),
    "polars lazy": lambda: pl.LazyFrame(DATA).with_columns(unused=pl.lit([1])),
    "arrow table": lambda: pa.table(DATA),
    "arrow stream": lambda: pa.table(DATA).to_reader(5),
    "arrow batches": lambda: pa.table(DATA).to_batches(1),
    "generator": lambda: (PANDAS.iloc[k : k + 7] for k in range(0, 35, 7)),
    "records": lambda: pl.DataFrame(DATA).to_dicts(),
    "structured array": lambda: PANDAS.to_records(index=False),
    "decimals": lambda: DATA | {"y": list(map(Decimal, DATA["y"]))},
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_fit_and_predictions(kind):
    fit, expected = lw.fit(FORMULA, KINDS[kind]()), lw.fit(FORMULA, DATA)
    assert fit.names == ["Intercept", "x", "g[b]", "g[c]", "day", "flag[True]"]
    assert (fit.coef.tolist(), fit.n_skipped) == (expected.coef.tolist(), 4)
    predictions = expected.predict(KINDS[kind]())
    np.testing.assert_equal(predictions, fit.predict(DATA))
    assert np.isnan(predictions).tolist() == [k < 4 for k in range(24)]


@pytest.mark.parametrize("name", ["^a$", "*"])
def test_a_name_is_never_a_pattern(name, tmp_path):
    data = {"y": [1, 2, 4], name: ["1,5", "2", "4"]}
    fit = lw.fit("y ~ .", data)
    for path in (tmp_path / "a.csv", tmp_path / "a.parquet"):
        fit.write_predictions(data, path)
        assert lw.fit("y ~ . - prediction", path).coef.tolist() == fit.coef.tolist()


def test_any_arrow_stream():
    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            return pa.table(DATA).__arrow_c_stream__(requested_schema)

    assert lw.fit("y ~ .", Stream()).coef.tolist() == lw.fit(FORMULA, DATA).coef.tolist()


def test_pandas_needs_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd, leastwise as lw
frame = pd.DataFrame({"y": [1, 2, 4, 9, 3, 5, 7], "x": pd.array([1, 2, 3, 5, 4, 9, None], "Int64")})
frame["g"] = list("ababbaa")
frame["day"] = pd.date_range("2024-01-01", periods=7)
print(lw.fit("y ~ .", frame).names, lw.fit("y ~ g", frame.astype({"g": "category"})).n)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['Intercept', 'x', 'g[b]', 'day'] 7\n"


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["high", "low", "mid", "low"], ["none", "low", "mid", "high"]),
        pl.Series(["high", "low", "mid", "low"], dtype=pl.Enum(["none", "low", "mid", "high"])),
        pa.DictionaryArray.from_arrays([2, 0, 1, 0], ["low", "mid", "high"], ordered=True),
    ],
)
def test_a_declared_order_wins(column):
    assert lw.fit("y ~ g", {"y": [1, 2, 3, 4], "g": column}).names == ["Intercept", "g[mid]", "g[high]"]


def test_timestamps_count_seconds_to_the_nanosecond():
    times = pd.Timestamp("2024-01-01 10:00") + pd.to_timedelta([1, 2, 3, 5], "ns")
    fit = lw.fit("y ~ t", pd.DataFrame({"y": [1, 2, 3, 5], "t": times}))
    assert fit.coef[1] == 1e9
    assert "seconds" in fit.notes[0]


def test_prediction_goes_by_name_and_takes_single_values():
    fit = lw.fit("y ~ x + day", DATA)
    np.testing.assert_equal(fit.predict(PANDAS[PANDAS.columns[::-1]]), fit.predict(PANDAS))
    assert (
        fit.predict({"day": "2024-01-05", "x": [3, 3]}).tolist()
        == fit.predict({"x": 3, "day": dt.date(2024, 1, 5)}).tolist() * 2
    )
    assert fit.predict(PANDAS[:0]).shape == (0,)
    with pytest.raises(lw.LeastwiseError, match="by name"):
        fit.predict(np.ones((2, 2)))
    with pytest.raises(lw.LeastwiseError, match="should hold dates"):
        fit.predict({"x": [1], "day": [45000]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [1, 2, 3], "x": [1, 2]}, "differ in length"),
        ({"y": [1, 2, 3], "x": [1, 2.5, "n.k."]}, "'n.k.' on row 3"),
        ({"y": [1, 2], "x": np.ones((2, 2))}, "one value a row"),
        (pl.DataFrame({"y": [1], "x": [[1]]}), "cannot enter"),
        (pl.LazyFrame({"y": ["a"], "x": [1]}).cast(pl.Int64), "query fails"),
        (pd.DataFrame([[1, 2, 3]], columns=["y", "x", "x"]), "more than one"),
        ([{"y": [1], "x": [1]}, {"y": [2], "x": ["a"]}], "'a' on row 2"),
        ([{"y": [1], "x": ["pending"]}, {"y": [2, 3, 4], "x": [1, 2, 3]}], "'pending' on row 1"),
        ({"y": [1, 2], "x": iter([1, 2])}, "one value a row"),
        ({"y": [1, 2], "x": [[1], [2]]}, "one value a row"),
        (iter([]), "no rows"),
        ([1, 2, 3], "A batch must be"),
        (np.ones((3, 2)), "fit_xy"),
        (None, "not NoneType"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit("y ~ x", data)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_forked_child_is_refused_and_does_not_hang():
    lw.fit(FORMULA, DATA)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(lw.LeastwiseError, match="spawn"):
        pool.apply_async(lw.fit, (FORMULA, DATA)).get(60)


def test_accumulators_add_and_merge():
    first, second = lw.Accumulator("y ~ ."), lw.Accumulator("y~.")
    first.add(PANDAS[:5]).add(pl.DataFrame(DATA)[5:10])
    early = first.fit()
    second = pickle.loads(pickle.dumps(second.add(PANDAS[10:])))
    with pytest.raises(lw.LeastwiseError, match="infinite"):
        first.add(PANDAS.assign(y=np.inf))
    assert lw.Accumulator("y ~ .").merge(first).merge(second).fit().coef.tolist() == lw.fit(FORMULA, DATA).coef.tolist()
    assert (early.n, first.n, second.n) == (6, 6, 14)
    with pytest.raises(lw.LeastwiseError, match="differ"):
        first.merge(lw.Accumulator("y ~ x").add(DATA))
    with pytest.raises(lw.LeastwiseError, match="no rows"):
        lw.Accumulator("y ~ x").fit()


def test_no_rows_by_levels_matrix_is_made():
    rows, random = 200_000, np.random.default_rng(0)
    frame = pl.DataFrame({"g": random.integers(0, 400, rows), "x": random.random(rows), "y": random.random(rows)})
    tracemalloc.start()
    predictions = lw.fit("y ~ x + C(g)", frame).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * 400 * 8 / 6
    assert predictions.mean() == pytest.approx(frame["y"].mean(), rel=1e-13)


def test_a_row_of_a_frame_is_matched_by_name():
    frame = pd.DataFrame({"y": [3, 5, 10], "b": [0, 0, 1], "a": [1, 2, 4]})
    for fit in (lw.fit("y ~ a + b", frame), lw.fit_xy(frame[["a", "b"]], frame.y)):
        assert fit.predict(frame.iloc[2]).tolist() == [10]
    assert lw.fit("y ~ a", frame[:2]).predict(frame.iloc[2]).tolist() == [9]


@pytest.mark.parametrize("column", [pd.Series, pl.Series])
def test_one_column_is_no_table(column):
    with pytest.raises(lw.LeastwiseError, match="not a table"):
        lw.fit("y ~ 1", column([1.0, 2.0]))
