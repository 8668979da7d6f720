"""Ten responses against one.

Converged default fits to W2's matrix, each in a fresh process. Every response has ten effects of its own,
and the errors are correlated 0.5. Times are medians of five seeds, and memory is the peak over them.
The target on memory is for the whole process; the last row leaves out
Python and the libraries.
"""

from functools import partial

import pandas as pd

from benchmarks import workloads
from benchmarks.fitting import Problem, weighed
from benchmarks.rows import NO_TARGET, Row, at_most
from benchmarks.settings import Settings


def several(workload: workloads.Workload, responses: int) -> Problem:
    x, rng = workloads.matrix(workload)
    noise = workloads.equicorrelated(rng, workload.n, 10, 0.5)
    table = pd.DataFrame({f"y{k}": workloads.signal(rng, x, workload) + noise[:, k] for k in range(responses)})
    return Problem(f"{' + '.join(table)} ~ .", table, x)


def run(settings: Settings) -> list[Row]:
    one, ten = (weighed(partial(several, settings.workload("W2"), k), settings, seeds=5) for k in (1, 10))
    converged = one.converged and ten.converged
    figures = [
        ("Seconds", one.seconds, ten.seconds, 8),
        ("Peak of the process (GB)", one.peak, ten.peak, 2),
        ("Matrix and fit (GB)", one.used, ten.used, None),
    ]
    return [
        {"Figure": name, "One": before, "Ten": after, "Converged": converged, "Ratio": after / before}
        | (at_most(after / before, limit, converged) if limit else NO_TARGET)
        for name, before, after, limit in figures
    ]
