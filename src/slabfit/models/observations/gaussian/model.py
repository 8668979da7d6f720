"""The Gaussian family's model: its response and its errors, as the sampler takes them."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from slabfit.data.design.design import Design
from slabfit.models.confounding.working import Working
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.errors.ar1 import AR1
from slabfit.models.errors.normal import Normal
from slabfit.models.errors.protocols import ErrorDraws, ErrorModel, Noise
from slabfit.models.errors.student import StudentT
from slabfit.models.errors.student_series import StudentSeriesNoise
from slabfit.models.errors.unstructured import Unstructured
from slabfit.models.errors.weights import Weights
from slabfit.models.kinship.default import with_chosen_kinship
from slabfit.models.kinship.polygenic import PolygenicDraws
from slabfit.models.kinship.related import with_residual
from slabfit.models.observations.assembly import Assembly, Finished, SampledResponse
from slabfit.models.observations.gaussian.copies import with_copied_groups, without_copies
from slabfit.models.observations.gaussian.mean_step import on_the_mean
from slabfit.models.observations.gaussian.response import prepare
from slabfit.models.observations.gaussian.working import working_regression
from slabfit.models.observations.protocol import Observation
from slabfit.models.options import Options
from slabfit.models.terms.named import NamedBasis, NamedDraws
from slabfit.models.terms.protocols import TermDraws
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood


class GaussianModel(Assembly):
    """It counts a row that is a copy of another once, where `copies.py` finds that it must."""

    chosen = False
    """Whether its errors were chosen for the user."""
    _of_the_mean = False

    def __init__(self, family: Observation, design: Design, options: Options, pool: Executor) -> None:
        self._family = family
        self._given = design
        counted = without_copies(design)
        errors = _in_order(options.errors, design)
        basis = NamedBasis(counted, options.term_priors)
        setting, first = prepare(counted, basis, options, any(model.role == "density" for model in errors))
        noises = _bind(errors, setting)
        typical = float(setting.spread[0]) ** 2 / 2
        response = SampledResponse(setting, basis, first, errors, noises, typical, float(counted.response_sd[0]) ** 2)
        super().__init__(counted, options, pool, response)
        self.notes += counted.notes[len(design.notes) :]

    def finish_response(self, named: NamedDraws, terms: list[TermDraws], noises: list[Record]) -> Finished:
        *scales, law = (noise.finish(draws) for noise, draws in zip(self.noises, noises, strict=True))
        terms = [with_residual(term, law, self.setting) if isinstance(term, PolygenicDraws) else term for term in terms]
        return Finished(self._family, named, terms, ErrorDraws(tuple(scales), law))

    def adjusted(self, observation: Observation, posterior: Posterior) -> Posterior:
        """The mean step comes first. Errors that the user gave move only the intercept."""
        if any(isinstance(model, StudentT) and model.centre == "mean" for model in self.errors):
            wanted = self.of_interest if self.chosen else self.of_interest[:0]
            posterior = on_the_mean(posterior, self.named_model(), wanted)
            self._of_the_mean = self.chosen
        return super().adjusted(observation, posterior)

    def working_regression(self, observation: Observation, posterior: Posterior, response: int) -> Working:
        return working_regression(posterior, self.setting.design.rows, response, self._of_the_mean)

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        family, posterior = super().conclude(sample, run)
        if self._given.groups and self.setting.design is not self._given:
            posterior = replace(posterior, terms=with_copied_groups(self._given, posterior.terms))
        return family, posterior


def _in_order(errors: tuple[ErrorModel, ...], design: Design) -> tuple[ErrorModel, ...]:
    """The error models in the order in which they apply, with the default filled in."""
    errors = with_chosen_kinship(errors, design)
    if not errors:
        return (Unstructured() if len(design.responses) > 1 else Normal(),)
    return tuple(sorted(errors, key=lambda model: {"spline": 0, "density": 2}.get(model.role, 1)))


def _bind(errors: tuple[ErrorModel, ...], setting: Setting) -> list[Noise | Likelihood]:
    """The factors of the precision: any weights, then each error model's. `Kinship` leaves normal errors."""
    weights = setting.design.rows.weights
    known = [] if weights is None else [Weights(np.sqrt(weights / setting.weight_unit))]
    errors = tuple(model for model in errors if model.role != "kinship") or (Normal(),)
    if len(errors) == 1 and not setting.design.measured and (likelihood := errors[0].likelihood(setting)):
        return [*known, likelihood]
    match errors:
        case (*scales, AR1() as series, StudentT() as student):
            law = StudentSeriesNoise(series, student, setting)
        case _:
            *scales, last = errors
            law = last.bind(setting, alone=not scales)
    return [*known, *(model.bind(setting, alone=False) for model in scales), law]
