"""How far the statistics stray from what the panel's correlations R allow, estimated before sampling.

With sparse effects b and sparse outliers d, both in units of z, and M = (1 - shrinkage) R + shrinkage I,

    z ~ Normal(M b + d, V),    V = inflation (M + bulge R^(1/2) + noise I),    inflation = 1 - b'Rb / n + b'Rb / panel.

A stepwise search finds a mode of (b, d), and the four parameters maximise their posterior given its support. The two
take turns. Of the search's 2p columns, the first p are effects and the rest outliers.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.spectrum import Spectrum
from slabfit.data.read.stack import batches

USUAL_PANEL, PANELS = 500.0, (20.0, 1e7)
PANEL_SD, SMALL_PANEL_SD = 2.0, 0.5
"""The log of the panel's effective size is normal about that of its real size, or else of the usual one. Below the
smaller of the two it falls off faster, or among few variants a large inflation would pass for the weaker effects."""
MEAN_BULGE, MEAN_OWN = 0.1, 0.1
"""Of the exponential priors on the bulge and on each variant's own variance, which is shrinkage plus noise. The
shrinkage takes all of that unless a strong effect shows otherwise."""
LEAST_NOISE = 1e-3
"""It keeps the rounding of a table's numbers from making outliers."""
LIMITS = ((1e-7, 10.0), (1e-7, 1e4), (1e-4, 1.0))
"""Of the bulge, the own variance, and the shrinkage's share of that."""
LEAST_RESIDUAL = 0.05
"""The share of the trait's variance that a locus is taken to leave, at least."""
LEAST_SQUARE = 0.1
"""A variant whose squared correlations with all others are below this cannot be an outlier."""
EXCESS = 1e-3
"""Faults turn a statistic, weaken it, or put one where none belongs. One that is up to twice as strong as its
neighbours predict is what a causal variant looks like, so it is an outlier with odds that much lower."""
STRONG, BORNE_OUT, CLOSE_SQUARE, TURNED = 5.0, (0.6, 0.9), 0.8, 1.5
"""Among many variants, a panel's chance correlations seem to predict even one that has few real neighbours, and an
effect there would pass for outliers. So a strong statistic is borne out if its closest neighbour has a share of the
z-score that it implies, the second share if they are close. It can then only be too weak, or turned: d > 1.5 z."""
RULED_OUT = -1e9
"""A log odds that is finite, so that two of them have a difference."""
LEAST_SCALE = 5.0
"""In the search, b and d are normal with the largest |z| as their deviation, or with this."""
ROUNDS, MOST_MEMBERS = 12, 200


@dataclass(frozen=True)
class Mismatch:
    """The parameters of M and V. `panel` is an effective size."""

    panel: float
    shrinkage: float
    bulge: float
    noise: float
    inflation: float

    def mean(self, levels: Floats) -> Floats:
        """The eigenvalues of M, from those of R."""
        return (1 - self.shrinkage) * levels + self.shrinkage

    def variance(self, levels: Floats) -> Floats:
        """Those of V."""
        return self.inflation * (self.mean(levels) + self.bulge * np.sqrt(levels) + self.noise)


class Suspects(NamedTuple):
    """What the mode says of each variant as an outlier, (p,) each."""

    weight: Floats
    """Its prior odds, over those of an average variant's effect."""
    size: Floats
    """The estimate of d."""
    margin: Floats
    """The log odds of the mode with it against the best without it, by adding, dropping or swapping one column."""
    alone: Floats
    """The log odds of adding it to the mode, or of keeping it there."""


def outlier_scale(z: Floats) -> float:
    """The deviation of d where it is taken as normal."""
    return max(float(np.abs(z).max()), LEAST_SCALE)


