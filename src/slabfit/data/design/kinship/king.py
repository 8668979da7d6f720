"""K from KING's robust coefficients."""

import numpy as np

from slabfit.base.arrays import Floats, Ints
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import counted
from slabfit.data.design.kinship.spectrum import Slack

KING_SLACK = Slack(np.inf, 0.2, "Compute KING's coefficients from more variants, all over the genome")
"""KING scales each pair by its own heterozygosity, so even a sound matrix has some large negative eigenvalues."""


def centred_king(coefficients: Floats, fitted: Ints, origin: str) -> Floats:
    """Twice the coefficients of all the samples, centred on the `fitted` ones as calls are.

    A coefficient is one half less a scaled squared distance between two samples' calls. Such distances become a
    covariance when the mean of each row and of each column is taken away.
    """
    require_memory(16 * coefficients.size, f"centring {origin}")
    with_fitted = coefficients[:, fitted].astype(np.float64)
    lacking = int(np.count_nonzero(~np.isfinite(with_fitted[fitted]))) // 2
    if lacking:
        raise InputError(
            f"Kinship: {origin} has no finite coefficient for {counted(lacking, 'pair')} of fitted samples. KING gives "
            "none for a sample without heterozygous calls, such as an inbred line. Use plink2 --make-rel, or give "
            "the genotypes."
        )
    with np.errstate(invalid="ignore"):  # A sample that is not fitted may lack some, and is then not placed.
        means = with_fitted.mean(axis=1)
        centred = coefficients - means[:, None]
        centred -= means - means[fitted].mean()
    centred *= 2
    return centred
