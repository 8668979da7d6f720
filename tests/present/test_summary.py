import copy
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len

import slabfit as sf
from slabfit.models.draws.written import as_written
from slabfit.present.page import Section, as_text
from slabfit.present.text import estimate, percent, probability
from slabfit.results.affected import FEWEST_DRAWS


def test_every_model_fits_a_screen(fits, model):
    summary = fits(model).summary()
    lines = summary.splitlines()
    assert len(lines) <= 60
    assert max(map(cell_len, lines)) <= 100
    assert not re.search(r"\bnan\b", summary + summary._repr_html_(), re.IGNORECASE)
    assert "seed 7" in summary
    assert summary.startswith("NOT CONVERGED") != fits(model).converged


def test_it_leads_with_the_sets_and_reports_the_fits_numbers(fits):
    fit = fits("normal")
    summary = fit.summary()
    _, sets, candidates, *_ = summary.split("\n\n")
    assert sets.startswith("Credible sets")
    assert {line.split(None, 2)[2] for line in sets.splitlines()[2:]} == {"x0", "x1, x2"}
    rows = {line.split()[0]: line.split() for line in candidates.splitlines()[2:-1]}
    _, chance, mean, lower, _, upper = rows["x1"]
    expected = fit.coef.loc["x1", ["pip", "mean_in", "lower_in", "upper_in"]]
    assert list(map(float, (chance, mean, lower, upper))) == pytest.approx(list(expected), abs=0.0051)
    count, bound = re.search(r"(\d+) more in fit.coef, none above (\S+)\.", candidates).groups()
    assert int(count) == 20 - len(rows)
    assert 0 <= float(bound) - fit.pip.drop(list(rows)).max() < 0.01
    assert "Verdict  Converged." in summary


def test_an_unconverged_fit_says_first_what_is_unsettled(fits):
    fit = fits("short")
    top = " ".join(fit.summary().split("\n\n")[0].split())
    assert fit.unsettled[0] in top
    assert "more draws" in top
    assert fit.summary()._repr_html_().split("<p>")[1].startswith("<strong>NOT CONVERGED")


def test_text_columns_named_terms_and_notes(fits):
    fit = fits("messy")
    said = " ".join(fit.summary().split())
    assert "each has an effect >0.99 site" in said
    assert re.search(r"Named terms.* x9 ", said)
    assert len(fit.notes) >= 2
    assert all(note in said for note in fit.notes)


def test_the_empty_model_and_no_candidates(fits):
    assert "None: no candidate" in fits("empty").summary()
    assert "Credible sets" not in fits("named").summary()
    assert "30 groups of g" in fits("named").summary()


def test_several_responses_say_whose_effect_it_is(fits):
    summary = fits("graph").summary()
    assert re.search(r"y2 +>0.99 +1.00 +x3\n", summary)
    assert re.search(r"x3 on y2 +>0.99", summary)


def test_names_stay_text(fits, script):
    summary = fits("awkward").summary()
    assert all(line.isprintable() for line in summary.split("\n"))
    assert r"\x1b[31mred\u202e\nline" in summary
    assert script in summary
    tags = set(re.findall(r"<(\w+)", summary._repr_html_()))
    assert tags == {"div", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def test_it_is_a_string_that_shows_as_its_text(fits):
    summary = fits("normal").summary()
    assert isinstance(summary, str)
    assert repr(summary) == str(summary)
    assert copy.deepcopy(summary)._repr_html_() == summary._repr_html_()


def test_matplotlib_is_not_imported():
    code = "import sys, slabfit.present.summary, slabfit.present.plots; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_wide_characters_keep_columns_aligned():
    lines = as_text([Section(align="<>", rows=[("体重", "1"), ("weight", "22")])]).splitlines()
    assert lines == ["体重     1", "weight  22"]


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ((1.23456, 0.5, 2.0), ("1.23", "0.50 to 2.00")),
        ((-0.0001, -0.5, 0.5), ("0.00", "-0.50 to 0.50")),
        ((2.34e-9, 1e-9, 5e-9), ("2.3e-09", "1.0e-09 to 5.0e-09")),
        ((1e9 + 0.5, 1e9 + 0.25, 1e9 + 0.75), ("1,000,000,000.50", "1,000,000,000.25 to 1,000,000,000.75")),
        ((3.0, 3.0, 3.0), ("3", "")),
        ((float("nan"),) * 3, ("", "")),
    ],
)
def test_digits_follow_the_interval(values, shown):
    assert estimate(*values) == shown


