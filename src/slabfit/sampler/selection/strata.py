"""Units in two strata, each with a size prior of its own.

They are in one regression, so that a step can swap a unit for its stand-in in the other stratum. The prior odds of
one more unit then depend on its stratum, and on how many of that stratum are in.
"""

from dataclasses import replace

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints, Vector
from slabfit.jit.structs import Struct, compiled, lean, virtual
from slabfit.priors import SizePrior, SpikeSlab
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.selection.conditional import WEIGHT
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.support import Part
from slabfit.sampler.selection.wide import WideConditional


class StratifiedSlab(Slab):
    """The groups from `split` on have the size prior `second`. Each stratum must have a unit that can enter.

    `log_ratio` is the first stratum's, and the second's weights are scaled so that it roughly suits them too. That is
    enough for warm-up. A move needs `Odds`.
    """

    def __init__(
        self, prior: SpikeSlab, second: SizePrior, split: int, weights: Floats, rows: int, cells: int, starts: Ints
    ) -> None:
        def strata() -> list[Slab]:
            laws = zip((prior.size, second), np.hsplit(weights, [split]), strict=True)
            return [Slab(replace(prior, size=size), own, rows, cells) for size, own in laws]

        odds = [stratum.log_ratio(1)[min(stratum.live - 1, 1)] for stratum in strata()]
        weights = weights * np.exp((odds[1] - odds[0]) * (np.arange(weights.shape[1]) >= split))
        super().__init__(prior, weights, rows, cells, starts)
        self.split = split
        self.parts = strata()
        self.grouped = True

    @property
    def strata(self) -> list[Flags]:
        second = np.arange(len(self.weights)) % (len(self.starts) - 1) >= self.split
        return [~second, second]

    def log_ratio(self, largest: int) -> Floats:
        first = self.parts[0]
        return first.log_ratio(largest)[np.minimum(np.arange(min(largest, self.live) + 1), first.live - 1)]

    def log_prior(self, units: Ints) -> float:
        sizes = np.bincount(units % (len(self.starts) - 1) >= self.split, minlength=2)
        odds = sum(own.log_ratio(size)[:size].sum() for own, size in zip(self.parts, sizes, strict=True))
        return float(odds + np.log(self.weights[units]).sum())


class Odds(Struct):
    """Each stratum's `log_ratio`, by how many of a part's units in that stratum are in."""

    part: Part
    first: Vector
    second: Vector
    split: int
    _first: Vector
    _second: Vector

    def __init__(self, part: Part) -> None:
        slab = part.support.slab
        assert isinstance(slab, StratifiedSlab)
        self.part = part
        self.split = slab.split
        self._parts = slab.parts

    @virtual
    def _lengthen(self, largest: int) -> None:
        # A stratum that is full has no unit left for the padding to multiply.
        self._first, self._second = (np.pad(own.log_ratio(largest), (0, largest))[: largest + 1] for own in self._parts)

    @compiled
    def update(self) -> None:
        """For the part as it has been borrowed."""
        part = self.part
        slab = self.part.support.slab
        below = 0
        above = 0
        for number in part.others:
            response, column = divmod(number, slab.columns)
            if column == slab.starts[slab.group_of[column]] and response % slab.width == 0:
                below = below + (slab.group_of[column] < self.split)
                above = above + (slab.group_of[column] >= self.split)
        if len(self._first) <= below + above + len(part.units):
            self._lengthen(2 * (below + above + len(part.units)))
        self.first = self._first[below:]
        self.second = self._second[above:]


class OneStratum(Move):
    """Gives a part whose units are all of one stratum that stratum's odds, so that any move can follow."""

    _odds: Odds
    _stratum: int

    def __init__(self, part: Part, stratum: int) -> None:
        self._odds = Odds(part)
        self._stratum = stratum

    @compiled
    def step(self, rng: np.random.Generator) -> None:
        self._odds.update()
        self._odds.part.log_ratio = self._odds.second if self._stratum else self._odds.first


class StratifiedConditional(WideConditional):
    """For a part with units of both strata."""

    _odds: Odds

    def __init__(self, part: Part, stay: float, typical: Floats) -> None:
        super().__init__(part, stay, typical)
        self._odds = Odds(part)

    @lean
    def reweigh(self, drop: int, total: float) -> float:
        odds = self._odds
        units = self.part.units
        groups = len(self.part.support.slab.starts) - 1
        odds.update()
        base = self.count - (drop >= 0)
        above = 0
        weight = self.vectors[WEIGHT]
        for j in range(self.count):
            above += j != drop and units[self.chosen[j]] % groups >= odds.split
        assumed = self.part.log_ratio[self.outside + base]
        total = 0.0
        first = np.exp(odds.first[base - above] - assumed)
        second = np.exp(odds.second[above] - assumed)
        for k in range(self.units):
            weight[k] *= second if units[k] % groups >= odds.split else first
            total += weight[k]
        return total
