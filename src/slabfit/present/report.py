"""One self-contained HTML page, for a reader who knows no Bayesian statistics."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from slabfit.base.output import atomic
from slabfit.base.version import __version__
from slabfit.base.wording import counted, listing
from slabfit.models.observations.description import candidate_count
from slabfit.present import findings, tables
from slabfit.present.autocorrelation import sequence_of
from slabfit.present.figures import image
from slabfit.present.plots import curves, genome, kinds_of
from slabfit.present.text import estimate, label, percent, plain, ratio
from slabfit.results.selection import selected

if TYPE_CHECKING:
    from slabfit.results.result import Result

MOST_CANDIDATES = 25
MOST_CURVES = 20
MOST_ROWS = 100
"""Of any other table."""
MEANINGS = {
    "size(pairs)": "how many products of two candidates have an effect",
    "size(curves)": "how many candidates have an effect that bends",
    "size": "how many candidates have an effect; a group or a column of categories counts once",
    "rate": "higher where the effects tend to be small",
    "sigma2": "the size of the noise, squared",
    "h2": "the share of the noise that relatives have in common",
    "rho": "how alike the noise is in related rows",
    "df": "how rare outliers are: above 30, as in a bell curve",
    "shape": "lower where the counts vary more than by chance alone",
    "cut(": "the log odds of the first level or a lower one, with everything else at zero",
    "sd(s(": "how far the curve bends",
    "sd(": "how much the groups differ",
    "cor(": "how two group effects go together",
}
"""By how a nuisance parameter's name starts; the first match counts."""
QUESTIONS = {
    "tails": "Are extreme values as rare as the model expects?",
    "variance": "Is the noise about as large throughout?",
    "curvature": "Do the effects follow the shapes in the model?",
    "groups": "Are rows from one group as unrelated as the model takes them to be?",
    "serial": "Are neighbouring rows as unrelated as the model takes them to be?",
    "relatedness": "Are relatives as unalike as the model takes them to be?",
    "influence": "Does every finding rest on more than one or two rows?",
    "range": "Does the model keep to the values that the outcome can take?",
    "dispersion": "Do the counts vary about as much as the model expects?",
    "hazards": "Does each effect stay the same over time?",
    "odds": "Is each effect the same wherever the levels are cut in two?",
    "correlations": "Do the statistics agree with the correlations between the variants?",
    "dropped": "Were all the most strongly associated variants used?",
}
"""What each check asks."""


def write_report(fit: "Result", path: str | os.PathLike[str]) -> None:
    """Write the report, whole or not at all."""
    with atomic(path, fit.design.files) as partial_file:
        partial_file.write_text(render("report.html", _contents(fit)), "utf-8")


def render(template: str, contents: dict[str, Any]) -> str:
    """A page, in which all of the contents are text."""
    return _environment().get_template(template).render(contents)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("slabfit.present"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(value),
    )
    environment.filters |= {"counted": counted, "label": label, "listing": listing, "percent": percent}
    environment.filters |= {
        "estimate": lambda row, end="": estimate(*(row[name + end] for name in ("mean", "lower", "upper")))
    }
    environment.filters |= {
        "per": tables.per,
        "ratio": lambda row, end="": ratio(*(row[name + end] for name in ("mean", "lower", "upper"))),
    }
    environment.filters |= {"meaning": _meaning}
    return environment


def _contents(fit: "Result") -> dict[str, Any]:
    return {
        "fit": fit,
        "title": genome.title(fit),
        "responses": fit.design.responses,
        "described": fit.description,
        "has_intercept": findings.is_intercept(findings.named_terms(fit)).any(),
        "named": findings.named_terms(fit),
        "shown_named": tables.named_terms(fit, MOST_ROWS),
        "smooth_rows": tables.smooths(fit),
        "settings": findings.settings(fit),
        "remedy": findings.remedy(fit),
        "checks": fit.checks(),
        "failed": findings.failed_checks(fit),
        "questions": QUESTIONS,
        "kinds": kinds_of(fit),
        "smooths": curves.found(fit)[:MOST_CURVES],
        "sequence": sequence_of(fit) if fit.design.has_rows else None,
        "image": partial(image, fit),
        "most": MOST_ROWS,
        "version": __version__,
    } | (_selection(fit.effects) | {"curves": findings.curves(fit)} if fit.design.candidates else {})


def _selection(fit: "Result") -> dict[str, Any]:
    sets = findings.credible_sets(fit)
    shared = findings.is_shared(fit)
    in_sets = {key for found in sets for key in found.keys}
    top = tables.likeliest(fit, MOST_CANDIDATES)
    pip = findings.by_unit(fit, any_response=shared)
    return {
        "count": candidate_count(fit.design, fit.posterior.units),
        "sets": sets,
        "shared": shared,
        "by_class": shared and bool(fit.observation.classes),
        "likely": [key for key in selected(pip, None) if key not in in_sets],
        "top": top,
        "effects": findings.candidate_rows(fit),
        "loci": genome.loci(fit),
        "has_outliers": genome.outlying(fit).any(),
        "one_locus": genome.is_one_locus(fit),
        "site": partial(findings.site, fit),
        "rest": findings.not_shown(fit, top),
        "groups": findings.groups(fit),
    }


def _meaning(name: str) -> str:
    return next((meaning for start, meaning in MEANINGS.items() if name.startswith(start)), "")
