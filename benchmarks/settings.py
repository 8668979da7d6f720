"""What the command line tells a benchmark."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from benchmarks.workloads import WORKLOADS, Workload

CORES = 2


class Unavailable(Exception):
    """A benchmark needs a data set or a program that is not here."""


@dataclass(frozen=True)
class Settings:
    """The folder of real data, and how much work to do."""

    data: Path
    quick: bool
    max_time: float
    share: float

    def repeats(self, full: int) -> int:
        """How many of a study's `full` data sets to run."""
        return 2 if self.quick else max(2, math.ceil(self.share * full))

    def shape(self, n: int, p: int) -> tuple[int, int]:
        """The rows and candidates to simulate."""
        return (min(n, 200), min(p, 200)) if self.quick else (n, p)

    def workload(self, name: str) -> Workload:
        """One of the standard workloads."""
        full = WORKLOADS[name]
        return replace(full, n=200, p=200, effects=(0.5, 1.5)) if self.quick else full

    def table(self, name: str) -> pd.DataFrame:
        """A real data set, by its file's name."""
        path = self.data / name
        if not path.exists():
            raise Unavailable(f"{path} is absent: name the folder of the real data sets with --data.")
        return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
