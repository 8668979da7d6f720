"""The posterior of a support's neighbours, with the members' coefficients integrated out given their slab variances.

With active set S, Gram matrix G and slab variances tau, it keeps

    C = (G_SS + diag(1 / tau))^-1,  A = C G_S.,  mu = C X_S'Qy,  b = X'Qy - G_.S mu,  d = diag(G - G_.S A).
"""

import math

import numpy as np

from slabfit.base.arrays import Indices, Matrix, Vector
from slabfit.jit.kernels.special import draw_coefficient, draw_slab_precision
from slabfit.jit.structs import Struct, lean, virtual
from slabfit.sampler.selection.laplace import bayes_factors
from slabfit.sampler.selection.support import Part

ROUNDING = 1e-14
"""The share of G_kk below which d_k is rounding error."""
B, D, LEAST, TILT, OPEN, WEIGHT, PIP, WORK = range(8)
ROWS = WORK + 5
"""The rows of `vectors`. By coefficient: b; d; d's floor against rounding. By unit: the prior tilt; the same with
members set to zero; the weights of the last base; inclusion estimates. Then five rows of scratch."""


class Conditional(Struct):
    """For units of one coefficient. Another kind of unit overrides `begin`, `weigh`, `leave` and `enter`."""

    part: Part
    block: Indices
    """Its first `width` entries are the places in the part of the coefficients that move."""
    width: int
    units: int
    members: Indices
    """Its first `size` entries are S, as places in the block."""
    size: int
    chosen: Indices
    """Its first `count` entries are the units that are in."""
    count: int
    a: Matrix
    c: Matrix
    mu: Vector
    vectors: Matrix
    rate: float
    stay: float
    """The weight of the base that drops nobody; each other base has weight 1."""
    outside: int
    """The part's units that are in, but not in the block."""
    own: float
    """The weight of the last base itself."""

    def __init__(self, part: Part, stay: float) -> None:
        self.part = part
        self.stay = stay

    @virtual
    def reserve(self, width: int) -> None:
        """Make room for so many coefficients."""
        room = (width + width // 4) // 8 * 8 + 8
        self.a, self.c, self.vectors, self.mu = (np.empty(shape) for shape in [(room, room)] * 2 + [(ROWS, room), room])
        self.block, self.members = np.empty((2, room), np.int64)
        self.chosen = self.members

    @lean
    def clear(self) -> None:
        """Start from the empty set, given the coefficients outside the block. Its own go to the row WEIGHT."""
        part = self.part
        vectors = self.vectors
        block = self.block
        width = self.width
        gram = part.xx
        theta = part.theta
        scale = 1 / part.variance
        b = self.vectors[B]
        self.size = 0
        self.count = 0
        self.outside = 0
        self.rate = part.support.rate
        for i in range(width):
            k = block[i]
            b[i] = scale * part.xy[k]
            vectors[D, i] = scale * gram[k, k]
            vectors[WEIGHT, i] = theta[k]
            theta[k] = 0.0
            vectors[LEAST, i] = max(ROUNDING * vectors[D, i], 1e-100)
        for k in range(len(theta)):
            if theta[k] != 0:
                self.outside += 1
                for i in range(width):
                    b[i] -= scale * theta[k] * gram[k, block[i]]

    @lean
    def absorb(self, k: int, precision: float) -> None:
        """Add coefficient k of the block to S, by rank one."""
        vectors = self.vectors
        a = self.a
        c = self.c
        mu = self.mu
        members = self.members
        block = self.block
        size = self.size
        width = self.width
        scale = 1 / self.part.variance
        row = self.part.xx[block[k]]
        b = vectors[B]
        d = vectors[D]
        r = vectors[WORK]
        new = a[size]
        for i in range(width):
            r[i] = scale * row[np.uint64(block[i])]
        for j in range(size):
            g = scale * row[block[members[j]]]
            old = a[j]
            for i in range(width):
                r[i] -= g * old[i]
        inverse = 1 / (max(d[k], vectors[LEAST, k]) + precision)
        mean = b[k] * inverse
        for i in range(width):
            new[i] = r[i] * inverse
            b[i] -= r[i] * mean
            d[i] -= r[i] * new[i]
        for j in range(size):
            c[size, j] = c[j, size] = -a[j, k] * inverse
        for j in range(size):
            share = a[j, k]
            old = a[j]
            mu[j] -= share * mean
            for i in range(size):
                c[j, i] -= share * c[size, i]
            for i in range(width):
                old[i] -= share * new[i]
        c[size, size] = inverse
        mu[size] = mean
        members[size] = k
        self.size = size + 1

    @lean
    def release(self, drop: int) -> None:
        """Remove number `drop` of S, by rank one. The last takes its number."""
        a = self.a
        c = self.c
        mu = self.mu
        size = self.size
        width = self.width
        b = self.vectors[B]
        d = self.vectors[D]
        gone = a[drop]
        inverse = 1 / c[drop, drop]
        mean = mu[drop]
        last = size - 1
        for i in range(width):
            b[i] += gone[i] * mean * inverse
            d[i] += gone[i] * gone[i] * inverse
        for j in range(size):
            if j != drop:
                share = c[j, drop] * inverse
                row = a[j]
                mu[j] -= share * mean
                for i in range(size):
                    c[j, i] -= share * c[drop, i]
                for i in range(width):
                    row[i] -= share * gone[i]
        for i in range(width):
            gone[i] = a[last, i]
        for j in range(last):
            c[drop, j] = c[j, drop] = c[last, j]
        c[drop, drop] = c[last, last]
        mu[drop] = mu[last]
        self.members[drop] = self.members[last]
        self.size = last

    @lean
    def begin(self, rng: np.random.Generator) -> None:
        """Stand at the part's coefficients, with slab variances drawn given them."""
        self.clear()
        vectors = self.vectors
        self.units = self.width
        for i in range(self.width):
            vectors[TILT, i] = vectors[OPEN, i] = self.part.tilt[self.block[i]]
            if vectors[WEIGHT, i] != 0:
                self.absorb(i, draw_slab_precision(vectors[WEIGHT, i], self.rate, rng))
                vectors[OPEN, i] = 0.0
                self.count = self.size

    @lean
    def weigh(self, drop: int) -> float:
        """Weigh the supports open to the base that leaves out number `drop` of `chosen`, or nobody if it is negative.

        Fills the row WEIGHT and `own`, and returns that row's sum.
        """
        vectors = self.vectors
        width = self.width
        mean_step = 0.0
        variance_step = 0.0
        removed = vectors[LEAST]
        b = vectors[WORK, :width]
        d = vectors[WORK + 1]
        tilt = vectors[OPEN]
        if drop >= 0:
            removed = self.a[drop]
            variance_step = 1 / self.c[drop, drop]
            leaver = self.members[drop]
            mean_step = self.mu[drop] * variance_step
            tilt[leaver] = vectors[TILT, leaver]
        for k in range(width):
            b[k] = vectors[B, k] + removed[k] * mean_step
        for k in range(width):
            d[k] = max(vectors[D, k] + removed[k] * removed[k] * variance_step, vectors[LEAST, k])
        total, shift = bayes_factors(b, d, self.rate, tilt, vectors[WEIGHT])
        if drop >= 0:
            vectors[OPEN, self.members[drop]] = 0.0
        self.own = self.base_weight(self.count - (drop >= 0), shift)
        return total

    @lean
    def base_weight(self, base: int, shift: float) -> float:
        """That of a base of this size, where its additions have their tilted Bayes factors times exp(-shift)."""
        stay = self.stay
        odds = self.part.log_ratio[self.outside + base]
        return stay * (stay + base + 1) / (stay + base) * math.exp(min(-odds - shift, 600.0))

    @lean
    def leave(self, drop: int) -> None:
        """Take out number `drop` of `chosen`."""
        self.vectors[OPEN, self.members[drop]] = self.vectors[TILT, self.members[drop]]
        self.release(drop)
        self.count -= 1

    @lean
    def enter(self, k: int, rng: np.random.Generator) -> None:
        """Put in unit k."""
        self.absorb(k, self.draw_precision(k, rng))
        self.vectors[OPEN, k] = 0.0
        self.count = self.size

    @lean
    def draw_precision(self, k: int, rng: np.random.Generator) -> float:
        """1 / tau for a coefficient that enters under the Laplace slab."""
        value = draw_coefficient(self.vectors[B, k], max(self.vectors[D, k], self.vectors[LEAST, k]), self.rate, rng)
        return draw_slab_precision(value, self.rate, rng)

    @lean
    def estimate(self) -> None:
        """Fill the row PIP with an unbiased estimate of each inclusion probability, from all the bases.

        It is the sum over bases B of h(B | S) / h(B | B + k) * P(B + k | B), where a step takes B = S with
        probability h = stay / (stay + |S|) and each S less one member with 1 / (stay + |S|).
        """
        pip = self.vectors[PIP, : self.units]
        weight = self.vectors[WEIGHT]
        stay = self.stay
        count = self.count
        for k in range(len(pip)):
            pip[k] = 0.0
        for drop in range(-1, count):
            total = self.weigh(drop)
            share = (1.0 if drop >= 0 else stay * (stay + count + 1) / (stay + count)) / (total + self.own)
            for k in range(len(pip)):
                pip[k] += share * weight[k]

    @lean
    def finish(self, rng: np.random.Generator) -> None:
        """Draw the part's coefficients from Normal(mu, C), one at a time. This uses up C."""
        c = self.c
        mu = self.mu
        size = self.size
        for j in range(size):
            variance = max(c[j, j], 1e-300)
            step = rng.standard_normal() / math.sqrt(variance)
            self.part.theta[self.block[self.members[j]]] = mu[j] + step * variance
            for i in range(j + 1, size):
                mu[i] += step * c[j, i]
                share = c[j, i] / variance
                row = c[i, i:size]
                given = c[j, i:size]
                for k in range(len(row)):
                    row[k] -= share * given[k]
