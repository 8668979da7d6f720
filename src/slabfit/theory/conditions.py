"""A fit's prior against the papers' conditions."""

import math

import numpy as np
import pandas as pd

from slabfit.api import Fit
from slabfit.arrays import Floats
from slabfit.model.prior_weights import prior_weights
from slabfit.priors import Complexity, SpikeSlab
from slabfit.theory.regression import require_candidates

MEETS, FAILS, UNDECIDED = "meets", "fails", "cannot be decided"
JG, LCL = "Jeong and Ghosal", "Lee, Chae and Lin"
SLACK = 1 + 1e-9

Verdicts = dict[str, tuple[str, str]]


def check_prior(fit: Fit) -> pd.DataFrame:
    """Which of the papers' conditions on the size prior and the slab's rate a fit's prior meets.

    They are Jeong and Ghosal's (2), (3), (4), (C3) and (C12), and Lee, Chae and Lin's (2), (3) and the one in
    their Theorem 4. Most describe how a prior changes as p grows, up to constants that the papers leave open,
    so one fit cannot always settle them. They are sufficient conditions: a prior that fails them may still do
    well.

    Args:
        fit: A fit with candidates.

    Returns:
        A row for each condition: its `verdict` (`"meets"`, `"fails"` or `"cannot be decided"`) and the
        `reason`.

    Raises:
        InputError: The fit has no candidates.
    """
    require_candidates(fit, "check_prior")
    prior, live = fit.options.prior, fit.posterior.candidate_scale > 0
    p = int(live.sum()) * (1 if prior.shared else len(fit.design.responses))
    verdicts = _support(prior_weights(fit.design, prior)[0]) | _size(prior, max(p, 2)) | _rate(fit, max(p, 2))
    return pd.DataFrame(list(verdicts.values()), pd.Index(list(verdicts), name="condition"), ["verdict", "reason"])


def _support(weights: Floats) -> Verdicts:
    even = np.ptp(weights[weights > 0]) == 0
    verdict = (MEETS, "Sets of one size are equally likely.") if even else (FAILS, "weights favours some sets.")
    return {f"support: {JG} (2)": verdict}


def _size(prior: SpikeSlab, p: int) -> Verdicts:
    """A4 is the power of p by which each further candidate must lower the prior."""
    log_ratio = float(prior.size.log_ratio(np.arange(p, dtype=float), p).max())
    power = -log_ratio / math.log(p)
    if isinstance(prior.size, Complexity):
        power = prior.size.a
        decay = MEETS, f"Each further candidate costs the factor p^-A4, with A4 = {power:g}."
        strict = (MEETS if power > 1 else FAILS), f"It needs A4 > 1, and A4 = {power:g}."
    elif log_ratio >= math.log(0.5):
        reason = f"P(s + 1) / P(s) reaches {math.exp(log_ratio):.3g}; it must fall as a power of p."
        decay = strict = FAILS, reason
    else:
        reason = f"P(s + 1) / P(s) is at most p^{-power:.3g} here; it depends on how the prior changes with p."
        decay = strict = UNDECIDED, reason
    if strict[0] == MEETS:
        strict = MEETS, f"{strict[1]} The true size must also grow more slowly than p^{power - 1:.3g}."
    unknown = UNDECIDED, "A4 must exceed a constant that depends on the true error density."
    return {
        f"size: {JG} (3), {LCL} (2)": decay,
        f"size, for no supersets: {JG} (C12)": strict,
        f"size, for no supersets: {LCL}, Theorem 4": decay if decay[0] == FAILS else unknown,
    }


def _rate(fit: Fit, p: int) -> Verdicts:
    design, posterior, n = fit.design, fit.posterior, len(fit.design.rows)
    names = f"rate: {JG} (4)", f"rate: {LCL} (3)", f"rate and true effects: {JG} (C3)"
    if (rate := posterior.rate) is None:
        return dict.fromkeys(names, (FAILS, "The papers fix the rate, and this prior learns it."))
    live, scale = posterior.candidate_scale > 0, posterior.candidate_scale
    spread = np.hypot(design.sd, design.mean * (not design.intercept))
    needed = rate / float(np.max(spread[live] / scale[live]))
    low, high = math.sqrt(n) / p, math.sqrt(n * math.log(p))
    effects = posterior.theta.mean(axis=0).reshape(-1, len(scale)) * scale / posterior.response_scale[:, None]
    verdicts = (
        (
            MEETS if needed <= SLACK else UNDECIDED,
            f"The rate is {needed:.3g} times |X| / sqrt(n). The limit is an open constant times that.",
        ),
        (
            MEETS if low / SLACK <= rate <= high * SLACK else FAILS,
            f"The rate is {rate:.3g}; sqrt(n) / p to sqrt(n log p) is {low:.3g} to {high:.3g}.",
        ),
        (
            UNDECIDED,
            f"True effects must be below an open constant times log(p) / rate = {math.log(p) / rate:.3g}. "
            f"On the slab's scale, the largest estimate is {np.abs(effects).max():.3g}.",
        ),
    )
    return dict(zip(names, verdicts, strict=True))
