"""`check_prior` against the conditions that it cites."""

import math

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit.theory.conditions.mixture import check_mixture
from slabfit.theory.scenarios import SCENARIOS

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
VERDICTS = {"m": "meets", "f": "fails", "?": "cannot be decided"}
QUICK = {"chains": 1, "draws": 16, "threads": 1, "seed": 1}
THEOREMS = dict(zip(SCENARIOS, (7, 8, 9, 10, 10, 10, 11, 12, 13, 14, math.nan), strict=True))


def spelled(letters):
    return [VERDICTS[letter] for letter in letters.replace(" ", "")]


def row(table, text):
    (name,) = [name for name in table.index if text in name]
    return table.loc[name]


def checked(model, priors="papers", change=lambda data: data, add="", **options):
    sim = sf.simulate(model, n=60, p=6, s=2, seed=1, priors=priors)
    fit = sf.fit(sim.formula + add, data := change(sim.data), **sim.options | QUICK | options)
    return sf.theory.check_prior(fit), data


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (sf.SpikeSlab.theory(), "m mm? mmm?"),
        (sf.SpikeSlab(), "m fff ffff"),
        (sf.SpikeSlab(sf.Complexity(1.0), 3.0), "m mf? m?m?"),
        (sf.SpikeSlab(sf.Complexity(2.0), 0.01, {"x0": 2}), "f mm? ?mf?"),
        (sf.SpikeSlab(sf.BetaBinomial(1, 1600), 100.0), "m ??? m?f?"),
    ],
)
def test_the_candidates_prior(prior, expected):
    x = np.random.default_rng(0).standard_normal((30, 41))
    fit = sf.fit("y ~ .", {"y": x[:, 40]}, candidates=x[:, :40], prior=prior, **QUICK)
    assert sf.theory.check_prior(fit)["verdict"].tolist()[:8] == spelled(expected)


def test_the_constants_of_4_give_back_the_rate_and_n_counts_subjects():
    table, data = checked("correlation", prior=sf.SpikeSlab(sf.Complexity(2), 0.02))
    norm = np.linalg.norm(data.filter(like="x"), axis=0).max()
    assert norm / 6 ** row(table, "lower limit")["value"] == pytest.approx(0.02)
    assert row(table, "upper limit")["value"] * norm / math.sqrt(60) == pytest.approx(0.02)
    assert row(table, "(C5*)")["value"] == pytest.approx(2 * math.log(6) / 60)
    assert row(table, "(C10*)")["value"] == pytest.approx(2**5 * math.log(6) ** 3 / 60)
    phi1 = sf.theory.compatibility(data.filter(like="x"), 4).phi1
    assert phi1 - 1e-9 <= row(table, "compatibility")["value"] < 1.1 * phi1


@pytest.mark.parametrize("model", SCENARIOS)
def test_the_papers_setting_fails_nothing_and_the_default_nuisance_priors_fail(model):
    table = checked(model)[0]
    assert "fails" not in set(table["verdict"]), table[table["verdict"] == "fails"]
    assert table.loc["model", "verdict"] == "meets"
    assert table.loc["model", "value"] == pytest.approx(THEOREMS[model], nan_ok=True)
    priors = table.index.str.contains("prior of|base measure")
    assert priors.any() and set(table["verdict"][priors]) == {"meets"}
    usual = checked(model, "default", prior=sf.SpikeSlab.theory())[0]
    assert set(usual["verdict"][usual.index.str.contains("prior of|base measure")]) == {"fails"}


@pytest.mark.parametrize(
    ("model", "options", "verdict", "reason"),
    [
        ("correlation", {"add": " + visit"}, "?", "Theorem 10, whose model is without named terms"),
        ("correlation", {"errors": sf.AR1()}, "?", "No theorem"),
        ("graphical", {"change": lambda data: data[1:]}, "?", "without missing responses"),
        ("unknown-density", {"errors": sf.StudentT()}, "f", "errors other than"),
        ("unknown-density", {"errors": sf.SymmetricMixture()}, "f", "errors other than"),
    ],
)
def test_models_outside_the_theorems(model, options, verdict, reason):
    found = checked(model, **options)[0].loc["model"]
    assert found["verdict"] == VERDICTS[verdict] and reason in found["reason"]


IG = sf.InverseGamma(2, 1)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (sf.MixturePrior(), "f fff fmf ff"),
        (sf.MixturePrior(1.0, IG, 2, None, 1.0), "m fmf mmm ff"),
        (sf.MixturePrior(1.0, IG, 6, 4.0, 1.0, 20.0), "m ?m? mmm mm"),
        (sf.MixturePrior(1.0, IG, 6, 4.0, 1.0, 100.0), "m mm? mmm mm"),
        (sf.MixturePrior(1.0, sf.Gamma(2, 2), 6, 40.0, 1.0, 200.0), "m ?m? fmf f?"),
    ],
)
def test_the_mixtures_conditions_4_to_10(prior, expected):
    assert [found.verdict for found in check_mixture(prior, 100).values()] == spelled(expected)


