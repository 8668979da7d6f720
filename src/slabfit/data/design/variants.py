"""A fit's variants in the genotypes of new samples."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.read.genotypes.alignment import align
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.genotypes.ploidy import ploidies
from slabfit.data.read.genotypes.readers import collect
from slabfit.data.read.stack import Stack, batches

LEAST_SAMPLES = 50
"""Fewer show too little of an allele's frequency to settle a strand."""


def frequencies_at(source: Genotypes, places: Ints) -> Floats:
    """Of the effect alleles at some places, which may repeat."""
    distinct, which = np.unique(places, return_inverse=True)
    return source.choose(distinct).frequency[which]


def aligned_reader(
    variants: pd.DataFrame, source: Genotypes, rows: Ints, needed: Ints, *, impute: bool
) -> Callable[[Ints], Stack]:
    """A function from places among `variants` to the `rows` of `source`, counting the fit's alleles.

    A variant that is absent, or whose strand is in doubt, is empty. Those that are `needed` are counted in a warning,
    or refused if they cannot be imputed.
    """
    can_settle = "frequency" in variants and len(source) >= LEAST_SAMPLES
    found = align(variants, source.variants, source.shared_ids, partial(frequencies_at, source) if can_settle else None)
    if len(lost := needed[found.places[needed] < 0]):
        doubtful = found.doubtful[lost]
        causes = {
            f"not in {source.origin} with those alleles": lost[~doubtful],
            "A/T or C/G, on a strand that is in doubt": lost[doubtful],
        }
        detail = "; ".join(
            f"{len(own):,} {'is' if len(own) == 1 else 'are'} {cause} ({listing(list(map(repr, variants.index[own])))})"
            for cause, own in causes.items()
            if len(own)
        )
        whole = f"Of the {counted(len(needed), 'variant')} that the prediction uses, {detail}."
        if not impute or (found.places < 0).all():
            raise InputError(
                f"{whole} Add them on the fit's strand" + ("." if impute else ', or fit with missing="impute".')
            )
        warnings.warn(f"{whole} They are imputed, and the intervals widen.", stacklevel=5)

    theirs = source.ploidy[found.places, None]
    ours = ploidies(variants)[:, None] if "ploidy" in variants else theirs

    def read(candidates: Ints) -> Stack:
        def columns(some: Ints) -> np.ndarray:
            values = np.full((len(some), len(rows)), np.nan)
            there = found.places[some] >= 0
            values[there] = source.take(found.places[some[there]])[:, rows]
            return np.where(found.swapped[some, None], theirs[some] - values, values) * (ours[some] / theirs[some])

        calls = collect(map(columns, batches(candidates, len(source))), len(rows))
        return Stack((len(rows), len(variants)), ((calls, candidates),))

    return read
