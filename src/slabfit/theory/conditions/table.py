"""All the conditions that bear on one fit."""

import pandas as pd

from slabfit.api import Fit
from slabfit.models.errors.mixture import SymmetricMixture
from slabfit.theory.conditions.candidates import check_candidates
from slabfit.theory.conditions.design import check_design
from slabfit.theory.conditions.mixture import check_mixture
from slabfit.theory.conditions.model import check_model
from slabfit.theory.conditions.nuisance import check_nuisance
from slabfit.theory.regression import require_candidates


def check_prior(fit: Fit) -> pd.DataFrame:
    """Which conditions of the papers' theorems a fit meets: on its priors, its model and its design.

    The rows come in this order:

    - The candidates' prior: Jeong and Ghosal's (2) to (4), (C3) and (C12); Lee, Chae and Lin's (2), (3) and the one in
      their Theorem 4.
    - `model`: whether any theorem is about this combination of terms and errors.
    - The nuisance's priors: those of Jeong and Ghosal's section 5, or Lee, Chae and Lin's (4) to (10).
    - The design: the number of subjects, compatibility, and what the model's own theorem adds.

    Most describe what happens as n and p grow, up to constants that the papers leave open, so one fit cannot always
    settle them. Such a bound is met if a constant of 1 will do. Conditions on the truth, such as its smoothness, are
    not checked. All are sufficient conditions: a fit that fails them may still do well.

    Args:
        fit: A fit with candidates.

    Returns:
        A row for each condition: its `verdict` (`"meets"`, `"fails"` or `"cannot be decided"`), the `reason`, and the
        `value` of the constant, exponent or diagnostic that it turns on, if it has one.

    Raises:
        InputError: The fit has no candidates, or is of a kind that neither paper treats.
    """
    require_candidates(fit, "check_prior")
    verdicts = check_candidates(fit) | check_model(fit)
    errors = fit.errors[-1]
    if isinstance(errors, SymmetricMixture):
        verdicts |= check_mixture(errors.prior, len(fit.samples.rows))
    elif errors.role != "density":
        verdicts |= check_nuisance(fit)
    verdicts |= check_design(fit)
    return pd.DataFrame(list(verdicts.values()), pd.Index(list(verdicts), name="condition"))
