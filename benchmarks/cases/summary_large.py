"""The speed of summary statistics, from a panel's genotypes.

Loci simulated as in the last section, with three effects, a study of 10,000 and no flip. For `mismatch=False` the 500
samples of the panel are the study, and the effects are a third as large. slabfit's time runs from the paths of a table
and a `.bed` to the credible sets. `susie_rss` starts from genotypes in memory, and its time includes one product for
their correlations. Times are CPU seconds on one thread, summed over the loci.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

from benchmarks import peers
from benchmarks.loci import PANEL, associations, fit_summary, founders, mosaics, unit_rows
from benchmarks.rows import Row, at_most
from benchmarks.settings import Settings

PEERS = ("susie_rss",)
STUDY, LOCI = 10_000, {1000: 5, 5000: 2}


def _race(p: int, mismatch: bool, settings: Settings, rng: np.random.Generator) -> tuple[float, float, bool]:
    calls = founders(settings, p, rng)
    panel = mosaics(calls, PANEL, rng)
    study = unit_rows(mosaics(calls, STUDY, rng) if mismatch else panel)
    z, n = associations(study, 3, rng, 1 if mismatch else 1 / 3)[0], study.shape[1]
    table = pd.DataFrame({"SNP": [f"rs{j}" for j in range(p)], "CHR": "22", "BP": 1000 * np.arange(1, p + 1)})
    fields = {"sid": table["SNP"], "chromosome": table["CHR"], "bp_position": table["BP"]}
    with tempfile.TemporaryDirectory() as folder:
        to_bed(Path(folder, "panel.bed"), panel.T, properties=fields | {"allele_1": ["A"] * p, "allele_2": ["G"] * p})
        table.assign(A1="A", A2="G", Z=z, N=n).to_csv(Path(folder, "z.tsv"), sep="\t", index=False)
        start = time.process_time()
        fit = fit_summary(Path(folder, "z.tsv"), Path(folder, "panel.bed"), settings, mismatch=mismatch)
        fit.credible_sets()
        seconds = time.process_time() - start
    with peers.start("susie_rss", panel, z, 1) as peer:
        return seconds, float(peer.ask(0, n, 0, PANEL, 0)["cpu"][0]), fit.converged


def run(settings: Settings) -> list[Row]:
    rng, rows = np.random.default_rng(20), []
    for mismatch in (True, False):
        _race(100, mismatch, settings, rng)
        for full, count in LOCI.items():
            p = settings.shape(PANEL, full)[1]
            ours, theirs, converged = np.array([_race(p, mismatch, settings, rng) for _ in range(count)]).T
            ratio = ours.sum() / theirs.sum()
            rows.append(
                {"Variants": p, "mismatch": str(mismatch), "Loci": count, "slabfit (s)": ours.sum()}
                | {"susie_rss (s)": theirs.sum(), "Ratio": ratio, "Converged": bool(converged.all())}
                | at_most(ratio, 1.0 if mismatch else 0.5, bool(converged.all()))
            )
    return rows
