"""Yes or no, or successes among trials, with the logit link."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betainc, expit, gammaln, log_expit

from slabfit.base.arrays import Floats, Indices, Ints, Vector
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.jit.structs import Shared, compiled, lean
from slabfit.models.checks.common import Check
from slabfit.models.checks.verdict import Verdict
from slabfit.models.observations.description import Calibration
from slabfit.models.observations.link.check_dispersion import Remedies, check_dispersion
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.family import LinkFamily
from slabfit.models.observations.link.law import FittedRows, Law, frequencies
from slabfit.models.observations.link.polya_gamma import draw_polya_gamma
from slabfit.models.observations.link.sums import logistic_densities, logistic_derivatives
from slabfit.models.observations.protocol import Fitted
from slabfit.models.observations.reading import find_event, require_whole, value_names
from slabfit.models.options import Options
from slabfit.sampler import constants
from slabfit.sampler.surrogate.likelihood import LEAST_WEIGHT, Likelihood, on_rows

_NODES = np.linspace(-5.0, 5.0, 41)
_MASSES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
"""The trapezoid rule for a standard normal. For a logistic curve it has four digits up to a spread of 8."""


@dataclass(frozen=True)
class Binomial(LinkFamily):
    """`event` is the value of `rows.y` that counts as a success, and `label` its name. `cbind` has neither."""

    event: float | None
    label: str | None

    name = "binomial"
    ratio = "odds"
    estimates = "probability"
    has_cases = True
    plots = (*LinkFamily.plots, "calibration", "roc")

    @classmethod
    def is_needed(cls, design: Design) -> bool:
        return design.rows.trials is not None

    @classmethod
    def default_for(cls, design: Design, options: Options) -> str | None:
        has_errors = any(not model.any_family for model in options.errors)
        if has_errors or options.levels or len(design.responses) > 1 or len(np.unique(design.rows.y)) != 2:
            return None
        numbers = "" if design.labels else ', and family="gaussian" fits them as numbers'
        return f"{design.responses[0]} has two values. event= sets which is the event{numbers}"

    @classmethod
    def of(cls, design: Design, options: Options) -> Self:
        name = design.responses[0]
        rows = design.rows
        if rows.trials is None:
            if len(values := value_names(design)) != 2:
                raise InputError(
                    f'family="binomial" needs two values, and {name} has {len(values):,}: '
                    f"{listing(list(values.values()))}. For successes among trials, or their share, write "
                    'cbind(successes, failures). For several classes, use family="ordinal" or "multinomial".'
                )
            return cls(*find_event(design, options.event))
        if options.event is not None:
            raise InputError(f"event= has no meaning for {name}, whose first column counts the events. Drop it.")
        require_whole(design, rows.trials, name, "")
        if not 0 < rows.y.sum() < rows.trials.sum():
            raise InputError(f"{name} has no {'failure' if rows.y.any() else 'success'}: one class explains nothing.")
        return cls(None, None)

    def counts(self, rows: Rows) -> tuple[Floats, Floats]:
        """The successes and the trials, (n,) each."""
        y = rows.y[:, 0]
        return ((y == self.event) * 1.0, np.ones(len(y))) if rows.trials is None else (y, rows.trials)

    def level(self, rows: Rows) -> float:
        successes, trials = (frequencies(rows) @ part for part in self.counts(rows))
        return math.log(successes / (trials - successes))

    def likelihood(self, rows: Rows, known: Floats) -> Likelihood:
        successes, trials = frequencies(rows) * np.array(self.counts(rows))
        return BinomialLikelihood(known, successes, trials - successes)

    def latent_variance(self, rows: Rows) -> float:
        """The logistic law's."""
        return math.pi**2 / 3

    def pinned(self, options: Options) -> Options:
        return replace(options, family=self.name, event=self.label)

    def own_checks(self) -> dict[str, Check[LinkEvidence]]:
        return {"dispersion": _check_dispersion}

    def calibration(self, fit: Fitted) -> Calibration:
        rows = fit.samples.rows
        successes, trials = frequencies(rows) * np.array(self.counts(rows))
        return Calibration(fit.fitted_values[0], successes, trials, bounded=True)

    def modelled(self, rows: Rows) -> str:
        successes, trials = (frequencies(rows) @ part for part in self.counts(rows))
        if self.label is None:
            return f"binomial (logit): {successes:,.0f} successes in {trials:,.0f} trials"
        return f"binomial (logit): the event is {self.label}, in {successes:,.0f} of {trials:,.0f} rows"

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        if not np.any(variance):
            return expit(eta)
        sd = np.sqrt(variance)
        return np.asarray(sum(mass * expit(eta + node * sd) for node, mass in zip(_NODES, _MASSES, strict=True)))

    def law(self, rows: Rows, draws: Ints, fitted: FittedRows | None) -> Law:
        return BinomialLaw(*self.counts(rows))


