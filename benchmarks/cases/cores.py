"""Two cores against one.

The same converged default fit with `threads=1` and `threads=2`, BLAS limited likewise. The draws do not
depend on the threads, so both do the same work. Times are medians of three seeds on W2, and one seed on W3.
"""

from benchmarks.fitting import timed
from benchmarks.rows import Row, target
from benchmarks.settings import Settings
from benchmarks.structures import plain


def run(settings: Settings) -> list[Row]:
    rows = []
    for name, seeds in {"W2": 3, "W3": 1}.items():
        problem = plain(settings.workload(name))
        one, two = (timed(problem, settings, seeds=seeds, threads=threads) for threads in (1, 2))
        gain, converged = one.seconds / two.seconds, one.converged and two.converged
        row = {
            "Workload": name,
            "One core (s)": one.seconds,
            "Two cores (s)": two.seconds,
            "Converged": converged,
        }
        rows.append(row | {"Speed-up": gain} | target("≥ 1.7", converged and gain >= 1.7))
    return rows
