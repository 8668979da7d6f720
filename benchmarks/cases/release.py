"""Beside the last release.

Converged default fits beside commit a13c977, which makes no choice of errors, no search for pairs and no checks. Each
time is the median over seeds, in a process of its own. The demo is the whole command, with no compiled code at hand.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import slabfit as sf
from benchmarks import datasets, release
from benchmarks.fitting import Problem, Timing, timed
from benchmarks.rows import Row, at_most
from benchmarks.settings import CORES, Settings
from benchmarks.workloads import regression

DEMO = "slabfit demo"
WORK = {"W2": (5, 1), "W3": (5, 1), "W4": (1, 1), "riboflavin": (7, 0.33), "nci60_krt18": (3, 0.33), DEMO: (1, 0.5)}
"""The seeds, and the target."""


def _demo() -> Timing:
    with tempfile.TemporaryDirectory() as empty:
        variables = os.environ | {"NUMBA_CACHE_DIR": empty, "PYTHONPATH": str(Path(sf.__file__).parents[1])}
        start, command = time.perf_counter(), "from slabfit.cli import main; main(['demo'])"
        subprocess.run([sys.executable, "-c", command], env=variables, check=True, capture_output=True)
        return Timing(time.perf_counter() - start, converged=True)


def _time(name: str, settings: Settings) -> Timing:
    if name == DEMO:
        return _demo()
    data = datasets.regression(name, settings) if name in datasets.FILES else regression(settings.workload(name))
    return timed(Problem.plain(*data), settings, seeds=WORK[name][0])


def _compare(name: str, settings: Settings) -> Row:
    with release.processes(1, CORES) as pool:
        before = pool.submit(_time, name, settings).result()
    now = _time(name, settings)
    ratio, converged = now.seconds / before.seconds, now.converged and before.converged
    row = {"Work": name, "Seeds": WORK[name][0], "Now (s)": now.seconds, "a13c977 (s)": before.seconds}
    return row | {"Converged": converged, "Ratio": ratio} | at_most(ratio, WORK[name][1], converged)


def run(settings: Settings) -> list[Row]:
    return [_compare(name, settings) for name in WORK]
