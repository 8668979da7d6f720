"""What warm-up asks of a chain's state, beyond what the engine does."""

from collections.abc import Callable, Sequence

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.jit.structs import Struct
from slabfit.sampler.adapt.search import Findings
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.tally import Tally
from slabfit.sampler.moves.tuning import Approximation, Tuning
from slabfit.sampler.selection.source import Source


class State(Struct):
    """One chain's place. `copy.deepcopy` gives an independent one. Its `recorded` parts begin with the supports."""

    sources: Sequence[Source]
    """The sparse regressions. The first is the user's."""

    @property
    def recorded(self) -> Sequence[Recorded]:
        raise NotImplementedError

    def moves(self, tuning: Tuning, tallies: Sequence[Tally], record: Move) -> Sequence[Move]:
        raise NotImplementedError

    @property
    def ready(self) -> bool:
        """Whether every piece has had the warm-up that it needs."""
        return True

    def settle(self, rng: np.random.Generator) -> None:
        """Update the other parameters once, given the coefficients."""

    def lead(self, search: Callable[[], Findings], rng: np.random.Generator) -> Findings:
        """Search for a good support from this state, as often as it needs."""
        return search()

    def approximate(
        self, states: Sequence["State"], earlier: Approximation | None
    ) -> tuple[Approximation | None, bool]:
        """A new one, from all the chains and the one that they have followed, and whether it has settled."""
        return None, True

    def free(self, columns: Sequence[Ragged]) -> list[Floats]:
        """Of what was recorded, the draws of each vector of free parameters."""
        return []

    def errors(self, rng: np.random.Generator) -> Floats:
        """(n,): one response's errors under `Normal`, times the roots of the row weights."""
        raise NotImplementedError

    def slopes(self) -> Floats:
        """(n,): of the log likelihood in each row's mean, up to a factor, with the effects integrated out."""
        return self.sources[0].gradient()[0]

    def height(self) -> float:
        """The log likelihood, with the dense effects integrated out, plus the log prior of the other parameters.

        It is minus infinity where chains cannot be compared by it.
        """
        raise NotImplementedError

    def linearise(self) -> None:
        """Make this a state to search from: average out latent weights, which adapt to what is missing and hide it."""

    def scout(self) -> "State":
        """What to score the candidates from: this state, or a linearised copy where its latent variables mislead."""
        return self

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        """The `coefficients`, `size` and `rate` of the user's regression."""
        rate, size, coefficients = self.sources[0].support.unpack(columns[0])
        return {"size": size, "rate": rate, "coefficients": coefficients}