def _check_dispersion(evidence: LinkEvidence) -> Verdict | None:
    """A yes or no cannot vary too much."""
    trials = evidence.rows.trials
    if trials is None or trials.max() <= 1:
        return None
    return check_dispersion(evidence, Remedies(evidence.new_term("(1 | row)"), ""))


class BinomialLikelihood(Likelihood):
    """Each row's counts are multiplied by its weight."""

    successes: Shared[Vector]
    failures: Shared[Vector]

    def __init__(self, known: Floats, successes: Floats, failures: Floats) -> None:
        super().__init__(known)
        self.successes = successes
        self.failures = failures
        self.has_row_latents = np.mean(successes + failures) <= constants.MOST_TRIALS

    @compiled
    def densities(self, eta: Vector, rows: Indices, out: Vector) -> None:
        logistic_densities(eta, 0.0, on_rows(self.successes, rows), 1.0, on_rows(self.failures, rows), out)

    @compiled
    def derivatives(self, eta: Vector, rows: Indices, slope: Vector, curvature: Vector) -> None:
        logistic_derivatives(
            eta, 0.0, on_rows(self.successes, rows), 1.0, on_rows(self.failures, rows), slope, curvature
        )

    @lean
    def draw_row_latents(
        self, eta: Vector, rows: Indices, weights: Vector, responses: Vector, rng: np.random.Generator
    ) -> None:
        for k in range(len(rows)):
            i = rows[k]
            trials = self.successes[i] + self.failures[i]
            weights[k] = draw_polya_gamma(trials, eta[i], rng) if trials > 0 else LEAST_WEIGHT
            responses[k] = (self.successes[i] - self.failures[i]) / (2 * weights[k])

    def rough_information(self) -> Floats:
        trials = self.successes + self.failures
        return np.maximum(trials, trials[trials > 0].min())


class BinomialLaw(Law):
    def __init__(self, successes: Floats, trials: Floats) -> None:
        self.observed = successes
        self._trials = trials
        self._failures = trials - successes

    def expected(self, eta: Floats) -> Floats:
        return self._trials * expit(eta)

    def log_mass(self, eta: Floats) -> Floats:
        ways = gammaln(self._trials + 1) - gammaln(self.observed + 1) - gammaln(self._failures + 1)
        return ways + self.observed * log_expit(eta) + self._failures * log_expit(-eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        p = expit(eta)
        q = expit(-eta)
        return self.observed * q - self._failures * p, self._trials * p * q

    def tails(self, eta: Floats) -> tuple[Floats, Floats]:
        return _more(self._failures, self.observed, expit(-eta)), _more(self.observed, self._failures, expit(eta))

    def sample(self, eta: Floats, rng: np.random.Generator) -> dict[str, Floats]:
        return {"successes": rng.binomial(self._trials.astype(np.int64), expit(eta)).astype(np.float64)}


def _more(these: Floats, others: Floats, chance: Floats) -> Floats:
    """The probability of more than `these` among `these + others` trials."""
    if np.all(these + others == 1):
        return chance * others
    return betainc(these + 1, np.maximum(others, 1), chance) * (others > 0)
