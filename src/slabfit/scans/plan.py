"""What a scan has to do: its jobs, and how one of them is fitted."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from slabfit.api import Fit
from slabfit.base import limits
from slabfit.base.exceptions import InputError
from slabfit.data.read.genotypes.variants import Region
from slabfit.models.options import Options
from slabfit.priors import is_number


@dataclass(frozen=True, eq=False)
class Job:
    """One fit.

    Attributes:
        stretch: The part of the genotypes that is read for it, together with its neighbours.
        data: All that it does not share with the others: its trait's values, or its statistics.
        fault: Why it cannot be fitted, if that is known beforehand.
        site: Its trait's position, if it has one and the candidates do.
        weights: Its candidates' prior weights by name, if they were learned from annotations.
    """

    name: str
    trait: str | None
    region: Region | None
    stretch: Region | None = None
    data: Any = None
    fault: str | None = None
    site: Region | None = None
    weights: pd.Series | None = None


def job_seed(seed: int, name: str) -> int:
    """From the scan's seed and the job's name alone, so that it is the same among any other jobs."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode(errors="surrogatepass")).digest()[:4])


class Fitter:
    """What the jobs share. It is sent to the workers."""

    def fit(self, job: Job, options: Options) -> Fit:
        """One job, with its own seed."""
        raise NotImplementedError

    def prepared(self, jobs: Sequence[Job], options: Options) -> "Fitter":
        """With the work done that each worker would otherwise do for these jobs."""
        return self


@dataclass(frozen=True)
class ScanPlan:
    """The jobs of a call.

    Attributes:
        title: What is fitted, in a line.
        files: All that the jobs' numbers come from.
        inputs: For a job's `Fit.inputs`, in place of those that were read once for all. `ABSENT` leaves one out.
    """

    title: str
    jobs: list[Job]
    fitter: Fitter
    files: tuple[Path, ...]
    inputs: dict[str, Any] = field(default_factory=dict)

    ABSENT = Ellipsis


def fit_job(fitter: Fitter, options: Options, job: Job) -> Fit:
    """`options` are the scan's, with its seed."""
    if job.fault is not None:
        raise InputError(job.fault)
    assert options.seed is not None
    prior = options.prior if job.weights is None else replace(options.prior, weights=job.weights)
    return fitter.fit(job, replace(options, prior=prior, seed=job_seed(options.seed, job.name), progress=False))


def base_pairs(window: Any) -> int:
    """The argument `window`, checked."""
    if not (is_number(window) and 0 <= window < 2**31 and window == int(window)):
        raise InputError(f"window must be a whole number of base pairs, such as 1_000_000, not {window!r}.")
    return int(window)


def widened(site: Region, window: int) -> Region:
    """All within `window` of a site."""
    start, end = site.ends
    return Region(site.chromosome, max(start - window, 1), end + window)


def require_jobs(count: int) -> None:
    """Refuse more than the limit."""
    if count > limits.JOBS:
        raise InputError(f"{count:,} jobs are more than the limit of {limits.JOBS:,}. Scan them in parts.")
