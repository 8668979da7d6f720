"""The conditions on the design."""

import math

import numpy as np

from slabfit.api import Fit
from slabfit.base.arrays import Floats, Ints
from slabfit.data.design.rows import GroupRows
from slabfit.models.errors.compound import CompoundSymmetry
from slabfit.models.errors.correlated import Serial
from slabfit.theory.conditions.growth import density_growth, missing_growth, normal_growth
from slabfit.theory.conditions.sizes import Sizes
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
from slabfit.theory.design import Compatibility, compatibility
from slabfit.theory.missingness import has_vectors, joint_observation
from slabfit.theory.separation import smallest_singular_value

MOST_CELLS = 4_000_000
"""A larger matrix of candidates is not read."""


def check_design(fit: Fit) -> Verdicts:
    """Those that the theorems about this kind of model state."""
    design = fit.samples
    errors = fit.errors[-1]
    sizes = Sizes.of(fit)
    x = _candidates(fit)
    if errors.role == "density":
        numbers = None if x is None else compatibility(x, sizes.s, bounds=True)
        found = density_growth(sizes, fit.posterior.rate, None if numbers is None else numbers.phi1_bounds.upper)
        found[f"compatibility, by the restricted eigenvalue: {LCL}, Theorem 3"] = _compatibility(numbers, 2)
        found[f"candidates' entries: {LCL} 2.4"] = _entries(x, sizes.p)
    else:
        numbers = None if x is None else compatibility(x, 2 * sizes.s, bounds=True)
        found = normal_growth(sizes, any(model.role == "spline" for model in fit.errors))
        found[f"compatibility: {JG} (C7*)"] = _compatibility(numbers, 1)
        if design.named or design.smooths:
            value = smallest_singular_value(fit).upper
            reason = f"On the selected candidates, the smallest singular value of [X_S, Z] is {value:.3g}."
            reason += " No small support may bring it to 0."
            found[f"separation: {JG}, Remark 3"] = away_from_zero(value, reason)
    if has_vectors(fit) and (c_n := joint_observation(fit).c_n) > 1:
        reason = f"c_n = {c_n:.3g}, and c_n s log(p) / n = {c_n * sizes.s * sizes.log_p / sizes.n:.3g} must tend to 0."
        found[f"missing responses: {JG}, Theorem 8"] = Condition(UNDECIDED if c_n < math.inf else FAILS, reason, c_n)
        if c_n < math.inf:
            found |= missing_growth(sizes, c_n)
    if isinstance(errors, Serial | CompoundSymmetry) and errors.by is not None:
        counts = design.rows.table[errors.by].value_counts().to_numpy()
        found[f"groups' sizes: {JG}, Theorem 10"] = _groups(counts[counts > 0], isinstance(errors, Serial), sizes)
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


def _groups(counts: Ints, is_serial: bool, sizes: Sizes) -> Condition:
    """The largest must be of the order of the mean. It must also be bounded or, in a series, at most a power of p."""
    ratio = float(counts.max() / counts.mean())
    name = "its size"
    growth = float(counts.max())
    if is_serial:
        name = "the log of its size over log(p)"
        growth = math.log(counts.max()) / sizes.log_p
    reason = f"The largest group is {ratio:.3g} times the mean, and {name} is {growth:.3g}. Both must stay bounded."
    return open_constant(max(ratio, growth), reason)


def _compatibility(numbers: Compatibility | None, which: int) -> Condition:
    if numbers is None:
        return Condition(UNDECIDED, "The candidates are too many, or were not saved. compatibility(X, s) gives it.")
    lower, upper = numbers.phi1_bounds if which == 1 else numbers.phi2_bounds
    reason = f"phi{which}({numbers.s}) is at most {upper:.3g}, and at least {lower:.3g}."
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
