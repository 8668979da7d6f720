"""From `SpikeSlab(weights=)`, by name, to a weight for each candidate of each response."""

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing, suggestion
from slabfit.data.design.problem import Problem
from slabfit.data.design.units import NO_UNITS, Units
from slabfit.priors import SpikeSlab

FEW_NAMES, SMALL = 10, 0.01
"""More names than the first, whose median weight is below the second, are on a scale of their own."""


def prior_weights(design: Problem, prior: SpikeSlab, units: Units = NO_UNITS) -> tuple[Floats, list[str]]:
    """Each candidate's unit's weight, (R, p), of which the largest is 1, and notes.

    A product that has none of its own gets the product of its two columns' weights; and a bend, its column's.
    """
    p = len(design.candidates)
    singles = design.singles
    weights = np.full((len(design.responses), p), np.nan)
    leaders = units.leaders(p)
    if not prior.weights:
        return np.ones(weights.shape), []
    places = {name: [j] for j, name in enumerate(design.candidates)} | {k: list(v) for k, v in design.factors.items()}
    named = {str(name): members.tolist() for name, members in zip(units.names, units, strict=True)}
    places |= named
    extra = []
    wide = set(units.wide.tolist())
    for name, weight in prior.weights.items():
        paired = isinstance(name, tuple) and len(name) == 2 and name[0] in design.responses and not prior.shared
        response, column = (design.responses.index(name[0]), name[1]) if paired else (slice(None), name)
        if (own := places.get(str(column))) is None:
            extra.append(str(name))
            continue
        if own[0] in wide and len(units.columns(leader := int(leaders[own[0]]))) > len(own):
            unit = units.name(leader, design.candidates)
            raise InputError(
                f"SpikeSlab(weights=) names {column!r}, which enters with {unit!r}. Weight {unit!r} whole."
            )
        weights[response, own if len(own) > 1 else own[0]] = weight
    if len(extra) == len(prior.weights):
        hint = suggestion(extra[0], list(places)) or f"The candidates are: {listing(list(places)) or 'none'}."
        raise InputError(f"SpikeSlab(weights=) names no candidate: it has {listing(extra)}. {hint}")
    unknown = f"The prior weights have {counted(len(extra), 'name')} that no candidate has: {listing(extra)}."
    notes = [unknown] if extra else []
    flags, flagged = design.flags
    weights[:, flags] = np.where(np.isnan(weights[:, flags]), weights[:, flagged], weights[:, flags])
    heads = np.unique(leaders[:singles])
    if len(absent := heads[np.isnan(weights[:, heads]).any(axis=0)]):
        other = _other_weight(weights[:, heads]) if prior.other_weight is None else prior.other_weight
        weights[:, :singles] = np.nan_to_num(weights[:, :singles], nan=other)
        if prior.other_weight is None and other != 1:
            names = [str(units.name(j, design.candidates)) for j in absent.tolist()]
            notes.append(
                f"The prior weights leave out {counted(len(names), 'candidate')}, which got their median, {other:.3g}: "
                f"{listing(names)}. other_weight= sets another."
            )
    first, second = design.parents(leaders[singles:])
    inherited = weights[:, first] * np.where(first == second, 1.0, weights[:, second])
    weights[:, singles:] = np.where(np.isnan(weights[:, singles:]), inherited, weights[:, singles:])
    return weights / max(weights.max(initial=0.0), 1e-300), notes


def _other_weight(weights: Floats) -> float:
    """1 beside a few favoured or doubted names. Beside a table of weights, no more than a typical one."""
    given = weights[weights > 0]
    typical = float(np.median(given)) if len(given) else 1.0
    is_table = 2 * len(given) > weights.size or (len(given) > FEW_NAMES and typical < SMALL)
    return min(typical, 1.0) if is_table else 1.0
