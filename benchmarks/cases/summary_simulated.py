"""Summary statistics at simulated loci.

100 loci of 400 neighbouring variants of chromosome 22. A study of 50,000 and a panel of 500 are drawn independently
from a population of mosaics of the GEUVADIS genotypes, which switch founder every 100 variants on average. Five loci
share a study's genotypes. Each has its own panel, noise, and 1 to 3 effects, each worth a z of 5 to 20. A flipped
allele is among the variants with |z| above 2. Small effects are normal, with a deviation of 0.5 in units of z, on every
variant, and the large ones then start at 8. A set is true if it holds one of the large effects.

Both programs have their defaults and a matrix of correlations, and neither is told the panel's size. This `susie_rss`
has no correction for a panel and no infinitesimal model, and was not preceded by its check for flipped alleles.
susieR 0.16 has both, and is not measured here.
"""

from collections import defaultdict

import numpy as np

from benchmarks import peers
from benchmarks.loci import PANEL, STUDY, associations, fit_summary, founders, mosaics, peer_sets, sets_of, unit_rows
from benchmarks.rows import NO_TARGET, Row, at_least, figure, tally, with_error
from benchmarks.settings import Settings

PEERS = ("susie_rss",)
LOCI, VARIANTS, SHARING, SMALL = 100, 400, 5, 0.5
OWN, POLYGENIC, APART = "The study's own", "The study's own; small effects too", "A panel"
FLIPPED = "A panel; one allele flipped"
PROGRAMS = ("slabfit", "susie_rss")


def _row(case: str, program: str, sets: list[tuple[bool, int]], effects: int, converged: list[bool]) -> Row:
    holds, sizes = np.array(sets).T
    is_ours = program == "slabfit"
    return {
        "Correlations": case,
        "Program": program,
        "True sets": f"{holds.sum()} for {effects} effects",
        "False sets": int(len(holds) - holds.sum()),
        "Median size": float(np.median(sizes)),
        "Converged": tally(converged) if is_ours else None,
        "Coverage": with_error(holds),
    } | (at_least(holds.mean(), 0.93) if is_ours else NO_TARGET)


def run(settings: Settings) -> list[Row]:
    rng = np.random.default_rng(19)
    p = settings.shape(STUDY, VARIANTS)[1]
    sets = defaultdict(list)
    converged = defaultdict(list)
    flagged = []
    effects = 0
    for _ in range(settings.repeats(LOCI // SHARING)):
        calls = founders(settings, p, rng)
        study = unit_rows(mosaics(calls, STUDY, rng))
        own = np.corrcoef(study)
        jobs = []
        for _ in range(SHARING):
            z, causal = associations(study, int(rng.integers(1, 4)), rng)
            panel = np.corrcoef(mosaics(calls, PANEL, rng))
            flip = rng.choice(np.flatnonzero(np.abs(z) > 2))
            polygenic, large = associations(study, len(causal), rng, 8)
            cases = {
                OWN: (z, own, causal),
                POLYGENIC: (polygenic + own @ rng.normal(0, SMALL, p), own, large),
                APART: (z, panel, causal),
                FLIPPED: (np.where(np.arange(p) == flip, -z, z), panel, causal),
            }
            jobs += [(case, *given, flip) for case, given in cases.items()]
            effects += len(causal)
        matrices = np.hstack([job[2] for job in jobs])
        scores = np.column_stack([job[1] for job in jobs])
        with peers.start("susie_rss", matrices, scores, 1) as peer:
            for j, (case, z, r, causal, flip) in enumerate(jobs):
                fit = fit_summary(z, r, settings, n=STUDY)
                converged[case].append(fit.converged)
                if case == FLIPPED:
                    flagged.append(fit.outliers.iloc[flip] > 0.5)
                both = (sets_of(fit), peer_sets(peer.ask(j, STUDY, j * p, p, 1)))
                for program, found in zip(PROGRAMS, both, strict=True):
                    sets[case, program] += [(np.isin(members, causal).any(), len(members)) for members in found]
    true = {key: sum(holds for holds, _ in found) for key, found in sets.items()}
    false = {key: len(found) - true[key] for key, found in sets.items()}

    def over_peers(counts: dict, case: str) -> float:
        return counts[case, "slabfit"] / max(counts[case, "susie_rss"], 1)

    return [
        *(_row(case, program, found, effects, converged[case]) for (case, program), found in sets.items()),
        figure("True sets over susie_rss's: the study's own", over_peers(true, OWN), low=0.95),
        figure("The same with a panel", over_peers(true, APART), low=0.9),
        figure("False sets over its, with a panel", over_peers(false, APART), high=0.5),
        figure("Large effects in a set, beside small ones", true[POLYGENIC, "slabfit"] / effects, low=0.8),
        figure("Flipped alleles with an outlier probability above 0.5", tally(flagged)),
    ]
