"""A scan on one worker, on two, and on a Dask cluster.

The same GEUVADIS scan, timed as a whole command. The cluster is a `LocalCluster` of two single-threaded processes on
the same two cores, which has started but has not yet imported slabfit. The tables must be the same each time.
"""

import logging

from benchmarks.geuvadis import GENES, geuvadis
from benchmarks.rows import Row, figure
from benchmarks.settings import CORES, Settings


def run(settings: Settings) -> list[Row]:
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with geuvadis(settings) as study:
        genes = study.expression(settings.repeats(GENES))
        one, two = (study.run(f"local{count}", genes, "--workers", count) for count in (1, CORES))
        with LocalCluster(n_workers=CORES, threads_per_worker=1, silence_logs=logging.ERROR, **local) as cluster:
            dask = study.run("dask", genes, "--scheduler", cluster.scheduler_address)
        return [
            figure("Genes", len(genes)),
            figure("One worker (s)", one.wall),
            figure("Its CPU seconds for each second, which is 1 on a quiet machine", one.cpu / one.wall),
            figure("Two workers (s)", two.wall),
            figure("Dask (s)", dask.wall),
            figure("Speed-up on two workers", one.wall / two.wall, low=1.8),
            figure("Dask's time over joblib's", dask.wall / two.wall, high=1.15),
            figure(
                "Runs with other numbers", sum(not own.scan.pip.equals(one.scan.pip) for own in (two, dask)), high=0
            ),
        ]
