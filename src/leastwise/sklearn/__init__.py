"""scikit-learn estimators. `from leastwise.sklearn import LinearRegression` is the only line to change."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError('leastwise.sklearn needs scikit-learn. Install the extra: pip install ".[sklearn]" in a clone.')

from leastwise.sklearn.descent import DescentRegressor
from leastwise.sklearn.linear import LinearRegression
from leastwise.sklearn.net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from leastwise.sklearn.ridge import Ridge, RidgeCV

__all__ = ["DescentRegressor", "ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV"]
