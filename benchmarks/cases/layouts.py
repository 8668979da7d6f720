"""How the matrix is stored.

Converged default fits to the same numbers, stored by column and in another way. The sparse matrices are the workloads'
with all but the largest tenth of the cells set to zero. Each time is the median of three seeds.
"""

import numpy as np
from scipy.sparse import csc_array, csr_array

from benchmarks.fitting import Problem, timed
from benchmarks.rows import Row, at_most
from benchmarks.settings import Settings
from benchmarks.workloads import regression

LAYOUTS = {"By row": np.ascontiguousarray, "Sparse, by column": csc_array, "Sparse, by row": csr_array}


def run(settings: Settings) -> list[Row]:
    rows = []
    for name in ("W2", "W3"):
        x, y = regression(settings.workload(name))
        for layout, store in LAYOUTS.items():
            cells = np.asfortranarray(x * (x > 1.28)) if "Sparse" in layout else x
            usual, other = (timed(Problem.plain(own, y), settings, seeds=3) for own in (cells, store(cells)))
            ratio, converged = other.seconds / usual.seconds, usual.converged and other.converged
            row = {"Workload": name, "Layout": layout, "Seconds": other.seconds, "By column (s)": usual.seconds}
            rows.append(row | {"Converged": converged, "Ratio": ratio} | at_most(ratio, 1.5, converged))
    return rows
