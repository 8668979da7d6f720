"""What the checks look at in a family with a link function: a draw's randomised quantile residuals."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.bystanders import Bystander
from slabfit.data.design.design import Design
from slabfit.models.checks.evidence import LEAST_ROWS, MOST_ROWS, Evidence, Response
from slabfit.models.checks.verdict import in_formula
from slabfit.models.draws.posterior import Posterior
from slabfit.models.observations.link.law import Law, Link
from slabfit.models.observations.link.prediction import fitted_rows, predictor, randomised
from slabfit.models.options import Options

LEVEL_STEPS = 2


class LinkEvidence(Evidence):
    """With each row as often as its weight counts it."""

    def __init__(self, family: Link, design: Design, posterior: Posterior, options: Options) -> None:
        rows = design.rows
        kept = np.arange(len(rows)) if rows.weights is None else _repeated(rows.weights)
        super().__init__(design, posterior, options, kept)
        self.family = family
        self.forms_series = rows.weights is None and rows.spells is None

    def outcome_law(self, draws: Ints, rng: np.random.Generator | None) -> Law:
        """That of `rows`."""
        return self.family.law(self.rows, draws, fitted_rows(self.posterior, self.design.rows, rng))

    def find_responses(self) -> list[Response]:
        if len(self.rows) < LEAST_ROWS:
            return []
        rng = np.random.default_rng([self.posterior.seed, 4])
        law = self.outcome_law(self.draws, rng)
        return [self.checked(0, self.design.responses[0], law, predictor(self.posterior, self.rows, self.draws), rng)]

    def checked(self, number: int, name: str, law: Law, eta: Floats, rng: np.random.Generator) -> Response:
        """A response with this law, at its predictor under `draws`."""
        return Response(
            number=number,
            name=name,
            column=None,
            rows=np.arange(len(self.rows)),
            y=law.observed,
            mean=eta,
            sd=np.ones(eta.shape),
            errors=randomised(*law.tails(eta), rng),
            whiten=np.asarray,
        )

    def law_of(self, response: Response, draws: Ints) -> Law:
        """That of one of `responses`."""
        return self.outcome_law(draws, None)

    def without_two(self, response: Response, columns: Floats, which: Ints) -> tuple[Floats, Floats, Ints]:
        """By the score test of each column where the linear predictor lacks it.

        At the fit itself, the two events that make a rare column's effect would look like any other rows.
        """
        law = self.law_of(response, self.draws[[len(self.draws) // 2]])
        eta = response.mean.mean(axis=0)
        # Among separated classes the curvature underflows, and its inverse would overflow.
        weights = np.maximum(law.derivatives(eta[None])[1][0], 1e-30)
        columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
        duals = np.linalg.pinv((columns * weights) @ columns.T, 1e-12, hermitian=True)[which] @ columns
        effects = duals @ (weights * self.less_other_terms(response, eta))
        variances = duals**2 @ weights
        sizes = np.empty((len(which), 3))
        rows = np.empty((len(which), 2), np.int64)
        for j, own in enumerate(duals * (effects / np.maximum(variances, 1e-300))[:, None]):
            # Least squares has taken the level from the rows that the effect itself raised, so it is fitted again.
            without = eta - own
            kept = np.ones(len(eta))
            for step in range(3):
                for _ in range(LEVEL_STEPS + 1):
                    (slope,), (curvature,) = np.multiply(law.derivatives(without[None]), kept)
                    total = max(curvature.sum(), 1e-300)
                    without = without + self.design.intercept * np.clip(slope.sum() / total, -1, 1)
                x = own - self.design.intercept * (own @ curvature) / total
                sizes[j, step] = x @ slope / np.sqrt(x**2 @ curvature + 1e-300)
                if step < 2:
                    rows[j, step] = gone = np.argmax(x * slope)
                    kept[gone] = 0.0
        return sizes[:, 0], sizes[:, 1:], rows

    def error_per_effect(self, response: Response, draw: int, rows: Ints) -> float:
        curvature = self.law_of(response, self.draws).derivatives(response.mean)[1]
        return float(np.sqrt(np.maximum(curvature[draw, rows].mean(), 0)))

    def serial_remedy(self, by: str | None, time: Bystander | None) -> str:
        if time is None:
            return ""
        when = in_formula(time.name)
        if by is None:
            return self.new_term(f"s({when})")
        intercept = 0 if any(term.by == (by,) for term in self.formula.random) else 1
        slopes = [column for term in self.design.groups if term.by == (by,) for column in term.columns]
        return "" if time.name in slopes else f"({intercept} + {when} | {in_formula(by)})"


def _repeated(counts: Floats) -> Ints:
    """Each row as often as it counts or, if that is far more than there are rows, a random part of those."""
    total = int(counts.sum())
    most = max(MOST_ROWS, 2 * len(counts))
    some = np.arange(total) if total <= most else np.sort(np.random.default_rng(0).choice(total, most, replace=False))
    return np.searchsorted(np.cumsum(counts), some, "right")
