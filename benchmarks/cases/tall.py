"""A million rows.

500 candidates in W2's blocks, on 10,000 and on 1,000,000 rows, with effects that shrink with their standard
errors. The time of a draw is the difference between fits of 1,000 and 21,000 draws a chain, over 20,000;
the passes over the data cancel in it. A draw should cost nothing in the rows: the target leaves half again
for timing noise and for the two posteriors' differences.
"""

from dataclasses import replace

from benchmarks.fitting import timed
from benchmarks.growth import taller
from benchmarks.rows import NO_TARGET, Row, at_most
from benchmarks.settings import Settings
from benchmarks.structures import plain
from benchmarks.workloads import Workload


def _measure(workload: Workload, settings: Settings) -> Row:
    problem = plain(workload)
    default = timed(problem, settings)
    few, more = (100, 200) if settings.quick else (1_000, 20_000)
    # The difference means nothing if either fit is cut short.
    short, long = (timed(problem, settings, draws=draws, max_time=3600) for draws in (few, few + more))
    return {
        "Rows": workload.n,
        "Default fit (s)": default.seconds,
        "Converged": default.converged,
        "Draw (ms)": 1000 * (long.seconds - short.seconds) / more,
    }


def run(settings: Settings) -> list[Row]:
    base = replace(settings.workload("W2"), p=500)
    small, large = (_measure(taller(base, k), settings) for k in ((1, 10) if settings.quick else (20, 2000)))
    ratio = large["Draw (ms)"] / small["Draw (ms)"]
    return [
        small | {"Ratio": None} | NO_TARGET,
        large | {"Ratio": ratio} | at_most(ratio, 1.5, large["Converged"]),
    ]
