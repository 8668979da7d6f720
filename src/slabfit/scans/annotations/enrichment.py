"""Between a scan's two passes: from the first one's signals to each job's prior weights."""

import hashlib
import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtri

from slabfit.base.arrays import Flags, Floats
from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.scans.annotations.distance import Distance, in_bases
from slabfit.scans.annotations.learning import WEAK_SD, JobSignals, draw_enrichments, learnable, without_job
from slabfit.scans.annotations.table import read_tables
from slabfit.scans.folder import Folder
from slabfit.scans.layout import DISTANCE
from slabfit.scans.plan import Job

LEAST_SIGNALS = 10
WIDEST = np.log(1e8)
"""Of the log of the ratio of two weights in one job."""
IN_MEMORY = 2**26
"""More bytes of signals go to the disk."""


class Annotations:
    """The argument `annotations`, read and checked.

    Attributes:
        names: Those of the tables' columns. The columns of any distance follow them.
    """

    def __init__(self, given: list[Any], jobs: list[Job], window: int | None) -> None:
        sources = [source for source in given if not isinstance(source, str)]
        self.distance = Distance(window) if len(sources) < len(given) else None
        if self.distance and not any(job.site for job in jobs):
            raise InputError(
                f'annotations="{DISTANCE}" needs each trait\'s position, from a phenotype BED file, and genotypes as '
                "the candidates. Otherwise give the distances as a table by variant."
            )
        self._tables = read_tables(sources)
        self.names = [name for table in self._tables for name in table.names]
        self.two_valued = np.concatenate([np.zeros(0, bool), *(table.two_valued for table in self._tables)])
        for name, count in Counter(self.labels).items():
            if count > 1:
                raise InputError(
                    f"Two tables of annotations have the column {name!r}, but differ in others. Rename one."
                )

    @property
    def labels(self) -> list[str]:
        """The rows of `Scan.enrichment`."""
        return [*self.names, *(self.distance.names if self.distance else ())]

    @property
    def contrasts(self) -> Floats:
        """(labels, K): from the coefficients of the columns to those rows."""
        own = np.eye(len(self.names))
        return block_diag(own, self.distance.contrasts) if self.distance else own

    def of(self, job: Job, candidates: pd.DataFrame) -> tuple[Floats, int]:
        """(p, K), and how many of the candidates some table lacks."""
        columns = []
        listed = np.ones(len(candidates), bool)
        for table in self._tables:
            values, found = table.of(candidates)
            columns.append(values)
            listed &= found
        if self.distance:
            columns.append(self.distance.of(candidates, job.site))
        return np.hstack(columns), int(np.count_nonzero(~listed))


