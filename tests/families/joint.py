"""Geweke's joint test for a likelihood that is not Gaussian: a family's or Student t's, with or without `Kinship`.

The data are drawn afresh before every block, and every few blocks all the parameters are drawn from the prior, so the
runs between are independent. A surrogate keeps the anchor that the first data gave it, so its correction matters.

A flat intercept has no law to draw from. So the first row's response stays as it is, which gives that row's predictor a
proper law that no other parameter depends on. Cox's data are a ranking without ties; the enumeration has the ties.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from proofs.harness import EFFORT, SEED
from proofs.internals import LikelihoodStepper
from proofs.joint import confirmed
from scipy import special, stats

import slabfit as sf
from families.examples import CANDIDATES, K, Q

ROWS, RESTART = 8, 5
STEPS, STEPS_WITH_KINSHIP = 1500, 1000
RATE, FIXED_RATE, PAIRS, SD = sf.Gamma(8.0, 3.0), 2.0, 0.2, 0.6
WISHART, POLYGENIC = sf.InverseWishart(8.0, 2.0), sf.InverseGamma(6.0, 4.0)
SIGMA2, DF = sf.InverseGamma(6.0, 5.0), sf.Gamma(6.0, 1.5)
TRIALS, PRECISIONS = np.array([6, 1, 2, 1, 3, 1, 1, 2]), np.array([2.0, 1, 0.5, 1, 3, 1, 0.4, 1])
FIRST = 3.0
"""The first row's response."""


class _AboveOne:
    """The prior of Student t's degrees of freedom."""

    whole = stats.gamma(DF.shape, scale=1 / DF.rate)

    def cdf(self, x):
        return 1 - self.whole.sf(x) / self.whole.sf(1)

    def ppf(self, uniform):
        return self.whole.isf((1 - uniform) * self.whole.sf(1))


class _HalfT:
    """That of a smooth's standard deviation."""

    def cdf(self, x):
        return 2 * special.stdtr(3, x) - 1

    def ppf(self, uniform):
        return special.stdtrit(3, (1 + uniform) / 2)


class _Law:
    """Of the responses, given their predictors and the likelihood's parameters, `own`."""

    response = "y"
    example = (FIRST, 1, 2, 0, 3, 1, 1, 2)
    priors = ()

    def uniforms(self, y, eta, own, rng):
        """Independent ones for all rows but the first, if `y` comes from this law."""
        law = self.law(eta, {name: values[:, None] for name, values in own.items()})
        return (law.cdf(y) - rng.random(y.shape) * law.pmf(y))[:, 1:]


class _Binomial(_Law):
    response = "cbind(y, trials - y)"
    example = (FIRST, 1, 1, 0, 2, 0, 1, 1)

    def law(self, eta, own):
        return stats.binom(TRIALS, special.expit(eta))

    def draw(self, eta, own, rng):
        return rng.binomial(TRIALS, special.expit(eta))

    def level(self, uniform, own):
        """The quantile of the first row's predictor; and next, its distribution function."""
        return special.logit(special.betaincinv(FIRST, TRIALS[0] - FIRST, uniform))

    def level_uniform(self, eta, own):
        return special.betainc(FIRST, TRIALS[0] - FIRST, special.expit(eta))


class _Poisson(_Law):
    def law(self, eta, own):
        return stats.poisson(np.exp(eta))

    def draw(self, eta, own, rng):
        return rng.poisson(np.exp(np.minimum(eta, 30)))

    def level(self, uniform, own):
        return np.log(special.gammaincinv(FIRST, uniform))

    def level_uniform(self, eta, own):
        return special.gammainc(FIRST, np.exp(eta))


class _NegativeBinomial(_Law):
    """A small shape gives the level a tail that no number holds, so its intercept must have a proper prior."""

    priors = (("shape", stats.lognorm(2, scale=np.e)),)

    def law(self, eta, own):
        return stats.nbinom(own["shape"], special.expit(np.log(own["shape"]) - eta))

    def draw(self, eta, own, rng):
        return rng.poisson(rng.gamma(own["shape"], np.exp(np.minimum(eta, 30)) / own["shape"]))


