"""The mixture of normals that the posterior tends to, and how far from it a fit still is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from slabfit.api import Fit
from slabfit.base.exceptions import InputError
from slabfit.theory.arguments import positions, whole_number
from slabfit.theory.components import marginals
from slabfit.theory.conditions.model import is_mixture_of_paper
from slabfit.theory.distance import LEAST_DRAWS, Comparison
from slabfit.theory.mixture import Mixture, limiting_weights, posterior_weights, single_normal
from slabfit.theory.regression import FittedModel, fitted_model

MOST_POINTS = 20_000
STEPS_PER_POINT = 2


@dataclass(frozen=True)
class NormalApproximation:
    """A mixture of normals over supports.

    Attributes:
        theorem: The result whose limit it is, or that there is none for these errors. `check_prior` says whether the
            fit meets its conditions.
        pip: Its inclusion probabilities, indexed like `Fit.pip`.
        pip_mcse: Their Monte Carlo errors.
        coef: By candidate, in the user's units: `pip`, `mean`, `sd`, `lower`, `upper` (95%).
        total_variation: Its distance from the posterior of the candidates' coefficients: the most by which
            the two can disagree on the probability of any event, from 0 to 1.
        total_variation_mcse: The Monte Carlo error of that.
        exact: Whether every support was weighed, not sampled.
    """

    theorem: str
    pip: pd.Series = field(repr=False)
    pip_mcse: pd.Series = field(repr=False)
    coef: pd.DataFrame = field(repr=False)
    total_variation: float
    total_variation_mcse: float
    exact: bool


def normal_approximation(
    fit: Fit,
    *,
    support: Sequence[Any] | None = None,
    max_size: int | None = None,
    points: int = 1024,
    seed: int | None = None,
) -> NormalApproximation:
    """The mixture of normals that the posterior tends to as the data grow, and the fit's distance from it.

    For normal errors it is Jeong and Ghosal's (13), the limit in their Theorem 5. Each support has the normal
    of generalised least squares, once their projection H has removed the named terms and the smooths, and a
    weight in which the slab is flat at its height at zero. For `SymmetricMixture("location")` it is the
    limit in Lee, Chae and Lin's Theorem 3: the posterior's own weights, and normals about the efficient
    one-step estimate, with the inverse Fisher information. `StudentT` and the other mixtures get the same
    form, though no theorem of either paper is about them. The papers use the true nuisance; this uses its
    posterior mean, and the same for a learned rate.

    The distance is estimated from the fit's draws. Noise in them raises a distance near zero, by less as
    `points` grows.

    Args:
        fit: A fit with candidates.
        support: Labels of `fit.pip`. If given, the approximation is the single normal on them: the
            Bernstein-von Mises limit in each paper's Corollary 3, when they are the true support.
        max_size: The largest support in (13), which the paper leaves as a multiple of the true size. By
            default twice the largest that the fit drew, and at least 20.
        points: How many of the fit's draws to compare. An eighth as many stand for the nuisance.
        seed: By default the fit's.

    Returns:
        The approximation.

    Raises:
        InputError: The fit has no candidates or too few draws, or neither paper covers its model.
    """
    points = whole_number("points", points, LEAST_DRAWS, MOST_POINTS)
    with fitted_model(fit, "normal_approximation") as model:
        rng = np.random.default_rng(fit.posterior.seed if seed is None else whole_number("seed", seed, 0))
        limits = Limits(model, points, rng)
        return limits.mixture(max_size) if support is None else limits.single(support)


class Limits:
    """One fit's limiting distributions, which share the work of being compared with its posterior."""

    def __init__(self, model: FittedModel, points: int, rng: np.random.Generator) -> None:
        if model.law is not None and (model.fit.samples.groups or model.fit.samples.measured):
            raise InputError(
                "Neither paper gives a normal approximation for random effects or me() under errors that "
                "are not normal. Fit with normal errors, or without those terms."
            )
        if len(model.draws) < LEAST_DRAWS:
            raise InputError(f"The approximation needs a fit with at least {LEAST_DRAWS} draws. Raise draws=.")
        self._model = model
        self._points = points
        self._rng = rng
        self._regression = model.at(model.draws, project=True)
        self._comparison = Comparison(model, self._regression, points)

    def mixture(self, max_size: int | None = None) -> NormalApproximation:
        """The mixture over supports."""
        model = self._model
        slab = self._model.slab
        if model.law is not None:
            if max_size is not None:
                raise InputError("max_size belongs to (13), for normal errors. Leave it out.")
            mixture = self._checked(posterior_weights(model, self._regression))
            distance = self._comparison.within_supports(self._rng)
            return self._result(self._cited("Theorem 3"), mixture, distance)
        usual = max(2 * int(np.diff(model.theta.indptr).max()) // slab.width, 20)
        largest = min(usual if max_size is None else whole_number("max_size", max_size, 0), slab.live)
        steps = STEPS_PER_POINT * self._points
        mixture = self._checked(limiting_weights(model, self._regression, largest, steps, self._rng))
        distance = self._comparison.to_limit(mixture, largest, self._rng)
        return self._result(self._cited("Theorem 5"), mixture, distance)

    def single(self, labels: Iterable[Any]) -> NormalApproximation:
        """The single normal on one support."""
        support = tuple(np.unique(positions("support", labels, self._model.fit.pip.index)).tolist())
        mixture = self._checked(single_normal(self._model, self._regression, support))
        return self._result(self._cited("Corollary 3"), mixture, self._comparison.to_normal(mixture, self._rng))

    def _cited(self, result: str) -> str:
        if self._model.law is None:
            return f"Jeong and Ghosal, {result}"
        if is_mixture_of_paper(self._model.fit.errors[-1]):
            return f"Lee, Chae and Lin, {result}"
        return "None: the papers prove this limit only for normal errors and their location mixtures"

    def _checked(self, mixture: Mixture) -> Mixture:
        if not mixture.weights:
            raise InputError(
                "The support's columns are constant, or combinations of each other and the formula's other "
                "terms, so least squares has no single answer on it. Leave out the repeats."
            )
        return mixture

    def _result(self, theorem: str, mixture: Mixture, distance: tuple[float, float]) -> NormalApproximation:
        index = self._model.fit.pip.index
        unit = self._model.unit
        summary = marginals(mixture.weights, mixture.parts, len(unit))
        coef = pd.DataFrame({"pip": mixture.pip} | {name: part * unit for name, part in summary.items()}, index)
        mcse = pd.Series(mixture.pip_mcse, index, name="pip_mcse")
        return NormalApproximation(theorem, coef["pip"], mcse, coef, *distance, exact=mixture.path is None)
