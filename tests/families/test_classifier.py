"""The scikit-learn classifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@parametrize_with_checks([sf.SpikeSlabClassifier(chains=1, draws=20, threads=1, random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_finds_the_effects_and_predicts_as_its_fit_does():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 20))
    y = np.where(2 * x[:, 3] - 2 * x[:, 7] + rng.logistic(size=300) > 0, "tumour", "normal")
    model = sf.SpikeSlabClassifier(chains=1, draws=200, threads=1, random_state=0).fit(x, y)
    assert model.classes_.tolist() == ["normal", "tumour"] and model.get_support(indices=True).tolist() == [3, 7]
    expected = model.result_.predict(pd.DataFrame(index=range(5)), x[:5])["mean"]
    np.testing.assert_allclose(model.predict_proba(x[:5])[:, 1], expected)


@pytest.mark.parametrize(("classes", "fit_intercept"), [(4, True), (3, False), (25, True)])
def test_it_takes_any_number_of_classes(classes, fit_intercept):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 4))
    y = 10 * rng.gumbel(np.outer(x[:, 2], np.linspace(-3, 3, classes))).argmax(axis=1)
    model = sf.SpikeSlabClassifier(fit_intercept=fit_intercept, chains=1, draws=30, threads=1, random_state=0).fit(x, y)
    assert model.coef_.shape == (classes, 4) and model.pip_.argmax() == 2 and model.coef_[-1, 2] > 1
    expected = model.result_.predict(pd.DataFrame(index=range(5)), x[:5]).xs("mean", axis=1, level=1)
    np.testing.assert_allclose(model.predict_proba(x[:5]), expected)


def test_the_regressor_stays_gaussian():
    x = np.random.default_rng(0).standard_normal((30, 2))
    assert sf.SpikeSlabRegressor(chains=1, draws=20, threads=1).fit(x, x[:, 0] > 0).result_.family == "gaussian"
