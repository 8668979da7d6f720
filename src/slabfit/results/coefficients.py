"""Tables of the coefficients and the nuisance parameters, and their draws."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.base.memory import require_memory
from slabfit.data.design.problem import Problem
from slabfit.data.read.table import Header
from slabfit.models.draws.labels import as_names, band, by_response, split_name
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.protocol import Fitted
from slabfit.results.curves import listed_draws

FIELDS = ("pip", "mean", "sd", "lower", "upper", "mean_in", "sd_in", "lower_in", "upper_in")


def coefficient_table(design: Problem, posterior: Posterior, pip: Floats) -> pd.DataFrame:
    """Named terms, then candidates, for each response. `pip` is flat, and of the `listed` candidates."""
    responses = len(design.responses)
    own = band(posterior.named) | {"sd": posterior.named.std(axis=0)}
    named = np.stack([np.ones_like(own["sd"]), *(own[name.removesuffix("_in")] for name in FIELDS[1:])], -1)
    selected = _candidate_rows(listed_draws(design, posterior.theta), pip).reshape(responses, -1, len(FIELDS))
    index = by_response(design.responses, pd.Index(posterior.named_names + design.listed_names, name="term"))
    values = np.concatenate((named, selected), axis=1).reshape(-1, len(FIELDS))
    table = pd.DataFrame(values, index=index, columns=pd.Index(FIELDS))
    effects = selected[:, :, 1] if posterior.background is None else selected[:, :, 1] + posterior.background
    return table.assign(predictive=np.hstack((_predictive_named(posterior), effects)).ravel())


def _predictive_named(posterior: Posterior) -> Floats:
    """(R, q): the means of the named coefficients that predictions use."""
    means = posterior.named.mean(axis=0)
    if posterior.confounding:
        term = posterior.named_term
        for name, values in zip(term.names, term.coefficients.mean(axis=0).T, strict=True):
            if name in posterior.named_names:
                means[:, posterior.named_names.index(name)] = values
    return means


def _candidate_rows(theta: csr_array, pip: Floats) -> Floats:
    """`pip`, then summaries of the draws.

    `pip` is more precise than the share of draws, but must not weight them: stand-ins cancel only draw by draw,
    so the slightest change in their weights would spoil their sum, and with it the intercept.
    """
    table = np.zeros((len(pip), len(FIELDS)))
    table[:, 0], table[:, 5:] = pip, np.nan
    order = np.lexsort((theta.data, theta.indices))
    values = theta.data[order]
    drawn, start, count = np.unique(theta.indices[order], return_index=True, return_counts=True)
    if not len(drawn):
        return table
    share = count / theta.shape[0]
    mean = np.add.reduceat(values, start) / count
    variance = np.add.reduceat((values - mean.repeat(count)) ** 2, start) / count
    negatives = np.add.reduceat((values < 0).astype(np.int64), start)

    def given_inclusion(level: Floats | float, least: Ints | int = 0, most: Ints = count - 1) -> Floats:
        place = np.clip(level * (count - 1), least, most).clip(0, count - 1)
        below = values[start + np.floor(place).astype(int)]
        above = values[start + np.ceil(place).astype(int)]
        return below + place % 1 * (above - below)

    def overall(level: float) -> Floats:
        mass_below = share * negatives / count
        left = given_inclusion(level / share, most=negatives - 1)
        right = given_inclusion(1 - (1 - level) / share, least=negatives)
        return np.select([level < mass_below, level > mass_below + 1 - share], [left, right], 0.0)

    spread = np.sqrt(share * (variance + (1 - share) * mean**2))
    averaged = (share * mean, spread, overall(0.025), overall(0.975))
    included = (mean, np.sqrt(variance), given_inclusion(0.025), given_inclusion(0.975))
    table[drawn, 1:] = np.column_stack((*averaged, *included))
    return table


def nuisance_table(posterior: Posterior) -> pd.DataFrame:
    """A row for each nuisance parameter."""
    rows = [
        (
            draws.mean(),
            draws.std(),
            *np.quantile(draws, [0.025, 0.975]),
            posterior.ess[name],
            posterior.rhat[name],
        )
        for name, draws in posterior.nuisance.items()
    ]
    index = pd.Index(list(posterior.nuisance), name="parameter")
    return pd.DataFrame(rows, index, pd.Index(["mean", "sd", "lower", "upper", "ess", "rhat"]), dtype=float)


def draws_frame(design: Problem, posterior: Posterior, names: Any) -> pd.DataFrame:
    """The draws of coefficients and nuisance parameters. A coefficient hides a parameter of the same name."""
    responses = design.responses
    (count, _, q) = posterior.named.shape
    p = len(design.listed)
    header = Header([*posterior.nuisance, *posterior.named_names, *design.listed_names], "this fit")
    pair = isinstance(names, tuple) and len(names) == 2 and len(responses) > 1 and names[0] in responses
    wanted = []
    for name in [names] if pair else as_names(names):
        which, bare = split_name(name, responses)
        place = header.place(bare) - len(posterior.nuisance)
        wanted += [(r, place) for r in (which if place >= 0 else which[:1])]
    require_memory(16 * count * len(wanted), f"the draws of {len(wanted):,} quantities")
    response, place = np.array(wanted, dtype=np.int64).reshape(-1, 2).T
    values = np.empty((count, len(wanted)))
    sparse = place >= q
    named = (place >= 0) & (place < q)
    values[:, sparse] = listed_draws(design, posterior.theta)[:, (response * p + place - q)[sparse]].toarray()
    values[:, named] = posterior.named[:, response[named], place[named]]
    labels = [header.names[j + len(posterior.nuisance)] for j in place]
    for column in np.flatnonzero(place < 0):
        values[:, column] = posterior.nuisance[labels[column]]
    columns = pd.Index(labels)
    if len(responses) > 1:
        keys = [(responses[r], label) if j >= 0 else label for (r, j), label in zip(wanted, labels, strict=True)]
        columns = pd.Index(keys, tupleize_cols=bool((place >= 0).all()))
    runs = [range(posterior.chains), range(count // posterior.chains)]
    return pd.DataFrame(values, pd.MultiIndex.from_product(runs, names=["chain", "draw"]), columns)


def draws_by_study(fit: Fitted, names: Any) -> pd.DataFrame:
    """As `draws_frame`, where a name may be a (study, variant) pair."""
    is_pair = isinstance(names, tuple) and len(names) == 2 and names[0] in fit.parts
    columns = {}
    for name in [names] if is_pair else as_names(names):
        which, bare = split_name(name, list(fit.parts))
        own = list(fit.parts.values())[which[0]] if isinstance(name, tuple) else fit
        columns[name] = draws_frame(own.design, own.posterior, [bare]).iloc[:, 0]
    return pd.DataFrame(columns)
