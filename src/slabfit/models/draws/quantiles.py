"""Quantiles of equal mixtures of normal distributions, many at once."""

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri

from slabfit.base.arrays import Floats, Ints
from slabfit.models.errors.density import ErrorDensity, OwnShape

TOLERANCE = 1e-4
"""Once the tail probability is this close, relatively, one more Newton step leaves an error of its square."""
MOST_STEPS = 100
PAIRS = 2000
LAW_ROWS = 20
_STRIDES = np.array([0.7548776662466927, 0.5698402909980532])
"""Multiples of these fill the unit square evenly: the inverse powers of the plastic number."""


def lower_quantile(centres: Floats, scales: Floats, tail: float) -> Floats:
    """For each row of `centres` and `scales`, (cells, components), the point with `tail` of the mass below.

    Each row's steps depend on that row alone. A row whose scales are all zero is a plain sample.
    """
    found = np.empty(len(centres))
    plain = ~scales.any(axis=1)
    if plain.any():
        found[plain] = np.quantile(centres[plain], tail, axis=1)
    if not plain.all():
        found[~plain] = _solve(centres[~plain], scales[~plain], tail)
    return found


def _solve(centres: Floats, scales: Floats, tail: float) -> Floats:
    """Newton's method, with bisection wherever a step would leave the bracket."""
    origin = centres.mean(axis=1)
    centres = centres - origin[:, None]
    unit = np.sqrt(np.mean(centres**2, axis=1) + scales.mean(axis=1) ** 2)
    own = centres + ndtri(tail) * scales
    low = own.min(axis=1)
    high = own.max(axis=1)
    inverse = 1 / np.maximum(scales, 1e-12 * unit[:, None])
    found = np.empty(len(origin))
    active = np.arange(len(origin))
    x = np.clip(ndtri(tail) * unit, low, high)
    for _ in range(MOST_STEPS):
        z = (x[:, None] - centres) * inverse
        excess = ndtr(z).mean(axis=1) - tail
        slope = np.einsum("ij,ij->i", np.exp(-0.5 * z * z), inverse) / (z.shape[1] * np.sqrt(2 * np.pi))
        low = np.where(excess < 0, x, low)
        high = np.where(excess < 0, high, x)
        step = x - excess / np.maximum(slope, 1e-30 / unit)
        inside = (low <= step) & (step <= high)
        close = np.abs(excess) <= TOLERANCE * tail
        found[active] = x = np.where(inside, step, np.where(close, x, (low + high) / 2))
        going = ~close & (high - low > 1e-10 * unit)
        if not going.any():
            break
        if not going.all():
            active, x, low, high, unit = (part[going] for part in (active, x, low, high, unit))
            centres = centres[going]
            inverse = inverse[going]
    return origin + found


def normal_pieces(law: ErrorDensity, draws: Ints, shape: OwnShape | None = None) -> tuple[Ints, Floats, Floats]:
    """Equally likely normals that stand for a law over `draws`: each one's place among them, location, scale.

    They come in mirrored pairs. Components, and the gamma weights behind a Student t, are stratified over the
    draws by a fixed sequence, so the same fit always gives the same pieces.

    With a `shape`, most pieces are its own. The law counts as `LAW_ROWS` further rows, as in a Dirichlet process.
    """
    place = np.arange(len(draws)).repeat(-(-PAIRS // len(draws)))
    own = draws[place]
    spots = (0.5 + np.arange(len(place))[:, None] * _STRIDES) % 1
    running = np.cumsum(law.weight[own], axis=1)
    component = np.sum(running < spots[:, :1] * running[:, -1:], axis=1)
    location = law.location[own, component]
    scale = law.scale[own, component]
    if law.df is not None:
        strata = (np.argsort(np.argsort(spots[:, 1])) + 0.5) / len(place)
        half = law.df[own] / 2
        scale = scale / np.sqrt(np.maximum(gammaincinv(half, strata) / half, 1e-100))
    place = np.tile(place, 2)
    location = np.concatenate((location, -location))
    scale = np.tile(scale, 2)
    if shape is not None:
        shuffled = np.random.default_rng(0).permutation(len(place))
        replaced = shuffled[: round(len(place) * shape.rows / (shape.rows + LAW_ROWS))]
        bins = np.arange(len(replaced)) * len(shape.location) // len(replaced)
        location[replaced] = shape.location[bins]
        scale[replaced] = shape.scale[bins]
    return place, location, scale
