"""Which error models go together, and with which terms."""

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.models.errors.grouping import group_codes
from slabfit.models.errors.mixture import SymmetricMixture
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel, Noise
from slabfit.models.errors.unstructured import Unstructured
from slabfit.models.errors.weights import Weights
from slabfit.models.kinship.model import Kinship, kinship_of
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood


def compose(errors: tuple[ErrorModel, ...], design: Design) -> tuple[ErrorModel, ...]:
    """The error models in the order in which they apply, with the default filled in. Refuses what cannot be."""
    several = len(design.responses) > 1
    if several and design.measured:
        raise InputError("me() works with one response, and the formula has several. Fit them one at a time.")
    if design.kinship is not None and kinship_of(errors) is None:
        errors = (Kinship(), *errors)
    if design.measured and kinship_of(errors):
        raise InputError("me() does not go with Kinship. Write the covariate as it is, or give errors=Normal().")
    if not errors:
        return (Unstructured() if several else Normal(),)
    for model in errors:
        if several and not model.several_responses:
            raise InputError(
                f"{_name(model)} describes one response. With several responses use Normal, Unstructured or Graphical."
            )
        if model.spans_intercept and model.groups is not None:
            _refuse_random_intercept(model, design)
    ordered = tuple(sorted(errors, key=lambda model: model.role != "spline"))
    for place, first in enumerate(ordered):
        for second in ordered[place + 1 :]:
            if reason := (
                _beside_kinship(first, second) if kinship_of((first, second)) else _clash(first.role, second.role)
            ):
                raise InputError(f"{_name(first)} and {_name(second)} cannot be combined: {reason}.")
    return ordered


def bind(errors: tuple[ErrorModel, ...], setting: Setting) -> list[Noise | Likelihood]:
    """The factors of the precision: any weights, then each error model's. `Kinship` leaves normal errors."""
    weights = setting.design.rows.weights
    known = [] if weights is None else [Weights(np.sqrt(weights / setting.weight_unit))]
    errors = tuple(model for model in errors if model.role != "kinship") or (Normal(),)
    if len(errors) == 1 and not setting.design.measured and (likelihood := errors[0].likelihood(setting)):
        return [*known, likelihood]
    return [*known, *(model.bind(setting, alone=len(errors) == 1) for model in errors)]


def _name(model: ErrorModel) -> str:
    return type(model).__name__


def _beside_kinship(*pair: ErrorModel) -> str | None:
    if all(model.role in ("kinship", "correlation") for model in pair):
        return "the errors take at most one correlation. Beside Kinship, write a random effect such as (1 | id)"
    mixed = any(isinstance(model, SymmetricMixture) for model in pair)
    return "for heavy tails beside Kinship, use StudentT" if mixed else None


def _clash(first: str, second: str) -> str | None:
    roles = {first, second}
    if roles == {"correlation"}:
        return "the errors take at most one correlation, and these are two correlations"
    if roles in ({"density", "correlation"}, {"density", "spline"}):
        return (
            "a mixture or Student t makes the errors independent and alike, so takes no correlation or variance spline"
        )
    if roles == {"spline"}:
        return "the errors take at most one variance spline"
    return None if "spline" in roles else "each is a whole description of the errors, so choose one"


def _refuse_random_intercept(model: ErrorModel, design: Design) -> None:
    own = group_codes(design.rows, model.groups)
    for spec, rows in zip(design.groups, design.rows.groups, strict=True):
        crossings = len(np.unique(own * len(spec.levels) + rows.level))
        if "Intercept" in spec.columns and crossings == len(spec.levels) == own.max() + 1:
            raise InputError(
                f"A random intercept by {spec.name} and {_name(model)} on the same groups describe the same "
                "covariance, so the data cannot tell them apart. Keep one of them."
            )
