"""Quiet fits, and comparisons whose tolerance is the Monte Carlo error."""

import os
import warnings

import numpy as np
import pandas as pd

import slabfit as sf

EFFORT = int(os.environ.get("SLABFIT_PROOF_EFFORT", "1"))
"""Multiplies the draws of the enumeration and the steps of the joint test."""
SEED = int(os.environ.get("SLABFIT_PROOF_SEED", "1"))
"""Of the samplers and of the joint test. The proofs must hold for any."""
SIGMAS = 5.0
"""A run makes some thousands of comparisons, with errors that are themselves estimated."""
BATCHES = 30
RARE = 4
"""An event that so few draws are expected to show may be missed, and its error with it."""


def fit(formula, table, **options):
    """On one thread and without a bar. A run of fixed length need not have converged."""
    with warnings.catch_warnings():
        if "draws" in options:
            warnings.simplefilter("ignore", sf.ConvergenceWarning)
        return sf.fit(
            formula, table, **({"threads": 1, "progress": False, "seed": SEED, "max_time": 120 * EFFORT} | options)
        )


def label(key):
    return key if isinstance(key, str) else ":".join(key)


def draws_of(result):
    """Every coefficient and nuisance parameter, with (response, name) written `response:name`."""
    keys = [*result.coef.index, *result.nuisance.index]
    draws = pd.DataFrame(result.draws(keys).to_numpy(), columns=[label(key) for key in keys])
    return draws.assign(**_bend_coefficients(result))


def _bend_coefficients(result):
    """They take the place of the bends' sizes."""
    design, found = result.design, {}
    for r, response in enumerate(design.responses):
        for j in design.bend_columns.ravel():
            key = (response, design.candidates[j]) if len(design.responses) > 1 else design.candidates[j]
            found[label(key)] = result.posterior.theta[:, [r * len(design.candidates) + j]].toarray()[:, 0]
    return found


def chain_mean(draws):
    """The mean of each column, and its standard error from batch means, but at least that of independent draws."""
    batches = draws.groupby(np.arange(len(draws)) * BATCHES // len(draws)).mean()
    return draws.mean(), np.sqrt(np.maximum(batches.var() / BATCHES, draws.var() / len(draws)))


def inclusion(result):
    return result.pip.set_axis(map(label, result.pip.index)), result.pip_mcse.set_axis(map(label, result.pip.index))


def assert_agree(found, expected, floor=1e-9):
    """Two (estimate, standard error) pairs of series agree in every entry, to `floor` plus their errors."""
    table = pd.concat([*found, *expected], axis=1, keys=["found", "error", "expected", "its error"])
    table["z"] = ((table["found"] - table["expected"]).abs() - floor) / np.hypot(
        table["error"], table["its error"]
    ).clip(lower=1e-300)
    wrong = table[~(table["z"] <= SIGMAS)]
    assert wrong.empty, f"\n{wrong.sort_values('z', ascending=False).head(12).to_string()}"


def assert_same_pip(first, second):
    assert_agree(inclusion(first), inclusion(second), floor=RARE / min(len(draws_of(first)), len(draws_of(second))))


def features(draws, centre, spread):
    """Bounded functions whose means describe a joint law: each quantity squashed, and all their products.

    Heavy tails make raw moments and their errors unreliable, and means alone miss a wrong dependence.
    """
    squashed = np.tanh((draws - centre) / spread.where(spread > 1e-12 * centre.abs(), 1 + centre.abs()))
    names, values = list(squashed), squashed.to_numpy()
    i, j = np.triu_indices(len(names))
    labels = names + [f"{names[a]} * {names[b]}" for a, b in zip(i, j, strict=True)]
    return pd.DataFrame(np.hstack([values, values[:, i] * values[:, j]]), columns=labels)


def assert_same_law(first, second):
    """Two frames of draws come from one joint law. The second may be too short to judge its own error."""
    centre, spread = first.median(), (first - first.median()).abs().mean() * 2
    expected, (found, error) = (chain_mean(features(one[first.columns], centre, spread)) for one in (first, second))
    error = np.maximum(error, expected[1] * np.sqrt(len(first) / len(second)))
    assert_agree((found, error), expected, floor=RARE / len(second))
