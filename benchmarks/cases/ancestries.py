"""Fine-mapping across ancestries.

200 weak traits on the genotypes of SuShiE's example: 489 Europeans, 639 Africans and 481 East Asians at the 109
variants that they share. Each has two causal variants. Their standardised effects are normal with a variance of 0.02,
and correlated 0.8 between ancestries. Both programs have their defaults, the z-scores and each ancestry's own
correlations. Times are CPU seconds. A set is true if it holds a causal variant. The oracle enumerates the posterior
under the very prior that made the traits.
"""

import time
from collections import defaultdict

import numpy as np
from scipy.special import softmax

import slabfit as sf
from benchmarks import peers
from benchmarks.loci import data_file, fit_summary, peer_sets, sets_of, unit_rows
from benchmarks.rows import Row, figure, tally
from benchmarks.settings import Settings

PEERS = ("sushie",)
ANCESTRIES = ("EUR", "AFR", "EAS")
VARIANCE, CORRELATION, SURE = 0.02, 0.8, 0.9
ALONE = "slabfit, Europeans alone"


def genotypes(settings: Settings) -> list[np.ndarray]:
    """Each ancestry's `unit_rows`, at the shared variants and counting one allele."""
    panels = [sf.genotypes(data_file(settings, f"genotypes/locus/{name}.bed")) for name in ANCESTRIES]
    shared = [name for name in panels[0].variants.index if all(name in own.variants.index for own in panels)]
    counted = panels[0].variants.loc[shared, "effect_allele"].to_numpy()
    rows = []
    for panel in panels:
        places = panel.variants.index.get_indexer(shared)
        signs = np.where(panel.variants["effect_allele"].to_numpy()[places] == counted, 1, -1)
        rows.append(unit_rows(panel.take(places)).astype(float) * signs[:, None])
    return rows


def simulate(rows: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A trait's z-scores, (p, ancestries), and its causal variants."""
    causal = rng.choice(len(rows[0]), 2, replace=False)
    covariance = VARIANCE * (CORRELATION + (1 - CORRELATION) * np.eye(len(rows)))
    scores = []
    for own, effects in zip(rows, rng.multivariate_normal(np.zeros(len(rows)), covariance, 2).T, strict=True):
        n = own.shape[1]
        y = np.sqrt(n) * effects @ own[causal] + rng.standard_normal(n)
        r = own @ (y - y.mean()) / (y.std() * np.sqrt(n))
        scores.append(r * np.sqrt((n - 2) / (1 - r**2)))
    return np.column_stack(scores), causal


def _oracle(z: np.ndarray, ld: list[np.ndarray], sizes: np.ndarray) -> np.ndarray:
    """Each variant's probability, over all pairs. The noise is what an ancestry's strongest variant leaves."""
    count = len(sizes)
    first, second = np.triu_indices(len(z), 1)
    covariance = VARIANCE * (CORRELATION + (1 - CORRELATION) * np.eye(count)) * np.sqrt(np.outer(sizes, sizes))
    precision = np.tile(np.kron(np.eye(2), np.linalg.inv(covariance) + np.eye(count)), (len(first), 1, 1))
    for s, r in enumerate(ld):
        precision[:, s, count + s] = r[first, second]
        precision[:, count + s, s] = r[first, second]
    squares = z**2 / (sizes + z**2)
    scores = np.sign(z) * np.sqrt(sizes * squares / (1 - squares.max(axis=0)))
    pairs = np.hstack((scores[first], scores[second]))
    gains = np.vecdot(pairs, np.linalg.solve(precision, pairs[..., None])[..., 0])
    chances = softmax((gains - np.linalg.slogdet(precision).logabsdet) / 2)
    return np.bincount(first, chances, len(z)) + np.bincount(second, chances, len(z))


def run(settings: Settings) -> list[Row]:
    rng = np.random.default_rng(32)
    rows = genotypes(settings)
    sizes = {name: own.shape[1] for name, own in zip(ANCESTRIES, rows, strict=True)}
    ld = {name: np.corrcoef(own) for name, own in zip(ANCESTRIES, rows, strict=True)}
    traits = [simulate(rows, rng) for _ in range(settings.repeats(200))]

    def ours(z: np.ndarray, names: tuple[str, ...]) -> tuple[np.ndarray, list, float, bool]:
        began = time.process_time()
        stats = dict(zip(names, z.T, strict=False))
        fit = fit_summary(stats, {name: ld[name] for name in names}, settings, n={name: sizes[name] for name in names})
        return fit.pip.to_numpy(), sets_of(fit), time.process_time() - began, fit.converged

    totals = defaultdict(lambda: defaultdict(list))
    given = np.hstack([*ld.values(), *(z for z, _ in traits)])
    with peers.start("sushie", given, given[:, 0], 1) as peer:
        for number, (z, causal) in [(0, traits[0]), *enumerate(traits)]:
            answer = peer.ask(number, *sizes.values())
            results = {"slabfit": ours(z, ANCESTRIES), ALONE: ours(z, ANCESTRIES[:1])}
            results["sushie"] = answer["pip"], peer_sets(answer), answer["cpu"][0], True
            for program, (pip, sets, seconds, converged) in results.items():
                own = totals[program]
                own["sets"].append([np.isin(members, causal).any() for members in sets])
                own["sure"].append(np.isin(np.flatnonzero(pip > SURE), causal).tolist())
                own["seconds"].append([seconds])
                own["converged"].append([converged])

    table = {}
    for program, own in totals.items():
        # The first run of each only compiles it.
        flat = {name: np.array([value for values in lists[1:] for value in values]) for name, lists in own.items()}
        table[program] = {
            "Program": program,
            "Sets": len(flat["sets"]),
            "Coverage": float(flat["sets"].mean()),
            "Causal, above 0.9": int(flat["sure"].sum()),
            "Others, above 0.9": int(len(flat["sure"]) - flat["sure"].sum()),
            "Seconds a trait": float(flat["seconds"].mean()),
            "Converged": None if program == "sushie" else tally(flat["converged"]),
        }

    def ratio(column: str, other: str) -> float:
        return table["slabfit"][column] / max(table[other][column], 1e-9)

    n = np.array(list(sizes.values()))
    attainable = sum(int((_oracle(z, list(ld.values()), n)[causal] > SURE).sum()) for z, causal in traits)
    return [
        *table.values(),
        figure("The oracle's causal variants above 0.9", attainable),
        figure("Coverage", table["slabfit"]["Coverage"], low=0.93),
        figure("Causal variants above 0.9, over sushie's", ratio("Causal, above 0.9", "sushie"), low=1),
        figure("Time, over sushie's", ratio("Seconds a trait", "sushie"), high=1),
        figure("Time, over that of one study", ratio("Seconds a trait", ALONE), high=4),
    ]
