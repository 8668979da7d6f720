"""A fit on one screen."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from slabfit.data.wording import listing
from slabfit.present import findings
from slabfit.present.page import Section, as_html, as_text
from slabfit.present.text import estimate, label, probability, shorten

if TYPE_CHECKING:
    from slabfit.results.fit import Fit

MOST_ROWS = 12
"""Of sets, candidates and nuisance parameters."""
MOST_NAMED = 20
"""Of named terms, and of text columns."""
MOST_UNSETTLED = 4


class Summary(str):
    """A page of text, which a notebook shows as HTML."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def summarise(fit: "Fit") -> Summary:
    """What was found, how sure it is, what was left out, and whether the run can be trusted."""
    sections = [section for section in _sections(fit) if section.rows or section.sentences]
    summary = Summary(as_text(sections))
    summary._html = as_html(sections)
    return summary


def _sections(fit: "Fit") -> Iterator[Section]:
    if not fit.converged:
        yield _warning(fit)
    yield Section(sentences=[f"{shorten(fit.design.formula, 300)}   ({findings.extent(fit)})"])
    if fit.design.candidates:
        yield from (_sets(fit), _candidates(fit), _text_columns(fit))
    yield from (_named(fit), _nuisance(fit), Section("Notes", sentences=fit.notes))
    verdict, worst = "Converged." if fit.converged else "Not converged.", findings.precision(fit)
    lines = findings.settings(fit) | {"Verdict": f"{verdict} At worst: {worst}." if worst else verdict}
    yield Section(align="<~", rows=list(lines.items()))


def _warning(fit: "Fit") -> Section:
    unsettled = fit.unsettled
    sentences = [*unsettled[:MOST_UNSETTLED], *_more(len(unsettled) - MOST_UNSETTLED, "unsettled")]
    return Section(
        "NOT CONVERGED", "do not rely on these numbers", sentences=[*sentences, findings.remedy(fit)]
    )


def _sets(fit: "Fit") -> Section:
    sets = fit.credible_sets()
    if not len(sets):
        return Section(
            "Credible sets",
            sentences=["None: no candidate, or group of similar ones, reaches probability 0.95."],
        )
    sets = sets.sort_values("probability", ascending=False, kind="stable")
    several = "response" in sets
    rows = [
        (
            *([row["response"]] if several else []),
            probability(row["probability"]),
            f"{row['purity']:.2f}",
            listing([shorten(label(member)) for member in row["members"]], 6),
        )
        for row in sets.head(MOST_ROWS).to_dict("records")
    ]
    header, align = ["response"] * several + ["probability", "purity", "members"], "<" * several + ">>~"
    more = _more(len(sets) - len(rows), "credible_sets()")
    return Section("Credible sets", "at least one member of each has an effect", header, align, rows, more)


def _candidates(fit: "Fit") -> Section:
    top, pip = findings.likeliest(fit, MOST_ROWS), fit.pip
    rows = [
        (label(key), probability(row["pip"]), *estimate(row["mean_in"], row["lower_in"], row["upper_in"]))
        for key, row in top.iterrows()
    ]
    rest = pip.nlargest(len(top) + 1).iloc[len(top) :]
    others = [
        f"{len(pip) - len(top):,} more in fit.coef, none above {max(math.ceil(100 * best), 1) / 100:.2f}."
        for best in rest
    ]
    header = ("candidate", "probability", "effect", "95% interval")
    return Section(
        "Likeliest candidates", "the effect of one unit, if included", header, "<>>=", rows, others
    )


def _text_columns(fit: "Fit") -> Section:
    whole = findings.text_columns(fit)
    parts = [f"{shorten(label(key))} {probability(value)}" for key, value in whole.items()]
    sentences = [listing(parts, MOST_NAMED)] if parts else []
    return Section("Text columns", "the probability that any level has an effect", sentences=sentences)


def _named(fit: "Fit") -> Section:
    named = findings.named_terms(fit)
    rows = [
        (label(key), *estimate(row["mean"], row["lower"], row["upper"]))
        for key, row in named.head(MOST_NAMED).iterrows()
    ]
    header, more = ("term", "effect", "95% interval"), _more(len(named) - len(rows), "coef")
    return Section("Named terms", "always included", header, "<>=", rows, more)


def _nuisance(fit: "Fit") -> Section:
    nuisance = fit.nuisance
    kept = ((~nuisance.index.isin(["size", "rate"])).cumsum() <= MOST_ROWS) | nuisance.index.isin(
        ["size", "rate"]
    )
    rows = [
        (
            label(name),
            *estimate(row["mean"], row["lower"], row["upper"]),
            f"{row['ess']:,.0f}" if math.isfinite(row["ess"]) else "",
            f"{row['rhat']:.3f}" if math.isfinite(row["rhat"]) else "",
        )
        for name, row in nuisance[kept].iterrows()
    ]
    header = ("parameter", "mean", "95% interval", "ess", "R-hat")
    return Section(
        "Nuisance parameters", "", header, "<>=>>", rows, _more(len(nuisance) - len(rows), "nuisance")
    )


def _more(count: int, member: str) -> list[str]:
    return [f"{count:,} more in fit.{member}."] if count > 0 else []
