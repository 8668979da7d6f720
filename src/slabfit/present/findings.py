"""What the summary, the plots and the report all say of a fit, cut down to what a page can hold."""

from collections.abc import Hashable
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from slabfit.arrays import Floats, Ints
from slabfit.present.text import shorten
from slabfit.results.affected import FEWEST_DRAWS, clear_effects
from slabfit.results.written import as_written
from slabfit.wording import counted

if TYPE_CHECKING:
    from slabfit.results.result import Result

STRONGEST = 3
ANY_RESPONSE = "any response"


class CredibleSet(NamedTuple):
    """A row of `fit.credible_sets()`, alike for one response or several."""

    responses: list[str]
    """One; or, under a shared prior, those that it clearly affects, which may be none."""
    members: list[str]
    keys: list[Hashable]
    """The members' labels in `fit.pip` and `fit.coef`; under a shared prior, their bare names."""
    probability: float
    purity: float
    span: str
    """For variants: where they lie."""


def is_shared(fit: "Result") -> bool:
    """Whether columns are selected for several responses at once, so that `pip` says nothing of any one."""
    return fit.options.prior.shared and len(fit.design.responses) > 1


def credible_sets(fit: "Result") -> list[CredibleSet]:
    """The credible sets of all responses, the strongest effects first."""
    design, records = fit.design, fit.credible_sets().to_dict("records")
    if is_shared(fit):
        records = [row for row in records if row["response"] == design.responses[0]]
    places = [fit.pip_any.index.get_indexer(row["members"]) for row in records]
    if is_shared(fit):
        affects = clear_effects(design, fit.posterior, places)
    else:
        whose = [design.responses.index(row.get("response", design.responses[0])) for row in records]
        affects = np.equal.outer(whose, range(len(design.responses)))
    strength, sets = _strength(fit), []
    for row, members, flags in zip(records, places, affects, strict=True):
        responses, names = list(compress(design.responses, flags)), row["members"]
        paired = "response" in row and not is_shared(fit)
        keys: list[Hashable] = [(responses[0], name) if paired else name for name in names]
        size = strength[flags][:, members].sum(axis=1).max(initial=0)
        sets.append((size, CredibleSet(responses, names, keys, row["probability"], row["purity"], _span(row))))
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
    own = fit.variants.loc[key[-1] if isinstance(key, tuple) else key]
    where = (
        ""
        if pd.isna(own["chromosome"])
        else f"{own['chromosome']}:{'?' if pd.isna(own['position']) else format(own['position'], ',')}"
    )
    alleles = [shorten(str(own[name]), 6) for name in ("effect_allele", "other_allele") if pd.notna(own[name])]
    return where, "/".join(alleles), f"{own['frequency']:.3f}" if pd.notna(own["frequency"]) else ""


def likeliest(fit: "Result", most: int) -> pd.DataFrame:
    """The rows of `fit.coef` for the likeliest candidates, and the strongest first among those equally likely.

    Those below 0.05 are left out, except that there are five rows if five candidates can enter at all. The few
    strongest effects are never crowded out. An unlikely candidate's effect given inclusion is blank where it
    would rest on only a few draws.

    Under a shared prior a column has a row for each response that it clearly affects, or else one blank row
    for the response `ANY_RESPONSE`.
    """
    pip, strength = fit.pip.to_numpy(), _strength(fit).ravel()
    shown, vague = _clear_pairs(fit, most) if is_shared(fit) else (np.arange(len(pip)), np.zeros(0, np.int64))
    # Probabilities that differ by less than their Monte Carlo error count as equal.
    level = np.where(pip[shown] > 0.05, np.minimum(pip[shown].round(2), 0.99), pip[shown])
    order = shown[np.lexsort((-strength[shown], -level))]
    order = order[(pip[order] >= 0.05) | ((np.arange(len(order)) < 5) & (pip[order] > 0))]
    strongest = np.argsort(-strength[order], kind="stable")[: min(STRONGEST, most)]
    order = order[np.sort(np.append(strongest, np.delete(np.arange(len(order)), strongest))[:most])]
    top = fit.coef.loc[fit.pip.index[order]].copy()
    blank = np.isin(order, vague)
    scarce = (pip[order] < 0.25) & (pip[order] * len(fit.posterior.named) < FEWEST_DRAWS)
    top.loc[scarce | blank, ["mean_in", "sd_in", "lower_in", "upper_in"]] = np.nan
    if blank.any():
        responses = np.where(blank, ANY_RESPONSE, top.index.get_level_values(0))
        top.index = pd.MultiIndex.from_arrays([responses, top.index.get_level_values(1)])
    return top


