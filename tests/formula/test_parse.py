import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slabfit import InputError
from slabfit.base import limits
from slabfit.data.design.design import build_design
from slabfit.data.formula.parse import parse


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 2, (60, 5)), columns=["y", "a", "b", "c", "900 nm"])
    return frame.assign(site=rng.choice(["p", "q", "r"], 60), k=rng.integers(1, 4, 60))


def names(products):
    return [":".join(expression.name for expression in product) for product in products]


@pytest.mark.parametrize(
    "terms",
    [
        "a*b + c",
        "(a + b + c)**2 - a:b",
        "0 + site + a",
        "site/a",
        "C(k)*site - 1",
        "`900 nm` + log(`900 nm`)",
        "I(a**2) + np.log(b) + {a/c}",
        "poly(a, 3) + bs(b, df=4) + scale(c)",
        "C(site, contr.treatment('q')) + C(k, contr.sum)",
        "C(site, levels=['r', 'q', 'p']) + I(a > 1.5)",
    ],
)
def test_named_terms_are_as_formulaic_builds_and_names_them(table, terms):
    expected = formulaic.model_matrix(terms, table)
    design = build_design(f"y ~ {terms}", table)
    assert design.named == tuple(expected.columns)
    np.testing.assert_allclose(design.rows.named, expected.to_numpy(float))


@pytest.mark.parametrize("name", ["Obesity.BMI", "yield", "exp", "C", "größe", "2x", "pi", "np"])
def test_a_column_may_have_a_name_that_python_would_misread(table, name):
    design = build_design(f"y ~ {name} + exp({name}) + C(k)", table.rename(columns={"a": name}))
    np.testing.assert_allclose(design.rows.named[:, 1:3], np.column_stack([table.a, np.exp(table.a)]))


def test_pi_and_a_caret_inside_a_function(table):
    design = build_design("y ~ sin(2*pi*a) + np.cos(np.pi*a) + I(b^2)", table)
    expected = [np.sin(2 * np.pi * table.a), np.cos(np.pi * table.a), table.b**2]
    np.testing.assert_allclose(design.rows.named[:, 1:].T, expected)


def test_all_digit_names():
    formula = parse("12 ~ . + 1377 + `1` - 1748 + s(99)")
    assert (formula.responses[0].name, formula.smooths[0].argument.name) == ("12", "99")
    assert (names(formula.named.products), formula.removed) == (["1377", "1"], ("1748",))


def test_the_dot_and_its_products():
    assert names(parse("y ~ .:time + .").dots) == ["", "time"]
    crossed = parse("y ~ .*time - id - (u + v)")
    assert (names(crossed.dots), names(crossed.named.products)) == (["", "time"], ["time"])
    assert crossed.removed == ("id", "u", "v")
    assert parse("y ~ a").dots == ()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1 | g)", [(True, [], ("g",))]),
        ("(t | g)", [(True, ["t"], ("g",))]),
        ("(0 + t | g) + (1 | h)", [(False, ["t"], ("g",)), (True, [], ("h",))]),
        ("(1 | a/b)", [(True, [], ("a",)), (True, [], ("a", "b"))]),
        ("(1 + t | a:b)", [(True, ["t"], ("a", "b"))]),
        ("(1 + t || g)", [(True, [], ("g",)), (False, ["t"], ("g",))]),
    ],
)
def test_random_effects(text, expected):
    terms = parse(f"y ~ . + {text}").random
    assert [(term.effects.intercept, names(term.effects.products), term.by) for term in terms] == expected


def test_smooths_and_measurements():
    formula = parse("y ~ s(z) + s(log(u), df=6, penalty=False) + me(w, sd=e) + me(a, b, cov=[[1, 0], [0, 2]])")
    smooths = [(smooth.argument.name, smooth.df, smooth.penalty) for smooth in formula.smooths]
    assert smooths == [("z", None, True), ("log(u)", 6, False)]
    assert (formula.measured[0].sd[0].name, formula.measured[1].cov) == ("e", ((1, 0), (0, 2)))
    assert parse("y ~ me(w, sd=1, independent=True)").measured[0].independent


