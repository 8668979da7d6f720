"""What a saved fit holds, and how that maps to the classes in memory. A file can name only what is listed here."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from slabfit import priors
from slabfit.base.record import Record
from slabfit.base.splines import Spline
from slabfit.data.design.bends import Bends
from slabfit.data.design.units import Units
from slabfit.models.background.axes import Axes
from slabfit.models.background.draws import BackgroundDraws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors import (
    ar1,
    compound,
    covariance,
    density,
    graphical,
    ma1,
    mixture,
    normal,
    student,
    student_series,
    timeline,
    unstructured,
    variance_spline,
    weights,
)
from slabfit.models.errors.protocols import ErrorDraws, NoiseDraws
from slabfit.models.kinship import model as kinship
from slabfit.models.kinship import polygenic
from slabfit.models.observations import binomial, negative_binomial, poisson
from slabfit.models.observations.classes.multinomial import Multinomial
from slabfit.models.observations.classes.ordinal import Ordinal
from slabfit.models.observations.cox import family as cox
from slabfit.models.observations.cox.survival import LifeTable
from slabfit.models.observations.gaussian.family import GaussianFamily
from slabfit.models.observations.gaussian.original import Smearing
from slabfit.models.observations.protocol import RowSummaries
from slabfit.models.observations.studies.observation import SeveralStudies
from slabfit.models.observations.summary.mismatch import Mismatch
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.observations.summary.single_effect import SingleEffect
from slabfit.models.options import Options
from slabfit.models.terms import measured, named, offset, random, smooth, true_groups
from slabfit.results.credible import FoundSet
from slabfit.results.signals import Signals

FORMAT = 3
FIELDS = {
    "fit": "design options observation posterior twin_classes sets checks row_summaries associations signals",
    "design": "formula pairs bends call table index subjects candidates mean sd notes kinship summaries",
    "locus": "table index size panel effects notes values vectors rounding kept dropped",
    "studies": "names loci sites notes",
    "column_summaries": "rows response_sd group_counts polygenic_variance correlated correlations learned",
    "learned": "transforms levels multipliers strata weighted_mean",
    "row_summaries": "modelled kept",
    "credible_set": "response members probability purity correlations",
    "signals": "log_factors directions",
    "smearing": "nodes shares lost",
    "life_table": "times strata draws steps ends",
    "call": "weights uses match missing covariates",
    "frame": "table index",
    "index_level": "name labels",
    "column.categories": "codes categories ordered",
    "column.numbers": "numbers",
    "column.text": "codes values",
    "column.times": "ticks dtype",
    "candidates": "columns levels width flagged variants mean sd keep values imputation",
    "variants": "chromosome position effect_allele other_allele ploidy",
    "relationship": "loadings leftover values sample by numbered truncated default notes home ids markers "
    "has_candidates region_share",
    "markers": "calls mean spread names variants columns weights",
    "imputation": "mean sd regressions",
    "regressions": "columns neighbours mean covariance",
    "options": "errors prior term_priors weights missing match standardize chains threads precision draws max_time "
    "seed progress family event censored levels mismatch debias",
    "posterior": "chains pip pip_mcse theta named named_names nuisance ess rhat terms noise response_scale "
    "candidate_scale rate unsettled notes seed seconds errors units confounding acceptances settings further "
    "background",
    "bends": "columns knots weights sd spans straight",
    "units": "names starts members factors",
    "spline": "low high knots",
    "timeline": "time by unit levels step clock",
    "layout": "labels position by",
    "group_term": "by levels number labels column column_name centre scale",
    "own_shape": "location scale rows",
    "error_density": "weight location scale df",
    "prior.bernoulli": "q",
    "prior.beta_binomial": "a b",
    "prior.boundary_decay": "c1 c2",
    "prior.bounded_graph": "low high edge penalty diagonal_rate",
    "prior.complexity": "a",
    "prior.gamma": "shape rate",
    "prior.gaussian": "mean sd",
    "prior.geometric": "mean max_odds",
    "prior.graph": "edge sd diagonal_rate learn_scale",
    "prior.inverse_gamma": "shape scale",
    "prior.inverse_gaussian": "mean shape",
    "prior.inverse_wishart": "df scale",
    "prior.measurement": "slope mean covariance",
    "prior.mixture": "concentration scale power max_variance location_sd bound spread",
    "prior.spike_slab": "size rate weights shared other_weight groups pairs debias curves background",
    "prior.uniform": "low high",
    "errors.ar1": "time by rho step variance",
    "errors.compound": "by rho variance",
    "errors.graphical": "position by prior",
    "errors.kinship": "matrix by rank variance",
    "errors.ma1": "time by rho step variance",
    "errors.mixture": "kind prior",
    "errors.normal": "variance",
    "errors.student": "df variance centre",
    "errors.unstructured": "position by prior",
    "errors.variance_spline": "z df prior",
    "family.binomial": "event label",
    "family.cox": "event label statuses other_causes",
    "family.negative_binomial": "shape",
    "family.multinomial": "labels values theta",
    "family.ordinal": "labels values cuts",
    "family.poisson": "",
    "family.gaussian": "",
    "summary_statistics": "mismatch outlying expected detectable background",
    "single_effect": "",
    "several_studies": "studies effects backgrounds likeness",
    "draws.ar1": "sigma2 rho timeline",
    "draws.compound": "sigma2 rho by",
    "draws.covariance": "layout covariance correlated edges",
    "draws.group_term": "term covariate effects sd",
    "draws.ma1": "sigma2 rho timeline",
    "draws.measured": "names slopes covariance level splines named sparse groups series",
    "draws.mixture": "law typical",
    "draws.named": "names responses coefficients",
    "draws.normal": "sigma2",
    "draws.offset": "",
    "draws.polygenic": "effects variance residual",
    "axes": "columns centre factor directions",
    "draws.background": "axes average deviations variance share is_whole fitted_rows",
    "draws.random": "name number columns responses transform effects roots",
    "draws.smooth": "name number responses spline centre coefficients wiggle",
    "draws.student": "law typical shift slopes origin shape",
    "draws.student_series": "sigma2 rho timeline df",
    "draws.variance_spline": "z spline coefficients",
    "draws.weights": "",
    "draws.errors": "scales law",
    "draws.none": "",
    "mismatch": "panel shrinkage bulge noise inflation",
    "scan.columns": "first last regex",
    "scan.panel": "paths region ids maf homes",
    "scan.path": "text",
    "scan.region": "chromosome start end",
    "scan.table": "frame indexed",
}
"""The format: each kind of record, and its fields. A change here needs a new `FORMAT` and a step in `migration.py`."""


class Binding(NamedTuple):
    """The class that a kind of record is in memory. Each field is the attribute and the argument of the same name.

    A class of another shape gives `write`, from an instance to a dict of the fields, and `read`, which takes them
    as keywords.
    """

    cls: type
    write: Callable[[Any], dict[str, Any]] | None = None
    read: Callable[..., Any] | None = None


BINDINGS = {
    "options": Binding(Options),
    "posterior": Binding(Posterior),
    "row_summaries": Binding(RowSummaries),
    "credible_set": Binding(FoundSet),
    "signals": Binding(Signals),
    "smearing": Binding(Smearing),
    "life_table": Binding(LifeTable),
    "bends": Binding(Bends),
    "units": Binding(Units),
    "spline": Binding(Spline),
    "timeline": Binding(timeline.Timeline),
    "layout": Binding(covariance.VectorLayout),
    "group_term": Binding(true_groups.GroupTerm),
    "own_shape": Binding(density.OwnShape),
    "error_density": Binding(density.ErrorDensity),
    "prior.bernoulli": Binding(priors.Bernoulli),
    "prior.beta_binomial": Binding(priors.BetaBinomial),
    "prior.boundary_decay": Binding(priors.BoundaryDecay),
    "prior.bounded_graph": Binding(priors.BoundedGraphPrior),
    "prior.complexity": Binding(priors.Complexity),
    "prior.gamma": Binding(priors.Gamma),
    "prior.gaussian": Binding(priors.Gaussian),
    "prior.geometric": Binding(priors.Geometric),
    "prior.graph": Binding(priors.GraphPrior),
    "prior.inverse_gamma": Binding(priors.InverseGamma),
    "prior.inverse_gaussian": Binding(priors.InverseGaussian),
    "prior.inverse_wishart": Binding(priors.InverseWishart),
    "prior.measurement": Binding(priors.MeasurementPrior),
    "prior.mixture": Binding(priors.MixturePrior),
    "prior.spike_slab": Binding(priors.SpikeSlab),
    "prior.uniform": Binding(priors.Uniform),
    "errors.ar1": Binding(ar1.AR1),
    "errors.compound": Binding(compound.CompoundSymmetry),
    "errors.graphical": Binding(graphical.Graphical),
    "errors.kinship": Binding(kinship.Kinship, lambda model: vars(model) | {"matrix": model.source}),
    "errors.ma1": Binding(ma1.MA1),
    "errors.mixture": Binding(mixture.SymmetricMixture),
    "errors.normal": Binding(normal.Normal),
    "errors.student": Binding(student.StudentT),
    "errors.unstructured": Binding(unstructured.Unstructured),
    "errors.variance_spline": Binding(variance_spline.VarianceSpline),
    "family.binomial": Binding(binomial.Binomial),
    "family.cox": Binding(cox.Cox),
    "family.negative_binomial": Binding(negative_binomial.NegativeBinomial),
    "family.multinomial": Binding(Multinomial),
    "family.ordinal": Binding(Ordinal),
    "family.poisson": Binding(poisson.Poisson),
    "draws.ar1": Binding(ar1.AR1Draws),
    "draws.compound": Binding(compound.CompoundDraws),
    "draws.covariance": Binding(covariance.CovarianceDraws),
    "draws.group_term": Binding(true_groups.GroupTermDraws),
    "draws.ma1": Binding(ma1.MA1Draws),
    "draws.measured": Binding(measured.MeasuredDraws),
    "draws.mixture": Binding(mixture.MixtureDraws),
    "draws.named": Binding(named.NamedDraws),
    "draws.normal": Binding(normal.NormalDraws),
    "draws.offset": Binding(offset.OffsetDraws),
    "draws.polygenic": Binding(polygenic.PolygenicDraws),
    "axes": Binding(Axes),
    "draws.background": Binding(BackgroundDraws),
    "draws.random": Binding(random.RandomDraws),
    "draws.smooth": Binding(smooth.SmoothDraws),
    "draws.student": Binding(student.StudentDraws),
    "draws.student_series": Binding(student_series.StudentSeriesDraws),
    "draws.variance_spline": Binding(variance_spline.VarianceSplineDraws),
    "draws.weights": Binding(weights.WeightDraws),
    "draws.errors": Binding(ErrorDraws),
    "draws.none": Binding(NoiseDraws),
    "family.gaussian": Binding(GaussianFamily),
    "summary_statistics": Binding(SummaryStatistics),
    "single_effect": Binding(SingleEffect),
    "several_studies": Binding(SeveralStudies),
    "mismatch": Binding(Mismatch),
}
"""No part of the format. The other kinds stay records, which their own modules write and read."""


def to_records(value: Any) -> Any:
    """A value with a record in place of each instance of a bound class."""
    kinds = {binding.cls: kind for kind, binding in BINDINGS.items()}

    def write(item: Any) -> Any:
        if (kind := kinds.get(type(item))) is None:
            return _checked(item) if isinstance(item, Record) else item
        own = BINDINGS[kind].write
        fields = own(item) if own else {name: getattr(item, name) for name in FIELDS[kind].split()}
        return _checked(Record(kind, **rebuilt(fields, write)))

    return rebuilt(value, write)


def from_records(value: Any) -> Any:
    """The inverse of `to_records`."""

    def read(item: Any) -> Any:
        if not isinstance(item, Record) or (binding := BINDINGS.get(_checked(item).kind)) is None:
            return item
        return (binding.read or binding.cls)(**item)

    return rebuilt(value, read)


def rebuilt(value: Any, change: Callable[[Any], Any]) -> Any:
    """Nested lists, tuples, dicts and records, with `change` applied to each item and each record, inmost first."""
    if isinstance(value, list | tuple):
        items = [rebuilt(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        fields = {name: rebuilt(item, change) for name, item in value.items()}
        return change(Record(value.kind, **fields)) if isinstance(value, Record) else fields
    return change(value)


def _checked(record: Record) -> Record:
    """A missing field is an error, so that no class's default ever decides what a file means."""
    if record.kind not in FIELDS or set(record) != set(FIELDS[record.kind].split()):
        raise ValueError(f"format {FORMAT} has no record {record.kind!r} with the fields {list(record)}")
    return record
