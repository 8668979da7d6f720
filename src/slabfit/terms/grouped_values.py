"""The regression of a true value that has group effects, with those integrated out beside the response's own.

It is one mixed model on 2n rows: the response's, and below them the observed covariate's. The true value's effects act
on both halves, and the response's effects on the first.
"""

import copy
import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from slabfit.arrays import Floats
from slabfit.core.slices import slice_step
from slabfit.errors.protocols import Filter, Precision, Reach
from slabfit.regression.sparse import Grouped
from slabfit.regression.system import Effects, System
from slabfit.terms.protocols import ModelState
from slabfit.terms.true_values import MeasuredState, TrueValues


class StackedEffects:
    """The columns of both kinds of effects on the 2n rows. The true value's, `own`, come last."""

    def __init__(self, response: Sequence[Floats | Grouped], own: Sequence[Grouped], reach: Reach | None) -> None:
        columns = [
            Grouped(np.tile(part.level, 2), np.vstack((part.values, 0 * part.values)), part.levels)
            if isinstance(part, Grouped)
            else np.hstack((part, 0 * part))
            for part in response
        ]
        columns += [Grouped(np.tile(part.level, 2), np.tile(part.values, (2, 1)), part.levels) for part in own]
        if reach is not None:
            below = len(reach.order) + np.arange(len(reach.order))
            reach = Reach(np.append(reach.order, below), np.append(reach.first, below))
        self._effects, self.own = Effects(columns, 1, reach), own
        assert self._effects.sparse is not None
        self._layout = self._effects.sparse
        self._is_own = np.isin(self._layout.index, np.concatenate(self._layout.places[-len(own) :], axis=None))

    def at(self, loading: Floats) -> Effects:
        """The columns where a unit of the true value's mean moves the rows by `loading`, (2n,)."""
        effects, layout = copy.copy(self._effects), copy.copy(self._layout)
        effects.sparse, layout.values = layout, layout.values * np.where(self._is_own, loading, 1.0)
        return effects


class _FirstHalf(NamedTuple):
    """A filter of the response's rows, which leaves the covariate's alone."""

    inner: Filter

    def whiten(self, values: Floats) -> Floats:
        first, second = np.hsplit(values, 2)
        return np.hstack((self.inner.whiten(first), second))

    def transposed(self, values: Floats) -> Floats:
        first, second = np.hsplit(values, 2)
        return np.hstack((self.inner.transposed(first), second))

    def colour(self, values: Floats) -> Floats:
        first, second = np.hsplit(values, 2)
        return np.hstack((self.inner.colour(first), second))


class _Stack:
    """The mixed model at the current eta. `data`, (1, 2n), is what the true value's mean is to explain."""

    def __init__(self, stacked: StackedEffects, state: ModelState, now: Floats, *parts: Floats) -> None:
        (own, doubt, pull), response = (np.broadcast_to(part, now.shape) for part in parts), state.system()
        self.loading = np.append(doubt, np.ones(len(now)))
        self.data = np.append(state.residual() + doubt * now, now + pull / own)[None]
        scale, inner = np.append(np.broadcast_to(response.noise.scale, now.shape), np.sqrt(own)), response.noise.filter
        self._noise = Precision(0.0, scale, None if inner is None else _FirstHalf(inner))
        self._effects, self._priors = stacked.at(self.loading), response.priors

    def system(self, sd: Floats) -> System:
        """With these standard deviations of the true value's effects."""
        return System(self._effects, self._noise, [*self._priors, *sd.reshape(-1, 1, 1, 1, 1) ** -2.0])

    def lift(self, columns: Floats) -> Floats:
        """Parts of the true value's mean, (any, n), as they act on the 2n rows."""
        return np.tile(columns, 2) * self.loading


class GroupedTrueValues(TrueValues):
    """Each kind of group effect is normal, with a half-t standard deviation on the scale of the covariate."""

    def __init__(self, term: MeasuredState, state: ModelState, j: int, stacked: StackedEffects) -> None:
        super().__init__(term, state, j)
        self._stacked = stacked

    def _stack(self) -> _Stack:
        return _Stack(self._stacked, self._state, self._term.means[:, self._j], *self._parts())

    def _cross(self, columns: Floats) -> Floats:
        stack, each = self._stack(), np.arange(len(columns))
        return stack.system(self._term.group_sd[self._j]).cross(stack.lift(columns), each, 0 * each, stack.data)

    def _by_row(self, effects: Floats) -> Floats:
        """What all kinds of effects, end to end, add to each row."""
        own = self._stacked.own
        parts = np.split(effects, np.cumsum([part.levels for part in own])[:-1])
        return np.sum([part.values[:, 0] * drawn[part.level] for part, drawn in zip(own, parts, strict=True)], axis=0)

    def _best_mean(self) -> Floats:
        stack, term, j = self._stack(), self._term, self._j
        mean, system = term.means[:, j] - self._by_row(term.group_effects[j]), stack.system(term.group_sd[j])
        drawn = system.draw_effects(system.solve(stack.data - stack.lift(mean)), None)
        return mean + self._by_row(np.concatenate(drawn[-len(self._stacked.own) :], axis=None))

    def information(self) -> Floats:
        stack = self._stack()
        system = stack.system(self._term.group_sd[self._j])
        return self._term.candidates.each_chunk(lambda chunk: system.information(stack.lift(chunk)))

    def _with_groups(self, mean: Floats, rng: np.random.Generator) -> Floats:
        """Move the standard deviations with the effects integrated out, and then draw the effects."""
        stack, term, j, own = self._stack(), self._term, self._j, self._stacked.own
        residual, sd = stack.data - stack.lift(mean), term.group_sd[j].copy()

        def log_density(kind: int, log_sd: float) -> float:
            sd[kind] = math.exp(log_sd)
            prior = (1 - own[kind].levels) * log_sd - 2 * math.log1p(sd[kind] ** 2 / 3)
            height = prior + stack.system(sd).solve(residual).log_likelihood
            return height if math.isfinite(height) else -math.inf

        for kind in range(len(own)):
            # Far out in the tails a factorisation may overflow. That point is then simply not on the slice.
            with np.errstate(all="ignore"):
                sd[kind] = math.exp(slice_step(partial(log_density, kind), math.log(sd[kind]), 1.0, rng))
        system = stack.system(sd)
        effects = np.concatenate(system.draw_effects(system.solve(residual), rng)[-len(own) :], axis=None)
        term.group_sd, term.group_effects = term.group_sd.copy(), term.group_effects.copy()
        term.group_sd[j], term.group_effects[j] = sd, effects
        return mean + self._by_row(effects)
