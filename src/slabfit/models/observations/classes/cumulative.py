"""The cumulative logit: P(y <= k) = expit(cut[k] - eta).

Between the cut points `below` and `above` it, a level has the probability

    expit(above - eta) expit(eta - below) (1 - exp(below - above)).

So a row is two logistic observations, each with its own Pólya-Gamma weight, times a factor that is free of eta.
"""

import math

import numpy as np
from scipy.special import expit, log_expit, logit

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.jit.compiler import finite_kernel
from slabfit.jit.kernels.special import exp_negative, log_positive
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.confounding.working import Working, kish_size
from slabfit.models.observations.link.law import Law
from slabfit.models.observations.link.polya_gamma import draw_polya_gamma
from slabfit.sampler import constants
from slabfit.sampler.surrogate.likelihood import LEAST_WEIGHT, Likelihood, on_rows

MEAN_GAP = 4.0
"""Of the exponential prior on the distance between neighbouring cut points."""
OUTERMOST = 1e6
"""Stands for the infinite cut points at either end."""
MOST_STEPS, SETTLED = 50, 1e-6
"""Of Newton's method for the cut points."""


def marginal_cuts(totals: Floats) -> Floats:
    """(K - 1,): those that give each level about its share of the rows."""
    padded = totals + 0.5
    return logit(np.cumsum(padded)[:-1] / padded.sum())


def centring_weights(totals: Floats) -> Floats:
    """(K - 1,): about each cut point's share of the information, so that their mean is nearly free of their gaps."""
    cuts = marginal_cuts(totals)
    weights = expit(cuts) * expit(-cuts) * (totals[:-1] + totals[1:] + 1)
    return weights / weights.sum()


@finite_kernel
def _densities(eta: Floats, cuts: Floats, codes: Floats, counts: Floats, out: Floats) -> None:
    for i in range(len(eta)):
        code = np.int32(codes[i])
        over = eta[i] - cuts[np.uint64(code)]
        under = cuts[np.uint64(code + 1)] - eta[i]
        softplus = log_positive((1 + exp_negative(-abs(over))) * (1 + exp_negative(-abs(under))))
        out[i] = counts[i] * (min(over, 0.0) + min(under, 0.0) - softplus)


@finite_kernel
def _derivatives(eta: Floats, cuts: Floats, codes: Floats, counts: Floats, slope: Floats, curvature: Floats) -> None:
    for i in range(len(eta)):
        code = np.int32(codes[i])
        over = eta[i] - cuts[np.uint64(code)]
        under = cuts[np.uint64(code + 1)] - eta[i]
        low = exp_negative(-abs(over))
        high = exp_negative(-abs(under))
        low_share = 1 / (1 + low)
        high_share = 1 / (1 + high)
        up = low * low_share if over > 0 else low_share
        down = high * high_share if under > 0 else high_share
        slope[i] = counts[i] * (up - down)
        curvature[i] = counts[i] * (low * low_share * low_share + high * high_share * high_share)


class CumulativeLikelihood(Likelihood):
    """Its free parameters are the logarithms of the gaps. The intercept stands for where the cut points lie."""

    drifts = True
    codes: Shared[Vector]
    """(n,): each row's level, from 0."""
    counts: Shared[Vector]
    """(n,): how many identical rows each stands for."""
    totals: Shared[Vector]
    """(K,)."""
    _centring: Shared[Vector]
    _cuts: Vector
    """(K + 1,), with both ends."""

    def __init__(self, known: Floats, codes: Ints, counts: Floats, levels: int) -> None:
        super().__init__(known)
        self.counts = counts
        self._cuts = np.linspace(-OUTERMOST, OUTERMOST, levels + 1)
        self.observe(codes)
        self.free = np.log(np.diff(marginal_cuts(self.totals)))
        self._centring = centring_weights(self.totals)
        self.has_row_latents = counts.mean() <= constants.MOST_TRIALS

    def observe(self, codes: Ints) -> None:
        """Take these levels as the data."""
        self.codes = 1.0 * codes
        self.totals = 1.0 * np.bincount(codes, self.counts, len(self._cuts) - 1)

    @lean
    def _place_cuts(self) -> None:
        cuts = self._cuts
        cuts[1] = 0.0
        centre = 0.0
        for k, log_gap in enumerate(self.free):
            cuts[k + 2] = cuts[k + 1] + math.exp(log_gap)
            centre += self._centring[k + 1] * cuts[k + 2]
        for k in range(1, len(cuts) - 1):
            cuts[k] -= centre

    @compiled
    def densities(self, eta: Vector, rows: Indices, out: Vector) -> None:
        self._place_cuts()
        _densities(eta, self._cuts, on_rows(self.codes, rows), on_rows(self.counts, rows), out)

    @compiled
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        self._place_cuts()
        _derivatives(eta, self._cuts, on_rows(self.codes, rows), on_rows(self.counts, rows), slope, curvature)

    @lean
    def log_prior(self) -> float:
        total = 0.0
        for k, log_gap in enumerate(self.free):
            gap = math.exp(log_gap)
            total += log_gap - gap / MEAN_GAP + self.totals[k + 1] * math.log(-math.expm1(-gap))
        return total

    @lean
    def stretch(self, log_factor: float) -> float:
        before = self.log_prior()
        for k in range(len(self.free)):
            self.free[k] += log_factor
        return self.log_prior() - before

    @lean
    def draw_row_latents(
        self, eta: Vector, rows: Indices, weights: Vector, responses: Vector, rng: np.random.Generator
    ) -> None:
        self._place_cuts()
        cuts = self._cuts
        for k in range(len(rows)):
            i = rows[k]
            code = int(self.codes[i])
            count = self.counts[i]
            weights[k] = 0.0
            pull = 0.0
            for side in range(max(code, 1), min(code + 2, len(cuts) - 1)):
                weight = draw_polya_gamma(count, eta[i] - cuts[side], rng)
                weights[k] += weight
                pull += weight * cuts[side] + (count / 2 if side == code else -count / 2)
            responses[k] = pull / weights[k]

    def rough_information(self) -> Floats:
        return self.counts

    def cut_points(self, free: Floats) -> Floats:
        """(D, K - 1), from the draws of `free`."""
        cuts = np.pad(np.exp(free).cumsum(axis=1), ((0, 0), (1, 0)))
        return cuts - (cuts @ self._centring)[:, None]


