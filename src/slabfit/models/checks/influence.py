"""A finding that rests on one or two rows."""

from collections import Counter

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.wording import counted, listing
from slabfit.data.read.stack import batches
from slabfit.models.checks.evidence import Evidence, Response
from slabfit.models.checks.regression import standardised
from slabfit.models.checks.verdict import Verdict
from slabfit.models.draws.moments import CELLS

MOST_COLUMNS = 100
"""Of the named columns, and of the candidates."""
CLEAR_BEFORE, CLEAR_AFTER, SHARE_LEFT = 3.0, 2.0, 1 / 3
"""In standard errors: an effect that is above the first fails if it falls below the second, and to this share."""
LEVEL_STEPS = 2
TAIL = 4.0
"""Under a law that is not normal, rows are weighted as by a Student t with these degrees of freedom."""


def check_influence(evidence: Evidence) -> Verdict | None:
    """Refit the findings by least squares, each without the one or two rows that support it most."""
    tested, failing = False, []
    for response in evidence.responses:
        names, columns = _columns(evidence, response)
        if not any(names) or len(columns) > len(response.y) - 4:
            continue
        which = np.flatnonzero([bool(name) for name in names])
        if response.gaussian:
            before, after, rows = _without_two(*_whitened(evidence, response, columns), which)
        else:
            before, after, rows = _scores_without_two(evidence, response, columns, which)
        tested = True
        for name, size, left, gone in zip(filter(None, names), before, after, rows, strict=True):
            lost = left < min(CLEAR_AFTER, SHARE_LEFT * size)
            if size >= CLEAR_BEFORE and lost.any():
                count, whose = int(lost.argmax()) + 1, f" on {response.name}" * evidence.several
                failing.append((size, left[count - 1], name + whose, response.rows[gone[:count]]))
    if not failing:
        return Verdict(True, "No finding rests on one or two rows.") if tested else None
    (before, after, name, rows), *rest = sorted(failing, key=lambda found: -found[0])
    # Labels may identify people, so they stay out of the finding, which the report shows.
    labels = evidence.rows.index[np.sort(rows)].tolist()
    finding = (
        f"The effect of {name} rests on {counted(len(labels), 'row')}, without which "
        f"it falls from {before:.1f} standard errors to {max(after, 0):.1f}."
    )
    if rest:
        finding += f" Also resting on one or two rows: {listing([found[2] for found in rest], 3)}."
    return Verdict(False, finding, f"data.drop(index={labels!r})")


def _columns(evidence: Evidence, response: Response) -> tuple[list[str], Floats]:
    """Names, empty for what cannot be a finding, and the columns, (k, m): named terms, then candidates.

    The levels of a factor are no findings: a rare level is known to rest on its few rows. Nor are `covariates`, which
    are only adjusted for, and may be there to absorb a few odd samples. A unit of several columns is one, its
    fitted effect.
    """
    design, widths = evidence.design, Counter(evidence.design.named_terms)
    named = np.argsort([widths[term] for term in design.named_terms], kind="stable")[:MOST_COLUMNS]
    single = [widths[design.named_terms[j]] == 1 and not (design.intercept and j == 0) for j in named]
    names = [
        design.named[j] * (alone and design.named_terms[j] not in design.covariates)
        for j, alone in zip(named, single, strict=True)
    ]
    found = evidence.found(response, 0.5)[:MOST_COLUMNS]
    own = evidence.columns(response, found, response.rows) + design.mean[found, None] * (not design.intercept)
    columns = np.vstack((evidence.rows.named[:, named].T[:, response.rows], own))
    if design.intercept:
        columns[1:] = standardised(columns[1:])
    return names + evidence.names(found), columns


def _whitened(evidence: Evidence, response: Response, columns: Floats) -> tuple[Floats, Floats]:
    """The columns, and the response less the smooths, group effects and `me()`, with errors of unit variance."""
    y = _less_other_terms(evidence, response, response.y)
    white = response.whiten(np.vstack((columns, y - y.mean() * evidence.design.intercept)))
    if evidence.law is not None:
        typical = float(np.mean(evidence.posterior.noise[-1].precision(evidence.rows)(evidence.draws).scale)) ** -2
        white *= np.sqrt((TAIL + 1) / (TAIL * typical + response.errors.mean(axis=0) ** 2))
    return white[:-1], white[-1]


