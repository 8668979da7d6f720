"""False and true credible sets among relatives.

The 1,940 mice of GEMMA's example, and windows of 100 neighbouring variants. Half of each simulated trait's variance
is polygenic, from normal effects of all the variants, on every chromosome. A window has no other effect, or one that
explains 3% of the variance, on a variant of frequency 0.1 or more. Cases and controls are the trait cut at its
median. A false set is one in a window with no such effect.
"""

import numpy as np
import pandas as pd

import slabfit as sf
from benchmarks.mice import cpu_fit, mice
from benchmarks.rows import NO_TARGET, Row, tally, target
from benchmarks.settings import Settings

WINDOW, POLYGENIC, EFFECT = 100, 0.5, 0.03
WHOLE, CUT = 100, 20
"""The windows of a continuous trait, and of the slower fits."""
MODELS = {"Default": None, "Normal()": sf.Normal()}
STUDIES = [
    ("Default", False, False),
    ("Default", False, True),
    ("Default", True, False),
    ("Default", True, True),
    ("Normal()", False, False),
]
"""The errors, whether the trait is cut, and whether the window has an effect."""


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std()


def trial(settings: Settings, genotypes: "sf.Genotypes", number: int, model: str, cut: bool, effect: bool) -> Row:
    """One window. Its number decides the window and the trait, whatever the model."""
    rng, chromosomes = np.random.default_rng(number), genotypes.variants["chromosome"].to_numpy()
    start = rng.choice(np.flatnonzero(chromosomes[: 1 - WINDOW] == chromosomes[WINDOW - 1 :]))
    window = genotypes.choose(np.arange(start, start + WINDOW))
    background = _standard(rng.normal(size=len(chromosomes)) @ genotypes.take(np.arange(len(chromosomes))))
    causal = rng.choice(np.flatnonzero(np.abs(window.frequency - 0.5) <= 0.4), 1)
    share = EFFECT * effect
    y = POLYGENIC**0.5 * background + share**0.5 * _standard(window.take(causal)[0])
    y += (1 - POLYGENIC - share) ** 0.5 * rng.normal(size=len(y))
    data = genotypes.samples.assign(y=y > np.median(y) if cut else y)
    fit, seconds = cpu_fit(settings, "y ~ .", data, candidates=window, errors=MODELS[model])
    members = [name for own in fit.credible_sets()["members"] for name in own]
    found = window.variants.index[causal[0]] in members if effect else bool(members)
    return {"found": found, "converged": fit.converged, "seconds": seconds}


def run(settings: Settings) -> list[Row]:
    rows = []
    with mice(settings) as (bed, _):
        genotypes = sf.genotypes(bed)
        for model, cut, effect in STUDIES:
            trials = pd.DataFrame(
                trial(settings, genotypes, k, model, cut, effect)
                for k in range(settings.repeats(WHOLE if model == "Default" and not cut else CUT))
            )
            rate, settled = trials["found"].mean(), trials["converged"].all()
            goal = target("≥ 90%", rate >= 0.9 and settled) if effect else target("≤ 10%", rate <= 0.1 and settled)
            cells = {
                "Errors": model,
                "Trait": "Cases and controls" if cut else "Continuous",
                "Counted": "The effect is in a set" if effect else "A false set",
                "Windows": tally(trials["found"]),
                "Converged": tally(trials["converged"]),
                "Median CPU (s)": trials["seconds"].median(),
            }
            rows.append(cells | (goal if model == "Default" else NO_TARGET))
    return rows
