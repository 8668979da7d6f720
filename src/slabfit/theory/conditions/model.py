"""Which of the papers' models a fit is."""

import numpy as np

from slabfit.api import Fit
from slabfit.base.wording import listing
from slabfit.models.errors.correlated import Serial
from slabfit.models.errors.graphical import Graphical
from slabfit.models.errors.mixture import SymmetricMixture
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.errors.unstructured import Unstructured
from slabfit.theory.conditions.verdicts import FAILS, JG, LCL, MEETS, UNDECIDED, Condition, Verdicts
from slabfit.theory.missingness import has_vectors, joint_observation

NAMED, INTERCEPT, EMPTY = "named terms", "an intercept", "missing responses"
ALLOWED = {7: {NAMED, INTERCEPT}, 8: {EMPTY}, 9: {INTERCEPT, "me()"}, 11: {"random effects"}, 14: {"a smooth"}}
"""By Jeong and Ghosal's theorem, what its model has beside the candidates and the errors."""


def is_mixture_of_paper(errors: ErrorModel) -> bool:
    """Whether the errors are Lee, Chae and Lin's location mixture."""
    return isinstance(errors, SymmetricMixture) and errors.kind == "location"


def subjects(fit: Fit) -> int:
    """The papers' n: the independent vectors. With several groupings it is an upper bound."""
    design = fit.samples
    counts = [len(fit.samples.rows)]
    for errors in fit.errors:
        if errors.role == "kinship" or (isinstance(errors, Serial) and errors.by is None):
            counts.append(1)
        elif errors.groups is not None:
            counts.append(design.rows.table[errors.groups].nunique())
    return min(counts + [len(np.unique(group.label)) for group in design.rows.groups])


def check_model(fit: Fit) -> Verdicts:
    """Whether a theorem is about this model, whatever its priors."""
    errors = fit.errors[-1]
    parts = _parts(fit)
    if errors.role == "density":
        others = [] if is_mixture_of_paper(errors) else ['errors other than SymmetricMixture("location")']
        if extra := others + parts:
            return {
                "model": Condition(FAILS, f"Only {LCL} allow errors that are not normal, without {listing(extra)}.")
            }
        return {"model": Condition(MEETS, f"It is the model (1) of {LCL}.")}
    if (number := _nearest_theorem(fit, parts)) is None:
        reason = f"No theorem of {JG}'s section 5 has these errors."
    elif extra := [part for part in parts if part not in ALLOWED.get(number, ())]:
        reason = f"The nearest is {JG}'s Theorem {number}, whose model is without {listing(extra)}."
    else:
        return {"model": Condition(MEETS, f"It is the model of {JG}'s Theorem {number}.", number)}
    return {"model": Condition(UNDECIDED, f"{reason} Their (C1) to (C11) would have to be shown for this one.")}


def _parts(fit: Fit) -> list[str]:
    design = fit.samples
    present = {
        INTERCEPT: design.intercept,
        NAMED: len(design.named) > design.intercept,
        EMPTY: has_vectors(fit) and joint_observation(fit).c_n > 1,
        "a smooth": design.smooths,
        "a second smooth": design.smooths[1:],
        "random effects": design.groups,
        "a second random term": design.groups[1:],
        "me()": design.measured,
        "a second me()": design.measured[1:],
        "true values that depend on the candidates": any(not spec.independent for spec in design.measured),
        "a measurement error that varies by row": any(np.ptp(own.error, axis=0).any() for own in design.rows.measured),
        "a background": fit.posterior.background is not None,
        "row weights": design.rows.weights is not None,
        "a second error model": fit.errors[1:],
    }
    return [part for part, there in present.items() if there]


def _nearest_theorem(fit: Fit, parts: list[str]) -> int | None:
    errors = fit.errors[-1]
    if isinstance(errors, Unstructured):
        return 8 if EMPTY in parts else 7
    if isinstance(errors, Graphical):
        return 12
    if isinstance(errors, Normal) and len(fit.samples.responses) == 1:
        return next((number for number in (9, 11, 14) if ALLOWED[number].intersection(parts) - {INTERCEPT}), 7)
    if errors.role == "correlation" and errors.groups is not None:
        return 10
    return 13 if errors.role == "spline" else None
