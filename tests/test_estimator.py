"""The scikit-learn estimator."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


def quick(**options):
    return sf.SpikeSlabRegressor(**({"chains": 1, "draws": 100, "threads": 1, "random_state": 0} | options))


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 30))
    return x, 5 + 2 * x[:, 3] - 2 * x[:, 7] + 0.5 * rng.standard_normal(80)


@parametrize_with_checks([quick(draws=20)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.floors
def test_finds_the_effects(data):
    model = quick().fit(*data)
    assert model.get_support(indices=True).tolist() == [3, 7]
    assert model.get_support().sum() == 2
    np.testing.assert_allclose([*model.coef_[[3, 7]], model.intercept_], [2, -2, 5], atol=0.25)


def test_sparse_input_gives_the_dense_answer(data):
    x, y = data
    dense, thin = quick().fit(x, y), quick().fit(sparse.csr_array(x), y)
    np.testing.assert_allclose(thin.predict(sparse.csr_array(x)), dense.predict(x), atol=0.1)


def test_columns_far_from_zero_predict_alike(data):
    x, y = data
    np.testing.assert_allclose(quick().fit(x + 1e6, y).predict(x + 1e6), quick().fit(x, y).predict(x), atol=0.1)


def test_without_an_intercept(data):
    x, y = data
    model = quick(fit_intercept=False).fit(x, y - 5)
    assert model.intercept_ == 0
    assert model.get_support(indices=True).tolist() == [3, 7]


def test_feature_names_reach_the_prior_and_the_result(data):
    names = ["Unnamed: 0", "Intercept", "y", " a b ", *(f"g{j}" for j in range(4, 30))]
    model = quick(prior=sf.SpikeSlab(weights={"g7": 0})).fit(pd.DataFrame(data[0], columns=names), data[1])
    assert model.pip_[7] == 0
    assert model.pip_.argmax() == 3
    assert model.result_.selected()[0] == "a b"


@pytest.mark.parametrize("name", ["Unnamed: 0", "IID", "index"])
def test_every_column_is_used_whatever_its_name(data, name):
    x = pd.DataFrame(data[0][:, :3], columns=[name, "b", "c"]).assign(**{name: np.arange(80.0)})
    model = quick().fit(x, x[name] + data[0][:, 4])
    assert model.get_support(indices=True).tolist() == [0]
    np.testing.assert_allclose(model.result_.predict(x)["mean"], model.predict(x), atol=1e-6)


def test_grid_search_over_a_pipeline(data):
    priors = [sf.SpikeSlab(rate=1e4), sf.SpikeSlab()]
    pipeline = make_pipeline(StandardScaler(), quick())
    search = GridSearchCV(pipeline, {"spikeslabregressor__prior": priors}, cv=2).fit(*data)
    assert search.best_params_["spikeslabregressor__prior"] == priors[1]
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("options", [{}, {"importance_getter": "pip_", "threshold": 0.5}])
def test_select_from_model(data, options):
    assert SelectFromModel(quick(), **options).fit(*data).get_support(indices=True).tolist() == [3, 7]
