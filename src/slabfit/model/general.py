"""Any terms under any errors: the Gram matrix is rebuilt whenever eta moves."""

import copy
import math
from collections import deque
from collections.abc import Sequence
from functools import reduce

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.errors.protocols import Noise, Precision
from slabfit.model.columns import Columns
from slabfit.model.setting import Piece
from slabfit.model.slices import Coordinates, Elliptical
from slabfit.model.system import Effects, System
from slabfit.sampler.protocols import Gram, Marginal, Record, Target, Trace
from slabfit.terms.protocols import Term

FARTHEST = 100.0
"""No free parameter goes beyond this: each is a log, a logit or a standardised slope."""
HISTORY = 2000


def key(piece: int, name: str) -> str:
    """Where a record keeps something of the piece with this number: terms first, then noises."""
    return f"{piece}/{name}"


class GeneralState:
    """One chain's pieces and their free parameters. It is the target of the user's regression."""

    variance = 1.0
    variance_prior = np.zeros(4)

    def __init__(
        self, columns: Columns, y: Floats, effects: Effects, terms: Sequence[Term], noises: Sequence[Noise]
    ) -> None:
        self._columns, self._y, self._effects, self._unexplained = columns, y, effects, y
        self._adopt(terms, noises)
        self.free = np.concatenate([piece.start for piece in self._pieces])
        ends = np.cumsum([len(piece.start) for piece in self._pieces]).tolist()
        self._parts = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
        self.mover: Coordinates | Elliptical = Coordinates()
        self.history: deque[Floats] = deque(maxlen=HISTORY)
        self._taken: tuple[Ints, Floats] | None = None
        self._errors = y
        self.refresh()

    def _adopt(self, terms: Sequence[Term], noises: Sequence[Noise]) -> None:
        self._terms, self._noises = (
            [copy.copy(term) for term in terms],
            [copy.copy(noise) for noise in noises],
        )
        self._pieces: list[Piece] = [*self._terms, *self._noises]
        self.targets: Sequence[Target] = [
            self,
            *(target for term in self._terms for target in term.targets(self)),
        ]

    def copy(self) -> "GeneralState":
        twin = copy.copy(self)
        twin._adopt(self._terms, self._noises)
        twin.history = self.history.copy()
        twin.refresh()
        return twin

    @property
    def ready(self) -> bool:
        """Whether every piece has had the warm-up that it needs."""
        return all(piece.ready for piece in self._pieces)

    def free_of(self, piece: Piece) -> Floats:
        """One piece's free parameters."""
        return self.free[self._parts[self._pieces.index(piece)]]

    def refresh(self) -> None:
        """Rebuild the regression, after a piece has changed."""
        self._build(self.free)

    def _build(self, free: Floats) -> None:
        priors = [term.evaluate(free[part]) for term, part in zip(self._terms, self._parts, strict=False)]
        noises = [
            noise.evaluate(free[part]) for noise, part in zip(self._noises, self._parts[len(priors) :], strict=True)
        ]
        self._factors = [precision for _, precision in noises]
        self._log_prior = sum(prior.log_density for prior in priors) + sum(density for density, _ in noises)
        self._offset = sum(prior.offset for prior in priors)
        self._system = System(
            self._effects, reduce(Precision.then, self._factors), [prior.precision for prior in priors]
        )

    def system(self) -> System:
        """The regression at the current eta."""
        return self._system

    def residual(self) -> Floats:
        """The responses less the candidates and all offsets, (R, n)."""
        return self._unexplained - (self._offset + self._system.noise.offset)

    def _log_density(self) -> float:
        return self._log_prior + self._system.log_likelihood(self.residual())

    def height(self) -> float:
        return self._log_density() if all(piece.comparable for piece in self._pieces) else -math.inf

    def _log_density_at(self, free: Floats) -> float:
        if np.abs(free).max() > FARTHEST:
            return -math.inf
        # Far out in the tails a factorisation may overflow. That point is then simply not on the slice.
        with np.errstate(all="ignore"):
            self._build(free)
            height = self._log_density()
        return height if math.isfinite(height) else -math.inf

    def advance(self, rng: np.random.Generator) -> Record:
        """Move the free parameters with the effects integrated out, draw the effects, then update the noise."""
        height = self._log_density()
        if len(self.free):
            self.free = self.mover.move(self._log_density_at, self.free, height, rng)
            self.history.append(self.free)
        effects = self._system.draw_effects(rng)
        if any(type(noise).update is not Noise.update for noise in self._noises):
            errors = self._unexplained - self._offset - self._effects.fitted(effects)
            for noise, factor in zip(self._noises, self._factors, strict=True):
                noise.update(errors, rng)
                self._errors = errors
                errors = errors * factor.scale
            self.refresh()
        record = {}
        for number, (piece, part) in enumerate(zip(self._pieces, self._parts, strict=True)):
            record |= {key(number, name): value for name, value in (piece.record() | {"free": self.free[part]}).items()}
        for number, (term, drawn) in enumerate(zip(self._terms, effects, strict=True)):
            if term.keeps_effects:
                record[key(number, "effects")] = drawn.astype(np.float32) if drawn.ndim == 3 else drawn
        return {name: value[None] for name, value in record.items()}

    def marginal(self, index: Ints, rng: np.random.Generator) -> Marginal | None:
        summed = self._noises[-1].summed_out(rng)
        if summed is None:
            return None
        errors, columns = self._errors[0], self._columns.take(index) * self._columns.root

        def settle(change: Floats) -> None:
            summed.settle(errors - change @ columns)
            self.refresh()

        return Marginal(lambda change: summed.log_likelihood(errors - change @ columns), settle)

    def _take(self, index: Ints) -> Floats:
        if self._taken is None or self._taken[0] is not index:
            self._taken = (index, self._columns.take(index % max(self._columns.shape[1], 1)))
        return self._taken[1]

    def gram(self, index: Ints) -> Gram:
        y = self._y - (self._offset + self._system.noise.offset)
        cross = self._system.cross(self._take(index), index // max(self._columns.shape[1], 1), y)
        return Gram(cross[:-1, :-1].copy(), cross[:-1, -1].copy(), float(cross[-1, -1]))

    def gradient(self) -> Floats:
        return self._system.gradient(self.residual())

    def information(self) -> Floats:
        return self._columns.each_chunk(self._system.information, len(self._y))

    def accept(self, trace: Trace, rng: np.random.Generator) -> None:
        inside = trace.theta[-1].nonzero()[0]
        theta = np.zeros((len(self._y), len(inside)))
        theta[trace.index[inside] // max(self._columns.shape[1], 1), np.arange(len(inside))] = trace.theta[-1, inside]
        self._unexplained = self._y - theta @ self._take(trace.index)[inside]
        self._taken = None
