"""What the checks look at in the Gaussian family: a draw's errors, freed of their scale and correlation."""

import re

import numpy as np
from scipy.special import ndtr, stdtr

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.bystanders import Bystander
from slabfit.data.design.design import Design
from slabfit.models.checks.evidence import LEAST_ROWS, Evidence, Response
from slabfit.models.checks.verdict import errors_argument, in_formula, quoted
from slabfit.models.draws.moments import regression_mean, unknown_variance
from slabfit.models.draws.posterior import Posterior
from slabfit.models.errors.ar1 import AR1
from slabfit.models.errors.mixture import SymmetricMixture
from slabfit.models.observations.gaussian.copies import distinct_rows
from slabfit.models.observations.gaussian.influence import without_two
from slabfit.models.observations.gaussian.proxies import find_proxies
from slabfit.models.observations.gaussian.tails import has_two_values
from slabfit.models.options import Options

TAIL = 4.0
"""Under a law that is not normal, a refit weights the rows as a Student t with these degrees of freedom would."""
NORMAL_QUARTILE = 0.6745


class GaussianEvidence(Evidence):
    """Without the copies in a bootstrap sample."""

    def __init__(self, design: Design, posterior: Posterior, options: Options) -> None:
        kept = distinct_rows(design) if design.complete else np.arange(len(design.rows))
        super().__init__(design, posterior, options, kept)

    def find_responses(self) -> list[Response]:
        rows = self.rows
        posterior = self.posterior
        draws = self.draws
        mean = regression_mean(posterior, rows, draws) + posterior.noise.law.centres(rows, draws)
        noise = np.broadcast_to(posterior.noise.variance(rows, draws), mean.shape)
        # The doubt about mismeasured covariates adds to each error. Beside another law, that is approximate.
        typical = posterior.noise.law.typical_variance(draws)
        sd = np.sqrt(noise + unknown_variance(posterior, rows, draws) / typical)
        errors = (rows.y.T - mean) / sd
        whiten = None
        if self.correlation is not None and not self.several:
            precision = posterior.noise.precision(rows)
            own = errors * np.sqrt(noise)
            errors = np.array([precision(draws[d : d + 1]).whiten(own[d]) for d in range(len(draws))])
            whiten = precision(draws).whiten
        found = []
        for r, expression in enumerate(self.formula.responses):
            seen = np.flatnonzero(np.isfinite(rows.y[:, r]))
            if len(seen) >= LEAST_ROWS:
                column = in_formula(expression.name) if expression.bare else None
                scaled = whiten or (1 / sd[:, r, seen].mean(axis=0)).__rmul__
                at, spread, own = (part[:, r, seen] for part in (mean, sd, errors))
                y = rows.y[seen, r]
                words = has_two_values(y), _logarithm(column, y)
                found.append(Response(r, expression.name, column, seen, y, at, spread, own, scaled, *words))
        return found

    def below(self, errors: Floats) -> Floats:
        """Under each draw's law, the probability below `errors`, (D, any)."""
        if self.law is None:
            return ndtr(errors)
        law = self.law
        total = np.zeros(errors.shape)
        for place, draw in enumerate(self.draws):
            live = np.flatnonzero(law.weight[draw])
            centres = law.location[draw, live, None]
            sides = (centres, -centres) if centres.any() else (centres,)
            z = (errors[place] - np.array(sides)) / law.scale[draw, live, None]
            parts = ndtr(z) if law.df is None else stdtr(law.df[draw], z)
            total[place] = law.weight[draw, live] @ parts.mean(axis=0)
        return total

    def without_two(self, response: Response, columns: Floats, which: Ints) -> tuple[Floats, Floats, Ints]:
        y = self.less_other_terms(response, response.y)
        if self.design.intercept:
            y = y - y.mean()
        white = response.whiten(np.vstack((columns, y)))
        if self.law is not None:
            typical = self.posterior.noise.law.typical_variance(self.draws)
            white *= np.sqrt((TAIL + 1) / (TAIL * typical + response.errors.mean(axis=0) ** 2))
        return without_two(white[:-1], white[-1], which)

    def error_per_effect(self, response: Response, draw: int, rows: Ints) -> Floats:
        sd = response.sd[draw, np.searchsorted(response.rows, rows)]
        return NORMAL_QUARTILE / (sd * np.median(np.abs(response.errors[draw])))

    def proxies(self, response: Response, codes: Ints, level: float) -> tuple[int, float] | None:
        return find_proxies(self, response, codes, level)

    def bend_remedy(self, response: Response) -> str:
        return "" if response.column is None else f"arcsinh({response.column})"

    def serial_remedy(self, by: str | None, time: Bystander | None) -> str:
        """Each step is to a wider model: none, then `AR1`, then `Unstructured` or a curve in time."""
        model = self.correlation
        if self.several or not self.takes_structure or self.design.kinship is not None:
            return "" if time is None else self.new_term(f"s({in_formula(time.name)})")
        given = {"time": None if time is None else time.name, "by": by}
        arguments = ", ".join(f"{key}={quoted(name)}" for key, name in given.items() if name is not None)
        better = f"AR1({arguments})"
        if isinstance(model, AR1):
            if time is None:
                return ""
            # A covariance of k times needs some 3 k subjects.
            is_panel = by is not None and 3 * (int(time.codes.max()) + 1) ** 2 <= len(self.rows)
            if not is_panel or self.law is not None or self.design.groups or self.design.measured:
                return self.new_term(f"s({in_formula(time.name)})")
            better = f"Unstructured(position={quoted(time.name)}, by={quoted(by or '')})"
        kept = time.name if time is not None and time.candidate else None
        # The innovations of a series have no centre but their bulk.
        others = [re.sub(r'(, )?centre="mean"', "", text) for text in self.other_errors("correlation")]
        remedy = errors_argument([*others, better], kept)
        if model is not None and model.spans_intercept and by is not None:
            return f"+ (1 | {in_formula(by)}), {remedy}".replace(", + ", " + ", 1)
        return remedy

    @property
    def takes_structure(self) -> bool:
        """Whether the errors' law can go beside a correlation or a variance spline."""
        return not any(isinstance(model, SymmetricMixture) for model in self.models)


def _logarithm(column: str | None, y: Floats) -> str | None:
    if column is None or y.min() < 0 or has_two_values(y):
        return None
    return f"log({column})" if y.min() > 0 else f"log1p({column})"
