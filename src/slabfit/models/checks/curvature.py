"""A bend that the regression mean lacks."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.splines import LEAST_FUNCTIONS
from slabfit.data.design.bends import has_bend
from slabfit.data.read.stack import batches
from slabfit.models.checks.bends import bend_scores
from slabfit.models.checks.evidence import Axis, Evidence, Response
from slabfit.models.checks.regression import added_columns, standardised
from slabfit.models.checks.verdict import LEVEL, Verdict, in_formula
from slabfit.models.draws.moments import CELLS

LEAST_SHARE = 0.02
"""Of the errors' variance."""
SHORTLIST = 10
"""Of the candidates, for each shape of the screen."""
KNOTS = (0.2, 0.5, 0.8)


def check_curvature(evidence: Evidence) -> Verdict | None:
    """Regress the errors on a line with three bends: along each column without a smooth, and along the mean."""
    responses = [response for response in evidence.responses if not response.two_valued]
    if not responses:
        return None
    level = LEVEL / (2 * len(responses))
    smooth = {name for term in evidence.formula.smooths for name in term.argument.columns}
    smooth |= {evidence.design.candidates[j] for j in _bendable(evidence)}
    for response in responses:
        scores = response.scores[:, response.sample]
        axes = [axis for axis in evidence.axes(response) if axis.name not in smooth]
        known = {axis.name for axis in axes}
        screened, tests = _screened(evidence, response)
        axes += [axis for axis in screened if axis.name not in known]
        p, share = np.empty((2, len(axes)))
        for some in batches(np.arange(len(axes)), len(response.y), CELLS // 16):
            lines = _broken_lines(response, np.array([axes[j].values for j in some]))
            p[some], share[some] = added_columns(scores, lines[:, None], 2)
        (p_mean,), (share_mean,) = added_columns(scores, _broken_lines(response, response.mean)[None], 2)
        with_mean = p_mean < level and share_mean >= LEAST_SHARE
        share = share * (p * max(len(axes), tests) < level)
        # A bend in the mean that no one column has belongs to the response's scale, or to a product.
        if share.max(initial=0) >= max(LEAST_SHARE, with_mean * share_mean / 2):
            axis = axes[int(np.argmax(share))]
            return Verdict(False, _finding(evidence, response, axis.name, share.max()), _term(evidence, axis))
        if with_mean:
            finding = _finding(evidence, response, "the fitted mean", share_mean)
            return Verdict(False, finding, _for_the_mean(evidence, response))
    return Verdict(True, "The residuals show no bend along the fitted mean or any column.")


def _bendable(evidence: Evidence) -> Ints:
    """The candidates whose bend could enter the model."""
    design = evidence.design
    bends = design.bend_columns[:, 0]
    return design.parents(bends[evidence.pip[:, bends].any(axis=0)])[0]


def _screened(evidence: Evidence, response: Response) -> tuple[list[Axis], int]:
    """The candidates along which the errors seem to bend most, and among how many they were found."""
    design = evidence.design
    numeric = np.setdiff1d(np.flatnonzero(evidence.numeric_candidates), _bendable(evidence))
    # Three genotypes make no curve.
    if not design.complete or design.variants is not None or not len(numeric):
        return [], 0
    if len(numeric) <= 2 * SHORTLIST:
        return evidence.candidate_axes(response, numeric), len(numeric)
    errors = np.zeros(len(design.rows))
    errors[evidence.kept[response.rows]] = response.scores.mean(axis=0)
    stack, sd = design.markers
    scores = np.abs(bend_scores(stack, design.base_mean, sd, errors)[:, numeric])
    best = np.unique(np.argpartition(-scores, SHORTLIST, axis=1)[:, :SHORTLIST])
    return evidence.candidate_axes(response, numeric[best]), len(numeric)


def _broken_lines(response: Response, values: Floats) -> Floats:
    """(any, m) as (any, 5, sample): a constant, the line, and its distance from each knot."""
    x = standardised(values)
    knots = np.quantile(x[:, response.sample], KNOTS, axis=1).T
    columns = np.concatenate((np.ones_like(x)[:, None], x[:, None], np.abs(x[:, None] - knots[:, :, None])), axis=1)
    white = response.whiten(columns.reshape(-1, x.shape[1]))[:, response.sample]
    return white.reshape(len(x), columns.shape[1], -1)


def _finding(evidence: Evidence, response: Response, along: str, share: float) -> str:
    return f"The residuals{evidence.of(response)} bend along {along}, which explains {share:.0%} of their variance."


def _term(evidence: Evidence, axis: Axis) -> str:
    if any(axis.name in part.columns for term in evidence.formula.measured for part in term.covariates):
        return ""
    values = len(np.unique(axis.values))
    name = in_formula(axis.name)
    if axis.candidate and not evidence.formula.curves and _would_bend(evidence, axis.name):
        return "s(.)"
    if not evidence.can_name(axis.candidate):
        return ""
    return evidence.new_term(f"s({name})" if values >= LEAST_FUNCTIONS else f"I({name}^2)")


def _would_bend(evidence: Evidence, candidate: str) -> bool:
    """Whether `s(.)` would give it a bend."""
    design = evidence.design
    return has_bend(design.markers[0], design.candidates.index(candidate))


def _for_the_mean(evidence: Evidence, response: Response) -> str:
    """The product of two leading columns that explains most, unless a logarithm might straighten it instead."""
    scores = response.scores.mean(axis=0)
    mean = standardised(response.mean.mean(axis=0))
    axes = evidence.axes(response)
    if scores @ mean**2 > 0 and response.logarithm:
        return response.logarithm
    axes = [axis for axis in axes if evidence.can_name(axis.candidate)]
    if len(axes) < 2:
        return (_term(evidence, axes[0]) if axes else "") or evidence.bend_remedy(response)
    x = standardised(np.array([axis.values[response.sample] for axis in axes]))
    gains = np.triu(((x * scores[response.sample]) @ x.T) ** 2 / (x**2 @ x.T**2 + 1) + 1e-300, 1)
    return evidence.new_term(":".join(in_formula(axes[j].name) for j in np.unravel_index(gains.argmax(), gains.shape)))
