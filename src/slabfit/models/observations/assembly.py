"""Joining a design of rows, its terms and its errors into the model that the sampler runs."""

import copy
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats
from slabfit.base.memory import require_memory
from slabfit.base.wording import listing
from slabfit.data.design.design import Design
from slabfit.data.design.grouping import find_units
from slabfit.data.design.rows import KinRows
from slabfit.models.background.draws import BackgroundDraws
from slabfit.models.background.model import Background, usual_variance
from slabfit.models.confounding.step import NamedModel, terms_of_interest, with_confounders_held
from slabfit.models.confounding.working import Working
from slabfit.models.draws.posterior import Posterior, Run
from slabfit.models.errors.protocols import ErrorDraws, ErrorModel, Noise
from slabfit.models.kinship.choice import related_state
from slabfit.models.kinship.polygenic import PolygenicDraws
from slabfit.models.kinship.rotated import Relatedness
from slabfit.models.observations.protocol import Observation, Target
from slabfit.models.options import Options
from slabfit.models.prior_weights import prior_weights
from slabfit.models.slabs import sizes_by_stratum, slab_of
from slabfit.models.states.general import GeneralState
from slabfit.models.states.plain import PlainState
from slabfit.models.states.surrogate import SurrogateState
from slabfit.models.terms.factor import split_factor
from slabfit.models.terms.measured import MeasuredDraws, MeasuredTerms, require_own_covariates
from slabfit.models.terms.named import Named, NamedBasis, NamedDraws
from slabfit.models.terms.offset import OffsetDraws
from slabfit.models.terms.protocols import Term, TermDraws
from slabfit.models.terms.random import RandomEffects
from slabfit.models.terms.smooth import SmoothTerm
from slabfit.priors import InverseWishart
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.constants import DRAW_BYTES, LEAST_DRAWS, MOST_DRAWS
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.engine.run import Sample
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.sparse import Grouped
from slabfit.sampler.setting import Setting
from slabfit.sampler.surrogate.likelihood import Likelihood

SHORT_REACH = 16
"""Whitening that spreads a row over more rows than this would make a factor's indicators dense."""


class SampledResponse(NamedTuple):
    """A family's response, as the sampler takes it."""

    setting: Setting
    basis: NamedBasis
    first: Floats
    """(R, q): the named coefficients that were taken off it, and at which the chains start."""
    errors: tuple[ErrorModel, ...]
    noises: list[Noise | Likelihood]
    noise_variance: float
    """Roughly, on the scale of the linear predictor. A polygenic variance is judged against it."""
    variance: float = 0.0
    """The response's own, in the user's units, if it is on that scale."""


class Finished(NamedTuple):
    """The draws of every piece, in the user's units."""

    observation: Observation
    named: NamedDraws
    terms: list[TermDraws]
    """The others."""
    noise: ErrorDraws


