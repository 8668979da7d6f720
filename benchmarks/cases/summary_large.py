"""Summary statistics at loci of real size.

100 loci of 3,000 variants, simulated as in the last section but with effects worth a z of 6 to 45. The noise is that of
10,000 samples, and the study is said to have 100,000. slabfit's time runs from the paths of a table and of the panel's
`.bed` to the credible sets. `susie_rss` starts from the genotypes in memory, and its time includes one product for
their correlations. Times are CPU seconds on one thread.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

from benchmarks import peers
from benchmarks.loci import PANEL, fit_summary, founders, mosaics, peer_sets, sets_of, unit_rows
from benchmarks.rows import Row, figure, tally, with_error
from benchmarks.settings import Settings

PEERS = ("susie_rss",)
LOCI, SHARING, VARIANTS, SAMPLES, STUDY, SURE = 100, 5, 3000, 10_000, 100_000, 0.9
COVERAGE, TRUE, EXCESS, SECONDS = "Coverage", "True, above 0.9", "Probabilities' sum, less the effects", "Seconds"


def _scores(study: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    causal = rng.choice(len(study), rng.integers(1, 4), replace=False)
    effects = rng.uniform(6, 45, len(causal)) * rng.choice([-1, 1], len(causal))
    y = effects @ study[causal] + rng.standard_normal(study.shape[1])
    return (study @ y.astype(np.float32)).astype(float), causal


def _fit(panel: np.ndarray, z: np.ndarray, settings: Settings) -> tuple[np.ndarray, list, float, bool]:
    p = len(z)
    table = pd.DataFrame({"SNP": [f"rs{j}" for j in range(p)], "CHR": "22", "BP": 1000 * np.arange(1, p + 1)})
    fields = {"sid": table["SNP"], "chromosome": table["CHR"], "bp_position": table["BP"]}
    with tempfile.TemporaryDirectory() as folder:
        to_bed(Path(folder, "panel.bed"), panel.T, properties=fields | {"allele_1": ["A"] * p, "allele_2": ["G"] * p})
        table.assign(A1="A", A2="G", Z=z, N=STUDY).to_csv(Path(folder, "z.tsv"), sep="\t", index=False)
        start = time.process_time()
        fit = fit_summary(Path(folder, "z.tsv"), Path(folder, "panel.bed"), settings)
        sets = sets_of(fit)
        return fit.pip.to_numpy(), sets, time.process_time() - start, fit.converged


def _score(results: list[tuple], truths: list[np.ndarray]) -> dict[str, list]:
    pips, sets, seconds, _ = zip(*results, strict=True)
    return {
        COVERAGE: [np.isin(one, causal).any() for own, causal in zip(sets, truths, strict=True) for one in own],
        TRUE: [j in causal for pip, causal in zip(pips, truths, strict=True) for j in np.flatnonzero(pip > SURE)],
        EXCESS: [pip.sum() - len(causal) for pip, causal in zip(pips, truths, strict=True)],
        SECONDS: list(seconds),
    }


def run(settings: Settings) -> list[Row]:
    rng = np.random.default_rng(20)
    p = settings.shape(PANEL, VARIANTS)[1]
    results = {"slabfit": [], "susie_rss": []}
    truths = []
    for batch in range(settings.repeats(LOCI // SHARING)):
        calls = founders(settings, p, rng)
        panel = mosaics(calls, PANEL, rng)
        study = unit_rows(mosaics(calls, SAMPLES, rng))
        scores, causal = zip(*(_scores(study, rng) for _ in range(SHARING)), strict=True)
        truths += causal
        if not batch:
            _fit(panel, scores[0], settings)
        with peers.start("susie_rss", panel, np.column_stack(scores), 1) as peer:
            for j, z in enumerate(scores):
                results["slabfit"].append(_fit(panel, z, settings))
                answer = peer.ask(j, STUDY, 0, PANEL, 0)
                results["susie_rss"].append((answer.get("pip", np.zeros(p)), peer_sets(answer), answer["cpu"][0], True))
    scored = {program: _score(own, truths) for program, own in results.items()}
    rows = [
        {"Program": program, "True sets": f"{sum(own[COVERAGE])} for {sum(map(len, truths))} effects"}
        | {name: with_error(values) for name, values in own.items()}
        for program, own in scored.items()
    ]
    ours = {name: float(np.mean(values)) for name, values in scored["slabfit"].items()}
    return [
        *rows,
        figure("Converged", tally([result[-1] for result in results["slabfit"]])),
        figure(COVERAGE, ours[COVERAGE], low=0.93),
        figure(TRUE, ours[TRUE], low=0.9),
        figure(EXCESS, ours[EXCESS], high=2),
        figure("Time, over susie_rss's", ours[SECONDS] / np.mean(scored["susie_rss"][SECONDS]), high=1),
    ]
