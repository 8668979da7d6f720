"""What a formula learns from the fitted rows. It is enough to encode new rows once those are gone."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.ranks import is_ranks, pooled_ranks


@dataclass
class Learned:
    """An encoder fills it in from its table, unless it is `final`. Keys are the code of expressions."""

    transforms: dict[str, Any] = field(default_factory=dict)
    """formulaic's state of each call such as `scale(x)` or `bs(x, df=4)`."""
    levels: dict[str, pd.Index] = field(default_factory=dict)
    multipliers: dict[str, tuple[float, float]] = field(default_factory=dict)
    """By name, the mean and the standard deviation of each number that multiplies the candidates."""
    strata: pd.MultiIndex | None = None
    weighted_mean: Floats | None = None
    """What products of pairs are centred on, if the fitted rows have weights or trials."""
    final: bool = False

    def absorb(self, transforms: dict[str, Any]) -> None:
        """Keep the state that an evaluation left."""
        if self.final and not transforms.keys() <= self.transforms.keys():
            raise InputError("The saved fit lacks what a transform of its formula learned. Fit again from the data.")
        self.transforms.update(transforms)

    def without_samples(self, rows: int) -> "Learned":
        """A final copy. Only `rank_normal` keeps every row's value, so its values are pooled."""
        transforms = {
            call: pooled_ranks(state, rows) if is_ranks(state) else copy.deepcopy(state)
            for call, state in self.transforms.items()
        }
        return replace(self, transforms=transforms, final=True)
