"""The candidates, the terms and a chain's state on the rows of the stages.

Each column becomes M = K - 1, one for each contrast between the classes. Column j's contrast m is number j M + m.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from slabfit.base.arrays import Floats, Indices, Ints, Matrix, Vector
from slabfit.data.read.stack import batches
from slabfit.jit.kernels.elimination import eliminate
from slabfit.jit.structs import Shared, compiled
from slabfit.models.observations.classes.stages import SoftmaxLikelihood, Stages
from slabfit.models.states.surrogate import RowApproximation, SurrogateState
from slabfit.models.terms.protocols import Term, TermDraws
from slabfit.sampler import constants
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.moves.tuning import Approximation
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.effects import Effects
from slabfit.sampler.regression.readers import Reader
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.regression.system import System
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import Sketch
from slabfit.sampler.surrogate.carriers import RareColumns
from slabfit.sampler.surrogate.flips import Intercepts


def _expanded(columns: Floats, loadings: Floats) -> Floats:
    """(q M, M n), from columns, (q, n), and what each contrast adds to each stage, (M, M, n)."""
    return (columns[:, None, None] * loadings).reshape(len(columns) * len(loadings), loadings[0].size)


class _StagedReader(Reader):
    quick = True
    _plain: Shared[Reader]
    _loadings: Shared[Matrix]

    def __init__(self, plain: Reader, loadings: Floats) -> None:
        self._plain = plain
        self._loadings = loadings.reshape(len(loadings), -1)
        self.rows = loadings[0].size

    @compiled
    def fetch(self, columns: Indices, out: Matrix) -> None:
        contrasts = len(self._loadings)
        n = self._plain.rows
        values = np.empty((1, n))
        held = np.full(1, -1)
        for k in range(len(columns)):
            column, contrast = divmod(columns[k], contrasts)
            if column != held[0]:
                held[0] = column
                self._plain.fetch(held, values)
            x = values[0]
            for first in range(0, self.rows, n):
                row = out[k, first : first + n]
                loading = self._loadings[contrast, first : first + n]
                for i in range(n):
                    row[i] = x[i] * loading[i]

    @compiled
    def add_fit(self, columns: Indices, theta: Vector, out: Vector) -> None:
        contrasts = len(self._loadings)
        n = self._plain.rows
        fits = np.zeros((contrasts, n))
        plain = np.zeros(1, np.int64)
        for k in range(len(columns)):
            if theta[k] != 0:
                plain[0], contrast = divmod(columns[k], contrasts)
                self._plain.add_fit(plain, theta[k : k + 1], fits[contrast])
        for contrast in range(contrasts):
            fit = fits[contrast]
            for first in range(0, self.rows, n):
                row = out[first : first + n]
                loading = self._loadings[contrast, first : first + n]
                for i in range(n):
                    row[i] += fit[i] * loading[i]


class StagedColumns:
    """What the sampler asks of `Columns`, from the `plain` ones. `loadings` is (contrasts, stages, n)."""

    def __init__(self, plain: Columns, loadings: Floats) -> None:
        self._plain = plain
        self._loadings = loadings
        self._contrasts = len(loadings)
        self.shape = (loadings[0].size, plain.shape[1] * len(loadings))
        self.pool = plain.pool
        self.reader = _StagedReader(plain.reader, loadings)

    def take(self, columns: Ints) -> Floats:
        values = np.empty((len(columns), self.shape[0]))
        self.reader.fetch(np.ascontiguousarray(columns, np.int64), values)
        return values

    def expect(self, chance: Floats) -> None:
        self._plain.expect(chance[:: self._contrasts])

    def keep_if_small(self) -> None:
        self._plain.keep_if_small()

    def products(self, vectors: Floats) -> Floats:
        by_stage = vectors.reshape(len(vectors), *self._loadings.shape[1:])
        by_contrast = np.einsum("vkn,mkn->vmn", by_stage, self._loadings).reshape(-1, by_stage.shape[2])
        return self._interleaved(self._plain.products(by_contrast), len(vectors))

    def _interleaved(self, values: Floats, count: int) -> Floats:
        """(count M, p) as (count, p M)."""
        return values.reshape(count, self._contrasts, values.shape[1]).swapaxes(1, 2).reshape(count, self.shape[1])

    def each_chunk(self, function: Callable[[Floats], Floats], results: int = 1) -> Floats:
        def by_contrast(chunk: Floats) -> Floats:
            parts = [function((chunk[:, None] * own).reshape(len(chunk), -1)) for own in self._loadings]
            return np.stack(parts, axis=1).reshape(-1, len(chunk))

        return self._interleaved(self._plain.each_chunk(by_contrast, results * self._contrasts), results)

    def on_rows(self, rows: Ints) -> Floats:
        distinct, which = np.unique(rows % self._plain.shape[0], return_inverse=True)
        loadings = self._loadings.reshape(self._contrasts, -1)[:, rows]
        return (self._plain.on_rows(distinct)[:, None, which] * loadings).reshape(self.shape[1], len(rows))

    def weighted_gram(self, root: Floats) -> Floats:
        n, p = self._plain.shape
        count = self._contrasts
        weighted = self._loadings * root.reshape(-1, n)
        gram = np.zeros((p, count, p, count))
        for rows in batches(np.arange(n), max(p, count**2)):
            values = self._plain.on_rows(rows)
            weights = np.einsum("akn,bkn->abn", weighted[:, :, rows], weighted[:, :, rows])
            for first, second in zip(*np.triu_indices(count), strict=True):
                gram[:, first, :, second] += (values * weights[first, second]) @ values.T
                gram[:, second, :, first] = gram[:, first, :, second]
        return gram.reshape(p * count, p * count)

    def correlations(self, columns: Ints) -> Floats:
        """Those without any effects, where the contrasts are uncorrelated."""
        plain, contrast = np.divmod(columns, self._contrasts)
        distinct, which = np.unique(plain, return_inverse=True)
        found = np.zeros((len(columns), self._plain.shape[1], self._contrasts))
        found[np.arange(len(columns)), :, contrast] = self._plain.correlations(distinct)[which]
        return found.reshape(len(columns), self.shape[1])

    def sketch(self, members: Ints, late: Callable[[], bool], rng: np.random.Generator) -> Sketch:
        """It is for units of one column, so for two classes."""
        return self._plain.sketch(members, late, rng)


class StagedTerm(Term):
    """A term's effects for each contrast. They are independent, and share the term's prior."""

    inner: Term
    _copies: float
    """How many times each block of the inner precision counts, beyond the inner term's own."""
    _order: int
    """That of a block."""

    def __init__(self, inner: Term, contrasts: Floats, classes: tuple[str, ...]) -> None:
        """`contrasts`, (K, M), turns a column's effects into the classes'."""
        self.inner = inner
        self.own_label = inner.label
        self.start = inner.start
        self.notes = inner.notes
        self._contrasts = contrasts
        self._classes = classes
        grouped = inner.columns if isinstance(inner.columns, Grouped) else None
        self._order = grouped.values.shape[1] if grouped else 1
        self._copies = (contrasts.shape[1] - 1) * (grouped.levels if grouped else 1)
        # Its last entry stays zero, for the pairs of effects of different contrasts.
        self.precision = np.append(inner.precision, 0.0)

    def staged_columns(self, loadings: Floats) -> Floats | Grouped:
        """What `columns` must be, given what each contrast adds to each stage."""
        columns = self.inner.columns
        if not isinstance(columns, Grouped):
            return _expanded(columns, loadings)
        return Grouped(np.tile(columns.level, len(loadings)), _expanded(columns.values.T, loadings).T, columns.levels)

    def attach(self, entries: Ints) -> None:
        self.entries = entries.ravel()
        count = self._contrasts.shape[1]
        places = np.arange(len(self.inner.precision))
        if entries.ndim == 2:
            self.which = places.repeat(count)
            return
        block = np.kron(places.reshape(self._order, -1) + 1, np.eye(count, dtype=np.int64)) - 1
        self.which = np.broadcast_to(block % len(self.precision), entries.shape).ravel()

    @compiled
    def evaluate(self, free: Vector, system: System) -> float:
        total = self.inner.evaluate(free, system)
        given = self.inner.precision
        for j in range(len(given)):
            self.precision[j] = given[j]
        order = self._order
        if order == 1:
            for value in given:
                total += self._copies * math.log(value) / 2
            return total
        return total + self._copies * eliminate(given.copy().reshape(order, order), np.zeros(order)) / 2

    def finish(self, draws: Record) -> TermDraws:
        effects = draws["effects"][:, 0]
        count = self._contrasts.shape[1]
        by_contrast = effects.reshape(*effects.shape[:-1], effects.shape[-1] // count, count)
        by_class = np.moveaxis(by_contrast @ self._contrasts.T.astype(effects.dtype), -1, 1)
        finished: Any = self.inner.finish(draws | {"effects": by_class})
        return replace(finished, responses=self._classes)


class Staging(NamedTuple):
    """All that depends on the stages. Chains can share it."""

    stages: Stages
    columns: Columns
    terms: list[Floats | Grouped]


class Stager(NamedTuple):
    """Makes a `Staging` for any typical probabilities."""

    columns: Columns
    terms: Sequence[StagedTerm]
    contrasts: Floats
    """(K, M), as the terms take them."""
    codes: Ints

    def __call__(self, probabilities: Floats) -> Staging:
        stages = Stages(probabilities, self.codes)
        count = self.contrasts.shape[1]
        constant = np.broadcast_to(self.contrasts.T[:, :, None], (count, *probabilities.shape))
        loadings = stages.change(constant).reshape(count, count, -1)
        # A unit's slab variance is shared out among its columns, and this keeps that of each log odds ratio.
        columns = StagedColumns(self.columns, loadings * math.sqrt(count))
        return Staging(stages, cast(Columns, columns), [term.staged_columns(loadings) for term in self.terms])


class StagedState(SurrogateState):
    """Warm-up moves its stages to the probabilities that the chains have seen."""

    likelihood: SoftmaxLikelihood

    def __init__(self, stager: Stager, slab: Slab, likelihood: SoftmaxLikelihood) -> None:
        self._stager = stager
        staging = stager(likelihood.stages.probabilities(likelihood.known))
        for term, columns in zip(stager.terms, staging.terms, strict=True):
            term.columns = columns
        super().__init__(staging.columns, slab, stager.terms, likelihood)
        self.restage([self], staging)

    @staticmethod
    def restage(states: Sequence["StagedState"], staging: Staging) -> None:
        """Their coefficients and effects stay as they are, and so do the classes' predictors that they have seen."""
        effects = Effects(staging.terms, 1, None)
        rare = None
        for state in states:
            earlier = state.likelihood.stages
            state._witness.convert(lambda eta, earlier=earlier: _moved(eta, earlier, staging.stages))
            state.likelihood.restage(staging.stages)
            state._rare = rare = rare or RareColumns(staging.columns, state.likelihood.expected_events())
            state._columns = state.source.candidates = state.source.stored = staging.columns
            state.source.reader = staging.columns.reader
            state._dense = effects.own
            state.model.system = System(effects)
            state.follow()

    def _staging_here(self) -> Staging:
        self.follow()
        return self._stager(self.likelihood.stages.probabilities(self.likelihood.eta))

    def _climb(self, members_too: bool, rng: np.random.Generator) -> None:
        self.restage([self], self._staging_here())
        super()._climb(members_too, rng)

    def _newton_step(self, members_too: bool) -> None:
        super()._newton_step(members_too)
        self.restage([self], self._staging_here())

    @property
    def _intercepts(self) -> Intercepts:
        named = self._stager.terms[0]
        count = self._stager.contrasts.shape[1] if len(named.inner.precision) else 0
        return Intercepts(self._dense[:count], named.precision[0])

    def approximate(self, states: Sequence[State], earlier: Approximation | None) -> tuple[Approximation, bool]:
        own = cast(Sequence[StagedState], states)
        if not isinstance(earlier, RowApproximation):
            self.restage(own, self._staging_here())
        elif earlier.fits <= 1 and self._acceptances(own)[0] <= constants.GOOD_ACCEPTANCE:
            # The hard rows are then chosen afresh, so it does no harm that the stages change their order.
            stages = self.likelihood.stages
            seen = [stages.probabilities(chain.states).mean(axis=0) for chain in self._seen(own)]
            self.restage(own, self._stager(np.mean(seen, axis=0)))
            anchor = _moved(earlier.surrogate.anchor, stages, self.likelihood.stages)
            earlier = replace(earlier, surrogate=replace(earlier.surrogate, anchor=anchor), condensation=None)
        return super().approximate(states, earlier)


def _moved(eta: Floats, old: Stages, new: Stages) -> Floats:
    return new.origin + new.change(old.by_class(eta))
