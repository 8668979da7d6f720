"""Data given the parameters: the likelihood of a `Model`, to draw from and to whiten by.

A state holds the parameters under the names that `Given.report` uses, and these arrays where the model has them:

    covariance          (k, k), across responses or positions
    curve               (n,), a variance spline on the rows
    variances, offsets  (n,), each row's latent part of a density; the variances are relative to any `sigma2`
    innovations         (n,), likewise, of a series with Student t innovations
    true means          (covariates, n), and `true covariance`, of the true values in `me()`
"""

import numpy as np

from oracles.draws import kind
from oracles.noise import _lags, _same_group, with_innovations
from oracles.splines import curvature_covariance, splines
from oracles.terms import measurement_errors


class Likelihood:
    def __init__(self, model):
        self.model = model
        self.errors = max(model.errors, key=lambda errors: {"VarianceSpline": 0, "StudentT": 1}.get(kind(errors), 2))
        self.responses, self.cells = range(len(model.responses)), model.n * len(model.responses)
        self.columns = {
            model.coefficient(r, name): model.place(r, column)
            for r in self.responses
            for name, column in model.columns.items()
        }
        self._same = _same_group(getattr(self.errors, "by", None), model)
        self._lags = _lags(self.errors, model)[0] if hasattr(self.errors, "time") else None
        position = getattr(self.errors, "position", None)
        self._place = position and np.unique(model.table[position], return_inverse=True)[1]
        self._groups = [
            (by, names, np.column_stack([model.column(name) for name in names]), _same_group(by, model))
            for by, names in model.formula.groups
        ]
        self._smooths = [(name, self._bend(name, words)) for (name,), words in model.formula.smooths]
        self._gaussian = [
            (model.column(name), model.term_priors[name]) for name in model.formula.named if name in model.term_priors
        ]
        self._measurement = measurement_errors(model)

    def _bend(self, name, words):
        z, size = self.model.column(name), words.get("df", min(20, max(6, self.model.n // 4)))
        if words.get("penalty", True):
            return curvature_covariance(z, self.model.rows, size)
        basis = splines(z, size, even=True)(z)
        basis -= basis.mean(axis=0) * self.model.centred
        return basis @ basis.T

    def noise(self, state):
        """The errors' covariance and offset, over the responses' cells."""
        n, name, sigma2, rho = self.model.n, kind(self.errors), state.get("sigma2", 1.0), state.get("rho")
        if "covariance" in state and self._place is None:
            within = np.kron(state["covariance"], np.eye(n))
        elif "covariance" in state:
            within = state["covariance"][self._place][:, self._place] * self._same
        elif name == "AR1":
            within = rho**self._lags * self._same
            if "innovations" in state:
                within = with_innovations(within, state["innovations"], self.errors, self.model)
        elif name == "MA1":
            within = ((self._lags == 0) + rho * (self._lags == 1)) * self._same
        elif name == "CompoundSymmetry":
            within = np.where(np.eye(n), 1, rho) * self._same
        else:
            within = np.eye(n) * state.get("variances", 1.0)
        root = np.tile(np.sqrt(state.get("curve", 1.0) / self.model.weights), len(self.responses))
        return sigma2 * within * root * root[:, None], state.get("offsets", 0.0) * root

    def measured(self, state):
        """The mean and covariance that `me()` adds, over all cells."""
        if not self.model.measured:
            return np.zeros(self.cells), np.zeros((self.cells, self.cells))
        slopes = [state[name] for name in self.model.measured]
        loadings = np.vstack([slopes, np.eye(len(slopes))])
        shared = np.kron(loadings @ state["true covariance"] @ loadings.T, np.eye(self.model.n))
        return (loadings @ state["true means"]).ravel(), shared + self._measurement

    def selected(self, state):
        """The candidates' part of the mean, over all cells."""
        return sum(state[name] * column for name, column in self.columns.items())

    def _effects(self, state, r, rng):
        """A draw of the other terms from their prior, with flat effects at zero."""
        model, total = self.model, np.zeros(self.model.n)
        for column, prior in self._gaussian:
            total += column * rng.normal(prior.mean, prior.sd)
        for by, names, columns, same in self._groups:
            sd = np.array([state[model.parameter(r, f"sd({name}|{by})")] for name in names])
            correlation = np.eye(len(names))
            for j, k in zip(*np.tril_indices(len(names), -1), strict=True):
                correlation[j, k] = correlation[k, j] = state[model.parameter(r, f"cor({names[k]},{names[j]}|{by})")]
            total += _normal(columns * sd @ correlation @ (columns * sd).T * same, rng)
        for name, covariance in self._smooths:
            total += state.get(model.parameter(r, f"sd(s({name}))"), model.spread[r]) * _normal(covariance, rng)
        return total

    def draw(self, state, rng):
        """All the cells, and the responses' errors within them."""
        (covariance, offset), (cells, measured) = self.noise(state), self.measured(state)
        errors = offset + _normal(covariance, rng)
        cells = cells + self.selected(state) + (_normal(measured, rng) if self.model.measured else 0)
        cells[: self.cells] += errors + np.concatenate([self._effects(state, r, rng) for r in self.responses])
        return cells, errors

    def whiten(self, state, cells, effects, directions):
        """The observed cells as standard normals, given the other terms' `effects`, and `directions` mapped alike."""
        (covariance, offset), (mean, whole), seen = self.noise(state), self.measured(state), self.model.fitted
        whole[: self.cells, : self.cells] += covariance
        mean[: self.cells] += offset + effects
        both = np.column_stack([cells - mean - self.selected(state), *directions])
        white = np.linalg.solve(np.linalg.cholesky(whole[seen][:, seen]), both[seen])
        return white[:, 0], white[:, 1:]


def _normal(covariance, rng):
    """The covariance may be singular, and its variances far apart."""
    sd = np.sqrt(covariance.diagonal()) + 1e-150
    spectrum, axes = np.linalg.eigh(covariance / sd / sd[:, None])
    return sd * (axes @ (np.sqrt(spectrum * (spectrum > 1e-13)) * rng.standard_normal(len(sd))))