class Assembly(Target):
    """What the chains of any family share. A subclass supplies the response, and finishes its draws."""

    _small_effects: Term | None = None
    """The piece that holds any background."""

    def __init__(self, design: Design, options: Options, pool: Executor, response: SampledResponse) -> None:
        self.setting = setting = response.setting
        self.basis = basis = response.basis
        self.errors = response.errors
        self.noises = response.noises
        self.units = find_units(setting.design, options.prior.groups)
        self.columns = Columns(setting, basis.columns[: basis.flat], pool, self.units)
        self._named = Named(design, basis, response.first, setting.scale, setting.weak)
        self.terms: list[Term] = [self._named, *self._terms(options.term_priors)]
        self._rows = design.rows
        self.of_interest = terms_of_interest(design, options.term_priors) if options.debiases else np.zeros(0, np.int64)

        responses, rows = setting.y.shape
        weights, self.notes = prior_weights(design, options.prior, self.units)
        live = (
            weights.any(axis=0) & (design.sd > 0) & ~np.isin(self.units.leaders(len(design.sd)), self.columns.repeats)
        )
        self.live = np.flatnonzero(live[: design.singles])
        cells = int(setting.observed.sum()) - responses * basis.flat
        self.slab = slab_of(options.prior, weights, self.columns, rows, cells)
        self._background = None
        usual = None if options.prior.background is not None else usual_variance(design, response.noise_variance)
        if (options.prior.background or usual) and len(self.live):
            self._background = Background(setting, self.live, response.variance, usual)
        self._first = self._first_state(design, options, response)

    def _first_state(self, design: Design, options: Options, response: SampledResponse) -> State:
        setting = response.setting
        *_, law = self.noises
        varying = [noise for noise in self.noises if isinstance(noise, Noise) and not noise.constant]
        only_flat = len(self.terms) == 1 and self.basis.flat == len(self.basis.columns)
        is_related = design.kinship is not None or self._background is not None
        factor = varying[0].factor if only_flat and len(varying) == 1 and not is_related else None
        self.fixed = factor is not None
        self.reach = law.reach if isinstance(law, Noise) else None
        _check_memory(design, options, self.fixed)
        self._named_parts: list[Term] = [self._named]
        if is_related:
            return self._related_state(response)
        if factor is not None:
            return PlainState(self.columns, self.slab, setting.y[0], factor, self._named.label, law.label)
        sampled = self.terms
        short = self.reach is None or np.max(np.arange(len(design.rows)) - self.reach.first) < SHORT_REACH
        may_split = short and not (design.measured or setting.weak)
        if may_split and (split := split_factor(design, self.basis, response.first, setting.scale)):
            others, levels = split
            self._named_parts = [others, levels]
            sampled = [others, *self.terms[1:], levels]
        if isinstance(law, Likelihood):
            return SurrogateState(self.columns, self.slab, sampled, law)
        return GeneralState(self.columns, self.slab, setting.y, sampled, cast(list[Noise], self.noises))

    def _related_state(self, response: SampledResponse) -> State:
        design = self.setting.design
        background = self._background
        if design.kinship is None:
            relatedness = cast(Background, background).relatedness
        else:
            kin = cast(KinRows, design.rows.kin)
            relatedness = Relatedness(kin.loadings, design.kinship.values, kin.sample)
            if background is not None:
                self._small_effects = background.as_term(response.noise_variance)
                self.terms.append(self._small_effects)
        parts = self.setting, self.columns, self.slab, self.terms, self.noises
        state = related_state(relatedness, self.errors, response.noise_variance, *parts)
        polygenic = cast(Term, state.polygenic)
        if design.kinship is None:
            self._small_effects = polygenic
        self.terms = sorted([*self.terms, polygenic], key=_is_grouped)
        return state

    def _terms(self, priors: Mapping[str, object]) -> list[Term]:
        design = self.setting.design
        flat = self.basis.columns[: self.basis.flat]
        terms: list[Term] = []
        for number in range(len(design.smooths)):
            smooth = SmoothTerm(self.setting, number, flat)
            terms.append(smooth)
            flat = np.concatenate((flat, smooth.flat))
        for number, spec in enumerate(design.groups):
            prior = priors.get(spec.name)
            terms.append(RandomEffects(self.setting, number, prior if isinstance(prior, InverseWishart) else None))
        if design.measured:
            require_own_covariates(design)
            terms.append(MeasuredTerms(self.setting, self.columns, priors, self.errors))
        return terms

    def start(self) -> State:
        return copy.deepcopy(self._first)

    def label(self, unit: int) -> str:
        design = self.setting.design
        leaders = self.columns.transform.leaders
        response, group = divmod(unit, len(leaders))
        name = str(self.units.name(int(leaders[group]), design.candidates))
        if self.slab.width == len(design.responses):
            return name
        return f"{name} on {design.responses[response]}"

    def finish_response(self, named: NamedDraws, terms: list[TermDraws], noises: list[Record]) -> Finished:
        """Add the observation's and the errors' draws, from what each of `noises` recorded."""
        raise NotImplementedError

    def shown(self, named: NamedDraws) -> NamedDraws:
        """The named terms that the user sees."""
        return named

    def at_the_origin(self, finished: Finished, theta: csr_array) -> NamedDraws:
        """The named coefficients where the candidates and any mismeasured covariates are zero."""
        named = finished.named
        if self.basis.constant is None:
            return named
        p = len(self.columns.centre)
        blocks = (theta[:, r * p : (r + 1) * p] for r in range(named.coefficients.shape[1]))
        centres = np.column_stack([block @ self.columns.centre for block in blocks])
        for term in finished.terms:
            if isinstance(term, MeasuredDraws):
                origin = np.concatenate([part.values.mean(axis=0) for part in self.setting.design.rows.measured])
                centres += (term.slopes @ origin)[:, None]
            elif isinstance(term, BackgroundDraws):
                centres += term.average @ term.axes.centre
        return replace(named, coefficients=named.coefficients - centres[:, :, None] * self.basis.constant)

    def small_effects(self, finished: Finished) -> Floats:
        """(p,): the means of any background."""
        count = len(self.setting.design.candidates)
        found = [term.on_all(count) for term in finished.terms if isinstance(term, BackgroundDraws)]
        return found[0] if found else np.zeros(count)

    def finish(self, draws: Record) -> Finished:
        """Each piece's draws in the user's units."""
        pieces = draws["pieces"]
        parts = [cast(NamedDraws, part.finish(pieces[part.label])) for part in self._named_parts]
        named = replace(parts[0], coefficients=sum(part.coefficients for part in parts))
        others = [term for term in self.terms if term is not self._named]
        terms = [term.finish(pieces[term.label]) for term in others]
        finished = self.finish_response(named, terms, [pieces.get(noise.label, {}) for noise in self.noises])
        for place, term in enumerate(others):
            if self._background is not None and term is self._small_effects:
                finished.terms[place] = self._background.finish(cast(PolygenicDraws, finished.terms[place]))
        return finished

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        finished = self.finish(draws)
        reported = finished.observation.nuisance()
        unreported = {}
        for piece in (*finished.noise.factors, self.shown(finished.named), *finished.terms):
            reported |= piece.nuisance()
            unreported |= piece.monitors()
        if self.slab.columns:
            reported["size"] = draws["size"]
            if self.slab.learns_rate:
                reported["rate"] = draws["rate"]
            reported |= sizes_by_stratum(self.slab, self.columns, draws["coefficients"])
        return reported, unreported

    def conclude(self, sample: Sample, run: Run) -> tuple[Observation, Posterior]:
        setting = self.setting
        columns = self.columns
        slab = self.slab
        design = setting.design
        leaders = self.units.leaders(len(design.candidates))
        firsts = columns.transform.starts[np.searchsorted(columns.transform.leaders, leaders)]
        units = slab.unit_of(firsts + slab.columns * np.arange(slab.responses)[:, None])
        theta = columns.in_user_units(sample.draws["coefficients"], setting.scale)

        finished = self.finish(sample.draws)
        named = self.at_the_origin(finished, theta)
        shown = self.shown(named)
        measured = [term for term in finished.terms if isinstance(term, MeasuredDraws)]
        terms = [named, *finished.terms]
        if design.rows.offset is not None:
            terms.append(OffsetDraws())
        posterior = Posterior.of(
            sample,
            run,
            pip=sample.pip[units],
            pip_mcse=sample.pip_mcse[units],
            theta=theta,
            named=np.concatenate([shown.coefficients, *(term.slopes[:, None] for term in measured)], axis=2),
            named_names=shown.names + tuple(name for term in measured for name in term.names),
            terms=tuple(terms),
            noise=finished.noise,
            response_scale=setting.scale,
            candidate_scale=columns.scale[firsts],
            rate=None if slab.learns_rate else slab.rate,
            notes=self._all_notes(),
            errors=self.errors,
            units=self.units,
            background=None if self._background is None else self.small_effects(finished)[None],
        )
        return finished.observation, self.adjusted(finished.observation, posterior)

    def adjusted(self, observation: Observation, posterior: Posterior) -> Posterior:
        """With the confounder step."""
        model = self.named_model()
        if not (len(self.of_interest) and len(model.live)):
            return posterior
        working = partial(self.working_regression, observation, posterior)
        return with_confounders_held(posterior, model, self.of_interest, working)

    def named_model(self) -> NamedModel:
        """For the steps that follow the sampler."""
        design = self.setting.design
        precision = self._named.precision.reshape(self._named.layout) / self.setting.scale[:, None] ** 2
        spread = self.setting.spread * self.setting.scale
        return NamedModel(design, self._rows, self.basis, precision, spread, self.live)

    def working_regression(self, observation: Any, posterior: Posterior, response: int) -> Working:
        """That of the fitted observation."""
        raise NotImplementedError

    def _all_notes(self) -> tuple[str, ...]:
        notes = [note for piece in (self, *self.terms, *self.noises) for note in piece.notes]
        if len(self.columns.repeats):
            names = [str(self.units.name(j, self.setting.design.candidates)) for j in self.columns.repeats.tolist()]
            notes.append(f"Left out of the candidates, because they repeat named terms: {listing(names, 10)}.")
        return tuple(notes)


def _is_grouped(term: Term) -> bool:
    return isinstance(getattr(term, "columns", None), Grouped)


def _check_memory(design: Design, options: Options, fixed: bool) -> None:
    n = len(design.rows)
    p = len(design.candidates)
    responses = len(design.responses)
    effects = sum(len(spec.levels) * len(spec.columns) for spec in design.groups)
    effects += 0 if design.kinship is None else len(design.kinship.values)
    effects += min(n, p) if options.prior.background else 0
    per_draw = 400 + responses * (32 * effects + 24 * len(design.named))
    draws = options.draws or min(MOST_DRAWS, max(LEAST_DRAWS, DRAW_BYTES // per_draw))
    working = 0 if fixed else 24 * n * min(p, 100) * responses * min(options.chains, options.cores)
    needed = options.chains * (200 * responses * p + per_draw * draws) + working + 1000 * p + 400 * n
    require_memory(needed, f"Sampling {options.chains} chains on {n} rows and {p} candidates")
