"""Plots of a fit. Each kind draws in the place of one Axes; Matplotlib is imported only to make a figure."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from slabfit.base.exceptions import InputError
from slabfit.present.plots import checks, curves, genome, locus, matrices, outcomes, selection
from slabfit.present.plots.style import OWN_FIGURE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from slabfit.results.result import Result


class Kind(NamedTuple):
    """How to draw a plot, and of which fits."""

    draw: Callable[..., None]
    applies: Callable[["Result"], object] = lambda fit: True
    needs: str = ""
    terms: Callable[["Result"], list[str]] | None = lambda fit: []
    """What `term` may name. If there is any, `draw` takes `term`. None leaves it to `draw` to judge."""


KINDS = {
    "pip": Kind(selection.pip, lambda fit: fit.design.candidates, "candidates: put . in the formula"),
    "locus": Kind(locus.locus, genome.has_locus, "candidates with positions, from a genotype file", None),
    "manhattan": Kind(genome.manhattan, genome.has_positions, "candidates with positions, from a genotype file"),
    "forest": Kind(selection.forest, selection.has_effects, "a candidate or a named term"),
    "trace": Kind(checks.trace, checks.parameters, "a parameter with draws", checks.parameters),
    "residuals": Kind(checks.residuals, needs="one fitted value for each row"),
    "qq": Kind(checks.qq),
    "acf": Kind(checks.acf, checks.has_series, "a response that is a number, and a group with two rows or more"),
    "smooth": Kind(curves.smooth, curves.smooths, "a term s(z) or s(.) in the formula", curves.smooths),
    "variance": Kind(curves.variance, curves.variance_column, "errors=VarianceSpline(z)"),
    "density": Kind(curves.density, curves.learned_law, "errors=SymmetricMixture() or StudentT()"),
    "graph": Kind(matrices.graph, matrices.has_graph, "errors=Graphical()"),
    "heatmap": Kind(matrices.heatmap, matrices.has_heatmap, "candidates, or errors with a covariance matrix"),
    "calibration": Kind(outcomes.calibration, needs="a response of classes or counts"),
    "roc": Kind(outcomes.roc, needs="the binomial family"),
    "survival": Kind(outcomes.survival, needs="a response Surv(time, event)"),
}
OF_SELECTION = ("pip", "locus", "manhattan", "forest", "trace", "heatmap", "graph")
"""The kinds that any fit can have. The others need its rows, and an observation that lists them."""
OF_EFFECTS = ("forest", "trace", "smooth", "heatmap")
"""The kinds that show coefficients, which may be by class."""
SIZE = (6.0, 3.8)
"""Of a new figure, in inches."""


def kinds_of(fit: "Result") -> list[str]:
    """The kinds of plot that this fit has."""
    return [name for name, kind in KINDS.items() if _can_have(fit, name) and kind.applies(_subject(fit, name))]


def _subject(fit: "Result", kind: str) -> "Result":
    return fit.effects if kind in OF_EFFECTS else fit


def _can_have(fit: "Result", kind: str) -> bool:
    return not _needs_rows(fit, kind) or (fit.design.has_rows and kind in fit.observation.plots)


def _needs_rows(fit: "Result", kind: str) -> bool:
    return kind not in OF_SELECTION and not (kind == "smooth" and fit.design.curves)


def plot(fit: "Result", kind: str, ax: "Axes | None" = None, term: str | None = None, genes: Any = None) -> "Axes":
    """Draw one kind of plot on `ax`, or on a new figure, and return the Axes.

    `term` picks the smooth for "smooth", the parameter or named term for "trace", and the region for "locus".
    """
    chosen = _checked(fit, kind, term)
    if genes is not None and kind != "locus":
        raise InputError(f"genes= is for the locus plot, not the {kind} plot.")
    from matplotlib.axes import Axes

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=SIZE, layout="constrained", gid=OWN_FIGURE).add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    given = {"term": term, "genes": genes}
    chosen.draw(_subject(fit, kind), ax, **{name: value for name, value in given.items() if value is not None})
    return ax


def _checked(fit: "Result", kind: str, term: str | None) -> Kind:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no plot {kind!r}. This fit has: {', '.join(kinds_of(fit))}.")
    chosen = KINDS[kind]
    if _needs_rows(fit, kind):
        fit.samples.require_rows()
    if kind not in kinds_of(fit):
        raise InputError(f"The {kind} plot needs {chosen.needs}. This fit has: {', '.join(kinds_of(fit))}.")
    if term is not None and chosen.terms is not None and term not in (terms := chosen.terms(_subject(fit, kind))):
        choice = f"Choose from {', '.join(map(repr, terms[:20]))}." if terms else "Leave out term=."
        raise InputError(f"The {kind} plot has no term {term!r}. {choice}")
    return chosen
