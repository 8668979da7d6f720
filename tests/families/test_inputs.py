"""Awkward outcomes get the clean fit, or a refusal that names the cause."""

import numpy as np
import pandas as pd
import pytest
from proofs.harness import fit

import slabfit as sf

N = 60


def table(n=N):
    rng = np.random.default_rng(0)
    made = pd.DataFrame(rng.standard_normal((n, 4))).add_prefix("x")
    return made.assign(y=1 * (made["x0"] + rng.logistic(size=n) > 0), t=rng.integers(1, 30, n), g=np.arange(n) % 6)


def quick(formula, data, **options):
    return fit(formula, data, **{"draws": 30, "chains": 1} | options)


CODINGS = {
    "words": lambda y: y.map({0: "no", 1: "yes"}),
    "any case": lambda y: [("No", "YES", "nO", " yes")[value + 2 * (i % 2)] for i, value in enumerate(y)],
    "case before control": lambda y: y.map({0: "control", 1: "Case"}),
    "sorted": lambda y: y.map({0: "alive", 1: "Dead"}),
    "categories": lambda y: pd.Categorical.from_codes(y, ["well", "ill"]),
    "booleans": lambda y: y == 1,
    "boolean text": lambda y: y.map({0: "FALSE", 1: "true"}),
    "one and two": lambda y: y + 1,
    "signs": lambda y: 2 * y - 1,
}


@pytest.mark.parametrize("formula", ["y ~ . - t - g", "Surv(t, y) ~ . - g"])
@pytest.mark.parametrize("coding", CODINGS)
def test_every_coding_of_an_event_gives_the_same_fit(formula, coding):
    coded = table().assign(y=lambda t: CODINGS[coding](t["y"]))
    named = {"event": "ill"} if coding == "categories" and "Surv" in formula else {}
    plain, found = quick(formula, table()), quick(formula, coded, **named)
    pd.testing.assert_frame_equal(found.coef, plain.coef)
    pd.testing.assert_frame_equal(found.predict(coded), plain.predict(table()))


def test_the_event_can_be_chosen_and_is_named():
    coded = table().assign(y=lambda t: t["y"].map({0: "b", 1: "a"}))
    chosen = quick("y ~ x0", coded, event="A")
    pd.testing.assert_frame_equal(chosen.coef, quick("y ~ x0", table()).coef)
    assert "the event is a," in chosen.summary() and "the event is b," in quick("y ~ x0", coded).summary()


def test_the_family_follows_the_response_and_the_errors():
    calls = [
        ("y", {}),
        ("y", {"errors": sf.Normal()}),
        ("t", {}),
        ("cbind(y, t)", {}),
        ("Surv(t, y)", {}),
        ("y + t", {}),
    ]
    found = [quick(f"{response} ~ x0", table(), **options).family for response, options in calls]
    assert found == ["binomial", "gaussian", "gaussian", "binomial", "cox", "gaussian"]


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        ("y ~ x0", {"y": "yes"}, {}, "one class only"),
        ("y ~ x0", {"y": ["yes", "no", "maybe"] * 20}, {"family": "binomial"}, "needs two values"),
        ("y ~ x0", {"y": [0, 1, 2] * 20}, {"family": "binomial"}, "needs two values"),
        ("y ~ x0", {"y": [0, 1, -2] * 20}, {"family": "poisson"}, "is -2 in .*whole numbers"),
        ("y ~ x0", {"y": [0, 1, 2.5] * 20}, {"family": "negative-binomial"}, "is 2.5 in .*whole numbers"),
        ("y ~ x0", {"y": [0, 1, 1e15] * 20}, {"family": "poisson"}, "above the limit"),
        ("cbind(t, 20 - t) ~ x0", {}, {}, "more successes than trials"),
        ("cbind(y, t) ~ x0", {"y": 0}, {}, "no success"),
        ("cbind(y, t) ~ x0", {}, {"family": "poisson"}, 'goes with family="binomial"'),
        ("Surv(t, y) ~ x0", {"y": 0}, {}, "no event"),
        ("Surv(t, y) ~ x0", {"y": False}, {}, "no event"),
        ("Surv(y, t) ~ x0", {}, {}, "times come first"),
        ("Surv(g, t, y) ~ x0", {"t": 5}, {}, "not before"),
        ("Surv(t, y) ~ x0 + I(g > 2) + strata(g)", {}, {}, "baseline hazard absorbs"),
        ("y ~ x0 + strata(g)", {}, {}, "goes with a response Surv"),
        ("t ~ x0", {}, {"family": "cox"}, "needs the response Surv"),
        ("y ~ x0", {}, {"family": "binomial", "errors": sf.CompoundSymmetry("g")}, r"random effect \(1 \| g\)"),
        ("Surv(t, y) ~ x0", {}, {"errors": sf.AR1(by="g")}, r"random effect \(1 \| g\)"),
        ("y ~ me(x0, sd=0.1)", {}, {}, 'family="gaussian" fits them as numbers'),
        ("y ~ x0", {"t": 0.5}, {"weights": "t"}, "counts identical rows"),
        ("y ~ x0", {}, {"event": "dead"}, "not a value of y"),
        ("t ~ x0", {}, {"event": 3}, "event= needs"),
        ("y ~ x0", {}, {"family": "binomal"}, "Did you mean 'binomial'"),
        ("y + t ~ x0", {}, {"family": "poisson"}, "one response"),
        ("t ~ x0 + offset(log(y))", {}, {"family": "poisson"}, "infinite"),
    ],
)
def test_refusals(formula, change, options, message):
    with pytest.raises(sf.InputError, match=message):
        quick(formula, table().assign(**change), **options)


