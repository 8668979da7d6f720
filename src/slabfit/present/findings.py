"""What the summary, the plots and the report all say of a fit, cut down to what a page can hold."""

from collections.abc import Hashable, Iterator
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.wording import counted
from slabfit.models.draws.labels import SPARE_INTERCEPT, by_response
from slabfit.models.draws.written import as_written
from slabfit.present.text import shorten
from slabfit.results.affected import FEWEST_DRAWS, clear_effects

if TYPE_CHECKING:
    from slabfit.results.result import Result

STRONGEST = 3
ANY_RESPONSE = "any response"
LIKELY = 0.25
ROOM_INSIDE, MOST_INSIDE = 24, (3, 12)
"""The rows that the likely groups of a table share for their columns; and the least and the most for one."""


class CredibleSet(NamedTuple):
    """A row of `fit.credible_sets()`, alike for one response or several."""

    responses: list[str]
    """One; or, under a shared prior, those that it clearly affects, which may be none."""
    members: list[str]
    keys: list[Hashable]
    """The members' labels in `by_unit`; under a shared prior, their bare names."""
    probability: float
    purity: float
    row: Hashable | None
    """Its label in `fit.coef`, if it is one column."""
    columns: list[str]
    """The members' candidates."""
    span: str
    """For variants: where they lie."""
    bends: bool
    """Whether its members are all bends."""


def is_shared(fit: "Result") -> bool:
    """Whether columns are selected for several responses at once, so that `pip` says nothing of any one."""
    return fit.options.prior.shared and len(fit.design.responses) > 1


def by_unit(fit: "Result", *, any_response: bool = False) -> pd.Series:
    """`fit.pip` or `fit.pip_any`, with one entry for each unit, under its name."""
    responses = fit.design.responses[:1] if any_response else fit.design.responses
    values = fit.column_pip_any[None] if any_response else fit.column_pip
    return pd.Series(values[:, _leaders(fit)].ravel(), by_response(responses, fit.unit_names))


def _leaders(fit: "Result") -> Ints:
    return np.flatnonzero(fit.posterior.units.leads(len(fit.design.candidates)))


def credible_sets(fit: "Result") -> list[CredibleSet]:
    """The credible sets of all responses, the strongest effects first."""
    design = fit.design
    records = fit.credible_sets().to_dict("records")
    found = fit.default_sets
    if is_shared(fit):
        found = [own for own in found if own.response == 0]
        records = records[: len(found)]
        affects = clear_effects(design, fit.posterior, [(own.members, own.correlations) for own in found])
    else:
        affects = np.equal.outer([own.response for own in found], range(len(design.responses)))
    places = [own.members for own in found]
    strength = _of_units(fit, _strength(fit))
    sets = []
    for row, members, flags in zip(records, places, affects, strict=True):
        responses = list(compress(design.responses, flags))
        names = row["members"]
        paired = "response" in row and not is_shared(fit)
        keys: list[Hashable] = [(responses[0], name) if paired else name for name in names]
        size = strength[flags][:, members].sum(axis=1).max(initial=0)
        columns = fit.posterior.units.spelt_out(names, design.candidates)
        own = None if len(columns) > 1 else (responses[0], columns[0]) if paired else columns[0]
        numbers = row["probability"], row["purity"]
        bends = bool(members.min() >= design.unbent)
        shown = CredibleSet(responses, list(map(str, names)), keys, *numbers, own, columns, _span(row), bends)
        sets.append((size, shown))
    return [found for _, found in sorted(sets, key=lambda pair: -pair[0])]


def _span(row: dict[Any, Any]) -> str:
    if pd.isna(chromosome := row.get("chromosome")):
        return ""
    ends = dict.fromkeys(f"{row[end]:,}" for end in ("start", "end") if pd.notna(row[end]))
    return f"{chromosome}:{'-'.join(ends) or '?'}"


def site(fit: "Result", key: Hashable) -> tuple[str, ...]:
    """A variant's position, its alleles with the effect allele first, and that one's frequency. Else nothing."""
    if fit.variants is None:
        return ()
    own = fit.variants.reindex([key[-1] if isinstance(key, tuple) else key]).iloc[0]
    where = (
        ""
        if pd.isna(own["chromosome"])
        else f"{own['chromosome']}:{'?' if pd.isna(own['position']) else format(own['position'], ',')}"
    )
    alleles = [shorten(str(own[name]), 6) for name in ("effect_allele", "other_allele") if pd.notna(own[name])]
    return where, "/".join(alleles), f"{own['frequency']:.3f}" if pd.notna(own["frequency"]) else ""


