"""Exported arithmetic decides, overflows and keeps its digits as predict() does."""

import numpy as np
import pandas as pd
import pytest
from engines import DATABASES, Query, answer

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:No prediction")

K = np.arange(100)
RANDOM = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "p": K + 1.0,
        "x": RANDOM.random(100) * 3 + 0.1,
        "z": RANDOM.random(100) + 0.5,
        "t": pd.Timestamp("2015-01-01") + pd.to_timedelta(K * 877, "h"),
        "y": RANDOM.normal(size=100),
    }
)
AWKWARD = [0, -1, -2.5, 1190, -1190, 700, 702, 730, 1e200, -1e200, 1e-200, np.nan, 2]
NEW = DATA.assign(x=np.resize(AWKWARD, 100), z=np.resize([0, 1, 1e-200, 1e200, -3, np.nan, 0.5], 100))


@pytest.fixture(params=DATABASES)
def engine(request):
    def run(fit, table):
        types = dict.fromkeys("pxz", "DOUBLE PRECISION") | {"t": "TIMESTAMP"}
        rows = table[list(types)].astype(object).where(table.notna(), None).to_numpy().tolist()
        return answer(request.param, Query(fit.to_sql(request.param), types, rows))

    return run


@pytest.mark.parametrize(
    "terms",
    [
        "I(p/100 <= 0.35) + cut(p/10, c(0, 0.3, 0.7, 2.3, Inf))",
        "I(p/100*100 >= 29) + I(p/10 + 1/5 <= 3/10 + 4) + ifelse(pmin(p/100, 0.9) > 0.57, 1, 0)",
        "I(hour(t)/weekday(t)) + I(hour(t)/10 <= 0.3) + I(is.na(x)/2 + p)",
        "log(year(t)^3)",
        "poly(year(t), 3)",
        "poly(log(p + 2000), 3) + poly(pmax(p + 2000, 2010), 2):z",
        "C(weekday(t)/10) + I(x/z^2 > 2) + I(scale(p) > 0)",
        "cut(p/100, c(0, 0.35, 0.7, 1)):z",
    ],
)
def test_fitted_rows_get_what_predict_gives(engine, terms):
    fit = lw.fit(f"y ~ {terms}", DATA)
    expected = fit.predict(DATA)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(engine(fit, DATA), expected, rtol=0, atol=1e-9 if "log" in terms else 1e-12)


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "exp(-x)",
        "exp(x):exp(-z)",
        "coalesce(x^2 * z, 1)",
        "coalesce(x/z, 1)",
        "I(x^z)",
        "I(x^-1.5) + sqrt(x) + log1p(x)",
        "coalesce(log(x), 0)",
        "I(is.na(log(x)) + p)",
        "pmin(log(x), z, na.rm=TRUE)",
        "ifelse(exp(x) > 5, p, 0)",
        "ifelse(log(x) > 0 | p > 50, 1, 0) + pmax(x, 1)",
        "cut(x, c(-Inf, 1, 2, Inf))",
    ],
)
def test_awkward_cells_never_stop_the_query(engine, terms):
    fit = lw.fit(f"y ~ {terms}", DATA)
    np.testing.assert_allclose(engine(fit, NEW), fit.predict(NEW), rtol=1e-11, atol=1e-11)


def test_a_tie_that_rounding_decides_is_null(engine):
    fit = lw.fit("y ~ I(x + z + 0.3 <= 2)", DATA)
    new = DATA.assign(x=K // 10 / 10 + 0.5, z=K % 10 / 10 + 0.3)
    is_tie = K // 10 + K % 10 == 9
    np.testing.assert_allclose(engine(fit, new), np.where(is_tie, np.nan, fit.predict(new)), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"fill": True, "pool": 5}])
@pytest.mark.parametrize("term", ["month(t)", "month(t) + C(t, missing=True)", "C(x > 1)", "cut(x, c(1, 2, 3))"])
def test_worked_out_categories_with_gaps(engine, term, options):
    data = DATA.assign(x=DATA.x.mask(K % 7 == 0), t=DATA.t.mask(K % 9 == 0))
    fit = lw.fit(f"y ~ {term}", data, **options)
    np.testing.assert_allclose(engine(fit, data), fit.predict(data), atol=1e-12)


def test_levels_that_differ_by_rounding_are_refused():
    data = DATA.assign(x=K % 4 / 10, z=K % 5 / 10)
    with pytest.raises(lw.LeastwiseError, match="differ only by rounding"):
        lw.fit("y ~ C(x + z + 0.3)", data).to_sql()


def test_the_missing_level_of_a_lag_is_refused():
    fit = lw.fit("y ~ C(lag(k), missing=True)", DATA.assign(k=pd.Series(K % 3).mask(K % 7 == 0)))
    with pytest.raises(lw.LeastwiseError, match="needs other rows"):
        fit.to_sql()