def lonely(t):
    return 1 * (t.index == 3)


@pytest.mark.parametrize(
    ("formula", "response", "options"),
    [
        ("y ~ . - t - g", lambda t: 1 * (t["x0"] > 0), {}),
        ("y ~ . + x0 - t - g", lambda t: 1 * (t["x0"] > 0), {}),
        ("y ~ s(x0)", lambda t: 1 * (t["x0"] > 0), {}),
        ("y ~ . - t - g", lonely, {}),
        ("Surv(t, y) ~ . - g", lonely, {}),
        ("Surv(t - 1, y) ~ . + strata(g)", lambda t: t["y"] * (t["g"] > 0), {}),
        ("Surv(x0, y) ~ . + I(x0 + x1 / 2) - t - g", lambda t: 1, {}),
        ("y ~ . + C(g) - t", lambda t: t["t"] * (t["g"] > 0), {"family": "negative-binomial"}),
        ("y ~ . + C(g) - t", lambda t: 10**6 * (t["g"] > 0) + t["t"] * (t["g"] > 0), {"family": "poisson"}),
    ],
    ids=[
        *("separated", "separated by name", "separated by a smooth", "one case", "one event", "an idle stratum"),
        *("ordered times", "a level of zeros", "millions and zeros"),
    ],
)
def test_hard_outcomes_converge_to_finite_numbers(formula, response, options):
    data = table().assign(y=response)
    result = fit(formula, data, precision=0.02, **options)
    assert result.converged
    assert np.isfinite(result.coef[["mean", "lower", "upper"]]).all(axis=None)
    assert np.isfinite(result.predict(data)).all(axis=None) and np.isfinite(result.residuals()).all()


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_counts_of_a_million_give_their_effects_among_more_candidates_than_rows(family):
    data = table().join(pd.DataFrame(np.random.default_rng(2).standard_normal((N, 300))).add_prefix("w"))
    data["y"] = np.random.default_rng(1).poisson(1e6 * np.exp(2 * data["x0"] - 0.5 * data["x2"]))
    result = fit("y ~ . - t - g", data, family=family)
    assert result.converged and result.selected() in (["x0", "x2"], ["x2", "x0"])
    found = result.coef.loc[["Intercept", "x0", "x2"]]
    assert (np.abs(found["mean"] - [np.log(1e6), 2, -0.5]) < 4 * found["sd"]).all() and (found["sd"] < 0.01).all()


def trial(status, name="status"):
    """x raises the hazard. `status` has the event's value, and then the censored rows'."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal(80)
    return {"time": rng.exponential(np.exp(-x)), name: np.where(np.arange(80) % 4 > 0, *status), "x": x}


@pytest.mark.parametrize(
    "labels", [("DECEASED", "LIVING"), ("1:DECEASED", "0:LIVING"), ("Dead", "Survived"), ("event", "no event")]
)
def test_a_word_for_death_or_an_event_is_the_event(labels):
    result = fit("Surv(time, status) ~ x", trial(labels), draws=20)
    assert f"the event is {labels[0]}; 60 events" in result.summary()


@pytest.mark.parametrize(
    ("status", "name"),
    [
        (("Progressed", "Progression free"), "status"),
        (("relapse", "stable"), "status"),
        (("dead", "died"), "status"),
        ((0, 1), "CNSR"),
        ((1, 0), "cens"),
        (("no", "yes"), "isCensored"),
    ],
)
def test_any_other_status_needs_its_event_named(status, name):
    with pytest.raises(sf.InputError, match="event="):
        fit(f"Surv(time, {name}) ~ x", trial(status, name))
    assert "60 events" in fit(f"Surv(time, {name}) ~ x", trial(status, name), event=status[0], draws=20).summary()
