"""The columns that the sampler sees for each unit, and the way back to the user's.

A unit of m columns has the slab `theta | t ~ Normal(0, t I / m)`. A group is whitened for it, so that `X'X = n I` on
its rank; a text column is scaled as `factors.py` says. Rotating theta leaves that slab alone, so a unit's columns are
always turned to be uncorrelated, which lets the warm-up add up their scores. A bend's come so, and on its scale.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from slabfit.base import limits
from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Matrix
from slabfit.data.design.units import Units
from slabfit.data.read.stack import batches

COLLINEAR = 1e-6
"""A direction in a group with less than this share of the largest one's spread is rounding."""


class Blocks(NamedTuple):
    """G units of one shape: w of the user's columns make m of the sampler's."""

    sources: Ints
    """(G, w)."""
    weights: Floats
    """(G, m, w)."""
    sd: Floats
    """(G, m)."""


class Basis:
    """The sampler's k columns, unit by unit in the order of their leaders.

    Attributes:
        leaders: (units,): as candidates of the design.
        singles: How many units come before the products and the bends; and `unbent`, before the bends.
        least_panel: The fewest columns worth a call of `products`. Products of pairs go faster many rows at a time.
        starts: (units + 1,): each one's first column, then k.
        origin: (p,): what the user's columns are centred on.
        matrix, centre: The columns, and what is still to be subtracted from them.
        sd, offset: (k,): each column's spread, and its mean less `centre`.
        scale: (k,): what it is still to be divided by. Zero where it cannot enter.
    """

    def __init__(self, design: Design, units: Units, *, standardize: bool, centred: bool) -> None:
        p = len(design.candidates)
        self.origin = design.mean if centred else np.zeros(p)
        self.leaders = np.flatnonzero(units.leads(p))
        self._blocks = list(_blocks(design, units, standardize))
        widths = np.ones(len(self.leaders), np.int64)
        numbers = [np.searchsorted(self.leaders, block.sources[:, 0]) for block in self._blocks]
        for block, own in zip(self._blocks, numbers, strict=True):
            widths[own] = block.sd.shape[1]
        self.unbent = len(self.leaders) - len(design.bend_columns)
        widths[self.unbent :] = design.bend_columns.shape[1]
        self.starts = np.append(0, np.cumsum(widths))
        self._source = np.repeat(self.leaders, widths)
        bent = slice(self.starts[self.unbent], None)
        self._source[bent] = design.bend_columns.ravel()
        self.sd = design.sd[self._source]
        self.scale = self.sd * 1.0 if standardize else (self.sd > 0) * 1.0
        self.scale[bent] = np.repeat(design.sd[design.bend_columns[:, 0]] > 0, design.bend_columns.shape[1])
        self.offset = (design.mean - self.origin)[self._source]
        # For each column: its kind of block or -1, its unit among those, and its place in the unit.
        self._home = np.full((3, len(self.sd)), -1, np.int32)
        for kind, (block, own) in enumerate(zip(self._blocks, numbers, strict=True)):
            unit, place = np.indices(block.sd.shape)
            columns = self.starts[own, None] + place
            self._home[:, columns] = np.full(unit.shape, kind), unit, place
            self.sd[columns] = block.sd
            self.scale[columns] = 1.0
            self.offset[columns] = np.matvec(block.weights, (design.mean - self.origin)[block.sources])
        self.singles = int(np.searchsorted(self.leaders, design.singles))
        self.least_panel = 64 * (1 + min(design.unbent - design.singles, design.singles))
        self._same = self.unbent == design.unbent
        self.matrix = design.rows.candidates if self._same else Transformed(design.rows.candidates, self)
        self.centre = self.origin if self._same else np.zeros(len(self.sd))

    def take(self, matrix: Matrix, columns: Ints) -> Floats:
        """Some columns, (len(columns), n), centred."""
        kinds, units, places = self._home[:, columns]
        values = np.empty((len(columns), matrix.shape[0]))
        sources = self._source[columns[kinds < 0]]
        values[kinds < 0] = matrix.take(sources) - self.origin[sources, None]
        for kind in np.unique(kinds[kinds >= 0]):
            here = kinds == kind
            block = self._blocks[kind]
            own, which = np.unique(units[here], return_inverse=True)
            values[here] = (block.weights[own] @ _centred(matrix, block.sources[own], self.origin))[which, places[here]]
        return values

    def products(self, matrix: Matrix, vectors: Floats, start: int, stop: int) -> Floats:
        """`vectors` times the centred columns from `start` to `stop`."""
        kinds, units, places = self._home[:, start:stop]
        found = [(kinds == kind, self._blocks[kind]) for kind in np.unique(kinds[kinds >= 0])]
        alone = self._source[start:stop][kinds < 0]
        needed = np.unique(np.concatenate([alone, *(block.sources[units[here]].ravel() for here, block in found)]))
        if needed[-1] - needed[0] < 2 * len(needed):
            first = int(needed[0])
            last = int(needed[-1]) + 1
            raw = matrix.products(vectors, first, last, self.origin[first:last])[:, needed - first]
        else:
            parts = batches(needed, matrix.shape[0])
            raw = np.hstack([vectors @ _centred(matrix, some, self.origin).T for some in parts])
        result = np.empty((len(vectors), stop - start))
        result[:, kinds < 0] = raw[:, np.searchsorted(needed, alone)]
        for here, block in found:
            own, which = np.unique(units[here], return_inverse=True)
            turned = block.weights[own] @ raw.T[np.searchsorted(needed, block.sources[own])]
            result[:, here] = turned[which, places[here]].T
        return result

    def restore(self, theta: csr_array, responses: int = 1) -> csr_array:
        """Coefficients of these columns, (any, R * k), as those of the design's candidates, (any, R * p)."""
        if self._same:
            return theta
        response, columns = np.divmod(theta.indices, len(self.sd))
        rows = np.repeat(np.arange(theta.shape[0]), np.diff(theta.indptr)) * responses + response
        kinds, units, places = self._home[:, columns]
        parts = [(theta.data[kinds < 0], rows[kinds < 0], self._source[columns[kinds < 0]])]
        order = np.flatnonzero(kinds >= 0)
        leader = self._source[columns[order]]
        order = order[np.argsort(leader, kind="stable")]
        leader = np.sort(leader)
        for entries in np.split(order, np.flatnonzero(np.diff(leader)) + 1) if len(order) else ():
            block = self._blocks[kinds[entries[0]]]
            unit = units[entries[0]]
            drawn, which = np.unique(rows[entries], return_inverse=True)
            own = np.zeros((len(drawn), block.sd.shape[1]))
            own[which, places[entries]] = theta.data[entries]
            sources = block.sources[unit]
            parts.append(
                ((own @ block.weights[unit]).ravel(), drawn.repeat(len(sources)), np.tile(sources, len(drawn)))
            )
        data, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        (rows, response) = np.divmod(rows, responses)
        p = len(self.origin)
        return csr_array((data, (rows, response * p + columns)), shape=(theta.shape[0], responses * p))


