"""Numbers that slice samplers move."""

from slabfit.base.arrays import Vector
from slabfit.jit.structs import virtual
from slabfit.sampler.engine.history import Recorded

FARTHEST = 100.0
"""No free parameter goes further than this from its start: each is a log, a logit or a standardised slope."""


class Parameters(Recorded):
    """A vector without constraints, and its density given the rest of the chain's state."""

    free: Vector

    @virtual
    def changed(self) -> None:
        """Say that `free`, or anything else that the density depends on, has changed."""
        raise NotImplementedError

    @virtual
    def log_density(self) -> float:
        """Up to a constant."""
        raise NotImplementedError
