"""Every observation, and the choice among them."""

from slabfit.base.exceptions import InputError
from slabfit.base.wording import suggestion
from slabfit.data.design.problem import Problem
from slabfit.models.observations.binomial import Binomial
from slabfit.models.observations.classes.multinomial import Multinomial
from slabfit.models.observations.classes.ordinal import Ordinal
from slabfit.models.observations.combinations import require_compatible
from slabfit.models.observations.cox.family import Cox
from slabfit.models.observations.family import Family
from slabfit.models.observations.gaussian.family import GaussianFamily
from slabfit.models.observations.negative_binomial import NegativeBinomial
from slabfit.models.observations.poisson import Poisson
from slabfit.models.observations.protocol import Observation
from slabfit.models.observations.studies.observation import SeveralStudies
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.observations.summary.single_effect import SingleEffect
from slabfit.models.options import Options

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (GaussianFamily, Binomial, Poisson, NegativeBinomial, Cox, Ordinal, Multinomial)
}
"""What `family=` can name."""


def named_family(options: Options) -> type[Family] | None:
    """The one that the user named."""
    name = options.family
    if name is None or name in FAMILIES:
        return FAMILIES.get(name or "")
    hint = suggestion(name, list(FAMILIES)) or ""
    raise InputError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {name!r}. {hint}".strip())


def choose_observation(design: Problem, options: Options) -> tuple[Observation, tuple[str, ...]]:
    """The one that the data need, or the user named, or else the default; and a note if that needs saying."""
    every: list[type[Observation]] = [*FAMILIES.values(), SummaryStatistics, SingleEffect, SeveralStudies]
    kinds = [kind for kind in every if isinstance(design, kind.reads)]
    needed = next((kind for kind in kinds if kind.is_needed(design)), None)
    named = named_family(options)
    if needed and named and needed.name != named.name:
        raise InputError(
            f'The response {design.responses[0]} goes with family="{needed.name}", not "{named.name}". '
            "Leave family= out."
        )
    kind = needed or named
    reason = None
    if kind is None:
        reasons = {other: other.default_for(design, options) for other in kinds}
        kind, reason = next((pair for pair in reasons.items() if pair[1]), (GaussianFamily, None))
    require_compatible(kind, design, options, reason)
    notes = () if reason is None else (f"The {kind.name} family was chosen, because {reason}.",)
    return kind.of(design, options), notes
