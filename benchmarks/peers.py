"""Each tool under its defaults. Given (X, y), each returns a call that gives the estimates, intercept first."""

import warnings
from importlib.util import find_spec

import numpy as np
import polars as pl
import polars_ds
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, Ridge

import leastwise as lw

warnings.simplefilter("ignore")


def _estimator(model):
    return lambda X, y: lambda: np.append(model.fit(X, y).intercept_, model.coef_)


def _with_ones(solve):
    """The column of ones is added before the clock starts."""

    def prepare(X, y):
        design = np.column_stack([np.ones(len(y)), X])
        return lambda: solve(design, y)

    return prepare


def _polars_ds(X, y):
    """So is the frame built."""
    names = [f"x{k}" for k in range(X.shape[1])]
    frame = pl.DataFrame(X, schema=names, orient="row").with_columns(y=y)
    return lambda: np.roll(frame.select(polars_ds.lin_reg(*names, target="y", add_bias=True)).item(), 1)


def leastwise(X, y):
    return lambda: lw.fit_xy(X, y).coef


PEERS = {
    "scikit-learn": _estimator(LinearRegression()),
    "statsmodels": _with_ones(lambda design, y: sm.OLS(y, design).fit().params),
    "lstsq": _with_ones(lambda design, y: np.linalg.lstsq(design, y)[0]),
    "polars-ds": _polars_ds,
    "Ridge(alpha=0)": _estimator(Ridge(alpha=0)),
}
if find_spec("sklearnex"):  # it has wheels only for x86
    from sklearnex.linear_model import LinearRegression as IntelRegression

    PEERS["Intel's extension"] = _estimator(IntelRegression())
