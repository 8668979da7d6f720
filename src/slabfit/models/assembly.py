"""Joining a design, its terms and its errors into the model that the sampler runs."""

import copy
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import islice
from typing import cast

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import suggestion
from slabfit.data.design.design import Design
from slabfit.data.design.units import find_units
from slabfit.models.composition import bind, compose
from slabfit.models.errors.protocols import ErrorModel, Noise, NoiseDraws
from slabfit.models.kinship.choice import related_state
from slabfit.models.kinship.polygenic import PolygenicDraws
from slabfit.models.kinship.related import with_residual
from slabfit.models.observations.choice import choice_notes, choose_family
from slabfit.models.observations.gaussian.response import prepare
from slabfit.models.observations.link.model import prepare_outcome
from slabfit.models.options import Options
from slabfit.models.prior_weights import prior_weights
from slabfit.models.slabs import sizes_by_stratum, slab_of
from slabfit.models.states.general import GeneralState
from slabfit.models.states.plain import PlainState
from slabfit.models.states.surrogate import SurrogateState
from slabfit.models.terms.factor import split_factor
from slabfit.models.terms.measured import Measured, require_own_covariates
from slabfit.models.terms.named import Named, NamedBasis, NamedDraws
from slabfit.models.terms.protocols import Term, TermDraws
from slabfit.models.terms.random import Random
from slabfit.models.terms.smooth import Smooth
from slabfit.priors import Gaussian, InverseWishart, MeasurementPrior
from slabfit.sampler.adapt.protocols import State
from slabfit.sampler.constants import DRAW_BYTES, LEAST_DRAWS, MOST_DRAWS
from slabfit.sampler.engine.protocols import Record
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.surrogate.likelihood import Likelihood

SHORT_REACH = 16
"""Whitening that spreads a row over more rows than this would make a factor's indicators dense."""


