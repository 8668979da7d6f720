"""Choosing the state of a model that has a K."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel, Noise
from slabfit.models.kinship.model import Kinship, kinship_of
from slabfit.models.kinship.polygenic import Polygenic
from slabfit.models.kinship.related import PaddedState, RotatedState
from slabfit.models.kinship.related_surrogate import RelatedState
from slabfit.models.kinship.rotated import Relatedness, Rotation
from slabfit.models.terms.protocols import Term
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood


def related_state(
    relatedness: Relatedness, errors: Sequence[ErrorModel], noise_variance: float, setting: Setting, columns: Columns,
    slab: Slab, terms: Sequence[Term], noises: Sequence[Noise | Likelihood],
) -> RotatedState | RelatedState:  # fmt: skip
    """The K is that of `Kinship` among the `errors`, or else a background's. `noises` are those of all the rest."""
    model = kinship_of(list(errors)) or Kinship()
    *_, law = noises
    if isinstance(law, Likelihood):
        rotation = Rotation(relatedness, np.sqrt(law.rough_information()))
        polygenic = Polygenic(model, setting, rotation, noise_variance)
        return RelatedState(rotation, columns, slab, terms, polygenic, law)
    rotation = Rotation(relatedness, columns.root)
    dense = [term for term in terms if not isinstance(term.columns, Grouped)]
    grouped = [term for term in terms if isinstance(term.columns, Grouped)]
    if not grouped and all(own in (model, Normal()) for own in errors):
        polygenic = Polygenic(model, setting, rotation, None)
        return RotatedState(setting, rotation, columns, slab, dense, polygenic, law.label)
    polygenic = Polygenic(model, setting, rotation, noise_variance)
    state = PaddedState(setting, rotation, columns, slab, dense, polygenic, law.label)
    state.add_outer(dense[0], grouped, cast(Sequence[Noise], noises))
    return state
