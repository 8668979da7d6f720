"""What the summary, the plots and the report all say of a fit, cut down to what a page can hold."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from slabfit.present.text import as_written
from slabfit.wording import counted

if TYPE_CHECKING:
    from slabfit.results.fit import Fit

FEWEST_DRAWS = 20


class CredibleSet(NamedTuple):
    """A row of `fit.credible_sets()`, alike for one response or several."""

    response: str
    members: list[str]
    keys: list[Hashable]
    """The members' labels in `fit.pip` and `fit.coef`."""
    probability: float
    purity: float


def credible_sets(fit: "Fit") -> list[CredibleSet]:
    """The credible sets of all responses, the most probable first."""
    sets = []
    for row in fit.credible_sets().to_dict("records"):
        response, members = row.get("response", fit.design.responses[0]), row["members"]
        keys = [(response, name) if "response" in row else name for name in members]
        sets.append(CredibleSet(response, members, keys, row["probability"], row["purity"]))
    return sorted(sets, key=lambda found: -found.probability)


def likeliest(fit: "Fit", most: int) -> pd.DataFrame:
    """The rows of `fit.coef` for the likeliest candidates, likeliest first.

    Those below 0.05 are left out, except that there are five rows if five candidates can enter at all.
    An unlikely candidate's effect given inclusion is blank where it would rest on only a few draws.
    """
    pip = fit.pip.nlargest(most)
    pip = pip[(pip >= 0.05) | ((np.arange(len(pip)) < 5) & (pip > 0))]
    top = fit.coef.loc[pip.index].copy()
    scarce = (pip < 0.25) & (pip * len(fit.posterior.named) < FEWEST_DRAWS)
    top.loc[scarce.to_numpy(), ["mean_in", "sd_in", "lower_in", "upper_in"]] = np.nan
    return top


def named_terms(fit: "Fit") -> pd.DataFrame:
    """The rows of `fit.coef` for the terms that are always in the model."""
    coef = fit.coef
    return coef[coef.index.get_level_values(-1).isin(fit.posterior.named_names)]


def text_columns(fit: "Fit") -> pd.Series:
    """The probability that any level of each text column is in, largest first."""
    names = fit.design.candidates
    groups = {column: [names[j] for j in levels] for column, levels in fit.design.factors.items()}
    return fit.group_pip(groups).sort_values(ascending=False, kind="stable") if groups else pd.Series()


def extent(fit: "Fit") -> str:
    """Such as "180 rows, 40 candidates, 18 groups of patient"."""
    design = fit.design
    parts = [counted(len(design.rows), "row")]
    parts += [counted(len(design.responses), "response")] * (len(design.responses) > 1)
    parts += [counted(len(design.candidates), "candidate")] * design.selects
    groups = {group.name: len(group.levels) for group in design.groups}
    groups |= {by: design.rows.table[by].nunique() for model in fit.options.errors if (by := model.groups)}
    return ", ".join(parts + [f"{counted(count, 'group')} of {name}" for name, count in groups.items()])


def settings(fit: "Fit") -> dict[str, str]:
    """The errors, the priors and the run, a line each."""
    options, posterior = fit.options, fit.posterior
    usual = "Normal()" if len(fit.design.responses) == 1 else "Unstructured()"
    lines = {"Errors": ", ".join(map(as_written, options.errors)) or usual}
    if options.weights is not None:
        lines["Errors"] += f", weighted by {options.weights}"
    priors = [_slab(fit)] if fit.design.candidates else []
    priors += [f"{name}: {as_written(prior)}" for name, prior in options.term_priors.items()]
    if priors:
        lines["Prior"] = "; ".join(priors) + ("" if options.standardize else "; standardize=False")
    draws = counted(len(posterior.named) // posterior.chains, "draw")
    lines["Run"] = f"{counted(posterior.chains, 'chain')} of {draws}, seed {posterior.seed}"
    return lines


def remedy(fit: "Fit") -> str:
    """What to do about a run that has not converged."""
    out_of_time = fit.options.draws is None or fit.posterior.seconds > fit.options.max_time
    return "Fit again with a larger max_time." if out_of_time else "Fit again with more draws, or without draws=."


def _slab(fit: "Fit") -> str:
    prior = fit.options.prior
    rate = prior.rate_in_use if fit.posterior.rate is None else float(f"{fit.posterior.rate:.4g}")
    parts = [f"size={as_written(prior.size)}", f"rate={as_written(rate)}"]
    parts += [] if prior.weights is None else [f"weights={as_written(prior.weights)}"]
    return f"SpikeSlab({', '.join(parts + ['shared=True'] * prior.shared)})"
