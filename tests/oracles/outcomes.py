"""The likelihoods that are not Gaussian, and their posteriors on a few columns, written slowly and plainly."""

from itertools import product

import numpy as np
import pandas as pd
from scipy import optimize, special, stats


def efron(eta, start, stop, event, stratum):
    """The log partial likelihood for each row of `eta`."""
    total = np.zeros(len(eta))
    for place, time in set(zip(stratum[event], stop[event], strict=True)):
        dying = event & (stop == time) & (stratum == place)
        at_risk = (start < time) & (time <= stop) & (stratum == place)
        for k in range(dying.sum()):
            total -= special.logsumexp(eta[:, at_risk], axis=1, b=(1 - dying * k / dying.sum())[at_risk])
        total += eta[:, dying].sum(axis=1)
    return total


def level_probabilities(eta, cuts):
    """(draws, n, levels) under the cumulative logit, from `eta`, (draws, n), and `cuts`, (draws, levels - 1)."""
    return np.diff(special.expit(cuts[:, None] - eta[:, :, None]), prepend=0, append=1)


def log_likelihood(family, table, eta, shape=None, cuts=None):
    """Of the table's `y`, with any `trials`, or `start`, `stop` and `site`. `eta` is (draws, n). Levels start at 1."""
    y = table["y"].to_numpy()
    if family == "ordinal":
        return np.log(level_probabilities(eta, cuts)[:, np.arange(len(y)), y - 1] + 1e-300).sum(axis=1)
    if family == "cox":
        start, site = (np.broadcast_to(table.get(*given), len(y)) for given in (("start", -np.inf), ("site", 0)))
        return efron(eta, start, table["stop"].to_numpy(), y == 1, site)
    if family == "binomial":
        failures = np.asarray(table.get("trials", 1)) - y
        ways = np.log(special.comb(y + failures, y))
        return np.sum(ways + y * special.log_expit(eta) + failures * special.log_expit(-eta), axis=1)
    mean = np.exp(np.clip(eta, -200, 200))
    if family == "poisson":
        return stats.poisson.logpmf(y, mean).sum(axis=1)
    shape = shape[:, None]
    return stats.nbinom.logpmf(y, shape, np.minimum(shape / (shape + mean), 1 - 1e-16)).sum(axis=1)


