"""A mixed model for some rows, as one chain holds it: its pieces, their free parameters, and the effects."""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.sampler.engine.history import Recorded, Stream
from slabfit.sampler.regression.parameters import FARTHEST, Parameters
from slabfit.sampler.regression.system import System

STALE, FACTORISED, SOLVED = range(3)


class Piece(Recorded):
    """A mean term or a factor of the errors. Each chain has a copy."""

    start: Floats = np.zeros(0)
    """Its free parameters, unconstrained, at their starting values. They move with all effects integrated out."""
    notes: tuple[str, ...] = ()
    """Sentences for the summary."""
    precision: Vector
    """The prior precisions of its effects, if it has any."""
    entries: Shared[Indices]
    """The system's prior has `precision[which]` there."""
    which: Shared[Indices]

    @lean
    def evaluate(self, free: Vector, system: System) -> float:
        """Set `precision` and do its part to the system, at these free parameters.

        Returns their log prior density plus half the log determinant of its precision, up to a constant.
        """
        return 0.0

    @property
    def ready(self) -> bool:
        """Whether the piece has had the warm-up that it needs."""
        return True

    @property
    def comparable(self) -> bool:
        """Whether likelihoods given two chains' states of this piece say which chain is in the better place."""
        return True


class MixedModel(Parameters):
    """A draw keeps the free parameters, and then the effects whose numbers are `kept_effects`."""

    pieces: list[Piece]
    system: System
    unexplained: Matrix
    """(R, n): the responses less the fit of all candidates."""
    effects: Vector
    """As last drawn. They are stale once a move has integrated them out."""
    outer_scale: Vector
    """The system's scale and offset before the last piece's turn."""
    outer_offset: Vector
    errors: Matrix
    """(R, n), as `find_errors` left them."""
    ends: Shared[Indices]
    """Where each piece's free parameters begin, and then their number."""
    kept_effects: Shared[Indices]
    fresh: int
    _log_prior: float
    _start: Shared[Vector]

    def __init__(self, y: Floats, pieces: Sequence[Piece], system: System, effects: int, kept_effects: Ints) -> None:
        self.pieces = list(pieces)
        self.system = system
        self.unexplained = y.copy()
        self.errors = y.copy()
        self.free = np.concatenate([piece.start for piece in pieces])
        self.effects = np.zeros(effects)
        self.ends = np.cumsum([0, *(len(piece.start) for piece in pieces)])
        self.kept_effects = kept_effects
        self._start = self.free.copy()
        self.outer_scale = np.ones(y.shape[1])
        self.outer_offset = np.zeros(y.shape[1])

    @lean
    def changed(self) -> None:
        """Say that a piece or a free parameter has changed."""
        self.fresh = STALE

    @lean
    def _evaluate(self) -> float:
        system = self.system
        scale = self.system.scale
        offset = self.system.offset
        total = 0.0
        for j in range(len(self.free)):
            if not abs(self.free[j] - self._start[j]) < FARTHEST:
                return -math.inf
        for i in range(len(scale)):
            scale[i] = 1.0
            offset[i] = 0.0
        for number in range(len(self.pieces)):
            piece = self.pieces[number]
            outer_scale = self.outer_scale
            outer_offset = self.outer_offset
            for i in range(len(scale) if number == len(self.pieces) - 1 else 0):
                outer_scale[i] = scale[i]
                outer_offset[i] = offset[i]
            total += piece.evaluate(self.free[self.ends[number] : self.ends[number + 1]], system)
            prior = system.prior
            entries = piece.entries
            precision = piece.precision
            which = piece.which
            for k in range(len(entries)):
                prior[entries[k]] = precision[which[k]]
        return total - system.factorise() / 2

    @compiled
    def log_density(self) -> float:
        """Bring the system up to date. Returns the log likelihood, the effects integrated out, plus the log prior."""
        if self.fresh == STALE:
            self._log_prior = self._evaluate()
        if self.fresh != SOLVED:
            residual = np.empty(self.unexplained.shape)
            offset = self.system.offset
            for r in range(len(residual)):
                row = residual[r]
                given = self.unexplained[r]
                for i in range(len(row)):
                    row[i] = given[i] - offset[i]
            self.system.solve(residual)
        self.fresh = SOLVED
        height = self._log_prior - self.system.squares / 2
        return height if math.isfinite(height) else -math.inf

    @lean
    def find_errors(self) -> None:
        """What the last piece describes: the residuals about `effects`, scaled by the earlier factors."""
        errors = self.errors
        scale = self.outer_scale
        offset = self.outer_offset
        for r in range(len(errors)):
            row = errors[r]
            given = self.unexplained[r]
            for i in range(len(row)):
                row[i] = given[i] - offset[i]
        self.system.add_fit(self.effects, -1.0, errors)
        for r in range(len(errors)):
            row = errors[r]
            for i in range(len(row)):
                row[i] *= scale[i]

    @lean
    def record(self, stream: Stream) -> None:
        for value in self.free:
            stream.put(value)
        for k in self.kept_effects:
            stream.put(self.effects[k])
