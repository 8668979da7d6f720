"""Metropolis moves of a team, or one of its members, with the slab's rate integrated out.

Two nearly equal columns that matter together have huge coefficients of opposite sign. The rate and the variance
adapt to whichever mode the chain is in, and given them it never reaches the other. Here the entrants' coefficients
u are proposed about their best fit, the members make room by theta_S -= A u, where A regresses the entrants on
them, and a variance that the sampler learns keeps its ratio to the residuals' sum of squares. Both maps keep volume.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel, lean_kernel
from slabfit.jit.kernels.elimination import back_substitute, eliminate
from slabfit.jit.kernels.products import add_to, dot
from slabfit.jit.structs import compiled
from slabfit.sampler import constants
from slabfit.sampler.moves.scales import Scales, residual_squares
from slabfit.sampler.selection.support import Part

GRID = 32
"""A proposal is centred on the best of so many points between zero and the entrants' least squares."""


@lean_kernel
def _log_slab(theta: Floats, rate_prior: Floats, rate: float) -> float:
    """The log density of the non-zero coefficients, with the rate integrated out unless it is fixed."""
    size = 0
    total = 0.0
    for value in theta:
        size += value != 0
        total += abs(value)
    if rate_prior[0] == 0:
        return size * math.log(rate / 2) - rate * total
    shape = rate_prior[0] + size
    return math.lgamma(shape) - shape * math.log(rate_prior[1] + total) - size * math.log(2)


@lean_kernel
def _log_likelihood(squares: float, variance: float, prior: Floats) -> float:
    """With the prior density of the log variance, if that is learned."""
    if prior[3] == 0:
        return -squares / (2 * variance)
    if variance < prior[3]:
        return -math.inf
    return prior[0] * math.log(variance) - prior[1] * variance - (prior[2] + squares / 2) / variance


@lean_kernel
def _follow(variance: float, before: float, after: float, prior: Floats) -> float:
    """The variance once the sum of squares has gone from `before` to `after`."""
    least = 2 * prior[2] + prior[3]
    return variance * (after + least) / (before + least) if prior[3] > 0 else variance


@kernel
def _directions(gram: Floats, members: Ints, movers: Ints) -> tuple[Floats, Floats]:
    """How all coefficients change with each mover's, (t, m), and the upper Cholesky factor of the curvature."""
    s = len(members)
    t = len(movers)
    table = np.empty((s + t, s + t))
    ridge = np.empty(s + t)
    for j in range(s + t):
        row = members[j] if j < s else movers[j - s]
        ridge[j] = 1e-9 * abs(gram[row, row])
        for k in range(s + t):
            table[j, k] = gram[row, members[k] if k < s else movers[k - s]]
    eliminate(table, ridge)
    directions = np.zeros((t, len(gram)))
    share = np.empty(s)
    for k in range(t):
        for j in range(s):
            share[j] = table[j, s + k]
        back_substitute(table, share)
        for j in range(s):
            directions[k, members[j]] = -share[j]
        directions[k, movers[k]] = 1.0
    return directions, table[s:, s:].copy()


@kernel
def _along(theta: Floats, directions: Floats, u: Floats, factor: float) -> Floats:
    moved = theta.copy()
    for k in range(len(u)):
        for i in range(len(theta)):
            moved[i] += factor * u[k] * directions[k, i]
    return moved


@kernel
def _moving(start: Floats, end: Floats) -> tuple[Floats, Floats]:
    """Where they are not both zero: `start`, and the step to `end`."""
    first = np.empty(len(start))
    step = np.empty(len(start))
    count = 0
    for k in range(len(start)):
        first[count] = start[k]
        step[count] = end[k] - start[k]
        count += start[k] != 0 or end[k] != 0
    return first[:count], step[:count]


@kernel
def _best_fit(gram: Floats, xy: Floats, base: Floats, directions: Floats, root: Floats) -> Floats:
    """The entrants' least squares, times `root`."""
    pull = xy.copy()
    white = np.empty(len(root))
    for k in range(len(base)):
        if base[k] != 0:
            for i in range(len(base)):
                pull[i] -= base[k] * gram[k, i]
    for k in range(len(root)):
        white[k] = dot(directions[k], pull, len(pull))
        for j in range(k):
            white[k] -= root[j, k] * white[j]
        white[k] /= root[k, k]
    return white