class CumulativeLaw(Law):
    """`observed` has each row's level, from 0, and `cuts` is (D, K - 1)."""

    def __init__(self, codes: Ints, cuts: Floats) -> None:
        self.observed = 1.0 * codes
        self._codes = codes
        self.cuts = cuts
        ends = np.pad(cuts, ((0, 0), (1, 1)), constant_values=((0, 0), (-OUTERMOST, OUTERMOST)))
        self._below = ends[:, codes]
        self._above = ends[:, codes + 1]

    def expected(self, eta: Floats) -> Floats:
        return expit(eta[:, None] - self.cuts[:, :, None]).sum(axis=1)

    def log_mass(self, eta: Floats) -> Floats:
        width = np.log(np.maximum(-np.expm1(self._below - self._above), 1e-300))
        return log_expit(self._above - eta) + log_expit(eta - self._below) + width

    def tails(self, eta: Floats) -> tuple[Floats, Floats]:
        return expit(self._below - eta), expit(eta - self._above)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        less, more = self.tails(eta)
        return less - more, less * (1 - less) + more * (1 - more)

    def _by_cut(self, below: Floats, above: Floats) -> Floats:
        """(K - 1, n): two values of each row, (n,), at the cut points on either side of it."""
        table = np.zeros((self.cuts.shape[1] + 2, len(below)))
        table[self._codes, np.arange(len(below))] = below
        table[self._codes + 1, np.arange(len(below))] = above
        return table[1:-1]

    def cut_slopes(self, eta: Floats) -> Floats:
        """(K - 1, n): those of `log_mass` in the cut points, averaged over the draws."""
        less, more = self.tails(eta)
        narrowness = self._narrowness()
        return self._by_cut(-np.mean(less + narrowness, axis=0), np.mean(more + narrowness, axis=0))

    def _narrowness(self) -> Floats:
        """1 / expm1(gap), which is zero for the first level and the last."""
        gaps = self._above - self._below
        return np.exp(-gaps) / -np.expm1(-gaps)

    def cut_information(self, eta: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Minus the second derivatives in the cut points: with each other, and with each row's `eta`, (K - 1, n)."""
        below, above = (counts * np.mean(tail * (1 - tail), axis=0) for tail in self.tails(eta))
        cross = -self._by_cut(below, above)
        narrowness = self._narrowness()
        root = np.sqrt(counts * np.mean(narrowness * (1 + narrowness), axis=0))
        gaps = self._by_cut(-root, root)
        # The floor is for a cut point between levels that have no row.
        return gaps @ gaps.T + np.diag(np.maximum(-cross.sum(axis=1), LEAST_WEIGHT)), cross

    def working_regression(self, eta: Floats, counts: Floats) -> Working:
        """From the mean derivatives over the draws, with the gaps integrated out."""
        slope, curvature = (part.mean(axis=0) for part in self.derivatives(eta))
        weights = counts * curvature
        information, cross = self.cut_information(eta, counts)
        # One cut point stays where it is, since the intercept moves them all.
        moving = np.arange(len(cross)) != information.diagonal().argmax()
        cross = cross[moving]
        response = np.linalg.solve(information[np.ix_(moving, moving)], cross)

        def times(vectors: Floats) -> Floats:
            return vectors * weights - vectors @ cross.T @ response

        pull = counts * slope + times(eta.mean(axis=0)[None])[0]
        return Working(times, weights, pull, kish_size(curvature, counts))


def at_its_maximum(codes: Ints, counts: Floats, eta: Floats) -> CumulativeLaw:
    """The law whose cut points suit this predictor, (n,), best. Levels without rows are left out."""
    codes = np.unique(codes, return_inverse=True)[1]
    law = CumulativeLaw(codes, marginal_cuts(1.0 * np.bincount(codes, counts))[None] + np.average(eta, weights=counts))
    for _ in range(MOST_STEPS):
        information = law.cut_information(eta[None], counts)[0]
        step = np.linalg.lstsq(information, law.cut_slopes(eta[None]) @ counts)[0]
        # No gap falls below half of what it is, and no cut point goes far.
        shrinkage = np.max(-np.diff(step) / np.diff(law.cuts[0]), initial=0.0)
        law = CumulativeLaw(codes, law.cuts + step / max(2 * shrinkage, np.abs(step).max() / 2, 1.0))
        if np.abs(step).max() < SETTLED:
            break
    return law
