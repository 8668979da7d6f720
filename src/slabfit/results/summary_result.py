"""The core of a fit to summary statistics."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted
from slabfit.data.design.locus import Locus
from slabfit.models.checks import Record
from slabfit.models.draws.labels import require_choice, require_share
from slabfit.models.observations.summary.check_correlations import check_correlations
from slabfit.models.observations.summary.check_dropped import check_dropped
from slabfit.models.observations.summary.genetic_scores import genetic_scores
from slabfit.models.observations.summary.likelihood import variant_weights
from slabfit.models.observations.summary.noise import SummaryNoise
from slabfit.results.result import Result

SAME = 6
"""Identical variants have statistics, and projections of their correlations, that agree to so many decimals."""


class SummaryResult(Result):
    """A `Result` whose design is a `Locus`. What needs rows is refused there."""

    design: Locus

    def __repr__(self) -> str:
        extent = f"{self.design.size:,.0f} samples, {counted(len(self.design.sd), 'variant')}"
        return f"<Fit to summary statistics: {extent}, {self._verdict}>"

    @property
    def noise(self) -> SummaryNoise:
        """How the statistics stray from the correlations."""
        (noise,) = self.posterior.noise
        assert isinstance(noise, SummaryNoise)
        return noise

    @cached_property
    def outliers(self) -> pd.Series:
        """By variant: the probability that its statistic disagrees with its neighbours', as a flipped allele's does.

        With `mismatch=False` the model has no outliers, and all are zero.
        """
        return pd.Series(self.noise.outliers, self._labels, name="outlier", copy=True)

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """By variant: the `z` and `n` that were used, for the allele in `variants`, and the z that is `expected`."""
        return self.design.statistics[["z", "n"]].assign(expected=self.noise.expected)

    @property
    def dropped(self) -> pd.DataFrame:
        """By variant of the locus that has a row in the statistics but was left out: its `z`, and the `reason`.

        The strongest come first. `z` is for the statistics' effect allele, and infinite for a p-value of 0.
        """
        if self.design.dropped is None:
            raise InputError("This fit was saved before fits kept the variants that were left out. Fit it again.")
        return self.design.dropped.copy()

    def predict(
        self,
        new: Any,
        candidates: Any = None,
        level: float = 0.95,
        interval: str = "mean",
        scale: str = "response",
        covariates: Any = None,
        all_new: bool = False,
    ) -> pd.DataFrame:
        """Score genotypes: each sample's sum of effects, in their unit, less an average sample's if that is known.

        Args:
            new: A genotype file, which is aligned to the fit's alleles; or the copies of those alleles, in a frame
                by name or in a matrix in the order of `pip`.
            candidates: Not used, like `covariates` and `all_new`.
            level: The probability of the central interval.
            interval: Only `"mean"`: summary statistics do not say how a sample's trait strays from its score.
            scale: Any of them gives the same.

        Returns:
            `mean`, `lower` and `upper` for each sample.
        """
        require_share("level", level)
        require_choice("scale", scale, "response", "link", "original")
        if interval != "mean":
            raise InputError('A fit to summary statistics gives genetic scores, not traits. Use interval="mean".')
        if covariates is not None or (candidates is not None and new is not None):
            raise InputError("A fit to summary statistics scores genotypes alone. Give them as the first argument.")
        return genetic_scores(self.design, self.posterior, candidates if new is None else new, level)

    @cached_property
    def twin_classes(self) -> Ints:
        """For each variant, the first with the same correlations, statistic, size and prior weight."""
        locus = self.design
        probes = np.random.default_rng(0).standard_normal((len(locus.spectrum.values), 3))
        weights = variant_weights(locus, self.options.prior)[0]
        marks = np.column_stack((locus.unit_vectors(np.arange(len(weights))) @ probes, locus.statistics[["z", "n"]]))
        keys = np.column_stack((marks.round(SAME) + 0.0, weights))
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return first[which.ravel()]

    @cached_property
    def check_records(self) -> list[Record]:
        """The check `correlations`, and `dropped` if any variant was."""
        verdicts = {
            "correlations": check_correlations(self.design, self.posterior, self.noise),
            "dropped": check_dropped(self.design),
        }
        return [(name, *verdict) for name, verdict in verdicts.items() if verdict is not None]
