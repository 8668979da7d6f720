"""Colocalisation of simulated pairs of traits.

300 pairs, at loci of 300 neighbouring variants of chromosome 22, in a population of mosaics of the GEUVADIS genotypes.
Each trait has 1 to 3 effects and its own panel of 500. The first's are worth a z of 5 to 20 among 50,000, and the
second's a z of 3.5 to 8 among 5,000. A third of the pairs share one causal variant. Both programs have their defaults;
`coloc.susie` is given fits of `susie_rss`. A pair of signals is true if, of its trait's causal variants, each lead is
most correlated with the shared one.
"""

from collections import defaultdict

import numpy as np

import slabfit as sf
from benchmarks import peers
from benchmarks.loci import PANEL, fit_summary, founders, mosaics
from benchmarks.rows import Row, figure, tally, with_error
from benchmarks.settings import Settings

PEERS = ("coloc",)
VARIANTS, POPULATION, SHARING, CALLED = 300, 10_000, 15, 0.8
SIZES, STRENGTHS = (50_000, 5_000), ((5, 20), (3.5, 8))


def run(settings: Settings) -> list[Row]:
    rng = np.random.default_rng(32)
    p = settings.shape(POPULATION, VARIANTS)[1]
    calls = defaultdict(list)
    found = defaultdict(int)
    converged = []
    batches = settings.repeats(300 // SHARING)
    for _ in range(batches):
        ancestors = founders(settings, p, rng)
        r = np.corrcoef(mosaics(ancestors, POPULATION, rng))
        values, vectors = np.linalg.eigh(r)
        root = vectors * np.sqrt(values.clip(0))
        causal = []
        scores = []
        for pair in range(SHARING):
            first, second = (own[: rng.integers(1, 4)] for own in rng.choice(p, (2, 3), replace=False))
            if pair % 3 == 0:
                second[0] = first[0]
            for own, strengths in zip((first, second), STRENGTHS, strict=True):
                effects = rng.uniform(*strengths, len(own)) * rng.choice([-1, 1], len(own))
                scores.append(effects @ r[own] + root @ rng.standard_normal(p))
                causal.append(own)
        panels = [np.corrcoef(mosaics(ancestors, PANEL, rng)) for _ in scores]
        with peers.start("coloc", np.hstack(panels), np.column_stack(scores), 1) as peer:
            for pair in range(SHARING):
                both = (2 * pair, 2 * pair + 1)
                fits = [fit_summary(scores[k], panels[k], settings, n=SIZES[k % 2], panel=PANEL) for k in both]
                converged += [fit.converged for fit in fits]
                table = sf.colocalise(*fits)
                ours = {name: fits[0].pip.index.get_indexer(table[name]) for name in ("lead_a", "lead_b")}
                answers = {"slabfit": ours | {"H4": table["H4"].to_numpy()}, "coloc.susie": peer.ask(pair, *SIZES)}
                for program, answer in answers.items():
                    called = answer.get("H4", np.zeros(0)) > CALLED
                    is_true = np.full(called.sum(), pair % 3 == 0)
                    for k, name in zip(both, ("lead_a", "lead_b"), strict=True):
                        leads = answer.get(name, np.zeros(0))[called].astype(int)
                        is_true &= np.abs(r[np.ix_(leads, causal[k])]).argmax(axis=1) == 0
                    calls[program] += is_true.tolist()
                    found[program] += int(is_true.any())

    rows = [
        {
            "Program": program,
            "Pairs of signals with H4 above 0.8": len(own),
            "Share true": with_error(own),
            "Shared variants found": f"{found[program]} of {batches * SHARING // 3}",
            "Converged": tally(converged) if program == "slabfit" else None,
        }
        for program, own in calls.items()
    ]
    return [
        *rows,
        figure("True, among those with H4 above 0.8", float(np.mean(calls["slabfit"])), low=0.9),
        figure("Shared variants found, over coloc.susie's", found["slabfit"] / max(found["coloc.susie"], 1), low=1.15),
    ]
