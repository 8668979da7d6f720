"""K among the fitted rows, and how other rows relate to those."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.wording import counted
from slabfit.data.design.kinship.identities import Identities, locate
from slabfit.data.design.kinship.markers import Markers
from slabfit.data.design.kinship.spectrum import digest, orthogonalise, remembered
from slabfit.data.design.rows import KinRows
from slabfit.data.read.genotypes.background import find_variants
from slabfit.data.read.genotypes.opening import open_readers
from slabfit.data.read.genotypes.readers import GenotypeReader
from slabfit.data.read.stack import Stack

NEGLIGIBLE = 1e-4
"""Less of a sample's polygenic variance is not left unknown, but is rounding."""


@dataclass(frozen=True)
class Relationship:
    """The polygenic values of the samples are `loadings` times independent effects, and a leftover.

    The first samples are those of the fitted rows. They have no leftover, and their `loadings` and `values`
    are a `Spectrum`. The others are those that a given matrix has too.
    """

    loadings: np.ndarray
    leftover: Floats
    values: Floats
    sample: Ints
    """(n,): each fitted row's."""
    ids: pd.DataFrame | None
    """Of all the samples."""
    by: str | None
    numbered: bool
    """Whether an index of whole numbers holds IDs."""
    truncated: bool
    default: bool
    """Whether it is what `errors=None` chooses."""
    notes: tuple[str, ...] = ()
    markers: Markers | None = None
    home: tuple[str, ...] = ()
    """The genotype files that were given as the matrix."""
    has_candidates: bool = False
    """Whether the candidates are among what it comes from."""
    region_share: float = 0.0
    """If it leaves out the candidates' chromosome: the share of the genome's variants that lie among them."""
    probe: Callable[[Ints], list[Floats]] | None = None
    """If truncated: from some samples to estimates of their whole K. It is not saved."""

    @property
    def rows(self) -> KinRows:
        """The fitted rows."""
        return KinRows(self.loadings, self.leftover, self.sample)

    @property
    def counts(self) -> Floats:
        """The rows of each fitted sample."""
        return np.bincount(self.sample).astype(np.float64)

    def subset(self, positions: Ints) -> "Relationship":
        """For some of the fitted rows. K is the same, and the other fitted samples follow those that are left."""
        inside, sample, counts = np.unique(self.sample[positions], return_inverse=True, return_counts=True)
        outside = np.setdiff1d(self.sample, inside)

        def compute() -> tuple[np.ndarray, Floats, Floats]:
            (loadings, values), rotation = orthogonalise(self.loadings[inside], counts * 1.0)
            others = self.loadings[outside] @ rotation
            left = leftovers(np.sum(self.loadings[outside].astype(np.float64) ** 2, axis=1), others)
            return np.vstack([loadings, others], dtype=np.float32), np.append(np.zeros(len(inside)), left), values

        key = "fold", digest(self.loadings, inside, counts, outside)
        loadings, leftover, values = remembered(key, compute, lambda found: found[0].nbytes)
        kept = {"ids": None, "markers": None, "home": (), "probe": None}
        return replace(self, loadings=loadings, leftover=leftover, values=values, sample=sample, **kept)

    def held_out(self, positions: Ints, trained: "Relationship") -> KinRows:
        """Some fitted rows, as new rows for the `subset` of all the others."""
        inside = np.unique(np.delete(self.sample, positions))
        order = np.append(inside, np.setdiff1d(self.sample, inside))
        return replace(trained.rows, sample=np.argsort(order)[self.sample[positions]])

    def encode(self, new: Identities, candidates: Stack) -> KinRows:
        """New rows: by their genotypes where K came from such, else by ID. Any others are unrelated to all."""
        ids = new.ids(self.by, numbered=self.numbered)
        count = len(new.kept)
        markers = self.markers
        if markers is not None and markers.columns is not None:
            return self._by_markers(candidates.chosen(markers.columns), None, np.arange(count))
        known = locate(ids, self.ids, count)
        if self.home and ids is not None and (known < 0).any():
            readers = open_readers(self.home)
            there = (places := locate(ids, readers[0].samples, count)) >= 0
            if there.all() or (there.any() and new.genotypes is None):
                return self._by_genotypes(readers, places)
        if markers is not None and new.genotypes is not None and not (self.home and (known >= 0).all()):
            return self._by_genotypes(new.genotypes.readers, new.places)
        return self._with_strangers(replace(self.rows, sample=known), ids)

    def _by_genotypes(self, readers: tuple[GenotypeReader, ...], places: Ints) -> KinRows:
        assert self.markers is not None and self.markers.variants is not None
        calls, swapped = find_variants(self.markers.variants, readers)
        if lacking := calls.shape[1] - sum(len(at) for _, at in calls.parts):
            warnings.warn(
                f"{readers[0].files[0]} lacks {lacking:,} of the {counted(calls.shape[1], 'variant')} behind K, "
                "or has them on a strand that is in doubt. The polygenic values rest on the others.",
                stacklevel=5,
            )
        samples, which = np.unique(places[places >= 0], return_inverse=True)
        sample = np.full(len(places), -1)
        sample[places >= 0] = which
        return self._with_strangers(self._by_markers(calls.pick(samples), swapped, sample), None)

    def _by_markers(self, calls: Stack, swapped: np.ndarray | None, sample: Ints) -> KinRows:
        assert self.markers is not None
        counts = self.counts
        loadings, diagonal = self.markers.project(
            calls, swapped, self.loadings[: len(counts)] * counts[:, None] / self.values
        )
        return KinRows(loadings, leftovers(diagonal, loadings) * (not self.truncated), sample)

    def _with_strangers(self, rows: KinRows, ids: pd.DataFrame | None) -> KinRows:
        """Rows of sample -1 get samples that are unrelated to all, one for each ID."""
        if not (strange := rows.sample < 0).any():
            return rows
        warnings.warn(
            f"K does not relate {counted(int(strange.sum()), 'new row')} to the fitted ones, so no polygenic value is "
            "added there, and the intervals widen. Give them IDs that K has, or their genotypes if K came from such.",
            stacklevel=5,
        )
        known, which = np.unique(rows.sample[~strange], return_inverse=True)
        labels = (
            np.arange(strange.sum()) if ids is None else pd.factorize(ids["IID"][strange], use_na_sentinel=False)[0]
        )
        sample = np.empty(len(strange), np.int64)
        count = labels.max() + 1
        sample[~strange], sample[strange] = which, len(known) + labels
        loadings = np.vstack([rows.loadings[known], np.zeros((count, len(self.values)), rows.loadings.dtype)])
        return KinRows(
            loadings, np.append(rows.leftover[known], np.full(count, self.values.sum() / len(self.sample))), sample
        )


def leftovers(diagonal: Floats, loadings: Floats) -> Floats:
    """The polygenic variance that the fitted samples do not share."""
    left = diagonal - np.einsum("ir,ir->i", loadings, loadings)
    return np.where(left > NEGLIGIBLE, left, 0.0)
