"""A mixture's clusters and signs, summed out as `kernels.mixture_moves` describes, for moves of the mean."""

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.mixture import COUNT, LOCATION, VARIANCE


class Memberships:
    """Each cluster keeps its first row. Any other row may join a cluster that begins before it."""

    def __init__(self, label: Ints, atoms: Floats, df: float, rng: np.random.Generator) -> None:
        anchors = np.unique(label, return_index=True)[1]
        allowed = np.arange(len(label)) > anchors[:, None]
        allowed[:, anchors] = np.eye(len(anchors), dtype=bool)
        self._masses = allowed * (rng.standard_gamma(atoms[COUNT]) / np.sqrt(atoms[VARIANCE]))[:, None]
        self._locations = np.stack((atoms[LOCATION], -atoms[LOCATION]))[:, :, None]
        self._variances, self._df = atoms[VARIANCE, :, None], df

    def _heights(self, errors: Floats) -> Floats:
        """(sign, cluster, row)."""
        squares, df = (errors - self._locations) ** 2 / self._variances, self._df
        exponent = -(df + 1) / 2 * np.log1p(squares / df) if df else -squares / 2
        return self._masses * np.exp(np.maximum(exponent, -600.0))

    def log_likelihood(self, errors: Floats) -> float:
        """Of the errors, (n,), up to a constant."""
        return float(np.log(self._heights(errors).sum(axis=(0, 1))).sum())

    def draw(self, errors: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Each row's cluster and sign."""
        running = np.cumsum(self._heights(errors).reshape(-1, len(errors)), axis=0)
        side, label = np.divmod((running <= running[-1] * rng.random(len(errors))).sum(axis=0), len(self._variances))
        return label, 1.0 - 2 * side
