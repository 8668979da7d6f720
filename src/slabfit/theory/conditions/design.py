"""The conditions on the design. The number of selected coefficients stands for the true size."""

import math

import numpy as np

from slabfit.api import Fit
from slabfit.base.arrays import Floats
from slabfit.data.design.rows import GroupRows
from slabfit.models.errors.compound import CompoundSymmetry
from slabfit.models.errors.correlated import Serial
from slabfit.theory.conditions.candidates import dimension
from slabfit.theory.conditions.model import subjects
from slabfit.theory.conditions.verdicts import (
    FAILS,
    JG,
    LCL,
    UNDECIDED,
    Condition,
    Verdicts,
    away_from_zero,
    open_constant,
)
from slabfit.theory.design import compatibility
from slabfit.theory.missingness import has_vectors, joint_observation
from slabfit.theory.separation import smallest_singular_value

MOST_CELLS = 4_000_000
"""A larger matrix of candidates is not read."""


def check_design(fit: Fit) -> Verdicts:
    """Those that the theorems about this kind of model state."""
    design = fit.samples
    errors = fit.errors[-1]
    n = subjects(fit)
    p = dimension(fit)
    s = max(int(np.count_nonzero(fit.posterior.pip > 0.5)), 1)
    x = _candidates(fit)
    found = _growth(s, n, p, errors.role == "density")
    found[f"compatibility: {JG} (C7*), {LCL} 2.4"] = _compatibility(x, 2 * s)
    if errors.role == "density":
        found[f"candidates' entries: {LCL} 2.4"] = _entries(x, p)
    elif design.named or design.smooths:
        value = smallest_singular_value(fit).upper
        reason = f"On the selected candidates, the smallest singular value of [X_S, Z] is {value:.3g}."
        found[f"separation: {JG}, Remark 3"] = away_from_zero(value, f"{reason} No small support may bring it to 0.")
    if has_vectors(fit) and (c_n := joint_observation(fit).c_n) > 1:
        reason = f"c_n = {c_n:.3g}, and c_n s log(p) / n = {c_n * s * math.log(p) / n:.3g} must tend to 0."
        found[f"missing responses: {JG}, Theorem 8"] = Condition(UNDECIDED if c_n < math.inf else FAILS, reason, c_n)
    if isinstance(errors, Serial | CompoundSymmetry) and errors.by is not None:
        sizes = design.rows.table[errors.by].value_counts().to_numpy()
        ratio = float(sizes.max() / sizes[sizes > 0].mean())
        growth = "itself" if isinstance(errors, CompoundSymmetry) else "its log over log(p)"
        reason = f"The largest group is {ratio:.3g} times the mean. That must stay bounded, and so must {growth}."
        found[f"groups' sizes: {JG}, Theorem 10"] = open_constant(ratio, reason)
    for spec, group in zip(design.groups, design.rows.groups, strict=True):
        found[f"random effects' columns in {spec.name}: {JG}, Theorem 11"] = _random(group)
    return found


def _candidates(fit: Fit) -> Floats | None:
    """Those that can enter, on the slab's scale, (n, p)."""
    design = fit.samples
    scale = fit.posterior.candidate_scale
    if not design.complete or len(design.rows) * len(live := np.flatnonzero(scale)) > MOST_CELLS:
        return None
    return (design.rows.candidates.take(live).T - design.mean[live] * design.intercept) / scale[live]


def _growth(s: int, n: int, p: int, density: bool) -> Verdicts:
    """The papers' sizes, s* and s_n, are at least s, so these ratios understate theirs."""
    size = "s_n" if density else "s*"
    log_p = math.log(p)
    powers = {f"{LCL}, Theorem 2": (1, 1), f"{LCL}, Theorem 3": (6, 11)}
    powers = powers if density else {f"{JG} (C5*)": (1, 1), f"{JG} (C10*)": (5, 3)}
    found = {}
    for purpose, (source, (a, b)) in zip(("rates", "normality"), powers.items(), strict=True):
        value = float(s) ** a * log_p**b / n
        formula = "s log(p) / n" if a == 1 else f"s^{a} log(p)^{b} / n"
        reason = f"{formula} = {value:.3g}, at s = {s} and n = {n}. It must tend to 0, even with {size} for s."
        found[f"enough subjects, for {purpose}: {source}"] = Condition(UNDECIDED, reason, value)
    return found


def _compatibility(x: Floats | None, size: int) -> Condition:
    if x is None:
        return Condition(UNDECIDED, "The candidates are too many, or were not saved. compatibility(X, s) gives it.")
    lower, upper = compatibility(x, size, bounds=True).phi1_bounds
    reason = f"phi1({size}) is at most {upper:.3g}, and at least {lower:.3g}."
    return away_from_zero(upper, f"{reason} It must stay above 0 at an open multiple of the true size.")


def _entries(x: Floats | None, p: int) -> Condition:
    if x is None:
        return Condition(UNDECIDED, "The candidates are too many, or were not saved. None may exceed M sqrt(log p).")
    multiple = float(np.abs(x).max()) / math.sqrt(math.log(p))
    return open_constant(multiple, f"The largest is M sqrt(log p), with M = {multiple:.3g}. M must stay bounded.")


def _random(group: GroupRows) -> Condition:
    """Z_i must have full rank in every group with enough rows, and a share of the groups must have them."""
    _, level, sizes = np.unique(group.label, return_inverse=True, return_counts=True)
    q = group.values.shape[1]
    np.add.at(grams := np.zeros((len(sizes), q, q)), level, group.values[:, :, None] * group.values[:, None])
    spectra = np.linalg.eigvalsh(grams)
    enough = sizes >= q
    least = spectra[enough, 0] * (spectra[enough, 0] > 1e-14 * spectra[enough, -1])
    value = float(least.min()) if enough.any() else 0.0
    return away_from_zero(
        value,
        f"The least eigenvalue of Z_i'Z_i is {value:.3g} in the {enough.mean():.0%} of groups with {q} or more rows. "
        f"Both must stay above 0, and the greatest, {spectra.max():.3g}, bounded.",
    )
