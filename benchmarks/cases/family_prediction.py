"""Classification and survival beside the lasso.

Log loss in stratified five-fold cross-validation, with all selection and tuning repeated in each fold. The lasso is
`cv.glmnet` at `lambda.min`, and its predictors are its non-zero coefficients; slabfit's are the posterior mean of
the model's size. Both get the columns as the files have them. These fits have `precision=0.04`, which is enough for
predictions. At the default, separated classes take minutes.

For survival, both are trained on the 181 lymphoma patients of `dlbcl_chop` and rank the 233 of `dlbcl_rchop`. The
score is Harrell's concordance, and the standard error of the difference is from a paired bootstrap of the patients.
"""

import numpy as np
import pandas as pd
from scipy.special import log_expit
from scipy.stats import gmean
from sklearn.model_selection import StratifiedKFold

from benchmarks import peers
from benchmarks.fitting import Problem
from benchmarks.rows import Row, bracketed, figure, ratio_of_sums, tally, target
from benchmarks.settings import Settings
from slabfit.base.arrays import Floats

PEERS = ("glmnet",)
DATA = ("leukemia", "colon", "prostate", "gravier", "shipp", "west")
PRECISION = 0.04


def _classify(name: str, settings: Settings) -> tuple[Row, float]:
    """Its row, and its log loss over the lasso's."""
    table = settings.table(f"{name}.csv.gz")
    y = 1 * (table["y"] == table["y"].max()).to_numpy()
    x = table.drop(columns="y").to_numpy(float)
    x = x[:, : settings.shape(*x.shape)[1]]
    losses = []
    folds = []
    with peers.start("glmnet", x, y, threads=1) as glmnet:
        for train, test in list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y))[: settings.repeats(5)]:
            fit = Problem.plain(x[train], y[train]).fit(settings, precision=PRECISION)
            lasso = glmnet.ask(0, *test)
            chance = fit.predict(pd.DataFrame(index=test), x[test])["mean"].to_numpy()
            losses.append(
                [-np.log(np.where(y[test], chance, 1 - chance)), -log_expit((2 * y[test] - 1) * lasso["link"])]
            )
            folds.append((fit.pip.sum(), lasso["size"].item(), fit.converged))
    ours, theirs = np.hstack(losses)
    ratio, error = ratio_of_sums(ours, theirs)
    size, lasso_size, converged = np.transpose(folds)
    row = {
        "Data": name,
        "Converged": tally(converged),
        "slabfit's log loss": ours.mean(),
        "Over the lasso's": bracketed(ratio, error),
        "slabfit's predictors": size.mean(),
        "The lasso's predictors": lasso_size.mean(),
    }
    return row, ratio


def _concordance(time: Floats, event: Floats, risk: Floats) -> float:
    comparable = (time[:, None] < time) * event[:, None]
    return float(np.sum(comparable * (1 + np.sign(risk[:, None] - risk)) / 2) / comparable.sum())


def _survival(settings: Settings) -> Row:
    train, test = (settings.table(f"dlbcl_{name}.csv.gz") for name in ("chop", "rchop"))
    both, held = pd.concat([train, test[train.columns]]), len(train) + np.arange(len(test))
    y, x = both[["survtime", "status"]], both.drop(columns=["survtime", "status"]).to_numpy(float)
    x = x[:, : settings.shape(*x.shape)[1]]
    fit = Problem("Surv(survtime, status) ~ .", y.iloc[: len(train)], x[: len(train)]).fit(
        settings, precision=PRECISION
    )
    with peers.start("glmnet", x, y.to_numpy(), threads=1) as glmnet:
        lasso = glmnet.ask(2, *held)
    risks = fit.predict(pd.DataFrame(index=held), x[held])["mean"].to_numpy(), lasso["link"]
    time, event = y.to_numpy()[held].T

    def scores(rows: np.ndarray) -> list[float]:
        return [_concordance(time[rows], event[rows], risk[rows]) for risk in risks]

    ours, theirs = scores(np.arange(len(test)))
    resamples = np.random.default_rng(0).integers(len(test), size=(500, len(test)))
    error = np.std([np.subtract(*scores(rows)) for rows in resamples], ddof=1)
    row = {"Data": "dlbcl", "Converged": fit.converged, "slabfit's concordance": ours, "The lasso's": theirs}
    return row | {"Standard error": error} | target("≥ the lasso's less one", fit.converged and ours >= theirs - error)


def run(settings: Settings) -> list[Row]:
    rows, ratios = zip(*(_classify(name, settings) for name in (DATA[:1] if settings.quick else DATA)), strict=True)
    loss = gmean(ratios)
    size = gmean([row["slabfit's predictors"] / max(row["The lasso's predictors"], 1) for row in rows])
    return [
        *rows,
        figure("slabfit's log loss over the lasso's, geometric mean", loss, high=1.0),
        figure("slabfit's predictors over the lasso's, geometric mean", size) | target("< 0.5", size < 0.5),
        _survival(settings),
    ]