def not_shown(fit: "Result", top: pd.DataFrame) -> pd.Series:
    """The probabilities of the candidates that a table from `likeliest` leaves out."""
    if is_shared(fit):
        return fit.pip_any[~fit.pip_any.index.isin(top.index.get_level_values(1))]
    return fit.pip[~fit.pip.index.isin(top.index)]


def _strength(fit: "Result") -> Floats:
    """(R, p): each effect's mean size, zeros included, in standard deviations of the column and the response."""
    theta, design = fit.posterior.theta, fit.design
    sizes = np.bincount(theta.indices, np.abs(theta.data), theta.shape[1]).reshape(fit.posterior.pip.shape)
    spread = np.nanstd(design.rows.y, axis=0)[:, None] if fit.posterior.family is None else 1.0
    return sizes / theta.shape[0] * design.sd / spread


def _clear_pairs(fit: "Result", most: int) -> tuple[Ints, Ints]:
    """As places in `pip`: the likely columns' pairs to show, and those that stand for no response in particular."""
    chance = fit.pip_any.to_numpy()
    columns = np.argsort(-chance, kind="stable")[: max(most, np.count_nonzero(chance >= 0.05))]
    chosen = np.count_nonzero(chance > 0.5)
    clear = np.zeros((len(columns), len(fit.design.responses)), bool)
    clear[:chosen] = fit.affected().to_numpy()
    column, response = np.nonzero(clear)
    vague = columns[~clear.any(axis=1)]
    return np.append(response * len(chance) + columns[column], vague), vague


def failed_checks(fit: "Result") -> pd.DataFrame:
    """The rows of `fit.checks()` that did not pass."""
    checks = fit.checks()
    return checks[~checks["passed"]]


def named_terms(fit: "Result") -> pd.DataFrame:
    """The rows of `fit.coef` for the terms that are always in the model."""
    coef = fit.coef
    return coef[coef.index.get_level_values(-1).isin(fit.posterior.named_names)]


def text_columns(fit: "Result") -> pd.Series:
    """The probability that any level of each text column is in, largest first."""
    names = fit.design.candidates
    groups = {column: [names[j] for j in levels] for column, levels in fit.design.factors.items()}
    return fit.group_pip(groups).sort_values(ascending=False, kind="stable") if groups else pd.Series()


def effect_name(fit: "Result") -> str:
    """What is shown of a coefficient: "effect", or its exponential, such as "odds ratio"."""
    return "effect" if fit.posterior.family is None else f"{fit.posterior.family.ratio} ratio"


def link_name(fit: "Result") -> str:
    """What one response's coefficients add to."""
    return fit.design.responses[0] if fit.posterior.family is None else f"the log {fit.posterior.family.ratio}"


def extent(fit: "Result") -> str:
    """Such as "180 rows, 40 candidates, 18 groups of patient"."""
    design = fit.design
    parts = [counted(len(design.rows), "row")]
    parts += [counted(len(design.responses), "response")] * (len(design.responses) > 1)
    parts += [counted(len(design.candidates), "candidate")] * design.selects
    parts += [counted(len(design.covariates), "covariate")] * bool(design.covariates)
    groups = {group.name: len(group.levels) for group in design.groups}
    groups |= {by: design.rows.table[by].nunique() for model in fit.errors if (by := model.groups)}
    return ", ".join(parts + [f"{counted(count, 'group')} of {name}" for name, count in groups.items()])


def settings(fit: "Result") -> dict[str, str]:
    """The errors, the priors and the run, a line each."""
    options, posterior = fit.options, fit.posterior
    lines = {"Errors": ", ".join(map(as_written, fit.errors))}
    if (family := posterior.family) is not None:
        lines = {"Family": family.describe(fit.design.rows)} | (lines if fit.errors else {})
        lines["Family"] += f", each row counted {options.weights} times" * (options.weights is not None)
    elif options.weights is not None:
        lines["Errors"] += f", weighted by {options.weights}"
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
    prior = fit.options.prior
    rate = prior.rate_in_use if fit.posterior.rate is None else float(f"{fit.posterior.rate:.4g}")
    parts = [f"size={as_written(prior.size)}", f"rate={as_written(rate)}"]
    parts += [] if prior.weights is None else [f"weights={as_written(prior.weights)}"]
    return f"SpikeSlab({', '.join(parts + ['shared=True'] * prior.shared)})"
