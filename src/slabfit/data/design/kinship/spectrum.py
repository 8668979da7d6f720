"""Eigendecompositions of K, and the few that are kept for later fits."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import eigsh

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory

FULL_RANK = 10_000
"""The most samples for which K keeps its full rank by default."""
RANK = 100
"""The default above that."""
ROUNDING = 1e-7
"""An eigenvalue below this share of the largest is what single precision leaves of a zero."""
KEPT, KEPT_BYTES = 24, 2**29
"""Beyond the last three things that were remembered, at most so many and so much are kept."""

Value = TypeVar("Value")
_kept: OrderedDict[Hashable, tuple[object, int]] = OrderedDict()
_lock = threading.RLock()


class KinshipSpectrum(NamedTuple):
    """K = L L' among m samples, which have `counts` rows each, and L' diag(counts) L = diag(values)."""

    loadings: np.ndarray
    """L, (m, r), in single precision."""
    values: Floats
    """(r,), the largest first."""


class Slack(NamedTuple):
    """How far from positive semidefinite a matrix of mean diagonal 1 may be. Its negative part is left out."""

    eigenvalue: float
    share: float
    """Of the sum of the negative eigenvalues, over the trace."""
    remedy: str


ROUNDED = Slack(0.25, 0.05, "Give a matrix of relationships, not of distances")
"""Rounding and missing calls give much less."""


def remembered(key: Hashable, compute: Callable[[], Value], size: Callable[[Value], int]) -> Value:
    """`compute()`, unless it was computed lately. The key must decide the value, so that no number depends on this."""
    with _lock:
        if key not in _kept:
            value = compute()
            _kept[key] = value, size(value)
        _kept.move_to_end(key)
        while len(_kept) > KEPT or (len(_kept) > 3 and sum(own for _, own in _kept.values()) > KEPT_BYTES):
            _kept.popitem(last=False)
        return _kept[key][0]  # ty: ignore[invalid-explicit-return]


def lately_remembered() -> list[tuple[Hashable, object, int]]:
    """Each key, value and size, the latest first."""
    with _lock:
        return [(key, *kept) for key, kept in reversed(_kept.items())]


def digest(*arrays: np.ndarray) -> bytes:
    """A key for their contents."""
    found = hashlib.sha256(repr([(array.shape, array.dtype) for array in arrays]).encode())
    for array in arrays:
        found.update(np.ascontiguousarray(array).data)
    return found.digest()


def rank_for(samples: int, rank: int | None) -> int:
    """How many eigenvectors to keep at most."""
    return min(rank or (samples if samples <= FULL_RANK else RANK), samples)


def decompose(kinship: Floats, counts: Floats, rank: int, slack: Slack = ROUNDED) -> KinshipSpectrum:
    """The leading part of a symmetric matrix of mean diagonal 1, which is used up."""
    m = len(kinship)
    root = np.sqrt(counts)
    kinship *= root
    kinship *= root[:, None]
    if m > FULL_RANK and 4 * rank < m:
        values, vectors = eigsh(kinship, rank, which="LA", v0=np.random.default_rng(0).standard_normal(m))
    else:
        require_memory(24 * m * m, f"the eigenvectors of K among {m:,} samples (rank= keeps fewer)")
        values, vectors = linalg.eigh(kinship.T, overwrite_a=True, check_finite=False, driver="evd")
    least = values[0] / counts.mean()
    negative = -values[values < 0].sum() / counts.sum()
    if least < -slack.eigenvalue or negative > slack.share:
        raise InputError(
            f"Kinship: the matrix is far from positive semidefinite. Scaled to a mean diagonal of 1, it has the "
            f"eigenvalue {least:.3g}, and its negative ones sum to {negative:.1%} of its trace. {slack.remedy}, "
            "or let Kinship compute one from the genotypes."
        )
    # Those no larger than the negative ones are as much rounding as they are.
    kept = np.flatnonzero(values > max(ROUNDING * values[-1], min(-values[0], 0.01)))[::-1][:rank]
    loadings = vectors[:, kept]
    loadings *= np.sqrt(values[kept])
    loadings /= root[:, None]
    return KinshipSpectrum(loadings.astype(np.float32, order="C"), values[kept])


def orthogonalise(loadings: Floats, counts: Floats) -> tuple[KinshipSpectrum, Floats]:
    """The spectrum of `loadings @ loadings.T`, and the rotation of the columns that gives it."""
    weighted = loadings * np.sqrt(counts, dtype=np.float64)[:, None]
    values, rotation = linalg.eigh(weighted.T @ weighted, overwrite_a=True, check_finite=False, driver="evd")
    kept = np.flatnonzero(values > ROUNDING * values[-1])[::-1]
    return KinshipSpectrum((loadings @ rotation[:, kept]).astype(np.float32), values[kept]), rotation[:, kept]