class Assembly:
    """The model that chains share. See `engine.protocols.Model`."""

    def __init__(self, design: Design, options: Options, pool: Executor) -> None:
        self.family = family = choose_family(design, options.family, options.event, options.errors)
        self.errors = errors = compose(options.errors, design)
        if family:
            self.errors = errors = tuple(model for model in errors if model.role == "kinship")
        _check_term_priors(design, options.term_priors)
        self.noises: list[Noise | Likelihood]
        if family is not None:
            self.basis, self.setting, first, noise = prepare_outcome(design, family, options)
            self.noises = [noise]
        else:
            self.basis = NamedBasis(design, options.term_priors)
            self.setting, first = prepare(design, self.basis, options, any(model.role == "density" for model in errors))
            self.noises = bind(errors, self.setting)
        self.units = find_units(self.setting.design, options.prior.groups)
        self.columns = Columns(self.setting, self.basis.columns[: self.basis.flat], pool, self.units)
        self.terms: list[Term] = [Named(design, self.basis, first, self.setting.scale, self.setting.weak)]
        self.terms += self._terms(options.term_priors, errors)
        responses, rows = self.setting.y.shape
        weights, self.notes = prior_weights(design, options.prior, self.units)
        self.notes += choice_notes(design, family, options.family)
        cells = int(self.setting.observed.sum()) - responses * self.basis.flat
        self.slab = slab_of(options.prior, weights, self.columns, rows, cells)

        likelihood = self.noises[-1] if isinstance(self.noises[-1], Likelihood) else None
        varying = [noise for noise in self.noises if isinstance(noise, Noise) and not noise.constant]
        only_flat = len(self.terms) == 1 and self.basis.flat == len(self.basis.columns)
        factor = varying[0].factor if only_flat and len(varying) == 1 and design.kinship is None else None
        self.fixed = factor is not None
        self.reach = self.noises[-1].reach if isinstance(self.noises[-1], Noise) else None
        _check_memory(design, options, self.fixed)
        self._sampled, self._regressions = self.terms, [0]
        self._first: State
        if design.kinship is not None:
            self._first = related_state(errors, family, self.setting, self.columns, self.slab, self.terms, self.noises)
            self._sampled = self.terms = list(self._first.terms)
            self._regressions = [0] * len(self.terms)
        elif factor is not None:
            self._first = PlainState(self.columns, self.slab, self.setting.y[0], factor, len(self.noises))
        else:
            noises = [noise for noise in self.noises if isinstance(noise, Noise)]
            reach = self.reach
            short = reach is None or np.max(np.arange(rows) - reach.first) < SHORT_REACH
            if (
                short
                and not (design.measured or family)
                and (parts := split_factor(design, self.basis, first, self.setting.scale))
            ):
                self._sampled = [parts[0], *self.terms[1:], parts[1]]
            if likelihood is None:
                self._first = GeneralState(self.columns, self.slab, self.setting.y, self._sampled, noises)
                self._regressions = self._first.regressions
            else:
                place = len(self._sampled) + len(self.noises) - 1
                self._first = SurrogateState(self.columns, self.slab, self._sampled, likelihood, place)
                self._regressions = [0] * len(self._sampled)

    def _terms(self, priors: Mapping[str, object], errors: Sequence[ErrorModel]) -> list[Term]:
        design, flat = self.setting.design, self.basis.columns[: self.basis.flat]
        terms: list[Term] = []
        for number in range(len(design.smooths)):
            terms.append(smooth := Smooth(self.setting, number, flat))
            flat = np.concatenate((flat, smooth.flat))
        for number, spec in enumerate(design.groups):
            prior = priors.get(spec.name)
            terms.append(Random(self.setting, number, prior if isinstance(prior, InverseWishart) else None))
        if design.measured:
            require_own_covariates(design)
            terms.append(Measured(self.setting, self.columns, priors, errors[-1].groups))
        return terms

    def start(self) -> State:
        """A new chain's state."""
        return copy.deepcopy(self._first)

    def finish(self, draws: Record) -> tuple[list[TermDraws], list[NoiseDraws]]:
        """Each piece's draws in the user's units."""
        own: list[Record] = [{} for _ in range(len(self._sampled) + len(self.noises))]
        for name, values in draws.items():
            number, slash, field = name.partition("/")
            if slash:
                own[int(number)][field] = values
        rest = iter(draws["coefficients"][1:])
        terms = [
            term.finish(part, list(islice(rest, count)))
            for term, part, count in zip(self._sampled, own, self._regressions, strict=False)
        ]
        noises = [noise.finish(part) for noise, part in zip(self.noises, own[len(terms) :], strict=True)]
        if len(terms) > len(self.terms):
            named, levels = cast(NamedDraws, terms[0]), cast(NamedDraws, terms.pop())
            terms[0] = replace(named, coefficients=named.coefficients + levels.coefficients)
        if self.family is None:
            terms = [
                with_residual(term, noises[-1], self.setting) if isinstance(term, PolygenicDraws) else term
                for term in terms
            ]
        return terms, noises

    def monitors(self, draws: Record) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The nuisance parameters that the user sees, and further quantities that must converge."""
        terms, noises = self.finish(draws)
        if self.family is not None and not self.family.has_level:
            terms[0] = cast(NamedDraws, terms[0]).without_intercept()
        reported, unreported = {}, {}
        for piece in (*noises, *terms):
            reported |= piece.nuisance()
            unreported |= piece.monitors()
        if self.slab.columns:
            reported |= {name: draws[name] for name in ("size", "rate")[: 1 + self.slab.learns_rate]}
            reported |= sizes_by_stratum(self.slab, self.columns, draws["coefficients"][0])
        return reported, unreported


def _unknown(what: str, name: object, known: Sequence[str]) -> InputError:
    hint = suggestion(str(name), known) or f"It takes: {', '.join(known[:12]) or 'nothing here'}."
    return InputError(f"{what} names {name!r}, which is not among them. {hint}")


def _check_term_priors(design: Design, priors: Mapping[str, object]) -> None:
    allowed = {
        Gaussian: ("a named term", [*dict.fromkeys((*design.named_terms, *design.named))]),
        InverseWishart: ("a grouping column of random effects", [spec.name for spec in design.groups]),
        MeasurementPrior: ("a covariate in me()", [name for spec in design.measured for name in spec.names]),
    }
    for name, prior in priors.items():
        what, known = next(entry for kind, entry in allowed.items() if isinstance(prior, kind))
        if name not in known and not (isinstance(prior, Gaussian) and name in allowed[MeasurementPrior][1]):
            raise _unknown(f"In term_priors, {type(prior).__name__} is for {what}, but it", name, known)


def _check_memory(design: Design, options: Options, fixed: bool) -> None:
    n, p, responses = len(design.rows), len(design.candidates), len(design.responses)
    effects = sum(len(spec.levels) * len(spec.columns) for spec in design.groups)
    effects += 0 if design.kinship is None else len(design.kinship.values)
    per_draw = 400 + responses * (32 * effects + 24 * len(design.named))
    draws = options.draws or min(MOST_DRAWS, max(LEAST_DRAWS, DRAW_BYTES // per_draw))
    working = 0 if fixed else 24 * n * min(p, 100) * responses * min(options.chains, options.cores)
    needed = options.chains * (200 * responses * p + per_draw * draws) + working + 1000 * p + 400 * n
    require_memory(needed, f"Sampling {options.chains} chains on {n} rows and {p} candidates")
