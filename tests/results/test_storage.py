"""Every model from fit to report to file and back; bad files; ArviZ."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from results.examples import MODELS, fitted, new_rows, short_fit, training
from slabfit.results import archive, storage

pytestmark = pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")


@pytest.fixture
def saved(tmp_path):
    fitted("ar1").save(path := tmp_path / "fit.slabfit")
    return path


@pytest.mark.parametrize("name", MODELS)
def test_every_model_from_summary_to_file_and_back(name, tmp_path):
    result = fitted(name)
    result.save(tmp_path / "fit")
    loaded = sf.load(tmp_path / "fit")
    assert loaded.options == result.options
    assert str(loaded.summary()) == str(result.summary())
    predicted = result.predict(new_rows())
    assert np.isfinite(predicted).all(axis=None)
    pd.testing.assert_frame_equal(loaded.predict(new_rows()), predicted, check_exact=True)
    pd.testing.assert_frame_equal(loaded.coef, result.coef, check_exact=True)
    pd.testing.assert_frame_equal(loaded.simulate(2), result.simulate(2))
    loaded.report(tmp_path / "report.html")
    assert "Intercept" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_small_fit_can_be_refitted_after_loading(saved):
    loaded, changes = sf.load(saved), {"prior": sf.SpikeSlab(rate=2.0), "max_time": float("inf")}
    pd.testing.assert_series_equal(loaded.update(**changes).pip, fitted("ar1").update(**changes).pip, atol=0.2)
    with pytest.raises(sf.InputError, match="both data= and candidates="):
        loaded.update(formula="y ~ z")


def test_a_large_matrix_is_cut_to_the_columns_in_use(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 2000))
    x[:, 9] = x[:, 1500]
    data = {"y": 3 * x[:, 9] + rng.standard_normal(60)}
    prior = sf.SpikeSlab.theory()
    result = short_fit("y ~ .", data, candidates=x, prior=prior, max_time=float("inf"))
    monkeypatch.setattr(storage, "WHOLE_MATRIX_BYTES", 200_000)
    result.save(path := tmp_path / "fit")
    sf.load(path).save(path)
    loaded = sf.load(path)
    assert path.stat().st_size < x.nbytes / 5
    assert loaded.pip.equals(result.pip)
    assert loaded.credible_sets()["members"].tolist() == [["x9", "x1500"]]
    assert loaded.predict(x[:5]).equals(result.predict(x[:5]))
    for refit in (loaded.update, loaded.sensitivity, lambda: sf.compare({"a": loaded})):
        with pytest.raises(sf.InputError, match="only the candidates that it used"):
            refit()
    assert loaded.update(data=data, candidates=x).pip.equals(result.pip)


def rewritten(path, change):
    with zipfile.ZipFile(path) as file:
        members = {name: change(name, file.read(name)) for name in file.namelist()}
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def test_a_newer_file_says_so(saved):
    rewritten(saved, lambda name, old: json.dumps({"format": archive.FORMAT + 1}) if name == archive.HEADER else old)
    with pytest.raises(sf.InputError, match="Upgrade slabfit"):
        sf.load(saved)


def test_cut_or_changed_bytes_are_refused_or_harmless(saved):
    whole, refused = saved.read_bytes(), 0
    for place in range(0, len(whole), len(whole) // 20):
        saved.write_bytes(whole[:place])
        with pytest.raises(sf.InputError, match="damaged"):
            sf.load(saved)
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x10]) + whole[place + 1 :])
        try:
            assert sf.load(saved).coef.equals(fitted("ar1").coef)
        except sf.InputError:
            refused += 1
    assert refused >= 10


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", x=np.ones(3))
    training().to_pickle(tmp_path / "table.pkl")
    for name, message in [("arrays.npz", "not a fit"), ("table.pkl", "not a fit"), ("absent", "Cannot read")]:
        with pytest.raises(sf.InputError, match=message):
            sf.load(tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"draws.ar1"', b'"decimal.Decimal"', "damaged"), (b"y ~ .", b"y ~ . + print(wt)", "print")],
)
def test_a_file_names_no_other_class_or_function(saved, old, new, message):
    rewritten(saved, lambda name, content: content.replace(old, new) if name == archive.CONTENT else content)
    with pytest.raises(sf.InputError, match=message):
        sf.load(saved)


def test_a_missing_field_does_not_take_a_default(saved):
    rewritten(saved, lambda name, old: old.replace(b', "max_odds": 0.75', b"") if name == archive.CONTENT else old)
    with pytest.raises(sf.InputError, match=r"damaged.*prior\.geometric"):
        sf.load(saved)


def test_a_pickled_array_is_refused(saved):
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object))
    rewritten(saved, lambda name, old: pickled.getvalue() if name.endswith(".npy") else old)
    with pytest.raises(sf.InputError, match="allow_pickle"):
        sf.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(sf.InputError, match="No space"):
        fitted("normal").save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_fit_is_not_saved_over_its_data(tmp_path):
    training().to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.raises(sf.InputError, match="overwrite"):
        short_fit("y ~ z", path).save(path)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["ar1", "responses"])
@pytest.mark.floors
def test_to_arviz_keeps_chains_and_names(name):
    pytest.importorskip("arviz")
    result = fitted(name)
    posterior = result.to_arviz().posterior
    assert (posterior.sizes["chain"], posterior.sizes["draw"]) == (2, 40)
    found = posterior["coef"].sel(term="x0", chain=1).to_numpy().reshape(40, -1)
    np.testing.assert_array_equal(found, result.draws("x0").loc[1])
    np.testing.assert_array_equal(posterior["size"].to_numpy().ravel(), result.draws("size").squeeze())
