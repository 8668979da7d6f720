"""Units in several strata, each with a size prior of its own.

They are in one regression, so that a step can swap a unit for its stand-in in another stratum. The prior odds of
one more unit then depend on its stratum, and on how many of that stratum are in.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slabfit.base.arrays import Flags, Floats, Indices, Ints, Matrix, Vector
from slabfit.jit.structs import Shared, Struct, compiled, lean, virtual
from slabfit.priors import SizePrior, SpikeSlab
from slabfit.sampler.engine.loop import Move
from slabfit.sampler.selection.conditional import WEIGHT
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.support import Part
from slabfit.sampler.selection.wide import WideConditional


class StratifiedSlab(Slab):
    """The groups are cut at `splits`, and each run has one of the size priors `laws` and a unit that can enter.

    `log_ratio` is the first stratum's, and the others' weights are scaled so that it roughly suits them too. That is
    enough for warm-up. A move needs `Odds`.
    """

    def __init__(
        self,
        prior: SpikeSlab,
        laws: Sequence[SizePrior],
        splits: Sequence[int],
        weights: Floats,
        rows: int,
        cells: int,
        starts: Ints,
    ) -> None:
        def strata() -> list[Slab]:
            runs = zip(laws, np.hsplit(weights, splits), strict=True)
            return [Slab(replace(prior, size=size), own, rows, cells) for size, own in runs]

        stratum = np.searchsorted(splits, np.arange(weights.shape[1]), side="right")
        odds = np.array([own.log_ratio(1)[min(own.live - 1, 1)] for own in strata()])
        weights = weights * np.exp(odds - odds[0])[stratum]
        super().__init__(prior, weights, rows, cells, starts)
        self.stratum_of = np.resize(stratum, len(self.weights))
        self.parts = strata()
        self.grouped = True

    @property
    def strata(self) -> list[Flags]:
        return [self.stratum_of == number for number in range(len(self.parts))]

    def log_ratio(self, largest: int) -> Floats:
        first = self.parts[0]
        return first.log_ratio(largest)[np.minimum(np.arange(min(largest, self.live) + 1), first.live - 1)]

    def weights_beside(self, support: Ints) -> Floats:
        units = self.units(support)
        sizes = np.bincount(self.stratum_of[units], minlength=len(self.parts))
        odds = [own.log_ratio(size)[min(size, own.live - 1)] for own, size in zip(self.parts, sizes, strict=True)]
        assumed = self.log_ratio(len(units))[min(len(units), self.live - 1)]
        return self.weights * np.exp(np.array(odds) - assumed)[self.stratum_of]

    def log_prior(self, units: Ints) -> float:
        sizes = np.bincount(self.stratum_of[units], minlength=len(self.parts))
        odds = sum(own.log_ratio(size)[:size].sum() for own, size in zip(self.parts, sizes, strict=True))
        return float(odds + np.log(self.weights[units]).sum())


class Odds(Struct):
    """Each stratum's `log_ratio`, by how many of a part's units in that stratum are in."""

    part: Part
    stratum_of: Shared[Indices]
    """(all units,)."""
    _outside: Indices
    """(strata,): how many units are in, outside the part."""
    _log_ratios: Matrix

    def __init__(self, part: Part) -> None:
        slab = part.support.slab
        assert isinstance(slab, StratifiedSlab)
        self.part = part
        self.stratum_of = slab.stratum_of
        self._parts = slab.parts
        self._outside = np.zeros(len(slab.parts), np.int64)
        self._log_ratios = np.zeros((len(slab.parts), 0))

    @virtual
    def _lengthen(self, largest: int) -> None:
        # A stratum that is full has no unit left for the padding to multiply.
        self._log_ratios = np.array(
            [np.pad(own.log_ratio(largest), (0, largest))[: largest + 1] for own in self._parts]
        )

    @compiled
    def update(self) -> None:
        """For the part as it has been borrowed."""
        part = self.part
        slab = part.support.slab
        outside = self._outside
        for stratum in range(len(outside)):
            outside[stratum] = 0
        largest = len(part.units)
        for number in part.others:
            response, column = divmod(number, slab.columns)
            group = slab.group_of[column]
            if column == slab.starts[group] and response % slab.width == 0:
                outside[self.stratum_of[group]] += 1
                largest += 1
        if self._log_ratios.shape[1] <= largest:
            self._lengthen(2 * largest)

    @lean
    def log_ratio(self, stratum: int, inside: int) -> float:
        """Where so many of the part's units in that stratum are in."""
        return self._log_ratios[stratum, self._outside[stratum] + inside]

    @compiled
    def give_to_part(self, stratum: int) -> None:
        """Make that stratum's `log_ratio` the part's."""
        self.part.log_ratio = self._log_ratios[stratum][self._outside[stratum] :]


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
        self._odds.give_to_part(self._stratum)


class StratifiedConditional(WideConditional):
    """For a part with units of several strata."""

    _odds: Odds
    _factors: Vector
    """(strata,): each one's odds, over those that the part assumes."""

    def __init__(self, part: Part, stay: float, typical: Floats) -> None:
        super().__init__(part, stay, typical)
        self._odds = Odds(part)
        self._factors = np.zeros(len(part.support.slab.strata))

    @lean
    def reweigh(self, drop: int, total: float) -> float:
        odds = self._odds
        units = self.part.units
        factors = self._factors
        odds.update()
        assumed = self.part.log_ratio[self.outside + self.count - (drop >= 0)]
        for stratum in range(len(factors)):
            inside = 0
            for j in range(self.count):
                if j != drop and odds.stratum_of[units[self.chosen[j]]] == stratum:
                    inside += 1
            factors[stratum] = np.exp(odds.log_ratio(stratum, inside) - assumed)
        weight = self.vectors[WEIGHT]
        total = 0.0
        for k in range(self.units):
            weight[k] *= factors[odds.stratum_of[units[k]]]
            total += weight[k]
        return total
