"""A fit without its samples: no row, ID, genotype or effect of any of them."""

from dataclasses import replace

import numpy as np

from slabfit.base.arrays import Ints
from slabfit.data.design.locus import Locus
from slabfit.models.checks import without_labels
from slabfit.models.draws.moments import needed_candidates
from slabfit.models.kinship.model import kinship_of
from slabfit.models.observations.cox.family import Cox
from slabfit.models.observations.cox.survival import life_table
from slabfit.models.observations.gaussian import original
from slabfit.results.result import Result, RowSummaries


def without_samples(fit: Result) -> Result:
    """It has the same tables and sets, and predicts the same for rows that are related to no fitted one."""
    if fit.row_summaries is not None:
        return fit
    design, posterior, family = fit.design, fit.posterior, fit.posterior.family
    if isinstance(design, Locus):
        bare = type(fit)(design.without_correlations(), fit.options, posterior)
        bare.row_summaries = RowSummaries(fit.default_sets, None, None, None)
    else:
        groups = [model.groups for model in fit.errors if model.groups]
        kinship = kinship_of(fit.errors)
        ids = [kinship.by] if kinship and kinship.by else []
        terms = tuple(term.without_samples() for term in posterior.terms)
        bare = Result(
            design.without_samples(_most_used(fit), groups, ids), fit.options, replace(posterior, terms=terms)
        )
        bare.row_summaries = RowSummaries(
            sets=fit.default_sets,
            family=fit.family_description,
            smearing=fit.smearing if family is None and original.can_undo(design) else None,
            life_table=life_table(design.rows, posterior, family) if isinstance(family, Cox) else None,
        )
    bare.twin_classes = fit.twin_classes
    bare.check_records = without_labels(fit.check_records)
    return bare


def _most_used(fit: Result) -> Ints:
    """The candidates that predictions read, the likeliest first."""
    needed = needed_candidates(fit.posterior)
    return needed[np.argsort(-fit.pip_any.to_numpy()[needed], kind="stable")]
