"""Whether z-scores that come from p-values alone stand for t statistics."""

import numpy as np
import pandas as pd

from slabfit.arrays import Floats
from slabfit.design.summary.linkage import DECISIVE
from slabfit.read.summary.p_values import as_t

LEAST_VARIANTS = 10
LEAST_CHANGE = 0.05


def with_t_statistics(table: pd.DataFrame, spreads: Floats, notes: list[str]) -> pd.DataFrame:
    """With t statistics as `z`, if the effects show that the p-values are of the t law.

    In a regression, an effect times its genotype's spread is in proportion to its correlation with the trait,
    t / sqrt(t^2 + n - 2). With p-values of the normal law it is so for z, or it is in proportion to z.
    """
    z, n, from_p = table["z"].to_numpy(), table["n"].to_numpy(), table["from p"].to_numpy()
    with np.errstate(over="ignore"):
        t = np.array([as_t(own, size - 2) for own, size in zip(z, n, strict=True)]) if from_p.any() else z
    effects = np.abs(z) * table["se"].to_numpy() * spreads
    rows = from_p & ~table["ratio"].to_numpy() & np.isfinite(effects) & (np.abs(z) > 1)
    if rows.sum() < LEAST_VARIANTS or not np.isfinite(t).all() or np.abs(t - z)[rows].max() < LEAST_CHANGE:
        return table
    shapes = np.abs([t / np.hypot(t, np.sqrt(n - 2)), z / np.hypot(z, np.sqrt(n - 2)), z / np.sqrt(n)])
    by_t, *by_normal = np.var(np.log(effects[rows] / shapes[:, rows]), axis=1)
    if by_t * np.exp(2 * DECISIVE / rows.sum()) >= min(by_normal):
        return table
    notes.append("The p-values are read as those of t statistics, since so they agree with the effects.")
    changed = from_p & (z != 0)
    factors = np.divide(t, z, out=np.ones(len(z)), where=changed)
    return table.assign(z=z * factors, se=table["se"] / factors)
