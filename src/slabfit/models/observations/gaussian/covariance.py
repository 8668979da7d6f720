"""The posterior mean of the errors' covariance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.data.design.rows import pick_rows
from slabfit.models.draws.moments import kept_draws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.covariance import CovarianceDraws
from slabfit.models.errors.grouping import group_codes
from slabfit.models.kinship.polygenic import PolygenicDraws

MOST_ROWS = 200
"""Of a longer series, the covariance of the first so many rows is given."""


def error_covariance(design: Design, posterior: Posterior) -> pd.DataFrame:
    """Across responses or positions; else across the rows of the largest group; else the one variance."""
    noise = posterior.noise.law
    if noise.density is not None:
        raise InputError("covariance() needs normal errors. For this fit, see error_density().")
    if isinstance(noise, CovarianceDraws):
        labels = pd.Index(noise.layout.labels)
        return pd.DataFrame(noise.covariance.mean(axis=0), labels, labels)
    rows = replace(design.rows, weights=None)
    draws = kept_draws(posterior)
    for term in posterior.terms:
        if isinstance(term, PolygenicDraws) and rows.kin is not None:
            rows, loadings = (
                pick_rows(rows, np.arange(len(rows))[:MOST_ROWS]),
                rows.kin.loadings[rows.kin.sample[:MOST_ROWS]],
            )
            own = np.broadcast_to(posterior.noise.variance(rows, draws).mean(axis=0)[0], len(rows))
            return pd.DataFrame(term.variance.mean() * loadings @ loadings.T + np.diag(own), rows.index, rows.index)
    model = next((model for model in posterior.errors if model.role == "correlation"), None)
    if model is None:
        labels = pd.Index(design.responses)
        some = pick_rows(rows, np.unique(np.linspace(0, len(rows) - 1, 1000).astype(np.int64)))
        return pd.DataFrame(posterior.noise.variance(some, draws).mean(), labels, labels)

    group = group_codes(rows, model.groups)
    time = getattr(model, "time", None)
    places = np.flatnonzero(group == np.bincount(group).argmax())
    if time is not None:
        places = places[rows.table[time].iloc[places].argsort().to_numpy()]
    rows = pick_rows(rows, places[:MOST_ROWS])
    precision = posterior.noise.precision(rows)
    total = np.zeros((len(rows), len(rows)))
    for draw in draws:
        at = precision(np.array([draw]))
        root = (np.eye(len(rows)) if at.filter is None else at.filter.colour(np.eye(len(rows)))) / at.scale
        total += root.T @ root
    labels = rows.index if time is None else pd.Index(rows.table[time])
    return pd.DataFrame(total / len(draws), labels, labels)
