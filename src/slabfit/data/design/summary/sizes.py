"""Each variant's sample size: from a column, from the argument `n`, or from its standard error and frequency."""

from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.spectrum import Spectrum
from slabfit.data.design.summary.linkage import DECISIVE, log_likelihood, strongest
from slabfit.data.read.summary.rounding import Rounding
from slabfit.priors import is_number

LEAST_SIZE = 4
FEW, MOST_STUDIES = 30, 100
"""A smaller size is more likely a count of studies than of samples; and one may be."""
UNEVEN = 0.1
"""Sizes that differ by more than this share are worth a note."""
LEAST_VARIANTS, LEAST_BY_PANEL = 10, 40
"""Fewer standard errors show nothing of the sizes: with the study's frequencies, and with only a panel's."""
EXCESS = 1.5
"""The errors of log odds imply the effective size to within this factor."""
MOST_SCATTER = 0.2
"""Of the logarithms of those sizes, at their median."""
NOISE = 0.03
"""The share by which the sizes that errors imply differ in one large study, at the least."""


def study_size(n: Any) -> float:
    """From the argument `n`."""
    counts = list(n) if isinstance(n, tuple | list | np.ndarray) and np.ndim(n) == 1 else [n]
    if len(counts) in (1, 2) and all(is_number(count) and count > 0 for count in counts):
        size = counts[0] if len(counts) == 1 else 4 / (1 / counts[0] + 1 / counts[1])
        if size >= LEAST_SIZE:
            return float(size)
    raise InputError(f"n must be the study's size, {LEAST_SIZE} or more, or (cases, controls), not {n!r:.80}.")


def require_size(part: pd.DataFrame) -> None:
    """Refuse rows of `statistics_parts` that need the argument `n`, whatever a panel may add."""
    if not part["ratio"].any():
        _typical_size(part["n"].to_numpy(), _information(part, _listed_variances(part)), is_ratio=False)


def listed_sizes(table: pd.DataFrame, given: float | None, notes: list[str]) -> Floats:
    """A size that is given replaces the median, and the listed ones keep their proportions."""
    listed = table["n"].to_numpy()
    typical = float(np.nanmedian(listed)) if np.isfinite(listed).any() else np.nan
    size = given
    if size is None:
        information = _information(table, _variances(table)[0])
        size = _typical_size(listed, information, is_ratio=bool(table["ratio"].mean() > 0.5))
        if size != typical:
            instead = (
                "" if np.isnan(typical) else f" The listed {typical:,.0f} is too few, like a count of cases or studies."
            )
            notes.append(f"The standard errors of the log odds give an effective size of {size:,.0f}.{instead}")
    if np.isnan(typical) or typical < min(FEW, size / FEW):
        return np.full(len(listed), size)
    return np.maximum(np.nan_to_num(listed, nan=typical) * size / typical, LEAST_SIZE)


def variant_sizes(table: pd.DataFrame, spectrum: Spectrum, samples: int | None, notes: list[str]) -> Floats:
    """The column `n`, or where that is constant, the sizes that the errors imply and the correlations bear out.

    `samples` is the size of a panel's genotypes.
    """
    sizes = table["n"].to_numpy()
    if np.ptp(sizes) > 0:
        if np.ptp(sizes) > UNEVEN * np.median(sizes):
            notes.append(
                f"Sample sizes range from {sizes.min():,.0f} to {sizes.max():,.0f}, and each variant's is used."
            )
        return sizes
    variances, is_own = _variances(table)
    shares = _implied_shares(table, variances, None if is_own else samples)
    if np.ptp(shares) <= UNEVEN or not _is_borne_out(table["z"].to_numpy(), shares, spectrum, is_own):
        return sizes
    sizes = np.maximum(sizes * shares, LEAST_SIZE)
    notes.append(
        f"The standard errors and frequencies give sample sizes from {sizes.min():,.0f} to {sizes.max():,.0f}, and "
        "each variant's is used."
    )
    return sizes


