"""A call to `fit`, written out as one dense normal regression for each draw of the nuisance parameters."""

import numpy as np
from scipy import special

from oracles.formula import parse
from oracles.noise import noise
from oracles.supports import every_support
from oracles.terms import TERMS
from oracles.units import units_of
from slabfit import Geometric, Normal, SpikeSlab, Unstructured

DEFAULT_PRIOR = SpikeSlab(Geometric(5, max_odds=0.75))


class Model:
    """Cells run through each response, then each `me()` covariate. The last `held_out` rows are new.

    With `spread`, the default priors follow that number instead of the responses, so that data can come from them.
    """

    def __init__(
        self,
        formula,
        table,
        candidates=(),
        errors=None,
        prior=DEFAULT_PRIOR,
        term_priors=None,
        weights=None,
        standardize=True,
        held_out=0,
        spread=None,
    ):
        self.formula, self.table, self.n = parse(formula), table, len(table)
        self.responses, self.candidates = self.formula.responses, list(candidates)
        self.measured = [name for names, _ in self.formula.measured for name in names]
        errors = errors or (Normal() if len(self.responses) == 1 else Unstructured())
        self.errors = errors if isinstance(errors, list) else [errors]
        self.prior, self.term_priors, self.standardize = prior, term_priors or {}, standardize
        self.weights = np.ones(self.n) if weights is None else self.column(weights)
        self.rows = np.arange(self.n) < self.n - held_out
        self.centred = "Intercept" in self.formula.named and "Intercept" not in self.term_priors

        self.units = units_of(self)
        self.columns = {
            name: column for unit in self.units for name, column in zip(unit.names, unit.columns.T, strict=True) if name
        }

        cells = table[self.responses + self.measured].to_numpy(float).T
        self.observed, self.fitted = cells.ravel(), (np.isfinite(cells) & self.rows).ravel()
        self.forecasts = {
            f"forecast {row} {self.responses[r]}": r * self.n + row
            for r, row in np.argwhere(np.isnan(cells) & ~self.rows)
        }
        self.spread = np.array([spread or self._spread(name) for name in self.responses], dtype=float)
        self.slab_scale = self.spread if standardize or prior.rate is None else np.ones(len(self.responses))
        self.noise_scale = self.spread * np.sqrt(self.weights[self.rows].mean())

    def default_variance(self, response):
        """The shape and the mean of the gamma prior on a response's variance."""
        rows, fitted = self.fitted[self.block(response)].sum(), self.table[self.rows]
        columns = len(self.columns) + len(fitted) * bool(self.measured)
        columns += sum(fitted[by].nunique() * len(names) for by, names in self.formula.groups)
        columns += sum(words.get("df", 20) for _, words in self.formula.smooths)
        left = rows - len(self.formula.named)
        return np.clip(2 * (columns / left) ** 3, 0.25, 2), self.noise_scale[response] ** 2 * rows / left

    def _spread(self, response):
        """The root mean square about the named terms, with the weights scaled to a mean of 1."""
        seen = self.rows & np.isfinite(self.column(response))
        columns = np.column_stack([self.column(name) for name in [response, *self.formula.named]])
        y, *named = (columns * np.sqrt(self.weights / self.weights[self.rows].mean())[:, None])[seen].T
        named = np.reshape(named, (-1, len(y))).T
        return np.sqrt(np.mean((y - named @ np.linalg.lstsq(named, y)[0]) ** 2))

    def column(self, name):
        return np.ones(self.n) if name == "Intercept" else self.table[name].to_numpy(float)

    def unit(self, name):
        return self.column(name)[self.rows].std() if self.standardize else 1.0

    def block(self, response):
        return slice(response * self.n, (response + 1) * self.n)

    def place(self, response, column):
        """A column that acts on one response."""
        return np.kron(np.arange(len(self.responses + self.measured)) == response, column)

    def coefficient(self, response, name):
        return name if len(self.responses) == 1 else f"{self.responses[response]}:{name}"

    def parameter(self, response, name):
        return name if len(self.responses) == 1 else f"{name}[{self.responses[response]}]"

    def given(self, draws):
        given, cells = Given(draws.size, self.observed.size), self.n * len(self.responses)
        given.covariance[:, :cells, :cells], given.offset[:, :cells] = noise(self, draws, given.values)
        for term in TERMS:
            term(self, given, draws)
        return given.finish()


class Given:
    """For each draw: cells ~ Normal(offset + design @ coefficients, covariance), and the coefficients' prior.

    The first `always` coefficients are in every model; a precision of zero is a flat prior.
    """

    def __init__(self, size, cells):
        self.covariance, self.offset = np.zeros((size, cells, cells)), np.zeros((size, cells))
        self.values, self.counted, self.log_prior = {}, {}, np.zeros(1)
        self._dense, self._sparse, self._units = {}, {}, []

    @property
    def widths(self):
        """How many sparse coefficients each unit has."""
        return np.array([root.shape[1] for _, root in self._units], dtype=int)

    def by_candidate(self, values):
        """Each unit's column of `values`, under the names of its candidates."""
        return {name: own for (names, _), own in zip(self._units, values.T, strict=True) for name in names if name}

    def add_dense(self, name, column, mean, precision):
        self._dense[name] = (column, mean, precision)

    def add_unit(self, names, place, unit, variance):
        """`place` makes cells of a column. The coefficients are the independent variables behind the unit's effects."""
        for column in (unit.columns @ unit.root).T:
            self._sparse[len(self._sparse)] = (place(column), 0, 1 / variance)
        self._units.append((names, unit.root))

    def add_support_prior(self, log_prior):
        """For the units added since the last call, independently of the others."""
        self.log_prior = np.add.outer(log_prior, self.log_prior).ravel()

    def finish(self):
        parts = self._dense | self._sparse
        self.names, self.always = list(parts), len(self._dense)
        self.design = np.zeros((*self.offset.shape, len(parts)))
        self.prior_mean, self.precision = np.zeros((2, len(self.offset), len(parts)))
        for j, part in enumerate(parts.values()):
            self.design[:, :, j], self.prior_mean[:, j], self.precision[:, j] = part
        return self

    def report(self, coefficients):
        """Every quantity by name."""
        dense, *sparse, _ = np.split(coefficients.T, self.always + np.cumsum([0, *self.widths]))
        values = dict(zip(self._dense, dense, strict=True))
        for (names, root), own in zip(self._units, sparse, strict=True):
            values |= {name: effect for name, effect in zip(names, root @ own, strict=True) if name}
        values |= self.values
        for size, shares in self.counted.items():
            values[size] = np.rint(sum(share * (values[name] != 0) for name, share in shares.items()))
        return values

    def prior_coefficients(self, rng):
        """A draw from the prior, in which a flat coefficient is 1."""
        supports = every_support(len(self._units))
        support = rng.choice(supports, len(self.offset), p=special.softmax(self.log_prior))
        kept = np.pad(support.repeat(self.widths, axis=1), ((0, 0), (self.always, 0)), constant_values=True)
        noise = rng.standard_normal(kept.shape) / np.sqrt(np.where(self.precision > 0, self.precision, 1))
        return kept * np.where(self.precision > 0, self.prior_mean + noise, 1.0)

    def simulate(self, coefficients, rng):
        noise = np.matvec(np.linalg.cholesky(self.covariance), rng.standard_normal(self.offset.shape))
        return self.offset + np.matvec(self.design, coefficients) + noise
