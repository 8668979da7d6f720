"""Several studies. Each is a fit to summary statistics of its own, but for sharing which variants have effects."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.locus import STANDARDISED
from slabfit.data.design.studies import Studies
from slabfit.data.read.sources import ArraySource, is_matrix
from slabfit.models.checks.verdict import CheckRecord
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.description import Description
from slabfit.models.observations.protocol import Fitted, NewRows, RowSummaries, Target
from slabfit.models.observations.studies.description import describe
from slabfit.models.observations.studies.factors import JointFactors
from slabfit.models.observations.studies.model import JointModel, joint_prior
from slabfit.models.observations.summary.common import FromStatistics, genotypes_to_score
from slabfit.models.observations.summary.likelihood import variant_weights
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.options import Options
from slabfit.models.signals.factors import BayesFactors, LaplaceFactors, rate_law
from slabfit.priors import SpikeSlab


@dataclass(frozen=True)
class SeveralStudies(FromStatistics):
    """Once fitted, each field has an entry for each study."""

    studies: tuple[SummaryStatistics, ...] = ()
    effects: tuple[csr_array, ...] = ()
    """(D, its variants): its `Posterior.theta`."""
    backgrounds: tuple[Floats | None, ...] = ()
    """Its `Posterior.background`."""
    likeness: tuple[float, ...] = ()
    """Its lambda, whose products are the correlations."""

    reads = Studies

    @classmethod
    def is_needed(cls, design: Studies) -> bool:
        return True

    def target(self, design: Studies, options: Options, pool: Executor, late: Callable[[], bool]) -> Target:
        return JointModel(type(self), design, options, pool)

    def prior(self, fit: Fitted) -> SpikeSlab:
        return joint_prior(_studies(fit), fit.options)

    def parts(self, fit: Fitted) -> dict[str, Fitted]:
        design = _studies(fit)
        whole = fit.posterior
        # Each study is only asked for what its own statistics and draws say, so it needs no weights.
        options = replace(fit.options, prior=replace(self.prior(fit), weights=None))
        parts = {}
        for s, (name, locus) in enumerate(design.loci.items()):
            suffix = f"[{name}]"
            posterior = replace(
                whole,
                pip=whole.pip[:, design.places[s]],
                pip_mcse=whole.pip_mcse[:, design.places[s]],
                theta=self.effects[s],
                background=self.backgrounds[s],
                candidate_scale=locus.sd,
                nuisance={key.removesuffix(suffix): draws for key, draws in whole.nuisance.items()},
            )
            parts[name] = Fitted(locus, options, self.studies[s], posterior)
        return parts

    def predict(self, fit: Fitted, new: NewRows, level: float, interval: str | None, scale: str) -> pd.DataFrame:
        design = _studies(fit)
        calls = genotypes_to_score(new, interval)
        if is_matrix(calls) and (width := ArraySource.of(calls).array.shape[1]) != len(design.candidates):
            raise InputError(f"The new genotypes have {width:,} columns, not the fit's {len(design.candidates):,}.")
        scores = {}
        for (name, part), places in zip(fit.parts.items(), design.places, strict=True):
            own = ArraySource.of(calls).array[:, places] if is_matrix(calls) else calls
            scores[name] = part.observation.predict(part, NewRows(own), level, interval, scale)
        return pd.concat(scores, axis="columns", names=["study"])

    def checks(self, fit: Fitted) -> list[CheckRecord]:
        """A check fails if it does in any study."""
        verdicts: dict[str, dict[str, CheckRecord]] = {}
        for study, part in fit.parts.items():
            for record in part.observation.checks(part):
                verdicts.setdefault(record[0], {})[study] = record
        records = []
        for own in verdicts.values():
            shown = {study: record for study, record in own.items() if not record[1]} or own
            name, passed, _, remedy, limits = next(iter(shown.values()))
            finding = " ".join(f"{study}: {record[2]}" for study, record in shown.items())
            records.append((name, passed, finding, remedy, limits))
        return records

    def describe(self, fit: Fitted) -> Description:
        return describe(_studies(fit), fit.posterior, fit.parts)

    def statistics(self, fit: Fitted) -> pd.DataFrame:
        return _studies(fit).associations

    def outliers(self, fit: Fitted) -> pd.Series:
        return pd.concat({name: part.observation.outliers(part) for name, part in fit.parts.items()}, names=["study"])

    def dropped(self, fit: Fitted) -> pd.DataFrame:
        return pd.concat({name: part.observation.dropped(part) for name, part in fit.parts.items()}, names=["study"])

    def bayes_factors(self, fit: Fitted) -> BayesFactors:
        design = _studies(fit)
        each = [cast(LaplaceFactors, part.observation.bayes_factors(part)) for part in fit.parts.values()]
        rate = rate_law(self.prior(fit), fit.posterior)
        weights = variant_weights(design, fit.options.prior)[0]
        return JointFactors(each, design.places, weights, np.array(self.likeness), rate)

    def candidate_columns(self, fit: Fitted) -> pd.DataFrame:
        return self.statistics(fit)[["z"]].assign(outlier=self.outliers(fit).groupby(level=-1).max())

    def allele_scale(self, fit: Fitted) -> Floats:
        design = _studies(fit)
        return design.pooled("spread") if design.effects == STANDARDISED else np.ones(len(design.sd))

    def facts(self, fit: Fitted) -> dict[str, Any]:
        design = _studies(fit)
        studies = {name: part.observation.facts(part) for name, part in fit.parts.items()}
        return {"n": design.sample_count, "effects": design.effects, "studies": studies}

    def without_samples(self, fit: Fitted) -> tuple[Studies, Posterior, RowSummaries]:
        return _studies(fit).without_correlations(), fit.posterior, RowSummaries()


def _studies(fit: Fitted) -> Studies:
    return cast(Studies, fit.design)
