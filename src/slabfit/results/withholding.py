"""A fit without its samples: no row, ID, genotype or effect of any of them."""

from slabfit.models.checks.verdict import without_labels
from slabfit.results.result import Result


def without_samples(fit: Result) -> Result:
    """It has the same tables and sets, and predicts the same for rows that are related to no fitted one."""
    if fit.row_summaries is not None:
        return fit
    design, posterior, summaries = fit.observation.without_samples(fit)
    bare = Result(design, fit.options, fit.observation, posterior)
    bare.row_summaries = summaries
    bare.default_sets = fit.default_sets
    bare.associations = None if fit.design.variants is None else fit.associations
    bare.twin_classes = fit.twin_classes
    bare.check_records = without_labels(fit.check_records)
    if (signals := fit.signals_to_keep()) is not None:
        bare.found_signals = signals
    return bare
