"""Choosing the state of a model that has a K."""

import math
from collections.abc import Sequence

import numpy as np

from slabfit.arrays import Floats
from slabfit.core.setting import Setting
from slabfit.design.rows import Rows
from slabfit.errors.kinship import kinship_of
from slabfit.errors.normal import Normal
from slabfit.errors.protocols import ErrorModel, Noise
from slabfit.families.binomial import Binomial
from slabfit.families.cox import Cox
from slabfit.families.langevin import LangevinNoise
from slabfit.families.poisson import Poisson
from slabfit.families.protocols import Family
from slabfit.model.related import PaddedState, RotatedState
from slabfit.model.related_outcome import CorrectedState
from slabfit.regression.columns import Columns
from slabfit.regression.rotated import Rotation
from slabfit.regression.sparse import Grouped
from slabfit.selection.slab import Slab
from slabfit.terms.polygenic import Polygenic
from slabfit.terms.protocols import Term


def related_state(
    errors: Sequence[ErrorModel], family: Family | None, setting: Setting, columns: Columns, slab: Slab,
    terms: Sequence[Term], noises: Sequence[Noise],
) -> RotatedState:  # fmt: skip
    """`noises` are those of the family, or of the `errors` but `Kinship`. The state's `terms` order its records."""
    model, design = kinship_of(list(errors)), setting.design
    assert model is not None and design.kinship is not None and design.rows.kin is not None
    root = _root_weights(family, design.rows, columns.root, noises[-1])
    rotation, dense = (
        Rotation(design.kinship, design.rows.kin, root),
        [t for t in terms if not isinstance(t.columns, Grouped)],
    )
    if family is None and not design.groups and all(own in (model, Normal()) for own in errors):
        return RotatedState(setting, rotation, columns, slab, dense, Polygenic(model, setting, rotation, None), noises)
    reference = latent_variance(family, design.rows) if family else float(setting.spread[0]) ** 2 / 2
    kind = CorrectedState if isinstance(noises[-1], LangevinNoise) else PaddedState
    state = kind(setting, rotation, columns, slab, dense, Polygenic(model, setting, rotation, reference), noises)
    state.add_outer([term for term in terms if isinstance(term.columns, Grouped)], noises)
    return state


def _root_weights(family: Family | None, rows: Rows, root: Floats, noise: Noise) -> Floats:
    """Any are exact for a family. The nearer they are to the rows' information, the less padding it needs."""
    root = np.maximum(root, root[root > 0].min())
    if isinstance(family, Poisson):
        return root * np.sqrt(rows.y[:, 0] + max(np.median(rows.y), 1))
    if isinstance(family, Cox) and isinstance(noise, LangevinNoise):
        return np.sqrt(noise.scale**2 + np.mean(noise.scale**2) / 2)
    return root


def latent_variance(family: Family, rows: Rows) -> float:
    """Of the noise on the scale of the link: the logistic law's, Gumbel's, or Nakagawa and Schielzeth's for counts."""
    if isinstance(family, Binomial | Cox):
        return math.pi**2 / (3 if isinstance(family, Binomial) else 6)
    return math.log1p(1 / float(np.average(rows.y[:, 0], weights=rows.weights)))
