"""Making a plan from rough inclusion probabilities."""

import math

import numpy as np
from scipy.sparse import csr_array

from slabfit.base.arrays import Floats, Ints
from slabfit.sampler import constants
from slabfit.sampler.moves.tuning import Approximation, Plan
from slabfit.sampler.selection.slab import Slab
from slabfit.sampler.selection.source import PlainCandidates, Source


def make_plan(
    source: Source,
    fixed: bool,
    guess: Floats,
    size: float,
    teams: Ints,
    effort: float,
    typical: Floats,
    approximation: Approximation | None,
) -> Plan:
    """`size` is the expected size of the support, and `fixed` says whether the Gram matrix is."""
    slab = source.support.slab
    rows = source.candidates.shape[0]
    large = size > constants.ONE_BLOCK and slab.width == 1 and not slab.grouped
    held = approximation is not None and approximation.latent_share > constants.HELD
    chance = _chances(slab, guess, size, fixed, held)
    chance[teams[teams >= 0]] = 1.0
    usual = np.all((slab.single & slab.strata[0])[teams] | (teams < 0), axis=1)
    leader = find_leaders(source.candidates, guess, math.ceil(2 * size)) if large else np.zeros(0, np.int64)
    part = int(np.clip(constants.PART_CELLS / rows, *constants.PART)) if large and not fixed else 0
    blocks = math.ceil(2 * size / constants.ONE_BLOCK) if large and fixed else 1
    pieces = max(chance.sum() / part, 1.0) if part else blocks
    # The size changes only through the base that drops nobody, so that base is taken as often as all
    # the members that come and go.
    loose = max(size - float(np.sum(guess[guess > 0.9])), 0.0)
    stay = max(1.0, loose / pieces)
    aside = np.zeros(len(guess)) if large else _aside(slab, guess, teams, float(chance @ slab.widths))
    moving = max(size - float(aside @ guess), loose)
    steps = math.ceil(moving / pieces + stay) + 2
    iterations = constants.KEPT[fixed]
    # Without a sure member, few candidates are worth weighing.
    passes = (steps + moving / pieces + 1) * (1 - 0.6 * (moving - loose) / (moving + stay))
    width = part or float(chance @ slab.widths)
    cost = passes * slab.mean_width * (width + 50) + float(aside @ slab.widths) * width**2 / constants.FACTOR_PRODUCTS
    if part:
        iterations = max(part // constants.UNITS_PER_ITERATION, 1)
    elif not fixed:
        read = min(width, slab.columns)
        budget = constants.OVERHEAD + rows * read * (1 / constants.CELLS + read / constants.PRODUCTS)
        iterations = min(math.ceil(effort * budget / cost), constants.MOST_ITERATIONS)
    if slab.reported:
        source.candidates.expect(chance.reshape(slab.responses // slab.width, -1).sum(axis=0)[slab.group_of])
    lengths = (part, blocks, iterations, steps, stay)
    return Plan(
        guess,
        chance,
        size,
        teams[usual],
        effort,
        leader,
        *lengths,
        slab.reported,
        teams[~usual],
        width,
        cost,
        aside,
        typical,
        approximation is not None,
    )


def _aside(slab: Slab, guess: Floats, teams: Ints, width: float) -> Floats:
    """The sure units, if they are enough to repay their factorisation."""
    aside = np.clip((guess - constants.SURE) / (1 - constants.SURE), 0.0, 1.0)
    aside *= 1 - constants.LEAST_MOVED / np.sqrt(slab.widths)
    aside[teams[teams >= 0]] = 0.0
    worthwhile = aside @ slab.widths >= max(
        constants.LEAST_ASIDE, guess @ slab.widths / 4, width / constants.ASIDE_WIDTH
    )
    return aside * worthwhile


def _chances(slab: Slab, guess: Floats, size: float, fixed: bool, held: bool) -> Floats:
    live = slab.weights > 0
    if slab.live <= constants.EVERYTHING[fixed]:
        # A unit costs about the square of its width.
        chance = np.minimum(constants.WIDE_FACTOR * guess + (constants.NARROW / slab.widths) ** 2, 1.0)
        return np.where(chance > constants.NEARLY_ALWAYS, 1.0, np.maximum(chance, constants.LEAST_WIDE_CHANCE)) * live
    loose = np.sum(guess[guess < 0.9])
    least = constants.LEAST_FACTOR / (2 if held else 1)
    # The working set is sized for the likely units. Wider ones, such as bends among lines, come more seldom.
    width = math.exp(np.average(np.log(slab.widths), weights=(guess + 1e-300) * live))
    seldom = np.minimum(width / slab.widths, 1.0)
    wanted = np.clip(constants.PER_LOOSE * loose, *constants.WORKING_SET[fixed]) / math.sqrt(width)
    # With the first j units always in, the rest share what is left in proportion to their probabilities.
    top = max(min(int(wanted), len(guess)), 1)
    ranked = np.sort(np.partition(guess, -top)[-top:])[::-1]
    factors = (wanted - np.arange(top)) / np.maximum(guess.sum() - np.cumsum(ranked) + ranked, 1e-12)
    factor = max(float(factors[np.argmax(factors * ranked <= 1)]), least)
    # Among many weak effects, the time is better spent on rare units: one that is seldom visited seldom leaves.
    always = constants.ALWAYS * (3.0 if held else min(max(size / constants.ONE_BLOCK, 1.0), 3.0))
    explorers = max(constants.EXPLORERS[fixed] / math.sqrt(width), loose)
    if size > constants.ONE_BLOCK and not fixed:
        # Sure members make a block costly, so more visitors add little to it.
        factor = max(factor, least * size / max(loose, size / constants.MOST_BOOST))
        explorers = max(explorers, size)
    visits = np.maximum(factor * seldom, least) * guess + (guess / always) ** 2 + explorers * seldom / slab.live
    chance = np.minimum(visits, 1.0) * live
    chance[chance > constants.NEARLY_ALWAYS] = 1.0
    return chance


def find_leaders(candidates: PlainCandidates, guess: Floats, most: int) -> Ints:
    """For each column, the likeliest of up to `most` leaders that it is close to, or else itself."""
    p = candidates.shape[1]
    best = guess.reshape(-1, p).max(axis=0)
    count = min(most, constants.MOST_CORRELATIONS // p, np.count_nonzero(best > constants.LIKELY))
    likely = np.argsort(-best, kind="stable")[:count]
    leader = np.arange(p)
    led = np.zeros(p, bool)
    for column, correlations in zip(likely, candidates.correlations(likely), strict=True):
        if not led[column]:
            close = (np.abs(correlations) > constants.CLOSE) & ~led
            leader[close] = column
            led[close] = True
    return leader


def typical_variances(slab: Slab, draws: csr_array, earlier: Floats) -> Floats:
    """(units,): the geometric mean of each one's squared coefficients in a response, over the draws that it is in."""
    draw = np.repeat(np.arange(draws.shape[0]), np.diff(draws.indptr))
    squares = csr_array((draws.data**2, (draw, slab.unit_of(draws.indices))), (draws.shape[0], len(earlier)))
    counts = np.bincount(squares.indices, minlength=len(earlier))
    logs = np.bincount(squares.indices, np.log(squares.data / slab.width + 1e-300), len(earlier))
    return np.where(counts > 0, np.exp(logs / np.maximum(counts, 1)), earlier)
