"""Windows that hold one signal. Where linkage reaches past a window, a strong effect raises peaks in others too."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from slabfit.base.arrays import Flags
from slabfit.data.read.genotypes.opening import Genotypes
from slabfit.data.read.genotypes.variants import Region, chromosome_key
from slabfit.scans.panel import Panel

NOTICEABLE = 2.0
"""One peak must add at least this to another's z-score to be fitted with it."""


def peaks(hits: pd.DataFrame, window: int) -> pd.DataFrame:
    """Those of a chromosome's hits that lie more than `window` from every stronger peak."""
    hits = hits.sort_values(["strength", "position"], ascending=[False, True])
    positions = hits["position"].to_numpy(np.int64)
    left = np.arange(len(hits))
    found = []
    while len(left):
        found.append(left[0])
        left = left[np.abs(positions[left] - positions[left[0]]) > window]
    return hits.iloc[found]


def linked_windows(
    windows: list[Region], hits: pd.DataFrame, window: int, panels: Sequence[Panel], least_z: float
) -> list[list[Region]]:
    """The windows, which are in the genome's order, in sets whose peaks some panel correlates beyond `least_z`."""
    on = dict(list(hits.groupby(hits["chromosome"].map(chromosome_key).to_numpy())))
    found = []
    for key, group in groupby(windows, lambda region: chromosome_key(region.chromosome)):
        own = list(group)
        links = np.zeros((len(own), len(own)), bool)
        for panel in panels if len(own) > 1 else ():
            links |= _links(own, on[key], window, panel, least_z)
        labels = connected_components(links, directed=False)[1]
        found += [[own[k] for k in np.flatnonzero(labels == label)] for label in pd.unique(labels)]
    return found


def _links(windows: list[Region], hits: pd.DataFrame, window: int, panel: Panel, least_z: float) -> Flags:
    """Between one chromosome's windows. A peak that the panel lacks gives way to the next strongest hit."""
    links = np.zeros((len(windows), len(windows)), bool)
    strengths = hits.groupby("position")["strength"].max()
    calls = []
    homes = []
    z = []
    for number, region in enumerate(windows):
        near = panel.within(region)
        sites = near.variants[["position"]].assign(place=np.arange(near.shape[1]))
        own = peaks(sites.assign(strength=sites["position"].map(strengths)).dropna(), window)
        if len(own):
            calls.append(_standardised(near, own["place"].to_numpy()))
            homes += [number] * len(own)
            z += own["strength"].tolist()
    if not calls:
        return links
    standardised = np.vstack(calls)
    r = np.abs(standardised @ standardised.T)
    is_real = r > np.tanh(least_z / np.sqrt(max(standardised.shape[1] - 3, 1)))
    first, second = np.nonzero(is_real & (r > NOTICEABLE / np.array(z)))
    links[np.take(homes, first), np.take(homes, second)] = True
    return links


def _standardised(variants: Genotypes, places: np.ndarray) -> np.ndarray:
    """(places, samples), of length 1. A missing call counts as the mean."""
    calls = pd.DataFrame(variants.take(places).T)
    centred = (calls - calls.mean()).fillna(0).to_numpy().T
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