def estimate_mismatch(
    spectrum: Spectrum, z: Floats, weights: Floats, n: float, panel: int | None
) -> tuple[Mismatch, Suspects]:
    """`weights` are the effects' prior weights, and `panel` is the most that the effective size can be."""
    search, signal = _Search(spectrum, z, weights), 0.0
    largest = PANELS[1] if panel is None else panel
    bounds = np.log([(min(PANELS[0], largest), largest), *LIMITS])
    free = np.log([centre := panel or USUAL_PANEL, MEAN_BULGE / 5, MEAN_OWN / 5, 1.0])
    for _ in range(ROUNDS):
        members, earlier = sorted(search.members), signal
        deviance = _Deviance(spectrum, z, np.array(members, np.int64), signal, n, centre)
        # Near zero the log scale is flat, and a parameter would stay there.
        start = np.clip(np.maximum(free, np.log([1, MEAN_BULGE / 50, MEAN_OWN / 50, 0.1])), *bounds.T)
        free = minimize(deviance, start, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-5, "ftol": 1e-8}).x
        signal = search.climb(deviance.mismatch(free))
        if sorted(search.members) == members and abs(signal - earlier) < 0.05 * signal + 1:
            break
    return deviance.mismatch(free), search.suspects()


class _Deviance:
    """Minus twice the log posterior of the logs of the parameters, with some columns' coefficients integrated out."""

    def __init__(self, spectrum: Spectrum, z: Floats, members: Ints, signal: float, n: float, centre: float) -> None:
        self._spectrum, self._signal, self._n, self._centre = spectrum, signal, n, math.log(centre)
        places = members % len(z)
        self._along = np.vstack((spectrum.vectors[places], z @ spectrum.vectors))
        whole = np.block([[np.equal.outer(places, places), z[places, None]], [z[places], z @ z]])
        self._across = (whole - self._along @ self._along.T) * bool(spectrum.counts[-1])
        self._is_effect = np.append(members < len(z), False)[:, None]
        self._ridge = np.diag(np.append(np.full(len(members), outlier_scale(z) ** -2), 1.0))

    def mismatch(self, free: Floats) -> Mismatch:
        panel, bulge, own, share = np.exp(free).tolist()
        shrinkage = share * own / (1 + own)
        inflation = max(1 - self._signal / self._n, LEAST_RESIDUAL) + self._signal / panel
        return Mismatch(panel, shrinkage, bulge, LEAST_NOISE + own - shrinkage, inflation)

    def _prior(self, free: Floats) -> float:
        small = min(free[0] - min(self._centre, math.log(USUAL_PANEL)), 0)
        panel = ((free[0] - self._centre) / PANEL_SD) ** 2 + (small / SMALL_PANEL_SD) ** 2
        return panel + 2 * (math.exp(free[1]) / MEAN_BULGE + math.exp(free[2]) / MEAN_OWN - free[3])

    def __call__(self, free: Floats) -> float:
        mismatch, levels = self.mismatch(free), self._spectrum.levels
        variance = mismatch.variance(levels)
        scales = np.where(self._is_effect, mismatch.mean(levels), 1.0) / np.sqrt(variance)
        white = self._along * scales[:, :-1]
        gram = white @ white.T + self._across * np.outer(scales[:, -1], scales[:, -1]) + self._ridge
        # The last pivot is what is left of z'V^-1 z, plus 1.
        pivots = np.linalg.cholesky(gram).diagonal() ** 2
        prior = self._prior(free)
        return float(self._spectrum.counts @ np.log(variance) + np.log(pivots[:-1]).sum() + pivots[-1] + prior)


