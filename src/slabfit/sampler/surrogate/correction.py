"""The Metropolis step that makes Gaussian moves exact, and inclusion estimates that allow for it.

Let w = exp(excess) at the state from which a proposal starts, and let `in` say whether a unit is in there. The
proposal's own estimate e has the mean of `in` under the Gaussian regression. So under the posterior (e - in) / w has
mean zero, and in + c (e - in) / w is unbiased for any c. It is nearly as precise as e where w is steady. If log w has
the mean mu and the variance v, c / w has the mean 1 at c = exp(mu - v / 2), and is closest to 1 at exp(mu - 3 v / 2).
The count is autocorrelated and w hardly is, so c lies between those. It falls back on the plain count as v grows.

The terms that cancel may lie in states of so small a w that the chain never visits them. So the flow of proposals into
such states is counted too, as is the plain share, and `engine.tally` uses both to judge the estimate.
"""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats, Indices, Matrix, Vector
from slabfit.jit.structs import Shared, Struct, compiled, lean
from slabfit.sampler import constants
from slabfit.sampler.engine.loop import EitherWay, Move
from slabfit.sampler.engine.tally import DEPARTURES, ESTIMATE, INSIDE, LOST, PLAIN
from slabfit.sampler.selection.source import Source
from slabfit.sampler.selection.support import Part
from slabfit.sampler.surrogate.frames import Frame
from slabfit.sampler.surrogate.likelihood import Likelihood
from slabfit.sampler.surrogate.rows import WorkingRows
from slabfit.sampler.surrogate.witness import Witness

LARGEST_WEIGHT = 12.0
"""Of c / w. States with a larger one are visited too seldom to be relied on."""
MOST_REFUSALS = 10
"""After so many in a row, warm-up takes any proposal that is not much worse."""
LEAST_STARTS = 8
"""The proposals from which mu and v are first estimated. The plain count serves until then."""


class Judge(Move):
    """Accepts or refuses what the Gaussian regression proposes. Its step is to draw that regression's rows afresh."""

    name = "any proposal from the surrogate"
    rows: WorkingRows
    frame: Frame
    witness: Witness
    excess: float
    """At the chain's predictor, less that at the anchor, which takes out most of what depends on the rows' draw."""
    proposed: float
    """Likewise at the last proposal."""
    padded_acceptance: float
    """The sum, over the proposals counted, of their chance if the padded rows alone decided."""
    _padded_excess: float
    _trial: Vector
    _log_likelihood: float
    _at_anchor: float
    _warming: bool
    _refusals: int
    """In a row."""
    _version: int = -1
    _climb: float

    def __init__(self, rows: WorkingRows, frame: Frame, witness: Witness, warming: bool) -> None:
        self.rows = rows
        self.frame = frame
        self.witness = witness
        self._trial = np.empty(len(rows.anchor))
        self._warming = warming
        usual_change = math.sqrt(len(frame.model.effects) + constants.ONE_BLOCK)
        self._climb = constants.CLIMB * usual_change

    @lean
    def step(self, rng: np.random.Generator) -> None:
        rows = self.rows
        likelihood = rows.likelihood
        first = self._version < 0
        rows.renew(rng)
        if first or len(rows.hard) or rows.drifts or self.frame.shares_rows:
            self.frame.observe(rows)
        if rows.varies() or len(likelihood.free):
            self._at_anchor = rows.excess(rows.anchor)
        if self._version != likelihood.version or rows.varies():
            self.excess = rows.excess(likelihood.eta) - self._at_anchor
            self._log_likelihood = rows.log_likelihood
            self._padded_excess = rows.padded_excess
            self._version = likelihood.version

    @lean
    def decide(self, index: Indices, change: Vector, rng: np.random.Generator) -> bool:
        """Complete a proposal with the effects, and say if it is taken. See `Frame.predict` for the arguments."""
        rows = self.rows
        eta = rows.likelihood.eta
        trial = self._trial
        self.frame.draw_effects(rng)
        self.frame.predict(eta, index, change, trial)
        self.proposed = rows.excess(trial) - self._at_anchor
        taken = self.accepts(self.proposed - self.excess, rng)
        if not rows.boosted:
            self.note(taken)
            gain = rows.padded_excess - self._padded_excess
            self.padded_acceptance += math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        self.witness.see(eta, trial, rng)
        if self._warming:
            # A chain that is far from the posterior must not be held there by the surrogate's thin tails.
            least_gain = -self._climb if self._refusals >= MOST_REFUSALS else self._climb
            taken = taken or rows.log_likelihood - self._log_likelihood > least_gain
        self._refusals = 0 if taken else self._refusals + 1
        if not taken:
            self.frame.restore()
            return False
        for i in range(len(eta)):
            eta[i] = trial[i]
        rows.likelihood.changed()
        self._version = rows.likelihood.version
        self.excess = self.proposed
        self._log_likelihood = rows.log_likelihood
        self._padded_excess = rows.padded_excess
        return True

    @lean
    def accepts(self, log_ratio: float, rng: np.random.Generator) -> bool:
        return log_ratio > -rng.standard_exponential()


