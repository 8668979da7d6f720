import inspect
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import slabfit as sf
from slabfit.cli import main
from slabfit.cli.arguments import _TEXT_FLAGS, ERROR_MODELS, fit_options
from slabfit.cli.fit import fit as fit_command

OUTPUTS = ["coefficients.csv", "fit.slabfit", "report.html"]


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(80, 5)), columns=list("abcde"))
    frame.insert(0, "y", 2 * frame.a + rng.normal(size=80))
    return frame.assign(id=np.arange(80) // 4, week=np.arange(80) % 4)


@pytest.fixture
def data(table, tmp_path):
    table.to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


@pytest.mark.filterwarnings("ignore::slabfit.ConvergenceWarning")
@pytest.mark.floors
def test_fit_gives_what_python_gives_and_predict_reads_it_back(data, tmp_path):
    out = tmp_path / "new" / "results"
    flags = ["--errors", "ar1", "--time", "week", "--by", "id", "--seed", 1, "--draws", 50]
    result = run("fit", data, "y ~ . - e", *flags, "--out", out, "--json")
    fit = sf.fit("y ~ . - e", data, errors=sf.AR1(time="week", by="id"), seed=1, draws=50)
    printed = json.loads(result.stdout)
    assert (printed["converged"], printed["selected"]) == (fit.converged, ["a"])
    assert printed["pip"] == fit.pip.to_dict()
    assert sorted(path.name for path in out.iterdir()) == OUTPUTS
    np.testing.assert_allclose(pd.read_csv(out / "coefficients.csv", index_col=0), fit.coef)

    refused = run("predict", out, data)
    assert refused.exit_code == 2 and "--all-new" in refused.stderr
    strangers = pd.read_csv(io.StringIO(run("predict", out, data, "--all-new").stdout))
    np.testing.assert_allclose(strangers, fit.predict(data, all_new=True))

    run("fit", data, "y ~ . - e", *flags, "--out", out, "--keep-data")
    assert run("predict", out, data, "--level", 0.8, "--out", tmp_path / "p.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv"), fit.predict(data, level=0.8))
    assert run("predict", out, data, "--level", 0.8).stdout == (tmp_path / "p.csv").read_text()
    assert run("predict", out, data, "--out", data).exit_code == 2


@pytest.mark.floors
def test_several_responses(data, tmp_path):
    printed = json.loads(
        run("fit", data, "y + e ~ . - id", "--seed", 1, "--draws", 50, "--json", "--out", tmp_path / "o").stdout
    )
    assert printed["selected"] == ["y~a"]
    predicted = json.loads(run("predict", tmp_path / "o", data, "--json").stdout)
    assert list(predicted) == [f"{name}_{field}" for name in "ye" for field in ("mean", "lower", "upper")]


def test_an_unconverged_fit_exits_with_3_and_is_still_written(data, tmp_path):
    result = run("fit", data, "y ~ .", "--draws", 10, "--seed", 1, "--out", tmp_path / "out")
    assert result.exit_code == 3
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == OUTPUTS


def test_every_argument_and_every_error_model_has_a_flag():
    flags = {parameter.name for parameter in fit_command.params}
    assert set(inspect.signature(sf.fit).parameters) <= flags
    for model in ERROR_MODELS.values():
        assert set(inspect.signature(getattr(sf, model)).parameters) <= {_TEXT_FLAGS.get(flag, flag) for flag in flags}


@pytest.mark.parametrize(
    ("flags", "name", "expected"),
    [
        ("--variance InverseGamma(1,2)", "errors", lambda: [sf.Normal(variance=sf.InverseGamma(1, 2))]),
        ("--errors ma1 --time t --step 2 --rho -0.2", "errors", lambda: [sf.MA1(time="t", step=2, rho=-0.2)]),
        ("--errors compound-symmetry --by g", "errors", lambda: [sf.CompoundSymmetry(by="g")]),
        ("--errors student-t --df 4", "errors", lambda: [sf.StudentT(df=4)]),
        ("--errors mixture --kind location", "errors", lambda: [sf.SymmetricMixture(kind="location")]),
        (
            "--errors graphical --error-prior GraphPrior(edge=0.2)",
            "errors",
            lambda: [sf.Graphical(prior=sf.GraphPrior(edge=0.2))],
        ),
        (
            "--errors AR1(by='g') --errors variance-spline --z t --df 8",
            "errors",
            lambda: [sf.AR1(by="g"), sf.VarianceSpline("t", df=8)],
        ),
        ("--prior theory", "prior", sf.SpikeSlab.theory),
        (
            "--size Bernoulli(.1) --rate 2 --shared",
            "prior",
            lambda: sf.SpikeSlab(sf.Bernoulli(0.1), 2, shared=True),
        ),
        ("--term-prior age=Gaussian(1,sd=2)", "term_priors", lambda: {"age": sf.Gaussian(1, 2)}),
        ("--other-weight 0.5", "prior", lambda: sf.SpikeSlab(other_weight=0.5)),
        ("--no-standardize", "standardize", lambda: False),
    ],
)
def test_flags_become_arguments(flags, name, expected):
    context = fit_command.make_context("fit", ["data.csv", "y ~ .", *flags.split()])
    assert fit_options(context.params)[name] == expected()


