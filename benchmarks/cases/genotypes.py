"""From genotype files to a result, beside GEMMA.

SuShiE's example locus (489 people, 123 variants, two of them causal) is fitted from each of four formats. The rest
uses GEMMA's example of 1,940 related mice. The share of variance is the posterior mean of `h2` without candidates.
Times are the processor's, on one thread, from the files to the result, with compiled code already loaded. GEMMA's
`-bslmm` runs that share of its default 1,100,000 iterations which the table gives; its time is scaled up to all of
them, less the set-up. The prediction is of the 653 mice of `pheno3` from the 757 of `pheno2`. GBLUP is GEMMA's
`-bslmm 2`, and both of GEMMA's predictions include the polygenic value.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.mice import cpu_fit, mice
from benchmarks.peers.commands import cpu_seconds
from benchmarks.rows import NO_TARGET, Row, at_least, at_most, figure, target
from benchmarks.settings import Settings

PEERS = ("GEMMA",)
CAUSAL = {"rs1886340", "rs10914958"}


def _formats(settings: Settings) -> list[Row]:
    stem, fits = settings.data / "genotypes/locus/EUR", []
    for ending in ("bed", "pgen", "vcf.gz", "bgen"):
        files = {"candidates": f"{stem}.{ending}", "covariates": f"{stem}.covar"}
        fits.append(cpu_fit(settings, "PHENO1 ~ .", f"{stem}.pheno", **files)[0])
    found = min(len(CAUSAL & set(fit.credible_sets()["members"].sum())) * fit.converged for fit in fits)
    gap = max((fit.pip - fits[0].pip).abs().max() for fit in fits)
    return [
        figure("Largest difference of a probability between formats", gap, high=0),
        figure("Causal variants in credible sets, in the worst format", found, low=2),
    ]


def _gemma(bed: Path, arguments: str) -> float:
    return cpu_seconds("GEMMA", f"-bfile mice {arguments}", bed.parent)


def _bslmm(bed: Path, column: int, share: float) -> float:
    """The seconds that all the default iterations would take."""
    setup = _gemma(bed, f"-bslmm 1 -n {column} -w 0 -s 10 -seed 1 -o sparse")
    whole = _gemma(bed, f"-bslmm 1 -n {column} -w {100_000 * share:.0f} -s {1_000_000 * share:.0f} -seed 1 -o sparse")
    return setup + (whole - setup) / share


def _correlation(bed: Path, name: str, observed: pd.Series) -> float:
    estimates = f"-epm output/{name}.param.txt -emu output/{name}.log.txt"
    polygenic = f"-ebv output/{name}.bv.txt -k output/k.cXX.txt" * (name == "sparse")
    _gemma(bed, f"-n 2 {estimates} {polygenic} -predict 1 -o {name}_new")
    return observed.corr(pd.read_csv(bed.parent / f"output/{name}_new.prdt.txt", header=None)[0])


def run(settings: Settings) -> list[Row]:
    share = 0.001 if settings.quick else settings.share
    with mice(settings) as (bed, table):
        rows, phenotypes = _formats(settings), bed.with_name("pheno.tsv")
        cpu_fit(settings, "CD8 ~ .", table[:200], candidates=bed, draws=20, max_time=5)
        fit, seconds = cpu_fit(settings, "CD8 ~ .", phenotypes, candidates=bed)
        scan = _gemma(bed, "-gk 1 -o k") + _gemma(bed, "-k output/k.cXX.txt -lmm 1 -o CD8")
        bed.with_name("one.txt").write_text(f"{fit.pip.idxmax()}\n")
        _gemma(bed, "-k output/k.cXX.txt -n 6 -lmm 1 -snps one.txt -o MCH")
        for trait in ("CD8", "MCH"):
            theirs = float(
                re.search(
                    r"pve estimate in the null model = (\S+)", (bed.parent / f"output/{trait}.log.txt").read_text()
                )[1]
            )
            null = cpu_fit(settings, f"{trait} ~ 1", phenotypes, errors=sf.Kinship(bed))[0]
            ours = null.nuisance.loc["h2", "mean"]
            cells = {"Trait": trait, "Share of variance": ours, "GEMMA's": theirs, "Difference": abs(ours - theirs)}
            rows.append(cells | at_most(abs(ours - theirs), 0.02, null.converged))
        sparse = {f"-bslmm, from {share:.1%} of it": (_bslmm(bed, 1, share), 0.05)}
        for name, (theirs, limit) in ({"-gk and -lmm": (scan, 1)} | sparse).items():
            cells = {"Genome-wide CD8, beside": name, "slabfit (s)": seconds, "GEMMA (s)": theirs}
            rows.append(cells | {"Ratio": seconds / theirs} | at_most(seconds / theirs, limit, fit.converged))

        _bslmm(bed, 2, share)
        _gemma(bed, "-bslmm 2 -n 2 -o ridge")
        gblup, bslmm = (_correlation(bed, name, table["pheno3"]) for name in ("ridge", "sparse"))
        trained, new = cpu_fit(settings, "pheno2 ~ .", phenotypes, candidates=bed)[0], table.dropna(subset="pheno3")
        ours = np.corrcoef(trained.predict(new, bed)["mean"], new["pheno3"])[0, 1]
    least = at_least(ours, round(max(gblup, bslmm - 0.01), 4))
    return [
        *rows,
        {"Prediction": "GBLUP", "Correlation": gblup} | NO_TARGET,
        {"Prediction": f"-bslmm, {share:.1%} of it", "Correlation": bslmm} | NO_TARGET,
        {"Prediction": "slabfit", "Correlation": ours} | target(least["Target"], least["Met"] and trained.converged),
    ]
