"""From the arguments of `Kinship` to a `Relationship`."""

import os
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.util.hashing import hash_pandas_object

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import counted, listing
from slabfit.data.design.candidates import Candidates
from slabfit.data.design.kinship.identities import Identities, locate
from slabfit.data.design.kinship.king import KING_SLACK, centred_king
from slabfit.data.design.kinship.markers import Markers
from slabfit.data.design.kinship.relationship import Relationship, leftovers
from slabfit.data.design.kinship.spectrum import (
    ROUNDED,
    KinshipSpectrum,
    decompose,
    digest,
    lately_remembered,
    rank_for,
    remembered,
)
from slabfit.data.read.genotypes.background import (
    GENOME_WIDE,
    LEAST_FREQUENCY,
    MOST_VARIANTS,
    common_variants,
    evenly,
    is_genome_wide,
    stamp,
    stamp_of,
    whole_files,
)
from slabfit.data.read.genotypes.opening import Genotypes, is_genotypes, open_readers
from slabfit.data.read.genotypes.ploidy import DIPLOID, diploid_calls
from slabfit.data.read.genotypes.readers import GenotypeReader, collect, is_common
from slabfit.data.read.genotypes.variants import chromosome_key
from slabfit.data.read.kinship import kinship_files, read_kinship
from slabfit.data.read.packed import Packed
from slabfit.data.read.stack import Stack, batches

ASYMMETRY = 1e-3
"""The most, beside a mean diagonal of 1, that is taken for rounding."""
PROBED = 4000
"""The markers from which the `relatedness` check estimates K."""


def has_genome(identities: Identities) -> bool:
    """Whether the candidates come from genome-wide files, whatever their region."""
    if (genotypes := identities.genotypes) is None:
        return False
    return remembered(("wide", stamp_of(genotypes.readers)), partial(is_genome_wide, genotypes.readers), lambda _: 0)


def relate(
    identities: Identities, base: Candidates, matrix: Any, by: str | None, rank: int | None
) -> tuple[Relationship, tuple[Path, ...]]:
    """K for the fitted rows, and the files that were read for it."""
    if matrix is None and identities.genotypes is None:
        return _from_candidates(identities, base, by, rank), ()
    if matrix is not None and not is_genotypes(matrix):
        return _from_matrix(identities, matrix, by, rank)
    left_out = None
    share = 0.0
    if matrix is None and identities.genotypes is not None:
        source, left_out, share = _without_own_chromosome(identities.genotypes)
        places = identities.places[identities.kept]
    else:
        source = common_variants(matrix) if isinstance(matrix, Genotypes) else background(open_readers(matrix))
        places = _require_samples(identities, source.samples, by, source.origin)
    samples, sample = np.unique(places, return_inverse=True)
    calls = source.stack.pick(samples)
    if isinstance(matrix, Genotypes):
        calls = _hard_calls(calls, source.ploidy)
    key = stamp_of(source.readers), digest(source.homes, hash_pandas_object(source.variants).to_numpy(), samples)
    found = _from_markers(key, partial(Markers.of, calls, source.variants, None), sample, by, rank)
    home = () if matrix is None else tuple(str(reader.files[0].absolute()) for reader in source.readers)
    default = matrix is None and rank is None and has_genome(identities)
    whence = f"from {counted(source.shape[1], 'variant')} of {source.origin}"
    if left_out is not None:
        whence += f", without the candidates' chromosome {left_out}"
    ids = source.samples.iloc[samples].reset_index(drop=True)
    found = replace(found, ids=ids, home=home, default=default, notes=_notes(found, whence))
    return replace(found, has_candidates=matrix is None and left_out is None, region_share=share), source.files


def _without_own_chromosome(candidates: Genotypes) -> tuple[Genotypes, str | None, float]:
    """The variants for a K, the chromosome that was left out of them, and the candidates' share of the genome.

    With a region's own chromosome in K, the polygenic values would take a part of every effect there.
    """
    source = background(candidates.readers)
    own = {chromosome_key(name): name for name in candidates.variants["chromosome"].dropna().unique()}
    if len(own) != 1:
        return source, None, 0.0
    ((key, name),) = own.items()
    codes, names = pd.factorize(source.variants["chromosome"], use_na_sentinel=False)
    is_own = np.array([chromosome_key(str(other)) == key for other in names])[codes]
    if np.count_nonzero(~is_own) < GENOME_WIDE // 2:
        return source, None, 0.0
    positions = candidates.variants["position"]
    inside = source.variants["position"].between(positions.min(), positions.max()).to_numpy(bool, na_value=False)
    return source.choose(np.flatnonzero(~is_own)), str(name), float(np.mean(is_own & inside))


def last_decomposition() -> Callable[[], object]:
    """That of the last K, as a function which spares another process the work. It holds no genotypes."""
    for key, value, size in lately_remembered():
        match value:
            case (Markers() as markers, spectrum):
                return partial(_recall, key, (replace(markers, calls=None, variants=None), spectrum), size)
            case KinshipSpectrum():
                return partial(_recall, key, value, size)
    raise LookupError("No K has been decomposed.")