@dataclass(frozen=True)
class Transformed:
    """The columns of a `Basis` on some rows, computed as they are read. See `Filled`."""

    source: Matrix
    basis: Basis

    @property
    def shape(self) -> tuple[int, int]:
        return self.source.shape[0], len(self.basis.sd)

    def pick(self, rows: Ints) -> "Transformed":
        return Transformed(self.source.pick(rows), self.basis)

    def take(self, columns: Ints) -> Floats:
        return self.basis.take(self.source, columns)

    def products(self, vectors: Floats, start: int, stop: int, centre: Floats) -> Floats:
        return self.basis.products(self.source, vectors, start, stop) - np.outer(vectors.sum(axis=1), centre)


def _centred(matrix: Matrix, sources: Ints, origin: Floats) -> Floats:
    """The columns `sources`, of any shape, with a last axis for the rows."""
    values = matrix.take(sources.ravel()).reshape(*sources.shape, -1)
    values -= origin[sources][..., None]
    return values


def _blocks(design: Design, units: Units, standardize: bool) -> Iterator[Blocks]:
    """The groups and text columns, by their shape. One that is constant is left as its leader."""
    alike = defaultdict(list)
    shapes = defaultdict(list)
    inside = {members[0]: name for name, members in design.factors.items()}
    widest = int(np.diff(units.starts).max(initial=0))
    require_memory(32 * widest * max(widest, len(design.rows)), f"a unit of {widest:,} columns")
    before_bends = len(units) - len(design.bend_columns)
    for name, members, factor in islice(zip(units.names, units, units.factors, strict=True), before_bends):
        if len(members) > 1 and design.sd[members].any():
            first = _first_basis(design, name, members, inside, standardize, whole=factor is not None)
            alike[first.shape, factor is None and standardize].append((members, first))
    for ((width, _), whiten), found in alike.items():
        for some in batches(np.arange(len(found)), width * max(len(design.rows), width), 2**21):
            sources, first = (np.array([found[j][part] for j in some]) for part in (0, 1))
            for block in _turned(design, sources, first, whiten=whiten):
                _require_width(units.name(int(block.sources[0, 0]), design.candidates), block.sd.shape[1])
                shapes[block.weights.shape[1:]].append(block)
    return (Blocks(*map(np.concatenate, zip(*parts, strict=True))) for parts in shapes.values())