class _Student(_Law):
    example = (FIRST, 2.5, 4.2, 3.1, 1.0, 3.6, 2.2, 5.0)
    priors = (("sigma2", stats.invgamma(SIGMA2.shape, scale=SIGMA2.scale)), ("df", _AboveOne()))

    def __init__(self, precisions):
        self.precisions = precisions

    def draw(self, eta, own, rng):
        return eta + np.sqrt(own["sigma2"] / self.precisions) * rng.standard_t(own["df"], ROWS)

    def uniforms(self, y, eta, own, rng):
        errors = (y - eta) * np.sqrt(self.precisions / own["sigma2"][:, None])
        return special.stdtr(own["df"][:, None], errors)[:, 1:]

    def level(self, uniform, own):
        return FIRST + np.sqrt(own["sigma2"] / self.precisions[0]) * special.stdtrit(own["df"], uniform)

    def level_uniform(self, eta, own):
        return special.stdtr(own["df"], (eta - FIRST) * np.sqrt(self.precisions[0] / own["sigma2"]))


class _Cox(_Law):
    """`y` ranks the times, of which the last two are censored."""

    response = "Surv(y, y < 7)"
    example = (3, 1, 5, 8, 2, 7, 4, 6)

    def draw(self, eta, own, rng):
        return 1 + np.argsort(np.argsort(np.log(rng.standard_exponential(ROWS)) - eta))

    def uniforms(self, y, eta, own, rng):
        """From times that are drawn given the ranking."""
        risk = np.exp(eta - eta.max(axis=1, keepdims=True))
        times = (y >= 7) * rng.standard_exponential(y.shape) / risk
        for rank in range(1, 7):
            at_risk = y >= rank
            times += at_risk * (rng.standard_exponential(len(y)) / np.sum(at_risk * risk, axis=1))[:, None]
        return -np.expm1(-times * risk)[:, 1:]


class _Ordinal(_Law):
    """Levels 1 to 4, with the first cut point at zero. That the first row is in level 3 favours a wide gap there."""

    example = (FIRST, 1, 2, 4, 3, 1, 4, 2)
    priors = (("gap 2", stats.expon(scale=4)), ("gap 3", stats.gamma(2, scale=4)))

    def draw(self, eta, own, rng):
        return 1 + np.searchsorted(np.cumsum([0, own["gap 2"], own["gap 3"]]), rng.logistic(eta))

    def uniforms(self, y, eta, own, rng):
        ends = np.full(len(y), np.inf)
        cuts = np.column_stack([-ends, np.zeros(len(y)), own["gap 2"], own["gap 2"] + own["gap 3"], ends])
        low, high = (special.expit(np.take_along_axis(cuts, y.astype(int) - k, axis=1) - eta) for k in (1, 0))
        return rng.uniform(low, high)[:, 1:]

    def level(self, uniform, own):
        gap = own["gap 3"]
        return own["gap 2"] + np.log(np.expm1(uniform * gap) / -np.expm1((uniform - 1) * gap))

    def level_uniform(self, eta, own):
        above = eta - own["gap 2"]
        return (np.logaddexp(0, above) - np.logaddexp(0, above - own["gap 3"])) / own["gap 3"]


LAWS = {
    "binomial": _Binomial(),
    "poisson": _Poisson(),
    "negative-binomial": _NegativeBinomial(),
    "cox": _Cox(),
    "ordinal": _Ordinal(),
    "student": _Student(np.ones(ROWS)),
    "weighted student": _Student(PRECISIONS / PRECISIONS.mean()),
}


