"""Ten times the groups.

The grouped models of the last section on 100 and on 1,000 groups of five rows, each in a fresh process.
Effects and memory are as for ten times the rows, and so is the target.
"""

from functools import partial

from benchmarks.fitting import weighed
from benchmarks.growth import growth, taller
from benchmarks.rows import Row
from benchmarks.settings import Settings
from benchmarks.structures import GROUPED, structured


def run(settings: Settings) -> list[Row]:
    base, rows = settings.workload("W2"), []
    for name in list(GROUPED)[:1] if settings.quick else GROUPED:
        small, large = (weighed(partial(structured, name, size), settings) for size in (base, taller(base, 10)))
        rows += growth(name, small, large, 12)
    return rows
