"""Lee, Chae and Lin's conditions (4) to (10) on the prior of the error density."""

import math

from slabfit.priors import InverseGamma, MixturePrior, is_number
from slabfit.theory.conditions.verdicts import (
    FAILS,
    LCL,
    MEETS,
    UNDECIDED,
    Condition,
    Verdicts,
    open_constant,
    required,
)


def check_mixture(prior: MixturePrior, n: int) -> Verdicts:
    """(4) to (8) are for the rates. Normality and selection need (5) to (10), with a2 = 3 in (6)."""
    fixed = is_number(prior.concentration) and prior.location_sd is not None
    rows = {"base measure: {} 2.2": required(fixed, "a fixed measure: a number as concentration, and location_sd")}
    rows |= _locations(prior, n) | _scale(prior, n)
    return {name.format(LCL): verdict for name, verdict in rows.items()}


def _locations(prior: MixturePrior, n: int) -> Verdicts:
    wide = narrow = Condition(FAILS, "The locations are unbounded. Give bound.")
    if (bound := prior.bound) is not None:
        reason = f"The locations must fill an interval that grows as n does. The bound is {bound / n:.3g} n."
        wide = Condition(MEETS if math.isclose(bound, n) else UNDECIDED, reason, bound / n)
        constant = bound / math.log(n) ** 2
        reason = (
            f"The bound must be C' log(n)^(2 / tau), for true tails of exp(-|x|^tau). At tau = 1, C' = {constant:.3g}."
        )
        narrow = Condition(UNDECIDED, reason, constant)
    tails = Condition(MEETS, "The locations are normal, which gives a1 = 2.", 2.0)
    if prior.location_sd is None:
        tails = Condition(
            FAILS, "The locations' spread follows sigma, so there is no one base measure. Give location_sd."
        )
    return {
        "locations' range: {} (4)": wide,
        "locations' tails: {} (5)": tails,
        "locations' range, for normality: {} (9)": narrow,
    }


def _scale(prior: MixturePrior, n: int) -> Verdicts:
    """Their Remark 1: an inverse gamma on sigma^m gives a2 = m / 2 and kappa = m."""
    m = prior.power
    small = strict = Condition(FAILS, "A gamma prior leaves a power of x, not exp(-x^-a2), below sigma^2 = x.")
    spread = Condition(FAILS, "A gamma prior leaves less than any power of s above sigma^2 = 1 / s.")
    if isinstance(prior.scale, InverseGamma):
        small = Condition(MEETS, f"An InverseGamma on sigma^{m:g} gives a2 = {m / 2:g}.", m / 2)
        strict = Condition(MEETS if m >= 6 else FAILS, f"It needs a2 = 3, which is power=6, and a2 = {m / 2:g}.", m / 2)
        spread = Condition(MEETS, f"An InverseGamma on sigma^{m:g} gives kappa = {m:g}.", m)
    limit = Condition(FAILS, "sigma^2 is unbounded. Give max_variance.")
    if prior.max_variance is not None:
        constant = prior.max_variance / math.log(n)
        limit = open_constant(constant, f"max_variance is C' log(n), with C' = {constant:.3g}. C' must stay bounded.")
    return {
        "small scales: {} (6)": small,
        "large scales: {} (7)": Condition(MEETS, "The tail of a gamma or an inverse gamma is below a power of sigma."),
        "mass at every scale: {} (8)": spread,
        "small scales, for normality: {}, Theorem 3": strict,
        "largest scale, for normality: {} (10)": limit,
    }