class CorrectedParameters(Move):
    """Some moves of the free parameters, each reversible with the effects integrated out, or none; then the effects."""

    name = "effects from the surrogate"
    _judge: Judge
    _proposal: Move
    _index: Indices
    _change: Vector

    def __init__(self, judge: Judge, moves: Sequence[Move]) -> None:
        self._judge = judge
        self._proposal = EitherWay(moves)

    @lean
    def step(self, rng: np.random.Generator) -> None:
        self._judge.frame.remember()
        self._proposal.step(rng)
        self.note(self._judge.decide(self._index, self._change, rng))


class Weighing(Struct):
    """The running mean and variance of the excess, which give c, about a trend in the likelihood's parameters."""

    _likelihood: Likelihood
    _count: int
    _mean: float
    _squares: float
    _moments: Matrix
    """(parameters, 3): each one's mean, its sum of squares, and its sum of products with the excess."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._moments = np.zeros((len(likelihood.free), 3))

    @lean
    def weight(self, excess: float) -> float:
        """c / w."""
        if self._count < LEAST_STARTS * (1 + len(self._moments)):
            return 0.0
        expected = self._mean
        squares = self._squares
        for j in range(len(self._moments)):
            mean, own_squares, products = self._moments[j]
            slope = products / (own_squares + 1e-100) * self._count / (self._count + LEAST_STARTS)
            expected += slope * (self._likelihood.free[j] - mean)
            squares -= slope * products
        variance = max(squares / self._count, 0.0)
        return math.exp(min(expected - variance - excess, 100.0))

    @lean
    def add(self, excess: float) -> None:
        self._count += 1
        gap = excess - self._mean
        self._mean += gap / self._count
        self._squares += gap * (excess - self._mean)
        for j in range(len(self._moments)):
            own = self._moments[j]
            value = self._likelihood.free[j]
            own_gap = value - own[0]
            own[0] += own_gap / self._count
            own[1] += own_gap * (value - own[0])
            own[2] += own_gap * (excess - self._mean)


class CorrectedSupport(Move):
    """So many proposals for a part's coefficients, each from some reversible moves in turn. It leaves its estimates."""

    name = "candidates from the surrogate"
    _judge: Judge
    _source: Source
    _part: Part
    _proposal: Move
    _between: Move
    _times: int
    _weighing: Weighing
    _counted: Shared[Vector]
    _before: Vector

    def __init__(
        self,
        judge: Judge,
        source: Source,
        part: Part,
        moves: Sequence[Move],
        between: Move,
        times: int,
        counted: Floats,
    ) -> None:
        """`between` leaves the predictor as it is, so needs no correction. `counted` is as in a `FlipPlan`."""
        self._counted = counted
        self._judge = judge
        self._source = source
        self._part = part
        self._proposal = EitherWay(moves)
        self._between = between
        self._times = times
        self._weighing = Weighing(judge.rows.likelihood)

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        part = self._part
        judge = self._judge
        theta = part.theta
        self._before = before = np.empty(len(theta))
        change = np.empty(len(theta))
        sums = np.zeros(part.estimates.shape)
        for _ in range(self._times):
            self._between.step(rng)
            rate = part.support.rate
            excess = judge.excess
            for k in range(len(theta)):
                before[k] = theta[k]
            judge.frame.remember()
            part.estimates = np.zeros(sums.shape)
            part.iterations = 0
            self._proposal.step(rng)
            for k in range(len(theta)):
                change[k] = theta[k] - before[k]
            self._source.accept(part)
            taken = judge.decide(part.index, change, rng)
            self.note(taken)
            if part.iterations:
                self.estimate(excess, sums)
            if not taken:
                for k in range(len(theta)):
                    theta[k] = before[k]
                part.support.rate = rate
                self._source.accept(part)
        part.estimates = sums
        part.iterations = self._times

    @lean
    def estimate(self, excess: float, sums: Matrix) -> None:
        """Add to `sums` the estimates of the last proposal, which started at this excess."""
        part = self._part
        own = part.estimates
        weight = 1.0
        lost = False
        if not self._judge.rows.exact:
            weight = min(self._weighing.weight(excess), LARGEST_WEIGHT)
            lost = not self._weighing.weight(self._judge.proposed) < LARGEST_WEIGHT
            self._weighing.add(excess)
        share = weight / part.iterations
        for k in range(len(part.units)):
            inside = 1.0 if self._before[part.starts[k]] != 0 else 0.0
            sums[ESTIMATE, k] += (1 - weight) * inside + share * own[ESTIMATE, k]
            sums[INSIDE, k] += (1 - weight) * inside + share * own[INSIDE, k]
            sums[DEPARTURES, k] += own[DEPARTURES, k] / part.iterations
            sums[PLAIN, k] += inside * self._counted[part.units[k]]
            if lost:
                sums[LOST, k] += weight * ((part.theta[part.starts[k]] != 0) - inside)
