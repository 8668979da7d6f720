"""Down-up steps for teams: candidates that matter only together, so that none would enter alone.

The down half takes out one of the teams that are wholly in, or none. The up half draws coefficients for every
other team that is now wholly out, from their normal conditional under a wide normal slab, and picks one team, or
none, by its importance weight. That is a Gibbs step on the space that includes those draws.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.jit.compiler import kernel
from slabfit.jit.kernels.elimination import back_substitute, eliminate
from slabfit.jit.kernels.special import draw_slab_precision
from slabfit.jit.structs import compiled
from slabfit.sampler import constants
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.selection.support import Part

PROPOSAL_SD = 5.0
"""The normal stand-in for the slab has this standard deviation, in units of 1 / rate."""


@kernel
def _inside(teams: Ints, theta: Floats) -> Ints:
    """The numbers of the teams that are wholly in."""
    found = np.empty(len(teams), np.int64)
    count = 0
    for team in range(len(teams)):
        place = 0
        while place < teams.shape[1] and (teams[team, place] < 0 or theta[teams[team, place]] != 0):
            place += 1
        if place == teams.shape[1]:
            found[count] = team
            count += 1
    return found[:count]


@kernel
def _given_base(
    gram: Floats,
    xy: Floats,
    teams: Ints,
    most: int,
    theta: Floats,
    rate: float,
    variance: float,
    rng: np.random.Generator,
) -> tuple[Floats, Ints, Ints, int]:
    """The products of the members, the teams' other candidates and y, with the members eliminated.

    Also returns the candidate in each row, each candidate's row, and the number eliminated.
    """
    rows = np.empty(len(theta), np.int64)
    row_of = np.full(len(theta), -1)
    count = 0
    for k in range(len(theta)):
        if theta[k] != 0:
            rows[count] = k
            count += 1
    integrated = count = count if count <= most else 0
    precisions = np.empty(integrated)
    for j in range(integrated):
        precisions[j] = draw_slab_precision(theta[rows[j]], rate, rng)
    for k in teams.ravel():
        if k >= 0 and theta[k] == 0 and row_of[k] < 0:
            rows[count] = k
            row_of[k] = count
            count += 1
    table = np.zeros((count + 1, count + 1))
    for j in range(count):
        pull = xy[rows[j]]
        for k in range(0 if integrated else len(theta)):
            pull -= gram[rows[j], k] * theta[k]
        for k in range(count):
            table[j, k] = gram[rows[j], rows[k]] / variance
        table[j, j] *= 1 + 1e-13
        table[j, count] = table[count, j] = pull / variance
    eliminate(table, precisions)
    return table, rows, row_of, integrated


@kernel
def _log_weight(table: Floats, rows: Ints, rate: float, values: Floats, fresh: bool, rng: np.random.Generator) -> float:
    """The likelihood and slab of `values` in these rows over their proposal's density. Draws them if `fresh`."""
    size = len(rows)
    cross = np.zeros((size + 1, size + 1))
    for j in range(size):
        cross[size, j] = cross[j, size] = table[rows[j], -1]
        for k in range(size):
            cross[j, k] = table[rows[j], rows[k]]
    log_det = eliminate(cross, np.full(size, (rate / PROPOSAL_SD) ** 2))
    if fresh:
        for j in range(size):
            values[j] = cross[j, size] + rng.standard_normal()
        back_substitute(cross, values)
    weight = (size * math.log(math.pi * rate * rate / 2) - log_det - cross[size, size]) / 2
    for j in range(size):
        weight += (rate * values[j] / PROPOSAL_SD) ** 2 / 2 - rate * abs(values[j])
    return weight


class Jumps(Move):
    """Some steps among a part's teams. The other members are integrated out, to make room, unless they are many."""

    name = "down-up step of teams"
    part: Part
    steps: int
    most: int

    def __init__(self, part: Part) -> None:
        self.part = part
        self.steps = constants.JUMPS
        self.most = constants.MOST_INTEGRATED

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        part = self.part
        teams = part.teams
        theta = part.theta
        tilt = part.tilt
        log_ratio = part.log_ratio
        rate = part.support.rate
        values = np.empty(teams.shape)
        rows = np.empty(teams.shape[1], np.int64)
        for _ in range(self.steps):
            inside = _inside(teams, theta)
            pick = int(rng.random() * (len(inside) + 1))
            leaver = inside[pick] if pick < len(inside) else -1
            for j, k in enumerate(teams[leaver]):
                if leaver >= 0 and k >= 0:
                    values[leaver, j] = theta[k]
                    theta[k] = 0.0
            table, members, row_of, integrated = _given_base(
                part.xx, part.xy, teams, self.most, theta, rate, part.variance, rng
            )
            base = 0
            for value in theta:
                base += value != 0

            # The largest log weight plus a Gumbel variable is a draw in proportion to the weights.
            chosen = -1
            chosen_size = 0
            best = -math.log((len(_inside(teams, theta)) + 1) * -math.log(1 - rng.random()))
            for team in range(len(teams)):
                size = 0
                free = True
                while size < teams.shape[1] and teams[team, size] >= 0:
                    rows[size] = row_of[teams[team, size]]
                    free &= rows[size] >= 0
                    size += 1
                if free:
                    weight = _log_weight(table, rows[:size], rate, values[team, :size], team != leaver, rng)
                    for j in range(size):
                        weight += log_ratio[base + j] + math.log(tilt[teams[team, j]])
                        theta[teams[team, j]] = 1.0
                    weight -= math.log((len(_inside(teams, theta)) + 1) * -math.log(1 - rng.random()))
                    for j in range(size):
                        theta[teams[team, j]] = 0.0
                    if weight > best:
                        chosen = team
                        chosen_size = size
                        best = weight

            self.note(chosen != leaver)
            drawn = np.empty(integrated)
            for j in range(integrated):
                drawn[j] = table[j, -1] + rng.standard_normal()
            for place in range(chosen_size):
                k = teams[chosen, place]
                theta[k] = values[chosen, place]
                for j in range(integrated):
                    drawn[j] -= table[j, row_of[k]] * theta[k]
            back_substitute(table, drawn)
            for j in range(integrated):
                theta[members[j]] = drawn[j]