def _first_basis(
    design: Design, name: object, members: Ints, factors: dict[int, str], standardize: bool, *, whole: bool
) -> Floats:
    """(w, c): contrasts for the text columns among `members`, and a scale for each other column."""
    if whole:
        factor = design.factor(factors[int(members[0])])
        _require_width(name, factor.width)
        return factor.basis()
    texts = [design.factor(factors[j]) for j in members.tolist() if j in factors]
    numbers = np.setdiff1d(members, np.concatenate([text.columns for text in texts])) if texts else members
    scales = np.diag(1 / design.sd[numbers] if standardize else np.ones(len(numbers)))
    if not texts:
        return scales
    order = np.argsort(np.concatenate([numbers, *(text.columns for text in texts)]))
    return block_diag(scales, *(text.basis() for text in texts))[order]


def _turned(design: Design, sources: Ints, first: Floats, *, whiten: bool) -> Iterator[Blocks]:
    """Turn each unit to its principal axes. If `whiten`, drop those without spread and scale the rest."""
    values = first.swapaxes(1, 2) @ _centred(design.rows.candidates, sources, design.mean)
    count, width, n = values.shape
    if design.counts is not None:
        values *= np.sqrt(design.counts / design.counts.mean())
    # The axes are those of the triangle, which is far smaller than the columns and as accurate.
    triangle = np.linalg.qr(values.swapaxes(1, 2), mode="r")
    _, singular, axes = np.linalg.svd(triangle, full_matrices=not whiten)
    sd = np.zeros(axes.shape[:2])
    sd[:, : singular.shape[1]] = singular / np.sqrt(n)
    weights = axes @ first.swapaxes(1, 2)
    ranks = np.count_nonzero(sd > COLLINEAR * sd[:, :1], axis=1) if whiten else np.full(count, width)
    for rank in np.unique(ranks[ranks > 0]):
        own = weights[ranks == rank, :rank]
        spread = sd[ranks == rank, :rank]
        unit = spread if whiten else np.ones(spread.shape)
        yield Blocks(sources[ranks == rank], own / unit[:, :, None], spread / unit)


def _require_width(name: object, width: int) -> None:
    if width > limits.UNIT_WIDTH:
        raise InputError(
            f"{name!r} has {width:,} independent columns that enter together, more than the limit of "
            f"{limits.UNIT_WIDTH:,}. Split it, merge its levels, or leave it out."
        )
