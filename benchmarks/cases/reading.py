"""Reading a wide CSV.

Reading a file of 500 rows and preparing `y ~ .` from it, up to the point where sampling starts, beside
`pandas.read_csv` alone with `low_memory=False`, its faster setting for a wide file. Values have four
decimals. Each time is the best of two.
"""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.rows import Row, figure
from benchmarks.settings import CORES, Settings
from slabfit.data.design.design import build_design


def _times(n: int, p: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wide.csv")
        header = ",".join(["y", *(f"x{j}" for j in range(p))])
        values = np.random.default_rng(0).standard_normal((n, p + 1))
        np.savetxt(path, values, fmt="%.4f", delimiter=",", header=header, comments="")
        ours = timeit.repeat(lambda: build_design("y ~ .", path, threads=CORES), "gc.enable()", number=1, repeat=2)
        theirs = timeit.repeat(lambda: pd.read_csv(path, low_memory=False), "gc.enable()", number=1, repeat=2)
    return min(ours), min(theirs)


def run(settings: Settings) -> list[Row]:
    n, p = settings.shape(500, 5_000)
    times = {columns: _times(n, columns) for columns in (p, 10 * p)}
    (narrow, _), (wide, alone) = times.values()
    return [
        *({"Columns": key, "slabfit (s)": ours, "pandas (s)": theirs} for key, (ours, theirs) in times.items()),
        figure("slabfit over pandas, on the wider file", wide / alone, high=1.5),
        figure("The wider file over the narrower", wide / narrow, high=12),
    ]
