"""A chain's kept draws, thinned so that a long run takes no more memory than a short one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slabfit.base.arrays import Floats, Ints, Vector
from slabfit.base.exceptions import InputError
from slabfit.jit.structs import Struct, lean, virtual
from slabfit.sampler import constants
from slabfit.sampler.engine.loop import Move

LONG = 256
"""Longer vectors are copied one by one, which needs no index as large as themselves."""


class Ragged(NamedTuple):
    """Vectors end to end, and their lengths."""

    counts: Ints
    values: Floats

    def pick(self, which: Ints | slice) -> "Ragged":
        """Some of the vectors."""
        counts = self.counts[which]
        starts = (np.cumsum(self.counts) - self.counts)[which]
        if counts.max(initial=0) > LONG:
            return Ragged(counts, np.concatenate([self.values[a : a + b] for a, b in zip(starts, counts, strict=True)]))
        return Ragged(
            counts, self.values[np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        )

    def table(self) -> Floats:
        """The vectors as rows, filled up with zeros."""
        if len(self.values) == len(self.counts) * self.counts.max(initial=0):
            return self.values.reshape(len(self.counts), self.counts.max(initial=0))
        table = np.zeros((len(self.counts), self.counts.max(initial=0)))
        table[np.arange(table.shape[1]) < self.counts[:, None]] = self.values
        return table


def join(parts: Sequence[Ragged]) -> Ragged:
    """One after another."""
    return Ragged(*map(np.concatenate, zip(*parts, strict=True)))


class Stream(Struct):
    """Numbers that compiled code appends."""

    values: Vector
    count: int

    @lean
    def put(self, value: float) -> None:
        if self.count == len(self.values):
            self.grow()
        self.values[self.count] = value
        self.count += 1

    @virtual
    def grow(self) -> None:
        self.values = np.resize(self.values, 4 * self.count + 4096)

    def drain(self) -> Floats:
        """All so far, which are then forgotten."""
        count = self.count
        self.count = 0
        return self.values[:count].copy()


class Recorded(Struct):
    """A part of a chain's state of which each draw keeps some numbers: by default, the vector `kept`."""

    kept: Vector
    own_label = ""
    """A label, where a model may hold several of the class."""

    @property
    def label(self) -> str:
        """The name of its draws."""
        return self.own_label or type(self).__name__

    @lean
    def record(self, stream: Stream) -> None:
        for value in self.kept:
            stream.put(value)


class History(Move):
    """Its step is to record a draw. It keeps every `spacing`th."""

    _recorded: list[Recorded]
    _values: Stream
    _counts: Stream

    def __init__(self, recorded: Sequence[Recorded], thinning: bool) -> None:
        self._recorded = list(recorded)
        self._values = Stream()
        self._counts = Stream()
        self._thinning = thinning
        self.seen = 0
        self._limit = math.inf
        self.spacing = 1
        self.count = 0
        self._chunks = [Ragged(np.zeros(0, np.int64), np.zeros(0))]

    @lean
    def step(self, rng: np.random.Generator) -> None:
        for part in self._recorded:
            before = self._values.count
            part.record(self._values)
            self._counts.put(self._values.count - before)

    def collect(self) -> None:
        """Take over the draws recorded since the last call. What is kept does not depend on when that was."""
        new = Ragged(self._counts.drain().astype(np.int64), self._values.drain())
        width = len(self._recorded)
        require_finite(new.values)
        if self._thinning and not self.seen:
            allowed = constants.DRAW_BYTES // (8 * new.counts[:width].sum())
            self._limit = min(max(allowed, constants.LEAST_DRAWS), constants.MOST_DRAWS)
        self._chunks.append(self._every(new, self.spacing, -self.seen % self.spacing))
        self.seen += len(new.counts) // width
        while math.ceil(self.seen / self.spacing) >= self._limit:
            self._chunks = [self._every(join(self._chunks), 2, 0)]
            self.spacing = 2 * self.spacing
        self.count = math.ceil(self.seen / self.spacing)

    def _every(self, draws: Ragged, spacing: int, first: int) -> Ragged:
        numbers = np.arange(len(draws.counts)).reshape(-1, len(self._recorded))
        return draws if spacing == 1 else draws.pick(numbers[first::spacing].ravel())

    def columns(self, count: int) -> list[Ragged]:
        """The first `count` draws of each recorded part."""
        self._chunks = [join(self._chunks)]
        width = len(self._recorded)
        return [self._chunks[0].pick(slice(k, count * width, width)) for k in range(width)]


def require_finite(values: np.ndarray) -> None:
    """Stop a run that has met an infinity or a NaN."""
    if not np.isfinite(values).all():
        raise InputError(
            "The sampler reached a state that is not finite. That happens where the model fits the response almost "
            "exactly, or a prior lies many orders of magnitude from the data. Look for rows or columns that copy "
            "others, or give the error variance as a number."
        )
