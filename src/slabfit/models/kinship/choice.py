"""Choosing the state of a model that has a K."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorModel, Noise
from slabfit.models.kinship.model import kinship_of
from slabfit.models.kinship.polygenic import Polygenic
from slabfit.models.kinship.related import PaddedState, RotatedState
from slabfit.models.kinship.related_surrogate import RelatedState
from slabfit.models.kinship.rotated import Rotation
from slabfit.models.terms.protocols import Term
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood


def related_state(
    errors: Sequence[ErrorModel], noise_variance: float, setting: Setting, columns: Columns, slab: Slab,
    terms: Sequence[Term], noises: Sequence[Noise | Likelihood],
) -> RotatedState | RelatedState:  # fmt: skip
    """`noises` are those of the family, or of the `errors` but `Kinship`. The state's `terms` order its records."""
    model, design = kinship_of(list(errors)), setting.design
    assert model is not None and design.kinship is not None and design.rows.kin is not None
    if isinstance(likelihood := noises[-1], Likelihood):
        rotation = Rotation(design.kinship, design.rows.kin, np.sqrt(likelihood.rough_information()))
        polygenic = Polygenic(model, setting, rotation, noise_variance)
        return RelatedState(rotation, columns, slab, terms, polygenic, likelihood, len(noises))
    noises = cast(Sequence[Noise], noises)
    rotation = Rotation(design.kinship, design.rows.kin, columns.root)
    dense = [term for term in terms if not isinstance(term.columns, Grouped)]
    if not design.groups and all(own in (model, Normal()) for own in errors):
        return RotatedState(setting, rotation, columns, slab, dense, Polygenic(model, setting, rotation, None), noises)
    state = PaddedState(
        setting, rotation, columns, slab, dense, Polygenic(model, setting, rotation, noise_variance), noises
    )
    state.add_outer([term for term in terms if isinstance(term.columns, Grouped)], noises)
    return state
