"""Seeds, threads, stopping, and the verdict."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from proofs.internals import assembled
from scipy.sparse import csc_array

import slabfit as sf
from slabfit.jit.kernels.special import draw_coefficient, draw_variance
from slabfit.jit.stopwatch import Stopwatch
from slabfit.sampler import constants
from slabfit.sampler.adapt.warmup import WarmUp
from slabfit.sampler.engine.chain import Chain
from slabfit.sampler.engine.convergence import diagnose
from slabfit.sampler.engine.history import History, Recorded
from slabfit.sampler.regression.columns import Columns
from slabfit.sampler.regression.fixed import FixedSource
from slabfit.sampler.slices import slice_step

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


def fit(formula="y ~ .", **options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 1500))
    table = {"y": x[:, 3] + rng.normal(size=60), "g": np.arange(60) // 4}
    return sf.fit(formula, table, candidates=x, progress=False, **options)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . + (1 | g)"])
def test_the_seed_decides_the_numbers_and_the_threads_do_not(formula):
    first = fit(formula, draws=40, threads=1)
    again, other = (
        fit(formula, draws=40, threads=3, seed=first.seed),
        fit(formula, draws=40, seed=first.seed + 1),
    )
    pd.testing.assert_frame_equal(first.coef, again.coef, check_exact=True)
    assert not first.pip.equals(other.pip)


@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (3, 37)])
def test_a_fixed_run_keeps_that_many_draws_and_is_not_called_converged(chains, draws):
    with pytest.warns(sf.ConvergenceWarning, match=f"draws={draws}"):
        result = fit(chains=chains, draws=draws, seed=1)
    assert len(result.draws(["x3"])) == chains * draws
    assert not result.converged


def test_running_out_of_time_returns_a_result_and_says_what_is_unsettled():
    with pytest.warns(sf.ConvergenceWarning, match="max_time.*Monte Carlo error"):
        result = fit(max_time=1e-6, seed=1)
    assert not result.converged
    assert result.pip.between(0, 1).all()


def test_two_seeds_differ_as_their_errors_say():
    first, second = fit(seed=1), fit(seed=2)
    assert first.converged and second.converged
    assert first.pip_mcse.max() < 0.01
    z = ((first.pip - second.pip) / np.hypot(first.pip_mcse, second.pip_mcse + 1e-5)).abs()
    assert z.max() < 6
    assert 0.2 < np.sqrt(np.mean(z**2)) < 1.3


def test_chains_that_disagree_or_drift_fail_the_diagnosis():
    draws = np.random.default_rng(0).normal(size=4000)
    assert diagnose("a", draws, 4).shortfall <= 1
    assert diagnose("a", draws + np.repeat([0, 0, 0, 0.6], 1000), 4).shortfall > 1
    assert diagnose("a", draws + np.linspace(0, 1, 4000), 1).shortfall > 1
    assert diagnose("a", np.repeat([0.0, 0, 1, 1], 1000), 4).shortfall > 1
    assert diagnose("a", np.ones(4000), 4).shortfall == 0


@pytest.mark.parametrize("stride", [1, 7, 640])
def test_thinning_keeps_evenly_spaced_draws_whenever_they_are_collected(monkeypatch, stride):
    monkeypatch.setattr(constants, "MOST_DRAWS", 32)
    history = History(parts := [Recorded(), Recorded()], thinning=True)
    for number in range(1, 641):
        parts[0].kept, parts[1].kept = [number], [number] * (number % 3)
        history.step(np.random.default_rng(0))
        if number % stride == 0 or number == 640:
            history.collect()
    first, second = history.columns(history.count)
    np.testing.assert_array_equal(first.values, kept := np.arange(1, 641, 32))
    np.testing.assert_array_equal(second.values, np.repeat(kept, kept % 3))


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . + (1 | g)"])
def test_the_length_of_a_turn_in_the_loop_changes_no_number(monkeypatch, formula):
    first = fit(formula, seed=1, precision=0.03)
    monkeypatch.setattr(constants, "TURN", 0.0)
    pd.testing.assert_frame_equal(first.coef, fit(formula, seed=1, precision=0.03).coef, check_exact=True)


@pytest.mark.parametrize("model", ["binomial", "poisson", "cox", "student", "kinship"])
def test_neither_turns_nor_threads_change_a_number_under_a_surrogate(monkeypatch, model):
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(size=(200, 70)), rng.random((200, 10)) < 0.04])
    table = pd.DataFrame({"y": 1 * (x[:, 0] + x[:, 70] + rng.logistic(size=200) > 1), "t": rng.random(200)})
    errors = {"student": sf.StudentT(), "kinship": sf.Kinship(x[:, 1:] @ x[:, 1:].T / 70)}.get(model)
    family = {"student": "gaussian", "kinship": "binomial"}.get(model, model)
    formula = {"cox": "Surv(t, y) ~ .", "student": "t ~ ."}.get(model, "y ~ .")
    options = {"candidates": x, "errors": errors, "family": family, "draws": 100, "seed": 1, "progress": False}
    first = sf.fit(formula, table, threads=1, **options)
    monkeypatch.setattr(constants, "TURN", 0.0)
    pd.testing.assert_frame_equal(first.coef, sf.fit(formula, table, threads=2, **options).coef, check_exact=True)


@pytest.mark.parametrize(
    "stored",
    [np.asfortranarray, np.float32, np.int8, np.int16, csc_array, lambda x: np.repeat(x, 2, axis=1)[:, ::2]],
)
def test_however_a_matrix_is_stored_the_same_columns_are_read(stored):
    rng = np.random.default_rng(0)
    x, y, columns = rng.integers(3, size=(40, 30)) * 1.0, rng.normal(size=40), np.array([7, 0, 29, 7])
    for missing in ([], [3]):
        y[missing], kept = np.nan, np.delete(x, missing, axis=0)
        read = assembled("y ~ .", {"y": y}, stored(x)).columns
        expected = ((kept - kept.mean(axis=0)) / read.scale).T[columns]
        np.testing.assert_allclose(read.take(columns), expected, atol=1e-12)
        read.expect((np.arange(30) < 10) * 1.0)
        np.testing.assert_allclose(read.take(columns), expected, atol=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_an_interrupt_ends_an_endless_run():
    code = """
