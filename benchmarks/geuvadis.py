"""`slabfit scan` on the GEUVADIS expression study, as a command in a process of its own."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import slabfit as sf
from benchmarks.settings import Settings, Unavailable
from slabfit.scans.layout import FIRST_PASS, JOBS

GENES, WINDOW = 265, 1_000_000


@dataclass(frozen=True)
class Run:
    """A finished command. `cpu` and `memory` are of all its processes.

    On one worker, `second_pass` is the part of `cpu` from the end of a first pass to the end of the last job.
    """

    scan: "sf.Scan"
    wall: float
    cpu: float
    memory: float
    second_pass: float


@dataclass(frozen=True)
class Study:
    """The study's folder, and one for what is written."""

    folder: Path
    scratch: Path
    max_time: float

    def expression(self, count: int) -> pd.DataFrame:
        """So many evenly spaced genes."""
        table = pd.read_csv(self.folder / "expression.bed.gz", sep="\t")
        return table.iloc[np.arange(count) * len(table) // count]

    def start(self, name: str, genes: pd.DataFrame, *flags: object) -> subprocess.Popen[bytes]:
        """Scan them into the folder `name`, or resume there."""
        genes.to_csv(data := self.scratch / f"{name}.bed", sep="\t", index=False)
        files = ["--candidates", self.folder / "chr22.bed", "--covariates", self.folder / "covariates.txt.gz"]
        own = ["--window", WINDOW, "--seed", 1, "--max-time", self.max_time, "--out", self.scratch / name, *flags]
        command = [sys.executable, "-c", "from slabfit.cli import main; main()", "scan", data, "rank_normal(trait) ~ ."]
        return subprocess.Popen([*map(str, command + files + own), "--no-progress"], stdout=subprocess.DEVNULL)

    def run(self, name: str, genes: pd.DataFrame, *flags: object) -> Run:
        """Scan them to the end."""
        before, began, memory = _child_seconds(), time.perf_counter(), 0
        ends = {}
        with self.start(name, genes, *flags) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    own = psutil.Process(process.pid)
                    memory = max(memory, sum(part.memory_info().rss for part in (own, *own.children())))
                    for part in (FIRST_PASS, JOBS):
                        if len(list((self.scratch / name / part).glob("0*"))) == len(genes):
                            ends.setdefault(part, sum(own.cpu_times()[:2]))
                time.sleep(0.3)
        if process.returncode not in (0, 3):
            raise RuntimeError(f"The scan ended with status {process.returncode}.")
        wall, cpu = time.perf_counter() - began, _child_seconds() - before
        second_pass = ends.get(JOBS, cpu) - ends.get(FIRST_PASS, cpu)
        return Run(sf.load(self.scratch / name), wall, cpu, memory / 1e9, second_pass)


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def geuvadis(settings: Settings) -> Iterator[Study]:
    """The study, with the sampler compiled for normal and Student t errors."""
    if not (folder := settings.data / "genotypes/geuvadis").is_dir():
        raise Unavailable(f"{folder} is absent: name the folder of the real data sets with --data.")
    with tempfile.TemporaryDirectory() as scratch:
        study = Study(folder, Path(scratch), settings.max_time)
        for errors in ("normal", "student-t"):
            study.run(errors, study.expression(1), "--errors", errors, "--workers", 1)
        yield study
