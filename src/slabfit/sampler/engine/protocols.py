"""All that the engine knows of moves, models and warm-up."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler.engine.history import Ragged, Recorded
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.engine.tally import Tally, Visits

Record = dict[str, Any]
"""Draws by name, the first axis counting them."""


class FixedTuning(Protocol):
    """What warm-up has fixed."""

    @property
    def plans(self) -> Sequence[Visits]:
        """How often each sparse regression visits its units."""

    def settings(self) -> dict[str, float]:
        """Its main choices, by the names that the user sees."""


class ChainState(Protocol):
    """One chain's place."""

    @property
    def recorded(self) -> Sequence[Recorded]:
        """What a draw keeps."""

    def moves(self, tuning: Any, tallies: Sequence[Tally], record: Move) -> Sequence[Move]:
        """One block. It counts each regression's units in its tally, and makes the move `record` for each draw."""

    def unpack(self, columns: Sequence[Ragged]) -> Record:
        """Name the draws of `recorded`."""


class Model(Protocol):
    """What the chains share."""

    leeway: Floats | float
    """By reported unit: how many times the precision its probability's Monte Carlo error may be."""

    def start(self) -> ChainState:
        """A new chain's."""

    def monitors(self, draws: Record) -> tuple[Mapping[str, Floats], Mapping[str, Floats]]:
        """The nuisance parameters that the user sees, and further quantities that must converge."""


class Adaptation(Protocol):
    """Warm-up, once it has settled the chains."""

    @property
    def tuning(self) -> FixedTuning: ...

    def learn(self) -> bool:
        """Replace the tuning, from the chains' draws and states."""

    def overlooked(self, pip: Floats) -> Ints:
        """Units that the chains now favour, but have seldom been let visit."""
