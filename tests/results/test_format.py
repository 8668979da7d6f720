"""The schema of a saved fit, and the files of earlier formats."""

import json
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slabfit as sf
from slabfit import priors
from slabfit.base.splines import Spline
from slabfit.models.errors.protocols import ErrorModel
from slabfit.models.prior_weights import prior_weights
from slabfit.results.migration import MIGRATIONS
from slabfit.results.schema import BINDINGS, FIELDS, FORMAT, Binding, from_records, to_records
from slabfit.sampler.setting import Draws

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format_1"
LATER = FORMAT_1 / "a13c977"
FILES = sorted(FORMAT_1.rglob("*.slabfit"))
FORMAT_2 = HERE / "format_2"
EXPECTED_2 = json.loads((FORMAT_2 / "expected.json").read_text())


def test_the_schema_is_the_one_that_its_number_stands_for():
    """If this fails, raise FORMAT, add a migration, and pin the new schema in a new file."""
    assert json.loads((HERE / f"format_{FORMAT}.json").read_text()) == FIELDS
    assert set(MIGRATIONS) == set(range(1, FORMAT))


def test_every_prior_error_model_and_draws_class_can_be_saved():
    def leaves(kind):
        below = [own for own in kind.__subclasses__() if own.__module__.startswith("slabfit.")]
        return {leaf for own in below for leaf in leaves(own)} or {kind}

    wanted = leaves(ErrorModel) | leaves(Draws) | set(filter(is_dataclass, filter(callable, vars(priors).values())))
    assert wanted <= {binding.cls for binding in BINDINGS.values()}


def test_no_class_has_a_field_that_saving_would_lose():
    plain = {kind: binding.cls for kind, binding in BINDINGS.items() if binding.write is None}
    assert {kind: {field.name for field in fields(cls)} for kind, cls in plain.items()} == {
        kind: set(FIELDS[kind].split()) for kind in plain
    }


def test_a_class_may_change_its_shape_under_the_same_record(monkeypatch):
    @dataclass
    class Basis:
        ends: tuple
        inner: list

    record = to_records(Spline(0.0, 3.0, [0.5]))
    binding = Binding(
        Basis,
        lambda basis: {"low": basis.ends[0], "high": basis.ends[1], "knots": basis.inner},
        lambda low, high, knots: Basis((low, high), knots),
    )
    monkeypatch.setitem(BINDINGS, "spline", binding)
    assert (basis := from_records(record)) == Basis((0.0, 3.0), [0.5])
    assert (to_records(basis).kind, to_records(basis)) == ("spline", record)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_of_format_1_predicts_the_same_and_saves_again(path, tmp_path):
    new = pd.read_csv(path.with_name("new.csv"), parse_dates=["day"] if path.parent == LATER else False)
    expected = pd.read_csv(path.with_name("expected.csv"), index_col="fit").loc[path.stem].to_numpy()
    result = sf.load(path)
    found = result.predict(new).to_numpy().reshape(-1, 3)
    # An empty cell of a new row now widens its interval.
    gaps = new["gappy"].isna().to_numpy() if path.stem == "imputed" else np.zeros(len(found), bool)
    np.testing.assert_allclose(found[~gaps], expected[~gaps], atol=1e-6)
    np.testing.assert_allclose(found[gaps, 0], expected[gaps, 0], atol=1e-6)
    assert (np.diff(found[gaps, 1:]) > np.diff(expected[gaps, 1:])).all()
    assert result.design.formula in str(result.summary())
    assert len(result.checks())

    result.save(tmp_path / "again")
    again = sf.load(tmp_path / "again")
    assert (again.options, again.errors) == (result.options, result.errors)
    assert again.predict(new).equals(result.predict(new))
    assert again.checks().equals(result.checks())


def test_a_file_of_format_1_keeps_its_prior():
    for name in ("unstandardized", "me_random"):
        assert sf.load(LATER / f"{name}.slabfit").options.prior == sf.SpikeSlab(sf.Geometric(5), sf.Gamma(2, 0.5))
    weighted = sf.load(LATER / "weights.slabfit")
    assert prior_weights(weighted.design, weighted.options.prior)[0].tolist() == [[0.1, 0.2, 0.3, 1.0]]


def test_a_file_of_format_1_keeps_its_error_models():
    normal = sf.load(FORMAT_1 / "normal.slabfit")
    assert normal.errors == list(normal.options.errors) == [sf.Normal()]
    assert sf.load(FORMAT_1 / "student.slabfit").errors[0].centre == "bulk"
    assert sf.load(LATER / "shared.slabfit").errors == [sf.Unstructured()]
    assert sf.load(LATER / "spline_dates.slabfit").errors == [sf.VarianceSpline("z", df=4), sf.AR1("day", "g")]


@pytest.mark.parametrize("name", EXPECTED_2)
def test_a_file_of_format_2_opens_whole_and_saves_again(name, tmp_path):
    def predict(result):
        if name.startswith("summary"):
            return result.predict(FORMAT_2 / "new.bed")
        return result.predict(new, FORMAT_2 / "new.bed" if "genotypes" in name else None)

    expected, new = EXPECTED_2[name], pd.read_csv(FORMAT_2 / "new.csv")
    first = sf.load(FORMAT_2 / f"{name}.slabfit")
    first.save(tmp_path / "again")
    for result in (first, sf.load(tmp_path / "again")):
        assert result.family == expected["family"]
        assert result.checks()["passed"].to_dict() == expected["checks"]
        assert result.nuisance["mean"].to_dict() == pytest.approx(expected["nuisance"], abs=1e-8)
        np.testing.assert_allclose(result.pip, expected["pip"], atol=1e-8)
        np.testing.assert_allclose(result.coef["mean"], expected["mean"], atol=1e-8)
        np.testing.assert_allclose(predict(result).to_numpy().ravel(), expected["predict"], atol=1e-6)
        if "survival" in expected:
            np.testing.assert_allclose(result.survival(new, [3, 8]).to_numpy().ravel(), expected["survival"], atol=1e-6)
        assert "Verdict" in str(result.summary())