def likeliest(fit: "Result", most: int) -> pd.DataFrame:
    """The rows of `fit.coef` for the likeliest units, and the strongest first among those equally likely.

    Those below 0.05 are left out, except that there are five rows if five candidates can enter at all. The few
    strongest effects are never crowded out. An unlikely candidate's effect given inclusion is blank where it
    would rest on only a few draws.

    Under a shared prior a column has a row for each response that it clearly affects, or else one blank row
    for the response `ANY_RESPONSE`. Among classes, it always has a row for the one that it affects most.

    A bend, a group or a text column has a blank row with a `gloss`. If one of the last two is likely, its strongest
    columns follow, `inside`. Every row has the name of its `unit`.
    """
    pip = fit.column_pip.ravel()
    columns = _strength(fit)
    strength = _of_units(fit, columns).ravel()
    everything = np.arange(len(pip)).reshape(columns.shape)[:, _leaders(fit)]
    shown, vague = _clear_pairs(fit, most) if is_shared(fit) else (everything.ravel(), np.zeros(0, np.int64))
    # Probabilities that differ by less than their Monte Carlo error count as equal.
    level = np.where(pip[shown] > 0.05, np.minimum(pip[shown].round(2), 0.99), pip[shown])
    order = shown[np.lexsort((-strength[shown], -level))]
    order = order[(pip[order] >= 0.05) | ((np.arange(len(order)) < 5) & (pip[order] > 0))]
    strongest = np.argsort(-strength[order], kind="stable")[: min(STRONGEST, most)]
    order = order[np.sort(np.append(strongest, np.delete(np.arange(len(order)), strongest))[:most])]
    if fit.observation.classes:
        order = order[np.argsort(pd.factorize(order % columns.shape[1])[0], kind="stable")]
    lines = pd.DataFrame(_lines(fit, order, vague, columns), columns=pd.Index(_Line._fields))
    order = lines.pop("place").to_numpy(np.int64)
    listed = (fit.design.listed + columns.shape[1] * np.arange(len(columns))[:, None]).ravel()
    top = candidate_rows(fit).iloc[np.searchsorted(listed, order)]
    top = top.assign(**{name: lines[name].to_numpy() for name in _Line._fields[2:]})
    blank = np.isin(order, vague)
    scarce = (pip[order] < LIKELY) & (pip[order] * len(fit.posterior.named) < FEWEST_DRAWS)
    top.loc[scarce | blank | (top["gloss"] != ""), ["mean_in", "sd_in", "lower_in", "upper_in"]] = np.nan
    if top.index.nlevels == 1:
        return top.set_axis(pd.Index(lines["name"], name=top.index.name))
    responses = np.where(blank, ANY_RESPONSE, top.index.get_level_values(0))
    return top.set_axis(pd.MultiIndex.from_arrays([responses, lines["name"]], names=top.index.names))


class _Line(NamedTuple):
    place: int
    name: str
    unit: Hashable
    gloss: str = ""
    inside: bool = False


