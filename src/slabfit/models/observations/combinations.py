"""The one place that refuses a combination of an observation, terms, error models and a prior."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.base.wording import suggestion
from slabfit.data.design.design import Design
from slabfit.data.design.problem import Problem
from slabfit.models.errors.grouping import group_codes
from slabfit.models.errors.mixture import SymmetricMixture
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.errors.student import StudentT
from slabfit.models.kinship.model import Kinship, kinship_of
from slabfit.models.observations.protocol import Observation
from slabfit.models.observations.reading import require_whole
from slabfit.models.options import Options
from slabfit.priors import Gaussian, InverseWishart, MeasurementPrior


def require_compatible(kind: type[Observation], design: Problem, options: Options, reason: str | None) -> None:
    """`reason` says why the observation was chosen, unless the user or the data fixed it."""
    if options.prior.groups is not None and not kind.takes.groups:
        raise InputError("A fit to summary statistics selects single variants. Leave out groups=, and use group_pip().")
    if isinstance(design, Design):
        _require_taken(kind, design, options, "" if reason is None else f" It was chosen because {reason}.")
        _require_known_terms(design, options.term_priors)
        _require_terms_suit_errors(design, options.errors)
    for first, second in combinations(sorted(options.errors, key=lambda model: model.role != "spline"), 2):
        if clash := _clash(first, second):
            raise InputError(f"{_name(first)} and {_name(second)} cannot be combined: {clash}.")


def allows_background(kind: type[Observation], design: Design, options: Options) -> bool:
    """For rows that have their K, if any. Refuses a prior that insists on a background where there can be none."""
    obstacle = _against_background(kind, design, options)
    if obstacle and options.prior.background:
        raise InputError(f"background=True cannot be had: {obstacle}. Leave it out.")
    return obstacle is None


def _against_background(kind: type[Observation], design: Design, options: Options) -> str | None:
    """It is sampled as `Kinship` is, and goes with what that does."""
    if not kind.takes.kinship:
        return f"the {kind.name} family takes none"
    if len(design.responses) > 1:
        return "a background is for one response"
    if design.measured:
        return "a background does not go with me()"
    if design.kinship is not None and design.kinship.has_candidates:
        return "the K of Kinship comes from the candidates, so it is their background already"
    for model in options.errors:
        if model.role != "kinship" and _clash(Kinship(), model):
            return f"a background does not go with {_name(model)}"
    return None


def _require_taken(kind: type[Observation], design: Design, options: Options, chosen: str) -> None:
    name = kind.name
    takes = kind.takes
    if len(design.responses) > 1 and not takes.several_responses:
        raise InputError(f"The {name} family describes one response, and the formula has several. Fit each alone.")
    if options.levels is not None and not kind.reads_classes:
        raise InputError(f'levels= orders the response of family="ordinal", and this fit is {name}. Drop it.')
    if options.censored is not None and design.rows.spells is None:
        raise InputError("censored= goes with a response Surv(time, event). Drop it.")
    if design.measured and not takes.measurement_error:
        raise InputError(f"me() needs the Gaussian family, not the {name}. Write the covariate as it is.{chosen}")
    if design.rows.offset is not None and not takes.offsets:
        raise InputError(f"An offset would add alike to every class, so it cancels in the {name} family. Remove it.")
    if kinship_of(options.errors) and not takes.kinship:
        raise InputError(f"The {name} family takes no Kinship. Give principal components as covariates= instead.")
    for model in options.errors:
        # Beside any family, Normal() says that the rows are independent.
        if not (takes.error_models or model.any_family or model == Normal()):
            raise InputError(
                f"{_name(model)} describes Gaussian errors, which the {name} family lacks. {_instead(model)}"
            )
    if design.rows.weights is not None and not takes.fractional_weights:
        advice = f"In the {name} family a weight counts identical rows, so it is a whole number.{chosen}"
        require_whole(design, design.rows.weights, "The weight", advice)


def _instead(model: ErrorModel) -> str:
    if model.role != "correlation":
        return 'Leave errors= out. For counts that vary too much, use family="negative-binomial".'
    by = model.groups
    time = getattr(model, "time", None)
    if by is None:
        return f"Put a random effect in the formula instead, such as (1 | group), or the curve s({time or 'time'})."
    slope = f", or (1 + {time} | {by})" if time else ""
    return f"Put the random effect (1 | {by}) in the formula instead{slope}."


def _require_terms_suit_errors(design: Design, errors: tuple[ErrorModel, ...]) -> None:
    several = len(design.responses) > 1
    if several and design.measured:
        raise InputError("me() works with one response, and the formula has several. Fit them one at a time.")
    if design.measured and kinship_of(errors):
        raise InputError("me() does not go with Kinship. Write the covariate as it is, or give errors=Normal().")
    for model in errors:
        if several and not model.several_responses:
            raise InputError(
                f"{_name(model)} describes one response. With several responses use Normal, Unstructured or Graphical."
            )
        if model.spans_intercept and model.groups is not None:
            _refuse_random_intercept(model, design)


def _refuse_random_intercept(model: ErrorModel, design: Design) -> None:
    own = group_codes(design.rows, model.groups)
    for spec, rows in zip(design.groups, design.rows.groups, strict=True):
        crossings = len(np.unique(own * len(spec.levels) + rows.level))
        if "Intercept" in spec.columns and crossings == len(spec.levels) == own.max() + 1:
            raise InputError(
                f"A random intercept by {spec.name} and {_name(model)} on the same groups describe the same "
                "covariance, so the data cannot tell them apart. Keep one of them."
            )


def _clash(first: ErrorModel, second: ErrorModel) -> str | None:
    """Why two error models do not go together, if they do not."""
    roles = {first.role, second.role}
    if "kinship" in roles:
        if roles <= {"kinship", "correlation"}:
            return "the errors take at most one correlation. Beside Kinship, write a random effect such as (1 | id)"
        if isinstance(first, SymmetricMixture) or isinstance(second, SymmetricMixture):
            return "for heavy tails beside Kinship, use StudentT"
        return None
    if roles == {"correlation"}:
        return "the errors take at most one correlation, and these are two correlations"
    if roles in ({"density", "correlation"}, {"density", "spline"}):
        law, other = (first, second) if first.role == "density" else (second, first)
        if not isinstance(law, StudentT):
            return "a mixture makes the errors independent and alike. For heavy tails here, use StudentT"
        return _clash_with_series(law, other) if other.role == "correlation" else None
    if roles == {"spline"}:
        return "the errors take at most one variance spline"
    if "spline" in roles:
        return None
    return "each is a whole description of the errors, so choose one"


def _clash_with_series(student: StudentT, correlation: ErrorModel) -> str | None:
    if not correlation.takes_student:
        return "Student t errors take no correlation but AR1. For groups, write a random effect such as (1 | id)"
    if student.variance is not None:
        return "they share one variance, so give it to AR1"
    if student.centre == "mean":
        return "the innovations of a series are centred on their bulk, so leave centre= out"
    return None


def _name(model: ErrorModel) -> str:
    return type(model).__name__


def _unknown(what: str, name: object, known: Sequence[str]) -> InputError:
    hint = suggestion(str(name), known) or f"It takes: {', '.join(known[:12]) or 'nothing here'}."
    return InputError(f"{what} names {name!r}, which is not among them. {hint}")


def _require_known_terms(design: Design, priors: Mapping[str, object]) -> None:
    """Refuse a prior for a term that the formula lacks."""
    allowed = {
        Gaussian: ("a named term", [*dict.fromkeys((*design.named_terms, *design.named))]),
        InverseWishart: ("a grouping column of random effects", [spec.name for spec in design.groups]),
        MeasurementPrior: ("a covariate in me()", [name for spec in design.measured for name in spec.names]),
    }
    for name, prior in priors.items():
        what, known = next(entry for kind, entry in allowed.items() if isinstance(prior, kind))
        if name not in known and not (isinstance(prior, Gaussian) and name in allowed[MeasurementPrior][1]):
            raise _unknown(f"In term_priors, {type(prior).__name__} is for {what}, but it", name, known)
