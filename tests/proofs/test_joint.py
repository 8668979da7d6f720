"""Proof 2: every move leaves the joint law of parameters and data alone, and the test sees it when one does not."""

import pytest

import slabfit as sf
from proofs.internals import FAULTS
from proofs.joint import departures
from proofs.paths import FORCED, case_id, forced, some_checked
from proofs.pieces import BY_NAME, MEASURED, V, piece

EXTRA = [
    piece(
        "me with student of a known scale",
        "y ~ . + me(w, sd=0.6)",
        errors=sf.StudentT(df=sf.Gamma(4, 1), variance=1.0),
        term_priors={"w": MEASURED},
        p=1,
        rows=9,
    ),
    piece(
        "me of two in groups",
        "y ~ . + me(w, w2, cov=[[0.3, 0.1], [0.1, 0.2]]) + (1 | h)",
        errors=sf.CompoundSymmetry("g"),
        term_priors={"w": MEASURED, "w2": MEASURED},
        p=1,
        rows=8,
    ),
    piece("responses of like variance", "y1 + y2 ~ .", errors=sf.Normal(V), p=2, rows=10),
]
"""One too large to enumerate, and some in which a planted error stands out, since the variance is never tiny."""
ON_A_SURROGATE = ["student", "student known df"]
"""Their joint test is in `families/`."""
NAMED = {one.name: one for one in [*BY_NAME.values(), *EXTRA] if one.name not in ON_A_SURROGATE}

PLANTED = [
    ("size odds", "inverse gamma", []),
    ("likelihood", "inverse gamma", []),
    ("variance", "inverse gamma", []),
    ("rate", "inverse gamma", []),
    ("flat effects", "inverse gamma", []),
    ("visits", "gamma", ["working sets"]),
    ("blocks", "inverse gamma", ["blocks"]),
    ("set aside", "inverse gamma", ["set aside"]),
    ("parts", "responses unstructured", ["parts"]),
    ("jumps", "responses of like variance", ["teams", "jumps"]),
    ("toggles", "responses wishart", ["teams", "toggles"]),
    *((fault, "inverse gamma", ["pairs", "leaps"]) for fault in ["leaps", "leaps' variance", "leaps' rate"]),
    ("leaps", "responses shared", ["pairs", "leaps"]),
    ("flips", "me with student", ["flips"]),
    ("wide units", "responses shared", []),
    ("coordinates", "ar1", ["coordinates"]),
    ("elliptical", "ar1", []),
    ("effects", "random intercept", []),
    ("several variances", "responses of like variance", []),
    ("likelihood's parameters", "me with student", []),
    ("likelihood's parameters", "me with student of a known scale", []),
    ("student weights", "me with student", []),
    ("mixture clusters", "mixture location", []),
    ("mixture components", "mixture location", []),
    ("mixture sides", "mixture location", []),
    ("inverse wishart", "responses wishart", []),
    ("covariance after toggles", "responses wishart", ["teams", "toggles"]),
    ("imputation", "long wishart", []),
    ("seldom pairs", "long wishart", ["seldom pairs"]),
    ("graph edges", "responses fixed graph", []),
    ("graph toggles' ratio", "responses graphical", ["one column's teams", "graph toggles"]),
    ("graph toggles", "responses fixed graph", ["one column's teams", "graph toggles"]),
    ("stretches", "long graphical", ["stretches"]),
    ("graph scales", "responses graphical", []),
    *((f"bounded graph's {part}", "responses bounded graph", []) for part in ["constant", "entries"]),
    ("graph imputation", "responses fixed graph", []),
    ("true values' gram", "me regressed", []),
    ("true values' deviations", "me in groups", []),
    ("true series", "me with ar1", []),
    ("innovations' weights", "student with ar1", []),
    ("true values' groups", "me in groups", []),
    ("true values' effects", "me regressed", []),
]
"""Each is one of `FAULTS`, a piece, and the paths that lead to it."""
_WANTED = [*((one.name, []) for one in NAMED.values()), *FORCED, *(case[1:] for case in PLANTED)]
CASES = list(dict.fromkeys((name, tuple(paths)) for name, paths in _WANTED))
"""Whatever fails with an error planted must pass without it."""


@pytest.mark.parametrize(("name", "paths"), some_checked(CASES), ids=case_id)
def test_the_joint_law_is_kept(monkeypatch, name, paths):
    with forced(monkeypatch, paths):
        found = departures(NAMED[name])
    assert found.empty, f"\n{found.to_string()}"


@pytest.mark.parametrize(("fault", "name", "paths"), PLANTED, ids=case_id)
def test_a_planted_error_is_caught(monkeypatch, fault, name, paths):
    with forced(monkeypatch, paths, [FAULTS[fault]]):
        assert not departures(NAMED[name]).empty
