"""Genotypes of families, and their relationship matrix by its definition."""

import numpy as np
from bed_reader import to_bed


def families(count, size, markers, seed=0):
    """(count * size, markers): full siblings at unlinked markers, family after family."""
    rng = np.random.default_rng(seed)
    parents = rng.random((count, 2, 2, markers)) < rng.uniform(0.1, 0.9, markers)
    inherited = rng.integers(0, 2, (count, size, 2, markers))
    return np.where(inherited, parents[:, None, :, 0], parents[:, None, :, 1]).sum(axis=2).reshape(-1, markers) * 1.0


def kinship(calls, fitted=slice(None)):
    """Of all the samples, centred on the fitted ones and scaled to their mean diagonal. A gap counts as the mean."""
    frequency = np.nanmean(calls, axis=0) / 2
    calls = calls[:, np.minimum(frequency, 1 - frequency) >= 0.01]
    centred = np.nan_to_num(calls - np.nanmean(calls[fitted], axis=0))
    product = centred @ centred.T
    return product / product.diagonal()[fitted].mean()


def write_bed(path, calls, ids, **fields):
    """On two chromosomes."""
    p = calls.shape[1]
    usual = {
        "iid": list(ids),
        "chromosome": [str(1 + 2 * j // p) for j in range(p)],
        "sid": [f"v{j}" for j in range(p)],
    }
    usual |= {"bp_position": list(range(1, p + 1)), "allele_1": ["A"] * p, "allele_2": ["C"] * p}
    to_bed(path, np.ascontiguousarray(calls), properties=usual | fields)
    return path