def _typical_size(listed: Floats, information: Floats, *, is_ratio: bool) -> float:
    """The median of the listed sizes, unless the standard errors show that those count something else."""
    typical = float(np.nanmedian(listed)) if np.isfinite(listed).any() else np.nan
    information = information[np.isfinite(information)]
    implied = float(np.median(information)) if len(information) >= LEAST_VARIANTS else np.nan
    # A panel of another ancestry scatters the sizes that its frequencies imply.
    is_precise = np.isfinite(implied) and np.median(np.abs(np.log(information / implied))) < MOST_SCATTER
    if is_ratio and is_precise and 4 * implied >= FEW and not 4 * implied <= EXCESS * typical:
        return 4 * implied
    if np.isnan(typical):
        raise InputError("The statistics have no sample size. Give n=, or n=(cases, controls) for a binary trait.")
    # The trait's unit is unknown, so only a gross difference tells.
    is_borne_out = implied < 100 * typical
    if (
        typical < LEAST_SIZE
        or (typical < FEW and not is_borne_out)
        or (typical < MOST_STUDIES and implied > 500 * typical)
    ):
        raise InputError(
            f"The statistics' sample size is {typical:g}, which is too small: the column may count studies, not "
            "samples. Give the study's size as n=, or n=(cases, controls) for a binary trait."
        )
    return typical


def _listed_frequencies(table: pd.DataFrame) -> Floats:
    return table["frequency"].fillna(table["maf"]).fillna(table.get("listed frequency", np.nan)).to_numpy()


def _listed_variances(table: pd.DataFrame) -> Floats:
    frequencies = _listed_frequencies(table)
    return 2 * frequencies * (1 - frequencies)


def _variances(table: pd.DataFrame) -> tuple[Floats, bool]:
    """Of the genotypes, and whether they are from the study's own frequencies rather than the panel."""
    listed = _listed_variances(table)
    if "panel spread" not in table or np.isfinite(listed).mean() > 0.5:
        return listed, True
    return table["panel spread"].to_numpy() ** 2, False


def _information(table: pd.DataFrame, variances: Floats) -> Floats:
    """Each variant's size over the trait's variance."""
    return 1 / (table["se"].to_numpy() ** 2 * variances)


def _implied_shares(table: pd.DataFrame, variances: Floats, panel: int | None) -> Floats:
    """Each variant's share of the full size. Those that chance and rounding could make typical are made so.

    `panel` is the number of samples behind the `variances`, if they are not the study's.
    """
    n = table["n"].to_numpy()
    z = table["z"].to_numpy()
    # A strong effect lowers its own standard error, by the variance that it explains.
    explained = np.log1p(z**2 / n)
    logs = np.log(_information(table, variances)) - explained
    known = np.isfinite(logs)
    if known.sum() < (LEAST_VARIANTS if panel is None else LEAST_BY_PANEL):
        return np.ones(len(n))
    if _deviation(np.log(table["se"].to_numpy()[known] ** 2)) < _deviation(logs[known]) / 2:
        return np.ones(len(n))  # The genotypes were standardised, so the frequencies say nothing.
    noise = NOISE + explained + 4 / np.sqrt(n) + 2 * (table["se doubt"] / table["se"]).to_numpy()
    if panel is None:
        frequencies = _listed_frequencies(table)
        noise += 2 * Rounding.of(frequencies).bounds(frequencies) / variances + 2 / np.sqrt(n * variances)
    else:
        noise += 2 * np.sqrt(np.abs(1 / variances - 1) / panel)
    logs = logs - np.quantile(logs[known], 0.5, method="higher")
    logs = np.where(np.abs(logs) > noise, logs, 0.0)
    return np.exp(np.minimum(logs - np.quantile(logs, 0.95, method="lower"), 0))


def _deviation(values: Floats) -> float:
    return float(np.abs(values - np.median(values)).mean())


def _is_borne_out(z: Floats, shares: Floats, spectrum: Spectrum, is_own: bool) -> bool:
    """Whether the z-scores follow the correlations better with those sizes. Imputed dosages, for one, mimic them."""
    some = strongest(z)
    z = z[some]
    r = spectrum.rows(spectrum.levels, some)[:, some]
    shares = shares[some]
    # Variants that lack the same cohorts share their further noise, so less of it is each one's own.
    noises = [part * (1 / shares - 1) for part in (0.1, 0.3, 1)]
    with_sizes = max(log_likelihood(z / np.sqrt(shares), r, noise) for noise in noises) - np.log(shares).sum() / 2
    if is_own:
        return with_sizes > log_likelihood(z, r)
    # Where a panel's frequency is wrong its correlations are too, which the further variance alone would mend.
    return with_sizes > DECISIVE + max(log_likelihood(z, r, noise) for noise in (0.0, *noises))
