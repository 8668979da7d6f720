"""The conditions on the size prior and the slab's rate."""

import math

import numpy as np

from slabfit.api import Fit
from slabfit.base.arrays import Floats
from slabfit.models.prior_weights import prior_weights
from slabfit.priors import Complexity, SpikeSlab
from slabfit.theory.conditions.model import subjects
from slabfit.theory.conditions.sizes import Sizes
from slabfit.theory.conditions.verdicts import (
    FAILS,
    JG,
    LCL,
    MEETS,
    SLACK,
    UNDECIDED,
    Condition,
    Verdicts,
    open_constant,
)


def check_candidates(fit: Fit) -> Verdicts:
    """Jeong and Ghosal's (2) to (4), (C3) and (C12), and their like in Lee, Chae and Lin."""
    prior = fit.options.prior
    sizes = Sizes.of(fit)
    together = prior.shared and len(fit.samples.responses) > 1
    return _support(prior_weights(fit.samples, prior)[0], together) | _size(prior, sizes) | _rate(fit, sizes.p)


def _support(weights: Floats, together: bool) -> Verdicts:
    verdict = Condition(MEETS, "Sets of one size are equally likely.")
    if together:
        verdict = Condition(FAILS, "shared=True selects several coefficients at once.")
    elif np.ptp(weights[weights > 0]) > 0:
        verdict = Condition(FAILS, "weights favours some sets.")
    return {f"support: {JG} (2)": verdict}


def _size(prior: SpikeSlab, sizes: Sizes) -> Verdicts:
    """A4 is the power of p by which each further candidate must lower the prior."""
    p = sizes.p
    log_ratio = float(prior.size.log_ratio(np.arange(p, dtype=float), p).max())
    power = -log_ratio / math.log(p)
    if isinstance(prior.size, Complexity):
        power = prior.size.a
        decay = Condition(MEETS, f"Each further candidate costs the factor p^-A4, with A4 = {power:g}.", power)
        strict = _no_supersets(power, sizes)
    elif log_ratio >= math.log(0.5):
        reason = f"P(s + 1) / P(s) reaches {math.exp(log_ratio):.3g}; it must fall as a power of p."
        decay = strict = Condition(FAILS, reason, power)
    else:
        reason = f"P(s + 1) / P(s) is at most p^{-power:.3g} here; it depends on how the prior changes with p."
        decay = strict = Condition(UNDECIDED, reason, power)
    unknown = Condition(UNDECIDED, "A4 must exceed a constant that depends on the true error density.", power)
    return {
        f"size: {JG} (3), {LCL} (2)": decay,
        f"size, for no supersets: {JG} (C12)": strict,
        f"size, for no supersets: {LCL}, Theorem 4": decay if decay.verdict == FAILS else unknown,
    }


def _no_supersets(power: float, sizes: Sizes) -> Condition:
    """(C12) is A4 > 1, and s* at most a multiple of p^a for some a < A4 - 1."""
    if power <= 1:
        return Condition(FAILS, f"It needs A4 > 1, and A4 = {power:g}.", power)
    least = math.log(sizes.s_star) / sizes.log_p
    reason = (
        f"A4 = {power:g}, and s* = {sizes.s_star:.3g} = p^{least:.3g} must grow more slowly than p^{power - 1:.3g}."
    )
    return Condition(MEETS if least < power - 1 else UNDECIDED, reason, power)


def _rate(fit: Fit, p: int) -> Verdicts:
    """(4) is |X| / (L1 p^L2) <= rate <= L3 |X| / sqrt(n), where |X| is the largest norm of a column."""
    design = fit.samples
    posterior = fit.posterior
    rows = len(fit.samples.rows)
    names = (
        *(f"rate, {side} limit: {JG} (4)" for side in ("lower", "upper")),
        f"rate: {LCL} (3)",
        f"rate and true effects: {JG} (C3)",
    )
    if (rate := posterior.rate) is None:
        return dict.fromkeys(names, Condition(FAILS, "The papers fix the rate, and this prior learns it."))
    live = posterior.candidate_scale > 0
    scale = posterior.candidate_scale
    spread = np.hypot(design.sd, design.mean * (not design.intercept))
    norm = math.sqrt(rows) * float(np.max(spread[live] / scale[live]))
    exponent = math.log(norm / rate) / math.log(p)
    multiple = rate * math.sqrt(subjects(fit)) / norm
    low = math.sqrt(rows) / p
    high = math.sqrt(rows * math.log(p))
    effects = posterior.theta.mean(axis=0).reshape(-1, len(scale)) * scale / posterior.response_scale[:, None]
    largest = float(np.abs(effects).max()) * rate / math.log(p)
    verdicts = (
        open_constant(exponent, f"The rate is |X| / p^L2, with L2 = {exponent:.3g}. L2 must stay bounded."),
        open_constant(multiple, f"The rate is L3 |X| / sqrt(n), with L3 = {multiple:.3g}. L3 must stay bounded."),
        Condition(
            MEETS if low / SLACK <= rate <= high * SLACK else FAILS,
            f"The rate is {rate:.3g}; sqrt(n) / p to sqrt(n log p) is {low:.3g} to {high:.3g}.",
            rate,
        ),
        Condition(
            UNDECIDED,
            f"The largest estimate is {largest:.3g} times log(p) / rate. For the true effects that must stay bounded.",
            largest,
        ),
    )
    return dict(zip(names, verdicts, strict=True))
