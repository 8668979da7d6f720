"""Which statistics may be outliers. This is part of the prior, and is set before sampling.

A fault turns a statistic, weakens it, or puts one where none belongs. But a causal variant stands out from its
neighbours too, and its effect must not pass for a fault. So a peak that its neighbour bears out is never an outlier.
"""

from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.spectrum import Spectrum
from slabfit.data.read.stack import batches

LEAST_SQUARE = 0.1
"""A variant whose squared correlations with all others are below this has no neighbour."""
BORNE_OUT = 0.6
"""A statistic is borne out if its closest neighbour has this share of the z-score that it implies."""
STRONG = 5.0
"""A peak has a larger |z|. A weaker statistic may be one of several that are wrong together."""


class Suspects(NamedTuple):
    """The m variants that may be outliers."""

    variants: Ints
    weights: Floats
    """(m,): prior weights."""
    strongest: float
    """The largest |z| that a neighbour confirms, or that has none."""


def find_suspects(spectrum: Spectrum, z: Floats) -> Suspects:
    """From two passes over the correlations."""
    root = spectrum.root().astype(np.float32)
    closest, r = _closest(root)
    lone = r**2 < LEAST_SQUARE
    implied = r * z
    borne_out = z[closest] * implied > BORNE_OUT * implied**2
    confirmed = np.where(lone | borne_out, np.abs(z), np.minimum(np.abs(z), np.abs(z[closest])))

    peak = lone | (borne_out & (np.abs(z) > STRONG))
    for some in batches(np.flatnonzero(peak & ~lone), len(z)):
        rivals = np.abs(root[some] @ root.T) * confirmed
        rivals[np.arange(len(some)), some] = 0
        # Identical variants differ by rounding, and both are peaks.
        peak[some] = rivals.max(axis=1) < 1.001 * np.abs(z[some])
    return Suspects(np.flatnonzero(~peak), r[~peak] ** 4, float(confirmed.max()))


def _closest(root: np.ndarray) -> tuple[Ints, Floats]:
    """For each variant, the other that it is most correlated with, and that correlation."""
    closest = np.zeros(len(root), np.int64)
    r = np.zeros(len(root))
    for some in batches(np.arange(len(root)), len(root)):
        block = root[some] @ root.T
        rows = np.arange(len(some))
        block[rows, some] = 0
        closest[some] = np.abs(block).argmax(axis=1)
        r[some] = block[rows, closest[some]]
    return closest, r.clip(-1, 1)
