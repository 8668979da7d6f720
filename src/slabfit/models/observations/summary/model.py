"""The posteriors for summary statistics: one whose Gram matrix is fixed, and one whose noise moves."""

import copy
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.data.design.locus import Locus
from slabfit.models.draws.effects import mean_effects
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.errors.protocols import NO_ERRORS
from slabfit.models.observations.protocol import Observation, Target
from slabfit.models.observations.summary.genetic_scores import BACKGROUND_DRAWS
from slabfit.models.observations.summary.likelihood import (
    GramLikelihood,
    exact_likelihood,
    exact_variance,
    variant_weights,
)
from slabfit.models.observations.summary.mismatch import Mismatch
from slabfit.models.observations.summary.state import StudyState
from slabfit.models.observations.summary.study import Study
from slabfit.models.options import Options
from slabfit.models.states.plain import FixedState, FlatEffects
from slabfit.priors import Gamma, Geometric, SpikeSlab
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample
from slabfit.sampler.regression.fixed import SufficientStatistics
from slabfit.sampler.regression.whole import WholeGram
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.strata import StratifiedSlab
from slabfit.sampler.setting import spaced

PADDING = 20
MOST_CORRELATION = 1 - 1e-9
OUTLIERS = Geometric(5.0, max_odds=0.75)
"""The prior on their number, apart from that of the effects."""
OUTLIER_LEEWAY = 5.0
"""Their probabilities are nuisances, and may be so many times rougher than those of the effects."""
MEAN_DRAWS = 8 * BACKGROUND_DRAWS
"""The background's mean is taken over so many draws."""
USUAL_Z = 25.0
"""The scale of the default slab in a large study, as a z-score. Under a narrower one, effects pass for a background."""
SHOWS = 19.0
"""The posterior odds of a signal that makes a credible set."""


def summary_model(observation: Callable[..., Observation], locus: Locus, options: Options, pool: Executor) -> Target:
    """`observation` takes the fields of `SummaryStatistics`."""
    prior = prior_in_use(locus, options)
    if options.mismatch or prior.background:
        return StudyModel(observation, locus, prior, study_of(locus, options), pool)
    return ExactModel(observation, locus, prior, pool)


def study_of(locus: Locus, options: Options) -> Study:
    """With a panel it has a background by default."""
    if options.mismatch:
        return Study.with_panel(locus, options.prior.background is not False)
    return Study.exact(locus, bool(options.prior.background))


def padding_of(study: Study) -> int:
    """With a panel the variance is 1, which warm-up must see as a residual among very many cells."""
    return 0 if study.ridge == 0 else round(study.size) + round(PADDING * study.scores_squared())


