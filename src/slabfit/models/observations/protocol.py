"""What an observation is. Everything that depends on what was observed is asked of one."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.data.design.problem import Problem
from slabfit.data.design.rows import Rows
from slabfit.models.checks.verdict import CheckRecord
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.observations.description import Calibration, Description, RiskGroup
from slabfit.models.options import Options
from slabfit.models.signals.factors import BayesFactors
from slabfit.priors import SpikeSlab
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.adapt.search import Findings
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample

NO_SAMPLES = (
    "This needs each sample's data, and this fit has only summary statistics. Where you have the genotypes and the "
    "trait, use slabfit.fit."
)


class Takes(NamedTuple):
    """What an observation can be combined with. `combinations.py` refuses the rest."""

    several_responses: bool = False
    measurement_error: bool = False
    error_models: bool = False
    """Other than those that describe a part of the linear predictor, as `Kinship` does."""
    fractional_weights: bool = False
    groups: bool = True
    """Of candidates, in the prior."""
    offsets: bool = True
    kinship: bool = True


class NewRows(NamedTuple):
    """The arguments of `Fit.predict` that say what to predict for."""

    table: Any
    candidates: Any = None
    covariates: Any = None
    all_new: bool = False


@dataclass(frozen=True)
class RowSummaries:
    """What a fit without its samples keeps of the results that its observation computes from them."""

    modelled: str | None = None
    """The line of the summary that says what is modelled."""
    kept: Any = None
    """Whatever else it needs to predict."""


class Target:
    """A posterior, set up for the sampler. It is the engine's `Model`."""

    fixed: bool
    """Whether its Gram matrix changes only by a factor."""
    leeway: Floats | float = 1.0
    findings: Findings | None = None
    """What a search of the candidates has found already."""

    def start(self) -> State:
        """A new chain's state."""
        raise NotImplementedError

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The nuisance parameters that the user sees, and further quantities that must converge."""
        raise NotImplementedError

    def label(self, unit: int) -> str:
        """A unit of selection, as a message names it."""
        raise NotImplementedError

    def conclude(self, sample: Sample, run: Run) -> tuple["Observation", Posterior]:
        """The observation with the draws of its own parameters, and all the others, in the user's units."""
        raise NotImplementedError


