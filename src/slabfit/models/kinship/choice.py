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
    """`noises` are those of the family, or of the `errors` but `Kinship`."""
    model = kinship_of(list(errors))
    design = setting.design
    assert model is not None and design.kinship is not None and design.rows.kin is not None
    *_, law = noises
    if isinstance(law, Likelihood):
        rotation = Rotation(design.kinship, design.rows.kin, np.sqrt(law.rough_information()))
        polygenic = Polygenic(model, setting, rotation, noise_variance)
        return RelatedState(rotation, columns, slab, terms, polygenic, law)
    rotation = Rotation(design.kinship, design.rows.kin, columns.root)
    dense = [term for term in terms if not isinstance(term.columns, Grouped)]
    grouped = [term for term in terms if isinstance(term.columns, Grouped)]
    if not grouped and all(own in (model, Normal()) for own in errors):
        polygenic = Polygenic(model, setting, rotation, None)
        return RotatedState(setting, rotation, columns, slab, dense, polygenic, law.label)
    polygenic = Polygenic(model, setting, rotation, noise_variance)
    state = PaddedState(setting, rotation, columns, slab, dense, polygenic, law.label)
    state.add_outer(dense[0], grouped, cast(Sequence[Noise], noises))
    return state