class Regression:
    """`y ~ . + z + offset(o)`, perhaps with `(1 | g)`, under the default priors but for those on the candidates.

    Each candidate is in with probability `q`, and then Laplace with a rate that is Gamma(`rate`). An ordinal response
    has the levels 1 to 4, and its first cut point is zero beside the `level`.
    """

    def __init__(self, family, table, candidates, q, rate):
        self.family, self.table, self.candidates, self.q, self.rate = family, table, candidates, q, rate
        self.groups = pd.get_dummies(table["g"]).to_numpy(float).T if "g" in table else np.zeros((0, len(table)))
        self.others = ["z", *["level"] * (family != "cox"), *["log shape"] * (family == "negative-binomial")]
        self.others += ["log gap 2", "log gap 3"] * (family == "ordinal")
        self.others += ["log sd", *(f"u{k}" for k in range(len(self.groups)))] * ("g" in table)

    def _standard(self, name):
        column = self.table[name].to_numpy(float)
        return (column - column.mean()) / column.std()

    def log_joint(self, members, values):
        """`values` has a column for each of `members` and of `others`. Slopes are per standard deviation."""
        at = dict(zip([*members, *self.others], values.T, strict=True))
        eta = self.table["o"].to_numpy() + sum(np.outer(at[name], self._standard(name)) for name in [*members, "z"])
        size, (shape, rate) = len(members), self.rate
        total = sum((np.abs(at[name]) for name in members), np.zeros(len(values)))
        prior = special.gammaln(shape + size) - (shape + size) * np.log(rate + total) + size * np.log(self.q / 2)
        prior += (len(self.candidates) - size) * np.log(1 - self.q) + stats.norm.logpdf(at["z"], 0, 2.5)
        if "level" in at:
            eta += at["level"][:, None]
        if "log shape" in at:
            prior += stats.norm.logpdf(at["log shape"], 1, 2)
        if "log sd" in at:
            u, sd = values[:, -len(self.groups) :], np.exp(at["log sd"])
            eta += sd[:, None] * u @ self.groups
            prior += stats.t.logpdf(sd, 3) + at["log sd"] + stats.norm.logpdf(u).sum(axis=1)
        cuts = None
        if self.family == "ordinal":
            gaps = np.exp([at["log gap 2"], at["log gap 3"]]).T
            prior += np.sum(stats.expon.logpdf(gaps, scale=4) + np.log(gaps), axis=1)
            cuts = np.pad(gaps.cumsum(axis=1), ((0, 0), (1, 0)))
        return prior + log_likelihood(self.family, self.table, eta, np.exp(at.get("log shape", 0)), cuts)

    def _sample(self, members, count, rng):
        """Importance sampling from a Student t, which some rounds fit to the posterior."""
        size = len(members) + len(self.others)
        found = optimize.minimize(lambda v: -self.log_joint(members, v[None])[0], np.full(size, 0.1), tol=1e-2)
        centre, spread = found.x, np.eye(size) * 0.1
        for draws, power in [(count // 4, 0.5)] * 2 + [(count // 4, 0.8)] * 2 + [(count, 1)]:
            law = stats.multivariate_t(centre, spread, df=5)
            values = law.rvs(draws, rng).reshape(draws, size).clip(-30, 30)
            logs = self.log_joint(members, values) - law.logpdf(values)
            weights = special.softmax(power * logs)
            centre, spread = weights @ values, np.atleast_2d(np.cov(values.T, aweights=weights)) + 1e-3 * np.eye(size)
        return pd.DataFrame(values, columns=[*members, *self.others]), logs

    def posterior(self, count, rng):
        """Weighted draws over every support, named and scaled as a fit gives them, and their weights."""
        supports = [
            np.compress(flags, self.candidates).tolist() for flags in product((0, 1), repeat=len(self.candidates))
        ]
        frames, logs = zip(*(self._sample(members, count, rng) for members in supports), strict=True)
        drawn, slopes = pd.concat(frames, ignore_index=True).fillna(0.0), [*self.candidates, "z"]
        found = drawn[slopes] / self.table[slopes].std(ddof=0)
        if "level" in drawn:
            found["Intercept"] = drawn["level"] - found[slopes] @ self.table[slopes].mean()
        if self.family == "ordinal":
            found["cut(1|2)"] = -found.pop("Intercept")
            found["cut(2|3)"] = found["cut(1|2)"] + np.exp(drawn["log gap 2"])
            found["cut(3|4)"] = found["cut(2|3)"] + np.exp(drawn["log gap 3"])
        for own, name in (("log shape", "shape"), ("log sd", "sd(Intercept|g)")):
            if own in drawn:
                found[name] = np.exp(drawn[own])
        return found, special.softmax(np.concatenate(logs))


def factor_bayes_factor(family, sizes, totals, rate, count, rng):
    """That of the indicators of some levels as one unit, against a flat intercept alone, and its standard error.

    Each level has `sizes` rows, whose responses add up to `totals`. The first is large, and has no indicator.
    """
    sizes, totals, width = np.array(sizes), np.array(totals), len(sizes) - 1
    shares = sizes[1:] / sizes.sum()
    whitening = np.linalg.inv(np.linalg.cholesky(np.diag(shares) - np.outer(shares, shares)))
    variances = 2 * rng.standard_exponential((count, 1)) / rate**2 / width
    contrasts = np.sqrt(variances) * rng.standard_normal((count, width)) @ whitening
    link = special.logit if family == "binomial" else np.log
    levels = link(totals[0] / sizes[0]) + np.linspace(-8, 8, 33) / np.sqrt(totals[0])

    def log_evidence(contrasts):
        eta = levels[:, None] + np.pad(contrasts, ((0, 0), (1, 0)))[:, None]
        cumulant = np.logaddexp(0, eta) if family == "binomial" else np.exp(np.minimum(eta, 100))
        return special.logsumexp(eta @ totals - cumulant @ sizes, axis=1)

    ratios = np.exp(log_evidence(contrasts) - log_evidence(np.zeros((1, width))))
    return ratios.mean(), stats.sem(ratios)


class Classes(Regression):
    """The same for a `y` of the classes a, b and c, without the offset. Its parameters are log odds against a.

    Under a symmetric prior, each pair of those has the correlation one half.
    """

    def __init__(self, table, candidates, q, rate):
        super().__init__("multinomial", table, candidates, q, rate)
        self.others = ["log rate", *["log sd"] * ("g" in table)]
        self.terms = ["level", "z", *(f"u{k}" for k in range(len(self.groups)))]
        self.others += [f"{label}:{name}" for name in self.terms for label in "bc"]

    def log_joint(self, members, values):
        at = dict(zip([*members, *self.others], values.T, strict=True))
        rate = np.exp(at["log rate"])
        slopes = [name[2:] for name in members[::2]]
        prior = stats.gamma.logpdf(rate, self.rate[0], scale=1 / self.rate[1]) + at["log rate"]
        prior += len(slopes) * np.log(self.q) + (len(self.candidates) - len(slopes)) * np.log(1 - self.q)
        sd = np.exp(at.get("log sd", np.zeros(len(values))))
        if "log sd" in at:
            prior += stats.t.logpdf(sd, 3) + at["log sd"]
        columns = {"level": np.ones(len(self.table))} | {name: self._standard(name) for name in [*slopes, "z"]}
        columns |= {f"u{k}": group for k, group in enumerate(self.groups)}
        eta = np.zeros((len(values), len(self.table), 3))
        for name, column in columns.items():
            pair = np.column_stack([at[f"b:{name}"], at[f"c:{name}"]])
            distance = np.sqrt((np.sum(pair**2, axis=1) - pair.prod(axis=1)) / 0.75)
            if name in slopes:
                prior += np.log(rate**2 * special.k0(rate * distance) / (2 * np.pi * np.sqrt(0.75)) + 1e-300)
            else:
                prior -= (distance / {"level": 10, "z": 2.5}.get(name, 1)) ** 2 / 2
            eta[:, :, 1:] += column[:, None] * (pair * (sd[:, None] if name[0] == "u" else 1))[:, None]
        codes = self.table["y"].map("abc".index).to_numpy()
        return prior + special.log_softmax(eta, axis=2)[:, np.arange(len(codes)), codes].sum(axis=1)

    def posterior(self, count, rng):
        supports = [
            [f"{label}:{name}" for name in np.compress(flags, self.candidates) for label in "bc"]
            for flags in product((0, 1), repeat=len(self.candidates))
        ]
        frames, logs = zip(*(self._sample(members, count, rng) for members in supports), strict=True)
        drawn = pd.concat(frames, ignore_index=True).fillna(0.0)
        slopes = [*self.candidates, "z"]
        against_a = {}
        for label in "bc":
            own = drawn[[f"{label}:{name}" for name in slopes]].set_axis(slopes, axis=1) / self.table[slopes].std(
                ddof=0
            )
            against_a[label] = own.assign(Intercept=drawn[f"{label}:level"] - own @ self.table[slopes].mean())
        mean = sum(against_a.values()) / 3
        found = pd.concat([(own - mean).add_prefix(f"{label}:") for label, own in against_a.items()], axis=1)
        found["rate"] = np.exp(drawn["log rate"])
        if "log sd" in drawn:
            found["sd(Intercept|g)"] = np.exp(drawn["log sd"])
        return found, special.softmax(np.concatenate(logs))
