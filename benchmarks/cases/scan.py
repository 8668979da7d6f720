"""An expression study, beside SuSiE and permutations.

`slabfit scan` fits `rank_normal(trait) ~ .` to the 265 genes of GEUVADIS on the end of chromosome 22, in 358 people,
with 53 covariates and the variants within 1 Mb. Its time is that of the whole command on one worker: starting, reading,
the fits, their checks, statistics and signals, the tables and the report. `susie()` gets the same windows in memory,
turned to the 305 rows that the covariates leave, and only its calls are timed. Both times are CPU seconds. The
permutations test each gene's strongest variant against 1,000 shuffles, as tensorQTL does. The command runs once, with
`--annotations distance`: the plain scan is all of it but the second pass. Sets of the two passes are paired if they
overlap. The null scan has every second gene, with the expression file's sample IDs shuffled.
"""

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from scipy.stats import false_discovery_control, norm, rankdata

import slabfit as sf
from benchmarks import peers
from benchmarks.geuvadis import GENES, WINDOW, Study, geuvadis
from benchmarks.rows import Row, figure
from benchmarks.settings import Settings
from slabfit.scans.folder import Folder
from slabfit.scans.tables import Tables

PEERS = ("susie",)
GENOME, PERMUTATIONS, FDR = 20_000, 1000, 0.05
Sets = list[tuple[str, set[str]]]


class _Adjusted:
    """The genotypes and the genes' normal scores, on rows that are free of the covariates and have the mean zero."""

    def __init__(self, study: Study, genes: pd.DataFrame) -> None:
        opened = sf.genotypes(study.folder / "chr22.bed")
        calls = opened.to_frame()
        positions = opened.variants["position"].to_numpy(int)
        covariates = pd.read_csv(study.folder / "covariates.txt.gz", sep=" ", index_col=0)[calls.index]
        free = null_space(np.vstack((covariates, np.ones(len(calls)))))
        self.turn = null_space(np.ones((1, free.shape[1] + 1))) @ free.T
        self.scores = norm.ppf((rankdata(genes[calls.index], axis=1).T - 3 / 8) / (len(calls) + 1 / 4))
        self.x = self.turn @ calls.to_numpy()
        self.names = calls.columns
        sites = zip(genes["phenotype_id"], genes["end"], strict=True)
        self.windows = {gene: np.flatnonzero(np.abs(positions - site) <= WINDOW) for gene, site in sites}

    def susie(self) -> tuple[float, Sets]:
        """Its seconds, and each credible set with its gene."""
        seconds = 0.0
        sets = []
        with peers.start("susie", self.x, self.turn @ self.scores, 1) as peer:
            for column, (gene, inside) in enumerate(self.windows.items()):
                answer = peer.ask(column, inside[0], inside[-1])
                seconds += answer["cpu"][0]
                sets += [(gene, set(self.names[own.astype(int)])) for name, own in answer.items() if "set" in name]
        return seconds, sets

    def permuted(self) -> np.ndarray:
        """Each gene's p-value."""
        rng = np.random.default_rng(0)
        x = (self.x / np.linalg.norm(self.x, axis=0)).T.astype(np.float32)
        values = []
        for scores, inside in zip(self.scores.T, self.windows.values(), strict=True):
            y = self.turn @ np.vstack((scores, rng.permuted(np.tile(scores, (PERMUTATIONS, 1)), axis=1))).T
            strongest = np.abs(x[inside] @ (y / np.linalg.norm(y, axis=0)).astype(np.float32)).max(axis=0)
            values.append(np.mean(strongest >= strongest[0]))
        return np.array(values)


def _sets(scan: "sf.Scan") -> Sets:
    return list(zip(scan.credible_sets["job"], map(set, scan.credible_sets["members"]), strict=True))


def _partner_sizes(sets: Sets, others: Sets) -> np.ndarray:
    """For each set, the size of the other that it overlaps most, or zero."""
    overlaps = [[(len(own & it), len(it)) for job, it in others if job == gene and own & it] for gene, own in sets]
    return np.array([max(found, default=(0, 0))[1] for found in overlaps])


def run(settings: Settings) -> list[Row]:
    with geuvadis(settings) as study:
        genes = study.expression(settings.repeats(GENES))
        annotated = study.run("distance", genes, "--workers", 1, "--annotations", "distance")
        plain = sf.Scan(Tables(Folder.open(study.scratch / "distance").first_pass))
        cpu = annotated.cpu - annotated.second_pass
        adjusted = _Adjusted(study, genes)
        seconds, theirs = adjusted.susie()
        permuted = int(np.sum(false_discovery_control(adjusted.permuted()) < FDR))
        shuffled = [*genes.columns[:4], *np.random.default_rng(1).permutation(genes.columns[4:])]
        null = study.run("null", genes[::2].set_axis(shuffled, axis="columns"), "--workers", 1).scan.jobs
        written = sum(path.stat().st_size for path in (study.scratch / "distance").rglob("*.*"))
        jobs = plain.jobs
        ours = _sets(plain)
        shrinkage = _partner_sizes(ours, _sets(annotated.scan)) / [len(own) for _, own in ours]
        checks = jobs["failed_checks"].dropna().str.split(",").explode().value_counts()
        return [
            figure("Genes", len(jobs)),
            figure("slabfit (s)", cpu),
            figure("susie (s)", seconds),
            figure("Ratio", cpu / seconds, high=0.33),
            figure("Share of the jobs' time in the slowest twentieth", _slowest(jobs["seconds"])),
            figure("Share of the genes that converged", jobs["converged"].mean(), low=0.99),
            figure("Share that fail a check", jobs["failed_checks"].notna().mean(), high=0.1),
            figure("Those checks", ", ".join(f"{name} {count}" for name, count in checks.items())),
            figure("Credible sets", len(ours)),
            figure("SuSiE's credible sets", len(theirs)),
            figure("Share of those that overlap one of ours", np.mean(_partner_sizes(theirs, ours) > 0), low=0.9),
            figure("Genes that permutations find, at q < 0.05", permuted),
            figure("Genes with our q < 0.05", int((jobs["q"] < FDR).sum()), low=0.95 * permuted),
            figure("Null: genes with q < 0.05", int((null["q"] < FDR).sum()), high=1),
            figure("Null: share of the genes with a credible set", (null["signals"] > 0).mean(), high=0.03),
            figure("Distance: credible sets", len(annotated.scan.credible_sets), low=len(ours)),
            figure("Distance: their relative size", np.exp(np.mean(np.log(shrinkage[shrinkage > 0]))), high=0.8),
            figure("Distance: relative time", annotated.cpu / cpu, high=2.2),
            figure("Distance: enrichment within 300 bases", annotated.scan.enrichment["mean"].iloc[0]),
            figure("A genome of 20,000 genes: core hours", cpu / len(jobs) * GENOME / 3600),
            figure("A genome, with annotations: GB on the disk", written / len(jobs) * GENOME / 1e9),
        ]


def _slowest(seconds: pd.Series) -> float:
    return seconds.nlargest(max(len(seconds) // 20, 1)).sum() / seconds.sum()
