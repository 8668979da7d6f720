"""A variant's Bayes factor in several studies at once, beside a base of others."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincinv, logsumexp

from slabfit.base.arrays import Floats, Ints
from slabfit.models.signals.factors import LaplaceFactors
from slabfit.priors import Gamma

LOG_VARIANCES = np.arange(-14.0, 7.0)
"""The grid over log t, about its mean at the mean rate. The integrand is smooth on this scale."""
RATES = 64
"""So many quantiles stand for a gamma rate."""


class JointFactors:
    """Each study integrates out its own effects of the base. The correlations are at their posterior means."""

    def __init__(
        self,
        studies: Sequence[LaplaceFactors],
        places: Sequence[Ints],
        weights: Floats,
        likeness: Floats,
        rate: Gamma | float,
    ) -> None:
        """`places` are those of each study's variants, and `likeness` has each one's lambda."""
        self.weights = weights
        self._studies = studies
        self._places = places
        self._own = [dict(zip(among.tolist(), range(len(among)), strict=True)) for among in places]
        self._likeness = likeness[:, None]
        rates = np.array([rate])
        if isinstance(rate, Gamma):
            rates = gammaincinv(rate.shape, (np.arange(RATES) + 0.5) / RATES) / rate.rate
        self._variances = np.exp(LOG_VARIANCES) * 2 / rates.mean() ** 2
        scaled = np.outer(rates**2 / 2, self._variances)
        masses = logsumexp(np.log(scaled) - scaled, axis=0)
        self._log_masses = masses - logsumexp(masses)

    def _in_each(self, members: Ints) -> list[Ints]:
        return [np.array([own[j] for j in members.tolist() if j in own], np.int64) for own in self._own]

    def expect(self, members: Ints) -> None:
        for study, own in zip(self._studies, self._in_each(members), strict=True):
            study.expect(own)

    def given(self, base: Ints) -> tuple[Floats, Floats]:
        """Given t, a study's effect is lambda times a shared normal one, plus one of its own."""
        b, d = np.zeros((2, len(self._studies), len(self.weights)))
        for s, own in enumerate(self._in_each(base)):
            b[s, self._places[s]], d[s, self._places[s]] = self._studies[s].scores(own)
        logs = np.empty((len(self._variances), len(self.weights)))
        for k, t in enumerate(self._variances):
            private = t * (1 - self._likeness**2)
            kept = 1 / (1 + private * d)
            pull = np.sum(self._likeness * b * kept, axis=0)
            growth = 1 + t * np.sum(self._likeness**2 * d * kept, axis=0)
            gain = np.sum(private * b**2 * kept, axis=0) + t * pull**2 / growth
            logs[k] = self._log_masses[k] + (gain + np.log(kept.prod(axis=0) / growth)) / 2
        return logsumexp(logs, axis=0), b.sum(axis=0) / np.sqrt(d.sum(axis=0))
