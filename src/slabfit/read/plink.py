"""PLINK's filesets, and the codes of its phenotype files."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.exceptions import InputError
from slabfit.memory import require_memory
from slabfit.read.sources import ArraySource, require_candidates
from slabfit.read.stack import GAP
from slabfit.read.table import Header, Table, fold

_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_CHROMOSOMES = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT"}


def is_fileset(value: Any) -> bool:
    """Whether a value is the path of a `.bed`."""
    return isinstance(value, str | os.PathLike) and Path(value).suffix.lower() == ".bed"


def read_fileset(path: Path) -> ArraySource:
    """Counts of the first allele. A variant without an ID of its own is named by its position, and alleles."""
    try:
        from bed_reader import open_bed
    except ImportError:
        raise InputError("Reading PLINK files needs bed-reader: pip install 'slabfit[plink]'.") from None
    try:
        with open_bed(path) as bed:
            require_candidates(bed.sid_count)
            require_memory((bed.iid_count + 200) * bed.sid_count, f"the genotypes in {path}")
            samples = Table.of(pd.DataFrame({"FID": bed.fid, "IID": bed.iid}), str(path.with_suffix(".fam")))
            fields = (bed.chromosome, bed.bp_position, bed.allele_1, bed.allele_2)
            variants = [f"{c} {at} {a} {b}" for c, at, a, b in zip(*(part.tolist() for part in fields), strict=True)]
            names, calls = bed.sid.tolist(), bed.read(dtype="int8", order="F")
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the PLINK set {path}, with its .bim and .fam: {error}") from None
    for parts in (2, 4, 5):
        counts = Counter(names)
        for j in [j for j, name in enumerate(names) if name == "." or counts[name] > 1]:
            names[j] = ":".join([*variants[j].split(), str(j + 1)][:parts])
    return ArraySource(calls, Header(names, str(path.with_suffix(".bim"))), samples, variants)


def aligned(source: ArraySource, names: list[str], variants: list[str], needed: Collection[int]) -> ArraySource:
    """A fit's `variants` in another fileset, under the fit's `names` and counting the fit's alleles."""
    theirs, sites, origin = source.variants or [], defaultdict(list), source.header.origin
    for place, variant in enumerate(theirs):
        sites[_site(variant)].append(place)
    sites.pop(None, None)
    found = {}
    for j, variant in enumerate(variants):
        # The ID decides among duplicates, and finds a variant whose position is unknown or of another build.
        here = sites.get(_site(variant), [])
        named = [source.header.place(names[j])] if names[j] in source.header else []
        for strand, place in product((False, True), [*(set(here) & set(named)), *here, *named]):
            if (swapped := _swapped(variant.translate(_COMPLEMENT) if strand else variant, theirs[place])) is not None:
                found[j] = place, swapped, strand
                break
    if any(strand for *_, strand in found.values()):
        # On the other strand, an A/T or C/G variant looks just like one with its alleles swapped.
        found = {j: at for j, at in found.items() if _swapped(variants[j].translate(_COMPLEMENT), variants[j]) is None}
    for j in (j for j in needed if j not in found):
        raise InputError(
            f"The variant {names[j]!r} ({variants[j]}) is not in {origin} with those alleles, or its strand is in "
            "doubt, as an A/T or C/G variant's is where others are flipped. Add it, or put all on the fit's strand."
        )
    places, swapped, _ = np.array(list(found.values()), dtype=np.int64).reshape(-1, 3).T
    require_memory(len(source) * len(places), f"the genotypes of {origin}")
    calls = source.array[:, places]
    for column in (calls[:, k] for k in np.flatnonzero(swapped)):
        np.subtract(2, column, out=column, where=column != GAP)
    return ArraySource(calls, Header([names[j] for j in found], origin), source.samples)


def _site(variant: str) -> tuple[str, str] | None:
    chromosome, position, *_ = variant.upper().removeprefix("CHR").split()
    return None if position == "0" else (_CHROMOSOMES.get(chromosome, chromosome), position)


def _swapped(ours: str, theirs: str) -> bool | None:
    """Whether two variants have their alleles the other way round; `None` if they have different ones."""
    mine, other = ours.upper().split()[2:], theirs.upper().split()[2:]
    for swapped, alleles in ((False, other), (True, other[::-1])):
        # PLINK writes 0 or . for an allele that no sample has.
        known = [a == b for a, b in zip(mine, alleles, strict=True) if a not in "0." and b not in "0."]
        if mine == alleles or (known and all(known)):
            return swapped
    return None


def leading_columns(header: Header) -> int:
    """How many columns describe the samples, at the start of one of PLINK's tables; 0 in any other table."""
    names = [fold(name) for name in header.names[:6]]
    if names == ["fid", "iid", "pat", "mat", "sex", "phenotype"]:
        return 6
    return 2 if names[:2] == ["fid", "iid"] else int(names[:1] == ["iid"])


def decoded(table: Table, responses: Collection[str] = ()) -> Table:
    """One of PLINK's tables with -9 as an empty cell. A response that may hold its case codes is refused."""
    if table.header.find("IID") is None:
        return table
    # Other programs head a column IID too. There, -9 is a code only if no other value comes near it.
    certain, emptied = (lead := leading_columns(table.header)) > 1 or table.header.names[0] == "#IID", {}
    clear = (table.frame.min(numeric_only=True) > -9).reindex(table.frame.columns, fill_value=False).to_numpy()
    for place in (lead + np.flatnonzero(~clear[lead:])).tolist() if lead < 6 else (5,):
        numbers = np.asarray(pd.to_numeric(column := table.column(place), errors="coerce"), dtype=float)
        if (coded := numbers == -9).any() and (certain or not (numbers[~coded] <= -5).any()):
            emptied[place] = column.mask(coded)
    table = table.with_columns(emptied, "Read -9 as an empty cell, as PLINK does")
    for name in responses if certain else ():
        if set(pd.to_numeric(table.named(name), errors="coerce").dropna()) == {0, 1, 2}:
            raise InputError(
                f"The response {name!r} holds 0, 1 and 2. To PLINK these are missing, control and case: if so, write "
                f"NA for 0. If they are counts, write I({name}) in the formula."
            )
    return table
