"""What groups and products cost.

W2 with its columns in groups of five neighbours, beside the fit without groups. Then `.^2` on 1,000 rows of 1,000
independent candidates, with three main effects and three products of 0.3, beside an ordinary fit to a matrix of as
many independent columns as there are candidates and products, six of which have that effect. Each fit is in a fresh
process, on one thread. `--share` scales the number of candidates that are multiplied.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.fitting import Problem, resident
from benchmarks.rows import Row, at_most, figure, target
from benchmarks.settings import Settings
from benchmarks.warm_up import load_kernels
from benchmarks.workloads import independent, regression

EFFECTS = ("x0", "x1", "x2", "x0:x1", "x2:x3", "x4:x5")


def _problem(kind: str, settings: Settings) -> tuple[Problem, dict]:
    if kind in ("grouped", "ungrouped"):
        x, y = regression(settings.workload("W2"))
        groups = {f"g{j}": [f"x{k}" for k in range(j, j + 5)] for j in range(0, x.shape[1], 5)}
        return Problem.plain(x, y), groups if kind == "grouped" else {}
    rng, p = np.random.default_rng(0), 20 if settings.quick else round(1000 * settings.share)
    x = independent(rng, 1000, p if kind == "products" else p * (p + 1) // 2)
    further = x[:, [0, 2, 4]] * x[:, [1, 3, 5]] if kind == "products" else x[:, 3:6]
    y = 0.3 * (x[:, :3] + further).sum(axis=1) + rng.standard_normal(1000)
    return Problem("y ~ .^2" if kind == "products" else "y ~ .", pd.DataFrame({"y": y}), x), {}


def _measure(kind: str, settings: Settings) -> dict:
    problem, groups = _problem(kind, settings)
    load_kernels()
    start = time.process_time()
    fit = problem.fit(settings, prior=sf.SpikeSlab(groups=groups))
    found = {"selected": fit.selected(), "converged": fit.converged, "columns": len(fit.pip)}
    return found | {"seconds": time.process_time() - start, "peak": resident("VmHWM")}


def run(settings: Settings) -> list[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        kinds = ("grouped", "ungrouped", "products", "matrix")
        grouped, ungrouped, products, matrix = pool.map(_measure, kinds, [settings] * len(kinds))

    def ratio(name: str, first: dict, second: dict, limit: float) -> Row:
        value = first["seconds"] / second["seconds"]
        return figure(name, value) | at_most(value, limit, first["converged"] and second["converged"])

    found, converged = len(set(EFFECTS) & set(products["selected"])), products["converged"]
    return [
        figure("W2 in groups of five: CPU seconds", grouped["seconds"]),
        ratio("The same over the ungrouped fit's", grouped, ungrouped, 4),
        figure("`.^2`: candidates and products", products["columns"]),
        figure("`.^2`: effects selected", found) | target("6", converged and found == 6),
        figure("`.^2`: others selected", len(products["selected"]) - found),
        figure("`.^2`: peak memory (GB)", products["peak"]) | at_most(products["peak"], 1, converged),
        figure("`.^2`: CPU seconds", products["seconds"]),
        ratio("The same over the ordinary fit's", products, matrix, 1),
    ]
