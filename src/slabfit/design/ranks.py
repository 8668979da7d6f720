"""`rank_normal`, for formulas."""

from typing import Any

import numpy as np
from formulaic.utils.stateful_transforms import stateful_transform
from scipy.special import ndtri

from slabfit.arrays import Floats


@stateful_transform
def rank_normal(values: Any, _state: Any = None) -> Floats:
    """Blom's normal scores: the normal quantiles of (rank - 3/8) / (n + 1/4). Ties share their mean rank.

    A new value is placed between the fitted ones, so that its score does not depend on the other new rows.
    """
    values = np.asarray(values, dtype=np.float64)
    if "scores" not in _state:
        _state["values"], counts = np.unique(values, return_counts=True)
        _state["scores"] = ndtri((np.cumsum(counts) - (counts - 1) / 2 - 3 / 8) / (len(values) + 1 / 4))
    return np.where(np.isfinite(values), np.interp(values, _state["values"], _state["scores"]), values)