@dataclass(frozen=True)
class Observation:
    """How the data depend on the coefficients. Once fitted, it holds the draws of any parameter of its own.

    A member that it has no use for refuses, with the reason.
    """

    name: ClassVar[str]
    """`Fit.family`."""
    reads: ClassVar[type[Problem]]
    inputs: ClassVar[tuple[str, ...]]
    """The arguments of its call that hold the data, or say how to read them."""
    arguments: ClassVar[tuple[str, ...]]
    """The others, which are fields of `Options`."""
    takes: ClassVar[Takes] = Takes()
    has_cases: ClassVar[bool] = False
    """Whether PLINK's codes 0, 1 and 2 stand for missing, control and case."""
    reads_classes: ClassVar[bool] = False
    """Whether ordered categories are labels to it, even if they are numbers. It then takes `levels=`."""
    plots: ClassVar[tuple[str, ...]] = ()
    """The kinds that it can have beside those of selection."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels of the classes, if it predicts the probabilities of several."""
        return ()

    def class_posterior(self, posterior: Posterior) -> Posterior | None:
        """If each of the `classes` has its own coefficients: the posterior with a response for each."""
        return None

    # Choosing it, and reading its data

    @classmethod
    def is_needed(cls, design: Any) -> bool:
        """Whether these data can be nothing else."""
        return False

    @classmethod
    def default_for(cls, design: Any, options: Options) -> str | None:
        """Why it suits data for which the user named no family, as a clause; None if it does not."""
        return None

    @classmethod
    def of(cls, design: Any, options: Options) -> Self:
        """The observation of these data. Refuses a response that it cannot describe."""
        raise NotImplementedError

    @classmethod
    def read(cls, inputs: dict[str, Any], options: Options, named: type["Observation"] | None) -> Problem:
        """Read and check the data. `named` is the family that the user named."""
        raise NotImplementedError

    def design_serves(self, fit: "Fitted", options: Options) -> bool:
        """Whether a fit with other options can do without reading the data again."""
        raise NotImplementedError

    def inputs_again(self, fit: "Fitted", inputs: dict[str, Any]) -> dict[str, Any]:
        """All that `read` takes, from the inputs that are at hand. Refuses if one is lacking."""
        raise NotImplementedError

    # Sampling

    def prepared(self, design: Any, options: Options) -> Problem:
        """The design with whatever else the model computes from the data, and keeps."""
        return design

    def solved(self, design: Any, options: Options, seed: int) -> "tuple[Observation, Posterior] | None":
        """What `Target.conclude` gives, if that needs no sampler."""
        return None

    def target(self, design: Any, options: Options, pool: Executor, late: Callable[[], bool]) -> Target:
        """What to sample. `late` says when the time is up."""
        raise NotImplementedError

    def completed(self, fit: "Fitted", refit: "Refit") -> tuple["Observation", Posterior]:
        """Itself and the posterior, with any further regression that a user's predictions need."""
        return self, fit.posterior

    def nuisance(self) -> dict[str, Floats]:
        """The draws of its own parameters, (D,) each."""
        return {}

    def prior(self, fit: "Fitted") -> SpikeSlab:
        """The fit's, with any default that depends on the data."""
        return fit.options.prior

    def parts(self, fit: "Fitted") -> dict[str, "Fitted"]:
        """If it is made of studies, each with effects of its own: those, by name."""
        return {}

    def require_theorems(self, tool: str) -> None:
        """Refuse a tool of `theory` unless the papers' theorems are about this observation."""
        raise InputError(f"{tool} rests on theorems about Gaussian regression, and this fit is {self.name}.")

    # Prediction

    def predict(self, fit: "Fitted", new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        """See `Fit.predict`."""
        raise NotImplementedError

    def survival(self, fit: "Fitted", new: NewRows, times: Any, level: float) -> pd.DataFrame:
        """See `Fit.survival`."""
        raise InputError(f"survival() needs a response Surv(time, event), and this fit is {self.name}.")

    # The fitted samples

    def samples(self, fit: "Fitted") -> Design:
        """The fit's design, for all that is by sample."""
        raise InputError(NO_SAMPLES)

    def fitted_values(self, fit: "Fitted") -> Floats:
        """(R, n): what `predict` gives as the mean of each fitted row."""
        raise InputError(NO_SAMPLES)

    def residuals(self, fit: "Fitted", kind: str | None) -> Floats:
        """(R, n). See `Fit.residuals`."""
        raise InputError(NO_SAMPLES)

    def replicates(self, fit: "Fitted", count: int, rng: np.random.Generator) -> pd.DataFrame:
        """See `Fit.simulate`."""
        raise InputError(NO_SAMPLES)

    def covariance(self, fit: "Fitted") -> pd.DataFrame:
        """See `Fit.covariance`."""
        raise InputError(NO_SAMPLES)

    # Cross-validation

    measure: ClassVar[str]
    """What its scores are logarithms of. Only fits of one measure can be compared."""

    def scored(self, rows: Rows) -> list[Any]:
        """The arrays that a score is the probability of."""
        raise InputError(NO_SAMPLES)

    def pinned(self, options: Options) -> Options:
        """Options that give this same observation on a part of the rows."""
        raise InputError(NO_SAMPLES)

    def log_scores(self, fit: "Fitted", rows: Rows, group: Ints) -> Floats:
        """The joint log predictive density of each distinct `group` of some rows that the fit has not seen."""
        raise InputError(NO_SAMPLES)

    # Checks and description

    def checks(self, fit: "Fitted") -> list[CheckRecord]:
        """Whether the model suits the data."""
        raise NotImplementedError

    def modelled(self, rows: Rows) -> str | None:
        """What is modelled, in a line, unless the error models say it."""
        return None

    def describe(self, fit: "Fitted") -> Description:
        """What the summary, the plots and the report say of it."""
        raise NotImplementedError

    def statistics(self, fit: "Fitted") -> pd.DataFrame:
        """See `Fit.statistics`."""
        raise NotImplementedError

    def associations(self, fit: "Fitted") -> Floats | None:
        """What `statistics` computes from the candidates' rows, (R, p, 4). None if the design lacks any."""
        return None

    def outliers(self, fit: "Fitted") -> pd.Series:
        """See `Fit.outliers`."""
        raise InputError("outliers is for a fit to summary statistics. For rows, see residuals() and checks().")

    def dropped(self, fit: "Fitted") -> pd.DataFrame:
        """See `Fit.dropped`."""
        raise InputError("dropped is for a fit to summary statistics. For rows, see notes.")

    def bayes_factors(self, fit: "Fitted") -> BayesFactors:
        """For `Fit.signals`."""
        raise InputError(f"signals needs one effect for each candidate, and this fit is {self.name}.")

    def candidate_columns(self, fit: "Fitted") -> pd.DataFrame:
        """By candidate: what a file of results has beside the coefficients."""
        return pd.DataFrame()

    def allele_scale(self, fit: "Fitted") -> Floats | None:
        """If the effects alone make a genetic score: what divides each to give that of one allele, (p,)."""
        return None

    def facts(self, fit: "Fitted") -> dict[str, Any]:
        """JSON values that say what was observed."""
        raise NotImplementedError

    def calibration(self, fit: "Fitted") -> Calibration:
        """For the plots `calibration` and `roc`."""
        raise NotImplementedError

    def risk_groups(self, fit: "Fitted") -> list[RiskGroup]:
        """For the plot `survival`."""
        raise NotImplementedError

    # Saving

    def without_samples(self, fit: "Fitted") -> tuple[Problem, Posterior, RowSummaries]:
        """The parts of a fit that has no sample's row, ID, genotype or effect."""
        raise NotImplementedError

    def require_consistent(self, fit: "Fitted") -> None:
        """Try a loaded fit's parts on each other, so that a mismatch is not found mid-analysis."""


class Fitted:
    """A fit, as its observation sees it. `Result` extends it.

    Attributes:
        row_summaries: None unless the fit was saved without its samples.
    """

    row_summaries: RowSummaries | None = None

    def __init__(self, design: Problem, options: Options, observation: Observation, posterior: Posterior) -> None:
        self.design = design
        self.options = options
        self.observation = observation
        self.posterior = posterior

    @property
    def samples(self) -> Design:
        """The design of rows. Refuses where only their statistics were observed."""
        return self.observation.samples(self)

    @cached_property
    def fitted_values(self) -> Floats:
        """(R, n)."""
        return self.observation.fitted_values(self)

    @cached_property
    def associations(self) -> Floats | None:
        """A saved fit to genotypes keeps them, if it cannot compute them again."""
        return self.observation.associations(self)

    @cached_property
    def parts(self) -> dict[str, "Fitted"]:
        """Its studies, if it has several. The fit's own draws are then of their mean effect."""
        return self.observation.parts(self)

    @cached_property
    def description(self) -> Description:
        """What is said of the observation."""
        return self.observation.describe(self)


Refit = Callable[[Observation, Problem, Options], Fitted]
"""Samples a posterior."""
