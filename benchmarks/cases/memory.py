"""Peak memory.

The peak resident size of a fresh process that makes the matrix and runs a default fit. It counts Python and
every library. The genotypes are W4's design cut into counts 0, 1 and 2.
"""

from functools import partial

from benchmarks.fitting import weighed
from benchmarks.rows import Row, at_most
from benchmarks.settings import Settings
from benchmarks.structures import plain


def run(settings: Settings) -> list[Row]:
    rows = []
    for name, int8, allowance in [("W3", False, 1.0), ("W4", False, 1.5), ("W4", True, 1.5)]:
        fit = weighed(partial(plain, settings.workload(name), int8), settings)
        rows.append(
            {
                "Workload": f"{name}, {'int8 genotypes' if int8 else 'float64'}",
                "Seconds": fit.seconds,
                "Converged": fit.converged,
                "Matrix (GB)": fit.matrix,
                "Peak (GB)": fit.peak,
                "Peak less matrix (GB)": fit.peak - fit.matrix,
            }
            | at_most(fit.peak - fit.matrix, allowance, fit.converged)
        )
    return rows
