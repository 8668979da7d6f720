"""Speed of the other families.

CPU seconds of a converged default fit on one thread. Each family's linear predictor is the workload's mean, so
about half of the binomial rows are events. The negative binomial's shape is 2, and a third of the times are
censored. `cv.glmnet` has its defaults; it has no negative binomial, so there it fits a Poisson. It can take
minutes, so it is stopped once it has had 1.25 times slabfit's time. The last row has 50,000 rows, 1,000 candidates
in correlated blocks, ten effects of 0.2 to 0.4, and 1% events. With `--share` below 0.5, W3 is left out.

Each time is of one seed. The binomial's on W2 varies threefold between seeds.
"""

import numpy as np

from benchmarks import peers
from benchmarks.fitting import Problem
from benchmarks.outcomes import FAMILIES, cpu_timed, rare_events, responses
from benchmarks.rows import Row, at_most, target
from benchmarks.settings import Settings

PEERS = ("glmnet",)
PATIENCE = 1.25
GLMNET = {"binomial": 0, "poisson": 1, "negative-binomial": 1, "cox": 2}


def _glmnet(problem: Problem, family: str, most: float) -> float:
    """Its CPU seconds, or infinity if they are more than `most`."""
    with peers.start("glmnet", problem.candidates, problem.table.to_numpy(float), threads=1) as glmnet:
        glmnet.allow(most)
        try:
            return glmnet.ask(GLMNET[family])["cpu"].item()
        except RuntimeError as error:
            if "status -9" not in str(error):
                raise
            return np.inf


def _workload(name: str, settings: Settings) -> list[Row]:
    problems = responses(settings.workload(name))
    base, rows = cpu_timed(problems["gaussian"], settings)[1], []
    for family in FAMILIES:
        fit, seconds = cpu_timed(problems[family], settings, family=family)
        theirs = _glmnet(problems[family], family, PATIENCE * seconds)
        row = {"Workload": name, "Family": family, "CPU (s)": seconds, "Converged": fit.converged}
        row |= {"Over the Gaussian fit": seconds / base, "Over cv.glmnet": seconds / theirs or f"< {1 / PATIENCE:.2g}"}
        rows.append(row | target("≤ 3; < 1", fit.converged and seconds <= 3 * base and seconds < theirs))
    return rows


def _rare(settings: Settings) -> Row:
    gaussian, binomial = rare_events(*((4000, 200) if settings.quick else (50_000, 1000)), 0.01)
    base, (fit, seconds) = cpu_timed(gaussian, settings)[1], cpu_timed(binomial, settings)
    row = {"Workload": "1% events", "CPU (s)": seconds, "Converged": fit.converged}
    return row | {"Over the Gaussian fit": seconds / base} | at_most(seconds / base, 5, fit.converged)


def run(settings: Settings) -> list[Row]:
    names = ["W2"] if settings.quick or settings.share < 0.5 else ["W2", "W3"]
    return [*(row for name in names for row in _workload(name, settings)), _rare(settings)]
