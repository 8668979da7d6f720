"""The priors on the nuisance that Jeong and Ghosal's section 5 assumes."""

from collections.abc import Iterator

from slabfit.api import Fit
from slabfit.models.errors.compound import CompoundSymmetry
from slabfit.models.errors.correlated import Serial
from slabfit.models.errors.graphical import Graphical
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.errors.unstructured import Unstructured
from slabfit.models.errors.variance_spline import VarianceSpline
from slabfit.priors import (
    BoundaryDecay,
    BoundedGraphPrior,
    Gaussian,
    InverseGamma,
    InverseWishart,
    MeasurementPrior,
    is_number,
)
from slabfit.theory.conditions.verdicts import JG, Verdicts, required

Part = tuple[str, str, bool, str]
"""What has the prior, the paper's section, whether the prior is the paper's, and the paper's."""


def check_nuisance(fit: Fit) -> Verdicts:
    """A row for each part of a model with normal errors. A known value needs no prior."""
    parts = [*_terms(fit), *(part for errors in fit.errors for part in _errors(errors, bool(fit.samples.groups)))]
    return {f"prior of {name}: {JG} {section}": required(holds, prior) for name, section, holds, prior in parts}


def _terms(fit: Fit) -> Iterator[Part]:
    design = fit.samples
    priors = fit.options.term_priors
    if design.named:
        given = [
            priors.get(name, priors.get(term)) for name, term in zip(design.named, design.named_terms, strict=True)
        ]
        normal = all(isinstance(prior, Gaussian) for prior in given)
        yield "the named terms", "5.1", normal, "a Gaussian in term_priors for each, any Intercept included"
    for name in (name for spec in design.measured for name in spec.names):
        prior = priors.get(name)
        whole = isinstance(prior, MeasurementPrior) and prior.mean is not None and prior.covariance is not None
        yield f"me({name})", "5.3", whole, "a MeasurementPrior with a mean and a covariance in term_priors"
    for spec in design.groups:
        wishart = isinstance(priors.get(spec.name), InverseWishart)
        yield f"the random effects of {spec.name}", "5.5", wishart, "an InverseWishart in term_priors"
    for spec in design.smooths:
        yield f"s({spec.name})", "5.8", not spec.penalty, "the independent normal coefficients of penalty=False"


def _errors(errors: ErrorModel, mixed: bool) -> Iterator[Part]:
    if isinstance(errors, Normal) and mixed:
        yield "the variance", "5.5", is_number(errors.variance), "a known variance, beside random effects"
    elif isinstance(errors, Normal | Serial | CompoundSymmetry):
        holds = isinstance(errors.variance, InverseGamma) or is_number(errors.variance)
        section = "5.1" if isinstance(errors, Normal) else "5.4"
        yield "the variance", section, holds, "an InverseGamma or a known variance"
    if isinstance(errors, Serial | CompoundSymmetry):
        holds = isinstance(errors.rho, BoundaryDecay) or is_number(errors.rho)
        yield "rho", "5.4", holds, "BoundaryDecay or a known rho"
    elif isinstance(errors, Unstructured):
        yield "the covariance", "5.1, 5.2", isinstance(errors.prior, InverseWishart), "an InverseWishart"
    elif isinstance(errors, Graphical):
        holds = isinstance(errors.prior, BoundedGraphPrior)
        yield "the graph", "5.6", holds, "the bounded eigenvalues and the penalty on edges of BoundedGraphPrior"
    elif isinstance(errors, VarianceSpline):
        yield "the variance spline", "5.7", errors.prior is not None, "InverseGaussian coefficients"
