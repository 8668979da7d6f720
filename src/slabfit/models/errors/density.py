"""Error laws that are not normal: mixtures of normal or Student t components, each mirrored about zero."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.models.errors.variance import FLOOR
from slabfit.sampler.setting import Setting


@dataclass(frozen=True)
class ErrorDensity:
    """Draw d is the sum over c of weight[d, c] times a component at +location and one at -location, halved."""

    weight: Floats
    """(D, components); each row sums to 1."""
    location: Floats
    scale: Floats
    df: Floats | None
    """(D,): the components' degrees of freedom, or None if they are normal."""

    def log_pdf(self, x: Floats, draws: Ints) -> Floats:
        """The log density at `x`, which is broadcastable to (draws, points)."""
        total = np.full(np.broadcast_shapes(x.shape, (len(draws), 1)), -np.inf)
        for c in np.flatnonzero(self.weight[draws].any(axis=0)):
            used = np.flatnonzero(self.weight[draws, c])
            own = draws[used]
            at = np.broadcast_to(x, total.shape)[used]
            location = self.location[own, c, None]
            scale = self.scale[own, c, None]
            z = np.stack((at - location, at + location)) / scale
            parts = stats.norm.logpdf(z) if self.df is None else stats.t.logpdf(z, self.df[own, None])
            part = logsumexp(parts, axis=0) + np.log(self.weight[own, c, None] / (2 * scale))
            total[used] = np.logaddexp(total[used], part)
        return total

    def sample(self, draws: Ints, count: int, rng: np.random.Generator) -> Floats:
        """`count` errors from each of the draws, (draws, count)."""
        shape = (len(draws), count)
        running = np.cumsum(self.weight[draws], axis=1)
        chosen = np.array([np.searchsorted(row, row[-1] * rng.random(count)) for row in running])
        noise = rng.standard_normal(shape) if self.df is None else rng.standard_t(self.df[draws, None], shape)
        location = self.location[draws[:, None], chosen]
        scale = self.scale[draws[:, None], chosen]
        return location * rng.choice((-1.0, 1.0), shape) + scale * noise


@dataclass(frozen=True)
class OwnShape:
    """The fitted errors' own law, which need not be symmetric, as normal pieces of equal mass."""

    location: Floats
    scale: Floats
    rows: int
    """How many errors it rests on."""


def least_variance(setting: Setting) -> float:
    """A floor under any component's variance, in the sampler's units.

    A flexible density could put a spike on a value that many rows share, and the likelihood would have no
    bound. Where a share f of the rows repeat one value, no component is narrower than f times the response's
    spread, up to half of it: about 0.4 of the rounding interval for a rounded normal response.
    """
    y = setting.design.rows.y[:, 0]
    tied = (np.unique(y, return_counts=True)[1].max() - 1) / len(y)
    return max(min(tied, 0.5) ** 2, FLOOR) * float(setting.spread[0]) ** 2
