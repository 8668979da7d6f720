"""Prediction beside the lasso.

Mean squared error in five-fold cross-validation, with all selection and tuning repeated in each fold, as a
multiple of `cv.glmnet`'s at `lambda.min`. The lasso's predictors are its non-zero coefficients; slabfit's are the
posterior mean of the model's size. The last two data sets are traits of 600 of BGLR's mice. Empty cells have their
column's mean.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import KFold

from benchmarks import datasets, peers
from benchmarks.fitting import Problem, in_parallel
from benchmarks.rows import Row, bracketed, figure, ratio_of_sums, tally, target
from benchmarks.settings import Settings
from slabfit.base.arrays import Floats, Ints

PEERS = ("susieR", "glmnet")
GAUSSIAN = 3
DATA = ("eyedata", "gasoline", "permeability_qsar", "riboflavin", "n3finemapping", "chem_proc_yield")
DATA += ("Obesity.BMI", "Obesity.BodyLength")


def folds(settings: Settings) -> tuple[list[str], list[tuple]]:
    """The name of each fold's data, and the arguments of `held_out` for it."""
    names, count = (DATA[:1], 2) if settings.quick else (DATA, 5)
    data, splitter = (datasets.regression(name, settings) for name in names), KFold(count, shuffle=True, random_state=0)
    jobs = [(x, y, *split, settings) for x, y in data for split in splitter.split(x)]
    return np.repeat(names, count).tolist(), jobs


def held_out(x: Floats, y: Floats, train: Ints, test: Ints, settings: Settings, **options: Any) -> dict:
    fit = Problem.plain(x[train], y[train]).fit(settings, **options)
    errors = fit.predict(pd.DataFrame(index=test), x[test], interval="mean")["mean"].to_numpy() - y[test]
    background = "background" in fit.nuisance.index
    return {"slabfit": errors**2, "size": fit.pip.sum(), "converged": fit.converged, "background": background}


def _peers(x: Floats, y: Floats, train: Ints, test: Ints, settings: Settings) -> dict:
    with peers.start("glmnet", x, y, threads=1) as glmnet:
        lasso = glmnet.ask(GAUSSIAN, *test)
    with peers.start("susieR", x, y, threads=1) as susie:
        predictions = {"susieR": susie.ask(0, *test)["predicted"], "lasso": lasso["link"]}
    errors = {name: (predicted - y[test]) ** 2 for name, predicted in predictions.items()}
    return errors | {"lasso size": lasso["size"].item()}


def run(settings: Settings) -> list[Row]:
    names, jobs = folds(settings)
    parts = [pd.DataFrame(in_parallel(work, jobs)) for work in (held_out, _peers)]
    results = pd.concat(parts, axis=1).set_axis(names)
    rows = []
    ratios = []
    for name, own in results.groupby(level=0, sort=False):
        lasso = np.concatenate(own["lasso"].tolist())
        ours, susie = (ratio_of_sums(np.concatenate(own[key].tolist()), lasso) for key in ("slabfit", "susieR"))
        ratios.append((ours[0], susie[0], own["size"].mean() / max(own["lasso size"].mean(), 1)))
        rows.append(
            {
                "Data": name,
                "Converged": tally(own["converged"]),
                "Background chosen": tally(own["background"]),
                "slabfit's error": bracketed(*ours),
                "susieR's error": bracketed(*susie),
                "slabfit's predictors": own["size"].mean(),
                "The lasso's predictors": own["lasso size"].mean(),
            }
        )
    ours, susie, sparsity = gmean(ratios)
    return [
        *rows,
        figure("slabfit's error over the lasso's, geometric mean", ours, high=0.96),
        figure("The same, at worst", max(ratios)[0], high=1.1),
        figure("susieR's error over the lasso's, geometric mean", susie),
        figure("slabfit's predictors over the lasso's, geometric mean", sparsity) | target("< 0.5", sparsity < 0.5),
    ]
