"""Choosing the state of a model that has a K."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from slabfit.core.setting import Setting
from slabfit.design.rows import Rows
from slabfit.errors.kinship import kinship_of
from slabfit.errors.normal import Normal
from slabfit.errors.protocols import ErrorModel, Noise
from slabfit.families.binomial import Binomial
from slabfit.families.cox import Cox
from slabfit.families.protocols import Family
from slabfit.model.related import PaddedState, RotatedState
from slabfit.model.related_surrogate import RelatedState
from slabfit.regression.columns import Columns
from slabfit.regression.rotated import Rotation
from slabfit.regression.sparse import Grouped
from slabfit.selection.slab import Slab
from slabfit.surrogate.likelihood import Likelihood
from slabfit.terms.polygenic import Polygenic
from slabfit.terms.protocols import Term


def related_state(
    errors: Sequence[ErrorModel], family: Family | None, setting: Setting, columns: Columns, slab: Slab,
    terms: Sequence[Term], noises: Sequence[Noise | Likelihood],
) -> RotatedState | RelatedState:  # fmt: skip
    """`noises` are those of the family, or of the `errors` but `Kinship`. The state's `terms` order its records."""
    model, design = kinship_of(list(errors)), setting.design
    assert model is not None and design.kinship is not None and design.rows.kin is not None
    reference = latent_variance(family, design.rows) if family else float(setting.spread[0]) ** 2 / 2
    if isinstance(likelihood := noises[-1], Likelihood):
        rotation = Rotation(design.kinship, design.rows.kin, np.sqrt(likelihood.rough_information()))
        polygenic = Polygenic(model, setting, rotation, reference)
        return RelatedState(rotation, columns, slab, terms, polygenic, likelihood, len(noises))
    noises = cast(Sequence[Noise], noises)
    rotation = Rotation(design.kinship, design.rows.kin, columns.root)
    dense = [term for term in terms if not isinstance(term.columns, Grouped)]
    if not design.groups and all(own in (model, Normal()) for own in errors):
        return RotatedState(setting, rotation, columns, slab, dense, Polygenic(model, setting, rotation, None), noises)
    state = PaddedState(setting, rotation, columns, slab, dense, Polygenic(model, setting, rotation, reference), noises)
    state.add_outer([term for term in terms if isinstance(term.columns, Grouped)], noises)
    return state


def latent_variance(family: Family, rows: Rows) -> float:
    """Of the noise on the scale of the link: the logistic law's, Gumbel's, or Nakagawa and Schielzeth's for counts."""
    if isinstance(family, Binomial | Cox):
        return math.pi**2 / (3 if isinstance(family, Binomial) else 6)
    return math.log1p(1 / float(np.average(rows.y[:, 0], weights=rows.weights)))