def test_probabilities_never_claim_certainty():
    assert [probability(value) for value in (0, 0.5, 0.996)] == ["<0.01", "0.50", ">0.99"]
    assert [percent(value) for value in (0, 0.5, 0.996)] == ["under 1%", "50%", "over 99%"]


def test_models_are_shown_as_written():
    assert as_written(sf.AR1(time="t", rho=sf.Uniform(0.0, 0.5))) == 'AR1(time="t", rho=Uniform(0, 0.5))'
    assert as_written(sf.Graphical()) == "Graphical()"


def test_an_effect_that_rests_on_a_few_draws_is_blank():
    x = np.random.default_rng(0).normal(size=(30, 61))
    fit = _quick("y ~ .", {"y": 9 * x[:, 43] + x[:, 60]}, candidates=x[:, :60])
    candidates = fit.summary().split("Likeliest")[1]
    first, *rest = (line.split() for line in candidates.split("\n\n")[0].splitlines()[2:-1])
    assert (first[0], len(first)) == ("x43", 6)
    scarce = [row for row in rest if 300 * fit.pip[row[0]] < FEWEST_DRAWS]
    assert fit.coef.mean_in[[row[0] for row in scarce]].notna().any()
    assert {len(row) for row in scarce} == {2}


def _quick(formula, data, **options):
    with warnings.catch_warnings(action="ignore", category=sf.ConvergenceWarning):
        return sf.fit(formula, data, draws=150, chains=2, threads=1, seed=1, **options)


def test_the_strongest_effect_leads_among_many_sure_ones():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 30))
    y = x[:, :29].sum(axis=1) + 5 * x[:, 29] + 0.3 * rng.normal(size=300)
    x[:, 29] *= 1000
    summary = _quick("y ~ .", {"y": y}, candidates=x).summary()
    assert summary.split("Likeliest")[1].splitlines()[2].split()[0] == "x29"
    assert "each at least 0.95: x29," in summary


def test_a_strong_effect_split_between_twins_is_not_crowded_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 16))
    x[:, 15] = x[:, 14]
    y = x[:, :14].sum(axis=1) + 9 * x[:, 14] + 0.3 * rng.normal(size=300)
    fit = _quick("y ~ .", {"y": y}, candidates=x, prior=sf.SpikeSlab(sf.Bernoulli(0.05)))
    assert fit.pip["x14"] < 0.9
    assert re.search(r"\n  x1[45] ", fit.summary().split("Likeliest")[1])


def test_a_shared_prior_names_only_the_responses_that_a_column_affects(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 10))
    x[:, 3] = -x[:, 2] + 0.02 * x[:, 3]
    y = rng.normal(size=(3, 200)) + np.array([x[:, 0] + x[:, 1], x[:, 0] + x[:, 2], np.zeros(200)])
    data = dict(zip(("a", "b", "idle"), y, strict=True))
    fit = _quick("a + b + idle ~ .", data, candidates=x, prior=sf.SpikeSlab(shared=True))
    assert fit.affected().loc[["x0", "x1"]].to_numpy().tolist() == [[True, True, False], [True, False, False]]
    found = fit.summary().split("Credible sets")[1].split("Named terms")[0]
    assert re.search(r"a, b +>0.99 +1.00 +x0\n", found)
    assert re.search(r"\n  b +>0.99 +1.00 +x[23], x[23]\n", found)
    assert "x1 on a " in found
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Clearly associated with a, b." in page
    for text in (found, page.split("<h3>Terms that are always")[0]):
        assert not re.search("(on|with|higher|lower) idle|x1 on b", text)


def test_it_names_the_errors_in_use(fits):
    assert re.search(r"Errors +Normal\(\)", fits("normal").summary())
    assert fits("ar1").errors == [sf.AR1(time="t", by="g")]


def test_a_candidate_may_have_the_name_of_the_intercept_a_term_or_a_parameter(tmp_path):
    x = np.random.default_rng(0).standard_normal((60, 5))
    candidates = pd.DataFrame(x[:, :3], columns=["Intercept", "size", "age"])
    table = {"y": 9 + x @ [1, 2, 3, 4, 0.1], "age": x[:, 3]}
    fit = sf.fit("y ~ . + age", table, candidates=candidates, match="position", draws=50, seed=1)
    fit.save(tmp_path / "fit")
    for own in (fit, sf.load(tmp_path / "fit")):
        means = own.draws(["(Intercept)", "Intercept", "size"]).mean()
        np.testing.assert_allclose(means, [9, 1, 2], atol=0.1)
        assert own.summary().count("\n  age ") == 2
        own.report(tmp_path / "report.html")
