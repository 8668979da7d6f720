"""The principal axes of the standardised candidates. Independent small effects are independent along these too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.kinship.spectrum import KinshipSpectrum, decompose, orthogonalise
from slabfit.data.design.rows import Rows
from slabfit.data.read.stack import batches
from slabfit.sampler.setting import Setting


@dataclass(frozen=True)
class Axes:
    """For m candidates. Z is those less `centre`, times `factor`, so that K = Z Z' has a mean diagonal of 1."""

    columns: Ints
    centre: Floats
    factor: Floats
    directions: np.ndarray
    """(r, m), in single precision: right singular vectors of Z, the leading ones first."""

    def leading(self, count: int) -> Self:
        """With only so many directions."""
        return replace(self, directions=self.directions[:count].copy())

    def tiles(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        """Some of the m at a time, and Z' for them on these rows."""
        for some in batches(np.arange(len(self.columns)), len(rows)):
            part = slice(some[0], some[-1] + 1)
            values = rows.candidates.take(self.columns[part])
            values -= self.centre[part, None]
            values *= self.factor[part, None]
            yield part, values


def principal_axes(setting: Setting, columns: Ints) -> tuple[Axes, KinshipSpectrum]:
    """Those of some candidates on the fitted rows, and the spectrum of their K."""
    design = setting.design
    n = len(design.rows)
    m = len(columns)
    require_memory(24 * n * m, f"a background of {m:,} candidates on {n:,} rows")
    centre = design.mean[columns] * setting.centred
    spread = np.hypot(design.sd[columns], design.mean[columns] - centre)
    axes = Axes(columns, centre, 1 / (spread * np.sqrt(m)), np.zeros((0, m), np.float32))
    z = np.empty((m, n), np.float32)
    for part, values in axes.tiles(design.rows):
        z[part] = values

    if m < n:
        spectrum, rotation = orthogonalise(z.T, np.ones(n))
        return replace(axes, directions=np.ascontiguousarray(rotation.T, np.float32)), spectrum
    spectrum = decompose((z.T @ z).astype(np.float64), np.ones(n), n)
    directions = (spectrum.loadings / spectrum.values).astype(np.float32).T @ z.T
    return replace(axes, directions=directions), spectrum
