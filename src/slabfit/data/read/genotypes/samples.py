"""The files that list a genotype file's samples: `.fam`, `.psam` and `.sample`."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.data.read.compression import open_text
from slabfit.data.read.genotypes.readers import read_fields

_COLUMN_TYPES = {"0", "D", "C", "P", "B"}
"""What the second line of a `.sample` holds."""


def plink_samples(path: Path) -> pd.DataFrame:
    """Of a `.psam`, whose header is its last line that starts with `#`, or of a `.fam`, which has none."""
    with open_text(path) as text:
        comments = next((number for number, line in enumerate(text) if not line.startswith("#")), 0)
    if comments == 0:
        return _first_columns(path)
    table = read_fields(path, skiprows=comments - 1, header=0).rename(columns=lambda name: name.lstrip("#"))
    if "IID" not in table:
        raise InputError(f"The header of {path} must start with #FID IID or #IID.")
    return table.filter(["FID", "IID"])


def _first_columns(path: Path) -> pd.DataFrame:
    table = read_fields(path, usecols=[0, 1]).set_axis(["FID", "IID"], axis="columns")
    has_header = table.iloc[0].str.upper().tolist() == ["FID", "IID"]
    return table.iloc[1:].reset_index(drop=True) if has_header else table


def bgen_samples(
    path: Path, listed: Path, own_ids: list[str] | None, count: int
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Those of a BGEN, which may have IDs of its own and a `.sample` that is `listed`; and any notes."""
    if not listed.is_file():
        if own_ids is None:
            raise InputError(f"{path} does not name its samples. Put {listed.name} in the same folder.")
        return pd.DataFrame({"IID": own_ids}, dtype=object), ()
    samples = _oxford_samples(listed)
    if len(samples) != count:
        raise InputError(f"{listed} has {len(samples):,} samples, and {path} has {count:,}. They are not of one set.")
    if own_ids is None:
        return samples, ()
    places = _places(own_ids, samples)
    moved = (places >= 0) & (places != np.arange(count))
    if (places < 0).all():
        return samples, (f"Named the samples of {path} as {listed.name} lists them, since it has none of their IDs.",)
    if not moved.any():
        return samples, ()
    if (places >= 0).all() and len(np.unique(places)) == count:
        note = f"Kept the order of the IDs in {path}, which {listed.name} lists in another order."
        return samples.iloc[places].reset_index(drop=True), (note,)
    sample = int(moved.argmax())
    raise InputError(
        f"{listed} disagrees with the IDs in {path}: {own_ids[sample]!r} is sample {sample + 1:,} there and sample "
        f"{places[sample] + 1:,} in {listed.name}, and not all of the IDs are in both. Give the file's own .sample, or "
        "remove this one."
    )


def _oxford_samples(path: Path) -> pd.DataFrame:
    table = read_fields(path, header=0)
    if len(table) and table.iloc[0, 0] == "0" and _COLUMN_TYPES.issuperset(table.iloc[0]):
        table = table.iloc[1:].reset_index(drop=True)
    if not {"ID_2", "IID"}.isdisjoint(table.columns[1:2].str.upper()):
        return table.iloc[:, :2].set_axis(["FID", "IID"], axis="columns")
    return table.iloc[:, :1].set_axis(["IID"], axis="columns")


def _places(own_ids: list[str], samples: pd.DataFrame) -> np.ndarray:
    """Each ID's row among the samples, or -1. A program may have written either column, or both with a mark between."""
    spellings = [(own_ids, samples[column].tolist()) for column in reversed(samples.columns)]
    if "FID" in samples:
        joined = samples["FID"] + "_" + samples["IID"]
        spellings.append((list(map(_unmarked, own_ids)), list(map(_unmarked, joined))))
    best = np.full(len(own_ids), -1)
    for ours, theirs in spellings:
        rows = {name: row for row, name in enumerate(theirs)}
        # An ID that repeats, as one family's may, is in its place if it is there at all.
        places = np.array([row if name == theirs[row] else rows.get(name, -1) for row, name in enumerate(ours)], int)
        if np.count_nonzero(places >= 0) > np.count_nonzero(best >= 0):
            best = places
    return best


def _unmarked(name: str) -> str:
    return re.sub(r"\W", "_", name)
