"""A scan of ten times the jobs.

A tenth of the GEUVADIS genes, then ten copies of each under other names, and so with other seeds. Every job keeps 200
draws a chain, so that both scans have the same work for each. Times are CPU seconds, and memory is the peak of the
resident sum, both of the whole command and its two workers.
"""

import pandas as pd

from benchmarks.geuvadis import GENES, geuvadis
from benchmarks.rows import Row, figure
from benchmarks.settings import CORES, Settings


def run(settings: Settings) -> list[Row]:
    with geuvadis(settings) as study:
        genes = study.expression(settings.repeats(GENES // 10))
        copies = pd.concat([genes.assign(phenotype_id=genes["phenotype_id"] + f"-{k}") for k in range(10)])
        few, many = (study.run(f"of{len(own)}", own, "--workers", CORES, "--draws", 200) for own in (genes, copies))
        rows = [{"Jobs": len(own.scan.jobs), "Time (s)": own.cpu, "Memory (GB)": own.memory} for own in (few, many)]
    return [
        *rows,
        figure("Ratio of the times", many.cpu / few.cpu, high=11),
        figure("Ratio of the peaks", many.memory / few.memory, high=1.5),
    ]
