"""Small problems sent down the paths that only large ones take by themselves."""

from contextlib import contextmanager

import pytest

from proofs.internals import MOVES, PATHS, watch

FORCED = [
    *((name, ["flips"]) for name in ["me with student", "mixture location-scale", "mixture student"]),
    *((name, ["working sets"]) for name in ["prior weights", "row weights", "responses shared", "me regressed"]),
    ("prior weights", ["blocks"]),
    *((name, ["set aside", "working sets"]) for name in ["prior weights", "responses shared"]),
    *((name, ["parts"]) for name in ["responses unstructured", "mixture location", "me regressed"]),
    ("random effects with ar1", ["working sets", "parts"]),
    ("me with student", ["flips", "parts"]),
    *((name, ["pairs"]) for name in ["prior weights", "ar1"]),
    *((name, ["teams", "toggles"]) for name in ["responses unstructured", "responses wishart"]),
    ("responses apart", ["teams", "jumps"]),
    ("responses unstructured", ["teams", "jumps", "parts"]),
    ("responses apart", ["teams", "jumps", "unintegrated"]),
    *((name, ["pairs", "leaps"]) for name in ["normal", "known variance", "inverse gamma", "responses shared"]),
    ("prior weights", ["pairs", "leaps", "unintegrated"]),
    ("responses unstructured", ["teams", "leaps", "parts"]),
    ("responses shared", ["pairs"]),
    *((name, ["one column's teams", "graph toggles"]) for name in ["responses graphical", "responses fixed graph"]),
    *((name, ["stretches"]) for name in ["long graphical", "responses fixed graph"]),
    ("gamma", ["working sets", "blocks"]),
    ("long wishart", ["seldom pairs"]),
    ("ar1", ["coordinates"]),
]
"""Each is a piece's name and some of `PATHS`."""
FORCED_STUDENT = [
    ("student", ["no hard rows", "condensed"]),
    ("student", ["some hard rows", "condensed", "only proposals"]),
    ("student known df", ["some hard rows", "working sets"]),
    ("student known df", ["all hard rows", "parts"]),
    ("student known df", ["column flips", "pairs"]),
]
"""Likewise under a surrogate, whose joint test is in `families/`."""


def some_checked(cases):
    """Every fifth case is marked for `make checked`."""
    return [pytest.param(*case, marks=[] if k % 5 else [pytest.mark.checked]) for k, case in enumerate(cases)]


def case_id(part):
    return part if isinstance(part, str) else ", ".join(part)


@contextmanager
def forced(monkeypatch, paths=(), changes=()):
    """Inside, the sampler takes these paths. On leaving, it must have made each move that they name."""
    for change in (*(change for path in paths for change in PATHS[path]), *changes):
        change(monkeypatch)
    calls = {move: watch(monkeypatch, move) for move in paths if move in MOVES}
    yield
    assert all(calls.values()), {move: len(made) for move, made in calls.items()}
