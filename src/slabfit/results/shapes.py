"""The parts of a fit that only some models have: curves, densities, covariances and group effects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.wording import listing, suggestion
from slabfit.data.design.design import NO_ROWS, Design
from slabfit.data.read.stack import batches
from slabfit.models.draws.labels import band, field_frame, finite_points
from slabfit.models.draws.moments import CELLS, kept_draws
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.covariance import CovarianceDraws
from slabfit.models.errors.variance_spline import VarianceSplineDraws
from slabfit.models.terms.random import RandomDraws
from slabfit.models.terms.smooth import SmoothDraws
from slabfit.results.curves import curve_draws

POINTS = 101
"""In a grid that the user does not give."""


def smooth(design: Design, posterior: Posterior, z: str | None, at: Any) -> pd.DataFrame:
    """A smooth term, or a candidate's curve, centred on the data."""
    terms = [term for term in posterior.terms if isinstance(term, SmoothDraws)]
    smooths = [term.name for term in terms]
    if design.bends is not None and z not in smooths and (z is not None or len(terms) != 1):
        name = _curve_name(design, z, smooths)
        low, high = design.bends.spans[design.curves[name][0]]
        curve = partial(curve_draws, design, posterior, name)
    else:
        term = _named(terms, z, "smooth", "s(z)")[0]
        name = term.name
        low = term.spline.low
        high = term.spline.high
        curve = term.curve
    points = _points(at, low, high)
    draws = kept_draws(posterior)
    bands = [band(curve(points[some], draws)) for some in _runs(points, draws)]
    return _curve_frame(bands, design.responses, points, name)


def _curve_name(design: Design, z: str | None, smooths: list[str]) -> str:
    names = [*smooths, *design.curves]
    if z is None and len(names) == 1:
        return names[0]
    if z is None or str(z) not in design.curves:
        hint = suggestion(str(z), names) or f"They are: {listing(names) or 'none'}."
        raise InputError(f"smooth() takes the name of a numeric candidate or of a smooth, not {z!r}. {hint}")
    return str(z)


def variance(design: Design, posterior: Posterior, at: Any) -> pd.DataFrame:
    """The error variance along the spline's column, at unit weight."""
    spline = _factor(posterior, VarianceSplineDraws, "variance() needs errors=VarianceSpline(z)")
    points = _points(at, spline.spline.low, spline.spline.high)
    draws = kept_draws(posterior)
    law = posterior.noise.law
    level = np.ones((len(draws), 1))
    if law is not spline:
        # A covariance in long form has a variance for each position: take their mean over the rows.
        runs = batches(draws, len(design.rows), CELLS)
        level = np.concatenate([law.variance(design.rows, some).mean(axis=2) for some in runs])
    bands = [band((spline.curve(points[some], draws) * level)[:, None]) for some in _runs(points, draws)]
    return _curve_frame(bands, design.responses, points, spline.z)


def error_density(design: Design, posterior: Posterior, at: Any) -> pd.DataFrame:
    """The errors' density, at unit weight."""
    noise = posterior.noise.law.independent_law
    if noise is None:
        raise InputError("error_density() needs errors=SymmetricMixture() or StudentT(), which this fit does not have.")
    reach = 4 * float(noise.typical.mean())
    points = _points(at, -reach, reach)
    draws = kept_draws(posterior)
    centre = noise.centre(draws)[:, 0]
    bands = [band(np.exp(noise.law.log_pdf(points[some] - centre, draws))[:, None]) for some in _runs(points, draws)]
    return _curve_frame(bands, design.responses, points, "error")


def edges(posterior: Posterior) -> pd.DataFrame:
    """The probability of each edge of the graph."""
    needs = "edges() needs errors=Graphical()"
    noise = _factor(posterior, CovarianceDraws, needs)
    if noise.edges is None:
        raise InputError(f"{needs}, which this fit does not have.")
    labels = pd.Index(noise.layout.labels)
    return pd.DataFrame(noise.edges, labels, labels)


def random_effects(design: Design, posterior: Posterior, g: str | None) -> pd.DataFrame:
    """Each group's posterior mean effects, then their standard deviations."""
    terms = [term for term in posterior.terms if isinstance(term, RandomDraws)]
    if terms and not design.has_rows:
        raise InputError(NO_ROWS)
    means = {}
    spreads = {}
    chosen = _named(terms, g, "random_effects", "(1 | g)")
    for term in chosen:
        levels = np.arange(term.effects.shape[2])
        mean, sd = np.empty((2, *term.effects.shape[1:]))
        for some in batches(levels, term.effects.size // len(levels), CELLS):
            effects = replace(term, effects=term.effects[:, :, some]).by_level()
            mean[:, some], sd[:, some] = effects.mean(axis=0), effects.std(axis=0)
        means |= {column: mean[:, :, j] for j, column in enumerate(term.columns)}
        spreads |= {f"sd({column})": sd[:, :, j] for j, column in enumerate(term.columns)}
    return field_frame(means | spreads, design.responses, design.groups[chosen[0].number].levels)


def _factor(posterior: Posterior, kind: type, needs: str) -> Any:
    for factor in posterior.noise.factors:
        if isinstance(factor, kind):
            return factor
    raise InputError(f"{needs}, which this fit does not have.")


def _named(terms: Sequence[Any], name: str | None, member: str, example: str) -> list[Any]:
    """The terms of that name, which may be left out where there is only one."""
    names = list(dict.fromkeys(term.name for term in terms))
    if not names:
        raise InputError(f"{member}() needs a term such as {example} in the formula, and this fit has none.")
    if name not in names and not (name is None and len(names) == 1):
        raise InputError(f"{member}() takes one of {', '.join(map(repr, names))}, not {name!r}.")
    return [term for term in terms if name in (None, term.name)]


def _points(at: Any, low: float, high: float) -> Floats:
    if at is None:
        return np.linspace(low, high, POINTS)
    return finite_points(at, "at must be a finite number or a list of them.")


def _runs(points: Floats, draws: Ints) -> list[Ints]:
    return list(batches(np.arange(len(points)), len(draws), CELLS))


def _curve_frame(bands: list[dict[str, Floats]], responses: Sequence[str], points: Floats, name: str) -> pd.DataFrame:
    joined = {field: np.concatenate([part[field] for part in bands], axis=1) for field in bands[0]}
    return field_frame(joined, responses, pd.Index(points, name=name))
