"""The arguments of a fit, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.base.memory import available_cores
from slabfit.base.wording import listing
from slabfit.data.read.cells import spelling
from slabfit.models.errors.protocols import ErrorModel
from slabfit.priors import Gaussian, InverseWishart, MeasurementPrior, SpikeSlab, is_number


@dataclass(frozen=True)
class Options:
    """Every argument of `fit` and `fit_summary` but those that give the data. They document them."""

    family: str | None = None
    event: str | float | bool | None = None
    censored: tuple[str, ...] | None = None
    levels: tuple[str, ...] | None = None
    errors: tuple[ErrorModel, ...] = ()
    prior: SpikeSlab = field(default_factory=SpikeSlab)
    term_priors: Mapping[str, Gaussian | InverseWishart | MeasurementPrior] = field(default_factory=dict)
    weights: str | None = None
    missing: str = "impute"
    match: str | None = None
    standardize: bool = True
    chains: int = 4
    threads: int | None = None
    precision: float = 0.01
    draws: int | None = None
    max_time: float = 600.0
    seed: int | None = None
    progress: bool = True
    mismatch: bool = True
    debias: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", _family_name(self.family))
        object.__setattr__(self, "event", self.event.item() if isinstance(self.event, np.generic) else self.event)
        if not isinstance(self.event, str | int | float | None):
            raise InputError(f"event must be one value of the response, a label or a number, not {self.event!r}.")
        object.__setattr__(self, "censored", _codes(self.censored))
        object.__setattr__(self, "levels", _levels(self.levels))
        object.__setattr__(self, "errors", _error_models(self.errors))
        object.__setattr__(self, "term_priors", _term_priors(self.term_priors))
        if not isinstance(self.prior, SpikeSlab):
            raise InputError(f"prior must be SpikeSlab(...), not {self.prior!r}.")
        self._whole_number("chains", 1)
        if self.chains > limits.CHAINS:
            raise InputError(f"chains must be at most {limits.CHAINS}, not {self.chains}.")
        for name, least in (("threads", 1), ("draws", 1), ("seed", 0)):
            if getattr(self, name) is not None:
                self._whole_number(name, least)
        if not (is_number(self.precision) and 0 < self.precision < 1):
            raise InputError(f"precision must lie strictly between 0 and 1, not {self.precision!r}.")
        if self.max_time != float("inf") and not (is_number(self.max_time) and self.max_time > 0):
            raise InputError(f"max_time must be a positive number of seconds, not {self.max_time!r}.")
        for name in ("standardize", "mismatch", "debias"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}.")

    def _whole_number(self, name: str, least: int) -> None:
        value = getattr(self, name)
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
        object.__setattr__(self, name, int(value))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the table that the error models read."""
        return tuple(dict.fromkeys(column for model in self.errors for column in model.columns))

    @property
    def debiases(self) -> bool:
        """Whether the named terms' effects are corrected after sampling."""
        return self.debias and self.prior.debias

    @property
    def cores(self) -> int:
        """How many threads to run."""
        return self.threads or available_cores()


def _family_name(given: Any) -> str | None:
    """As the package spells it, whatever its letter case and its separator."""
    if given is None:
        return None
    if not isinstance(given, str):
        raise InputError(f'family must be one of the families\' names, such as "poisson", not {given!r}.')
    return "-".join(given.casefold().replace("_", " ").split())


def _codes(given: Any) -> tuple[str, ...] | None:
    """One value of a column or several, spelt as a table's cells are."""
    if given is None:
        return None
    return tuple(map(spelling, given if isinstance(given, list | tuple | set | np.ndarray) else [given]))


def _levels(given: Any) -> tuple[str, ...] | None:
    """As text, the way that a table's cells are spelt."""
    if given is None:
        return None
    if np.ndim(given) != 1 or len(given) < 2:
        raise InputError(f'levels must list the levels in order, such as ["low", "medium", "high"], not {given!r}.')
    levels = tuple(spelling(level) for level in given)
    if len({level.casefold() for level in levels}) < len(levels):
        raise InputError(f"levels= has a level twice: {listing(levels)}. Give each once.")
    return levels


def _error_models(errors: Any) -> tuple[ErrorModel, ...]:
    models = () if errors is None else tuple(errors) if isinstance(errors, list | tuple) else (errors,)
    for model in models:
        if not isinstance(model, ErrorModel):
            raise InputError(
                f"errors must be an error model such as Normal() or AR1(...), or a list of them, not {model!r}."
            )
    return models


def _term_priors(priors: Any) -> dict[str, Gaussian | InverseWishart | MeasurementPrior]:
    if priors is None:
        return {}
    if not isinstance(priors, Mapping):
        raise InputError(f"term_priors must be a dict from a term's name to its prior, not {priors!r}.")
    for name, prior in priors.items():
        if not isinstance(prior, Gaussian | InverseWishart | MeasurementPrior):
            raise InputError(
                f"term_priors[{name!r}] must be Gaussian, InverseWishart or MeasurementPrior, not {prior!r}."
            )
    return dict(priors)
