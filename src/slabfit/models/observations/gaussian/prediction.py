"""Predictions for new rows: the mean and quantiles of a mixture over the draws."""

from functools import partial

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows, pick_rows
from slabfit.data.read.stack import batches
from slabfit.models.draws.doubt import imputation_variance
from slabfit.models.draws.labels import field_frame
from slabfit.models.draws.moments import (
    CELLS,
    kept_draws,
    regression_mean,
    unknown_parts,
    unknown_variance,
)
from slabfit.models.draws.posterior import Posterior
from slabfit.models.draws.quantiles import lower_quantile, normal_pieces

IN_CACHE = 2**16


def predict(
    design: Design, posterior: Posterior, training: Rows | None, rows: Rows, level: float, observed: bool
) -> pd.DataFrame:
    """Predict each row by itself: an observation if `observed`, or else its regression mean.

    `training` holds the fitted rows, unless the new ones are related to none.
    """
    draws = kept_draws(posterior)
    responses = len(design.responses)
    law = posterior.noise.law.density if observed else None
    pieces = None if law is None else normal_pieces(law, draws, posterior.noise.law.own_shape)
    found = np.empty((3, responses, len(rows)))
    for places in batches(np.arange(len(rows)), len(draws) * responses, 2 * CELLS):
        block = pick_rows(rows, places)
        moments = np.empty((3, len(draws), responses, len(block)))
        for some in batches(np.arange(len(draws)), responses * max(len(block), len(training or ())), CELLS):
            parts = cell_moments(training, posterior, block, draws[some], observed)
            for target, part in zip(moments, parts, strict=True):
                target[some] = part
        moments[1] += imputation_variance(design, posterior, block, draws)
        # Skewed errors lie about a centre of their own, which moves the limits and not the mean.
        centres = posterior.noise.law.centres(block, draws) if observed else np.zeros((1, 1, 1))
        moments[0] += centres
        summary = _summarise(moments.reshape(3, len(draws), -1), pieces, (1 - level) / 2)
        found[:, :, places] = summary.reshape(3, responses, -1)
        found[0][:, places] -= centres.mean(axis=0)
    return field_frame(dict(zip(("mean", "lower", "upper"), found, strict=True)), design.responses, rows.index)


def _summarise(moments: Floats, pieces: tuple[Ints, Floats, Floats] | None, tail: float) -> Floats:
    """The mean and both limits of each cell, from `cell_moments` as (3, draws, cells)."""
    found = np.empty((3, moments.shape[2]))
    for cells in batches(np.arange(moments.shape[2]), moments.shape[1], IN_CACHE):
        centres, unknown, noise = np.ascontiguousarray(moments[:, :, cells[0] : cells[-1] + 1].swapaxes(1, 2))
        found[0, cells] = centres.mean(axis=1)
        if pieces is not None:
            draw, location, scale = pieces
            centres = centres[:, draw] + np.sqrt(noise[:, draw]) * location
            unknown = unknown[:, draw]
            noise = noise[:, draw] * scale**2
        scales = np.sqrt(unknown + noise)
        found[1:, cells] = lower_quantile(centres, scales, tail), -lower_quantile(-centres, scales, tail)
    return found


def cell_moments(
    training: Rows | None, posterior: Posterior, rows: Rows, draws: Ints, observed: bool
) -> tuple[Floats, Floats, Floats]:
    """Each cell's mean, the variance of its unknown terms, and that of its error, draw by draw."""
    mean = regression_mean(posterior, rows, draws)
    unknown = unknown_variance(posterior, rows, draws)
    if not observed:
        return mean, unknown, np.zeros(1)
    inner = posterior.noise.law
    variance = posterior.noise.variance(rows, draws)
    outer = posterior.noise.scale_variance(rows, draws)
    across = inner.across(draws)
    if across is not None and np.isfinite(rows.y).any():
        blur = np.broadcast_to(unknown / outer, mean.shape)
        shift, left = _given_other_responses(across, (rows.y.T - mean) / np.sqrt(outer), blur)
        return mean + shift * np.sqrt(outer), np.zeros(1), left * outer
    # Where a term is unknown on the training rows, so are their errors.
    if training is not None and not unknown_parts(posterior, training, draws[:1]):
        forecast = inner.forecast(training, partial(_training_errors, training, posterior, draws), rows, draws)
        if forecast is not None:
            return mean + forecast.mean * np.sqrt(outer), unknown, variance * forecast.share
    return mean, unknown, variance


def _training_errors(training: Rows, posterior: Posterior, draws: Ints) -> Floats:
    errors = training.y.T - regression_mean(posterior, training, draws)
    return errors / np.sqrt(posterior.noise.scale_variance(training, draws))


def _given_other_responses(covariance: Floats, errors: Floats, blur: Floats) -> tuple[Floats, Floats]:
    """Each cell's mean and variance given the other cells of its row that are not NaN in `errors`.

    `covariance` is (draws, R, R). `blur`, (draws, R, n) like `errors`, is the variance that a new group's
    effects add to each response. One inverse serves all the cells of a pattern: with P the precision of the
    supplied cells, leaving cell r out gives the mean `e_r - (P e)_r / P_rr` and the variance `1 / P_rr`.
    """
    supplied = np.isfinite(errors[0]).T
    blurred = blur.any(axis=(0, 1))
    keys = np.column_stack((supplied, blurred * (1 + np.arange(len(supplied)))))
    cases, which = np.unique(keys, axis=0, return_inverse=True)
    mean = np.zeros(errors.shape)
    variance = np.empty(errors.shape)
    for number, case in enumerate(cases):
        places = np.flatnonzero(which == number)
        given = np.flatnonzero(case[:-1])
        total = covariance + blur[:, :, places[0], None] * np.eye(errors.shape[1])
        precision = np.linalg.inv(total[:, given[:, None], given])
        gain = total[:, :, given] @ precision
        left = np.einsum("drr->dr", total) - np.sum(gain * total[:, :, given], axis=2)
        left[:, given] = 1 / np.einsum("dgg->dg", precision)
        gain[:, given] = -precision * left[:, given, None] * (1 - np.eye(len(given)))
        mean[:, :, places] = gain @ errors[:, given[:, None], places]
        variance[:, :, places] = np.maximum(left, 0.0)[:, :, None]
    return mean, variance
