"""What the observations of summary statistics share."""

from dataclasses import dataclass
from typing import Any, Self

from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.data.design.problem import Problem
from slabfit.data.design.studies import read_statistics
from slabfit.models.observations.protocol import Fitted, NewRows, Observation, Takes
from slabfit.models.options import Options


@dataclass(frozen=True)
class FromStatistics(Observation):
    """An observation of `fit_summary`. The form of its arguments decides which."""

    name = "gaussian"
    inputs = ("stats", "ld", "n", "panel", "region", "columns", "prior_weights")
    arguments = ("mismatch", "prior", "chains", "threads", "precision", "draws", "max_time", "seed", "progress")
    takes = Takes(groups=False)
    plots = ("locus",)

    @classmethod
    def of(cls, design: Any, options: Options) -> Self:
        return cls()

    @classmethod
    def read(cls, inputs: dict[str, Any], options: Options, named: type[Observation] | None) -> Problem:
        with single_threaded_blas():
            return read_statistics({name: inputs[name] for name in cls.inputs})

    def design_serves(self, fit: Fitted, options: Options) -> bool:
        return fit.design.complete

    def inputs_again(self, fit: Fitted, inputs: dict[str, Any]) -> dict[str, Any]:
        if not inputs.keys() >= {"stats", "ld"}:
            raise InputError(
                "This needs the statistics read again, and a loaded fit does not have the originals. Give update() "
                "both stats= and ld=, with any n=, panel=, region=, columns= and prior_weights=."
            )
        return dict.fromkeys(self.inputs) | inputs

    def require_theorems(self, tool: str) -> None:
        raise InputError(f"{tool} needs each sample's data, and this fit has only summary statistics.")


def genotypes_to_score(new: NewRows, interval: str | None) -> Any:
    """From the arguments of `predict`."""
    if interval not in (None, "mean"):
        raise InputError('A fit to summary statistics gives genetic scores, not traits. Use interval="mean".')
    if new.covariates is not None or (new.candidates is not None and new.table is not None):
        raise InputError("A fit to summary statistics scores genotypes alone. Give them as the first argument.")
    return new.candidates if new.table is None else new.table
