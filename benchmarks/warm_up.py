"""The one warm-up, which compiles or loads the kernels before anything is timed."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import slabfit as sf

ROWS = 300
SERIES = {"time": "t", "by": "g"}
MODELS = [
    ("y ~ . + z", {}),
    ("skewed ~ . + z", {}),
    ("binary ~ .", {}),
    ("rare ~ .", {}),
    ("count ~ .", {"family": "poisson"}),
    ("count ~ .", {"family": "negative-binomial"}),
    ("grade ~ .", {"family": "ordinal"}),
    ("grade ~ .", {"family": "multinomial"}),
    ("Surv(skewed, binary) ~ .", {}),
]
STRUCTURED = [
    ("y ~ . + s(z) + (1 + z | g)", {}),
    ("y ~ . + me(z, sd=0.3)", {}),
    ("y ~ .", {"errors": [sf.AR1(**SERIES), sf.VarianceSpline("z")]}),
    ("y ~ .", {"errors": sf.MA1(**SERIES)}),
    ("y ~ .", {"errors": sf.CompoundSymmetry("g")}),
    ("y ~ .", {"errors": sf.Unstructured(position="t", by="g")}),
    ("y ~ .", {"errors": sf.SymmetricMixture()}),
    ("y ~ .^2", {}),
    ("y ~ s(.)", {}),
]


@cache
def load_kernels() -> None:
    """Short fits of every kind: to a table with text and rare columns, and to wide matrices in either layout."""
    rng = np.random.default_rng(0)
    wide = rng.standard_normal((ROWS, 1100))
    narrow = pd.DataFrame(wide[:, :8]).add_prefix("x")
    narrow["text"] = rng.choice(list("abcd"), ROWS, p=[0.5, 0.3, 0.18, 0.02])
    narrow["seldom"] = 1.0 * (rng.random(ROWS) < 0.03)
    y = wide[:, 0] + (narrow["text"] == "a") + 2 * narrow["seldom"] + rng.standard_normal(ROWS)
    group, time = np.divmod(np.arange(ROWS), 5)
    table = pd.DataFrame({"y": y, "z": wide[:, 1] + rng.standard_normal(ROWS), "g": group, "t": time})
    table = table.assign(skewed=np.exp(y / 2), binary=y > 0, rare=y > 3, count=rng.poisson(np.exp(y / 2)))
    table["grade"] = np.digitize(y, [0, 1])
    calls = [(model, x) for model in MODELS for x in (narrow, wide)]
    calls += [(model, narrow) for model in STRUCTURED]
    calls += [(MODELS[0], np.asfortranarray(wide)), (MODELS[0], np.asfortranarray(wide > 0, np.int8))]
    with warnings.catch_warnings(action="ignore"):
        for (formula, options), x in calls:
            sf.fit(formula, table, candidates=x, chains=2, threads=1, draws=10, seed=1, progress=False, **options)