@dataclass(frozen=True)
class Model:
    """`y ~ . + z + offset(o)` under one of `LAWS`, with some `features`.

    Those are: groups, smooth, kinship, units, products, fixed rate, gaussian intercept.
    """

    law: str
    features: tuple[str, ...] = ()

    @classmethod
    def named(cls, name):
        """From the law and the features, with plus signs between them."""
        law, *features = name.split(" + ")
        return cls(law, (*features, *["gaussian intercept"] * (law == "negative-binomial")))

    def has(self, feature):
        return feature in self.features

    @property
    def formula(self):
        terms = "^2" * self.has("products") + " + (1 | g)" * self.has("groups") + " + s(z, df=5)" * self.has("smooth")
        return f"{LAWS[self.law].response} ~ .{terms} + z + offset(o)"

    @property
    def table(self):
        """x1 stands in for x0, x2 has two carriers, and z is correlated with x0."""
        law, rng = LAWS[self.law], np.random.default_rng(0)
        x0, x1, z = rng.standard_normal((3, ROWS))
        table = pd.DataFrame({"x0": x0, "x1": 0.8 * x0 + 0.6 * x1, "x2": [0, 0, 3, 0, 0, 0, 2, 0], "z": z + x0 / 2})
        table = table.assign(o=rng.uniform(-0.3, 0.3, ROWS), g=np.arange(ROWS) % 4, who=np.arange(ROWS) // 2)
        return table.assign(y=law.example, trials=TRIALS, w=getattr(law, "precisions", 1.0))

    @property
    def options(self):
        rate = FIXED_RATE if self.has("fixed rate") else RATE
        prior = sf.SpikeSlab(size=sf.Bernoulli(Q), rate=rate, pairs=sf.Bernoulli(PAIRS))
        if self.has("units"):
            prior = replace(prior, groups={"pair": ["x0", "x1"]})
        priors = dict.fromkeys(["z", *["Intercept"] * self.has("gaussian intercept")], sf.Gaussian(0, SD))
        priors |= {"g": WISHART} if self.has("groups") else {}
        errors = [sf.Kinship(K, "who", variance=POLYGENIC)] * self.has("kinship")
        options = {"prior": prior, "term_priors": priors, "standardize": False}
        if "student" in self.law:
            weights = "w" if "weighted" in self.law else None
            return options | {"errors": [*errors, sf.StudentT(DF, SIGMA2)], "weights": weights}
        return options | {"errors": errors, "family": self.law}

    @property
    def priors(self):
        """By name, the laws of the parameters that are one number each."""
        laws = dict(LAWS[self.law].priors) | {"z": stats.norm(0, SD)}
        if not self.has("fixed rate"):
            laws["rate"] = stats.gamma(RATE.shape, scale=1 / RATE.rate)
        if self.has("gaussian intercept"):
            laws["Intercept"] = stats.norm(0, SD)
        if self.has("groups"):
            laws["sd"] = stats.gengamma(WISHART.df / 2, -2, scale=np.sqrt(WISHART.scale / 2))
        if self.has("smooth"):
            laws["sd"] = _HalfT()
        if self.has("kinship"):
            laws["variance"] = stats.invgamma(POLYGENIC.shape, scale=POLYGENIC.scale)
        return laws


class _Joint:
    def __init__(self, model):
        self.model, self.law, self.rng = model, LAWS[model.law], np.random.default_rng(SEED)
        self.stepper = LikelihoodStepper(model.formula, model.table, CANDIDATES, model.options, self.rng)
        self.chances = np.where(self.stepper.products, PAIRS, Q)
        self.flat = model.law != "cox" and not model.has("gaussian intercept")

    def _from_prior(self, count):
        """So many independent states."""
        rng, widths = self.rng, self.stepper.widths
        drawn = {"rate": np.full(count, FIXED_RATE)}
        drawn |= {name: law.ppf(rng.random(count)) for name, law in self.model.priors.items()}
        variances = 2 * rng.standard_exponential((count, len(widths))) / drawn["rate"][:, None] ** 2 / widths
        inside = rng.random(variances.shape) < self.chances
        drawn["theta"] = np.sqrt(variances * inside).repeat(widths, axis=1) * rng.standard_normal((count, widths.sum()))
        drawn["normals"] = rng.standard_normal((count, 4))
        drawn["polygenic normals"] = rng.standard_normal((count, 3))
        if self.flat:
            drawn["level"] = self.law.level(rng.random(count), drawn)
        return [{name: values[k] for name, values in drawn.items()} for k in range(count)]

    def _run(self, steps):
        """The draws, the data that each saw, and the predictors that the chain went by."""
        stepper, data, predictors = self.stepper, [], []
        for fresh in self._from_prior(steps // RESTART):
            stepper.restart(fresh)
            for _ in range(RESTART):
                y = 1.0 * self.law.draw(stepper.predictor, stepper.parameters(), self.rng)
                if self.flat:
                    y[0] = FIRST
                stepper.see(y, y < 7 if self.model.law == "cox" else None)
                stepper.step()
                data.append(y)
                predictors.append(stepper.predictor)
        return stepper.draws(), np.array(data), np.array(predictors)

    def _parameter_uniforms(self, drawn):
        """Each coefficient of a unit is Laplace, and its atom at zero is spread out at random."""
        widths = self.stepper.widths
        found = {name: law.cdf(drawn[name]) for name, law in self.model.priors.items()}
        theta = drawn["theta"]
        chances = self.chances.repeat(widths)
        slab = stats.laplace.cdf(theta * drawn["rate"][:, None] * np.sqrt(widths).repeat(widths))
        spike = np.where(theta, theta > 0, self.rng.random(theta.shape))
        found |= {f"theta {j}": values for j, values in enumerate((chances * slab + (1 - chances) * spike).T)}
        for name in {"normals", "polygenic normals"} & set(drawn):
            found[f"first of the {name}"] = special.ndtr(drawn[name][:, 0])
            found[name] = special.chdtr(drawn[name].shape[1], np.sum(drawn[name] ** 2, axis=1))
        if self.flat:
            found["level"] = self.law.level_uniform(drawn["predictor"][:, 0], drawn)
        return found

    def _residual_uniforms(self, drawn, data):
        """These show a sampler that keeps the prior but misreads the data."""
        eta = drawn["predictor"]
        own = {name: drawn[name] for name, _ in self.law.priors}
        white = special.ndtri(self.law.uniforms(data, eta, own, self.rng).clip(1e-15, 1 - 1e-15))
        directions = {name: column.to_numpy()[1:] for name, column in self.model.table[[*CANDIDATES, "z"]].items()}
        directions |= {"ones": np.ones(ROWS - 1), "the predictor": (eta - eta.mean(axis=1, keepdims=True))[:, 1:]}
        found = {"residuals' squares": special.chdtr(ROWS - 1, np.sum(white**2, axis=1))}
        for name, direction in directions.items():
            along = np.sum(white * direction, axis=1) / np.linalg.norm(direction, axis=-1)
            found[f"residual along {name}"] = special.ndtr(along)
        return found

    def scores(self, steps):
        """How many standard errors each statistic's mean lies from zero."""
        drawn, data, predictors = self._run(steps)
        # Rotated rows are in single precision. A chain with a planted error may also run away.
        if not np.allclose(predictors, drawn["predictor"], 1e-4, 1e-4) or np.abs(predictors).max() > 500:
            return pd.Series({"the predictor": 100.0})
        centred = pd.DataFrame(self._parameter_uniforms(drawn) | self._residual_uniforms(drawn, data)) - 0.5
        gaps = pd.concat([centred, centred.add_suffix(", squared") ** 2 - 1 / 12], axis=1)
        firsts = np.cumsum(self.stepper.widths) - self.stepper.widths
        size = np.count_nonzero(drawn["theta"][:, firsts], axis=1)
        gaps["size"] = size - self.chances.sum()
        sizes = np.abs(drawn["theta"][:, firsts]) * np.sqrt(self.stepper.widths) * drawn["rate"][:, None]
        gaps["members' coefficients"] = np.sum((sizes > 0) * (0.5 - np.exp(-sizes)), axis=1)
        gaps["plain size"] = drawn["plain size"] - size
        # Reweighted estimates are capped, and guarded over a whole run: `test_estimates.py` proves those.
        if not self.stepper.reweighs:
            gaps["estimated size"] = drawn["estimated size"] - size
        runs = gaps.groupby(np.arange(len(gaps)) // RESTART).mean()
        return runs.mean() / (runs.sem() + 1e-9)


def departures(name):
    """The statistics on which the sampler of this model departs from the joint law. Empty if it is exact."""
    model = Model.named(name)
    return confirmed(_Joint(model).scores, (STEPS_WITH_KINSHIP if model.has("kinship") else STEPS) * EFFORT)