def _less_other_terms(evidence: Evidence, response: Response, values: Floats) -> Floats:
    for term in evidence.posterior.terms[1:]:
        values = values - term.mean(evidence.rows, evidence.draws)[:, response.number, response.rows].mean(axis=0)
    return values


def _scores_without_two(
    evidence: Evidence, response: Response, columns: Floats, which: Ints
) -> tuple[Floats, Floats, Ints]:
    """As `_without_two`, by the score test of each column where the linear predictor lacks it.

    At the fit itself, the two events that make a rare column's effect would look like any other rows.
    """
    law, eta = evidence.outcome_law(evidence.draws[[len(evidence.draws) // 2]], None), response.mean.mean(axis=0)
    weights = law.derivatives(eta[None])[1][0]
    columns = columns / np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1e-300)
    duals = np.linalg.pinv((columns * weights) @ columns.T, 1e-12, hermitian=True)[which] @ columns
    effects, variances = duals @ (weights * _less_other_terms(evidence, response, eta)), duals**2 @ weights
    sizes, rows = np.empty((len(which), 3)), np.empty((len(which), 2), np.int64)
    for j, own in enumerate(duals * (effects / np.maximum(variances, 1e-300))[:, None]):
        # Least squares has taken the level from the rows that the effect itself raised, so it is fitted again.
        without, kept = eta - own, np.ones(len(eta))
        for step in range(3):
            for _ in range(LEVEL_STEPS + 1):
                (slope,), (curvature,) = np.multiply(law.derivatives(without[None]), kept)
                total = max(curvature.sum(), 1e-300)
                without = without + evidence.design.intercept * np.clip(slope.sum() / total, -1, 1)
            x = own - evidence.design.intercept * (own @ curvature) / total
            sizes[j, step] = x @ slope / np.sqrt(x**2 @ curvature + 1e-300)
            if step < 2:
                rows[j, step] = gone = np.argmax(x * slope)
                kept[gone] = 0.0
    return sizes[:, 0], sizes[:, 1:], rows


def _without_two(x: Floats, y: Floats, which: Ints) -> tuple[Floats, Floats, Ints]:
    """For the coefficients `which` of y on x, (k, m): their sizes in standard errors; the same after each of two
    rows has gone, (len(which), 2), negative if the sign has changed; and those rows.

    A coefficient is `a @ y`, of variance `a @ a`. Leaving out row i, with leverage h and residual e, takes
    `a[i] e / (1 - h)` from it and adds `a[i]^2 / (1 - h)` to its variance.
    """
    x = x / np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-300)
    solver = np.linalg.pinv(x @ x.T, 1e-12, hermitian=True) @ x
    estimates = solver @ y
    residuals, room = y - estimates @ x, 1 - np.einsum("km,km->m", x, solver)
    before, after, rows = np.empty(len(which)), np.empty((len(which), 2)), np.empty((len(which), 2), np.int64)
    for some in batches(np.arange(len(which)), len(y), CELLS // 16):
        a, own = solver[which[some]] * np.sign(estimates[which[some], None]), np.arange(len(some))
        size, variance = np.abs(estimates[which[some], None]), np.sum(a**2, axis=1, keepdims=True) + 1e-300
        before[some] = (size / np.sqrt(variance))[:, 0]
        e, free = np.broadcast_to(residuals, a.shape), np.broadcast_to(np.maximum(room, 1e-9), a.shape)
        for step in range(2):
            pull = a / free
            sizes, variances = size - pull * e, variance + pull * a
            ratios = sizes / np.sqrt(variances)
            if step:
                ratios[own, rows[some, 0]] = np.inf
            rows[some, step] = gone = ratios.argmin(axis=1)
            after[some, step] = ratios[own, gone]
            if not step:
                size, variance, hat = sizes[own, gone, None], variances[own, gone, None], solver[:, gone].T @ x
                spill = hat / free[own, gone, None]
                a, e = a + spill * a[own, gone, None], e + spill * e[own, gone, None]
                free = np.maximum(free - spill * hat, 1e-9)
    return before, after, rows
