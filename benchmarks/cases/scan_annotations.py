"""Learning annotations from simulated loci.

Each of 300 traits of GEUVADIS's 358 people has one or two effects, each worth a z of 4 to 9, within 50 kb of a random
variant. Each of ten annotations marks a random tenth of the variants. The first makes an effect ten times as likely, or
has no bearing. The scan is compared with its own first pass, which has no annotations.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.loci import data_file
from benchmarks.rows import Row, figure
from benchmarks.settings import Settings

LOCI, WINDOW, ANNOTATIONS, MARKED = 300, 50_000, 10, 0.1


def _traits(
    genotypes: "sf.Genotypes", weights: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, set[tuple[str, str]]]:
    """A phenotype BED table, and each causal variant with its trait."""
    positions = genotypes.variants["position"].to_numpy(int)
    sites = np.sort(rng.choice(positions, count, replace=False))
    names = [f"trait{k}" for k in range(count)]
    values = []
    causal = set()
    for name, site in zip(names, sites, strict=True):
        odds = weights * (np.abs(positions - site) <= WINDOW)
        own = rng.choice(len(odds), rng.integers(1, 3), replace=False, p=odds / odds.sum())
        x = genotypes.take(own)
        x -= x.mean(axis=1, keepdims=True)
        effects = rng.uniform(4, 9, len(own)) * rng.choice([-1, 1], len(own)) / np.linalg.norm(x, axis=1)
        values.append(effects @ x + rng.standard_normal(len(genotypes)))
        causal |= {(name, variant) for variant in genotypes.variants.index[own]}
    table = pd.DataFrame({"#chr": "chr22", "start": sites - 1, "end": sites, "phenotype_id": names})
    return table.join(pd.DataFrame(values, columns=genotypes.samples["IID"])), causal


def _found(pip: pd.DataFrame, causal: set[tuple[str, str]]) -> int:
    return len(causal & set(pip.loc[pip["pip"] > 0.5, ["job", "candidate"]].itertuples(index=False, name=None)))


def _study(settings: Settings, ratio: int) -> list[Row]:
    rng = np.random.default_rng(ratio)
    path = data_file(settings, "genotypes/geuvadis/chr22.bed")
    genotypes = sf.genotypes(path)
    marks = pd.DataFrame(rng.random((genotypes.shape[1], ANNOTATIONS)) < MARKED, genotypes.variants.index)
    traits, causal = _traits(genotypes, np.where(marks[0], ratio, 1.0), settings.repeats(LOCI), rng)
    given = {"window": WINDOW, "annotations": marks.add_prefix("mark"), "max_time": settings.max_time}
    with tempfile.TemporaryDirectory() as out:
        scan = sf.scan("trait ~ .", traits, candidates=path, out=out, seed=1, workers=1, progress=False, **given)
        first = pd.concat(map(pd.read_parquet, Path(out).glob("first_pass/*.parquet")))
        sets = zip(scan.credible_sets["job"], scan.credible_sets["members"], strict=True)
        coverage = np.mean([any((job, member) in causal for member in members) for job, members in sets])
        gain = _found(scan.pip, causal) / max(_found(first, causal), 1)
        mean, lower, upper = scan.enrichment.iloc[0]
        rows = [
            figure("Loci that converged", int(scan.jobs["converged"].sum())),
            figure("Its enrichment", mean),
            figure("Its lower limit", lower, high=ratio),
            figure("Its upper limit", upper, low=ratio),
            figure("Credible sets that hold a causal variant", coverage, low=0.93),
            figure("Causal variants above 0.5", _found(scan.pip, causal)),
            figure("Those, over the first pass's", gain, low=1.2 if ratio > 1 else 0.97),
        ]
    return [{"True enrichment": ratio} | row for row in rows]


def run(settings: Settings) -> list[Row]:
    return [*_study(settings, 10), *_study(settings, 1)]
