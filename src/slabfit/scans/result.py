"""What `scan` and `scan_summary` return."""

import os
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from slabfit.api import Fit
from slabfit.base.exceptions import InputError
from slabfit.base.memory import require_memory
from slabfit.base.wording import counted, suggestion
from slabfit.models.options import Options
from slabfit.results.signals import Signals
from slabfit.scans.calls import located
from slabfit.scans.loci import plan_loci
from slabfit.scans.plan import ScanPlan, fit_job
from slabfit.scans.relatives import for_sending
from slabfit.scans.traits import plan_traits

if TYPE_CHECKING:
    from slabfit.scans.tables import Tables

PLANNERS: dict[str, Any] = {"scan": plan_traits, "scan_summary": plan_loci}
ROW_BYTES = 300
"""While `pip` is put together."""


class Scan:
    """The results of many fits. They stay on the disk until they are asked for."""

    def __init__(self, tables: "Tables", planned: tuple[ScanPlan, Options] | None = None) -> None:
        self._folder = tables.folder
        self._tables = tables
        self._planned = planned

    def __repr__(self) -> str:
        jobs = self.jobs
        failed = int(jobs["error"].notna().sum())
        return (
            f"<Scan of {counted(len(jobs), 'job')}: {counted(len(self.credible_sets), 'credible set')}, "
            f"{failed:,} without a fit, {int((~jobs['converged']).sum()) - failed:,} not converged>"
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def seed(self) -> int:
        """The scan's seed, whether given or drawn. Each job's own follows from it and the job's name."""
        return self._folder.seed

    @property
    def converged(self) -> bool:
        """Whether every job gave a fit that converged."""
        return bool(self.jobs["converged"].all())

    @cached_property
    def jobs(self) -> pd.DataFrame:
        """By job: `trait`, `region`, `rows`, `candidates`, `signals`, `converged`, `seconds`, `seed` and `error`.

        `signals` counts its credible sets. `p` is for any effect among its candidates, and `q` is its false-discovery
        rate over the scan. `model`, `failed_checks`, `remedy`, `unsettled` and `notes` say what its fit's summary
        would.
        """
        return self._tables.frame("jobs").set_index("job")

    @cached_property
    def pip(self) -> pd.DataFrame:
        """A row for each candidate of each job: `job`, `candidate`, `pip`, `mean`, `sd`, `mean_in` and `sd_in`.

        `credible_set` numbers the job's sets from 1. `beta`, `se` and `p` are those of `Fit.statistics`. Variants also
        have the columns of `Fit.variants`, and summary statistics `z`, `outlier` and `score_weight`. Annotations add
        `prior_weight`.
        """
        rows = int(self.jobs["candidates"].sum())
        require_memory(ROW_BYTES * rows, f"all {rows:,} rows of pip (pip.parquet in out can be read in parts)")
        return self._tables.frame("pip")

    @cached_property
    def credible_sets(self) -> pd.DataFrame:
        """The frames of `Fit.credible_sets`, with `job`, each set's number and `size`, and its likeliest member.

        That is the `lead`, which has the probability `lead_pip` and, given inclusion, the effect `mean_in` ± `sd_in`.
        """
        return self._tables.frame("credible_sets")

    @cached_property
    def enrichment(self) -> pd.DataFrame:
        """By annotation: the ratio of prior odds, as its geometric `mean`, `lower` and `upper` (95%).

        It is for yes against no, for one standard deviation of a number, or for a distance against the window's edge.
        """
        return self._tables.frame("enrichment").set_index("annotation")

    @property
    def notes(self) -> tuple[str, ...]:
        """What `enrichment` was learned from, and what was left out of it, a sentence each."""
        return tuple(self._folder.enrichment.get("notes", ()))

    def fit(
        self, job: str, data: Any = None, candidates: Any = None, covariates: Any = None, errors: Any = None
    ) -> Fit:
        """A job's whole `Fit`. It is fitted again with its seed, so it has the numbers of the tables.

        Args:
            job: Its name.
            data: For a loaded scan, what it was given in memory, like `candidates`, `covariates` and the `errors`
                with a matrix for `Kinship`. Its folder has no copy of those, unless it had `keep_data=True`.

        Raises:
            InputError: There is no such job, it cannot be fitted, or its data have changed or are lacking.
        """
        number = self._number(job)
        kind = self._folder.manifest["settings"]["kind"]
        given = {"data" if kind == "scan" else "stats": data, "candidates": candidates, "covariates": covariates}
        given = {name: located(value) for name, value in given.items() if value is not None}
        if errors is not None:
            given["errors"] = for_sending(Options(errors=errors)).errors
        if self._planned is None:
            call = self._folder.call(given)
            self._planned = PLANNERS[kind](**call), call["options"]
        else:
            self._folder.require_same(given)
        plan, options = self._planned
        self._folder.require_unchanged(plan)
        weighted = replace(plan.jobs[number], weights=self._weights(job))
        fit = fit_job(plan.fitter, replace(options, seed=self.seed, threads=None), weighted)
        fit.design.files = (*fit.design.files, *plan.files)
        fit.inputs = {name: value for name, value in (fit.inputs | plan.inputs).items() if value is not ScanPlan.ABSENT}
        if "sets" in self._tables.verdicts[number] and not np.array_equal(self.candidates(job)["pip"], fit.pip):
            cause = "max_time ended one of the two, the data in memory have changed, or the processor is another kind"
            warnings.warn(f"This fit's numbers are not exactly the scan's: {cause}.", stacklevel=2)
        return fit

    @property
    def files(self) -> tuple[Path, ...]:
        """What it read, and what its folder holds. No output may replace one."""
        read = self._planned[0].files if self._planned else map(Path, self._folder.manifest["files"])
        return (*read, *self._folder.own_files())

    def signals(self, job: str) -> pd.DataFrame:
        """A job's `Fit.signals`, as the scan kept them."""
        return self.found_signals(job).frame(self.candidates(job)["candidate"].tolist())

    def found_signals(self, job: str) -> Signals:
        """Those, with their directions."""
        number = self._number(job)
        if "sets" not in self._tables.verdicts[number]:
            raise InputError(f"The job {job!r} gave no fit. {self.jobs.loc[job, 'error']}")
        if (found := self._folder.signals(number)) is None:
            raise InputError(
                f"The job {job!r} kept no signals. If an earlier slabfit made the scan, run it again into another "
                f"folder. Otherwise fit({job!r}).signals gives them, or the reason."
            )
        return found

    def summary(self) -> Any:
        """A page of text, or of HTML in a notebook: the jobs by their signals, the strongest, and what went wrong."""
        from slabfit.present.scans import summarise

        return summarise(self._overview())

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page, with locus plots of the strongest findings."""
        from slabfit.present.scans import write_report

        write_report(self._overview(), path, self.files)

    def _weights(self, job: str) -> pd.Series | None:
        """Those that a job learned from annotations."""
        from slabfit.scans.outcome import PRIOR_WEIGHT

        if not self._folder.is_annotated:
            return None
        if "sets" not in self._tables.verdicts[self._number(job)]:
            raise InputError(f"The job {job!r} has no weights from the annotations. {self.jobs.loc[job, 'error']}")
        weights = self.candidates(job).set_index("candidate")[PRIOR_WEIGHT]
        return None if (weights == 1).all() else weights

    def _number(self, job: str) -> int:
        names = self.jobs.index
        if job not in names:
            hint = suggestion(str(job), names.tolist()) or "The index of jobs has their names."
            raise InputError(f"The scan has no job {job!r}. {hint}")
        return int(names.get_indexer([job])[0])

    def candidates(self, job: str) -> pd.DataFrame:
        """One job's rows of `pip`."""
        return self._folder.candidates(self._number(job)).to_pandas()

    def _overview(self) -> Any:
        from slabfit.present.scans import Overview

        title = self._folder.manifest["title"]
        return Overview(title, self.seed, self.jobs, self.credible_sets, self.candidates, self.enrichment, self.notes)
