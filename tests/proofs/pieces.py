"""The pieces that every proof runs over. A new error model is a new entry, and a law in `oracles.noise`."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
from oracles.draws import Draws
from oracles.formula import parse
from oracles.model import Model

import slabfit as sf
from proofs.harness import EFFORT, fit
from proofs.units import options_in_units

NEW = 2
"""Each table ends with a row of a known group and a row of a new one, which are predicted and not fitted."""


@dataclass(frozen=True, eq=False)
class Piece:
    """A call to `fit` on the first `rows` rows of `covariates`, with `p` numeric candidates and some `texts`."""

    name: str
    formula: str = "y ~ ."
    options: dict = field(default_factory=dict)
    rows: int = 14
    p: int = 3
    texts: tuple = ()

    @property
    def responses(self):
        return parse(self.formula).responses

    @property
    def measured(self):
        return [name for names, _ in parse(self.formula).measured for name in names]

    @property
    def candidates(self):
        return [f"x{j}" for j in range(1, self.p + 1)] + list(self.texts)

    def rng(self, *keys):
        return np.random.default_rng([zlib.crc32(self.name.encode()), *keys])

    def fit(self, table, **options):
        return fit(self.formula, table, **({"candidates": self.candidates} | self.options | options))


def piece(name, formula="y ~ .", *, rows=14, p=3, texts=(), **options):
    usual = sf.Normal() if len(parse(formula).responses) == 1 else None
    return Piece(name, formula, ({"errors": usual} if usual else {}) | options, rows, p, tuple(texts))


def covariates(rows):
    """Shuffled groups `g` of one to four rows with gaps in `t`, and `id` with dropouts from `visit`."""
    rng, n = np.random.default_rng(0), rows + NEW
    design = pd.DataFrame(
        {
            "g": list("aaaabbbcddddeeffffgghh"[:rows] + "bz"),
            "t": [*[0, 1, 2, 4, 0, 1, 4, 2, 1, 2, 3, 5, 0, 1, 0, 1, 2, 3, 2, 4, 3, 4][:rows], 2, 1],
            "id": [*[1, 1, 1, 2, 2, 3, 3, 3, 4, 5, 5, 6, 6, 6, 7, 7, 7, 8, 8, 9, 9, 9][:rows], 2, 99],
            "visit": [
                *[1, 2, 10, 1, 2, 1, 2, 10, 1, 1, 10, 1, 2, 10, 1, 2, 10, 2, 10, 1, 2, 10][:rows],
                10,
                2,
            ],
            "h": [*np.arange(rows) % 3, 1, 2],
            "z": [*rng.uniform(1, 3, rows - 2), 1, 3, 1.7, 2.6],
            "a": rng.normal(2, 1, n),
            "wt": rng.uniform(0.5, 4, n),
            "e": rng.uniform(0.2, 0.7, n),
        }
    )
    design["f"] = list("ppqrpqpqsppqqpqpqpqppq"[:rows] + "qn")  # Unbalanced, with levels of one row, and a new level.
    design["sub"] = design["g"] + (design["t"] % 2).astype(str)
    design["clock"] = design["t"] + rng.uniform(0, 0.6, n)
    x = rng.standard_normal((n, 3))
    design["x1"] = 1.5 * x[:, 0] + 1
    design["x2"] = 0.8 * x[:, 0] + 0.5 * x[:, 1] - 0.5
    design["x3"] = 0.5 * x[:, 2] + design["g"].map(dict(zip("abcdefghz", rng.normal(size=9), strict=True)))
    return design.iloc[[*rng.permutation(rows), *range(rows, n)]].reset_index(drop=True)


def simulate(piece, rng):
    """A table drawn from the piece's prior with nothing standardised, and the values behind it."""
    table, cells = covariates(piece.rows), piece.responses + piece.measured
    table[cells] = rng.standard_normal((len(table), len(cells)))
    draws = Draws(rng, 40)
    model = Model(piece.formula, table, piece.candidates, **piece.options, standardize=False, held_out=NEW, spread=1)
    given, first = model.given(draws), np.flatnonzero(draws.valid)[0]
    coefficients = given.prior_coefficients(rng)
    table[cells] = given.simulate(coefficients, rng)[first].reshape(len(cells), -1).T
    for r, name in enumerate(piece.responses * (len(piece.responses) > 1)):
        table.loc[[r, r + 3, 6 + (r > 0)], name] = np.nan
    return table, pd.DataFrame(given.report(coefficients)).iloc[first]


