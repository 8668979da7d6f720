"""The F test that several checks share."""

import numpy as np
from scipy.special import fdtrc

from slabfit.base.arrays import Floats

_RANK = 1e-9


def added_columns(values: Floats, columns: Floats, known: int) -> tuple[Floats, Floats]:
    """Regress each draw's `values`, (D, n), on `columns`, (tests, D or 1, k, n), which may be dependent.

    Returns:
        For the columns after the first `known`: the p-value, and the share that they explain of what is left
        by those. (tests,) each: the medians over the draws.
    """
    gram = columns @ columns.swapaxes(2, 3)
    moments = columns @ values[:, :, None]
    explained = []
    ranks = []
    for k in (known, columns.shape[2]):
        sizes, axes = np.linalg.eigh(gram[..., :k, :k])
        live = sizes > _RANK * sizes[..., -1:]
        along = (axes.swapaxes(2, 3) @ moments[..., :k, :])[..., 0]
        explained.append(np.sum(along**2 * live / np.where(live, sizes, 1), axis=2))
        ranks.append(live.sum(axis=2))
    total = np.sum(values**2, axis=1)
    p, share = f_test(
        explained[1] - explained[0], total - explained[1], ranks[1] - ranks[0], values.shape[1] - ranks[1]
    )
    return np.median(p, axis=1), np.median(share, axis=1)


def f_test(between: Floats, within: Floats, df: np.ndarray | int, df_within: np.ndarray | int) -> tuple[Floats, Floats]:
    """The p-value, and the share of the two sums of squares that is `between`. 1 and 0 with nothing to test."""
    usable = (between > _RANK) & (df > 0) & (df_within > 0)
    between = np.where(usable, between, 0.0)
    within = np.maximum(within, _RANK)
    df = np.maximum(df, 1)
    df_within = np.maximum(df_within, 1)
    return fdtrc(df, df_within, between / df / (within / df_within)), between / (between + within)


def standardised(values: Floats) -> Floats:
    """Centred and of unit variance along the last axis; zero where constant but for rounding."""
    centred = values - values.mean(axis=-1, keepdims=True)
    largest = np.abs(centred).max(axis=-1, keepdims=True)
    varies = largest > 1e-13 * np.abs(values).max(axis=-1, keepdims=True)
    centred *= varies / np.where(varies, largest, 1)
    return centred / np.where(varies, np.sqrt(np.mean(centred**2, axis=-1, keepdims=True)), 1)
