"""Summary statistics at simulated loci.

200 loci of 400 neighbouring variants of chromosome 22. A study of 50,000 and a panel of 500 are drawn independently
from a population of mosaics of the GEUVADIS genotypes, which switch founder every 100 variants on average. Five loci
share a study's genotypes. Each has its own panel, noise, and 1 to 3 effects, each worth a z of 5 to 20. With the
panel, half of the loci have one allele flipped, among the variants with |z| above 2. Both programs have their defaults
and a matrix of correlations, and neither is told the panel's size. A set is true if it holds a causal variant.
"""

from collections import defaultdict

import numpy as np

from benchmarks import peers
from benchmarks.loci import PANEL, STUDY, associations, fit_summary, founders, mosaics, peer_sets, sets_of, unit_rows
from benchmarks.rows import Row, figure, tally
from benchmarks.settings import Settings

PEERS = ("susie_rss",)
VARIANTS, SHARING = 400, 5
SOURCES, PROGRAMS = ("A panel", "The study's own"), ("slabfit", "susie_rss")


def run(settings: Settings) -> list[Row]:
    rng, p = np.random.default_rng(19), settings.shape(STUDY, VARIANTS)[1]
    sets, converged, flagged, effects = defaultdict(list), defaultdict(list), [], 0
    for number in range(settings.repeats(200 // SHARING)):
        calls = founders(settings, p, rng)
        study = unit_rows(mosaics(calls, STUDY, rng))
        own, jobs = np.corrcoef(study), []
        for locus in range(SHARING * number, SHARING * (number + 1)):
            z, causal = associations(study, int(rng.integers(1, 4)), rng)
            flip = rng.choice(np.flatnonzero(np.abs(z) > 2)) if locus % 2 else None
            turned = np.where(np.arange(p) == flip, -z, z)
            jobs += [(SOURCES[0], turned, np.corrcoef(mosaics(calls, PANEL, rng)), causal, flip)]
            jobs += [(SOURCES[1], z, own, causal, None)]
            effects += len(causal)
        matrices, scores = np.hstack([job[2] for job in jobs]), np.column_stack([job[1] for job in jobs])
        with peers.start("susie_rss", matrices, scores, 1) as peer:
            for j, (source, z, r, causal, flip) in enumerate(jobs):
                fit = fit_summary(z, r, settings, n=STUDY)
                converged[source].append(fit.converged)
                flagged += [] if flip is None else [fit.outliers.iloc[flip] > 0.5]
                both = (sets_of(fit), peer_sets(peer.ask(j, STUDY, j * p, p, 1)))
                for program, found in zip(PROGRAMS, both, strict=True):
                    sets[source, program] += [(np.isin(members, causal).any(), len(members)) for members in found]

    rows, true, false = [], {}, {}
    for (source, program), found in sorted(sets.items()):
        holds, sizes = np.array(found).T
        true[source, program], false[source, program] = int(holds.sum()), int(len(holds) - holds.sum())
        rows.append(
            {
                "Correlations": source,
                "Program": program,
                "Effects": effects,
                "True sets": true[source, program],
                "False sets": false[source, program],
                "Median size": float(np.median(sizes)),
                "Converged": tally(converged[source]) if program == "slabfit" else None,
            }
        )
    cover = [true[key] / (true[key] + false[key]) for key in ((source, "slabfit") for source in SOURCES)]
    power = [true[source, "slabfit"] / true[source, "susie_rss"] for source in SOURCES]
    excess = false[SOURCES[0], "slabfit"] / max(false[SOURCES[0], "susie_rss"], 1)
    return [
        *rows,
        figure("A panel: coverage", cover[0], low=0.9),
        figure("A panel: false sets, over susie_rss's", excess, high=0.5),
        figure("A panel: true sets, over susie_rss's", power[0], low=0.9),
        figure("A panel: flipped alleles with an outlier probability above 0.5", tally(flagged)),
        figure("The study's own: coverage", cover[1], low=0.93),
        figure("The study's own: true sets, over susie_rss's", power[1], low=0.95),
    ]