@cache
def example(piece):
    """The piece with its response in units of 3, so that scaling matters, and a table for it.

    Of several responses, the last new row keeps the first, from which the others are to be filled.
    """
    attempts = (simulate(piece, piece.rng(attempt)) for attempt in range(2000))
    table = next(table for table, truth in attempts if _telling(piece, table[:-NEW], truth))
    table[piece.responses] *= 3
    table.loc[len(table) - 2, piece.responses] = np.nan
    table.loc[len(table) - 1, piece.responses[len(piece.responses) > 1 :]] = np.nan
    return in_units(piece, 3), table


def _telling(piece, table, truth):
    """With an effect to find, well measured, and not far in the tails of the prior."""
    effect = truth.filter(regex=r"^(y\d:)?x\d$").abs().max() > 0.4
    return effect and table[piece.responses].std().between(0.7, 2.5).all() and (table[piece.measured].std() > 1.2).all()


def in_units(piece, unit):
    options = options_in_units(piece.options, unit)
    return replace(piece, options=options)


@cache
def fitted(piece):
    """The one fit of the piece's example, which the proofs share."""
    scaled, table = example(piece)
    return scaled.fit(table[:-NEW], chains=1, draws=900 * EFFORT)


V = sf.InverseGamma(3, 2)
AR1 = sf.AR1(time="t", by="g")
LONG = {"position": "visit", "by": "id"}
WISHART = sf.InverseWishart(6, [[2, 0.5], [0.5, 1]])
MEASURED = sf.MeasurementPrior(sf.Gaussian(0.5, 0.7), sf.Gaussian(1, 2), sf.InverseWishart(6, 5))
FIXED_GRAPH = sf.GraphPrior(edge=0.6, sd=1.5, diagonal_rate=0.4, learn_scale=False)
PAPERS_GRAPH = sf.BoundedGraphPrior(low=0.4, high=3.0, edge=0.7, penalty=0.6, diagonal_rate=0.8)
PAPERS_MIXTURE = sf.MixturePrior(
    concentration=1.0, scale=sf.InverseGamma(3, 2), power=1, max_variance=1.0, location_sd=1.5, bound=2.0
)

