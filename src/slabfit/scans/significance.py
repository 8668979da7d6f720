"""Whether a job has any effect, from its candidates' own p-values."""

import numpy as np
from scipy.stats import false_discovery_control

from slabfit.base.arrays import Floats


def combined_p(values: Floats) -> float | None:
    """The Cauchy combination (Liu and Xie 2020), whose tail holds however the tests are correlated."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    # One p-value near 1 would cancel one near 0.
    values = np.clip(values, 1e-300, 1 - 0.5 / len(values) if len(values) > 1 else 1.0)
    return float(np.arctan2(1, np.mean(1 / np.tan(np.pi * values))) / np.pi)


def false_discovery_rates(values: list[float | None]) -> list[float | None]:
    """Benjamini and Hochberg's, over the jobs that have a p-value."""
    rates = iter(false_discovery_control([p for p in values if p is not None]).tolist())
    return [None if p is None else next(rates) for p in values]
