"""A named factor of many levels as grouped effects, so that a step's cost does not grow with their square.

The levels' means and the other named columns, centred within the levels, span what the named columns span, and are as
flat. So the posterior is the same, and each of the two terms gives its part of the design's own coefficients.
"""

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.linear import orthonormal
from slabfit.data.design.design import Design
from slabfit.models.terms.named import NamedBasis, NamedDraws
from slabfit.models.terms.protocols import Term
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.sparse import Grouped

LEAST_LEVELS = 24


class _Part(Term):
    """Its effects, (R, any), times `scale` and `transform`, (any, q), add to the coefficients `first`, (R, q)."""

    def __init__(
        self, label: str, design: Design, columns: Floats | Grouped, precision: Floats, transform: csr_array,
        first: Floats, scale: Floats,
    ) -> None:  # fmt: skip
        self.own_label = label
        self._design = design
        self.columns = columns
        self.set_precision(precision)
        self._transform = transform
        self._first = first
        self._scale = scale

    def finish(self, draws: Record) -> NamedDraws:
        count = len(draws["effects"])
        responses, q = self._first.shape
        effects = draws["effects"].reshape(count * responses, self._transform.shape[0]) @ self._transform
        values = self._first + effects.reshape(count, responses, q) * self._scale[:, None]
        return NamedDraws(self._design.named, self._design.responses, values)


def split_factor(design: Design, basis: NamedBasis, first: Floats, scale: Floats) -> tuple[Term, Term] | None:
    """The named terms but for their largest factor, and that factor's levels, if it has many."""
    named = design.rows.named
    q = len(design.named)
    if (found := _largest_factor(design, basis.flat_places)) is None:
        return None
    dummies, level = found
    levels = int(level.max()) + 1
    reference = int(level.max()) == len(dummies)
    # The intercept is the mean of the rows that have no indicator, if any do, and the others are differences from it.
    to_named = np.zeros((levels, q))
    to_named[np.arange(len(dummies)), dummies] = 1.0
    if reference:
        to_named[-1, dummies] = -1.0
        to_named[-1, 0] = 1.0
    others = np.setdiff1d(basis.flat_places, [*dummies, *[0] * reference]).astype(np.int64)
    members = csr_array((np.ones(len(level)), (level, np.arange(len(level)))))
    means = members @ named[:, others] / np.bincount(level)[:, None]
    within, back = orthonormal(named[:, others] - means[level])
    rest = np.sqrt(len(level)) * back.T @ (np.eye(q)[others] - means.T @ to_named)
    columns = np.vstack((within.T * np.sqrt(len(level)), basis.columns[basis.flat :]))
    precision = np.hstack((np.zeros((len(scale), len(others))), (scale[:, None] / basis.sd) ** 2))
    transform = csr_array(np.vstack((rest, basis.transform[:, basis.flat :].T)))
    grouped = Grouped(level, np.ones((len(level), 1)), levels)
    flat = np.zeros((len(scale), 1, 1, 1))
    return (
        _Part("named terms within levels", design, columns, precision, transform, first, scale),
        _Part("levels", design, grouped, flat, csr_array(to_named), np.zeros(first.shape), scale),
    )


def _largest_factor(design: Design, flat: Ints) -> tuple[Ints, Ints] | None:
    """The flat columns of one term that are indicators of disjoint rows, and each row's; one more for rows of none."""
    terms, counts = np.unique(np.array(design.named_terms, dtype=object)[flat], return_counts=True)
    for term in terms[np.argsort(-counts, kind="stable")][: np.count_nonzero(counts >= LEAST_LEVELS)]:
        dummies = flat[[design.named_terms[j] == term for j in flat]]
        values = design.rows.named[:, dummies]
        ones = values == 1
        chosen = np.count_nonzero(values, axis=1)
        covered = chosen.all() or (design.intercept and 0 in flat)
        if covered and chosen.max() == 1 and np.count_nonzero(ones) == chosen.sum():
            return dummies, np.where(chosen, ones.argmax(axis=1), len(dummies))
    return None
