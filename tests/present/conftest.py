import functools
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest

import slabfit as sf

matplotlib.use("agg")

SCRIPT = "<script>document.title='run'</script>"
AWKWARD = (SCRIPT, r"cost $\nosuch{$", "\x1b[31mred\u202e\nline", "W" * 150)


def _table():
    """30 groups of 5 rows, shuffled. x0 matters, and so does one of the twins x1 and x2."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(150, 20)), columns=[f"x{j}" for j in range(20)])
    table["x2"] = table.x1
    table["y"] = 2 * table.x0 - table.x1 + rng.normal(size=150)
    table["y2"] = table.y + 3 * table.x3 + rng.normal(size=150)
    table["z"], table["w"] = rng.uniform(size=(2, 150))
    table["g"], table["t"] = np.divmod(np.arange(150), 5)
    return table.sample(frac=1, random_state=0)


def _calls():
    table, rng = _table(), np.random.default_rng(1)
    xs = [f"x{j}" for j in range(20)]
    plain = table[["y", *xs]]
    messy = plain.assign(site=rng.choice(list("abc"), 150), flat=1.0, x5=table.x5.mask(table.t == 0))
    messy["y"] += 3 * (messy.site == "b")
    awkward = pd.DataFrame(rng.normal(size=(150, 4)), columns=AWKWARD)
    awkward = awkward.assign(**{"<b>$y^$": awkward.sum(axis=1) + 0.3 * rng.normal(size=150), "<i>": 1.0})
    humps = plain.assign(y=2 * table.x0 + rng.choice([-3, 3], 150) + 0.5 * rng.normal(size=150))
    gappy = table.assign(y2=table.y2.mask(table.t == 0))
    wide = rng.normal(size=(30, 5000))
    return {
        "normal": ("y ~ .", plain, {"draws": None}),
        "short": ("y ~ .", plain, {"draws": 3}),
        "messy": ("y ~ . + x9", messy, {}),
        "awkward": ("`<b>$y^$` ~ .", awkward, {}),
        "empty": (
            "y ~ 0 + .",
            plain.assign(y=rng.normal(size=150)),
            {"prior": sf.SpikeSlab(sf.Bernoulli(1e-12))},
        ),
        "wide": ("y ~ .", {"y": 9 * wide[:, 4321] + rng.normal(size=30)}, {"candidates": wide}),
        "named": ("y ~ x0 + (1 + t | g)", table, {}),
        "curves": ("y ~ x0 + s(z) + s(w)", table, {"errors": sf.VarianceSpline("z")}),
        "ar1": ("y ~ .", table, {"errors": sf.AR1(time="t", by="g"), "candidates": xs}),
        "long": ("y ~ x0", table, {"errors": sf.Unstructured(position="t", by="g")}),
        "student": ("y ~ me(x0, sd=0.1)", table, {"errors": sf.StudentT(df=3), "weights": "w"}),
        "mixture": ("y ~ .", humps, {"errors": sf.SymmetricMixture()}),
        "graph": ("y + y2 ~ . + s(z)", gappy, {"errors": sf.Graphical(), "candidates": xs}),
    }


@pytest.fixture(scope="session")
def fits():
    """A function from a model's name to its fit, which is made once."""

    @functools.cache
    def fit(name):
        formula, data, options = _calls()[name]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sf.ConvergenceWarning)
            return sf.fit(formula, data, **{"draws": 60, "chains": 2, "threads": 1, "seed": 7} | options)

    return fit


@pytest.fixture(params=list(_calls()))
def model(request):
    return request.param


@pytest.fixture
def script():
    """A column of the "awkward" fit."""
    return SCRIPT
