"""An expression study, beside SuSiE.

`slabfit scan` fits `rank_normal(trait) ~ .` to the 265 genes of GEUVADIS on the end of chromosome 22, in 358 people,
with 53 covariates and the variants within 1 Mb. Its time is that of the whole command and its two workers: starting,
reading the three files, the fits, their checks, the tables and the report. `susie()` gets the same windows in memory,
with the covariates already regressed out of both sides, and only its calls are timed. So it takes 304 degrees of
freedom for 357, and finds some sets that fall just short of 95% when the covariates are counted. Both times are CPU
seconds. The permuted scan has the expression file's sample IDs shuffled. A genome is 20,000 such genes.
"""

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

import slabfit as sf
from benchmarks import peers
from benchmarks.geuvadis import GENES, WINDOW, Study, geuvadis
from benchmarks.rows import Row, figure
from benchmarks.settings import CORES, Settings

PEERS = ("susie",)
GENOME = 20_000


def _susie(study: Study, genes: pd.DataFrame) -> tuple[float, list[tuple[str, set[str]]]]:
    """Its seconds, and each credible set with its gene."""
    opened = sf.genotypes(study.folder / "chr22.bed")
    calls, positions = opened.to_frame(), opened.variants["position"].to_numpy(int)
    covariates = pd.read_csv(study.folder / "covariates.txt.gz", sep=" ", index_col=0)[calls.index].T.assign(level=1)
    basis = np.linalg.qr(covariates.to_numpy())[0]
    scores = norm.ppf((rankdata(genes[calls.index], axis=1).T - 3 / 8) / (len(calls) + 1 / 4))
    x, y = (own - basis @ (basis.T @ own) for own in (calls.to_numpy(), scores))
    seconds, sets = 0.0, []
    with peers.start("susie", x, y, 1) as peer:
        for column, (gene, site) in enumerate(zip(genes["phenotype_id"], genes["end"], strict=True)):
            inside = np.flatnonzero(np.abs(positions - site) <= WINDOW)
            answer = peer.ask(column, inside[0], inside[-1])
            seconds += answer["cpu"][0]
            sets += [(gene, set(calls.columns[own.astype(int)])) for name, own in answer.items() if "set" in name]
    return seconds, sets


def run(settings: Settings) -> list[Row]:
    with geuvadis(settings) as study:
        genes = study.expression(settings.repeats(GENES))
        real = study.run("real", genes, "--workers", CORES)
        jobs, ours = real.scan.jobs, real.scan.credible_sets.groupby("job")["members"].sum()
        theirs, sets = _susie(study, genes)
        shuffled = [*genes.columns[:4], *np.random.default_rng(1).permutation(genes.columns[4:])]
        null = study.run("null", genes.set_axis(shuffled, axis="columns"), "--workers", CORES).scan.jobs
        written = sum(path.stat().st_size for path in (study.scratch / "real").rglob("*.*"))
        shared = [not members.isdisjoint(ours.get(gene, ())) for gene, members in sets]
        return [
            figure("Genes", len(jobs)),
            figure("slabfit (s)", real.cpu),
            figure("susie (s)", theirs),
            figure("Ratio", real.cpu / theirs, high=0.5),
            figure("Share of the jobs' time in the slowest twentieth", _slowest(jobs["seconds"])),
            figure("Share of the genes that converged", jobs["converged"].mean(), low=0.99),
            figure("Credible sets", len(real.scan.credible_sets)),
            figure("SuSiE's credible sets", len(sets)),
            figure("Share of those that overlap one of slabfit's", np.mean(shared or [np.nan]), low=0.9),
            figure("Permuted: share of the genes with a credible set", (null["signals"] > 0).mean(), high=0.03),
            figure("A genome: core hours", real.cpu / len(jobs) * GENOME / 3600),
            figure("A genome: GB on the disk", written / len(jobs) * GENOME / 1e9),
        ]


def _slowest(seconds: pd.Series) -> float:
    return seconds.nlargest(max(len(seconds) // 20, 1)).sum() / seconds.sum()