def test_a_measurement_without_error_is_the_named_term():
    assert parse("y ~ me(w, sd=0)").named == parse("y ~ w").named
    assert parse("y ~ me(w, sd=0)").measured == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y", "one ~"),
        ("~ x", "one ~"),
        ("y ~ a b", "operator"),
        ("y ~ a +", "operator"),
        ("y ~ (a", "never closed"),
        ("y ~ a | g", "random effects"),
        ("y ~ (. | g)", "term of its own"),
        ("y ~ s(a):b", "term of its own"),
        ("y ~ a^2", r"I\(x\^2\)"),
        ("y/2 ~ a", "Left of"),
        ("y + y ~ a", "repeats"),
        ("y ~ log(y)", "also on the right"),
        ("y ~ w + me(w, sd=1)", "Keep one"),
        ("y ~ me(w)", "either sd or cov"),
        ("y ~ me(w, sd=-1)", "0 or more"),
        ("y ~ me(a, b, cov=[1, 2])", "2 x 2"),
        ("y ~ s(z, k=4)", "df, penalty"),
        ("y ~ s(z, df=2.5)", "whole number"),
        ("y ~ logg(a)", "cannot call logg"),
        ("y ~ " + "a + " * limits.FORMULA_CHARACTERS, "characters"),
        ("y ~ " + "(" * 50 + "a" + ")" * 50, "nests"),
        ("y ~ " + "log(" * 50 + "a" + ")" * 50, "nests"),
        ("y ~ " + "*".join(f"x{j}" for j in range(40)), "multiplies out"),
        ("y ~ poly(a, 100000)", "degree or df"),
        ("y ~ bs(a, df=10**8)", "degree or df"),
        ("y ~ I(a + 9**9**9**9)", "power"),
        ("y ~ I(a + [1] * 99999999999)", "list"),
        ("y ~ I(a == 'a' * 99999999999)", "text"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    "term",
    [
        "open('{}', 'w')",
        "a.to_csv('{}')",
        "I((a).to_csv('{}'))",
        "np.save('{}', a)",
        "I(__import__('pathlib').Path('{}').touch())",
        "I([open('{}', 'w') for i in a])",
        "s(a, df=open('{}', 'w'))",
    ],
)
def test_a_formula_runs_no_code(table, term, tmp_path):
    with pytest.raises(InputError):
        build_design("y ~ " + term.format(tmp_path / "made.npy"), table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("terms", "lost"),
    [
        ("a:b", ""),
        ("I(a^2) + {b*c} + square(k)", ""),
        ("a:b - a", "a"),
        ("a:b + b:c - (a + c)", "a c"),
        ("a*b", "a b"),
        ("log(a):b", "a"),
        ("I(a^2) + s(a) + poly(b, 2) + I(2*c)", "a b c"),
        ("I(a/b) + C(k):c", "a b k"),
        ("a:k + (a | k)", "a k"),
    ],
)
def test_a_column_used_only_in_a_product_or_power_stays_in_the_dot(table, terms, lost):
    design = build_design(f"y ~ . + {terms}", table[["y", "a", "b", "c", "k"]])
    assert [name for name in "abck" if name not in design.candidates] == lost.split()


def test_a_double_bar_gives_independent_effects_or_is_refused(table):
    with pytest.raises(InputError, match="'site' has several columns"):
        build_design("y ~ (1 + site || k)", table)
    design = build_design("y ~ (1 + a + I(site == 'q') || k)", table)
    assert [len(group.columns) for group in design.groups] == [1, 1, 1]


@pytest.mark.parametrize("terms", ["a*a", "a:b:a", "(a:a | k)"])
def test_a_column_crossed_with_itself_is_refused(table, terms):
    with pytest.raises(InputError, match=r"I\(a\^2\)"):
        build_design(f"y ~ {terms}", table)


def test_a_product_that_looks_like_a_range_gets_a_note():
    assert "x1:x20 is the product" in parse("y ~ x1:x20").notes[0]
    assert not parse("y ~ x1:x2 + x1*x5 + a1:b5").notes


PIECES = [
    *("a", "b", "site", "k", ".", "0", "1", "2", "+", "+", "-", "*", ":", "/", "**", "|", "(", ")", ",", "="),
    *(
        "`",
        "'q'",
        "log(",
        "C(",
        "s(",
        "me(",
        "I(",
        "poly(",
        "sd=",
        "{",
        "}",
        "[",
        "]",
        "pi",
        "log(a)",
        "(1|k)",
    ),
]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7))
def test_any_text_gives_a_design_or_a_refusal(table, pieces):
    try:
        design = build_design("y ~ " + " ".join(pieces), table)
    except InputError:
        return
    assert design.rows.named.shape == (60, len(design.named))
    assert np.isfinite(design.rows.named).all()
