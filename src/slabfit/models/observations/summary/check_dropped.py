"""Whether a variant that was left out of a fit to summary statistics could have been the causal one."""

import numpy as np
import pandas as pd

from slabfit.base.wording import counted, listing
from slabfit.data.design.locus import Locus
from slabfit.models.checks.verdict import Verdict

SIGNIFICANT = 4.5
"""A smaller |z| seldom makes a credible set."""
NEARLY, BEHIND, RANK = 0.9, 14, 3
"""A variant is among the strongest with this share of the largest |z|; with a z^2 no further behind, which is a Bayes
factor of a thousandth; or with no lower rank among the fitted ones."""
REMEDY = "ld= that has those variants, and stats= with one usable row for each"


def check_dropped(locus: Locus) -> Verdict | None:
    """None if nothing was left out, or if the fit was saved without saying what was."""
    dropped = locus.dropped
    if dropped is None or dropped.empty:
        return None
    fitted = np.sort(locus.statistics["z"].abs().to_numpy())[::-1]
    top = fitted[0]
    least = min(NEARLY * top, np.sqrt(max(top**2 - BEHIND, 0)), fitted[:RANK][-1])
    strong = dropped[dropped["z"].abs() >= max(least, SIGNIFICANT)]
    if strong.empty:
        return Verdict(True, f"No strong signal is among the {counted(len(dropped), 'variant')} left out.")
    finding = (
        f"Left out, but among the strongest signals: {listing(_described(strong))}. The largest |z| that was fitted is "
        f"{top:.1f}, so the sets may lack the causal variant."
    )
    return Verdict(False, finding, REMEDY)


def _described(dropped: pd.DataFrame) -> list[str]:
    return [
        f"{name} ({reason})" if np.isinf(z) else f"{name} (z = {z:.1f}, {reason})"
        for name, z, reason in dropped.itertuples()
    ]
