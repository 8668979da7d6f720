"""The map that carries a graph between two posteriors keeps detailed balance."""

import numpy as np
import pytest

from slabfit.models.errors.graph_transport import Graph, GraphPosterior, transport

EDGE, SD, RATE, COUNT, MOVES = 0.4, 1.5, 0.4, 7, 1500


def _prior(rng, spread, size=150_000):
    upper = np.triu(SD * rng.normal(size=(size, 3, 3)) * (rng.random((size, 3, 3)) < EDGE), 1)
    omega = upper + upper.mT + np.eye(3) * rng.exponential(1 / RATE, (size, 3, 1))
    scales = np.ones((size, 3)) if spread is None else spread * np.sqrt(rng.gamma(2, 0.5, (size, 3)))
    definite = np.linalg.eigvalsh(omega)[:, 0] > 0
    return omega[definite], scales[definite]


def _flow(here, there, omega, scales, rng):
    """The unnormalised mass that moves, times statistics of the graph here and of that there, and its error."""
    precision = omega / scales[:, None] / scales[:, :, None]
    weight = np.linalg.det(precision) ** (COUNT / 2) * np.exp(-np.sum(precision * here.scatter, axis=(1, 2)) / 2)
    moved = []
    for d in rng.choice(len(weight), MOVES, p=weight / weight.sum()):
        graph, gain = transport(start := Graph(omega[d], scales[d]), here, there, rng)
        marks = [
            [1, g.omega[0, 1] != 0, g.omega[1, 2] != 0, g.omega[0, 0] > 2, g.scales[0] > 1] for g in (start, graph)
        ]
        moved.append(np.exp(min(gain, 0)) * np.array(marks))
    share = 1 / MOVES + np.sum(weight**2) / weight.sum() ** 2
    return weight.mean() * np.mean(moved, axis=0), weight.mean() * np.sqrt(np.mean(np.square(moved), axis=0) * share)


@pytest.mark.parametrize("spread", [None, np.array([1.0, 1.3, 0.8])], ids=["fixed scales", "learned scales"])
def test_as_much_flows_each_way(spread):
    rng = np.random.default_rng(0)
    errors = 0.7 * rng.normal(size=(3, COUNT))
    one, other = (
        GraphPosterior(s, COUNT * np.linalg.inv(s + np.eye(3) / 10), COUNT, np.log(EDGE / (1 - EDGE)), SD, RATE, spread)
        for s in (e @ e.T for e in (errors, errors + np.outer([1, 1, 0], rng.normal(size=COUNT))))
    )
    (out, error), (back, its_error) = (_flow(a, b, *_prior(rng, spread), rng) for a, b in [(one, other), (other, one)])
    tolerance = 5 * np.hypot(error, its_error[::-1])
    assert tolerance[0, 0] < 0.4 * out[0, 0]
    assert np.all(np.abs(out - back[::-1]) <= tolerance)
