"""What the families of counts share, under the log link."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import logsumexp

from slabfit.base.arrays import Floats
from slabfit.data.design.design import Design
from slabfit.data.design.rows import Rows
from slabfit.models.checks.common import Check
from slabfit.models.checks.verdict import Verdict, in_formula
from slabfit.models.observations.description import Calibration
from slabfit.models.observations.link.check_dispersion import Remedies, check_dispersion
from slabfit.models.observations.link.evidence import LinkEvidence
from slabfit.models.observations.link.family import LinkFamily
from slabfit.models.observations.link.law import bounded_exp, frequencies
from slabfit.models.observations.protocol import Fitted
from slabfit.models.observations.reading import require_counts
from slabfit.models.options import Options

LARGEST_MEAN = 1e18
"""NumPy draws no Poisson variable far beyond this."""


@dataclass(frozen=True)
class CountFamily(LinkFamily):
    """A subclass gives the likelihood, and a `CountLaw`."""

    ratio = "rate"
    estimates = "count"
    counts_events = True
    plots = (*LinkFamily.plots, "calibration")

    @classmethod
    def of(cls, design: Design, options: Options) -> Self:
        require_counts(design, options.event, cls.name)
        return cls()

    def level(self, rows: Rows) -> float:
        """With any offset, it makes the counts' total right."""
        weights = frequencies(rows)
        offset = np.zeros(len(rows)) if rows.offset is None else rows.offset
        return float(np.log(weights @ rows.y[:, 0]) - logsumexp(offset - offset.mean(), b=weights))

    def latent_variance(self, rows: Rows) -> float:
        """Nakagawa and Schielzeth's."""
        return math.log1p(1 / float(np.average(rows.y[:, 0], weights=rows.weights)))

    def mean(self, eta: Floats, variance: Floats | float = 0.0) -> Floats:
        """That of a lognormal, at the median over the draws of its `variance`, (D, n).

        A group's variance has a posterior with a polynomial tail, so the mean over it would be infinite.
        """
        typical = np.median(variance, axis=0) if np.ndim(variance) else variance
        return bounded_exp(eta + typical / 2)

    def remedy_for_more_variance(self, response: str) -> str:
        """Than the family allows."""
        return f'I({in_formula(response)} > 0) ~ ..., family="binomial"'

    def own_checks(self) -> dict[str, Check[LinkEvidence]]:
        def dispersion(evidence: LinkEvidence) -> Verdict | None:
            more = self.remedy_for_more_variance(evidence.design.responses[0])
            return check_dispersion(evidence, Remedies(more, 'family="gaussian"'))

        return {"dispersion": dispersion}

    def calibration(self, fit: Fitted) -> Calibration:
        rows = fit.samples.rows
        return Calibration(fit.fitted_values[0], frequencies(rows) * rows.y[:, 0], frequencies(rows), bounded=False)


def draw_counts(means: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Poisson variables, as `Law.sample` gives them."""
    return {"count": rng.poisson(np.minimum(means, LARGEST_MEAN)).astype(np.float64)}
