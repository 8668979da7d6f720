"""Whether rows show many small effects, for a user who has not said. The choice does not depend on the seed.

Their K costs far more than a sparse fit, so a score test decides whether to pay for it: are the candidates' scores that
a sparse fit leaves larger than chance? Chance is what the same residuals give with random signs. A quick fit settles
most cases. But with fewer rows than candidates it can stop short of many large effects, which a background would then
absorb, so there draws of the sparse posterior have the last word.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor

import numpy as np
from scipy.linalg import orth

from slabfit.base.arrays import Floats
from slabfit.models.observations.assembly import Assembly
from slabfit.sampler import constants
from slabfit.sampler.adapt.search import search
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.chain import Chain, Runner

FEWEST = 100
"""Among fewer candidates a background would absorb real findings, and the sparse effects can be as many as they."""
MOST_CELLS, MOST_RANK = 250_000_000, 5000
"""Beyond these the default goes without."""
FIRST_FLIPS, FLIPS, CLEAR = 3, 32, 3.0
"""The real scores must exceed those of the first few flips, and then the mean of all by so many deviations."""
DRAWS, ROUGH, CLEAR_IN_DRAWS = 8, 0.05, 2.0
"""So many draws, from a chain that is tuned for this precision, must do so by this many on average."""
CHOSEN = (
    "A background was chosen, because the candidates' scores show many small effects. The probabilities are of effects "
    "beyond those, and predictions include both. SpikeSlab(background=False) leaves it out."
)


def shows_small_effects(model: Assembly, pool: Executor, late: Callable[[], bool]) -> bool:
    """Beyond any that the model allows for."""
    rows = model.columns.shape[0]
    count = len(model.live)
    if min(count, model.slab.live) < FEWEST or rows * count > MOST_CELLS or min(rows, count) > MOST_RANK or late():
        return False
    rng = np.random.default_rng(0)
    if _excess(model, *_first_fit(model, late, rng), rng) < CLEAR:
        return False
    if rows > count:
        return True
    named = orth(model.basis.columns.T)
    z = [_excess(model, slopes, named, rng) for slopes in _drawn_slopes(model, pool, late, rng)]
    return bool(np.mean(z) > CLEAR_IN_DRAWS)


def _excess(model: Assembly, slopes: Floats, fitted: Floats, rng: np.random.Generator) -> float:
    """By how many deviations the scores exceed chance, beside the `fitted` basis. Zero if a first flip beats them."""
    if not slopes.any():
        return 0.0
    signs = rng.choice([-1.0, 1.0], (1 + FLIPS, len(slopes)))
    signs[0] = 1.0
    vectors = signs * slopes
    vectors -= vectors @ fitted @ fitted.T
    first = _mean_squares(model, vectors[: 1 + FIRST_FLIPS])
    if first.argmax():
        return 0.0
    chance = np.append(first[1:], _mean_squares(model, vectors[1 + FIRST_FLIPS :]))
    return float((first[0] - chance.mean()) / chance.std())


def _drawn_slopes(
    model: Assembly, pool: Executor, late: Callable[[], bool], rng: np.random.Generator
) -> Iterator[Floats]:
    """Those of some draws of one chain."""
    chain = Chain(model.start(), rng)
    runner = Runner(pool, 1, late, lambda: None)
    warm_up = WarmUp(model.fixed, model.findings, ROUGH, [chain], runner, rng)
    chain.reset(warm_up.tuning, thinning=True)
    for draw in range(1, DRAWS + 1):
        runner.run([chain], draw * constants.ROUND[model.fixed])
        yield chain.state.slopes()


def _first_fit(model: Assembly, late: Callable[[], bool], rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The slopes of the log likelihood by row, (n,), and an orthonormal basis of the fitted columns, (n, any)."""
    state = model.start()
    source = state.sources[0]
    for _ in range(constants.SETTLING):
        state.settle(rng)
    found = model.findings or state.lead(lambda: search(source, source.information(), late), rng)
    source.place(found.best.index, found.best.theta)
    state.settle(rng)
    members = model.columns.take(model.slab.coefficients(model.slab.units(found.best.index)))
    return state.slopes(), orth(np.vstack((model.basis.columns, members)).T)


def _mean_squares(model: Assembly, vectors: Floats) -> Floats:
    """Of each vector's correlations with the candidates."""
    columns = model.columns
    scores = columns.products(vectors) * columns.live
    return scores**2 @ (1 / columns.norms) / np.maximum(np.sum(vectors**2, axis=1), 1e-300)
