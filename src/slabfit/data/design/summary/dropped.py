"""The table of the variants that were left out."""

import numpy as np
import pandas as pd

from slabfit.data.read.genotypes.variants import FIELDS


def dropped_table(parts: list[pd.DataFrame], fitted: pd.DataFrame) -> pd.DataFrame:
    """Each variant of some rows once, the strongest first, under a name that none of the `fitted` has.

    The rows are those of `statistics_parts`, with a `reason`.
    """
    rows = pd.concat([fitted.iloc[:0].assign(reason=""), *parts])
    rows = rows.assign(z=rows["z"].fillna(rows["overflow"]), name=_names(rows))
    rows = rows.iloc[np.argsort(-rows["z"].abs().fillna(-1).to_numpy(), kind="stable")]
    rows = rows.drop_duplicates(["name", *FIELDS])
    # A row that repeats a fitted one in other words leaves nothing out.
    rows = rows[~(_marks(rows).isin(_marks(fitted)) & rows["position"].notna() & rows["z"].notna())]
    names = rows["name"].to_numpy(object, copy=True)
    alleles = rows[["effect_allele", "other_allele"]].fillna("").astype(str).to_numpy()
    for suffixes in ([":".join(filter(None, pair)) for pair in alleles], map(str, range(1, len(rows) + 1))):
        clashing = pd.Index(names).duplicated(keep=False) | pd.Index(names).isin(fitted.index)
        for row, suffix in enumerate(suffixes):
            if clashing[row] and suffix:
                names[row] = f"{names[row]}:{suffix}"
    return as_dropped(names, rows["z"].to_numpy(float), rows["reason"].to_numpy(object))


def as_dropped(names: np.ndarray, z: np.ndarray, reasons: np.ndarray) -> pd.DataFrame:
    """With the same types, whether it is new or loaded, and empty or not."""
    index = pd.Index(names, dtype=str, name="candidate")
    return pd.DataFrame({"z": pd.Series(z, index, float), "reason": pd.Series(reasons, index, str)})


def _names(rows: pd.DataFrame) -> list[str]:
    """A variant without an ID is named by its position, or else by its place."""
    places = rows["place"] if "place" in rows else np.full(len(rows), np.nan)
    names = []
    for name, chromosome, position, place in zip(rows.index, rows["chromosome"], rows["position"], places, strict=True):
        if pd.notna(name):
            names.append(str(name))
        elif pd.notna(position):
            names.append(f"{chromosome}:{position}" if pd.notna(chromosome) else str(position))
        else:
            names.append(f"x{int(place)}" if pd.notna(place) else "unnamed")
    return names


def _marks(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([rows["position"].to_numpy(np.int64, na_value=0), rows["z"].abs().to_numpy()])
