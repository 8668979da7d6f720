"""Small tables of each family, and the calls that fit them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from proofs.harness import fit
from scipy.special import expit

import slabfit as sf

CANDIDATES = ["x0", "x1", "x2"]
Q, RATE = 0.4, (4.0, 2.0)
PRIOR = sf.SpikeSlab(size=sf.Bernoulli(Q), rate=sf.Gamma(*RATE), debias=False)
"""Without the confounder step, so that the draws are the posterior's own."""
LOADINGS = np.array([[1, 0, 0.3], [0.8, 0.6, 0], [0, 1.2, 0.4], [-0.3, 0.2, 1]])
LOADINGS /= np.sqrt(np.sum(LOADINGS**2) / 4)
K = pd.DataFrame(LOADINGS @ LOADINGS.T)
"""Singular, among four subjects."""


@dataclass(frozen=True)
class Example:
    family: str
    response: str = "y"
    terms: str = ""
    level: float = 0.0
    rows: int = 36

    @property
    def formula(self):
        return f"{self.response} ~ . + z{' + offset(o)' * (self.family != 'multinomial')}{self.terms}"

    def table(self, seed=0, rows=None):
        """x1 stands in for x0, x2 is rare, and z is correlated with x0. Times are coarse, so they are tied."""
        rng, n = np.random.default_rng(seed), rows or self.rows
        x0, x1, z = rng.standard_normal((3, n))
        table = pd.DataFrame({"x0": x0, "x1": 3 + 0.8 * x0 + 0.6 * x1, "x2": 1.0 * (np.arange(n) % 9 == 0)})
        table["z"], table["o"] = 10 + 2 * z + x0, rng.uniform(-0.3, 0.3, n)
        eta = self.level + 0.5 * x0 - 0.3 * z + 0.6 * table["x2"] + table["o"]
        if "| g" in self.terms:
            table["g"] = np.arange(n) % 4
            eta += np.array([-0.6, 0.0, 0.2, 0.7])[table["g"]]
        if "site" in self.terms:
            table["site"] = np.where(z > 0, "north", "south")
        if "trials" in self.response:
            table["trials"] = rng.integers(0, 5, n)
        if self.family == "cox":
            start = rng.integers(0, 4, n) * ("start" in self.response)
            event, end = np.ceil(5 * rng.exponential(np.exp(-eta))), rng.integers(1, 14, n)
            table = table.assign(start=start, stop=start + np.minimum(event, end), y=1 * (event <= end))
            return table if "start" in self.response else table.drop(columns="start")
        if self.family == "multinomial":
            utilities = rng.gumbel([np.zeros(n), eta - table["o"], z / 2 - x0])
            return table.assign(y=np.array(list("abc"))[utilities.argmax(axis=0)])
        if self.family == "ordinal":
            return table.assign(y=1 + np.searchsorted([-1.0, 0.3, 1.2], rng.logistic(eta)))
        if self.family == "binomial":
            return table.assign(y=rng.binomial(table.get("trials", 1), expit(eta)))
        return table.assign(y=rng.poisson(np.exp(eta) * (1 if self.family == "poisson" else rng.gamma(2, 0.5, n))))

    def fit(self, table=None, **options):
        given = {"family": self.family, "candidates": CANDIDATES, "prior": PRIOR, "draws": 1000, "chains": 2} | options
        if self.family == "ordinal":
            given.setdefault("levels", [1, 2, 3, 4])
        return fit(self.formula, self.table() if table is None else table, **given)


EXAMPLES = {
    "binomial": Example("binomial"),
    "rare events": Example("binomial", level=-3.3, rows=90),
    "trials in groups": Example("binomial", "cbind(y, trials - y)", " + (1 | g)"),
    "poisson": Example("poisson"),
    "poisson in groups": Example("poisson", terms=" + (1 | g)", level=0.5),
    "negative binomial": Example("negative-binomial", level=1.0),
    "cox": Example("cox", "Surv(stop, y)"),
    "cox with spells": Example("cox", "Surv(start, stop, y)", " + strata(site)"),
}
ORDINAL = {"ordinal": Example("ordinal"), "ordinal in groups": Example("ordinal", terms=" + (1 | g)")}
MULTINOMIAL = {
    "multinomial": Example("multinomial"),
    "multinomial in groups": Example("multinomial", terms=" + (1 | g)"),
}
PLAIN = ["binomial", "poisson", "negative binomial", "cox"]