class _Search:
    """Adds, drops and swaps columns while that raises the posterior."""

    def __init__(self, spectrum: Spectrum, z: Floats, weights: Floats) -> None:
        self._spectrum, self._z, self._precision = spectrum, z, outlier_scale(z) ** -2
        closest, r = _closest(spectrum)
        self._weights = np.where(r**2 > LEAST_SQUARE, r**4, 0.0)
        borne_out = z[closest] * r * z > np.where(r**2 < CLOSE_SQUARE, *BORNE_OUT) * (r * z) ** 2
        self._borne_out = np.append(np.zeros(len(z), bool), borne_out & (np.abs(z) > STRONG))
        with np.errstate(divide="ignore"):
            self._odds = np.log(np.append(weights / weights.sum(), self._weights / len(z)))
        self._statistic = np.append(np.zeros(len(z)), z)
        self.members: list[int] = []

    def climb(self, mismatch: Mismatch) -> float:
        """Go to a mode. Returns b'Rb there."""
        spectrum, p, members = self._spectrum, len(self._z), self.members
        mean, precision = mismatch.mean(spectrum.levels), 1 / mismatch.variance(spectrum.levels)
        kinds = (mean * mean * precision, mean * precision, precision)
        self._xy = np.concatenate([spectrum.times(f, self._z) for f in kinds[1:]])
        self._norms = np.concatenate([spectrum.diagonal(f) for f in kinds[::2]])
        rows: dict[int, Floats] = {}
        for _ in range(4 * MOST_MEMBERS):
            for j in set(members) - rows.keys():
                rows[j] = np.concatenate([spectrum.rows(f, np.array([j % p]))[0] for f in kinds[j // p :][:2]])
            self._judge(np.reshape([rows[j] for j in members], (len(members), 2 * p)))
            if members and (self._rival - self._own).max() > 1e-6:
                weakest = int(np.argmax(self._rival - self._own))
                members[weakest : weakest + 1] = [int(self._swaps[weakest].argmax())] * bool(self._rival[weakest] > 0)
            elif self._adds.max() > 0 and len(members) < MOST_MEMBERS:
                members.append(int(self._adds.argmax()))
            else:
                break
        effects = np.where(np.isin(np.arange(p), self._judged), self._estimates[:p], 0.0)
        return float(effects @ spectrum.times(spectrum.levels, effects))

    def _judge(self, rows: Floats) -> None:
        """The log odds of each column, given the members, and given all of them but one."""
        self._judged = members = np.array(self.members, np.int64)
        inverse = np.linalg.inv(rows[:, members] + self._precision * np.eye(len(members)))
        slopes, mean, variance = inverse @ rows, inverse @ self._xy[members], inverse.diagonal()
        score = self._xy - mean @ rows
        information = np.maximum(self._norms - np.einsum("ij,ij->j", slopes, rows), 0) + self._precision
        self._adds, self._estimates = self._log_odds(score, information, slice(None)), score / information
        scores, more = score + slopes * (mean / variance)[:, None], information + slopes**2 / variance[:, None]
        self._swaps = self._log_odds(scores, more, slice(None))
        self._adds[members], self._swaps[:, members], self._estimates[members] = -np.inf, -np.inf, mean
        self._own = self._log_odds(mean / variance, 1 / variance, members)
        self._rival = self._swaps.max(axis=1, initial=0.0)
        if len(members):
            swapped = np.flatnonzero((self._swaps - self._own[:, None]).max(axis=0) > self._adds)
            best = (self._swaps - self._own[:, None])[:, swapped].argmax(axis=0)
            self._estimates[swapped] = scores[best, swapped] / more[best, swapped]

    def _log_odds(self, score: Floats, information: Floats, columns: Ints | slice) -> Floats:
        factor = (score**2 / information - np.log(information / self._precision)) / 2
        return factor + self._odds[columns] + self._log_discount(score / information, columns)

    def _log_discount(self, size: Floats, columns: Ints | slice) -> Floats:
        """Of the prior odds of outliers of these sizes, for looking like an effect."""
        z = self._statistic[columns]
        discount = math.log(EXCESS) * (np.abs(size) < np.abs(z) / 2)
        discount[self._borne_out[columns] & (np.abs(size) < TURNED * np.abs(z))] = RULED_OUT
        return np.where(size * z > 0, discount, 0.0)

    def suspects(self) -> Suspects:
        """At the last mode."""
        p, alone = len(self._z), self._adds.copy()
        margin = np.maximum(alone, (self._swaps - self._own[:, None]).max(axis=0, initial=-np.inf))
        margin[self._judged], alone[self._judged] = self._own - self._rival, self._own
        size = self._estimates[p:]
        return Suspects(self._weights * np.exp(self._log_discount(size, slice(p, None))), size, margin[p:], alone[p:])


def _closest(spectrum: Spectrum) -> tuple[Ints, Floats]:
    """For each variant, the other that it is most correlated with, and that correlation."""
    root = (spectrum.vectors * np.sqrt(spectrum.values)).astype(np.float32)
    closest, r = np.zeros(len(root), np.int64), np.zeros(len(root))
    for some in batches(np.arange(len(root)), len(root)):
        block, rows = root[some] @ root.T, np.arange(len(some))
        block[rows, some] = 0
        closest[some] = np.abs(block).argmax(axis=1)
        r[some] = block[rows, closest[some]]
    return closest, r.clip(-1, 1)
