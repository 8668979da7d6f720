"""Bringing a response that is not Gaussian to the sampler."""

from dataclasses import replace

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.data.design.design import Design
from slabfit.data.design.pairs import Paired
from slabfit.data.read.stack import batches
from slabfit.models.observations.link.family import Family
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedBasis
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood

WEAK_SD = 2.5
"""Of the prior on what would be a flat slope, per standard deviation of its column."""


def prepare_outcome(design: Design, family: Family, options: Options) -> tuple[NamedBasis, Setting, Floats, Likelihood]:
    """The named basis, the setting, the named coefficients at which the chains start, (1, q), and the likelihood."""
    rows, counted, basis = design.rows, _as_counted(design), NamedBasis(design, options.term_priors)
    weights, first = counted.rows.weights, basis.prior_mean.copy()
    if weights is not None:
        basis.weigh(weights)
    known = rows.named @ first + (0.0 if rows.offset is None else rows.offset)
    if basis.constant is not None:
        shift = family.level(rows) - known.mean()
        first, known = first + shift * basis.constant, known + shift
    zeros, one, unit = np.zeros((1, len(rows))), np.ones(1), 1.0 if weights is None else float(weights.mean())
    setting = Setting(
        counted, options.standardize, zeros, zeros == 0, one, one, unit, basis.constant is not None, WEAK_SD**-2
    )
    return basis, setting, first[None], family.likelihood(rows, known)


def _as_counted(design: Design) -> Design:
    """The design with the candidates' means and spreads that it would have with a row for each weight and trial."""
    rows = design.rows
    if (counts := rows.counts) is None:
        return design
    counted = design.with_rows(replace(rows, weights=counts))
    counted.counts = counts
    counted.mean, counted.sd = design.mean.copy(), design.sd.copy()
    for some in batches(np.flatnonzero(design.sd[: design.singles]), len(rows)):
        values = rows.candidates.take(some) - design.mean[some, None]
        shift = values @ counts / counts.sum()
        sd = np.sqrt((values - shift[:, None]) ** 2 @ counts / counts.sum())
        counted.mean[some], counted.sd[some] = design.mean[some] + shift, sd * (sd > 1e-10 * design.sd[some])
    if isinstance(rows.candidates, Paired):
        counted.mean[design.singles :], counted.sd[design.singles :] = rows.candidates.moments(counts)
    return counted
