"""The rows of effects that a page shows: on a scale that can be read, and the most telling where there are many."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.models.draws.labels import band
from slabfit.models.draws.moments import kept_draws
from slabfit.models.terms.smooth import SmoothDraws
from slabfit.present import findings

if TYPE_CHECKING:
    from slabfit.results.result import Result

FAINT, VAST = 0.01, 10.0
"""A ratio whose limits' logarithms are all below the first, or one above the second, is hard to read."""
POINTS = 101


class SmoothRow(NamedTuple):
    """Where a named smooth is lowest and highest, and the difference between its values there."""

    name: str
    lowest: float
    highest: float
    mean: float
    lower: float
    upper: float


def likeliest(fit: "Result", most: int) -> pd.DataFrame:
    """`findings.likeliest`, with `per`: the change in a candidate that its row is for, or NaN for one unit."""
    top = findings.likeliest(fit, most)
    places = pd.Index(fit.design.candidates).get_indexer(top.index.get_level_values(-1))
    return _readable(fit, top, np.where(places >= 0, fit.design.sd[places], 1.0), "_in")


def named_terms(fit: "Result", most: int) -> pd.DataFrame:
    """Up to `most` of their rows of `fit.coef`, with `per`. A factor of many levels keeps its highest and lowest."""
    named = findings.named_terms(fit)
    if named.empty:
        return named.assign(per=np.nan)
    design = fit.samples
    names = named.index.get_level_values(-1)
    sd = pd.Series(design.rows.named.std(axis=0) if design.has_rows else 1.0, design.named)
    named = _readable(fit, named, sd.reindex(names, fill_value=1.0).to_numpy(), "")
    terms = pd.Series(design.named_terms, design.named).reindex(names).fillna("").to_numpy()
    by_term = named["mean"].groupby(terms)
    rank = np.minimum(by_term.rank(method="first"), by_term.rank(method="first", ascending=False) + 0.5)
    return named.iloc[np.sort(np.argsort(rank.to_numpy(), kind="stable")[:most])]


def _readable(fit: "Result", table: pd.DataFrame, sd: Floats, ending: str) -> pd.DataFrame:
    columns = [f"{name}{ending}" for name in ("mean", "sd", "lower", "upper")]
    size = table[columns[2:]].abs().max(axis=1).to_numpy()
    rescaled = ((size < FAINT) & (sd > 1)) | ((size > VAST) & (sd > 0) & (sd < FAINT))
    rescaled &= fit.description.ratio is not None
    table = table.assign(per=np.where(rescaled, sd, np.nan))
    table[columns] = table[columns].mul(np.where(rescaled, sd, 1.0), axis=0)
    return table


def per(row: pd.Series) -> str:
    """The words for a row's `per`, if it has one."""
    if np.isnan(row["per"]):
        return ""
    rounded = float(f"{row['per']:.3g}")
    return f"per SD of {rounded:,.12g}"


def smooths(fit: "Result") -> list[SmoothRow]:
    """Over the central range of each one's spline."""
    draws = kept_draws(fit.posterior)
    found = []
    for term in fit.posterior.terms:
        if not isinstance(term, SmoothDraws):
            continue
        at = np.linspace(*term.spline.central, POINTS)
        curves = term.curve(at, draws)
        for r, response in enumerate(term.responses):
            mean = curves[:, r].mean(axis=0)
            rise = curves[:, r, mean.argmax()] - curves[:, r, mean.argmin()]
            limits = band(rise[:, None, None])
            name = f"s({term.name})" if len(term.responses) == 1 else f"s({term.name}) on {response}"
            numbers = at[mean.argmin()], at[mean.argmax()], rise.mean(), limits["lower"].item(), limits["upper"].item()
            found.append(SmoothRow(name, *map(float, numbers)))
    return found
