"""Summary statistics at real loci.

Default fits, unless a row says otherwise. `susie_rss` has its defaults, and the same aligned z-scores and correlations.
The fit that `mismatch=False` is compared with has the genotypes of the same 109 variants, and normal errors.
"""

from typing import Any

import pandas as pd

import slabfit as sf
from benchmarks import peers
from benchmarks.loci import data_file, fit_summary, peer_sets, sets_of
from benchmarks.rows import Row, target
from benchmarks.settings import Settings

PEERS = ("susie_rss",)


def _row(name: str, fit: Any, found: str, goal: str, met: bool) -> Row:
    vectors = fit.design.unit_vectors(range(p := len(fit.pip)))
    with peers.start("susie_rss", vectors @ vectors.T, fit.statistics["z"], 1) as peer:
        theirs = peer_sets(peer.ask(0, fit.design.size, 0, p, 1))
    counts = {"Variants": p, "Sets of susie_rss": len(theirs), "Sets": len(sets_of(fit))}
    return {"Locus": name, **counts, "Found": found, "Converged": fit.converged} | target(goal, met and fit.converged)


def run(settings: Settings) -> list[Row]:
    def fit(stats: str, ld: str, **options: Any) -> Any:
        return fit_summary(data_file(settings, stats), data_file(settings, ld), settings, **options)

    own = fit("genotypes/locus/EUR.gwas", "genotypes/locus/EUR.ld", n=489, mismatch=False)
    calls = sf.genotypes(data_file(settings, "genotypes/locus/EUR.bed"), variants=own.pip.index)
    trait = data_file(settings, "genotypes/locus/EUR.pheno")
    whole = sf.fit("PHENO1 ~ .", trait, candidates=calls, errors=sf.Normal(), seed=1, threads=1, progress=False)
    gap = (own.pip - whole.pip).abs().max()
    rows = [_row("SuShiE, `mismatch=False`", own, f"Within {gap:.3f} of the genotypes' fit", "≤ 0.03", gap <= 0.03)]

    flip = fit("sumstats/flip/z.tsv", "sumstats/flip/ld.npy", n=10_000)
    holds, likeliest = [50 in members for members in sets_of(flip)], int(flip.outliers.argmax()) + 1
    found = f"{sum(holds)} with variant 51; outlier {likeliest}"
    rows.append(_row("Flipped allele", flip, found, "1 set, with 51; 158", holds == [True] and likeliest == 158))

    small = fit("sumstats/mismatch/z.tsv", "sumstats/mismatch/ld.npy", n=424_367)
    found = f"Largest probability {small.pip.max():.2f}"
    rows.append(_row("Small panel", small, found, "≤ 1 set", len(sets_of(small)) <= 1))

    for name, ld in (("LDL, genotypes", "panel.bed"), ("LDL, rounded matrix", "ld.npz")):
        ldl = fit("sumstats/ldl/z.tsv", f"sumstats/ldl/{ld}")
        holds = ["rs10903129" in members for members in ldl.credible_sets()["members"]]
        rows.append(
            _row(name, ldl, f"{sum(holds)} with rs10903129", "≤ 3 sets, 1 with it", any(holds) and len(holds) <= 3)
        )

    thin = fit("sumstats/polyfun/sumstats.tsv", "sumstats/polyfun/chr1.bed", region="1:46000000-49000000")
    listed = pd.read_csv(data_file(settings, "sumstats/polyfun/sumstats.tsv"), sep="\t", index_col="SNP")["Z"]
    turned, chance = int((thin.statistics["z"] * listed[thin.pip.index] < 0).sum()), thin.pip["rs2088102"]
    found = f"{turned} turned; rs2088102 at {chance:.2f}"
    return [*rows, _row("PolyFun", thin, found, "10; above 0.9", turned == 10 and chance > 0.9)]
