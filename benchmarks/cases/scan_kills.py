"""A scan that is killed again and again.

A GEUVADIS scan on two workers gets SIGKILL ten times: each time at a random moment of the second after a random number
of further jobs has finished. In the last run one of its workers gets SIGKILL. Its tables are then compared with those
of an uninterrupted scan, cell by cell, apart from `seconds`.
"""

import subprocess
import time
from pathlib import Path

import numpy as np
import psutil

import slabfit as sf
from benchmarks.geuvadis import GENES, geuvadis
from benchmarks.rows import Row, figure
from benchmarks.settings import CORES, Settings

KILLS = 10


def _wait(process: subprocess.Popen[bytes], folder: Path, more: int) -> None:
    """Until so many further jobs have finished."""
    goal = len(list(folder.glob("jobs/0*"))) + more
    while process.poll() is None and len(list(folder.glob("jobs/0*"))) < goal:
        time.sleep(0.02)


def run(settings: Settings) -> list[Row]:
    rng, killed = np.random.default_rng(2), {"scan": 0, "worker": 0}
    with geuvadis(settings) as study:
        genes, folder = study.expression(settings.repeats(GENES)), study.scratch / "killed"
        whole = study.run("whole", genes, "--workers", CORES).scan
        for _ in range(1 if settings.quick else KILLS):
            with study.start("killed", genes, "--workers", CORES) as process:
                _wait(process, folder, int(rng.integers(1, max(len(genes) // (2 * KILLS), 2))))
                time.sleep(rng.random())
                killed["scan"] += process.poll() is None
                process.kill()
        with study.start("killed", genes, "--workers", CORES) as process:
            _wait(process, folder, 1)
            children = psutil.Process(process.pid).children() if process.poll() is None else []
            for worker in [own for own in children if "LokyProcess" in " ".join(own.cmdline())][:1]:
                worker.kill()
                killed["worker"] += 1
        files = [f"{name}.{ending}" for name in ("pip", "credible_sets") for ending in ("parquet", "tsv")]
        differing = sum((folder / name).read_bytes() != (study.scratch / "whole" / name).read_bytes() for name in files)
        differing += not sf.load(folder).jobs.drop(columns="seconds").equals(whole.jobs.drop(columns="seconds"))
    return [
        figure("Genes", len(genes)),
        figure("Kills that met a running scan", killed["scan"], low=KILLS),
        figure("Workers killed", killed["worker"], low=1),
        figure("Tables that differ", differing, high=0),
    ]
