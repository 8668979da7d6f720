"""The family of a fit, whether given or chosen, and what it cannot go with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slabfit.base.exceptions import InputError
from slabfit.base.wording import suggestion
from slabfit.data.design.design import Design
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.observations.binomial import Binomial
from slabfit.models.observations.cox.family import Cox
from slabfit.models.observations.link.family import Family
from slabfit.models.observations.link.reading import require_whole
from slabfit.models.observations.negative_binomial import NegativeBinomial
from slabfit.models.observations.poisson import Poisson

GAUSSIAN = "gaussian"
FAMILIES: dict[str, type[Family]] = {family.name: family for family in (Binomial, Poisson, NegativeBinomial, Cox)}


def family_name(given: Any) -> str:
    """A family's name as the package spells it, whatever its letter case and its separator."""
    names = [GAUSSIAN, *FAMILIES]
    name = "-".join(given.casefold().replace("_", " ").split()) if isinstance(given, str) else None
    if name not in names:
        hint = suggestion(str(given), names)
        raise InputError(f"family must be one of {', '.join(map(repr, names))}, not {given!r}. {hint or ''}".strip())
    return str(name)


def choose_family(design: Design, given: str | None, event: Any, errors: Sequence[ErrorModel]) -> Family | None:
    """None for the Gaussian family. `given`, `event` and `errors` are the user's arguments."""
    rows, response = design.rows, design.responses[0]
    needed = Cox.name if rows.spells is not None else Binomial.name if rows.trials is not None else None
    own = [model for model in errors if not model.any_family]
    two_valued = len(design.responses) == 1 and len(np.unique(rows.y)) == 2
    name = given or needed or (Binomial.name if two_valued and not own else GAUSSIAN)
    if needed not in (None, name):
        raise InputError(f'The response {response} goes with family="{needed}", not "{name}". Leave family= out.')
    if name == Cox.name and needed is None:
        raise InputError(f'family="cox" needs the response Surv(time, event), not {response}.')
    if name == GAUSSIAN:
        if event is not None or design.labels:
            what = "event=" if event is not None else f"A response of labels, as {response} is,"
            raise InputError(
                f'{what} needs family="binomial", with no error model, or Surv. For a Gaussian fit, give numbers.'
            )
        return None
    chosen = f' It was chosen because {response} has two values: family="gaussian" insists.' * (not (given or needed))
    if len(design.responses) > 1:
        raise InputError(f"The {name} family describes one response, and the formula has several. Fit each alone.")
    if design.measured:
        raise InputError(f"me() needs the Gaussian family, not the {name}. Write the covariate as it is.{chosen}")
    # Beside a family, Normal() says only that the rows are independent.
    for model in (model for model in own if model != Normal()):
        raise InputError(
            f"{type(model).__name__} describes Gaussian errors, which the {name} family lacks. {_instead(model)}"
        )
    if rows.weights is not None:
        advice = f"In the {name} family a weight counts identical rows, so it is a whole number.{chosen}"
        require_whole(design, rows.weights, "The weight", advice)
    return FAMILIES[name].of(design, event)


def choice_notes(design: Design, family: Family | None, given: str | None) -> tuple[str, ...]:
    """Why a family was chosen, unless the formula or the user named it."""
    if family is None or given is not None or design.rows.trials is not None or design.rows.spells is not None:
        return ()
    return (
        f"The binomial family was chosen, because {design.responses[0]} has two values. event= sets which is the event"
        + ', and family="gaussian" fits them as numbers' * (not design.labels)
        + ".",
    )


def _instead(model: ErrorModel) -> str:
    if model.role != "correlation":
        return 'Leave errors= out. For counts that vary too much, use family="negative-binomial".'
    by, time = model.groups, getattr(model, "time", None)
    if by is None:
        return f"Put a random effect in the formula instead, such as (1 | group), or the curve s({time or 'time'})."
    return f"Put the random effect (1 | {by}) in the formula instead" + f", or (1 + {time} | {by})" * bool(time) + "."
