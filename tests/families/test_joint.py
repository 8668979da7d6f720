"""Proof 2 for the families and Student t: every move keeps the joint law, and the test sees it when one does not."""

import pytest
from proofs.internals import FAULTS
from proofs.paths import case_id, forced, some_checked

from families.joint import LAWS, departures

ALONE = "only proposals"
PLANTED = [
    ("no correction", "poisson", ["no hard rows", "all rows", ALONE]),
    ("excess", "binomial", ["no hard rows", "condensed", ALONE]),
    ("refusals", "poisson + groups", ["no hard rows", ALONE]),
    ("polya-gamma weights", "binomial", ["some hard rows", "condensed", ALONE]),
    ("polya-gamma weights", "binomial", ["all hard rows", "all rows", ALONE]),
    ("levels' weights", "ordinal", ["some hard rows", ALONE]),
    ("stretched cuts", "ordinal", ["stretch", "no proposals"]),
    ("likelihood's parameters", "ordinal", ["some hard rows", ALONE]),
    ("student latents", "weighted student", ["some hard rows", "all rows", ALONE]),
    ("student latents", "student", ["all hard rows", "all rows", ALONE]),
    ("padding", "poisson", ["some hard rows", "padded", "condensed", ALONE]),
    ("padding's excess", "binomial", ["all hard rows", "padded", "all rows", ALONE]),
    ("condensed gram", "student", ["no hard rows", "condensed", ALONE]),
    ("condensed predictor", "binomial + smooth", ["some hard rows", "condensed"]),
    ("exposures", "cox", ["no hard rows", ALONE]),
    ("drift", "cox", ["some hard rows", "padded", ALONE]),
    ("likelihood's parameters", "negative-binomial", ["some hard rows", "condensed"]),
    ("likelihood's parameters", "weighted student", ["some hard rows", "condensed"]),
    ("elliptical", "binomial + groups", ["some hard rows"]),
    ("one coordinate", "binomial + groups", ["all hard rows", "padded", "one coordinate"]),
    ("effects", "student + groups", ["all hard rows"]),
    ("size odds", "binomial", ["some hard rows", "condensed", ALONE]),
    ("rate", "binomial", ["some hard rows", "condensed", ALONE]),
    ("estimates", "binomial", ["all hard rows", "all rows", ALONE]),
    *((fault, "binomial", ["column flips", "no proposals"]) for fault in ["exact flips", "swaps", "rescaling"]),
    ("exact flips", "cox", ["column flips", "no proposals"]),
    *((fault, "poisson", ["rare flips", "no proposals"]) for fault in ["carriers", "shear"]),
    ("shear", "weighted student", ["rare flips", "condensed"]),
    ("unit flips", "cox + units", ["unit flips", "no proposals"]),
    *((fault, "poisson + units", ["unit flips", "no proposals"]) for fault in ["unit flips", "units' proposal"]),
    ("flips' estimates", "poisson", ["seldom flips"]),
    ("stretch", "binomial", ["stretch", "no proposals"]),
    ("stretch", "student + units", ["stretch", "condensed"]),
    ("stretch at a fixed rate", "binomial + fixed rate", ["stretch", "no proposals"]),
    ("jumps", "binomial", ["pairs", "jumps", "some hard rows", ALONE]),
    ("leaps", "student", ["pairs", "leaps", "condensed", ALONE]),
    ("together", "binomial + units", ["together", ALONE]),
    ("visits", "poisson", ["working sets"]),
    ("parts", "student", ["parts", "all hard rows", "all rows", ALONE]),
    ("condensed parts", "binomial", ["parts", "no hard rows", "condensed", ALONE]),
    ("wide units", "binomial + units", ["pseudo-prior"]),
    ("odds beside", "poisson + units", ["set aside", "condensed"]),
    ("one stratum", "student + products", ["column flips", "no proposals"]),
    ("polygenic stretch", "binomial + kinship", []),
    ("one weight", "binomial + kinship", []),
    ("polygenic shear", "poisson + kinship", ["rare flips"]),
    ("padding", "poisson + kinship", ["rare flips"]),
    ("held normals", "cox + kinship", []),
    ("second model", "weighted student + kinship + groups", []),
]
"""Each is one of `FAULTS`, a model as `joint.Model.named` reads it, and the paths that lead to it."""
FURTHER = [
    *((law, []) for law in LAWS),
    *((f"{law} + kinship", []) for law in ["negative-binomial", "student"]),
    *((f"{law} + kinship + groups", []) for law in ["binomial", "poisson", "negative-binomial", "cox"]),
    ("binomial", ["no hard rows", "all rows", ALONE]),
    ("poisson + units + kinship", ["unit flips"]),
    ("negative-binomial + units", ["unit flips", "no proposals", "working sets"]),
    ("binomial + products + units", ["unit flips", "condensed"]),
    ("poisson + groups", ["all hard rows", "one coordinate"]),
    ("ordinal + kinship + groups", []),
    ("cox + groups", ["all hard rows"]),
    ("cox + kinship + gaussian intercept", []),
    ("negative-binomial + groups", ["working sets", "some hard rows"]),
    ("binomial + products", ["working sets", "pairs of both strata", "condensed"]),
    ("binomial + gaussian intercept", ["stretch"]),
    ("student", ["parts", "pairs", "rare flips"]),
]
CASES = list(dict.fromkeys((name, tuple(paths)) for name, paths in [*FURTHER, *(case[1:] for case in PLANTED)]))
"""Whatever fails with an error planted must pass without it."""


@pytest.mark.parametrize(("name", "paths"), some_checked(CASES), ids=case_id)
def test_the_joint_law_is_kept(monkeypatch, name, paths):
    with forced(monkeypatch, paths):
        found = departures(name)
    assert found.empty, f"\n{found.to_string()}"


@pytest.mark.parametrize(("fault", "name", "paths"), PLANTED, ids=case_id)
def test_a_planted_error_is_caught(monkeypatch, fault, name, paths):
    with forced(monkeypatch, paths, [FAULTS[fault]]):
        assert not departures(name).empty
