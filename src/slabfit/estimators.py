"""The scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from slabfit.api import fit
from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.sources import ArraySource
from slabfit.data.read.stack import batches
from slabfit.data.read.table import Header
from slabfit.models.draws.moments import CELLS, kept_draws
from slabfit.priors import SpikeSlab


class _SpikeSlabEstimator(BaseEstimator):
    """What the regressor and the classifier share."""

    prior: SpikeSlab | None
    fit_intercept: bool
    standardize: bool
    chains: int
    threads: int | None
    precision: float
    draws: int | None
    max_time: float
    random_state: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _sample(self, X: Any, y: Any, **model: Any) -> Self:
        names = [f"x{j}" for j in range(X.shape[1])]
        given: Any = list(getattr(self, "feature_names_in_", ()))
        if given:
            # Unlike a frame, this has no column that could be taken for labels of the rows.
            names = [str(name).strip() for name in given]
            X = replace(ArraySource.of(X), header=Header(names, "X"))
            X.header.require_distinct()
        response = "y"
        while response in {name.casefold() for name in names}:
            response += "_"
        self.result_ = fit(
            f"{response} ~ ." if self.fit_intercept else f"{response} ~ 0 + .",
            {response: np.asarray(y, dtype=float)},
            candidates=X,
            prior=self.prior,
            standardize=self.standardize,
            chains=self.chains,
            threads=self.threads,
            precision=self.precision,
            draws=self.draws,
            max_time=self.max_time,
            seed=self._seed(),
            progress=False,
            **model,
        )
        # Means of the draws themselves keep the sum over stand-ins exact, which prediction needs.
        posterior, pip = self.result_.posterior, self.result_.pip
        self.coef_, self.pip_ = np.asarray(posterior.theta.mean(axis=0)), np.array(pip)
        self.intercept_ = float(posterior.named.mean()) if self.fit_intercept else 0.0
        return self

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Which columns have a probability above one half: a mask or, if `indices`, their positions."""
        check_is_fitted(self)
        return np.flatnonzero(self.pip_ > 0.5) if indices else self.pip_ > 0.5

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


class SpikeSlabRegressor(RegressorMixin, _SpikeSlabEstimator):
    """Spike-and-slab regression on every column of X, predicting with the posterior mean.

    Args:
        prior: The prior on the columns. By default `SpikeSlab()`.
        errors: An error model that reads no column, such as `StudentT()`. By default `Normal()`.
        fit_intercept: Whether there is an intercept.
        standardize: As for `slabfit.fit`, like the next five.
        chains: The number of Markov chains.
        threads: The number of threads; all cores by default.
        precision: The Monte Carlo error to reach in the inclusion probabilities.
        draws: Keep this many draws in each chain instead.
        max_time: Stop sampling after this many seconds.
        random_state: A whole number is the `seed` of `slabfit.fit`; otherwise a seed is drawn from it.

    Attributes:
        coef_: The posterior mean of each coefficient, averaged over models.
        intercept_: That of the intercept.
        pip_: Each column's posterior inclusion probability.
        result_: The whole `Fit`.
    """

    def __init__(
        self,
        prior: SpikeSlab | None = None,
        *,
        errors: Any = None,
        fit_intercept: bool = True,
        standardize: bool = True,
        chains: int = 4,
        threads: int | None = None,
        precision: float = 0.01,
        draws: int | None = None,
        max_time: float = 600.0,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.errors = errors
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.chains = chains
        self.threads = threads
        self.precision = precision
        self.draws = draws
        self.max_time = max_time
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior for a dense or sparse X, (rows, columns), and y, (rows,)."""
        X, y = validate_data(self, X, y, accept_sparse="csc", y_numeric=True, ensure_min_samples=3)
        return self._sample(X, y, family="gaussian", errors=self.errors)

    def predict(self, X: Any) -> Floats:
        """The posterior mean of the response. For intervals, use `result_.predict`."""
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse=("csr", "csc"), reset=False) @ self.coef_ + self.intercept_


class SpikeSlabClassifier(ClassifierMixin, _SpikeSlabEstimator):
    """Spike-and-slab logistic regression for two classes. Its arguments are those of `SpikeSlabRegressor`.

    Attributes:
        classes_: The two labels, sorted. The second is the event.
        coef_: (1, columns): the posterior mean of each log odds ratio, averaged over models.
        intercept_: (1,): that of the intercept.
        pip_: Each column's posterior inclusion probability.
        result_: The whole `Fit`.
    """

    def __init__(
        self,
        prior: SpikeSlab | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        chains: int = 4,
        threads: int | None = None,
        precision: float = 0.01,
        draws: int | None = None,
        max_time: float = 600.0,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.chains = chains
        self.threads = threads
        self.precision = precision
        self.draws = draws
        self.max_time = max_time
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags is not None
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior for a dense or sparse X, (rows, columns), and labels y, (rows,)."""
        X, y = validate_data(self, X, y, accept_sparse="csc", ensure_min_samples=3)
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise InputError(f"Only binary classification is supported, and y is {kind}. Use OneVsRestClassifier.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only, {self.classes_[0]!r}, so there is nothing to explain.")
        self._sample(X, codes, family="binomial")
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def predict_proba(self, X: Any) -> Floats:
        """(rows, 2): each class's probability, averaged over the draws. For intervals, use `result_.predict`."""
        check_is_fitted(self)
        X, posterior = validate_data(self, X, accept_sparse="csr", reset=False), self.result_.posterior
        draws = kept_draws(posterior)
        theta, intercept = posterior.theta[draws].T, posterior.named[draws, 0].sum(axis=1)
        used, found = np.flatnonzero(abs(theta).sum(axis=1)), np.empty((X.shape[0], 2))
        for rows in batches(np.arange(X.shape[0]), max(len(draws), X.shape[1]), CELLS):
            eta = np.asarray(X[rows][:, used].astype(float) @ theta.tocsr()[used] + intercept[None])
            found[rows] = np.column_stack((expit(-eta).mean(axis=1), expit(eta).mean(axis=1)))
        return found

    def decision_function(self, X: Any) -> Floats:
        """The log odds of that probability."""
        logs = np.log(np.maximum(self.predict_proba(X), 1e-300))
        return logs[:, 1] - logs[:, 0]

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]