PIECES = [
    piece("normal"),
    piece("known variance", errors=sf.Normal(0.8), prior=sf.SpikeSlab(sf.Bernoulli(0.3), 1.5)),
    piece("inverse gamma", errors=sf.Normal(V), prior=sf.SpikeSlab(sf.BetaBinomial(1, 2), sf.Gamma(3, 2))),
    piece("gamma", errors=sf.Normal(sf.Gamma(3, 2)), prior=sf.SpikeSlab(sf.Complexity(0.5), 2.0)),
    piece("theory", prior=sf.SpikeSlab.theory(0.4)),
    piece("prior weights", prior=sf.SpikeSlab(sf.Geometric(1), weights={"x1": 0.2, "x3": 4})),
    piece("row weights", "y ~ . + a", weights="wt"),
    piece("gaussian terms", "y ~ . + a + z", term_priors={"a": sf.Gaussian(0.5, 0.3)}),
    piece("gaussian intercept", term_priors={"Intercept": sf.Gaussian(1, 0.5)}),
    piece("no intercept", "y ~ 0 + ."),
    piece("ar1", errors=AR1),
    piece("ar1 one series", errors=sf.AR1(rho=sf.BoundaryDecay(1, 2), variance=V)),
    piece("ar1 negative", errors=sf.AR1("t", "g", rho=sf.Uniform(-0.9, -0.2)), weights="wt"),
    piece("ar1 off a grid", errors=sf.AR1("clock", "g")),
    piece("ma1", errors=sf.MA1("t", "g")),
    piece("ma1 boundary decay", errors=sf.MA1("t", "g", rho=sf.BoundaryDecay(0.5, 0.3), variance=1.2)),
    piece("compound symmetry", errors=sf.CompoundSymmetry("g")),
    piece("compound boundary decay", errors=sf.CompoundSymmetry("g", rho=sf.BoundaryDecay(0.5, 1))),
    piece("compound negative", errors=sf.CompoundSymmetry("g", rho=-0.2), weights="wt"),
    piece("random intercept", "y ~ . + (1 | g)"),
    piece("random slope", "y ~ . + t + (1 + t | g)"),
    piece("random slope wishart", "y ~ . + (1 + a | g)", term_priors={"g": WISHART}),
    piece("three random effects", "y ~ . + (1 + t + a | g)"),
    piece("nested", "y ~ . + (1 | g) + (1 | sub)"),
    piece("crossed", "y ~ . + (1 | g) + (0 + a | h)", term_priors={"g": sf.InverseWishart(4, 1)}),
    piece("random effects with ar1", "y ~ . + (1 | g) + (1 | h)", errors=AR1),
    piece("long unstructured", errors=sf.Unstructured(**LONG)),
    piece("long wishart", "y ~ . + (1 | h)", errors=sf.Unstructured(**LONG, prior=sf.InverseWishart(6, 3))),
    piece("long graphical", errors=sf.Graphical(**LONG), weights="wt"),
    piece("responses apart", "y1 + y2 ~ .", errors=sf.Normal(), p=2, rows=10),
    piece("responses unstructured", "y1 + y2 ~ .", p=2, rows=10),
    piece(
        "responses wishart",
        "y1 + y2 ~ . + a",
        errors=sf.Unstructured(prior=WISHART),
        weights="wt",
        p=2,
        rows=10,
    ),
    piece("responses shared", "y1 + y2 ~ .", prior=sf.SpikeSlab(weights={"x1": 0.4}, shared=True), rows=10),
    piece("responses graphical", "y1 + y2 + y3 ~ .", errors=sf.Graphical(), p=1, rows=9),
    piece("responses fixed graph", "y1 + y2 + y3 ~ .", errors=sf.Graphical(prior=FIXED_GRAPH), p=1, rows=9),
    piece("responses bounded graph", "y1 + y2 + y3 ~ .", errors=sf.Graphical(prior=PAPERS_GRAPH), p=1, rows=9),
    piece("long bounded graph", errors=sf.Graphical(**LONG, prior=PAPERS_GRAPH), weights="wt"),
    piece("responses random", "y1 + y2 ~ . + (1 | g)", p=2, rows=10),
    piece("responses smooth", "y1 + y2 ~ . + s(z, df=5)", p=1, rows=10),
    piece("smooth", "y ~ . + s(z)"),
    piece("smooth unpenalised", "y ~ . + s(z, df=5, penalty=False)"),
    piece("variance spline", errors=sf.VarianceSpline("z", df=5)),
    piece("variance inverse gaussian", errors=sf.VarianceSpline("z", 4, sf.InverseGaussian(1, 2)), weights="wt"),
    piece("variance spline with ar1", errors=[AR1, sf.VarianceSpline("z", df=4)]),
    piece("student", errors=sf.StudentT(df=sf.Gamma(4, 1)), rows=9),
    piece("student known df", "y ~ . + (1 | g)", errors=sf.StudentT(df=3), weights="wt", rows=9),
    piece("student with ar1", errors=[AR1, sf.StudentT(df=sf.Gamma(4, 1))], rows=9),
    piece("student with a variance spline", errors=[sf.VarianceSpline("z", df=4), sf.StudentT(df=4)], rows=9),
    piece("mixture location", errors=sf.SymmetricMixture("location"), rows=6, p=2),
    piece("mixture location-scale", errors=sf.SymmetricMixture(), rows=6, p=2),
    piece("mixture student", errors=sf.SymmetricMixture("student"), weights="wt", rows=6, p=2),
    piece("mixture of the paper", errors=sf.SymmetricMixture("location", PAPERS_MIXTURE), rows=6, p=2),
    piece("me", "y ~ . + a + me(w, sd=0.6)", p=2, rows=10),
    piece("me regressed", "y ~ . + me(w, sd='e')", term_priors={"w": MEASURED}, p=2, rows=10),
    piece("me independent", "y ~ . + me(w, sd=0.6, independent=True)", term_priors={"w": MEASURED}, rows=10),
    piece(
        "me two covariates",
        "y ~ . + me(w, w2, cov=[[0.3, 0.1], [0.1, 0.2]])",
        term_priors={"w": MEASURED, "w2": MEASURED},
        p=1,
        rows=8,
    ),
    piece(
        "me two terms",
        "y ~ . + me(w, sd='e') + me(w2, sd=0.4, independent=True)",
        term_priors=dict.fromkeys(["w", "w2"], sf.MeasurementPrior(slope=sf.Gaussian(0, 0.6))),
        p=1,
        rows=8,
    ),
    piece("me in groups", "y ~ . + me(w, sd=0.6) + (1 | g)", term_priors={"w": MEASURED}, p=1, rows=10),
    piece("me with a random slope", "y ~ . + me(w, sd='e') + (0 + a | h)", term_priors={"w": MEASURED}, p=1, rows=10),
    piece(
        "me with student",
        "y ~ . + me(w, sd=0.6)",
        errors=sf.StudentT(df=3, variance=V),
        term_priors={"w": MEASURED},
        weights="wt",
        p=2,
        rows=8,
    ),
    piece("me with ar1", "y ~ . + me(w, sd=0.6)", errors=AR1, term_priors={"w": MEASURED}, p=2, rows=10),
]
BY_NAME = {piece.name: piece for piece in PIECES}
