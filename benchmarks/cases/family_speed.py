"""Speed of the other families.

Processor seconds of a converged default fit on one thread, as the median of three seeds. Each family's linear predictor
is the workload's mean. The negative binomial's shape is 2, and a third of the times are censored. `cv.glmnet` has its
defaults, and fits a Poisson for the negative binomial. It is stopped after four times slabfit's time. The last
row has 50,000 rows, 1,000 candidates in correlated blocks, ten effects of 0.2 to 0.4, and 1% events.
"""

import numpy as np

from benchmarks import peers
from benchmarks.fitting import Problem, cpu_timed
from benchmarks.outcomes import FAMILIES, rare_events, responses
from benchmarks.rows import Row, at_most, target
from benchmarks.settings import Settings

PEERS = ("glmnet",)
PATIENCE, SEEDS = 4, 3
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
    base = cpu_timed(problems["gaussian"], settings, SEEDS).seconds
    rows = []
    for family in FAMILIES:
        ours = cpu_timed(problems[family], settings, SEEDS, family=family)
        theirs = _glmnet(problems[family], family, PATIENCE * ours.seconds)
        row = {"Workload": name, "Family": family, "CPU (s)": ours.seconds, "Converged": ours.converged}
        row["Over the Gaussian fit"] = ours.seconds / base
        row["Over cv.glmnet"] = ours.seconds / theirs or f"< {1 / PATIENCE:.2g}"
        rows.append(row | target("≤ 5; ≤ 0.5", ours.converged and ours.seconds <= min(5 * base, theirs / 2)))
    return rows


def _rare(settings: Settings) -> Row:
    problems = rare_events(*((4000, 200) if settings.quick else (50_000, 1000)), 0.01)
    base, ours = (cpu_timed(problem, settings, SEEDS) for problem in problems)
    ratio = ours.seconds / base.seconds
    row = {"Workload": "1% events", "CPU (s)": ours.seconds, "Converged": ours.converged}
    return row | {"Over the Gaussian fit": ratio} | at_most(ratio, 3, ours.converged)


def run(settings: Settings) -> list[Row]:
    names = ["W2"] if settings.quick else ["W2", "W3"]
    return [*(row for name in names for row in _workload(name, settings)), _rare(settings)]
