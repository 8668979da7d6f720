"""A spread that changes with the mean, or along a column."""

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.splines import LEAST_FUNCTIONS
from slabfit.models.checks.evidence import Axis, Response
from slabfit.models.checks.regression import added_columns, standardised
from slabfit.models.checks.verdict import LEVEL, NO_BOUNDS, Verdict, errors_argument, quoted
from slabfit.models.observations.gaussian.evidence import GaussianEvidence

LEAST_SHARE = 0.02
"""Of the variance of the errors' sizes. It is that of a standard deviation which grows by half from end to end."""
MOST_LOSS, MOST_UNDERSTATED = 1.15, 1.4
"""The variance of a slope without the right weights, over that with them; and over that which the model gives."""


def check_variance(evidence: GaussianEvidence) -> Verdict | None:
    """Regress the sizes of the errors on a parabola in the ranks of the mean, and of each column."""
    responses = [response for response in evidence.responses if not response.two_valued]
    if not responses:
        return None
    level = LEVEL / (2 * len(responses))
    for response in responses:
        some = response.sample
        sizes = np.abs(response.scores[:, some])
        (p_mean,), (share_mean,) = added_columns(sizes, _parabola(response.mean[None, :, some]), 1)
        axes = [axis for axis in evidence.axes(response) if len(np.unique(axis.values[some])) >= LEAST_FUNCTIONS]
        values = np.reshape([axis.values[some] for axis in axes], (len(axes), 1, len(some)))
        p, share = added_columns(sizes, _parabola(values), 1)
        failing = (p * len(axes) < level) & (share >= LEAST_SHARE)
        with_mean = p_mean < level and share_mean >= LEAST_SHARE
        if with_mean or failing.any():
            best = axes[int(np.argmax(share))] if share.max(initial=0) >= LEAST_SHARE else None
            return _failure(evidence, response, best, with_mean and share_mean >= 0.8 * share.max(initial=0))
    return Verdict(True, "The residuals' spread does not change much with the fitted mean or the leading columns.")


def _parabola(values: Floats) -> Floats:
    """(..., n) as (..., 3, n): a constant, the ranks and their squares."""
    ranks = np.empty(values.shape)
    for own, target in zip(values.reshape(-1, values.shape[-1]), ranks.reshape(-1, values.shape[-1]), strict=True):
        _, which, counts = np.unique(own, return_inverse=True, return_counts=True)
        target[:] = (2 * (np.cumsum(counts) - counts / 2) / len(own) - 1)[which]
    return np.stack((np.ones(values.shape), ranks, ranks**2), axis=-2)


def _thirds(response: Response, along: Floats) -> Floats:
    """The errors' mean distance from their median in the low, middle and high third of `along`."""
    sizes = np.abs(response.errors - np.median(response.errors, axis=1, keepdims=True)).mean(axis=0)
    return np.maximum([part.mean() for part in np.array_split(sizes[np.argsort(along)], 3)], 1e-6 * sizes.mean())


def _failure(evidence: GaussianEvidence, response: Response, axis: Axis | None, along_mean: bool) -> Verdict:
    along = response.mean.mean(axis=0) if axis is None or along_mean else axis.values
    thirds = _thirds(response, along)
    places = ("low", "middling", "high")
    finding = (
        f"The residuals{evidence.of(response)} spread {thirds.max() / thirds.min():.1f} times as widely where "
        f"{'the fitted mean' if axis is None or along_mean else axis.name} is {places[thirds.argmax()]} "
        f"as where it is {places[thirds.argmin()]}."
    )
    if not _matters(response, thirds, along):
        return Verdict(True, f"{finding} That hardly changes a finding, only a prediction's limits.", "", NO_BOUNDS)
    if along_mean and thirds[2] > 1.25 * thirds[0] and response.logarithm:
        return Verdict(False, finding, response.logarithm)
    has_spline = any(model.role == "spline" for model in evidence.models)
    if axis is None or has_spline or not evidence.takes_structure or not evidence.can_name(axis.candidate):
        return Verdict(False, f"{finding} If each row's precision is known, give it as weights=.")
    others = [] if evidence.several else evidence.other_errors()
    remedy = errors_argument([f"VarianceSpline({quoted(axis.name)})", *others], axis.name if axis.candidate else None)
    return Verdict(False, finding + evidence.alone(response), remedy)


def _matters(response: Response, thirds: Floats, along: Floats) -> bool:
    """Whether the right weights would narrow the intervals, or the slope along this axis has a wrong one."""
    efficiency = np.mean(thirds**2) * np.mean(thirds**-2.0)
    squares = np.mean(response.errors**2, axis=0)
    sandwich = np.mean(standardised(along) ** 2 * squares) / squares.mean()
    return bool(efficiency > MOST_LOSS or sandwich > MOST_UNDERSTATED)
