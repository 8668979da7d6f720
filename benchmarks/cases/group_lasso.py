"""Prediction beside the group lasso.

Mean squared error in ten-fold cross-validation, repeated on four shuffles or that `--share` of them, with all
selection and tuning done again in each fold. For the binary `low` it is the Brier score. grpreg chooses its penalty by
ten inner folds.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold

import slabfit as sf
from benchmarks import peers
from benchmarks.fitting import Problem, in_parallel
from benchmarks.rows import Row, at_most, tally
from benchmarks.settings import Settings
from slabfit.base.arrays import Ints

PEERS = ("grpreg",)


def _fold(table: pd.DataFrame, groups: pd.Series, train: Ints, test: Ints, settings: Settings) -> dict:
    fit = Problem("y ~ .", table.iloc[train]).fit(settings, prior=sf.SpikeSlab(groups=groups))
    errors = fit.predict(table.iloc[test], interval="mean")["mean"] - table["y"].iloc[test]
    return {"squares": errors @ errors, "converged": fit.converged}


def _compared(name: str, x: pd.DataFrame, y: pd.Series, groups: pd.Series, settings: Settings) -> Row:
    folds, repeats = (2, 1) if settings.quick else (10, settings.repeats(4))
    splits = list(RepeatedKFold(n_splits=folds, n_repeats=repeats, random_state=0).split(x))
    table = pd.concat([y.rename("y"), x], axis=1)
    ours = pd.DataFrame(in_parallel(_fold, [(table, groups, *split, settings) for split in splits]))
    request, y = (int(y.nunique() == 2), *groups[x.columns].factorize()[0]), y.to_numpy()
    with peers.start("grpreg", x.to_numpy(), y, threads=1) as peer:
        theirs = sum(np.sum((peer.ask(*request, *test)["predicted"] - y[test]) ** 2) for _, test in splits)
    return {
        "Data": name,
        "Converged": tally(ours["converged"]),
        "slabfit's error": ours["squares"].sum() / (repeats * len(y)),
        "grpreg's error": theirs / (repeats * len(y)),
        "Ratio": (ratio := ours["squares"].sum() / theirs),
    } | at_most(ratio, 1.02, ours["converged"].all())


def run(settings: Settings) -> list[Row]:
    bardet, births = settings.table("bardet.csv.gz"), settings.table("birthwt_groups.csv")
    genes = pd.Series({name: name.partition("_")[0] for name in bardet.columns.drop("y")})
    groups = settings.table("birthwt_groups_map.csv").set_index("column")["group"]
    return [
        _compared("bardet", bardet[genes.index], bardet["y"], genes, settings),
        *(_compared(f"birthwt, {y}", births[groups.index], births[y], groups, settings) for y in ("bwt", "low")),
    ]
