"""The last release, from the repository's history, as a peer that runs the benchmarks' own functions.

This module imports nothing of slabfit, so that a new process can still choose which one it gets.
"""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor

COMMIT = "a13c977"
ROOT = Path(__file__).parents[1]
HOME = Path(os.environ.get("SLABFIT_PEERS", ROOT / "benchmarks" / ".peers"))


def _prefer(source: str) -> None:
    sys.path.insert(0, source)
    import slabfit

    assert Path(slabfit.__file__).is_relative_to(source)


def processes(count: int, threads: int) -> ProcessPoolExecutor:
    """Processes in which `slabfit` is that release."""
    folder = HOME / COMMIT
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    return ProcessPoolExecutor(count, initializer=_prefer, initargs=(str(folder / "src"),), env=limits)
