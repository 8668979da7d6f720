"""The posterior for several studies. Its units are the variants, and then each study's outliers."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.data.design.locus import STANDARDISED
from slabfit.data.design.studies import Studies
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.observations.protocol import Observation, Target
from slabfit.models.observations.studies.sharing import Sharing
from slabfit.models.observations.studies.state import JointColumns, JointState
from slabfit.models.observations.summary.likelihood import variant_weights
from slabfit.models.observations.summary.model import (
    OUTLIER_LEEWAY,
    OUTLIERS,
    fitted_study,
    padding_of,
    prior_in_use,
    study_monitors,
    study_of,
)
from slabfit.models.observations.summary.observation import SummaryStatistics
from slabfit.models.options import Options
from slabfit.priors import SpikeSlab
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.strata import StratifiedSlab


def joint_prior(design: Studies, options: Options) -> SpikeSlab:
    """That of the largest study by itself."""
    return prior_in_use(max(design.loci.values(), key=lambda locus: locus.size), options)


class JointModel(Target):
    """`observation` takes the fields of `SeveralStudies`."""

    fixed = False

    def __init__(
        self, observation: Callable[..., Observation], design: Studies, options: Options, pool: Executor
    ) -> None:
        self._observation = observation
        self._design = design
        prior = joint_prior(design, options)
        loci = list(design.loci.values())
        self._studies = [study_of(locus, options) for locus in loci]
        weights, self._notes = variant_weights(design, prior)
        n = design.sample_count
        self._slab = Slab(prior, weights[None], n, n - 1)

        sharing = Sharing(np.array([locus.size for locus in loci]), self._slab.rate, self._slab.rate_prior)
        self._columns = JointColumns(copy.deepcopy(self._studies), design.places, len(weights), sharing, pool)
        paddings = [padding_of(study) for study in self._studies]
        cells = sum(padding or locus.sample_count - 1 for padding, locus in zip(paddings, loci, strict=True))
        strata = [weights, *(study.suspects.weights for study in self._studies if len(study.suspects.weights))]
        every = np.concatenate(strata)[None]
        effects = self._columns.effects
        starts = np.append(np.arange(0, effects, len(loci)), np.arange(effects, self._columns.shape[1] + 1))
        at_rate = replace(prior, rate=self._slab.rate)
        if len(strata) > 1:
            laws = [prior.size, *[OUTLIERS] * (len(strata) - 1)]
            splits = np.cumsum([len(own) for own in strata[:-1]]).tolist()
            slab = StratifiedSlab(at_rate, laws, splits, every, n, cells, starts)
        else:
            slab = Slab(at_rate, every, n, cells, starts)
        self.leeway = np.where(np.arange(every.size) < len(weights), 1.0, OUTLIER_LEEWAY)
        self._first = JointState(self._columns, slab, sum(paddings))

    def start(self) -> State:
        return copy.deepcopy(self._first)

    def label(self, unit: int) -> str:
        design = self._design
        if unit < len(design.candidates):
            return design.candidates[unit]
        columns = self._columns.own[:, self._columns.effects + unit - len(design.candidates)]
        s = int(columns.argmax())
        variant = design.places[s][self._studies[s].variant[columns[s]]]
        return f"{design.candidates[variant]} as an outlier in {list(design.loci)[s]}"

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        names = list(self._design.loci)
        likeness = draws["likeness"].T
        pairs = combinations(range(len(names)), 2)
        reported = {f"cor({names[s]},{names[u]})": likeness[s] * likeness[u] for s, u in pairs}
        unreported = {}
        for name, study, free in zip(names, self._studies, draws["free"], strict=True):
            shown, hidden = study_monitors(study, free)
            reported |= {f"{key}[{name}]": values for key, values in shown.items()}
            unreported |= {f"{key} in {name}": values for key, values in hidden.items()}
        reported["size"] = np.diff(draws["coefficients"][:, : self._columns.effects].indptr) / len(names)
        if self._slab.learns_rate:
            reported["rate"] = draws["rate"]
        return reported, unreported

    def _in_study(self, draws: Record, s: int) -> csr_array:
        """The draws of the study's own columns, for an `outlier_unit` of 1."""
        count = len(self._studies)
        joint = draws["coefficients"].tocoo()
        loadings = draws["loadings"][joint.row, s * count + joint.col % count]
        values = joint.data * np.where(joint.col < self._columns.effects, loadings, draws["rate"][joint.row])
        columns = self._columns.own[s, joint.col]
        has = columns >= 0
        shape = (joint.shape[0], len(self._studies[s].variant))
        return csr_array((values[has], (joint.row[has], columns[has])), shape)

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        design = self._design
        p = len(design.candidates)
        shares = design.sizes / design.sizes.sum(axis=0)
        outlying = np.split(sample.pip[p:], np.cumsum([len(study.suspects.variants) for study in self._studies]))
        observations = []
        effects = []
        backgrounds = []
        pooled = csr_array((len(sample.draws["rate"]), p))
        pooled_background = np.zeros((1, p))
        for s, (locus, places) in enumerate(zip(design.loci.values(), design.places, strict=True)):
            theta = self._in_study(sample.draws, s)
            rng = np.random.default_rng([run.seed, s])
            own = fitted_study(self._studies[s], locus, theta, sample.draws["free"][s], outlying[s], rng)
            observations.append(SummaryStatistics(own.mismatch, own.outlying, own.expected, None, own.draws))
            theta = theta[:, : len(places)]
            theta.data /= locus.sd[theta.indices]
            effects.append(theta)
            backgrounds.append(own.mean)

            weights = shares[s, places] * (locus.sd if design.effects == STANDARDISED else 1.0)
            pooled += theta @ csr_array((weights, (np.arange(len(places)), places)), (len(places), p))
            if own.mean is not None:
                pooled_background[:, places] += weights * own.mean
        pooled.sort_indices()
        posterior = Posterior.of(
            sample,
            run,
            pip=sample.pip[None, :p],
            pip_mcse=sample.pip_mcse[None, :p],
            theta=pooled,
            background=pooled_background if pooled_background.any() else None,
            named=np.zeros((pooled.shape[0], 1, 0)),
            named_names=(),
            terms=(),
            noise=NO_ERRORS,
            response_scale=np.ones(1),
            candidate_scale=design.sd,
            rate=None if self._slab.learns_rate else self._slab.rate,
            notes=tuple(self._notes),
            errors=(),
        )
        # All the lambdas may change sign together.
        likeness = sample.draws["likeness"] * np.sign(sample.draws["likeness"][:, [design.sizes.max(axis=1).argmax()]])
        means = tuple(likeness.mean(axis=0).tolist())
        return self._observation(tuple(observations), tuple(effects), tuple(backgrounds), means), posterior
