"""Which test gave the p-values, where the z-scores come from them alone."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri, ndtri_exp

from slabfit.base.arrays import Floats
from slabfit.data.design.summary.linkage import DECISIVE
from slabfit.data.read.summary.p_values import as_t

LEAST_VARIANTS = 10
MOST_INDEPENDENT = 30
"""Linked variants repeat one another's evidence, so more count for no more."""
LEAST_CHANGE = 0.05
"""Of some z-score, for another reading to matter."""


def with_likeliest_law(table: pd.DataFrame, spreads: Floats, notes: list[str]) -> pd.DataFrame:
    """With other z-scores, if the effects show that the p-values are of the t law, or one-sided.

    An effect times its genotype's spread is in proportion to z. In a regression it is rather so to the correlation with
    the trait, z / sqrt(z^2 + n - 2).
    """
    z = table["z"].to_numpy()
    n = table["n"].to_numpy()
    from_p = table["from p"].to_numpy()
    effects = np.abs(z) * table["se"].to_numpy() * spreads
    rows = from_p & np.isfinite(effects) & (np.abs(z) > 1)
    if rows.sum() < LEAST_VARIANTS:
        return table

    def unevenness(own: Floats) -> float:
        shapes = np.abs([own / np.sqrt(n), own / np.hypot(own, np.sqrt(n - 2))])
        return float(np.var(np.log(effects[rows] / shapes[:, rows]), axis=1).min())

    best = None
    least = unevenness(z) * np.exp(-2 * DECISIVE / min(rows.sum(), MOST_INDEPENDENT))
    for name, other in _other_readings(table).items():
        if not np.isfinite(other).all() or np.abs(other - z).max() <= LEAST_CHANGE:
            continue
        own = unevenness(other)
        if own < least:
            best = (name, other)
            least = own
    if best is None:
        return table
    name, other = best
    notes.append(f"The p-values are read as {name}, since so they agree with the effects.")
    factors = np.divide(z, other, out=np.full(len(z), np.nan), where=other != 0)
    return table.assign(z=other, se=np.where(from_p, table["se"] * factors, table["se"]))


def _other_readings(table: pd.DataFrame) -> dict[str, Floats]:
    z = table["z"].to_numpy()
    from_p = table["from p"].to_numpy()
    found = {}
    if not table["ratio"].any():
        with np.errstate(over="ignore"):
            found["those of t statistics"] = as_t(z, table["n"].to_numpy() - 2)
    if (np.abs(z[from_p]) >= ndtri(0.75)).all():
        log_p = np.minimum(np.log(2) + log_ndtr(-np.abs(z)), np.log(0.5))
        found["one-sided"] = -np.sign(z) * ndtri_exp(log_p)
    return {name: np.where(from_p, other, z) for name, other in found.items()}
