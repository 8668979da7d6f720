"""A fit's Gaussian regression on the candidates, at a given value of the nuisance.

Everything here is in the sampler's units, in which the slab is stated. Candidate j of response r has the
number `r * p + j`.
"""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, reduce
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from slabfit.api import Fit
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.fitting.run import workers
from slabfit.models.errors.protocols import Precision
from slabfit.models.observations.assembly import Assembly
from slabfit.models.observations.gaussian.model import GaussianModel
from slabfit.models.terms.measured import MeasuredDraws
from slabfit.models.terms.protocols import Term, TermDraws
from slabfit.models.terms.random import RandomDraws
from slabfit.models.terms.smooth import SmoothDraws, SmoothTerm
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.regression.system import System
from slabfit.sampler.setting import spaced
from slabfit.theory.densities import Densities

SINGULAR = 1e-9
"""A column is a combination of others if they leave less than this share of its information."""
AVERAGED, DENSITIES = 256, 64
"""How many draws go into a mean that costs a pass over the rows, and into a mean density."""


class Regression:
    """Cross products under Q, the precision of `y`, (R, n), once the mean terms are removed.

    Attributes:
        floor: (R * p,): information below this is rounding error.
    """

    def __init__(self, columns: Columns, system: System, y: Floats, level: Floats) -> None:
        self._columns = columns
        self._system = system
        self._y = y
        self._p = columns.shape[1]
        self.floor = SINGULAR * np.outer(level, columns.norms).ravel()

    def gram(self, index: Ints, values: Floats | None = None) -> tuple[Floats, Floats]:
        """X'QX and X'Qy for the coefficients `index`, whose columns are `values` if those are at hand."""
        values = self._columns.take(index % self._p) if values is None else values
        xx = np.empty((len(index), len(index)))
        xy = np.empty(len(index))
        self._system.solve(np.array(self._y, order="C"))
        self._system.cross(np.ascontiguousarray(values), np.arange(len(index)), index // self._p, xx, xy)
        return xx, xy

    def rows(self, index: Ints) -> Floats:
        """Whole rows of X'QX, (len(index), R * p)."""
        vectors = np.zeros((len(index), *self._y.shape))
        vectors[np.arange(len(index)), index // self._p] = self._columns.take(index % self._p)
        gradients = np.concatenate([self._system.gradient(vector) for vector in vectors])
        return self._columns.products(gradients).reshape(len(index), -1)

    def diagonal(self, index: Ints) -> tuple[Floats, Floats]:
        """For each row of `index`, (k, w): its block of X'QX, (k, w, w), and of X'Qy, (k, w)."""
        width = index.shape[1]
        blocks = []
        products = []
        for part in np.array_split(index, max(1, min(index.size // 32, len(index)))):
            gram, product = self.gram(part.ravel())
            blocks.append(np.einsum("kakb->kab", gram.reshape(len(part), width, len(part), width)))
            products.append(product.reshape(-1, width))
        return np.concatenate(blocks), np.concatenate(products)


class FittedModel:
    """A fit, with the model that was sampled.

    Attributes:
        unit: (R * p,): one unit of each coefficient in the user's units.
        theta: (D, R * p): the draws.
        rates: The draws of the slab's rate, or its one value.
        law: The draws of the error density, unless it is normal.
    """

    def __init__(self, fit: Fit, model: Assembly) -> None:
        self.fit = fit
        self.model = model
        self.slab = model.slab
        posterior = fit.posterior
        self._rows = fit.samples.rows
        self._scale = posterior.response_scale
        self.unit = np.outer(self._scale, 1 / np.where(model.columns.live, model.columns.scale, 1.0)).ravel()
        drawn = posterior.theta
        self.theta = csr_array((drawn.data / self.unit[drawn.indices], drawn.indices, drawn.indptr), drawn.shape)
        self.draws = np.arange(drawn.shape[0])
        self.rates = posterior.nuisance["rate"] if posterior.rate is None else np.array([posterior.rate])
        self.law = posterior.noise.law.density
        if self.law is not None and any(model.role in ("spline", "correlation") for model in posterior.errors):
            raise InputError(
                "The papers have no theory for Student t errors beside a correlation or a variance spline."
            )
        self._factors = [noise.precision(self._rows) for noise in posterior.noise.factors]

    def at(self, draws: Ints, project: bool) -> Regression:
        """The regression at the mean nuisance of some draws.

        Named terms and smooths are projected out if `project`, as by Jeong and Ghosal's H, and otherwise
        integrated out under their priors. For errors that are not normal, it is the quadratic expansion of
        the log likelihood about those draws' mean.
        """
        few = draws[spaced(len(draws), AVERAGED)]
        y = self.model.setting.y
        noise = reduce(Precision.then, [factor(draws) for factor in self._factors])
        for term in self.fit.posterior.terms:
            if isinstance(term, MeasuredDraws):
                y = y - term.mean(self._rows, few).mean(axis=0) / self._scale[0]
        if self.law is not None:
            densities = self.densities(few[spaced(len(few), DENSITIES)])
            errors = self.errors(few).mean(axis=0)
            information = densities.information()
            y = y + (densities.score(errors) / information - errors) / (self.root_weights * self._scale[0])
            noise = Precision.independent(1 / (information * self.root_weights**2))
        if noise.across is None:
            noise = noise._replace(scale=noise.scale * self._scale[0])
        else:
            noise = noise._replace(across=noise.across * np.outer(self._scale, self._scale)[..., None])
        level = np.mean(noise.whiten(np.ones((1, y.shape[1]))) ** 2) * (
            np.ones(1) if noise.across is None else np.einsum("rri->ri", noise.across).mean(axis=1)
        )
        pieces = zip(self.model.terms, self.fit.posterior.terms, strict=True)
        priors = [self._precision(term, drawn, few) for term, drawn in pieces if _is_grouped(term) or not project]
        if not project:
            return Regression(self.model.columns, _system(self._effects, noise, priors), y, level)
        # A response's empty cells can leave the basis singular on its rows, hence a ridge in place of zeros.
        ridge = np.outer(1e-4 * SINGULAR * y.shape[1] * level, np.ones(len(self._projection.own)))
        return Regression(self.model.columns, _system(self._projection, noise, [ridge, *priors]), y, level)

    @cached_property
    def root_weights(self) -> Floats:
        """(n,): what errors are multiplied by to follow `law`."""
        root = np.ones(len(self._rows))
        for factor in self._factors[:-1]:
            root = root * factor(self.draws).scale
        return root

    def errors(self, draws: Ints) -> Floats:
        """One response's errors times `root_weights`, in the user's units, (draws, n)."""
        theta = self.fit.posterior.theta[draws]
        used = np.unique(theta.indices).astype(np.int64)
        mean = theta[:, used] @ self._rows.candidates.take(used)
        mean += sum(term.mean(self._rows, draws)[:, 0] for term in self.fit.posterior.terms)
        return (
            self._rows.y[:, 0] - mean - self.fit.posterior.noise.law.centres(self._rows, draws)[:, 0]
        ) * self.root_weights

    def densities(self, draws: Ints) -> Densities:
        """Some draws of `law`."""
        assert self.law is not None
        return Densities(self.law, draws, 1 / float(self._factors[-1](self.draws).scale))

    @cached_property
    def _effects(self) -> Effects:
        columns = [term.columns for term in self.model.terms]
        return Effects(columns, len(self._scale), self.model.reach)

    @cached_property
    def _projection(self) -> Effects:
        """One basis for all the dense terms, which may overlap; then the grouped terms."""
        _, singular, axes = np.linalg.svd(self._effects.own, full_matrices=False)
        basis = axes[singular > 1e-8 * singular.max(initial=0.0)] * np.sqrt(len(self._rows))
        grouped = [term.columns for term in self.model.terms if _is_grouped(term)]
        return Effects([basis, *grouped], len(self._scale), self.model.reach)

    def _precision(self, term: Term, drawn: TermDraws, draws: Ints) -> Floats:
        """The prior precision of a term's effects, in the shape of `Term.layout`."""
        if isinstance(drawn, RandomDraws):
            roots = drawn.roots[draws] / self._scale[:, None, None]
            return np.linalg.inv(np.mean(roots @ roots.swapaxes(-1, -2), axis=0))[:, None]
        if isinstance(drawn, MeasuredDraws):
            variance = np.mean((drawn.unknown(self._rows, draws).loadings / self._scale[0]) ** 2, axis=0)
            return 1 / np.maximum(variance, 1e-14 * self.model.setting.spread[0] ** 2)[..., None]
        if isinstance(drawn, SmoothDraws) and drawn.wiggle is not None:
            return cast(SmoothTerm, term).precision_at(drawn.wiggle[draws].mean(axis=0) / self._scale)
        return term.precision.reshape(term.layout)


def _system(effects: Effects, noise: Precision, priors: list[Floats]) -> System:
    system = System(effects, noise.filter)
    system.scale *= noise.scale
    if noise.across is not None:
        system.across = noise.across
    for entries, precision in zip(effects.entries, priors, strict=True):
        system.prior[entries] = precision
    system.factorise()
    return system


def _is_grouped(term: Term) -> bool:
    return isinstance(term.columns, Grouped)


def require_candidates(fit: Fit, tool: str) -> None:
    """Refuse anything but a fit that selects."""
    if not isinstance(fit, Fit):
        raise InputError(f"{tool} takes the result of sf.fit, not a {type(fit).__name__}.")
    fit.observation.require_theorems(tool)
    if fit.samples.rows.offset is not None:
        raise InputError(f"{tool} takes no offset(). Subtract it from the response instead: I(y - offset).")
    if not fit.posterior.candidate_scale.any():
        raise InputError(f"{tool} is about the candidates, and this fit has none. Put a `.` in the formula.")
    if fit.samples.factors or len(fit.posterior.units.wide) or fit.samples.singles < len(fit.samples.candidates):
        raise InputError(
            f"{tool} rests on theorems about candidates of one column each, under one size prior, and this fit has "
            "groups, text columns, products or bends. Fit them as plain columns, as pandas.get_dummies makes them."
        )


@contextmanager
def fitted_model(fit: Fit, tool: str) -> Generator[FittedModel]:
    """A fit's model, for as long as `tool` needs it."""
    require_candidates(fit, tool)
    if not fit.samples.complete:
        raise InputError(f"{tool} reads every candidate, and a saved fit keeps only some. Fit the data again.")
    if fit.samples.kinship is not None:
        raise InputError(f"{tool} is for rows that are independent or in independent groups, which Kinship's are not.")
    if fit.posterior.background is not None:
        raise InputError(f"{tool} is for a sparse model. Fit again with SpikeSlab(background=False).")
    with workers(fit.options) as pool:
        options = replace(fit.options, errors=tuple(fit.errors))
        model = GaussianModel(fit.observation, fit.samples, options, pool)
        yield FittedModel(Fit(model.setting.design, options, fit.observation, fit.posterior), model)
