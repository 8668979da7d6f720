"""Sampling cost beside other samplers.

Cost is CPU seconds times the sum over the candidates of the variance of the inclusion probability between
eight seeds; lower is better. It does not depend on the length of a run, once runs are long enough. Each run
takes about 5 CPU seconds or more on one thread. All samplers have the prior `Bernoulli(10 / p)` and their
own default slabs, so their posteriors differ: a wider slab gives a smaller, more certain model, which is
cheaper to estimate.

| Sampler | Settings |
| --- | --- |
| slabfit | Four chains; its warm-up and set-up are counted |
| BGLR | `BayesC`, unthinned; `BLRCross` on a stored X'X for W1 and W2, `BGLR` for W3 |
| BoomSpikeSlab | `lm.spike` with its adaptive sampler, which holds several p x p matrices |
| millipede | A stored X'X for W1; subsets of 5% of the candidates for W2 and W3 |
| millipede, tau = 2 | W1 again, with a slab a fourteenth as wide as its default, for about slabfit's mean size |

The first tenth of a peer's run is warm-up, and is counted. Its set-up (X'X, and the time of a ten-iteration
run) is not. A peer whose set-up takes longer than a whole run, or that needs more than the memory, is not
measured.

The peers make only hundreds of iterations on W3, so their costs there are rough.

A stuck chain has no variance, so the mean over the seeds is checked against one more run, four times as
long. The gap is their largest difference. The excess is their summed squared difference over what the
variance between seeds predicts: about 1, or a few, if the runs are long enough. The target is against the
cheapest peer whatever its excess.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from matplotlib.axes import Axes

import slabfit as sf
from benchmarks import peers, plots
from benchmarks.fitting import Problem, in_parallel
from benchmarks.rows import NO_TARGET, Row, at_least
from benchmarks.settings import Settings
from benchmarks.workloads import regression
from slabfit.base.arrays import Floats

PEERS = ("BGLR", "BoomSpikeSlab", "millipede")
NARROW = "millipede, tau = 2"
SAMPLERS = ("slabfit", *PEERS, NARROW)
TARGETS = {"W1": 100, "W2": 1_000, "W3": 1_000}
LONG = 4
SHORTEST = 10

# From a number of iterations and a seed to the inclusion probabilities and the CPU seconds.
Sampler = Callable[[int, int], tuple[Floats, float]]


@contextmanager
def _sampler(name: str, x: Floats, y: Floats, settings: Settings) -> Iterator[Sampler]:
    if name != "slabfit":
        program, tau = ("millipede", [2]) if name == NARROW else (name, [])
        with peers.start(program, x, y, threads=1) as peer:

            def ask(iterations: int, seed: int) -> tuple[Floats, float]:
                answer = peer.ask(iterations, seed, *tau)
                return answer["pip"], answer["cpu"].item()

            yield ask
        return
    problem, prior = Problem.plain(x, y), sf.SpikeSlab(size=sf.Bernoulli(10 / x.shape[1]))
    problem.warm(settings)

    def fit(draws: int, seed: int) -> tuple[Floats, float]:
        start = time.process_time()
        pip = problem.fit(settings, prior=prior, draws=draws, seed=seed, max_time=3600).pip.to_numpy()
        return pip, time.process_time() - start

    yield fit


def _calibrate(sample: Sampler, set_up: float, seconds: float) -> tuple[int, tuple[Floats, float]]:
    """Iterations that take `seconds` beyond the set-up, and the first seed's run of that length."""
    iterations = 10 * SHORTEST
    while (spent := (result := sample(iterations, 1))[1] - set_up) < seconds:
        iterations = round(iterations * 1.15 * seconds / max(spent, seconds / 20))
    return iterations, result


def _measure(workload: str, name: str, settings: Settings) -> Row:
    seeds, seconds = (2, 0.2) if settings.quick else (8, 5)
    x, y = regression(settings.workload(workload))
    row = {"Workload": workload, "Sampler": name}
    empty = dict.fromkeys(["Iterations", "CPU (s)", "Mean size", "Cost", "Gap", "Excess"])
    matrix = 8 * x.shape[1] ** 2 / 1e9
    if name == "BoomSpikeSlab" and matrix > 5:
        return row | empty | {"Cost": f"not run: {matrix:.0f} GB a matrix"}
    with _sampler(name, x, y, settings) as sample:
        shortest = sample(SHORTEST, 1)[1]
        if name != "slabfit" and shortest > 10:
            return row | empty | {"Cost": f"not run: {shortest:.0f} s to set up"}
        iterations, first = _calibrate(sample, shortest, seconds)
        runs = [first, *(sample(iterations, seed) for seed in range(2, seeds + 1))]
        long, _ = sample(LONG * iterations, seeds + 1)
    pips, cpu = map(np.array, zip(*runs, strict=True))
    cpu = cpu.mean() - (0 if name == "slabfit" else shortest)
    variance, gap = pips.var(axis=0, ddof=1).sum(), pips.mean(axis=0) - long
    return row | {
        "Iterations": iterations,
        "CPU (s)": cpu,
        "Mean size": pips.sum(axis=1).mean(),
        "Cost": cpu * variance,
        "Gap": np.abs(gap).max(),
        "Excess": gap @ gap / (variance * (1 / seeds + 1 / LONG)),
    }


def _costs(workload: str, rows: list[Row]) -> dict[str, float]:
    return {row["Sampler"]: row["Cost"] for row in rows if row["Workload"] == workload and row.get("CPU (s)")}


def _ratios(workload: str, rows: list[Row]) -> list[Row]:
    costs = _costs(workload, rows)
    ours = costs.pop("slabfit")
    return [
        {"Workload": workload, "Peer": name, "Its cost over slabfit's": cost / ours}
        | (at_least(cost / ours, TARGETS[workload]) if cost == min(costs.values()) else NO_TARGET)
        for name, cost in costs.items()
    ]


def run(settings: Settings) -> list[Row]:
    names = ["W1"] if settings.quick else list(TARGETS)
    # The largest first, so that neither core is left with a long job at the end.
    jobs = [(w, name, settings) for w in names for name in SAMPLERS if w == "W1" or name != NARROW]
    rows = in_parallel(_measure, jobs[::-1])[::-1]
    return rows + [row for workload in names for row in _ratios(workload, rows)]


def plot(rows: list[Row], axes: Axes) -> None:
    """Each sampler's cost on each workload."""
    labels = list(dict.fromkeys(row["Workload"] for row in rows))
    series = {name: [_costs(workload, rows).get(name) for workload in labels] for name in SAMPLERS}
    axes.set_xscale("log")
    plots.bars(axes, labels, series, "Cost, on a log scale (lower is better)")
