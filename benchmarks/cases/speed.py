"""Speed beside susieR.

A converged default fit, which is the exact posterior, beside `susie(X, y)`, a variational approximation.
susieR has its defaults, Rfast, two OpenBLAS threads and `options(matprod = "blas")`, which is faster than
R's default. It is deterministic and runs once. slabfit's time is the median of three seeds, or one seed on
W4. The floor is one pass over the matrix: the best of five products with a vector, by BLAS on two threads.
"""

import timeit

from matplotlib.axes import Axes

from benchmarks import peers, plots
from benchmarks.fitting import Problem, timed
from benchmarks.rows import Row, at_most
from benchmarks.settings import CORES, Settings
from benchmarks.workloads import regression

PEERS = ("susieR",)
SEEDS = {"W2": 3, "W3": 3, "W4": 1}


def _compare(name: str, settings: Settings) -> Row:
    x, y = regression(settings.workload(name))
    ours = timed(Problem.plain(x, y), settings, seeds=SEEDS[name])
    with peers.start("susieR", x, y, CORES) as susie:
        theirs = susie.ask(0)["wall"].item()
    ratio = ours.seconds / theirs
    row = {"Workload": name, "slabfit (s)": ours.seconds, "Converged": ours.converged, "susieR (s)": theirs}
    row["slabfit over the floor"] = ours.seconds / min(timeit.repeat(lambda: y @ x, number=1, repeat=5))
    return row | {"Ratio": ratio} | at_most(ratio, 0.05, ours.converged)


def run(settings: Settings) -> list[Row]:
    return [_compare(name, settings) for name in SEEDS]


def plot(rows: list[Row], axes: Axes) -> None:
    """Wall seconds of slabfit and susieR on each workload."""
    series = {name: [row[f"{name} (s)"] for row in rows] for name in ("slabfit", "susieR")}
    plots.bars(axes, [row["Workload"] for row in rows], series, "Wall seconds on two cores (shorter is better)")
