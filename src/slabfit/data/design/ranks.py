"""`rank_normal`, for formulas."""

from typing import Any

import numpy as np
from formulaic.utils.stateful_transforms import stateful_transform
from scipy.special import ndtri

from slabfit.base.arrays import Floats

POOLED, MOST_POOLS = 5, 1000
"""A fit that is saved without its rows keeps the means of at least so many values, and at most so many means."""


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


def is_ranks(state: dict[str, Any]) -> bool:
    """Whether a transform's state is that of `rank_normal`."""
    return "scores" in state


def pooled_ranks(state: dict[str, Any], rows: int) -> dict[str, Any]:
    """That state with the means of neighbouring values, so that it holds no single row's."""
    count = max(min(rows // POOLED, MOST_POOLS), 1)
    if len(state["values"]) <= count:
        return dict(state)
    return {name: np.array([part.mean() for part in np.array_split(state[name], count)]) for name in state}