class Enrichment:
    """What the converged jobs of a `first` pass say of the annotations.

    Attributes:
        record: For the manifest: the table's `rows`, the `notes`, and a `digest` of all that decides the weights.
    """

    def __init__(self, annotations: Annotations, jobs: list[Job], first: Folder) -> None:
        self._annotations = annotations
        self._jobs = jobs
        self._first = first
        self._counts: Counter[str] = Counter()
        count = len(annotations.names)
        self._kept = np.zeros(annotations.contrasts.shape[1], bool)
        self._draws = np.zeros((1, len(self._kept)))
        with tempfile.SpooledTemporaryFile(IN_MEMORY) as file, single_threaded_blas():
            signals = _Spool(file, self._gather())
            if self._counts["signals"] >= LEAST_SIGNALS:
                self._kept[:count] = learnable(signals, count)
                self._kept[count:] = True
            if self._kept.any():
                self._draws = draw_enrichments(signals, self._kept)
        # Rounded, so that a scan that resumes on another kind of processor keeps its second pass.
        digest = hashlib.sha256((self._draws.mean(axis=0).round(6) + 0.0).tobytes()).hexdigest()[:32]
        self.record = {"rows": self._rows(), "notes": self._notes(), "digest": digest}

    def applies_to(self, number: int) -> bool:
        """Whether a job is to be fitted again."""
        return bool(self._kept.any()) and self._first.succeeded(number) and self._first.signals(number) is not None

    def weights(self, number: int) -> pd.Series:
        """Those of a job's candidates, by name. Their mean is 1."""
        candidates = self._candidates(number)
        with single_threaded_blas():
            columns, _ = self._annotations.of(self._jobs[number], candidates)
            own = self._signals(number, candidates, columns)
            logs = columns @ (self._draws.mean(axis=0) if own is None else without_job(self._draws, own))
        weights = np.exp(np.maximum(logs - logs.max(), -WIDEST))
        return pd.Series(weights / weights.mean(), candidates["candidate"].to_numpy(object))

    def _candidates(self, number: int) -> pd.DataFrame:
        return self._first.candidates(number).to_pandas()

    def _signals(self, number: int, candidates: pd.DataFrame, columns: Floats) -> JobSignals | None:
        """Those of a converged job's credible sets, over the candidates that could enter."""
        verdict = self._first.verdict(number)
        if not (verdict and verdict["converged"] and verdict["sets"]):
            return None
        signals = self._first.signals(number)
        assert signals is not None
        live = candidates["p"].notna().to_numpy()
        return JobSignals.of(columns[live], signals.log_factors[live, :-1])

    def _gather(self) -> Iterator[JobSignals]:
        counts = self._counts
        for number in filter(self._first.succeeded, range(len(self._jobs))):
            if self._first.signals(number) is None:
                counts["jobs without signals"] += 1
                continue
            candidates = self._candidates(number)
            columns, unlisted = self._annotations.of(self._jobs[number], candidates)
            counts.update(candidates=len(candidates), unlisted=unlisted)
            if (own := self._signals(number, candidates, columns)) is not None:
                counts.update(jobs=1, signals=len(own.factors))
                yield own

    @property
    def _learned(self) -> Flags:
        """By row of the table."""
        return self._annotations.contrasts @ self._kept > 0

    def _rows(self) -> list[dict[str, Any]]:
        """One that nothing was learned of has the weak prior's limits."""
        logs = self._draws @ self._annotations.contrasts.T
        tails = np.array([0.025, 0.975])
        limits = np.where(self._learned, np.quantile(logs, tails, axis=0), WEAK_SD * ndtri(tails)[:, None])
        ratios = np.exp(np.vstack((logs.mean(axis=0), limits))).T.tolist()
        pairs = zip(self._annotations.labels, ratios, strict=True)
        return [{"annotation": name, "mean": mean, "lower": low, "upper": high} for name, (mean, low, high) in pairs]

    def _notes(self) -> list[str]:
        counts = self._counts
        annotations = self._annotations
        source = f"{counted(counts['signals'], 'signal')} in {counted(counts['jobs'], 'converged job')}"
        if counts["signals"] < LEAST_SIGNALS:
            notes = [
                f"Too few signals to learn from annotations: {source}, for {LEAST_SIGNALS} needed. Every weight is 1."
            ]
        else:
            notes = [f"Learned from {source}. Each job's weights were learned without it.", *self._about_columns()]
        if annotations.distance and self._kept.any():
            notes.append(f"A distance's ratio is against a variant {in_bases(annotations.distance.reach)} away.")
        if counts["unlisted"]:
            notes.append(
                f"{counts['unlisted']:,} of {counted(counts['candidates'], 'candidate')} lack annotations, and got "
                "the average ones. Rows are matched by ID, or else by chromosome and position."
            )
        if count := counts["jobs without signals"]:
            notes.append(f"Annotations play no part in {counted(count, 'job')}, whose fit has no signals.")
        return notes

    def _about_columns(self) -> Iterator[str]:
        names = np.array(self._annotations.names, object)
        kept = self._kept[: len(names)]
        if not kept.all():
            yield (
                "These annotations are constant within the jobs that have signals, or collinear with earlier ones, so "
                f"their ratio is 1: {listing(names[~kept].tolist())}."
            )
        if (numeric := kept & ~self._annotations.two_valued).any():
            yield f"The ratio is for one standard deviation more of {listing(names[numeric].tolist())}."


class _Spool:
    """Jobs' signals in a scratch file, to be gone through any number of times."""

    def __init__(self, file: IO[bytes], jobs: Iterator[JobSignals]) -> None:
        self._file = file
        self._count = 0
        for job in jobs:
            pickle.dump(job, file)
            self._count += 1

    def __iter__(self) -> Iterator[JobSignals]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