@kernel
def _roles(team: Ints, width: int, most: int, theta: Floats, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The coefficients of the whole team or of one of its units, and those of the members that make room for them."""
    size = 0
    while size < len(team) and team[size] >= 0:
        size += 1
    pick = int(rng.random() * 2 * size)
    role = np.zeros(len(theta), np.int64)
    for j in range(size):
        for k in range(team[j] * width, (team[j] + 1) * width):
            role[k] = 2 if pick == j or pick >= size else 1
    others = 0
    for k in range(len(theta)):
        others += theta[k] != 0 and role[k] < 2
    movers = np.empty(len(theta), np.int64)
    members = np.empty(len(theta), np.int64)
    t = 0
    s = 0
    for k in range(len(theta)):
        if role[k] == 2:
            movers[t] = k
            t += 1
        elif theta[k] != 0 and (others <= most or role[k] == 1):
            members[s] = k
            s += 1
    return movers[:t], members[:s]


class Leaps(Scales):
    """Offers to add units that are all out, or to drop units that are all in. Then draws the rate.

    The part's units must be equally wide. With many other members, only those of the team make room.
    """

    name = "team in or out, with the rate summed out"
    attempts: int
    most: int

    def __init__(self, part: Part) -> None:
        self.part = part
        self.attempts = constants.LEAPS
        self.most = constants.MOST_INTEGRATED

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        part = self.part
        gram = part.xx
        xy = part.xy
        yy = part.yy
        teams = part.teams
        theta = part.theta
        tilt = part.tilt
        log_ratio = part.log_ratio
        rate = part.support.rate
        rate_prior = part.rate_prior
        variance_prior = part.variance_prior
        width = len(theta) // len(tilt)
        for _ in range(self.attempts):
            movers, members = _roles(teams[int(rng.random() * len(teams))], width, self.most, theta, rng)
            t = len(movers)
            inside = 0
            size = 0
            u = np.empty(t)
            for k in range(t):
                u[k] = theta[movers[k]]
                inside = inside + (theta[movers[k]] != 0)
            if 0 < inside < t:
                continue
            for value in theta:
                size += value != 0
            directions, root = _directions(gram, members, movers)
            base = _along(theta, directions, u, -1.0)
            squares = residual_squares(gram, xy, yy, theta)
            base_squares = residual_squares(gram, xy, yy, base)
            base_variance = _follow(part.variance, squares, base_squares, variance_prior)

            # The proposal depends on the base alone, so that both directions agree on it.
            white = _best_fit(gram, xy, base, directions, root)
            explained = dot(white, white, t)
            fit = white.copy()
            back_substitute(root, fit)
            spread = _follow(base_variance, base_squares, max(base_squares - explained, 0.0), variance_prior)
            share = 1.0
            highest = -math.inf
            start, step = _moving(base, _along(base, directions, fit, 1.0))
            for point in range(1, GRID + 1):
                add_to(start, 1 / GRID, step)
                height = _log_slab(start, rate_prior, rate)
                height -= (1 - point / GRID) ** 2 * explained / (2 * spread)
                if height > highest:
                    share = point / GRID
                    highest = height
            if not inside:
                for k in range(t):
                    u[k] = share * white[k] + math.sqrt(spread) * rng.standard_normal()
                back_substitute(root, u)

            full = theta.copy() if inside else _along(base, directions, u, 1.0)
            full_squares = squares if inside else residual_squares(gram, xy, yy, full)
            full_variance = (
                part.variance if inside else _follow(base_variance, base_squares, full_squares, variance_prior)
            )
            gain = _log_likelihood(full_squares, full_variance, variance_prior) + _log_slab(full, rate_prior, rate)
            gain -= _log_likelihood(base_squares, base_variance, variance_prior) + _log_slab(base, rate_prior, rate)
            for k in range(t):
                gap = dot(root[k, k:], u[k:], t - k) - share * white[k]
                gain += (gap * gap / spread + math.log(2 * math.pi * spread)) / 2 - math.log(root[k, k])
                if k % width == 0:
                    gain += log_ratio[(size - inside + k) // width] + math.log(tilt[movers[k] // width])
            taken = math.log(1 - rng.random()) < (-gain if inside else gain)
            self.note(taken)
            if taken:
                for k in range(len(theta)):
                    theta[k] = base[k] if inside else full[k]
                part.variance = base_variance if inside else full_variance
        self.draw_rate(rng)
