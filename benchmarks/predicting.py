"""`predict` on arrays, on frames and for one row."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.linear_model import LinearRegression

import leastwise as lw
from benchmarks.measuring import best, duration, header, problem, row, times
from leastwise.sklearn import LinearRegression as OurRegression

NAMES = [f"x{k}" for k in range(10)]
FORMULA = "y ~ " + " + ".join(NAMES)
SECONDS = 0.3


def compare(work, ours, other, theirs, calls=1):
    """Calls that take microseconds are timed many at once."""
    (ours, found), (theirs, expected) = (
        best(lambda call=call: [call() for _ in range(calls)], SECONDS) for call in (ours, theirs)
    )
    np.testing.assert_allclose(found[0], np.ravel(expected[0]), atol=1e-9)
    shown = duration if calls == 1 else lambda seconds: f"{seconds / calls * 1e6:,.0f} µs"
    row(work, shown(ours), other, shown(theirs), times(theirs / ours))


def many_rows():
    X, y = problem(5_000_000, 10)
    fit, theirs = lw.fit_xy(X, y), LinearRegression().fit(X[:1000], y[:1000])
    theirs.intercept_, theirs.coef_ = fit.coef[0], fit.coef[1:]
    by_columns = np.asfortranarray(X)
    for order, A in (("C", X), ("Fortran", by_columns)):
        compare(f"5M × 10, {order} order", lambda A=A: fit.predict(A), "scikit-learn", lambda A=A: theirs.predict(A))
    polars, pandas = pl.DataFrame(by_columns, NAMES), pd.DataFrame(by_columns, columns=NAMES)
    model = lw.fit(FORMULA, polars.with_columns(y=y))
    total = sum((pl.col(name) * slope for name, slope in zip(NAMES, model.coef[1:], strict=True)), model.coef[0])
    for name, data in (("polars", polars), ("pandas", pandas)):
        peer = "a polars expression", lambda: polars.select(total)
        compare(f"5M × 10, a formula on a {name} frame", lambda data=data: model.predict(data), *peer)


def one_row():
    X, y = problem(1000, 10)
    pandas = pd.DataFrame(X, columns=NAMES)
    fit, model = lw.fit_xy(X, y), lw.fit(FORMULA, pandas.assign(y=y))
    plain, named = LinearRegression().fit(X, y), LinearRegression().fit(pandas, y)
    array, pandas_row, polars_row = X[:1], pandas[:1], pl.DataFrame(X[:1], NAMES)
    values = dict(zip(NAMES, X[0].tolist(), strict=True))
    cases = [
        ("an array", fit, array, plain, array),
        ("a formula on a dict (theirs has an array)", model, values, plain, array),
        ("a formula on a pandas frame", model, pandas_row, named, pandas_row),
        ("a formula on a polars frame", model, polars_row, named, polars_row),
        ("`leastwise.sklearn` on an array", OurRegression().fit(X, y), array, plain, array),
        ("`leastwise.sklearn` on a pandas frame", OurRegression().fit(pandas, y), pandas_row, named, pandas_row),
    ]
    for name, ours, our_row, theirs, their_row in cases:
        peer = "scikit-learn", partial(theirs.predict, their_row)
        compare(f"One row, {name}", partial(ours.predict, our_row), *peer, calls=20)


if __name__ == "__main__":
    header("`predict`", "leastwise", "Beside", "Its time", "Its time ÷ ours")
    many_rows()
    one_row()
