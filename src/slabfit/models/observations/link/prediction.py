"""Predictions, residuals and replicates of a family with a link function."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.doubt import imputation_variance
from slabfit.models.draws.moments import CELLS, kept_draws, regression_mean, unknown_variance
from slabfit.models.draws.posterior import Posterior
from slabfit.models.draws.quantiles import lower_quantile
from slabfit.models.observations.link.law import CountLaw, FittedRows, Link
from slabfit.sampler.setting import spaced

COUNT_DRAWS, RESIDUAL_DRAWS = 500, 200
"""The limits of a count, and quantile residuals, need a special function in every cell, so take fewer draws."""
LEAST_TAIL = 1e-16


def predictor(posterior: Posterior, rows: Rows, draws: Ints) -> Floats:
    """The linear predictor, (draws, n), with the effects of known groups."""
    return regression_mean(posterior, rows, draws)[:, 0]


def fitted_rows(posterior: Posterior, rows: Rows, rng: np.random.Generator | None) -> FittedRows:
    """The fitted `rows`, as a family asks for them."""
    return FittedRows(rows, partial(predictor, posterior, rows), rng)


def doubt(design: Design, posterior: Posterior, rows: Rows, draws: Ints) -> Floats:
    """(draws, n): the variance that new groups and unknown cells add to the linear predictor."""
    variance = unknown_variance(posterior, rows, draws) + imputation_variance(design, posterior, rows, draws)
    return np.broadcast_to(variance, (len(draws), 1, len(rows)))[:, 0]


def normal_scores(count: int) -> Floats:
    """(count, 1): evenly spread standard normals in a fixed, scattered order, one for each draw."""
    return ndtri((np.random.default_rng(0).permutation(count)[:, None] + 0.5) / count)


def predict(
    design: Design, posterior: Posterior, family: Link, rows: Rows, level: float, observed: bool, link: bool
) -> pd.DataFrame:
    """The mean and its limits, on the scale of the `link` or the response; or those of an `observed` count."""
    draws = kept_draws(posterior)
    tail = (1 - level) / 2
    found = np.empty((3, len(rows)))
    few = spaced(len(draws), COUNT_DRAWS)
    for places in batches(np.arange(len(rows)), len(draws), CELLS // 4):
        block = pick_rows(rows, places)
        eta = predictor(posterior, block, draws)
        variance = doubt(design, posterior, block, draws)
        centres = np.ascontiguousarray(eta.T)
        scales = np.sqrt(variance.T)
        limits = np.array([lower_quantile(centres, scales, tail), -lower_quantile(-centres, scales, tail)])
        found[0, places] = (eta if link else family.mean(eta, variance)).mean(axis=0)
        found[1:, places] = limits if link else family.mean(limits)
        if observed and not link:
            law = family.law(block, draws[few], None)
            eta = eta[few] + np.sqrt(variance[few]) * normal_scores(len(few))
            assert isinstance(law, CountLaw)
            found[1:, places] = _count_quantile(law, eta, tail), _count_quantile(law, eta, 1 - tail)
    return pd.DataFrame(found.T, rows.index, pd.Index(["mean", "lower", "upper"]))


def _count_quantile(law: CountLaw, eta: Floats, share: float) -> Floats:
    """(n,): the least count with this share of the mixture over the draws at or below it, by bisection."""
    means = law.expected(eta)
    # By Cantelli's inequality, each draw's quantile lies within these, and so does the mixture's.
    sd = np.sqrt(law.variance(eta))
    low = np.ceil(np.maximum((means - sd * np.sqrt(1 / share - 1)).min(axis=0), 0)) - 1
    high = np.ceil((means + sd * np.sqrt(share / (1 - share))).max(axis=0))
    while (open_ := high - low > np.maximum(1, 1e-9 * high)).any():
        middle = np.clip(np.floor(np.sqrt((low + 2) * (high + 2)) - 2), low + 1, np.maximum(high - 1, low + 1))
        enough = law.at_most(middle, eta).mean(axis=0) >= share
        low = np.where(open_ & ~enough, middle, low)
        high = np.where(open_ & enough, middle, high)
    return high


def fitted_values(rows: Rows, posterior: Posterior, family: Link) -> Floats:
    """(1, n): what `predict` gives as the mean."""
    draws = kept_draws(posterior)
    blocks = (pick_rows(rows, at) for at in batches(np.arange(len(rows)), len(draws), CELLS))
    return np.hstack([family.mean(predictor(posterior, block, draws)).mean(axis=0) for block in blocks])[None]


def expected_events(rows: Rows, posterior: Posterior, family: Link, most: int) -> tuple[Floats, Floats]:
    """(n,) each: the observed successes, counts or events, and their mean over at most so many draws."""
    draws = kept_draws(posterior, most)
    fitted = fitted_rows(posterior, rows, None)
    total = np.zeros(len(rows))
    for some in batches(draws, len(rows), CELLS // 4):
        total += family.law(rows, some, fitted).expected(predictor(posterior, rows, some)).sum(axis=0)
    return family.law(rows, draws[:1], fitted).observed, total / len(draws)


def raw_residuals(rows: Rows, posterior: Posterior, family: Link) -> Floats:
    """(1, n): observed less expected; for `cbind`, as a share of the trials."""
    observed, expected = expected_events(rows, posterior, family, len(kept_draws(posterior)))
    trials = 1.0 if rows.trials is None else np.where(rows.trials > 0, rows.trials, np.nan)
    return ((observed - expected) / trials)[None]


def quantile_residuals(rows: Rows, posterior: Posterior, family: Link) -> Floats:
    """(1, n): Dunn and Smyth's, under each row's posterior predictive law. The fit's seed randomises them."""
    draws = kept_draws(posterior, RESIDUAL_DRAWS)
    fitted = fitted_rows(posterior, rows, None)
    tails = np.zeros((2, len(rows)))
    for some in batches(draws, len(rows), CELLS // 4):
        tails += np.sum(family.law(rows, some, fitted).tails(predictor(posterior, rows, some)), axis=1)
    return randomised(*tails / len(draws), np.random.default_rng([posterior.seed, 2]))[None]


def randomised(below: Floats, above: Floats, rng: np.random.Generator) -> Floats:
    """The normal score of a uniform point between the probability `below` and one less that `above`."""
    share = rng.random(below.shape)
    mass = np.maximum(1 - below - above, 0)
    lower = below + share * mass
    upper = above + (1 - share) * mass
    return np.sign(upper - lower) * ndtri(np.maximum(np.minimum(lower, upper), LEAST_TAIL))


def replicates(rows: Rows, posterior: Posterior, family: Link, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """`count` replicates of the response, each from a draw of its own; by (part, replicate) if it has several."""
    require_memory(48 * count * len(rows), f"{count:,} replicates of {len(rows):,} rows")
    draws = np.resize(rng.permutation(len(posterior.named)), count)
    fitted = fitted_rows(posterior, rows, rng)
    blocks = [
        family.law(rows, some, fitted).sample(predictor(posterior, rows, some), rng)
        for some in batches(draws, len(rows), CELLS // 4)
    ]
    columns = pd.RangeIndex(count, name="replicate")
    parts = {name: pd.DataFrame(np.vstack([b[name] for b in blocks]).T, rows.index, columns) for name in blocks[0]}
    return pd.concat(parts, axis=1, names=["response"]) if len(parts) > 1 else next(iter(parts.values()))
