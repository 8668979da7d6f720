"""What the safeguards cost.

A converged default fit, with its choice of errors, its search for pairs and its checks, beside commit a13c977,
which has none of them. Each time is the median of five seeds, or three on W4, in a process of its own.
"""

from benchmarks import release
from benchmarks.fitting import Problem, Timing, timed
from benchmarks.rows import Row, at_most
from benchmarks.settings import CORES, Settings
from benchmarks.workloads import regression

SEEDS = {"W2": 5, "W3": 5, "W4": 3}


def _time(name: str, settings: Settings) -> Timing:
    return timed(Problem.plain(*regression(settings.workload(name))), settings, seeds=SEEDS[name])


def _compare(name: str, settings: Settings) -> Row:
    with release.processes(1, CORES) as pool:
        before = pool.submit(_time, name, settings).result()
    now = _time(name, settings)
    ratio, converged = now.seconds / before.seconds, now.converged and before.converged
    row = {"Workload": name, "Now (s)": now.seconds, "a13c977 (s)": before.seconds, "Converged": converged}
    return row | {"Ratio": ratio} | at_most(ratio, 1.5, converged)


def run(settings: Settings) -> list[Row]:
    return [_compare(name, settings) for name in SEEDS]
