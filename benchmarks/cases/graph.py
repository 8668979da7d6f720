"""A sparse graph among the responses.

200 rows, 500 independent candidates and 20 responses, each with three effects of 0.5. The errors follow a
chain graph with partial correlations 0.4. slabfit's edges are those of `Graphical()` with probability above
one half. The peer's are the non-zero entries of `GraphicalLassoCV` on the residuals of a `LassoCV` for each
response. Edges are pooled over four data sets.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.covariance import GraphicalLassoCV
from sklearn.linear_model import LassoCV

import slabfit as sf
from benchmarks.fitting import Problem, study
from benchmarks.rows import NO_TARGET, Row, tally, target
from benchmarks.settings import Settings
from benchmarks.workloads import independent
from slabfit.base.arrays import Floats


def _lasso_edges(x: Floats, y: Floats) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        residuals = np.column_stack([column - LassoCV().fit(x, column).predict(x) for column in y.T])
        return GraphicalLassoCV().fit(residuals / residuals.std(axis=0)).precision_ != 0


def _trial(rng: np.random.Generator, settings: Settings) -> dict:
    (n, p), k = settings.shape(200, 500), 4 if settings.quick else 20
    x = independent(rng, n, p)
    precision = np.eye(k) - 0.4 * (np.eye(k, k=1) + np.eye(k, k=-1))
    y = 0.5 * x[:, rng.choice(p, (k, 3), replace=False)].sum(axis=2)
    y += rng.multivariate_normal(np.zeros(k), np.linalg.inv(precision), n)
    table = pd.DataFrame(y).add_prefix("y")
    fit = Problem(f"{' + '.join(table)} ~ .", table, x, sf.Graphical()).fit(settings)
    ours = fit.edges().loc[table.columns, table.columns].to_numpy() > 0.5
    result = {"edges": k - 1, "converged": fit.converged}
    for method, edges in {"slabfit": ours, "GraphicalLassoCV": _lasso_edges(x, y)}.items():
        result |= {f"{method} true": np.diag(edges, 1).sum(), f"{method} false": np.triu(edges, 2).sum()}
    return result


def run(settings: Settings) -> list[Row]:
    trials = study(_trial, settings.repeats(4), settings)
    total, rows = trials.sum(), []
    for method in ("slabfit", "GraphicalLassoCV"):
        true, false = total[f"{method} true"], total[f"{method} false"]
        recovered, wrong, ours = true / total["edges"], false / max(true + false, 1), method == "slabfit"
        rows.append(
            {
                "Method": method,
                "Converged": tally(trials["converged"]) if ours else None,
                "True edges recovered": recovered,
                "False share of its edges": wrong,
            }
            | (target("≥ 0.9; ≤ 0.1", recovered >= 0.9 and wrong <= 0.1) if ours else NO_TARGET)
        )
    return rows
