"""Yes or no, or successes among trials, with the logit link."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import betainc, entr, expit, gammaln, log_expit

from slabfit import constants
from slabfit.arrays import Floats, Ints, Vector
from slabfit.design.design import Design
from slabfit.design.rows import Rows
from slabfit.exceptions import InputError
from slabfit.families.latent import LatentNoise
from slabfit.families.likelihood import Likelihood, logistic_sum
from slabfit.families.polya_gamma import PolyaGammaNoise
from slabfit.families.protocols import Family, Fitted, Law, frequencies
from slabfit.families.reading import find_event, require_whole, value_names
from slabfit.kernels.structs import Shared, lean
from slabfit.wording import listing

_NODES = np.linspace(-5.0, 5.0, 41)
_MASSES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
"""The trapezoid rule for a standard normal. For a logistic curve it has four digits up to a spread of 8."""


@dataclass(frozen=True)
class Binomial(Family):
    """`event` is the value of `rows.y` that counts as a success, and `label` its name. `cbind` has neither."""

    event: float | None
    label: str | None

    name = "binomial"
    ratio = "odds"
    estimates = "probability"

    @classmethod
    def of(cls, design: Design, event: Any) -> Self:
        name, rows = design.responses[0], design.rows
        if rows.trials is None:
            if len(values := value_names(design)) != 2:
                raise InputError(
                    f'family="binomial" needs two values, and {name} has {len(values):,}: '
                    f"{listing(list(values.values()))}. For successes among trials, or their share, write "
                    "cbind(successes, failures)."
                )
            return cls(*find_event(design, event))
        if event is not None:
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

    def likelihood(self, rows: Rows) -> "BinomialLikelihood":
        own, (successes, trials) = BinomialLikelihood(), frequencies(rows) * np.array(self.counts(rows))
        own.family, own.successes, own.failures = self, successes, trials - successes
        if rows.trials is not None:
            own.saturated = float(np.sum(entr(trials) - entr(successes) - entr(own.failures)))
        return own

    def bind(self, rows: Rows, known: Floats, many_effects: bool) -> LatentNoise:
        """Pólya-Gamma weights need no correction, but far exceed the curvature where events are rare."""
        own = self.likelihood(rows)
        few_trials = np.mean(own.successes + own.failures) <= constants.MOST_TRIALS
        if few_trials and expit(-abs(self.level(rows))) >= constants.LEAST_EVENTS[many_effects]:
            return PolyaGammaNoise(own, known, own.successes, own.failures)
        return super().bind(rows, known, many_effects)

    def describe(self, rows: Rows) -> str:
        successes, trials = (frequencies(rows) @ part for part in self.counts(rows))
        if self.label is None:
            return f"binomial (logit): {successes:,.0f} successes in {trials:,.0f} trials"
        return f"binomial (logit): the event is {self.label}, in {successes:,.0f} of {trials:,.0f} rows"

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        if not np.any(variance):
            return expit(eta)
        sd = np.sqrt(variance)
        return np.asarray(sum(mass * expit(eta + node * sd) for node, mass in zip(_NODES, _MASSES, strict=True)))

    def law(self, rows: Rows, draws: Ints, fitted: Fitted | None) -> Law:
        return _Law(*self.counts(rows))


class BinomialLikelihood(Likelihood):
    """Each row's counts are multiplied by its weight."""

    successes: Shared[Vector]
    failures: Shared[Vector]

    @lean
    def evaluate(self, eta: Vector, slope: Vector, curvature: Vector) -> float:
        return logistic_sum(eta, 0.0, self.power, self.successes, self.power, self.failures, slope, curvature)


class _Law(Law):
    def __init__(self, successes: Floats, trials: Floats) -> None:
        self.observed, self._trials, self._failures = successes, trials, trials - successes

    def expected(self, eta: Floats) -> Floats:
        return self._trials * expit(eta)

    def log_mass(self, eta: Floats) -> Floats:
        ways = gammaln(self._trials + 1) - gammaln(self.observed + 1) - gammaln(self._failures + 1)
        return ways + self.observed * log_expit(eta) + self._failures * log_expit(-eta)

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        p, q = expit(eta), expit(-eta)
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
