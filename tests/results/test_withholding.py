"""A fit that is saved without its data."""

import io
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import slabfit as sf
from results.examples import short_fit

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")

N, FITTED = 120, 100
CANDIDATES = ["x0", "x1", "x2", "x3", "colour"]
RELATED = pd.DataFrame(np.kron(np.eye(N // 2), [[1, 0.5], [0.5, 1]]), *[[f"secret{i}" for i in range(N)]] * 2)
MODELS = {
    "normal": ("y ~ .", {}),
    "transforms": (
        "y ~ . + scale(z) + poly(w, 2) + bs(t, df=4) + C(dose, contr.sum) + C(z > 1):arm "
        "+ cr(wt, df=3, constraints='center')",
        {},
    ),
    "products": ("y ~ .^2 + .:z", {"weights": "wt"}),
    "logarithm": ("log(size) ~ . + s(z)", {}),
    "random": ("sqrt(size) ~ . + (1 + t | g)", {}),
    "series": ("y ~ .", {"errors": [sf.VarianceSpline("z", df=4), sf.AR1("t", "g")]}),
    "long": ("y ~ .", {"errors": sf.Unstructured("t", "g")}),
    "me": ("y ~ . + me(w, sd=0.3)", {"errors": sf.CompoundSymmetry("g")}),
    "student": ("y ~ .", {"errors": sf.StudentT()}),
    "responses": ("y + scale(w) ~ .", {"prior": sf.SpikeSlab(shared=True)}),
    "kinship": ("y ~ .", {"errors": sf.Kinship(RELATED)}),
    "binomial": ("ill ~ . + (1 | g)", {}),
    "counts": ("count ~ . + offset(z)", {"family": "negative-binomial"}),
    "cox": ("Surv(size, ill) ~ . + strata(arm)", {}),
}
LINKED = {"random", "series", "long", "me", "kinship", "binomial"}


@cache
def table():
    rng = np.random.default_rng(0)
    own = pd.DataFrame(rng.standard_normal((N, 4)), RELATED.index, CANDIDATES[:4])
    own["x1"] = 0.02 * own["x1"] - own["x0"]
    own = own.assign(g=[f"secret group {i // 5}" for i in range(N)], t=np.arange(N) % 5, z=rng.uniform(0, 3, N))
    own = own.assign(colour=rng.choice(list("rgb"), N), arm=rng.choice(["a", "b"], N), dose=rng.choice([1, 5, 9], N))
    own = own.assign(w=rng.standard_normal(N), wt=rng.uniform(1, 2, N), y=own["x0"] + rng.standard_normal(N))
    own = own.assign(size=np.exp(own["y"]), count=rng.poisson(np.exp(own["y"] / 2)))
    own["ill"] = np.where(own["y"] + rng.standard_normal(N) > 0, "yes", "no")
    own.iloc[[3, 103], 2] = own.iloc[103, 3] = np.nan
    return own


@cache
def fitted(name):
    formula, options = MODELS[name]
    return short_fit(formula, table()[:FITTED], candidates=CANDIDATES, **options)


def without_data(fit, path):
    fit.save(path / "bare", data=False)
    return sf.load(path / "bare")


def contents(path):
    with zipfile.ZipFile(path) as file:
        arrays = [np.load(io.BytesIO(file.read(name))) for name in file.namelist() if name.endswith(".npy")]
        return file.read("fit.json").decode(), arrays


@pytest.mark.parametrize("name", MODELS)
def test_it_has_the_same_tables_and_predictions(name, tmp_path):
    fit, new = fitted(name), table()[FITTED:]
    first = without_data(fit, tmp_path)
    first.save(tmp_path / "again")
    for bare in (first, sf.load(tmp_path / "again")):
        assert bare.summary().split("\nErrors")[0] == fit.summary().split("\nErrors")[0]
        assert bare.credible_sets().equals(fit.credible_sets()) and bare.coef.equals(fit.coef)
        for scale in ("response", "original") if name in ("logarithm", "random") else ("response",):
            expected = fit.predict(new, scale=scale, all_new=True)
            np.testing.assert_allclose(bare.predict(new, scale=scale, all_new=name in LINKED), expected, rtol=1e-6)
    if name != "kinship":
        np.testing.assert_allclose(fit.predict(new), fit.predict(new, all_new=True))
    if name == "cox":
        np.testing.assert_allclose(first.survival(new, [0.5, 2, 900]), fit.survival(new, [0.5, 2, 900]), atol=1e-6)
    first.report(tmp_path / "report.html")
    assert first.to_arviz() is not None


@pytest.mark.parametrize("name", MODELS)
def test_it_holds_nothing_of_any_sample(name, tmp_path):
    def leaks(path):
        text, arrays = contents(path)
        numbers = np.concatenate([array.ravel() for array in arrays if array.dtype.kind == "f"])
        own = table()[:FITTED][["x0", "x1", "y", "size", "z"]]
        # A spline keeps its column's range and quantiles.
        values = any(own[column].isin(numbers).sum() > 30 * (column == "z") for column in own)
        return "secret" in text, values, any({FITTED, FITTED // 5} & set(array.shape[-3:]) for array in arrays)

    fitted(name).save(tmp_path / "whole")
    assert all(leaks(tmp_path / "whole"))
    bare = without_data(fitted(name), tmp_path)
    assert leaks(tmp_path / "bare")[:2] == (False, False)
    effects = [term.effects for term in bare.posterior.terms if hasattr(term, "effects")]
    effects += [group.effects for term in bare.posterior.terms for group in getattr(term, "groups", ())]
    assert not any(own.any() for own in effects)


@pytest.mark.parametrize("name", sorted(LINKED))
def test_nobody_silently_becomes_a_stranger(name, tmp_path):
    bare, known = without_data(fitted(name), tmp_path), table()[:3]
    with pytest.raises(sf.InputError, match=r"all_new=True.*--keep-data"):
        bare.predict(known)
    assert not np.allclose(fitted(name).predict(known), fitted(name).predict(known, all_new=True))
    if name != "kinship":
        assert bare.predict(known.drop(columns="g")).equals(bare.predict(known, all_new=True))


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.residuals(),
        lambda fit: fit.fitted(),
        lambda fit: fit.simulate(),
        lambda fit: fit.random_effects(),
        lambda fit: fit.credible_sets(0.9),
        lambda fit: fit.plot("qq"),
        lambda fit: fit.update(seed=2),
        lambda fit: fit.sensitivity(),
        lambda fit: sf.compare({"one": fit, "other": fit}),
    ],
)
def test_what_needs_the_rows_says_how_to_give_them(use, tmp_path):
    with pytest.raises(sf.InputError, match=r"update\("):
        use(without_data(fitted("random"), tmp_path))


def test_the_data_give_the_same_fit_again(tmp_path):
    again = without_data(fitted("random"), tmp_path).update(data=table()[:FITTED], candidates=CANDIDATES)
    assert again.residuals().equals(fitted("random").residuals())


def test_ranks_are_pooled(tmp_path):
    fit = short_fit("y ~ x0 + rank_normal(size)", table()[:FITTED])
    bare, new = without_data(fit, tmp_path), table()[FITTED:]
    assert not np.isin(table()["size"], np.concatenate([own.ravel() for own in contents(tmp_path / "bare")[1]])).any()
    assert np.median(np.abs(bare.predict(new) - fit.predict(new))) < 0.05


def test_a_remedy_names_no_row(tmp_path):
    own = table()[["x2", "y"]].dropna()
    own.iloc[0] = 30
    fit = short_fit("y ~ x2", own, errors=sf.Normal())
    assert "secret0" in fit.checks().loc["influence", "remedy"]
    assert not without_data(fit, tmp_path).checks().loc["influence", "passed"]
    assert "secret" not in contents(tmp_path / "bare")[0]


def test_genotypes_and_a_panel_stay_out(tmp_path):
    calls = np.random.default_rng(1).binomial(2, 0.4, (N, 200)).astype(np.int8)
    names = {"iid": list(RELATED.index), "sid": [f"rs{j}" for j in range(200)], "bp_position": np.arange(1, 201)}
    to_bed(path := tmp_path / "g.bed", calls, properties=names | {"allele_1": ["A"] * 200, "allele_2": ["G"] * 200})
    rows = {"IID": RELATED.index, "y": calls[:, 7] + table()["w"].to_numpy()}
    statistics = pd.DataFrame({"SNP": names["sid"], "A1": "A", "A2": "G", "Z": 9 * np.corrcoef(calls.T)[7]})
    for fit in (
        short_fit("y ~ .", rows, candidates=path, errors=sf.Kinship()),
        sf.fit_summary(statistics, path, n=5000, draws=50, seed=1),
    ):
        bare = without_data(fit, tmp_path)
        text, arrays = contents(tmp_path / "bare")
        assert "secret" not in text
        assert not any(array.ndim > 1 and array.size and {N, N - 1, N // 4} & set(array.shape) for array in arrays)
        assert bare.credible_sets()["members"].tolist() == [["rs7"]]
        np.testing.assert_allclose(bare.predict(path, all_new=True), fit.predict(path, all_new=True))
        bare.report(tmp_path / "report.html")
