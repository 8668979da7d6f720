"""Real data: convergence and agreement between seeds.

Two default fits with different seeds; the time is the slower one's. The last figure is the
largest difference of any inclusion probability in units of its stated error: `pip_mcse` of the two fits
combined, and at least 0.001. It is a maximum over up to tens of thousands of candidates, so honest errors
give up to about 5.
"""

from benchmarks import datasets
from benchmarks.agreement import agreement
from benchmarks.fitting import Problem
from benchmarks.rows import Row
from benchmarks.settings import Settings


def run(settings: Settings) -> list[Row]:
    problems = {name: Problem.plain(*datasets.regression(name, settings)) for name in datasets.FILES}
    return [agreement(name, problem, settings) for name, problem in problems.items()]
