"""How well the columns that each give a z-score agree with one another."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from slabfit.data.read.summary.fields import Fields
from slabfit.data.read.summary.p_values import as_t
from slabfit.data.read.summary.z_scores import SLACK, Meaning, Span, ZSource, sources, z_size

LEAST_ROWS = 3
"""Fewer show nothing."""
ENOUGH_ROWS = 10
"""To show that columns contradict each other, or what an unknown one is."""
MOST_ROWS = 0.9
"""The share of the rows that must agree. The others may be corrected for rare alleles, or be wrong."""
LEAST_FREEDOM = 30
"""A p-value may be of a t law with as few degrees of freedom as this, without counting as a disagreement."""
FREEDOMS = np.geomspace(30_000, 10, 120)
RELATED = 0.22
"""The misfit of independent z-scores is about 0.35, and that of two tests of one effect seldom half as much."""
CONTROL = (0.5, 1.6)
"""The factors by which genomic control of one column may have moved its z-scores."""


def spans(fields: Fields, meaning: Meaning) -> dict[ZSource, Span]:
    """Each source's |z|. That of p-values reaches up to the t statistic."""
    found = {source: z_size(fields, meaning, source) for source in sources(fields, meaning)}
    if (span := found.get(ZSource.P_VALUE)) is not None:
        found[ZSource.P_VALUE] = span._replace(high=as_t(span.high, LEAST_FREEDOM))
    return {source: span for source, span in found.items() if np.isfinite(span.value).any()}


def shared_rows(first: Span, second: Span) -> np.ndarray:
    """Those in which both have a z-score."""
    return np.flatnonzero(np.isfinite(first.value) & np.isfinite(second.value))


def misfit(first: Span, second: Span) -> float | None:
    """Their typical gap beyond rounding, relative to 1 + |z|. None if they share too few rows."""
    rows = shared_rows(first, second)
    if len(rows) < LEAST_ROWS:
        return None
    gaps = np.sort((first.gap(second) / (1 + np.minimum(first.value, second.value)))[rows])
    return float(np.nan_to_num(gaps[: int(np.ceil(MOST_ROWS * len(gaps)))]).mean())


def total_misfit(fields: Fields, meaning: Meaning) -> float | None:
    """Over all pairs of sources. None if no two can be compared."""
    misfits = [misfit(*pair) for pair in combinations(spans(fields, meaning).values(), 2)]
    known = [own for own in misfits if own is not None]
    return float(np.mean(known)) if known else None


def are_related(first: Span, second: Span) -> bool:
    """Whether they could be tests of the same effects, by other methods or after genomic control."""
    rows = shared_rows(first, second)
    factor = np.clip(np.median(second.value[rows]) / np.median(first.value[rows]), *CONTROL)
    scaled = Span(*(factor * own for own in first))
    return any((misfit(own, second) or 0) < RELATED for own in (first, scaled))


def same_share(first: Span, second: Span) -> float:
    """The share of their rows in which they are the same, but for rounding."""
    rows = shared_rows(first, second)
    return float(np.mean(first.gap(second)[rows] <= SLACK * (1 + first.value[rows] / 2))) if len(rows) else 0.0


def likeliest_law(fields: Fields, meaning: Meaning, other: Span) -> tuple[float, float]:
    """The degrees of freedom under which the p-values agree with `other`, and their `same_share`.

    The law is the normal, unless a t law explains nearly all that the normal does not.
    """
    normal = z_size(fields, replace(meaning, freedom=np.inf), ZSource.P_VALUE)
    normal_share = same_share(other, normal)
    reach = normal._replace(high=as_t(normal.high, FREEDOMS[-1]))
    if (1 - normal_share) * len(shared_rows(other, normal)) < LEAST_ROWS - 0.5 or same_share(other, reach) < MOST_ROWS:
        return np.inf, normal_share
    shares = np.array([same_share(other, Span(*as_t(np.array(normal), freedom))) for freedom in FREEDOMS])
    if 1 - shares.max() > (1 - normal_share) / 4:
        return np.inf, normal_share
    return float(np.median(FREEDOMS[shares == shares.max()])), float(shares.max())
