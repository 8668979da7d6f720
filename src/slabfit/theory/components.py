"""The normal distributions that the limiting mixtures are made of, one to a support."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs
from scipy.sparse import csr_array
from scipy.special import ndtr

from slabfit.base.arrays import Floats, Ints
from slabfit.theory.regression import Regression

Support = tuple[int, ...]
"""The numbers of the coefficients that are not zero, in increasing order."""

UNION = 160
"""Supports share one Gram matrix until together they hold about this many columns."""


class Component(NamedTuple):
    """Least squares on one support: with G = X'QX = `root @ root.T`, the normal of covariance G^-1."""

    mean: Floats
    root: Floats
    inverse_root: Floats
    log_peak: float
    """The log density at the mean."""
    log_evidence: float
    """The log of the integral of exp(theta'X'Qy - theta'G theta / 2)."""

    def log_pdf(self, theta: Floats) -> float:
        """The log density at one point."""
        white = (theta - self.mean) @ self.root
        return self.log_peak - float(white @ white) / 2

    def draw(self, rng: np.random.Generator) -> Floats:
        """One point."""
        return self.mean + rng.standard_normal(len(self.mean)) @ self.inverse_root


def supports_of(points: csr_array) -> list[Support]:
    """Each row's support."""
    indices = points.indices.tolist()
    ends = points.indptr.tolist()
    return [tuple(indices[start:stop]) for start, stop in pairwise(ends)]


def batches(supports: Iterable[Support]) -> Iterator[tuple[list[Support], Ints]]:
    """Consecutive supports, and the sorted union of each batch."""
    batch = []
    union = set()
    for support in supports:
        if batch and len(union.union(support)) > UNION + 2 * len(support):
            yield batch, np.array(sorted(union), np.int64)
            batch = []
            union = set()
        batch.append(support)
        union.update(support)
    yield batch, np.array(sorted(union), np.int64)


def components(regression: Regression, supports: Iterable[Support]) -> dict[Support, Component]:
    """The component of each support whose columns are linearly independent."""
    # Called directly, because the checks in the usual wrappers cost more than such small factorisations.
    cholesky, invert = get_lapack_funcs(("potrf", "trtri"), dtype=float)
    found = {}
    for batch, union in batches(dict.fromkeys(supports)):
        gram, products = regression.gram(union)
        floor = regression.floor[union]
        for support in batch:
            if not support:
                found[support] = Component(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0)), 0.0, 0.0)
                continue
            at = union.searchsorted(support)
            root, failed = cholesky(gram[at[:, None], at], lower=True)
            if failed or (root.diagonal() ** 2 <= floor[at]).any():
                continue
            inverse = invert(root, lower=True)[0]
            white = inverse @ products[at]
            log_peak = float(np.log(root.diagonal()).sum()) - len(at) * math.log(2 * math.pi) / 2
            found[support] = Component(white @ inverse, root, inverse, log_peak, white @ white / 2 - log_peak)
    return found


def marginals(weights: dict[Support, float], parts: dict[Support, Component], size: int) -> dict[str, Floats]:
    """Each coefficient's mean, standard deviation and 95% interval under a mixture, (size,) each."""
    kept = [support for support, weight in weights.items() if weight > 1e-14]
    used, owner = np.unique(np.concatenate([np.array(support, np.int64) for support in kept]), return_inverse=True)
    weight = np.repeat([weights[support] for support in kept], [len(support) for support in kept])
    centre = np.concatenate([parts[support].mean for support in kept])
    sd = np.sqrt(np.concatenate([np.sum(parts[support].inverse_root ** 2, axis=0) for support in kept]))

    def total(values: Floats) -> Floats:
        return np.bincount(owner, weight * values, len(used)).astype(float)

    mean = total(centre)
    at_zero = np.maximum(1 - total(np.ones(len(sd))), 0.0)

    def quantile(share: float, sign: float) -> Floats:
        """Of `sign` times the coefficient, by bisection, with the point mass at zero in its place."""
        below = total(ndtr(-sign * centre / sd))
        target = np.where(share <= below, share, share - at_zero)
        high = np.zeros(len(used))
        np.maximum.at(high, owner, np.abs(centre) + 10 * sd)
        low = -high
        for _ in range(48):
            middle = (low + high) / 2
            short = total(ndtr((middle[owner] - sign * centre) / sd)) < target
            low = np.where(short, middle, low)
            high = np.where(short, high, middle)
        return np.where((below < share) & (share <= below + at_zero), 0.0, sign * high)

    variance = total(sd**2 + (centre - mean[owner]) ** 2) + at_zero * mean**2
    table = np.zeros((4, size))
    table[:, used] = mean, np.sqrt(variance), quantile(0.025, 1.0), quantile(0.025, -1.0)
    return dict(zip(("mean", "sd", "lower", "upper"), table, strict=True))
