"""Any terms under any errors: the Gram matrix is rebuilt whenever eta moves."""

import copy
import math
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from slabfit.arrays import Floats, Ints
from slabfit.core.setting import Piece
from slabfit.core.slices import Coordinates, Elliptical
from slabfit.errors.protocols import Noise, Precision, Regressors
from slabfit.kernels.products import add_fit
from slabfit.regression.columns import Columns
from slabfit.regression.system import Effects, System
from slabfit.sampler.protocols import Factored, Gram, Record, Selection, Target, Trace
from slabfit.terms.protocols import Term

FARTHEST = 100.0
"""No free parameter goes beyond this: each is a log, a logit or a standardised slope."""
HISTORY = 2000


def key(piece: int, name: str) -> str:
    """Where a record keeps something of the piece with this number: terms first, then noises."""
    return f"{piece}/{name}"


class _Fixed(Noise):
    def __init__(self, precision: Precision) -> None:
        self._precision = precision

    def evaluate(self, free: Floats) -> tuple[float, Precision]:
        return 0.0, self._precision


class GeneralState:
    """One chain's pieces and their free parameters. It is the target of the user's regression."""

    variance = 1.0
    variance_prior = np.zeros(4)

    def __init__(
        self, columns: Columns, y: Floats, effects: Effects, terms: Sequence[Term], noises: Sequence[Noise]
    ) -> None:
        self._columns, self._y, self._effects, self._width = columns, y, effects, max(columns.shape[1], 1)
        # The responses less the fit of all the candidates, and less that of those which are held.
        self._unexplained = self._free_y = y
        self._adopt(terms, noises)
        self.free = np.concatenate([piece.start for piece in self._pieces])
        ends = np.cumsum([len(piece.start) for piece in self._pieces]).tolist()
        self._parts = [slice(start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
        self.mover: Coordinates | Elliptical = Coordinates()
        self.history: deque[Floats] = deque(maxlen=HISTORY)
        self._taken: tuple[Ints, Regressors] | None = None
        self._errors = y
        self.refresh()

    def _adopt(self, terms: Sequence[Term], noises: Sequence[Noise]) -> None:
        self._terms, self._noises = list(map(copy.copy, terms)), list(map(copy.copy, noises))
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

    def scout(self) -> "GeneralState":
        twin = self.copy()
        if (working := self._noises[-1].linearised(self._errors)) is not None:
            twin._noises[-1] = twin._pieces[-1] = _Fixed(working)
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
        log_prior, offset, precisions, factors, parts = 0.0, 0.0, [], [], iter(self._parts)
        for term in self._terms:
            prior = term.evaluate(free[next(parts)])
            log_prior, offset = log_prior + prior.log_density, offset + prior.offset
            precisions.append(prior.precision)
        whole = None
        for noise in self._noises:
            density, factor = noise.evaluate(free[next(parts)])
            log_prior, whole = log_prior + density, factor if whole is None else whole.then(factor)
            factors.append(factor)
        assert whole is not None
        self._log_prior, self._factors = log_prior, factors
        self._term_offset, self._offset = offset, offset + whole.offset
        self._system = System(self._effects, whole, precisions)

    def system(self) -> System:
        """The regression at the current eta."""
        return self._system

    def residual(self) -> Floats:
        """The responses less the candidates and all offsets, (R, n)."""
        return self._unexplained - self._offset

    def _log_density(self) -> float:
        self._solution = self._system.solve(self.residual())
        return self._log_prior + self._solution.log_likelihood

    def height(self) -> float:
        return self._log_density() if all(piece.comparable for piece in self._pieces) else -math.inf

    def _log_density_at(self, free: Floats) -> float:
        if max(map(abs, free.tolist())) > FARTHEST:
            return -math.inf
        self._build(free)
        height = self._log_density()
        return height if math.isfinite(height) else -math.inf

    def advance(self, rng: np.random.Generator) -> Record:
        """Move the free parameters with the effects integrated out, draw the effects, then update the noise."""
        height = self._log_density()
        if len(self.free):
            # Far out in the tails a factorisation may overflow. That point is then simply not on the slice.
            with np.errstate(all="ignore"):
                self.free = self.mover.move(self._log_density_at, self.free, height, rng)
            self.history.append(self.free)
        effects = self._system.draw_effects(self._solution, rng)
        if self._noises[-1].stateful:
            errors = self._unexplained - self._term_offset - self._effects.fitted(effects)
            for factor in self._factors[:-1]:
                errors *= factor.scale
            self._noises[-1].update(errors, rng)
            self._errors = errors
            self.refresh()
        return self._record(effects)

    def errors(self, rng: np.random.Generator) -> Floats:
        """About a draw of the effects. About their means, the errors of small groups would be too small."""
        effects = self._system.draw_effects(self._system.solve(self.residual()), rng)
        return (self.residual() - self._effects.fitted(effects))[0] * self._columns.root

    def _record(self, effects: Sequence[Floats]) -> Record:
        record = {}
        for number, (piece, part) in enumerate(zip(self._pieces, self._parts, strict=True)):
            record[key(number, "free")] = self.free[None, part]
            for name, value in piece.record().items():
                record[key(number, name)] = value[None]
        for number, (term, drawn) in enumerate(zip(self._terms, effects, strict=True)):
            if term.keeps_effects:
                record[key(number, "effects")] = (drawn.astype(np.float32) if drawn.ndim == 3 else drawn)[None]
        return record

    def holds(self, teamed: bool) -> bool:
        return self._noises[-1].holds(teamed)

    def loosen(self, index: Ints, selection: Selection, rng: np.random.Generator) -> None:
        taken = self._take(index)
        if self._columns.weighted:
            taken = taken._replace(columns=taken.columns * self._columns.root)
        self._noises[-1].loosen(self._errors, taken, selection, rng)
        self.refresh()

    def _take(self, index: Ints) -> Regressors:
        """Kept until `accept`."""
        if self._taken is None or self._taken[0] is not index:
            response, column = np.divmod(index, self._width)
            distinct = np.unique(column, return_inverse=True) if len(self._y) > 1 else (column, np.arange(len(index)))
            self._taken = (index, Regressors(self._columns.take(distinct[0]), distinct[1], response))
        return self._taken[1]

    def hold(self, index: Ints, theta: Floats) -> None:
        self._free_y = add_fit(self._unexplained, *self._take(index), theta, 1.0)

    def gram(self, index: Ints) -> Gram:
        cross = self._system.cross(*self._take(index), self._free_y - self._offset)
        return Gram(cross[:-1, :-1].copy(), cross[:-1, -1].copy(), float(cross[-1, -1]))

    def factoriser(self) -> Callable[[Ints], Factored]:
        factor = self._system.factoriser(self.residual())
        return lambda index: factor(*self._take(index))

    def gradient(self) -> Floats:
        return self._system.gradient(self.residual())

    def information(self) -> Floats:
        return self._columns.each_chunk(self._system.information, len(self._y))

    def accept(self, trace: Trace, rng: np.random.Generator) -> None:
        self._unexplained = add_fit(self._free_y, *self._take(trace.index), trace.theta[-1], -1.0)
        self._free_y, self._taken = self._y, None
