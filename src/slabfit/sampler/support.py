"""One chain's coefficients in one regression, and the moves that update them."""

from dataclasses import dataclass, field

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.kernels.jumps import jump
from slabfit.kernels.support import sweep
from slabfit.sampler.flips import Flips
from slabfit.sampler.plan import Plan
from slabfit.sampler.protocols import State, Target, Trace
from slabfit.sampler.shared import sweep_shared
from slabfit.sampler.slab import Slab
from slabfit.sampler.tally import Tally


@dataclass
class Support:
    """The non-zero coefficients and the slab's rate. Its arrays are replaced, never changed in place."""

    slab: Slab
    rate: float
    index: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    theta: Floats = field(default_factory=lambda: np.zeros(0))
    seen: tuple[Ints, Floats] = field(default_factory=lambda: (np.zeros(0, np.int64), np.zeros(0)))
    """The last working set, and diag(X'QX) on it."""

    def place(self, target: Target, index: Ints, theta: Floats, rng: np.random.Generator) -> None:
        """Put the chain at these coefficients, with zeros among them left out."""
        trace = Trace(index, theta[None], np.array([self.rate]), np.array([target.variance]))
        self._accept(target, trace, rng)

    def flip(self, flips: Flips, state: State, rng: np.random.Generator) -> None:
        """Offer these flips, if the model has latent variables to sum out. A `move` must follow."""
        if (marginal := state.marginal(flips.index, rng)) is not None:
            among = self.index[:, None] == flips.index
            others = ~among.any(axis=1)
            theta = flips.move(marginal, self.slab, self.rate, self.theta @ among, int(others.sum()), rng)
            self.index = np.append(self.index[others], flips.index[theta != 0])
            self.theta = np.append(self.theta[others], theta[theta != 0])

    def move(self, target: Target, plan: Plan, tally: Tally, rng: np.random.Generator) -> Trace:
        """Draw a working set and take some iterations on it."""
        slab = self.slab
        visitors = plan.visitors(rng)
        members = self.index % slab.columns if slab.width > 1 else self.index
        units = np.unique(np.concatenate((plan.core, visitors, members)))
        index = slab.coefficients(units)
        theta = np.zeros((len(units), slab.width))
        theta[np.searchsorted(units, members), self.index // len(slab.weights)] = self.theta
        theta = theta.ravel()

        gram = target.gram(index)
        tilt = slab.weights[units] / plan.chance[units]
        log_ratio = slab.log_ratio(len(units))
        scales = np.array([self.rate, target.variance])
        pip, thetas = np.empty((plan.iterations, len(units))), np.empty((plan.iterations, len(index)))
        scale_draws = np.empty((plan.iterations, 2))
        if slab.width > 1:
            sweep_shared(gram, slab, tilt, plan, theta, scales, pip, thetas, scale_draws, rng)
        else:
            orders, teams = (
                self._orders(units, plan, rng),
                np.searchsorted(units, plan.teams) - (plan.teams < 0),
            )
            stride = 1 if len(teams) else plan.iterations
            for part in (slice(start, start + stride) for start in range(0, plan.iterations, stride)):
                if len(teams):
                    jump(gram.xx, gram.xy, tilt, log_ratio, teams, theta, scales, rng)
                sweep(
                    gram.xx, gram.xy, gram.yy, tilt, log_ratio, orders, plan.blocks, plan.stay, plan.steps,
                    slab.rate_prior, target.variance_prior, theta, scales, pip[part], thetas[part],
                    scale_draws[part], rng,
                )  # fmt: skip
        tally.add(units, pip, thetas[:, :: slab.width] != 0, visitors)
        self.seen = (index, gram.xx.diagonal() / scales[1])
        kept = slice(-plan.kept, None)
        trace = Trace(index, thetas[kept], scale_draws[kept, 0], scale_draws[kept, 1])
        self._accept(target, trace, rng)
        return trace

    def _accept(self, target: Target, trace: Trace, rng: np.random.Generator) -> None:
        inside = trace.theta[-1].nonzero()[0]
        self.index, self.theta, self.rate = (
            trace.index[inside],
            trace.theta[-1, inside],
            float(trace.rate[-1]),
        )
        target.accept(trace, rng)

    def _orders(self, units: Ints, plan: Plan, rng: np.random.Generator) -> Ints:
        """Orderings to cut blocks from: neighbours together, a column's responses together, and any at all."""
        natural = np.arange(len(units))
        if plan.blocks == 1:
            return natural[None]
        by_column = np.argsort(units % self.slab.columns, kind="stable")
        return np.stack((natural, by_column, rng.permutation(len(units))))

    def log_prior(self) -> float:
        """Roughly the log prior mass of this support and of the coefficients that the data allow on it."""
        units = self.slab.units(self.index)
        seen, information = self.seen
        volume = -0.5 * np.log((information[np.isin(seen, self.index)] + self.rate**2) / (2 * np.pi))
        slab = len(self.index) * np.log(self.rate / 2) - self.rate * np.abs(self.theta).sum()
        size = self.slab.log_ratio(len(units))[: len(units)].sum() + np.log(self.slab.weights[units]).sum()
        return float(size + slab + volume.sum())