def _recall(key: Hashable, value: object, size: int) -> object:
    return remembered(key, lambda: value, lambda _: size)


def background(readers: tuple[GenotypeReader, ...]) -> Genotypes:
    """The variants of whole files that K comes from."""

    def size(found: Genotypes) -> int:
        return sum(calls.array.nbytes for calls in found.calls if not isinstance(calls.array.base, np.memmap))

    key = "background", stamp_of(readers)
    return remembered(key, lambda: common_variants(whole_files(readers)), size)


def halves(calls: Stack, samples: Ints) -> list[Floats]:
    """Two estimates of K among some samples: from evenly spaced markers of the first half, and of the second."""
    parts = np.array_split(evenly(calls.shape[1], PROBED), 2)
    markers = [Markers.of(_copied(calls.pick(samples), part), None, None) for part in parts]
    return [own.kinship(own.calls) for own in markers if own.calls is not None]


def _copied(calls: Stack, columns: Ints) -> Stack:
    block = collect(map(calls.take, batches(columns, calls.shape[0])), calls.shape[0])
    return Stack((calls.shape[0], len(columns)), ((block, np.arange(len(columns))),))


def _hard_calls(calls: Stack, ploidy: Ints) -> Stack:
    """As a reader's `hard_calls` gives them."""
    if all(isinstance(block, Packed) for block, _ in calls.parts) and (ploidy == DIPLOID).all():
        return calls
    columns = np.arange(calls.shape[1])
    rounded = (diploid_calls(calls.take(some), ploidy[some, None]) for some in batches(columns, calls.shape[0]))
    return Stack(calls.shape, ((collect(rounded, calls.shape[0]), columns),))


def _from_candidates(identities: Identities, base: Candidates, by: str | None, rank: int | None) -> Relationship:
    sample = np.arange(len(identities.kept))
    if by is not None:
        sample = pd.factorize(identities.table.named(by).iloc[identities.kept])[0]
    if not len(columns := np.flatnonzero(base.matrix.sd > 0)):
        raise InputError("Kinship needs matrix=, or candidates from which to compute K, such as genotypes.")
    stack = base.matrix.stack.pick(np.unique(sample, return_index=True)[1])
    glance = stack.take(columns[evenly(len(columns), 50)])
    if np.nanmin(glance) >= 0 and np.nanmax(glance) <= 2:
        columns = columns[is_common(base.mean[columns] / 2, LEAST_FREQUENCY)]
    calls = _copied(stack, columns := columns[evenly(len(columns), MOST_VARIANTS)])
    key = digest(columns, calls.parts[0][0].array.T)
    found = _from_markers(key, partial(Markers.of, calls, None, columns), sample, by, rank)
    return replace(found, notes=_notes(found, f"from {len(columns):,} of the candidates"), has_candidates=True)


def _from_markers(
    key: Hashable, measured: partial[Markers], sample: Ints, by: str | None, rank: int | None
) -> Relationship:
    def size(found: tuple[Markers, KinshipSpectrum]) -> int:
        own = found[0].calls.parts[0][0].array if found[0].weights is None and found[0].calls else found[0].weights
        return found[1].loadings.nbytes + getattr(own, "nbytes", 0)

    counts = np.bincount(sample).astype(np.float64)
    rank = rank_for(len(counts), rank)
    markers, spectrum = remembered((key, digest(counts), rank), lambda: measured().decomposed(counts, rank), size)
    found = _relationship(spectrum, sample, by, rank)
    if markers.calls is None:  # It came from another process.
        markers = replace(markers, calls=measured.args[0], variants=measured.args[1])
    assert markers.calls is not None
    probed = found.truncated and len(markers.mean) > 1
    return replace(found, markers=markers, probe=partial(halves, markers.calls) if probed else None)


def _relationship(spectrum: KinshipSpectrum, sample: Ints, by: str | None, rank: int) -> Relationship:
    (m, kept) = spectrum.loadings.shape
    loadings = spectrum.loadings
    truncated = kept == rank < m and _share(loadings) < 1 - 1e-5
    return Relationship(loadings, np.zeros(m), spectrum.values, sample, None, by, False, bool(truncated), False)


def _share(loadings: Floats) -> float:
    return float(np.einsum("ir,ir->", loadings, loadings, dtype=np.float64)) / len(loadings)


def _notes(found: Relationship, whence: str) -> tuple[str, ...]:
    m = len(found.counts)
    share = _share(found.loadings[:m])
    kept = f" It keeps its {counted(len(found.values), 'leading eigenvector')}, which hold {share:.1%} of its trace."
    return (f"K relates {counted(m, 'sample')}, {whence}.{kept * found.truncated}",)


