"""Hard posteriors.

Default settings but for the trap's size prior, one core a fit. `nci60_krt18` is under "Real data".

- **The empty-model trap.** 100 rows, 200 independent candidates, 20 effects of size 10, noise of variance 1
  and `Complexity(0.5)`. A chain that starts empty explains everything as noise.
- **A hidden pair.** 300 rows and 5,000 candidates. Two are correlated 0.95 and have effects 2 and -2, so
  that neither stands out alone. The rows come in twins with the same response.
- **Two pairs.** The same with a second pair that has the same difference. Swapping the twins turns one pair
  into the other, so the two explain the response equally.
- **Many effects.** 1,000 rows, 5,000 independent candidates, 150 effects of size 1, noise of variance 1.
"""

import operator

import numpy as np

import slabfit as sf
from benchmarks.fitting import Problem, in_parallel, study
from benchmarks.rows import Row, figure, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import independent


def _first_effects(rng: np.random.Generator, n: int, p: int, count: int, size: float) -> Problem:
    x = independent(rng, n, p)
    return Problem.plain(x, x[:, :count] @ rng.choice([-size, size], count) + rng.standard_normal(n))


def trap(rng: np.random.Generator) -> tuple[Problem, dict]:
    """The empty-model trap, and the options of its fit."""
    return _first_effects(rng, 100, 200, 20, 10), {"prior": sf.SpikeSlab(size=sf.Complexity(0.5))}


def _trap(rng: np.random.Generator, settings: Settings) -> dict:
    problem, options = trap(rng)
    fit = problem.fit(settings, **options)
    return {"found": (fit.pip.iloc[:20] > 0.5).all(), "converged": fit.converged}


def _pairs(settings: Settings, pairs: int) -> tuple[np.ndarray, bool]:
    rng = np.random.default_rng(pairs)
    n, p = settings.shape(300, 5_000)
    x = independent(rng, n, p)
    half, noise = np.repeat(rng.standard_normal((2, n // 2)), 2, axis=1)
    half *= np.sqrt(0.025)
    # The part of a pair's mean that the swap keeps, and the part that it negates.
    kept = np.repeat(rng.normal(0, np.sqrt(0.725), n // 2), 2)
    negated = np.outer(rng.normal(0, 0.5, n // 2), [1, -1]).ravel()
    for k, mean in enumerate([kept + negated, kept - negated][:pairs]):
        x[:, 2 * k], x[:, 2 * k + 1] = mean + half, mean - half
    fit = Problem.plain(x, 4 * half + noise).fit(settings)
    return fit.pip.to_numpy()[: 2 * pairs], fit.converged


def _many(settings: Settings) -> tuple[np.ndarray, bool]:
    count = 10 if settings.quick else 150
    fit = _first_effects(np.random.default_rng(0), *settings.shape(1_000, 5_000), count, 1).fit(settings)
    return fit.pip.to_numpy()[:count], fit.converged


def run(settings: Settings) -> list[Row]:
    trapped = study(_trap, settings.repeats(20), settings)
    jobs = [(_many, settings), (_pairs, settings, 1), (_pairs, settings, 2)]
    (many, many_converged), (pair, pair_converged), (two, two_converged) = in_parallel(operator.call, jobs)
    return [
        figure("Trap: data sets with all 20 found", tally(trapped["found"]))
        | target("≥ 95%", trapped["found"].mean() >= 0.95),
        figure("Trap: misses reported as converged", (trapped["converged"] & ~trapped["found"]).sum(), high=0),
        figure("Trap: fits converged", tally(trapped["converged"])),
        figure("Hidden pair: the lower of its two probabilities", pair.min(), low=0.9),
        figure("Hidden pair: converged", pair_converged),
        figure("Two pairs: the four probabilities", ", ".join(f"{pip:.2f}" for pip in two))
        | target("each 0.4 to 0.6", np.abs(two - 0.5).max() <= 0.1),
        figure("Two pairs: converged", two_converged),
        figure(f"Many effects: selected, of {len(many)}", (many > 0.5).sum(), low=145),
        figure("Many effects: converged", many_converged),
    ]
