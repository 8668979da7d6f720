"""What a fit under `Kinship` can do, and when it is chosen."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from oracles.pedigrees import families, kinship, write_bed
from proofs.harness import fit

import slabfit as sf
from slabfit.cli import main

RNG = np.random.default_rng(0)
CALLS, IDS = families(12, 10, 1000), np.array([f"s{i}" for i in range(120)])
Y = 1.5 * CALLS[:, 2] + CALLS @ RNG.normal(0, 0.08, 1000) + 0.5 * RNG.normal(size=120)
TABLE, NEW = pd.DataFrame({"IID": IDS, "y": Y, "g": np.arange(120) % 6}), np.arange(120) % 5 == 0
K = pd.DataFrame(kinship(CALLS, ~NEW), IDS, IDS)
SHORT = {"draws": 100, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    return write_bed(tmp_path_factory.mktemp("kin") / "g.bed", CALLS, IDS)


@pytest.fixture(scope="module")
def default(bed):
    return fit("y ~ .", TABLE[~NEW], candidates=sf.genotypes(bed, "1:1-10"), **SHORT)


def test_it_is_the_default_for_a_genome_wide_file(bed, default, tmp_path):
    assert default.errors == [sf.Kinship()]
    assert list(default.nuisance.index[:2]) == ["sigma2", "h2"]
    assert "Kinship() was chosen" in default.summary()
    plain = default.update(errors=sf.Normal())
    assert (plain.errors, "h2" in plain.nuisance.index) == ([sf.Normal()], False)
    pd.testing.assert_series_equal(plain.update(errors=None).pip, default.pip)
    for name, calls, fields in (("few", CALLS[:, :999], {}), ("one", CALLS, {"chromosome": ["1"] * 1000})):
        region = sf.genotypes(write_bed(tmp_path / f"{name}.bed", calls, IDS, **fields), "1:1-10")
        assert fit("y ~ .", TABLE, candidates=region, **SHORT).errors == [sf.Normal()]


def test_a_region_that_k_leaves_out_has_a_background_if_it_is_large_enough_to_notice(tmp_path):
    bed = write_bed(tmp_path / "g.bed", CALLS, IDS, chromosome=["1"] * 200 + ["2"] * 800)
    assert "background" not in fit("y ~ .", TABLE, candidates=sf.genotypes(bed, "1:1-10"), **SHORT).nuisance.index
    region = sf.genotypes(bed, "1:1-90")
    assert {"h2", "background"} <= set(fit("y ~ .", TABLE, candidates=region, **SHORT).nuisance.index)
    without = fit("y ~ .", TABLE, candidates=region, prior=sf.SpikeSlab(background=False), **SHORT)
    assert "background" not in without.nuisance.index


def test_heavy_tails_are_chosen_beside_it(bed):
    wild = TABLE.assign(y=Y + 40 * (np.arange(120) % 40 == 7))
    errors = fit("y ~ .", wild, candidates=sf.genotypes(bed, "1:1-10"), **SHORT).errors
    assert [type(model) for model in errors] == [sf.Kinship, sf.StudentT]


def test_a_new_sample_gets_its_polygenic_value(bed, default):
    draws, k = default.draws(["Intercept", "h2", *default.pip.index]), K.to_numpy()
    means = draws["Intercept"].to_numpy()[:, None] + draws[default.pip.index].to_numpy() @ CALLS[:, :10].T
    expected = [
        mean[NEW]
        + h2 * k[NEW][:, ~NEW] @ np.linalg.solve(h2 * k[~NEW][:, ~NEW] + (1 - h2) * np.eye(96), (Y - mean)[~NEW])
        for mean, h2 in zip(means, draws["h2"], strict=True)
    ]
    predicted = default.predict(TABLE[NEW], bed, interval="mean")
    # Each draw of the effects is independent given the rest, so the interval bounds the Monte Carlo error.
    assert (
        np.abs(predicted["mean"] - np.mean(expected, axis=0))
        < 5 * (predicted["upper"] - predicted["lower"]) / 3.9 / 200**0.5
    ).all()


@pytest.mark.parametrize("matrix", ["default", "frame", "file"])
def test_saving(bed, default, tmp_path, matrix):
    result = default if matrix == "default" else default.update(errors=sf.Kinship(K if matrix == "frame" else bed))
    result.save(tmp_path / "fit.slabfit")
    loaded = sf.load(tmp_path / "fit.slabfit")
    pd.testing.assert_frame_equal(loaded.predict(TABLE, bed), result.predict(TABLE, bed))
    pd.testing.assert_series_equal(loaded.update().pip, result.pip)
    with pytest.raises(sf.InputError, match="read again"):
        loaded.update(errors=sf.Kinship(rank=3))
    if matrix == "frame":
        with pytest.raises(sf.InputError, match="Give errors= again"):
            loaded.update(data=TABLE, candidates=bed)


def test_the_other_results(default, tmp_path):
    h2, sigma2 = (default.draws([name])[name] for name in ("h2", "sigma2"))
    expected = (sigma2 * h2).mean() * K.to_numpy()[~NEW][:, ~NEW] + (sigma2 * (1 - h2)).mean() * np.eye(96)
    np.testing.assert_allclose(default.covariance(), expected, atol=1e-3)
    assert "relatedness" not in default.checks().index
    assert not default.update(errors=sf.Kinship(rank=2)).checks().loc["relatedness", "passed"]
    default.report(tmp_path / "report.html")
    assert "relatives have in common" in (tmp_path / "report.html").read_text()
    with pytest.warns(sf.ConvergenceWarning):
        scores = sf.compare({"related": default, "plain": default.update(errors=sf.Normal())}, folds=3)
    assert scores.loc["plain", "difference"] < -2 * scores.loc["plain", "se"]


def test_refusals(bed):
    for formula, errors, message in [
        ("y ~ .", [sf.Kinship(), sf.AR1()], "one correlation"),
        ("y ~ .", [sf.Kinship(), sf.SymmetricMixture()], "use StudentT"),
        ("y + g ~ .", sf.Kinship(), "one response"),
        ("y ~ . + me(g, sd=0.1)", sf.Kinship(), r"me\(\) does not go"),
    ]:
        with pytest.raises(sf.InputError, match=message):
            sf.fit(formula, TABLE, candidates=bed, errors=errors)
    with pytest.raises(sf.InputError, match="rank"):
        sf.Kinship(rank=0)


def test_the_command_line(bed, tmp_path):
    TABLE.to_csv(table := tmp_path / "t.csv", index=False)
    result = CliRunner().invoke(main, ["fit", str(table), "y ~ 1", "--kinship", str(bed), "--rank", "5", "--dry-run"])
    assert result.exit_code == 0, result.output
    assert "keeps its 5 leading eigenvectors" in result.stdout