import signal, numpy as np, slabfit as sf
from slabfit.sampler.engine.chain import Chain
signal.signal(signal.SIGINT, signal.default_int_handler)
advance = Chain.advance
def announced(chain, blocks):
    if chain.blocks <= 10 < chain.blocks + blocks:
        print("sampling", flush=True)
    advance(chain, blocks)
Chain.advance = announced
x = np.random.default_rng(0).normal(size=(30, 9))
sf.fit("y ~ .", {"y": x[:, 0]}, candidates=x[:, 1:], precision=1e-9, max_time=float("inf"), progress=False)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            assert b"sampling" in child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chains": 0}, "chains must be"),
        ({"draws": 2.5}, "draws must be"),
        ({"precision": 0}, "precision must"),
        ({"max_time": -1}, "max_time must"),
        ({"seed": -1}, "seed must"),
        ({"errors": "ar1"}, "errors must be"),
        ({"errors": sf.Normal}, "errors must be"),
        ({"prior": sf.Geometric(2)}, "prior must be"),
        ({"term_priors": {"Intercpt": sf.Gaussian()}}, "Did you mean 'Intercept'"),
        ({"prior": sf.SpikeSlab(weights={"X_1499": 2})}, "Did you mean 'x1499'"),
        ({"draws": 10**13}, "memory"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(sf.InputError, match=message):
        fit(**options)


def test_a_restart_that_time_cuts_short_loses_no_draws(monkeypatch):
    elapsed, learn = [0.0], WarmUp.learn

    def learn_late(warm_up):
        elapsed[0] += 1e6 * (warm_up._chains[0].blocks > 10)
        return learn(warm_up)

    monkeypatch.setattr(WarmUp, "learn", learn_late)
    monkeypatch.setattr(Stopwatch, "seconds", lambda clock: elapsed[0])
    assert len(fit(precision=1e-6, seed=1).draws(["x3"])) == 4 * 16 * 48


def test_rejection_loops_end_on_arguments_that_are_not_finite():
    rng = np.random.default_rng(0)
    assert np.isnan(draw_coefficient(np.nan, 1.0, 1.0, rng))
    assert np.isnan(draw_variance(1.0, 1.0, np.nan, 1e-10, rng))
    assert slice_step(lambda x: np.nan, 50.0, 1e-3, rng) == 50.0


def test_a_state_that_is_not_finite_is_an_error(monkeypatch):
    multiply = FixedSource.multiply
    monkeypatch.setattr(FixedSource, "multiply", lambda self, part: multiply(self, part) or setattr(part, "yy", np.nan))
    with pytest.raises(sf.InputError, match="not finite"):
        fit()


@pytest.mark.parametrize("errors", [None, sf.AR1()])
def test_once_the_time_is_up_warm_up_takes_no_step_and_each_chain_one(monkeypatch, errors):
    steps, advance = [], Chain.advance
    monkeypatch.setattr(Chain, "advance", lambda self, blocks: steps.append(blocks) or advance(self, blocks))
    monkeypatch.setattr(Columns, "sketch", None)
    assert not fit(max_time=1e-9, errors=errors).converged
    assert steps == [1] * 4


@pytest.mark.parametrize("unit", [1e-23, 1e30])
def test_free_parameters_may_start_far_from_zero(unit):
    x = np.random.default_rng(0).normal(size=(60, 4))
    prior, y = sf.SpikeSlab(rate=1 / unit), unit * (2 * x[:, 0] + x[:, 3])
    options = {"errors": sf.AR1(), "standardize": False, "draws": 100, "seed": 1, "progress": False}
    result = sf.fit("y ~ .", {"y": y}, candidates=x[:, :3], prior=prior, **options)
    assert result.pip["x0"] > 0.99 and 0.5 < result.nuisance.loc["sigma2", "mean"] / unit**2 < 2


def test_the_tuning_shows_each_moves_acceptance_and_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("abcdef"))
    options = {"draws": 200, "chains": 2, "threads": 1, "seed": 0}
    weak = sf.fit("y ~ .", table.assign(y=rng.normal(size=200)), errors=sf.Normal(), **options).tuning
    certain = table.assign(y=table.sum(axis=1) + rng.normal(size=200))
    strong = sf.fit("y ~ .", certain, errors=sf.Normal(), **options).tuning
    assert weak.moves.loc["down-up step", "acceptance"] > 0.1
    assert strong.moves.loc["down-up step", "acceptance"] == 0
    assert strong.settings["expected size of the model"] == pytest.approx(6, abs=0.5)

    binary = sf.fit("y ~ .", table.assign(y=table.a + rng.logistic(size=200) > 0), **options)
    assert 0.3 < binary.tuning.moves.loc["candidates from the surrogate", "acceptance"] <= 1
    assert "" not in binary.tuning.moves.index
    binary.save(tmp_path / "fit.slab")
    assert repr(sf.load(tmp_path / "fit.slab").tuning) == repr(binary.tuning)
