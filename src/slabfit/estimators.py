"""The scikit-learn estimators."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from slabfit.api import fit
from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.read.sources import ArraySource
from slabfit.data.read.stack import batches
from slabfit.data.read.table import Header
from slabfit.models.background.draws import BackgroundDraws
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

    def _sample(self, X: Any, y: Any, **model: Any) -> tuple[Floats, Floats]:
        """Returns the mean coefficients, (1 or classes, columns), and the mean intercepts."""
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
        posterior = self.result_.effects.posterior
        self.pip_ = np.array(self.result_.pip)
        coefficients = np.asarray(posterior.theta.mean(axis=0)).reshape(-1, len(names))
        if posterior.background is not None:
            coefficients += posterior.background
        return coefficients, posterior.named.mean(axis=0).sum(axis=1)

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
        (self.coef_,), (intercept,) = self._sample(X, y, family="gaussian", errors=self.errors)
        self.intercept_ = float(intercept)
        return self

    def predict(self, X: Any) -> Floats:
        """The posterior mean of the response. For intervals, use `result_.predict`."""
        check_is_fitted(self)
        return validate_data(self, X, accept_sparse=("csr", "csc"), reset=False) @ self.coef_ + self.intercept_


class SpikeSlabClassifier(ClassifierMixin, _SpikeSlabEstimator):
    """Spike-and-slab logistic or multinomial regression. Its arguments are those of `SpikeSlabRegressor`.

    Attributes:
        classes_: The labels, sorted. Of two, the second is the event.
        coef_: (1, columns): the posterior mean of each log odds ratio, averaged over models. With more classes it
            has a row for each, and they add up to zero.
        intercept_: (1,) or (classes,): that of the intercept.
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

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior for a dense or sparse X, (rows, columns), and labels y, (rows,)."""
        X, y = validate_data(self, X, y, accept_sparse="csc", ensure_min_samples=3)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has one class only, {self.classes_[0]!r}, so there is nothing to explain.")
        family = "binomial" if len(self.classes_) == 2 else "multinomial"
        self.coef_, self.intercept_ = self._sample(X, codes, family=family)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): each class's probability, averaged over the draws. For intervals, use `result_.predict`."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        posterior = self.result_.effects.posterior
        draws = kept_draws(posterior)
        intercepts = posterior.named[draws].sum(axis=2)
        theta = posterior.theta[draws].reshape((intercepts.size, X.shape[1])).T.tocsr()
        used = np.flatnonzero(np.diff(theta.indptr))
        small = [term for term in posterior.terms if isinstance(term, BackgroundDraws)]
        found = np.empty((X.shape[0], len(self.classes_)))
        for rows in batches(np.arange(X.shape[0]), max(intercepts.size, X.shape[1]), CELLS):
            eta = np.asarray(X[rows][:, used].astype(float) @ theta[used] + intercepts.reshape(1, -1))
            for term in small:
                values = X[rows][:, term.needed()]
                eta += term.on_values((values.toarray() if issparse(values) else values).T, draws).T
            eta = eta.reshape(len(rows), *intercepts.shape)
            if len(self.classes_) == 2:
                eta = np.concatenate((np.zeros(eta.shape), eta), axis=2)
            found[rows] = softmax(eta, axis=2).mean(axis=1)
        return found

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the second of two classes; with more, the logarithm of each one's probability."""
        logs = np.log(np.maximum(self.predict_proba(X), 1e-300))
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
