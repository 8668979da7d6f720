"""Ten times the candidates, or the rows.

Converged default fits of W2 and of W2 with one side ten times as long, each in a fresh process. With more
rows the effects shrink by the square root of ten, so that the posterior is as hard. Memory is the matrix
plus what the fit adds at its peak: Python and the libraries are left out, since they would hide the growth.
"""

from dataclasses import replace
from functools import partial

from benchmarks.fitting import weighed
from benchmarks.growth import growth, taller
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.structures import plain


def run(settings: Settings) -> list[Row]:
    base = settings.workload("W2")
    small, wide, tall = (
        weighed(partial(plain, workload), settings)
        for workload in (base, replace(base, p=10 * base.p), taller(base, 10))
    )
    return growth("Candidates", small, wide, 12) + growth("Rows", small, tall, 12)