def test_prior_weights_come_from_a_file(data, tmp_path):
    (tmp_path / "w.csv").write_text("name,weight\na,0\n")
    result = run("fit", data, "y ~ .", "--prior-weights", tmp_path / "w.csv", "--seed", 1, "--json")
    assert json.loads(result.stdout)["pip"]["a"] == 0


def test_a_dry_run_says_what_was_understood_and_writes_nothing(data, table, tmp_path):
    result = run("fit", data, "y ~ . + week + (1 | id)", "--dry-run", "--out", tmp_path / "out")
    assert "5: a, b, c, d, e" in result.stdout
    assert "(Intercept | id): 20 groups" in result.stdout
    assert not (tmp_path / "out").exists()
    np.save(tmp_path / "x.npy", table[["a", "b"]].to_numpy())
    for flags, names in [
        (["--candidates", "c,a"], ["c", "a"]),
        (["--first", "b", "--last", "c"], ["b", "c"]),
        (["--candidates", tmp_path / "x.npy"], ["x0", "x1"]),
    ]:
        assert json.loads(run("fit", data, "y ~ .", *flags, "--dry-run", "--json").stdout)["candidates"] == names


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["y ~ . + weak"], "Did you mean 'week'"),
        (["y ~ .", "--errors", "ar2"], "Choose from"),
        (["y ~ .", "--time", "week"], "ar1, ma1"),
        (["y ~ .", "--errors", "variance-spline"], "needs --z"),
        (["y ~ .", "--rate", "print(1)"], "there is no print"),
        (["y ~ .", "--rate", "Gamma(1)"], "missing"),
        (["y ~ .", "--size", "Geometric(-1)"], "positive"),
        (["y ~ .", "--chains", "0"], "chains"),
        (["y ~ .", "--errors", "ar1", "--time", "week", "--dry-run"], "week"),
    ],
)
def test_bad_input_is_one_message_and_status_2(data, arguments, message):
    result = run("fit", data, *arguments)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr


def test_the_destination_is_checked_before_fitting(data, tmp_path, monkeypatch):
    monkeypatch.setattr(sf, "fit", pytest.fail, raising=False)
    assert run("fit", data, "y ~ .", "--out", data).exit_code == 2
    source = data.rename(tmp_path / "coefficients.csv")
    assert "overwrite an input" in run("fit", source, "y ~ .", "--out", tmp_path).stderr


@pytest.mark.parametrize(("failure", "status"), [(OSError(28, "No space left"), 2), (KeyboardInterrupt(), 130)])
def test_output_is_whole_or_not_at_all(data, tmp_path, monkeypatch, failure, status):
    def fail(*_, **__):
        raise failure

    (tmp_path / "coefficients.csv").write_text("earlier")
    monkeypatch.setattr(sf.Fit, "report", lambda _, path: path.write_text(""))
    monkeypatch.setattr(sf.Fit, "save", fail)
    for out in (tmp_path, tmp_path / "new"):
        assert run("fit", data, "y ~ .", "--seed", 1, "--out", out).exit_code == status
    assert sorted(path.name for path in tmp_path.iterdir()) == ["coefficients.csv", "data.csv"]
    assert (tmp_path / "coefficients.csv").read_text() == "earlier"


def test_names_stay_text(table, tmp_path):
    names = {"a": "=1+1", "b": "[red]b", "c": "<script>c", "d": "d\x1b]0;title\x07"}
    table.assign(y=table.y + 2 * (table.b + table.c + table.d)).rename(columns=names).to_csv(tmp_path / "t.csv")
    printed = run("fit", tmp_path / "t.csv", "y ~ .", "--seed", 1, "--out", tmp_path / "out").stdout
    printed += run("fit", tmp_path / "t.csv", "y ~ .", "--dry-run").stdout
    assert "[red]b" in printed
    assert not {"\x1b", "\x07"} & set(printed)
    assert "\n'=1+1," in (tmp_path / "out" / "coefficients.csv").read_text()
    assert "<script>c" not in (tmp_path / "out" / "report.html").read_text()


def test_help_loads_no_numerical_library():
    code = "import sys, slabfit.cli as c; c.main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "predict" in loaded
    assert not {"numba", "pandas", "numpy"} & set(loaded.split())


def test_the_demo_finds_real_predictors_and_no_decoy():
    result = run("demo")
    assert result.exit_code == 0
    assert "Real predictors selected: bmi, log_triglycerides" in result.stdout
    assert "Decoys selected: 0 of 2,000" in result.stdout


def test_real_files_go_to_a_report_in_one_command(shared, tmp_path):
    plink = shared / "data" / "plink_arabidopsis"
    for name, arguments in {
        "cars": [shared / "data" / "topgear.csv", "MPG ~ ."],
        "plants": [plink / "pheno.txt", "FT10 ~ .", "--candidates", plink / "chr1.bed"],
    }.items():
        result = run("fit", *arguments, "--seed", 1, "--draws", 50, "--out", tmp_path / name)
        assert "Left out" in result.stdout
        assert sorted(path.name for path in (tmp_path / name).iterdir()) == OUTPUTS
