import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks
from truth import digits, exact_fit, hard_tables

import leastwise.sklearn
from leastwise.sklearn import DescentRegressor, LinearRegression

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 6)) + 1
Y = X @ RANDOM.normal(size=(6, 3)) + RANDOM.normal(size=(60, 3))
W = RANDOM.random(60)
DESIGNS = {
    "tall": X,
    "dependent": np.column_stack([X, X[:, 0] * 2 + 1, X[:, 1] - X[:, 2], np.ones(60), np.zeros(60)]),
    "one-hot": np.eye(4)[np.arange(60) % 4],
    "wide": RANDOM.normal(size=(60, 90)),
    "very wide": RANDOM.normal(size=(60, 6000)),
}


@parametrize_with_checks([LinearRegression(), LinearRegression(positive=True), DescentRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("y", "weights"), [(Y, W), (Y[:, 0], None), (Y[:, :1], 2.0)])
def test_the_originals_results(design, intercept, y, weights):
    x = DESIGNS[design]
    ours, theirs = (
        kind(fit_intercept=intercept).fit(x, y, weights) for kind in (LinearRegression, linear_model.LinearRegression)
    )
    assert ours.get_params() == theirs.get_params()
    for name in ("coef_", "intercept_", "rank_", "singular_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, strict=name != "rank_")
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-10, strict=True)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("guess", ["scipy", "none"])
def test_positive(seed, guess, monkeypatch):
    if guess == "none":
        monkeypatch.setattr("leastwise.estimators.nonnegative._guess", lambda system: np.zeros(0, int))
    random = np.random.default_rng(seed)
    x = random.normal(size=(40, 8)) @ random.normal(size=(8, 8))
    y = x @ random.normal(size=(8, 2)) + random.normal(size=(40, 2))
    ours, theirs = (
        kind(positive=True, fit_intercept=bool(seed % 2)).fit(x, y)
        for kind in (LinearRegression, linear_model.LinearRegression)
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-10)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-10)


@pytest.mark.parametrize("name", hard_tables())
def test_hard_tables_are_exact_at_once_or_in_parts(name):
    x, y = hard_tables()[name]
    exact, whole, parts = exact_fit(x.T, y), LinearRegression(tol=0.5).fit(x, y), LinearRegression()
    for rows in np.split(np.arange(60), [1, 20]):
        parts.partial_fit(x[rows], y[rows])
    assert digits([whole.intercept_, *whole.coef_], exact.coef) >= 15
    assert digits([parts.intercept_, *parts.coef_], exact.coef) >= 15
    np.testing.assert_allclose(whole.predict(x), whole.fit_.predict(x), atol=1e-12 * np.abs(y).max())


@pytest.mark.parametrize(("rows", "width"), [(300, 20), (3000, 1200), (200, 50_000)])
def test_sparse_input(rows, width):
    random = np.random.default_rng(0)
    x, y, w = (
        scipy.sparse.random_array((rows, width), density=10 / width, rng=random),
        random.normal(size=rows),
        random.random(rows),
    )
    ours = LinearRegression().fit(x, y, w)
    used = np.unique(x.col)
    theirs = linear_model.LinearRegression().fit(x.tocsc()[:, used].toarray(), y, w)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_[used]], [theirs.intercept_, *theirs.coef_], atol=1e-8)
    assert not np.delete(ours.coef_, used).any()


def test_wide_sparse_columns_in_unlike_units():
    random = np.random.default_rng(0)
    x = scipy.sparse.random_array((6000, 1100), density=0.01, rng=random).tocsr()
    units, planted = 10.0 ** random.integers(-6, 9, 1100), random.normal(size=1100)
    np.testing.assert_allclose(LinearRegression().fit(x * units, x @ planted + 3).coef_ * units, planted, atol=1e-9)


def test_names_types_and_missing_values():
    frame = pd.DataFrame(X[:, :2], columns=["gdp", "y"], dtype="float32")
    model = LinearRegression().fit(frame, Y[:, 0].astype("f4"))
    assert (model.coef_.dtype, model.predict(frame).dtype) == (np.float32, np.float32)
    assert model.fit_.names[1:] == model.feature_names_in_.tolist() == ["gdp", "y"]
    with pytest.raises(ValueError, match="NaN"):
        LinearRegression().fit([[1], [np.nan]], [1, 2])


@pytest.mark.parametrize("estimator", [LinearRegression(), DescentRegressor(), DescentRegressor("sgd")])
def test_pipelines_searches_and_pickles(estimator):
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), clone(estimator))
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": [1, 2]}, cv=3).fit(X[:, :1], X[:, 0] ** 2 + W / 10)
    assert search.best_params_ == {"polynomialfeatures__degree": 2}
    assert pickle.loads(pickle.dumps(search)).predict(X[:, :1]).tolist() == search.predict(X[:, :1]).tolist()


def test_a_missing_extra_is_named():
    run = subprocess.run(
        [sys.executable, "-c", "import sys; sys.modules['sklearn'] = None; import leastwise.sklearn"],
        capture_output=True,
        text=True,
    )
    assert '".[sklearn]"' in run.stderr


