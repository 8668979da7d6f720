"""Two cores against one.

The same converged default fit with `threads=1` and `threads=2`, BLAS limited likewise. The draws do not
depend on the threads, so both do the same work. Times are medians of three seeds.
"""

from benchmarks.fitting import timed
from benchmarks.rows import Row, target
from benchmarks.settings import Settings
from benchmarks.structures import plain, structured


def run(settings: Settings) -> list[Row]:
    rows = []
    problems = {name: plain(settings.workload(name)) for name in ("W2", "W3")}
    problems |= {f"W2, {name}": structured(name, settings.workload("W2")) for name in ("AR1", "StudentT")}
    for name, problem in problems.items():
        one, two = (timed(problem, settings, seeds=3, threads=threads) for threads in (1, 2))
        gain, converged = one.seconds / two.seconds, one.converged and two.converged
        row = {
            "Workload": name,
            "One core (s)": one.seconds,
            "Two cores (s)": two.seconds,
            "Converged": converged,
        }
        rows.append(row | {"Speed-up": gain} | target("≥ 1.8", converged and gain >= 1.8))
    return rows