def _lines(fit: "Result", order: Ints, vague: Ints, strength: Floats) -> Iterator[_Line]:
    """The rows for some units, which are given as their leaders' places in `pip`."""
    names = fit.design.candidates
    units = fit.posterior.units
    p = len(fit.design.candidates)
    opened = np.isin(order % max(p, 1), units.heads[units.heads < fit.design.unbent])
    opened &= (fit.column_pip.ravel()[order] >= LIKELY) & ~np.isin(order, vague)
    room = int(np.clip(ROOM_INSIDE // max(opened.sum(), 1), *MOST_INSIDE))
    for place, is_open in zip(order.tolist(), opened, strict=True):
        response, leader = divmod(place, p)
        members = units.columns(leader)
        unit = units.name(leader, names)
        if leader >= fit.design.unbent:
            yield _Line(place, names[leader], unit, "bend")
            continue
        if len(members) == 1 and f"{names[leader]}[".startswith(f"{unit}["):
            yield _Line(place, names[leader], unit)
            continue
        sizes = strength[response, members]
        if units.factor(leader) is not None:
            sizes = sizes / np.maximum(fit.design.sd[members], 1e-300)  # A level counts however few rows have it.
        shown = np.sort(members[np.argsort(-sizes, kind="stable")[: room * is_open]])
        size = counted(len(members), "column" if units.factor(leader) is None else "level")
        yield _Line(place, str(unit), unit, f"{len(shown)} of {size}" if 0 < len(shown) < len(members) else size)
        yield from (_Line(response * p + j, names[j], unit, inside=True) for j in shown.tolist())


def not_shown(fit: "Result", top: pd.DataFrame) -> pd.Series:
    """The probabilities of the units that a table from `likeliest` leaves out."""
    pip = by_unit(fit, any_response=is_shared(fit))
    shown = top["unit"].tolist()
    if pip.index.nlevels > 1:
        shown = list(zip(top.index.get_level_values(0), shown, strict=True))
    return pip[~pip.index.isin(shown)]


def typical_change(fit: "Result", candidates: Ints) -> Floats:
    """What makes effects comparable: a standard deviation of each column, but for a level, being in it."""
    design = fit.design
    units = fit.posterior.units
    factors = map(units.factor, units.leaders(len(design.sd))[candidates].tolist())
    return np.array(
        [design.factor(name).spread if name else design.sd[j] for j, name in zip(candidates, factors, strict=True)]
    )


def _of_units(fit: "Result", strength: Floats) -> Floats:
    """(R, p): `_strength`, with each unit's gathered at its leader."""
    leaders = fit.posterior.units.leaders(strength.shape[1])
    return np.sqrt([np.bincount(leaders, own**2, len(leaders)) for own in strength])


def _strength(fit: "Result") -> Floats:
    """(R, p): each effect's mean size, zeros included, in standard deviations of the column and the response."""
    theta = fit.posterior.theta
    design = fit.design
    sizes = np.bincount(theta.indices, np.abs(theta.data), theta.shape[1]).reshape(fit.posterior.pip.shape)
    return sizes / theta.shape[0] * design.sd / fit.description.response_sd


def _clear_pairs(fit: "Result", most: int) -> tuple[Ints, Ints]:
    """As places in `pip`: the likely columns' pairs to show, and those that stand for no response in particular."""
    chance = fit.column_pip_any * fit.posterior.units.leads(len(fit.design.candidates))
    columns = _leaders(fit)[np.argsort(-chance[_leaders(fit)], kind="stable")]
    columns = columns[: max(most, np.count_nonzero(chance >= 0.05))]
    chosen = np.count_nonzero(chance > 0.5)
    clear = np.zeros((len(columns), len(fit.design.responses)), bool)
    clear[:chosen] = fit.affected().loc[[fit.design.candidates[j] for j in columns[:chosen]]].to_numpy()
    if fit.observation.classes:
        clear[np.arange(len(columns)), _of_units(fit, _strength(fit))[:, columns].argmax(axis=0)] = True
    column, response = np.nonzero(clear)
    vague = columns[~clear.any(axis=1)]
    return np.append(response * len(chance) + columns[column], vague), vague


def failed_checks(fit: "Result") -> pd.DataFrame:
    """The rows of `fit.checks()` that did not pass."""
    checks = fit.checks()
    return checks[~checks["passed"]]


def named_terms(fit: "Result") -> pd.DataFrame:
    """The rows of `fit.coef` for the terms that are always in the model."""
    return fit.pooled_coef[_is_named(fit.effects)]


def candidate_rows(fit: "Result") -> pd.DataFrame:
    """The other rows. A candidate from a separate matrix may have the name of a term."""
    return fit.pooled_coef[~_is_named(fit.effects)]


def _is_named(fit: "Result") -> np.ndarray:
    named = len(fit.posterior.named_names)
    return np.tile(np.arange(named + len(fit.design.listed)) < named, len(fit.design.responses))


def is_intercept(named: pd.DataFrame) -> np.ndarray:
    """For each row of `named_terms`."""
    return named.index.get_level_values(-1).isin(["Intercept", SPARE_INTERCEPT])


def groups(fit: "Result") -> pd.Series:
    """The probability of each group, and of each text column of several candidates, largest first."""
    design = fit.design
    units = fit.posterior.units
    names = units.names[: len(units) - len(design.bend_columns)] or design.factors
    wanted = {name: [name] for name in names if name not in design.two_levels}
    return fit.group_pip(wanted).sort_values(ascending=False, kind="stable") if wanted else pd.Series()


def curves(fit: "Result") -> pd.DataFrame:
    """The rows of `fit.curves()` that have a shape: the curved first, and otherwise the likeliest."""
    if not fit.design.curves:
        return pd.DataFrame()
    table = fit.curves()
    table = table[table["shape"] != ""]
    return table.iloc[np.lexsort((-table["pip"].round(2), table["shape"] != "curved"))]


def settings(fit: "Result") -> dict[str, str]:
    """The errors, the priors and the run, a line each."""
    options = fit.options
    posterior = fit.posterior
    lines = dict(fit.description.settings)
    priors = [_slab(fit)] if fit.design.candidates else []
    priors += [f"{name}: {as_written(prior)}" for name, prior in options.term_priors.items()]
    if priors:
        lines["Prior"] = "; ".join(priors) + ("" if options.standardize else "; standardize=False")
    draws = counted(len(posterior.named) // posterior.chains, "draw")
    lines["Run"] = f"{counted(posterior.chains, 'chain')} of {draws}, seed {posterior.seed}"
    return lines


def remedy(fit: "Result") -> str:
    """What to do about a run that has not converged."""
    out_of_time = fit.options.draws is None or fit.posterior.seconds > fit.options.max_time
    return "Fit again with a larger max_time." if out_of_time else "Fit again with more draws, or without draws=."


def _slab(fit: "Result") -> str:
    prior = fit.observation.prior(fit)
    rate = prior.rate_in_use if fit.posterior.rate is None else float(f"{fit.posterior.rate:.4g}")
    parts = [f"size={as_written(prior.size)}", f"rate={as_written(rate)}"]
    parts += [] if prior.weights is None else [f"weights={as_written(prior.weights)}"]
    parts += [] if prior.groups is None else [f"groups={as_written(prior.groups)}"]
    parts += [f"pairs={as_written(prior.pairs)}"] * (fit.design.singles < fit.design.unbent)
    if len(fit.design.bend_columns):
        parts.append(f"curves={as_written(prior.curves)}")
    if fit.posterior.background is not None:
        parts.append("background=True")
    return f"SpikeSlab({', '.join(parts + ['shared=True'] * prior.shared)})"
