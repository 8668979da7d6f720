"""Heavy tails and skew, beyond what the errors' law allows."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import kurtosistest, skewtest

from slabfit.base.arrays import Floats
from slabfit.models.checks.evidence import Response
from slabfit.models.checks.regression import standardised
from slabfit.models.checks.verdict import LEVEL, Verdict, errors_argument
from slabfit.models.errors.student import StudentT
from slabfit.models.observations.gaussian.evidence import GaussianEvidence

LEAST_ROWS = 20
"""Below this, the test of kurtosis does not hold its level."""
LEAST_SKEW, LEAST_KURTOSIS = 0.5, 1.0


def check_tails(evidence: GaussianEvidence) -> Verdict | None:
    """D'Agostino's tests of skewness and of excess kurtosis. Light tails do no harm, and pass."""
    responses = [one for one in evidence.responses if len(one.y) >= LEAST_ROWS and not one.two_valued]
    if not responses:
        return None
    level = LEVEL / (2 * len(responses))
    # That model fits a symmetric law to skewed errors knowingly.
    judge_skew = not any(isinstance(model, StudentT) and model.centre == "mean" for model in evidence.models)
    for response in responses:
        z = standardised(_as_normal(evidence, response, judge_skew))
        squares = z * z
        skew = np.median(np.mean(squares * z, axis=1))
        kurtosis = np.median(np.mean(squares**2, axis=1)) - 3
        skewed = judge_skew and abs(skew) >= LEAST_SKEW and np.median(skewtest(z, axis=1).pvalue) < level
        heavy = kurtosis >= LEAST_KURTOSIS and np.median(kurtosistest(z, 1, alternative="greater").pvalue) < level
        if skewed or heavy:
            return _failure(evidence, response, float(skew) if skewed else 0.0, float(kurtosis) if heavy else 0.0)
    judged = "tails and skew" if judge_skew else "tails"
    return Verdict(True, f"The residuals' {judged} are within what the errors' law allows.")


def _as_normal(evidence: GaussianEvidence, response: Response, judge_skew: bool) -> Floats:
    """The errors, moved through their law to be standard normal."""
    if evidence.law is None:
        return response.errors
    errors = response.errors[:, response.sample]
    sizes = -ndtri(np.maximum(evidence.below(-np.abs(errors)), 1e-300))
    return np.sign(errors) * sizes if judge_skew else _mirrored(sizes)


def _mirrored(sizes: Floats) -> Floats:
    """Sizes with alternate signs, which leaves their tails and no skew."""
    return np.sort(sizes, axis=1) * (-1) ** np.arange(sizes.shape[1])


def _failure(evidence: GaussianEvidence, response: Response, skew: float, kurtosis: float) -> Verdict:
    faults = []
    if skew:
        faults.append(f"are skewed to the {'right' if skew > 0 else 'left'} (skewness {skew:.1f})")
    if kurtosis:
        faults.append(f"have heavy tails (excess kurtosis {kurtosis:.1f})")
    finding = f"The residuals{evidence.of(response)} {' and '.join(faults)}"
    finding += "." if evidence.law is None else ", judged by the fitted law."
    # A few outliers on one side make a skewness too, and no transform mends those.
    lower, middle, upper = np.quantile(response.errors.mean(axis=0), [0.1, 0.5, 0.9])
    lopsided = bool(skew) and (not kurtosis or abs(upper + lower - 2 * middle) > 0.15 * (upper - lower))
    if lopsided and skew > 0 and response.logarithm:
        return Verdict(False, finding, response.logarithm)
    return Verdict(False, finding + evidence.alone(response), _better_law(evidence, lopsided))


def _better_law(evidence: GaussianEvidence, lopsided: bool) -> str:
    """Each step is to a wider law: normal, a Student t of learned tails, and a mixture or else the mean as centre."""
    if evidence.correlation is not None and not evidence.several and not evidence.correlation.takes_student:
        return ""
    others = [] if evidence.several else evidence.other_errors("density")
    present = next((model for model in evidence.models if model.role == "density"), None)
    student = present if isinstance(present, StudentT) else None
    on_the_mean = student is not None and student.centre == "mean"
    is_learned = student is not None and not isinstance(student.df, int | float)
    if evidence.correlation is not None and not evidence.several:
        return "" if is_learned else errors_argument([*others, "StudentT()"])
    if lopsided or (on_the_mean and not is_learned):
        return errors_argument([*others, 'StudentT(centre="mean")'])
    if present is None or (student is not None and not is_learned):
        return errors_argument([*others, "StudentT()"])
    if student is None or on_the_mean or others:
        return ""
    return errors_argument(['SymmetricMixture(kind="student")'])
