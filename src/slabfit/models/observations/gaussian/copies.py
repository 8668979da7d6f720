"""Rows that are copies of others, as in a bootstrap sample.

Copies have equal errors, which independent errors never do. Where the candidates can fit the distinct rows exactly,
the likelihood explains that by an error variance of zero, and the posterior is meaningless. There a copy counts once.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy.special import pdtrc

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.candidates import measure
from slabfit.data.design.design import Design
from slabfit.data.design.rows import pick_rows
from slabfit.data.read.stack import batches
from slabfit.models.terms.protocols import TermDraws
from slabfit.models.terms.random import RandomDraws
from slabfit.sampler.setting import shrunken_columns

CHANCE = 1e-3
"""Equal rows are copies only if independent columns would give as many less often than this."""
LEAST_FINE = 20
"""Fewer distinct rows cannot show that the response is not coarse."""
COARSE, MOST_COPIES = 0.02, 3
"""Where two responses are equal with this chance, rows are copies only if equal predictors always bring equal
responses, and a row has fewer than so many copies on average."""


def distinct_rows(design: Design) -> Ints:
    """The rows that the fit counts: all of them, or the first of each set of copies."""
    return np.unique(_originals(design))


def _originals(design: Design) -> Ints:
    """(n,): the row that counts for each. Groups play no part, since a resampled group often gets a new label."""
    rows = design.rows
    everything = np.arange(len(design.rows))
    columns = shrunken_columns(design) + len(design.named)
    outcomes = _fingerprints(rows.y.T)
    if len(design.named) == columns or not columns >= len(np.unique(outcomes)) < len(rows):
        return everything
    patterns = _fingerprints(np.vstack((rows.named.T, *rows.smooths, *(term.values.T for term in rows.measured))))
    for some in batches(np.flatnonzero(design.sd), len(rows)):
        values = (rows.candidates.take(some) - design.mean[some, None]) / design.sd[some, None]
        # Single precision forgives the rounding of imputed cells.
        patterns += _fingerprints(values.astype(np.float32), some[0] + 2)
        if len(np.unique(patterns)) >= min(len(rows), columns + 1):
            return everything
    whole = patterns + _fingerprints(rows.y.T, 1)
    _, first, which, counts = np.unique(whole, return_index=True, return_inverse=True, return_counts=True)
    mixed = len(first) - len(np.unique(patterns))
    repeats = len(rows) - len(first)
    if _share_equal(outcomes[first]) < COARSE and len(first) >= LEAST_FINE:
        # Equal predictors with other responses keep the fit from being exact, but a few hardly do.
        copied = mixed < repeats
    else:
        copied = not mixed and repeats < MOST_COPIES * len(first)
    if copied and len(first) <= columns and _beyond_chance(design, int(counts @ (counts - 1)) // 2):
        return first[which]
    return everything


def without_copies(design: Design) -> Design:
    """The design on its `distinct_rows`, encoded as it is, with a note if there were others."""
    kept = distinct_rows(design)
    n = len(design.rows)
    if len(kept) == n:
        return design
    rows = pick_rows(design.rows, kept)
    mean, sd = measure(rows.candidates.take, np.arange(len(design.sd)), len(kept))
    note = (
        f"{n - len(kept):,} of the {n:,} rows are copies of others, and the model could fit the rest exactly, so "
        "each distinct row counts once."
    )
    counted = design.with_rows(rows)
    counted.mean = mean
    counted.sd = sd * (design.sd > 0)
    counted.notes = (*design.notes, note)
    return counted


def with_copied_groups(design: Design, terms: tuple[TermDraws, ...]) -> tuple[TermDraws, ...]:
    """Give a group whose rows are all copies, so that the fit saw none, the effects of the group that it copies."""
    original = _originals(design)

    def lend(term: RandomDraws) -> RandomDraws:
        level = design.rows.groups[term.number].level
        source = np.arange(term.effects.shape[2])
        unseen = ~np.isin(level, level[original])
        source[level[unseen]] = level[original[unseen]]
        return replace(term, effects=term.effects[:, :, source])

    return tuple(lend(term) if isinstance(term, RandomDraws) else term for term in terms)


def _fingerprints(columns: Floats, salt: int = 0) -> np.ndarray:
    """(n,): equal for rows that are equal in all of `columns`, (k, n), and otherwise different."""
    bits = (columns.astype(np.float64) + 0.0).view(np.uint64)
    factors = np.random.default_rng(salt).integers(2**64, size=(len(bits), 1), dtype=np.uint64) | np.uint64(1)
    mixed = (bits ^ (bits >> np.uint64(32))) * factors
    return ((mixed ^ (mixed >> np.uint64(29))) * factors).sum(axis=0)


def _share_equal(values: np.ndarray) -> float:
    """Of all pairs."""
    counts = np.unique(values, return_counts=True)[1]
    return float(counts @ (counts - 1)) / max(len(values) * (len(values) - 1), 1)


def _beyond_chance(design: Design, pairs: int) -> bool:
    """Whether so many pairs of equal rows are too many, were the columns independent."""
    rows = design.rows
    n = len(design.rows)
    expected = n * (n - 1) / 2
    candidates = (column for some in batches(np.flatnonzero(design.sd), n) for column in rows.candidates.take(some))
    for column in itertools.chain(rows.y.T, rows.named.T, candidates):
        expected *= _share_equal(column)
        if pdtrc(pairs - 1, expected) < CHANCE:
            return True
    return False
