"""The smallest effect that a design, its noise and its prior would select."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri
from scipy.stats import qmc

from slabfit.api import Fit
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.priors import is_number
from slabfit.theory.arguments import positions
from slabfit.theory.regression import FittedModel, Regression, fitted_model

RIVAL, MOST_RIVALS = 0.5, 24
"""Columns correlated with a candidate beyond this compete with it; the nearest so many are counted."""
TRIALS = 512
PRODUCTS = 2e12
"""The most multiplications to spend on finding rivals."""
FARTHEST = 60.0
"""No z statistic needs to be larger than this to be selected."""


def detectable_effect(fit: Fit, power: float = 0.8, *, candidates: Sequence[Any] | None = None) -> pd.Series:
    """The smallest effect of each candidate that would be selected in a given share of data sets.

    It is the practical form of the beta-min condition, Jeong and Ghosal's (C13) and Lee, Chae and Lin's (15),
    whose constants the papers leave open. The data sets have this design, the fit's noise at its posterior
    mean, and the other effects that the fit selects. Selected means an inclusion probability above 1/2 under
    the fit's prior. The calculation allows for an unknown variance, and for correlated columns taking the
    credit.

    Args:
        fit: A fit with candidates.
        power: The share of data sets.
        candidates: Labels of `fit.pip`. By default all of them, which compares every pair of columns.

    Returns:
        The effects' sizes in the user's units, indexed like `fit.pip`. An effect is infinite where the column
        cannot enter the model, or cannot be told from others.

    Raises:
        InputError: The fit has no candidates or has `shared=True`, or there are too many pairs of columns.
    """
    if not (is_number(power) and 0 < power < 1):
        raise InputError(f"power must lie strictly between 0 and 1, not {power!r}.")
    with fitted_model(fit, "detectable_effect") as model:
        index = fit.pip.index
        wanted = np.arange(len(index)) if candidates is None else positions("candidates", candidates, index)
        _check(model, wanted)
        given = _GivenSelected(model, model.at(model.draws, project=False))
        effects = np.full(len(index), np.inf)
        live = np.unique(wanted[model.slab.weights[wanted] > 0])
        information = given.information(live)
        live = live[information > 0]
        information = information[information > 0]
        means = _mean_alone(model, live, information, power)
        normals = ndtri(qmc.Sobol(MOST_RIVALS + 1, rng=0).random(TRIALS))
        for place, group in _rivals(model, live):
            odds = model.slab.weights[group] / model.slab.weights[group[0]]
            means[place] = _mean_among_rivals(means[place], *given.correlation(group, odds), normals, power)
        effects[live] = means / np.sqrt(information) * model.unit[live]
    return pd.Series(effects[wanted], index[wanted], name="detectable_effect")


def _check(model: FittedModel, wanted: Ints) -> None:
    if model.slab.width > 1:
        raise InputError(
            "With shared=True a column is selected on its effects on all responses together, so no one of "
            "them has a threshold. Use a fit with shared=False."
        )
    n, p = model.model.columns.shape
    if len(wanted) * n * p > PRODUCTS:
        raise InputError(
            f"Comparing {len(wanted):,} candidates with all {p:,} would take too long. Name at most "
            f"{int(PRODUCTS / (n * p)):,} of them in candidates=."
        )


class _GivenSelected:
    """The Gram matrix once the selected candidates, other than the one in question, are regressed out."""

    def __init__(self, model: FittedModel, regression: Regression) -> None:
        self._regression = regression
        selected = np.flatnonzero(model.fit.posterior.pip > 0.5)
        self._place = {int(k): place for place, k in enumerate(selected)}
        self._rows = regression.rows(selected) if len(selected) else np.zeros((0, len(model.unit)))
        ridge = np.diag(1e-3 * regression.floor[selected])
        self._inverse = np.linalg.inv(self._rows[:, selected] + ridge)
        self._slopes = self._inverse @ self._rows

    def information(self, index: Ints) -> Floats:
        """Its diagonal; zero where that is rounding error."""
        left = self._regression.diagonal(index[:, None])[0][:, 0, 0]
        left -= np.einsum("sk,sk->k", self._rows[:, index], self._slopes[:, index])
        for at in np.flatnonzero(np.isin(index, list(self._place))):
            left[at] = 1 / self._inverse.diagonal()[self._place[index[at]]]
        return left * (left > self._regression.floor[index])

    def correlation(self, group: Ints, odds: Floats) -> tuple[Floats, Floats]:
        """The correlations in a group, and its `odds`, without the rivals that have no information left."""
        gram = self._regression.gram(group)[0] - self._rows[:, group].T @ self._slopes[:, group]
        if (place := self._place.get(group[0])) is not None:
            gram += np.outer(self._slopes[place, group], self._slopes[place, group]) / self._inverse[place, place]
        kept = (gram.diagonal() > self._regression.floor[group]) | (group == group[0])
        sd = np.sqrt(gram.diagonal()[kept])
        return gram[np.ix_(kept, kept)] / np.outer(sd, sd), odds[kept]


def _bisect(reached: Callable[[Floats], Any], high: Floats, steps: int = 30) -> Floats:
    """The least value from 0 to `high` at which each entry of `reached` is true."""
    low = np.zeros_like(high)
    for _ in range(steps):
        middle = (low + high) / 2
        enough = reached(middle)
        low = np.where(enough, low, middle)
        high = np.where(enough, middle, high)
    return low


def _mean_alone(model: FittedModel, index: Ints, information: Floats, power: float) -> Floats:
    """The mean of each z statistic at which it passes even posterior odds with probability `power`."""
    slab = model.slab
    pip = model.fit.posterior.pip.ravel()
    others = np.clip(np.rint(pip.sum() - pip[index]).astype(np.int64), 0, slab.live - 1)
    log_prior = slab.log_ratio(int(others.max(initial=0)))[others] + np.log(slab.weights[index])
    rates = np.unique(np.quantile(model.rates, np.linspace(0.1, 0.9, 5)))[:, None] / np.sqrt(information)

    def log_bayes_factor(z: Floats) -> Floats:
        sides = [(side - rates) ** 2 / 2 + log_ndtr(side - rates) for side in (z, -z)]
        return logsumexp(np.logaddexp(*sides) + np.log(rates * math.sqrt(math.pi / 2) / len(rates)), axis=0)

    threshold = _bisect(lambda z: log_prior + log_bayes_factor(z) > 0, np.full(len(index), FARTHEST))
    spread = 1.0
    if not any(is_number(getattr(errors, "variance", None)) for errors in model.fit.options.errors):
        # With the variance integrated out, exp(z^2) becomes (1 + t^2 / df)^(df + 1), and t is noncentral.
        df = np.maximum((slab.cells - others) / slab.responses - 1, 1.0)
        threshold = np.sqrt(df * np.expm1(np.minimum(threshold**2 / (df + 1), 50)))
        threshold, spread = threshold * (1 - 1 / (4 * df)), np.sqrt(1 + threshold**2 / (2 * df))
    return _bisect(
        lambda mean: ndtr((mean - threshold) / spread) + ndtr((-mean - threshold) / spread) >= power,
        threshold + 9 * spread,
    )


def _rivals(model: FittedModel, index: Ints) -> Iterator[tuple[int, Ints]]:
    """For each of `index` that has rivals: its place there, and it followed by them, on the same response."""
    columns = model.model.columns
    p = model.slab.columns
    open_to = model.slab.weights.reshape(-1, p) > 0
    step = max(2**22 // p, 16)
    for start in range(0, len(index), step):
        response, own = np.divmod(index[start : start + step], p)
        closeness = np.abs(columns.gram_rows(own)) / np.sqrt(columns.norms) / np.sqrt(columns.norms[own, None])
        closeness *= open_to[response]
        closeness[np.arange(len(own)), own] = 0.0
        for row in np.flatnonzero(closeness.max(axis=1) > RIVAL):
            near = np.flatnonzero(closeness[row] > RIVAL)
            near = near[np.argsort(-closeness[row, near])[:MOST_RIVALS]]
            yield start + int(row), response[row] * p + np.append(own[row], near)


def _mean_among_rivals(alone: float, correlation: Floats, odds: Floats, normals: Floats, power: float) -> float:
    """The mean at which the candidate, alone or with one rival, outweighs none and each rival alone.

    The z statistics are simulated. A column's odds are exp((z^2 - threshold^2) / 2) times its `odds`, with
    the threshold that makes `alone` the answer where there is no rival.
    """
    shared = correlation[0, 1:]
    apart = 1 - shared**2
    if not len(shared) or alone == 0:
        return alone
    if apart.min() < 1e-9:
        return math.inf
    spectrum, axes = np.linalg.eigh(correlation[1:, 1:] - np.outer(shared, shared))
    own_part = normals[:, 1 : len(odds)] @ (axes * np.sqrt(np.maximum(spectrum, 0.0))).T[::-1]
    cost = max(alone - float(ndtri(power)), 0.0) ** 2 / 2
    log_odds = np.log(odds[1:]) - cost
    with_one = np.log1p(np.exp(own_part**2 / apart / 2 + log_odds).sum(axis=1)) - cost

    def reached(mean: Floats) -> bool:
        z = mean + normals[:, :1]
        favour = z**2 / 2 + with_one[:, None]
        against = np.exp(np.minimum(((z * shared + own_part) ** 2 / 2 + log_odds) - favour, 1.0)).sum(axis=1)
        return bool(np.mean(np.exp(np.minimum(-favour[:, 0], 1.0)) + against < 1) >= power)

    return float(_bisect(reached, np.array(alone + 12 / math.sqrt(apart.min())), 12 - int(math.log2(apart.min()) / 2)))
