"""Fitting a surrogate to the predictors that the chains have seen, and choosing its hard rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler import constants
from slabfit.sampler.surrogate.likelihood import ALL_ROWS, LEAST_WEIGHT, LONGEST_STEP, STEEP, Likelihood
from slabfit.sampler.surrogate.rows import Surrogate, WorkingRows

STEADY = 0.1
"""A hard row's curvature is taken to vary by at least this share."""
WILDEST = 1e4
"""A row's excess counts as no larger than this."""


class Seen(NamedTuple):
    """One chain's likelihood, some of its predictors, (any, n), and what was proposed from each, if anything."""

    likelihood: Likelihood
    states: Floats
    proposals: Floats


class Moments(NamedTuple):
    """Means over the states, (n,) each. A quadratic with these has the likelihood's mean slope and curvature."""

    eta: Floats
    slope: Floats
    curvature: Floats
    curvature_sd: Floats
    eta_variance: Floats


def settled(seen: Sequence[Seen], slack: float) -> list[Seen]:
    """Without the states whose log likelihood is below the highest by more than `slack`: they were still climbing.

    A likelihood without a level has all its predictors moved to its chain's present one.
    """
    scratch = np.empty(len(seen[0].likelihood.eta))
    heights = [
        np.array([own.likelihood.total(eta, scratch) + own.likelihood.log_prior() for eta in own.states])
        for own in seen
    ]
    least = max(float(own.max(initial=-np.inf)) for own in heights) - slack
    kept = []
    for (likelihood, states, proposals), own in zip(seen, heights, strict=True):
        states = states[own >= least]
        proposals = proposals[(own >= least)[: len(proposals)]]
        if not likelihood.has_level:
            for eta in (*states, *proposals):
                likelihood.align(eta)
        if len(states):
            kept.append(Seen(likelihood, states, proposals))
    return kept


def moments(seen: Sequence[Seen]) -> Moments:
    """Over all the chains."""
    slope, curvature = np.empty((2, len(seen[0].likelihood.eta)))
    sums = np.zeros((5, len(slope)))
    for likelihood, states, _ in seen:
        for eta in states:
            likelihood.derivatives(eta, ALL_ROWS, slope, curvature)
            centred = eta if likelihood.has_level else eta - np.mean(eta - likelihood.known)
            sums[0] += centred
            sums[1] += slope
            sums[2] += curvature
            sums[3] += curvature**2
            sums[4] += centred**2
    eta, slope, curvature, squares, eta_squares = sums / sum(len(own.states) for own in seen)
    return Moments(
        eta, slope, curvature, np.sqrt(np.maximum(squares - curvature**2, 0.0)), np.maximum(eta_squares - eta**2, 0.0)
    )


def positive_weights(slope: Floats, curvature: Floats) -> Floats:
    """The curvature, made positive with its total kept, and large enough that no row's response is huge."""
    positive = np.maximum(curvature, 0.0)
    if (curvature < 0).any():
        positive *= max(curvature.sum() / max(positive.sum(), LEAST_WEIGHT), 0.5)
    return np.maximum(positive, slope**2 / len(slope)) + LEAST_WEIGHT


def row_excesses(seen: Sequence[Seen], mean: Moments, weights: Floats) -> np.ndarray:
    """(predictors, n): each row's log likelihood less its quadratic, about its mean over a chain's predictors."""
    count = sum(len(own.states) + len(own.proposals) for own in seen)
    excesses = np.empty((count, len(weights)), np.float32)
    at_anchor, densities = np.empty((2, len(weights)))
    place = 0
    for likelihood, states, proposals in seen:
        anchor = mean.eta
        if likelihood.drifts:
            rows = WorkingRows(likelihood, quadratic(likelihood, mean, weights))
            rows.expand()
            anchor = rows.anchor
            slope = rows.slope
            curvature = rows.weights
        else:
            slope = mean.slope
            curvature = weights
        likelihood.densities(anchor, ALL_ROWS, at_anchor)
        for eta in (*states, *proposals):
            step = eta - anchor
            likelihood.densities(eta, ALL_ROWS, densities)
            densities -= at_anchor + step * (slope - curvature * step / 2)
            excesses[place] = np.fmax(densities, -WILDEST).clip(max=WILDEST)
            place += 1
        own = excesses[place - len(states) - len(proposals) : place]
        own -= own.mean(axis=0)
    return excesses


def quadratic(likelihood: Likelihood, mean: Moments, weights: Floats) -> Surrogate:
    """The surrogate without hard rows."""
    return Surrogate(mean.eta, mean.slope, weights, ALL_ROWS, np.zeros(0), likelihood.tangent(mean.eta_variance))


def unit_padding(mean: Moments, weights: Floats) -> Floats:
    """(n,): what pads each row, but for a common factor."""
    # A row that has so far been all but certain may not stay so.
    least = STEADY * min(float(weights.mean()), 0.1)
    return mean.curvature_sd + STEADY * weights + least


def hard_rows(excesses: np.ndarray, held: Floats, price: float, kept: Ints) -> Ints:
    """`kept`, and as many of the roughest others as make the sampler fastest.

    Its time is taken to grow with the spread of the excess over the rest. It also grows with the hard rows' share, and
    with the sum of `held`, (n,): how much each row's padding would resist its usual change. `price` weighs those two.
    """
    n = excesses.shape[1]
    roughness = np.einsum("sn,sn->n", excesses, excesses)
    roughness[kept] = np.inf
    order = np.argsort(-roughness, kind="stable")
    counts = np.unique(np.append(np.geomspace(1, n, 40).round().astype(np.int64), [0, n]).clip(len(kept), n))
    if len(counts) == 1:
        return np.arange(n)
    bands = np.add.reduceat(excesses[:, order], counts[:-1], axis=1)
    rest = np.cumsum(bands[:, ::-1], axis=1)[:, ::-1]
    variances = np.append(np.mean(rest**2, axis=0), 0.0)
    shares = np.where(counts < n, counts / n, constants.ALL_HARD)
    resistance = np.log1p(np.append(0.0, np.cumsum(held[order]))[counts])
    losses = variances + price * (constants.HARD_PRICE * shares + constants.HELD_PRICE * resistance)
    return np.sort(order[: counts[losses.argmin()]])


def with_hard_rows(plain: Surrogate, hard: Ints, padding: Floats | None) -> Surrogate:
    """They have exact latent variables, unless `padding`, (n,), is given."""
    if padding is None:
        slope = plain.slope.copy()
        weights = plain.weights.copy()
        slope[hard] = 0.0
        weights[hard] = 0.0
        return replace(plain, slope=slope, weights=weights, hard=hard)
    steep = np.where(np.abs(plain.slope) > STEEP, np.abs(plain.slope) / LONGEST_STEP - plain.weights, 0.0)
    return replace(plain, hard=hard, padding=np.maximum(padding, steep)[hard])


def retuned(padding: float, acceptance: float) -> float:
    """More padding shortens the steps, so that more are accepted."""
    change = math.exp(constants.PADDING_GAIN * (constants.ACCEPTANCE - acceptance))
    return float(np.clip(padding * change, *constants.PADDINGS))


def weights_differ(old: Floats, new: Floats) -> float:
    """By what share, on average."""
    return float(np.abs(new - old).sum() / new.sum())


def distance(old: Floats, new: Floats, weights: Floats) -> float:
    """The weighted sum of squares between two predictors, apart from their levels."""
    change = new - old
    return float(weights @ (change - np.average(change, weights=weights)) ** 2)