def _require_samples(identities: Identities, theirs: pd.DataFrame, by: str | None, origin: str) -> Ints:
    """Each fitted row's place among their samples."""
    if (ids := identities.ids(by, numbered=True)) is None:
        raise InputError(f"Kinship: name the data's column of IDs in by=, so that its rows can be found in {origin}.")
    ids = ids.iloc[identities.kept].reset_index(drop=True)
    if (lacking := (places := locate(ids, theirs, len(ids))) < 0).any():
        names = list(map(repr, ids["IID"][lacking].unique()))
        raise InputError(
            f"Kinship: {origin} lacks {counted(len(names), 'sample')} of the data: {listing(names)}. It has "
            f"{listing(list(map(repr, theirs['IID'])), 3)}. Leave those rows out, or name the column of IDs in by=."
        )
    return places


def _from_matrix(
    identities: Identities, given: Any, by: str | None, rank: int | None
) -> tuple[Relationship, tuple[Path, ...]]:
    read = partial(read_kinship, given)
    own = kinship_files(Path(given).expanduser()) if isinstance(given, str | os.PathLike) else ()
    matrix, ids, files, from_king = (
        remembered(("file", stamp(own)), read, lambda found: found.matrix.nbytes) if own else read()
    )
    origin = str(files[0]) if files else "the matrix"
    order = ""
    numbered = ids is not None
    genotypes = identities.genotypes
    rows = len(identities.table)
    filed = isinstance(given, str | os.PathLike)
    if ids is not None:
        places = _require_samples(identities, ids, by, origin)
    elif genotypes is not None and len(genotypes) == len(matrix) and (filed or len(matrix) != rows):
        ids = genotypes.samples
        places = identities.places[identities.kept]
        order = genotypes.origin
    elif len(matrix) == rows:
        ids = identities.ids(by, numbered=False)
        places = identities.kept
        order = "the data"
        if ids is not None and by is not None:
            codes = ids.groupby(list(ids), sort=False, dropna=False).ngroup().to_numpy()
            first = np.unique(codes, return_index=True)[1]
            matrix = matrix[np.ix_(first, first)]
            ids = ids.iloc[first]
            places = codes[places]
        ids = None if ids is None or ids.dropna().duplicated().any() else ids
    else:
        raise InputError(
            f"Kinship: {origin} has {len(matrix):,} rows and no IDs, and the data have {rows:,} rows. Give it a row "
            "for each of those, in their order, or make it a frame that is labelled by ID."
        )
    samples, sample = np.unique(places, return_inverse=True)
    require_memory(16 * len(samples) ** 2, f"K among {len(samples):,} samples")
    if from_king:
        matrix = centred_king(matrix, samples, origin)
    kinship = matrix[np.ix_(samples, samples)].astype(np.float64)
    counts = np.bincount(sample).astype(np.float64)
    kinship /= (scale := _require_sound(kinship, origin))
    rank = rank_for(len(samples), rank)
    decomposed = partial(decompose, kinship, counts, rank, KING_SLACK if from_king else ROUNDED)
    spectrum = remembered((digest(kinship, counts), rank), decomposed, lambda s: s.loadings.nbytes)
    found = _relationship(spectrum, sample, by, rank)
    if ids is not None:
        others = np.setdiff1d(np.arange(len(matrix)), samples)
        between = matrix[np.ix_(others, samples)] / scale
        diagonal = matrix[others, others] / scale
        known = np.isfinite(between).all(axis=1) & np.isfinite(diagonal)
        loadings = between[known] @ (spectrum.loadings * counts[:, None] / spectrum.values)
        found = replace(
            found,
            loadings=np.vstack([spectrum.loadings, loadings], dtype=np.float32),
            leftover=np.append(found.leftover, leftovers(diagonal[known], loadings) * (not found.truncated)),
            ids=ids.iloc[np.append(samples, others[known])].reset_index(drop=True),
        )
    notes = _notes(found, f"from {origin}" + f", taken to be in the order of {order}" * bool(order))
    probe = partial(_block, matrix, samples) if found.truncated else None
    return replace(found, numbered=numbered, notes=notes, probe=probe), files


def _block(matrix: np.ndarray, places: Ints, samples: Ints) -> list[Floats]:
    return [matrix[np.ix_(places[samples], places[samples])].astype(np.float64)]


def _require_sound(kinship: Floats, origin: str) -> float:
    """Returns its mean diagonal."""
    if not np.isfinite(kinship).all():
        raise InputError(f"Kinship: {origin} has an empty or infinite entry among the fitted samples. Fill it.")
    if not (scale := float(kinship.diagonal().mean())) > 0:
        raise InputError(
            f"Kinship: {origin} has the mean diagonal {scale:g}. Give positive relationships, not distances."
        )
    for some in batches(np.arange(len(kinship)), len(kinship)):
        if (gap := np.abs(kinship[some] - kinship[:, some].T).max()) > ASYMMETRY * scale:
            raise InputError(
                f"Kinship: {origin} is not symmetric: two entries that should be equal differ by {gap:.3g}. Put its "
                "rows and columns in one order, and fill both triangles."
            )
    return scale
