"""Metadata reaches the splitters and scorers of the cross-validated estimators as it does in scikit-learn's."""

import numpy as np
import pytest
import sklearn
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leastwise as lw
import leastwise.sklearn

RANDOM = np.random.default_rng(0)
X, WEIGHTS, GROUPS = RANDOM.normal(size=(60, 4)), RANDOM.uniform(0.2, 3, 60), np.arange(60) % 7
Y = X @ [1, 0.5, 0, 0] + RANDOM.normal(size=60)
NET, RIDGE = {"alphas": 8, "tol": 1e-12}, {"alphas": [0.1, 3, 10, 100]}


def fitted(library, name, settings, **metadata):
    model = getattr(library, name)(**settings).set_fit_request(sample_weight=True)
    return make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model).fit(X, Y, **metadata)[-1]


def compare(name, settings, **metadata):
    ours, theirs = (fitted(library, name, settings, **metadata) for library in (leastwise.sklearn, linear_model))
    for attribute in ("alpha_", "coef_", "best_score_" if name == "RidgeCV" else "mse_path_"):
        np.testing.assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("weights", [{}, {"sample_weight": WEIGHTS}])
@pytest.mark.parametrize(("name", "settings"), [("LassoCV", NET), ("ElasticNetCV", NET), ("RidgeCV", RIDGE)])
def test_groups_pass_through_a_pipeline(name, settings, weights):
    with sklearn.config_context(enable_metadata_routing=True):
        compare(name, settings | {"cv": GroupKFold(3)}, groups=GROUPS, **weights)
        compare(name, settings, **weights)


@pytest.mark.parametrize("is_weighted", [True, False])
def test_a_scorer_gets_the_weights_that_it_asks_for(is_weighted):
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False).set_score_request(sample_weight=is_weighted)
        compare("RidgeCV", RIDGE | {"scoring": scorer, "cv": GroupKFold(3)}, groups=GROUPS, sample_weight=WEIGHTS)
        compare("RidgeCV", RIDGE | {"scoring": scorer}, sample_weight=WEIGHTS)


def test_other_metadata_needs_routing():
    with pytest.raises(lw.LeastwiseError, match="enable_metadata_routing"):
        leastwise.sklearn.LassoCV().fit(X, Y, group=GROUPS)
