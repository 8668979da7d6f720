import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import slabfit as sf
from slabfit.models.errors.timeline import Series
from slabfit.present.autocorrelation import autocorrelation
from slabfit.present.plots import KINDS

USUAL = {"trace", "residuals", "qq", "acf", "forest"}
SELECTING = USUAL | {"pip", "heatmap"}
HAS = {
    "empty": SELECTING - {"forest", "heatmap"},
    "named": USUAL,
    "curves": USUAL | {"smooth", "variance"},
    "long": USUAL | {"heatmap"},
    "student": USUAL | {"density"},
    "mixture": SELECTING | {"density"},
    "graph": SELECTING | {"graph", "smooth"},
}


@pytest.fixture(autouse=True)
def _no_figures():
    """The manual's examples leave theirs open."""
    pyplot.close("all")


def draw(fit, kind, **options):
    ax = Figure().add_subplot()
    assert fit.plot(kind, ax, **options) is ax
    return ax


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_each_kind_is_drawn_or_refused(fits, model):
    for kind in KINDS:
        if kind in HAS.get(model, SELECTING):
            assert draw(fits(model), kind).has_data()
        else:
            with pytest.raises(sf.InputError, match=f"The {kind} plot needs .* This fit has: "):
                fits(model).plot(kind)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "pie"}, "no plot 'pie'.*pip, forest"),
        ({"kind": ["pip"]}, "no plot"),
        ({"kind": "pip", "ax": "left"}, "ax must be"),
        ({"kind": "pip", "term": "x0"}, "Leave out term"),
        ({"kind": "trace", "term": "rho"}, "Choose from .*'sigma2'"),
    ],
)
def test_bad_arguments(fits, arguments, message):
    with pytest.raises(sf.InputError, match=message):
        fits("normal").plot(**arguments)


def test_a_new_figure_leaves_the_style_alone(fits):
    before = dict(matplotlib.rcParams)
    ax = fits("normal").plot("pip")
    assert pyplot.get_fignums() == [ax.figure.number]
    pyplot.close(ax.figure)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize("kind", ["pip", "forest", "residuals", "heatmap"])
def test_dollar_signs_are_not_mathematics(fits, kind):
    """Both names are invalid mathtext, so reading them as such raises."""
    ax = draw(fits("awkward"), kind)
    ax.figure.draw_without_rendering()
    assert any(r"\$" in text for text in [*ticks(ax.yaxis), ax.get_xlabel()])


def test_pip_of_many_candidates_is_small(fits):
    fit = fits("wide")
    ax = draw(fit, "pip")
    points = ax.collections[1].get_offsets()
    assert len(points) <= 1000
    assert list(points[-1]) == [4322, fit.pip["x4321"]]
    assert "x4321" in [text.get_text() for text in ax.texts]


def test_forest_is_per_standard_deviation(fits):
    fit = fits("normal")
    ax = draw(fit, "forest")
    assert ticks(ax.yaxis)[0] == "x0"
    assert ax.collections[1].get_offsets()[0, 0] == pytest.approx(fit.coef.mean_in["x0"] * fit.design.sd[0])


def test_term_picks_the_smooth_and_the_trace(fits):
    fit = fits("curves")
    at, curve = draw(fit, "smooth", term="w").lines[0].get_data()
    np.testing.assert_allclose(curve, fit.smooth("w", at=at)["mean"])
    assert "first of 2" in draw(fit, "smooth").get_xlabel()
    lines = draw(fit, "trace", term="x0").lines
    np.testing.assert_array_equal(np.concatenate([line.get_ydata() for line in lines]), fit.draws(["x0"])["x0"])


def test_qq_is_against_the_fitted_law(fits):
    expected, _ = draw(fits("student"), "qq").collections[0].get_offsets().T
    levels = stats.beta.median(np.arange(1, 151), np.arange(150, 0, -1))
    # The posterior's doubt about the scale widens the law a little.
    np.testing.assert_allclose(expected, stats.t.ppf(levels, 3), rtol=0.05)
    expected, seen = np.asarray(draw(fits("mixture"), "qq").collections[0].get_offsets()).T
    assert np.median(np.abs(seen - expected)) < np.median(np.abs(seen - stats.norm.ppf(levels))) / 3


@pytest.mark.parametrize("model", ["ar1", "long", "named"])
def test_acf_is_within_groups_in_time_order(fits, model):
    fit = fits(model)
    table = fit.design.rows.table.assign(r=fit.residuals("whitened").to_numpy())
    grid = table.pivot(index="g", columns="t", values="r").to_numpy()
    pairs = [(grid[:, lag:], grid[:, :-lag]) for lag in range(1, 5)]
    expected = [(a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()) for a, b in pairs]
    np.testing.assert_allclose(draw(fit, "acf").lines[0].get_data(), [range(1, 5), expected])


def test_autocorrelation_counts_gaps_and_skips_empty_cells():
    # Times 0, 1, 3, 4 in one group, and 0, 1 in another.
    series = Series(np.arange(6), np.array([np.inf, 1, 2, 1, np.inf, 1]))
    found = autocorrelation(np.array([1, 1, -1, np.nan, 2, 2]), series)
    np.testing.assert_allclose(found, [[1, 2, 3], [1, -1, -1], [2, 1, 1]])


def test_heatmap_and_graph_of_several_responses(fits):
    fit = fits("graph")
    ax = draw(fit, "heatmap")
    expected = fit.pip.unstack(0).loc[ticks(ax.yaxis), ticks(ax.xaxis)]
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)
    assert fit.edges().loc["y", "y2"] > 0.5
    assert [line.get_linestyle() for line in draw(fit, "graph").lines] == ["-"]
