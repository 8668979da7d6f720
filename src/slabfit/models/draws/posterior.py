"""What sampling leaves behind. Everything is in the user's units, and draws run chain after chain."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.data.design.units import NO_UNITS, Units
from slabfit.models.errors.protocols import ErrorDraws, ErrorModel
from slabfit.models.terms.named import NamedDraws
from slabfit.models.terms.protocols import TermDraws
from slabfit.sampler.engine.run import Sample


class Run(NamedTuple):
    """How a sample was drawn."""

    chains: int
    seed: int
    seconds: float


@dataclass(frozen=True)
class Posterior:
    """D draws for R responses, p candidates and q named coefficients."""

    chains: int
    pip: Floats
    """(R, p)."""
    pip_mcse: Floats
    """(R, p)."""
    theta: csr_array
    """(D, R * p): candidate j of response r is column `r * p + j`."""
    named: Floats
    """(D, R, q): the design's named columns, then the slopes of `me()`. A Cox fit leaves out the intercept."""
    named_names: tuple[str, ...]
    nuisance: dict[str, Floats]
    """(D,) each."""
    ess: dict[str, float]
    rhat: dict[str, float]
    terms: tuple[TermDraws, ...]
    """The named terms first."""
    noise: ErrorDraws
    response_scale: Floats
    """(R,): the slab applies to `theta * candidate_scale / response_scale`."""
    candidate_scale: Floats
    """(p,): zero for a candidate that could not enter the model, and 1 inside a unit of several columns."""
    rate: float | None
    """The slab's rate, where it is fixed."""
    unsettled: tuple[str, ...]
    """What stands between this run and convergence, a sentence each. Empty if it has converged."""
    notes: tuple[str, ...]
    """What the model wants the summary to say, a sentence each."""
    seed: int
    seconds: float
    errors: tuple[ErrorModel, ...]
    """The error models in use, whether given or chosen."""
    units: Units = NO_UNITS
    """The candidates that were selected together. Each has its unit's entry in `pip`."""

    background: Floats | None = None
    """(R, p): the means of the candidates' small effects, if they have them."""
    confounding: tuple[str, ...] = ()
    """Which candidates predict a named term, whose draws in `named` then hold them fixed. A sentence each."""
    acceptances: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By kind of move: its proposals while draws were kept, and how many were taken."""
    settings: dict[str, float] = field(default_factory=dict)
    """What warm-up chose."""
    further: "Posterior | None" = None
    """Of a second regression on the same candidates, if the observation's predictions need one."""

    def without_samples(self) -> "Posterior":
        """Without the effects of the fitted groups and samples."""
        terms = tuple(term.without_samples() for term in self.terms)
        return replace(self, terms=terms, further=self.further and self.further.without_samples())

    @property
    def named_term(self) -> NamedDraws:
        """The named coefficients that predictions use."""
        return next(term for term in self.terms if isinstance(term, NamedDraws))

    @classmethod
    def of(cls, sample: Sample, run: Run, **fields: Any) -> "Posterior":
        """With the run's own fields filled in."""
        return cls(
            **run._asdict(),
            nuisance=sample.nuisance,
            ess={name: found.ess for name, found in sample.diagnoses.items()},
            rhat={name: found.rhat for name, found in sample.diagnoses.items()},
            unsettled=tuple(sample.unsettled),
            acceptances=sample.acceptances,
            settings=sample.settings,
            **fields,
        )