def test_positive_refuses_sparse_input():
    with pytest.raises(TypeError, match="dense data is required"):
        LinearRegression(positive=True).fit(scipy.sparse.csr_array(X), Y)


@pytest.mark.parametrize("name", ["LinearRegression", "DescentRegressor", "Lasso"])
def test_masked_values_are_refused(name):
    model = getattr(leastwise.sklearn, name)().fit(np.ma.array(X), Y[:, 0])
    with pytest.raises(ValueError, match="X has masked values"):
        model.fit(np.ma.masked_greater(X, 3), Y[:, 0])


@parametrize_with_checks(
    [getattr(leastwise.sklearn, name)() for name in ("Ridge", "RidgeCV", "Lasso", "ElasticNet")]
    + [leastwise.sklearn.LassoCV(alphas=3, cv=2), leastwise.sklearn.ElasticNetCV(alphas=3, cv=2)]
)
def test_penalised_estimator_checks(estimator, check):
    check(estimator)


def assert_as_the_original(name, x, y, weights, attributes=(), **settings):
    if "Ridge" not in name:
        settings |= {"tol": 1e-13, "max_iter": 10**6}
    ours, theirs = (getattr(home, name)(**settings).fit(x, y, weights) for home in (leastwise.sklearn, linear_model))
    for attribute in ("coef_", "intercept_", *attributes):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), 1e-7, 1e-8, strict=True)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-7, strict=True)


@pytest.mark.parametrize(
    ("name", "design"),
    [("Ridge", "dependent"), ("Ridge", "wide"), ("Lasso", "tall"), ("Lasso", "wide"), ("ElasticNet", "dependent")],
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("y", "weights"), [(Y, W), (Y[:, 0], None), (Y[:, :1], 2.0)])
def test_the_originals_penalised_results(name, design, intercept, y, weights):
    assert_as_the_original(name, DESIGNS[design], y, weights, alpha=0.1, fit_intercept=intercept)


@pytest.mark.filterwarnings("ignore:With alpha=0", "ignore:.*no regularization", "ignore:.*did not converge")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Ridge", {"alpha": np.array([0, 1, 9.0])}),
        ("Lasso", {"positive": True, "alpha": 0.01}),
        ("Lasso", {"alpha": 0}),
    ],
)
def test_the_originals_other_settings(name, settings):
    assert_as_the_original(name, X, Y, W, **settings)


def test_a_positive_ridge():
    slopes = scipy.optimize.nnls(np.vstack([X, 2 * np.eye(6)]), np.append(Y[:, 0], np.zeros(6)))[0]
    model = leastwise.sklearn.Ridge(4, fit_intercept=False, positive=True).fit(X, Y[:, 0])
    assert not slopes.all() and model.coef_ == pytest.approx(slopes, abs=1e-12)


@pytest.mark.parametrize(
    "cv", [None, 7, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(3), ShuffleSplit(2, random_state=0)]
)
@pytest.mark.parametrize("weights", [None, W])
def test_the_originals_choice_of_net(cv, weights):
    attributes = ["alpha_", "alphas_", "mse_path_"]
    assert_as_the_original("LassoCV", X, Y[:, 0], weights, attributes, cv=cv, alphas=12)
    assert_as_the_original(
        "ElasticNetCV", X, Y[:, 0], weights, [*attributes, "l1_ratio_"], cv=cv, alphas=5, l1_ratio=[0.3, 1]
    )


def test_groups_reach_the_splitter():
    groups = np.arange(60) % 9
    model = leastwise.sklearn.LassoCV(cv=GroupKFold(3), alphas=4).fit(X, Y[:, 0], groups=groups)
    listed = leastwise.sklearn.LassoCV(cv=list(GroupKFold(3).split(X, groups=groups)), alphas=4).fit(X, Y[:, 0])
    assert model.mse_path_.tolist() == listed.mse_path_.tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"store_cv_results": True, "fit_intercept": False},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"cv": 4},
        {"cv": TimeSeriesSplit(2), "scoring": "neg_root_mean_squared_error"},
        {"cv": 2, "scoring": "neg_mean_absolute_error"},
    ],
)
@pytest.mark.parametrize(("design", "y", "weights"), [("tall", Y, W), ("wide", Y[:, 0], None), ("wide", Y, W)])
def test_the_originals_choice_of_ridge(settings, design, y, weights):
    attributes = ["alpha_", "best_score_", *["cv_results_"] * ("store_cv_results" in settings)]
    assert_as_the_original("RidgeCV", DESIGNS[design], y, weights, attributes, alphas=[1e-3, 1, 30.0], **settings)


def test_ridge_keeps_a_column_in_small_units():
    x, y = hard_tables()["gdp and rate"]
    model = leastwise.sklearn.RidgeCV([1e-12, 1e-3, 10.0]).fit(x, y)
    assert model.alpha_ == 1e-12 and digits([model.intercept_, *model.coef_], exact_fit(x.T, y).coef) > 9
