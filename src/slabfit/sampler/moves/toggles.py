"""Metropolis moves of whole teams, with the responses' covariance integrated out.

A team can explain much of several responses. The covariance adapts to that, and then holds the team in, or out.
Without it, the likelihood is det(A)^(-df / 2), where A is the prior's scale plus the residuals' scatter matrix.
"""

import math

import numpy as np

from slabfit.base.arrays import Floats, Ints, Matrix
from slabfit.jit.compiler import kernel
from slabfit.jit.kernels.elimination import back_substitute, eliminate
from slabfit.jit.kernels.products import plain_products
from slabfit.jit.kernels.wishart import invert_covariance
from slabfit.jit.structs import compiled
from slabfit.sampler import constants
from slabfit.sampler.moves.schedule import Collapsed
from slabfit.sampler.moves.tuning import Plan
from slabfit.sampler.regression.rows import RowSource
from slabfit.sampler.selection.support import Part

REFITS = 3
"""Rounds of generalised least squares, each under the covariance that the last one left, that centre a proposal."""


@kernel
def _scatter(products: Floats, responses: int, column: Ints, response: Ints, values: Floats) -> Floats:
    """A, for these coefficients of the columns and responses given."""
    first = len(products) - responses
    scatter = products[first:, first:].copy()
    for j in range(len(values)):
        for r in range(responses):
            share = values[j] * products[column[j], first + r]
            scatter[response[j], r] -= share
            scatter[r, response[j]] -= share
        for k in range(len(values)):
            scatter[response[j], response[k]] += values[j] * values[k] * products[column[j], column[k]]
    return scatter


@kernel
def _log_weight(
    products: Floats, responses: int, df: float, rate: float, column: Ints, response: Ints, values: Floats,
    fresh: bool, rng: np.random.Generator,
) -> float:  # fmt: skip
    """The likelihood and slab of `values` over the density of a normal fitted to them. Draws them if `fresh`."""
    size = len(values)
    first = len(products) - responses
    table = np.zeros((size + 1, size + 1))
    centre = np.zeros(size)
    ridge = np.empty(size)
    log_det = 0.0
    for refit in range(REFITS):
        precision = invert_covariance(_scatter(products, responses, column, response, centre))
        for j in range(size):
            pull = 0.0
            for r in range(responses):
                pull += precision[response[j], r] * products[column[j], first + r]
            table[j, size] = table[size, j] = df * pull
            for k in range(size):
                table[j, k] = df * precision[response[j], response[k]] * products[column[j], column[k]]
            # The normal that pulls towards zero as hard as the slab does at the last fit.
            ridge[j] = rate / math.sqrt(centre[j] ** 2 + 1 / (table[j, j] + rate * rate)) if refit else rate * rate / 25
        log_det = eliminate(table, ridge)
        for j in range(size):
            centre[j] = table[j, size]
        back_substitute(table, centre)
    if fresh:
        for j in range(size):
            values[j] = table[j, size] + rng.standard_normal()
        back_substitute(table, values)
    weight = (size * math.log(math.pi * rate * rate / 2) - log_det) / 2
    for j in range(size):
        normal = -table[j, size]
        for k in range(j, size):
            normal += table[j, k] * values[k]
        weight += normal * normal / 2 - rate * abs(values[j])
    scatter = _scatter(products, responses, column, response, values)
    log_det = eliminate(scatter, np.zeros(responses))
    for r in range(responses):
        if not scatter[r, r] > 1e-49:  # Rounding has swamped a pivot.
            return -math.inf
    return weight - df / 2 * log_det


class Toggles(Collapsed):
    """The base of such a move. Its `step` must `toggle`, and then draw the covariance again."""

    name = "team in or out, with the covariance summed out"
    only_teams = True
    attempts: int
    y: Matrix
    """(R, n): the errors plus the part's fit, as `multiply` last saw them."""
    products: Matrix
    """Those of the part's distinct columns and then of `y`, with the prior's scale added to the latter's."""

    def __init__(self, source: RowSource, part: Part, plan: Plan) -> None:
        size = plan.guess[np.unique(plan.teams[plan.teams >= 0])].sum() if plan.part else plan.size
        most = constants.TOGGLE_WORK / (source.support.slab.responses**3 + size**3 / 3)
        super().__init__(source, part, plan)
        self.attempts = math.ceil(min(len(plan.teams), most))

    @compiled
    def multiply(self, errors: Matrix, scale: Matrix) -> None:
        """Fill `y` and `products`, from complete errors and the prior's scale."""
        self.source.scale_columns()
        columns = self.source.scaled
        self.y = errors.copy()
        responses = len(errors)
        self.source.add_fit(columns, self.part.theta, 1.0, self.y)
        self.products = plain_products(np.concatenate((columns, self.y)))
        for r in range(responses):
            for s in range(responses):
                self.products[len(columns) + r, len(columns) + s] += scale[r, s]

    @compiled
    def toggle(self, df: float, rng: np.random.Generator) -> None:
        """Offer to add a team that is wholly out, or drop one that is wholly in, with all coefficients drawn afresh."""
        part = self.part
        products = self.products
        responses = len(self.y)
        theta = part.theta
        teams = part.teams
        tilt = part.tilt
        log_ratio = part.log_ratio
        rate = part.support.rate
        source = self.source.place_of
        response = self.source.response
        height = -math.inf
        wanted = np.empty(len(theta), np.bool_)
        members = np.empty(len(theta), np.int64)
        column = np.empty_like(members)
        own = np.empty_like(members)
        values = np.empty(len(theta))
        for attempt in range(self.attempts + 1):
            for k in range(len(theta)):
                wanted[k] = theta[k] != 0
            # The first round only weighs the current state.
            team = teams[int(rng.random() * len(teams))]
            whole = True
            for k in team:
                if attempt > 0 and k >= 0:
                    wanted[k] = not wanted[k]
                    whole &= wanted[k] == wanted[team[0]]
            if not whole:
                continue
            size = 0
            weight = 0.0
            for k in range(len(theta)):
                if wanted[k]:
                    members[size] = k
                    column[size] = source[k]
                    own[size] = response[k]
                    values[size] = theta[k]
                    weight += log_ratio[size] + math.log(tilt[k])
                    size += 1
            weight += _log_weight(
                products, responses, df, rate, column[:size], own[:size], values[:size], attempt > 0, rng
            )
            taken = attempt == 0 or math.log(1 - rng.random()) < weight - height < math.inf
            if attempt > 0:
                self.note(taken)
            if taken:
                height = weight
                for k in range(len(theta)):
                    theta[k] = 0.0
                for j in range(size):
                    theta[members[j]] = values[j]
