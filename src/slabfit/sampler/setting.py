"""What every piece of a model is built against, and what it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slabfit.base.arrays import Flags, Floats, Ints
from slabfit.data.design.design import Design

SMOOTH_SIZE = 20
"""The basis functions of a smooth, by default, unless the rows are few."""


@dataclass(frozen=True)
class Setting:
    """A design in the sampler's units, for R responses and n rows."""

    design: Design
    standardize: bool
    y: Floats
    """(R, n): the responses less a first fit of the flat named terms, over `scale`. Empty cells are zero."""
    observed: Flags
    """(R, n)."""
    scale: Floats
    """(R,): one unit of `y` in the user's units."""
    spread: Floats
    """(R,): the spread of `y` about the named terms, which every default prior follows."""
    weight_unit: float
    """What the row weights are divided by, so that default priors do not depend on their units."""
    centred: bool
    """Whether the flat named terms span the constant, so that other columns may be centred."""
    weak: float = 0.0
    """The prior precision of a slope that is otherwise flat, on a column of unit variance."""

    @property
    def noise_scale(self) -> Floats:
        """(R,): one unit of error at unit weight, in the user's units."""
        return self.scale * np.sqrt(self.weight_unit)

    @property
    def saturation(self) -> Floats:
        """(R,): the columns that can enter the mean, as a share of the number that would fit a response exactly."""
        design = self.design
        columns = shrunken_columns(design) + (len(design.rows) if design.measured else 0)
        return np.minimum(columns / np.maximum(self.observed.sum(axis=1) - len(design.named), 1), 1.0)


def shrunken_columns(design: Design) -> int:
    """The candidates that vary, the random and polygenic effects, and the smooths' functions."""
    effects = sum(len(spec.levels) * len(spec.columns) for spec in design.groups)
    effects += 0 if design.kinship is None else len(design.kinship.values)
    return int(np.count_nonzero(design.sd)) + effects + sum(spec.df or SMOOTH_SIZE for spec in design.smooths)


class Draws:
    """A piece's posterior draws, in the user's units. Subclasses are frozen dataclasses of plain values."""

    def nuisance(self) -> dict[str, Floats]:
        """The parameters that `Fit.nuisance` reports, (D,) each."""
        return {}

    def monitors(self) -> dict[str, Floats]:
        """Further quantities that must converge, (D,) each."""
        return {}


def by_response(name: str, draws: Floats, responses: Sequence[str]) -> dict[str, Floats]:
    """Name the columns of `draws`, (D, R): `name` for one column, `name[response]` for several."""
    if draws.shape[1] == 1:
        return {name: draws[:, 0]}
    return {f"{name}[{response}]": draws[:, r] for r, response in enumerate(responses)}


def spaced(count: int, most: int) -> Ints:
    """At most `most` evenly spaced numbers below `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)