def study_monitors(study: Study, free: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """`Target.monitors`, from the draws of its noise's parameters."""
    reported, unreported = study.noise.nuisance(free)
    if (variance := study.noise.background(free)).any():
        reported["background"] = variance * len(study.basis.spread) / study.size
    return reported, unreported


class FittedStudy(NamedTuple):
    """The fields of `SummaryStatistics` of those names; and any background's mean, (1, p), and its draws."""

    mismatch: Mismatch | None
    outlying: Floats
    expected: Floats
    mean: Floats | None
    draws: Floats | None


def fitted_study(
    study: Study, locus: Locus, theta: csr_array, free: Floats, outlying: Floats, rng: np.random.Generator
) -> FittedStudy:
    """From the draws of its columns and parameters, and its suspects' probabilities. It is left at their medians."""
    study.free = np.median(free, axis=0)
    study.changed()
    outliers = np.zeros(len(locus.sd))
    outliers[study.suspects.variants] = outlying
    mismatch = study.noise.mismatch(free)
    expected = _expected(locus, 0.0 if mismatch is None else study.errors(mean_effects(theta)))
    if not study.noise.background(free).any():
        return FittedStudy(mismatch, outliers, expected, None, None)
    some = spaced(len(free), MEAN_DRAWS)
    kept = spaced(len(free), BACKGROUND_DRAWS)
    mean = study.background_mean(theta[some], free[some])[None] / locus.sd
    draws = (study.draw_background(theta[kept], free[kept], rng) / locus.sd).astype(np.float32)
    return FittedStudy(mismatch, outliers, expected, mean, draws)


def _expected(locus: Locus, errors: Floats | float) -> Floats:
    """The z-scores without some errors."""
    r = ((locus.scores - errors) / np.sqrt(locus.size)).clip(-MOST_CORRELATION, MOST_CORRELATION)
    return r * np.sqrt((locus.statistics["n"].to_numpy() - 2) / (1 - r**2))


def prior_in_use(locus: Locus, options: Options) -> SpikeSlab:
    """With a panel the default rate is that of rows, until that would expect effects far beyond any usual z-score."""
    if options.prior.rate is not None or not options.mismatch:
        return options.prior
    usual = cast(Gamma, options.prior.rate_in_use)
    rate = float(f"{usual.shape * USUAL_Z / math.sqrt(locus.size):.2g}")
    return replace(options.prior, rate=Gamma(usual.shape, min(usual.rate, rate)))


class _SummaryModel(Target):
    """What both share. `slab` is that of the effects, which are the first units."""

    _first: State

    def __init__(self, observation: Callable[..., Observation], locus: Locus, prior: SpikeSlab) -> None:
        self._observation = observation
        self._locus = locus
        weights, self._notes = variant_weights(locus, prior)
        self.slab = Slab(prior, weights[None], locus.sample_count, locus.sample_count - 1)

    def start(self) -> State:
        return copy.deepcopy(self._first)

    def label(self, unit: int) -> str:
        return self._locus.candidates[unit]

    def _selection(self, draws: Record) -> dict[str, Floats]:
        reported = {"size": np.diff(draws["coefficients"][:, : self.slab.columns].indptr).astype(float)}
        if self.slab.learns_rate:
            reported["rate"] = draws["rate"]
        return reported

    def _detectable(self, sample: Sample, information: float) -> float:
        """The z-score at which a further effect would show, in an average variant with this information."""
        slab = self.slab
        size = min(round(sample.pip[: slab.columns].sum()), slab.live - 1)
        log_odds = slab.log_ratio(size)[size] + math.log(slab.weights.sum() / slab.live)
        occam = np.mean(sample.draws["rate"]) / 2 * math.sqrt(2 * math.pi / information)
        needed = max(math.log(SHOWS / occam) - log_odds, 0.0)
        return math.sqrt(2 * needed * self._locus.size / information)

    def _posterior(self, sample: Sample, run: Run, **fields: Any) -> Posterior:
        locus = self._locus
        p = len(locus.candidates)
        theta = sample.draws["coefficients"][:, :p]
        theta.data = theta.data / locus.sd[theta.indices]
        return Posterior.of(
            sample,
            run,
            pip=sample.pip[None, :p],
            pip_mcse=sample.pip_mcse[None, :p],
            theta=theta,
            named=np.zeros((theta.shape[0], 1, 0)),
            named_names=(),
            terms=(),
            noise=NO_ERRORS,
            response_scale=np.ones(1),
            candidate_scale=locus.sd,
            rate=None if self.slab.learns_rate else self.slab.rate,
            notes=tuple(self._notes),
            errors=(),
            **fields,
        )


class _Factored(WholeGram):
    """With a root at hand, which spares warm-up a Cholesky factorisation."""

    def __init__(self, likelihood: GramLikelihood, slab: Slab, rows: int, pool: Executor) -> None:
        super().__init__(likelihood.xx, rows, slab.weights > 0, pool)
        self._root = likelihood.root


class ExactModel(_SummaryModel):
    """The study's own correlations, and no background."""

    fixed = True

    def __init__(self, observation: Callable[..., Observation], locus: Locus, prior: SpikeSlab, pool: Executor) -> None:
        super().__init__(observation, locus, prior)
        likelihood = exact_likelihood(locus)
        self._variance = exact_variance(locus)
        gram = _Factored(likelihood, self.slab, locus.sample_count, pool)
        source = SufficientStatistics(gram, likelihood.xy, likelihood.yy)
        flat = FlatEffects(np.zeros(0), np.zeros((0, len(likelihood.xy))))
        self._first = FixedState(source, self.slab, self._variance, flat)

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        return {"sigma2": self._variance.finish(draws["log variance"])} | self._selection(draws), {}

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        detectable = self._detectable(sample, self._locus.size / sample.nuisance["sigma2"].mean())
        observation = self._observation(None, np.zeros(self.slab.columns), _expected(self._locus, 0.0), detectable)
        return observation, self._posterior(sample, run)


class StudyModel(_SummaryModel):
    """A `Study`. Its units are the variants' effects, and then its outliers."""

    fixed = False

    def __init__(
        self, observation: Callable[..., Observation], locus: Locus, prior: SpikeSlab, study: Study, pool: Executor
    ) -> None:
        super().__init__(observation, locus, prior)
        self._study = study
        n = locus.sample_count
        padding = padding_of(study)
        cells = padding or n - 1
        at_rate = replace(prior, rate=self.slab.rate)
        weights = np.append(self.slab.weights, study.suspects.weights)[None]
        self.leeway = np.where(study.is_effect, 1.0, OUTLIER_LEEWAY)
        if len(study.suspects.variants):
            starts = np.arange(weights.size + 1)
            slab = StratifiedSlab(at_rate, [prior.size, OUTLIERS], [self.slab.columns], weights, n, cells, starts)
        else:
            slab = Slab(at_rate, weights, n, cells)
        self._first = StudyState(copy.deepcopy(study), slab, self.slab.rate_prior, padding, pool)

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        reported, unreported = study_monitors(self._study, draws["free"])
        return reported | self._selection(draws), unreported

    def label(self, unit: int) -> str:
        name = super().label(self._study.variant[unit])
        return name if unit < self.slab.columns else f"{name} as an outlier"

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        """Part the effects from the outliers."""
        study = self._study
        p = self.slab.columns
        theta = _in_fixed_units(sample.draws, p)
        rng = np.random.default_rng(run.seed)
        own = fitted_study(study, self._locus, theta, sample.draws["free"], sample.pip[p:], rng)
        detectable = self._detectable(sample, float(np.median(study.information()[:p])))
        observation = self._observation(own.mismatch, own.outlying, own.expected, detectable, own.draws)
        return observation, self._posterior(sample, run, background=own.mean)


def _in_fixed_units(draws: Record, effects: int) -> csr_array:
    """The coefficients for a `outlier_unit` of 1."""
    theta = draws["coefficients"].copy()
    rates = np.repeat(draws["rate"], np.diff(theta.indptr))
    theta.data *= np.where(theta.indices < effects, 1.0, rates)
    return theta