def test_the_mixtures_constants():
    table, data = checked("unknown-density")
    values = {number: row(table, f"Lin {number}")["value"] for number in ("(4)", "(5)", "(6)", "(8)", "(9)", "(10)")}
    assert list(values.values()) == pytest.approx([math.log(60) ** 2 / 60, 2, 3, 6, 1, 4])
    largest = data.filter(like="x").abs().max(axis=None)
    assert row(table, "entries")["value"] * math.sqrt(math.log(6)) == pytest.approx(largest)


@pytest.mark.parametrize(
    ("model", "change", "condition"),
    [
        ("correlation", lambda data: data.assign(x5=data.x4), "compatibility"),
        ("missing-responses", lambda data: data[data.visit != data.subject % 2], "missing responses"),
        ("mixed", lambda data: data.assign(t=data.t.mask(data.subject == 0, 0.3)), "random effects' columns"),
    ],
)
def test_a_design_can_fail(model, change, condition):
    assert row(checked(model, change=change)[0], condition)["verdict"] == "fails"


def test_the_conditions_on_groups():
    table, data = checked("moving-average", change=lambda data: data[(data.subject < 20) | (data.visit < 2)])
    assert row(table, "groups' sizes")["value"] == pytest.approx(3 * 60 / len(data))
    assert row(checked("mixed")[0], "random effects' columns")["value"] == pytest.approx(2)


@pytest.mark.parametrize(("a", "verdict"), [(1.1, "?"), (1.4, "?"), (1.6, "m")])
def test_c12_counts_the_size(a, verdict):
    """Eight effects among 60 candidates: s* is p^0.51."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 60))
    y = x[:, :8].sum(axis=1) + rng.standard_normal(200)
    fit = sf.fit("y ~ .", {"y": y}, candidates=x, prior=sf.SpikeSlab.theory(a), **QUICK)
    assert row(sf.theory.check_prior(fit), "(C12)")["verdict"] == VERDICTS[verdict]


@pytest.mark.parametrize(("model", "value"), [("compound-symmetry", 200), ("correlation", math.log(200) / math.log(6))])
def test_large_groups_are_not_said_to_be_bounded(model, value):
    sim = sf.simulate(model, n=10, p=6, s=2, seed=1, priors="papers", dimension=200)
    found = row(sf.theory.check_prior(sf.fit(sim.formula, sim.data, **sim.options | QUICK)), "groups' sizes")
    assert (found["verdict"], found["value"]) == (VERDICTS["?"], pytest.approx(value))


def test_the_growth_conditions_of_lee_chae_and_lin():
    table, data = checked("unknown-density", prior=sf.SpikeSlab(sf.Complexity(2), 0.5))
    numbers = sf.theory.compatibility(data.filter(like="x"), 2)
    root = 2 * math.log(6) / math.sqrt(60)
    assert row(table, "restricted eigenvalue")["value"] == pytest.approx(numbers.phi2)
    assert row(table, "Corollary 2")["value"] == pytest.approx(root / numbers.phi1)
    assert row(table, "a small rate")["value"] == pytest.approx(0.5 * root)


def test_the_growth_conditions_of_theorems_8_12_and_13():
    log_p = math.log(6)
    table = checked("missing-responses")[0]
    c_n = row(table, "missing responses")["value"]
    assert row(table, "seen together")["value"] == pytest.approx(c_n * 4 * (2 * log_p) ** 3 / 60)
    table = checked("graphical")[0]
    size = row(table, "the graph, for rates")["value"] * 60 / log_p
    assert 4 <= size * log_p / math.log(60) <= 10
    assert row(table, "the graph, for normality")["value"] == pytest.approx(size**5 * log_p**3 / 60)
    size = 6 * math.log(60) / log_p
    assert row(checked("heteroskedastic")[0], "Theorem 13")["value"] == pytest.approx(6 * size**5 * log_p**3 / 60)


def test_a_saved_fit_is_checked_without_its_candidates(tmp_path, monkeypatch):
    monkeypatch.setattr("slabfit.results.storage.WHOLE_MATRIX_BYTES", 0)
    sim = sf.simulate("partial-linear", n=60, p=300, s=2, seed=1, priors="papers")
    fit = sf.fit(sim.formula, sim.data, **sim.options | QUICK)
    fit.save(tmp_path / "fit.slabfit")
    whole, saved = (sf.theory.check_prior(one) for one in (fit, sf.load(tmp_path / "fit.slabfit")))
    name = row(saved, "compatibility").name
    assert "not saved" in saved.loc[name, "reason"]
    pd.testing.assert_frame_equal(whole.drop(name), saved.drop(name))


@pytest.mark.parametrize(
    ("errors", "cited"),
    [(sf.StudentT(df=4.0), False), (sf.SymmetricMixture(), False), (sf.SymmetricMixture("location"), True)],
)
def test_only_the_location_mixture_has_the_limits_of_lee_chae_and_lin(errors, cited):
    sim = sf.simulate("unknown-density", n=40, p=2, s=1, seed=1)
    fit = sf.fit(sim.formula, sim.data, errors=errors, **QUICK)
    for support, result in ((None, "Theorem 3"), (["x0"], "Corollary 3")):
        theorem = sf.theory.normal_approximation(fit, support=support, points=16).theorem
        assert theorem == f"Lee, Chae and Lin, {result}" if cited else theorem.startswith("None")
