"""A fit on one screen."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from rich.cells import cell_len

from slabfit.base.wording import counted, listing
from slabfit.models.observations.description import Listing
from slabfit.present import findings, tables
from slabfit.present.page import WIDTH, Section, as_html, as_text
from slabfit.present.text import estimate, label, probability, ratio, shorten

if TYPE_CHECKING:
    from slabfit.results.result import Result

MOST_SETS = 8
MOST_ROWS = 10
"""Of candidates and nuisance parameters."""
MOST_NAMED = 20
"""Of named terms, text columns and sets of one."""
MOST_LISTED = 5
"""Of an observation's own table."""
MOST_UNSETTLED = 3
MOST_RESPONSES = 4


class Summary(str):
    """A page of text, which a notebook shows as HTML."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def summarise(fit: "Result") -> Summary:
    """What was found, how sure it is, what was left out, and whether the run can be trusted."""
    return as_summary(_sections(fit))


def as_summary(parts: Iterable[Section]) -> Summary:
    """The page of those sections that have something to say."""
    sections = [section for section in parts if section.rows or section.sentences]
    summary = Summary(as_text(sections))
    summary._html = as_html(sections)
    return summary


def _sections(fit: "Result") -> Iterator[Section]:
    if not fit.converged:
        yield _warning(fit)
    yield _failed_checks(fit)
    yield Section(sentences=[f"{shorten(fit.design.formula, 300)}   ({fit.description.extent})"])
    if fit.design.candidates:
        yield from (_sets(fit), _candidates(fit.effects), _curves(fit), _groups(fit))
    yield from map(_listed, fit.description.listings)
    yield from (_named(fit), _smooths(fit), _nuisance(fit), Section("Notes", sentences=fit.notes))
    lines = findings.settings(fit) | {"Verdict": _verdict(fit)}
    yield Section(align="<~", rows=list(lines.items()))


def _warning(fit: "Result") -> Section:
    unsettled = fit.unsettled
    sentences = [*unsettled[:MOST_UNSETTLED], *_more(len(unsettled) - MOST_UNSETTLED, "unsettled")]
    return Section("NOT CONVERGED", "do not rely on these numbers", sentences=[*sentences, findings.remedy(fit)])


def _failed_checks(fit: "Result") -> Section:
    failed = findings.failed_checks(fit)
    rows = []
    for name, row in failed.iterrows():
        rows.append((str(name), row["finding"]))
        if row["remedy"]:
            rows.append(("", f"Try: {row['remedy']}"))
    title = f"{'CONVERGED, BUT ' * fit.converged}THE MODEL FAILS {counted(len(failed), 'check').upper()}"
    return Section(title, "these numbers may mislead", align="<~", rows=rows)


def _verdict(fit: "Result") -> str:
    failed = list(findings.failed_checks(fit).index)
    run = len(fit.checks())
    fails = f"the model fails the check{'s' * (len(failed) > 1)} of {', '.join(failed)}"
    if not fit.converged:
        return f"Not converged{f', and {fails}' * bool(failed)}: see the top of this page."
    verdict = f"Converged, but {fails}: see the top of this page." if failed else "Converged."
    if run and not failed:
        verdict += f" The model passes its {counted(run, 'check')}."
    if len(fit.pip):
        verdict += f" The largest Monte Carlo error of a probability is {fit.pip_mcse.max():.4f}."
    return verdict


def _sets(fit: "Result") -> Section:
    sets = findings.credible_sets(fit)
    if not sets:
        return Section(
            "Credible sets",
            sentences=["None: no candidate, or group of similar ones, reaches probability 0.95."],
        )
    # Where there are many, those of one member share a sentence, to leave room for the rest.
    crowded = len(sets) > MOST_SETS
    several = len(fit.design.responses) > 1
    placed = fit.variants is not None
    alone = [
        shorten(label(found.members[0])) + f" on {_responses(found, ' + ')}" * several
        for found in sets
        if crowded and len(found.keys) == 1
    ]
    listed = [found for found in sets if not crowded or len(found.keys) > 1]
    rows = [
        (
            *[_responses(found, ", ")] * several,
            probability(found.probability),
            f"{found.purity:.2f}" if fit.design.has_correlations else "",
            *[found.span] * placed,
            listing([shorten(label(member)) for member in found.members], 6),
        )
        for found in listed[:MOST_SETS]
    ]
    whose = "clearly affects" if findings.is_shared(fit) else "response"
    header, align = (
        [whose] * several + ["probability", "purity", *["position"] * placed, "members"],
        "<" * several + f">>{'<' * placed}~",
    )
    sentences = [f"Sets of one, each at least 0.95: {listing(alone, MOST_NAMED)}."] * bool(alone)
    sentences += _more(len(listed) - len(rows), "credible_sets()")
    return Section("Credible sets", "at least one member of each has an effect", header, align, rows, sentences)


def _responses(found: findings.CredibleSet, joint: str) -> str:
    shown = joint.join(shorten(label(name)) for name in found.responses[:MOST_RESPONSES])
    rest = len(found.responses) - MOST_RESPONSES
    return shown + f" and {rest:,} more" * (rest > 0) or "no one response"


def _candidates(fit: "Result") -> Section:
    by_class = findings.is_shared(fit) and bool(fit.observation.classes)
    top = tables.likeliest(fit, MOST_NAMED if by_class else MOST_ROWS)
    rows = [
        (
            "  " * row["inside"] + _glossed(label(key), row["gloss"] or tables.per(row)),
            "" if row["inside"] else probability(row["pip"]),
            *_effect(fit, row["mean_in"], row["lower_in"], row["upper_in"]),
            *findings.site(fit, key),
        )
        for key, row in top.iterrows()
    ]
    rest = findings.not_shown(fit, top)
    others = [
        f"{len(rest):,} more in fit.coef, none above {max(math.ceil(100 * best), 1) / 100:.2f}."
        for best in rest.nlargest(1)
    ]
    if top["gloss"].str.endswith("levels").any() and top["inside"].any():
        others.append("A level is compared with the mean of all the levels.")
    if by_class:
        others.append(
            "A probability is the candidate's, for all the classes. Shown are the class that it affects most, and any "
            "on which its effect is clear of zero: fit.coef has them all."
        )
    elif findings.is_shared(fit):
        others.append(
            "With shared=True a probability is the column's, for any response. A response is named only where the "
            "effect on it is clear of zero: fit.affected() has them all."
        )
    name = fit.description.effect_name
    header = ("candidate", "probability", name, "95% interval")
    placed = fit.variants is not None
    gloss = f"{fit.description.effect}, if included"
    header += ("position", "alleles", "frequency") * placed
    return Section("Likeliest candidates", gloss, header, "<>>=" + "<<>" * placed, rows, others)


def _curves(fit: "Result") -> Section:
    table = findings.curves(fit)
    rows = [
        (label(key), row["shape"], *(probability(row[name]) for name in ("pip", "line", "bend")))
        for key, row in table.head(MOST_NAMED).iterrows()
    ]
    sentences = _more(len(table) - len(rows), "curves()")
    if rows and (table["shape"] == "curved").any():
        sentences.append("A curved candidate's own effect is its average slope. fit.smooth() gives its whole curve.")
    header = ("candidate", "shape", "either", "line", "bend")
    return Section("Curves", "the probability of a line, and of a bend in it", header, "<<>>>", rows, sentences)


def _effect(fit: "Result", mean: float, lower: float, upper: float) -> tuple[str, str]:
    return (estimate if fit.description.ratio is None else ratio)(mean, lower, upper)


def _listed(table: Listing) -> Section:
    rows = [
        [probability(cell) if isinstance(cell, float) else label(cell) for cell in row]
        for row in table.rows[:MOST_LISTED]
    ]
    rest = table.total - len(rows)
    more = [f"{rest:,} more {table.source}."] if rows and rest else []
    return Section(table.title, table.gloss, table.header, table.align, rows, more)


def _groups(fit: "Result") -> Section:
    whole = findings.groups(fit)
    cells = [(probability(value), shorten(label(name))) for name, value in whole.head(MOST_NAMED).items()]
    across = int(np.clip(WIDTH // max((cell_len(name) + 9 for _, name in cells), default=1), 1, 4))
    flat = [part for cell in cells for part in cell] + ["", ""] * (-len(cells) % across)
    rows = [flat[start : start + 2 * across] for start in range(0, len(flat), 2 * across)]
    title = "Groups and text columns" if fit.options.prior.groups else "Text columns"
    gloss = "the probability that each has an effect"
    more = _more(len(whole) - len(cells), "group_pip()")
    return Section(title, gloss, (), "><" * across, rows, more)


def _named(fit: "Result") -> Section:
    named = findings.named_terms(fit)
    rows = [
        (_glossed(label(key), tables.per(row)), *_effect(fit, row["mean"], row["lower"], row["upper"]))
        for key, row in tables.named_terms(fit, MOST_NAMED).iterrows()
    ]
    header = ("term", fit.description.effect_name, "95% interval")
    more = _more(len(named) - len(rows), "coef")
    if more:
        more[0] += " Of a factor, the highest and the lowest levels are shown."
    if fit.description.ratio is not None and rows:
        more.append("fit.coef has the logarithms.")
        if findings.is_intercept(named).any():
            more[-1] += f" The intercept is the {fit.description.ratio} with all else at zero."
    more += fit.posterior.confounding[:MOST_UNSETTLED] + tuple(
        _more(len(fit.posterior.confounding) - MOST_UNSETTLED, "posterior.confounding")
    )
    return Section("Named terms", "always included", header, "<>=", rows, more)


def _glossed(name: str, gloss: str) -> str:
    return f"{name} ({gloss})" if gloss else name


def _smooths(fit: "Result") -> Section:
    found = tables.smooths(fit)
    rows = [
        (label(row.name), f"{row.lowest:.4g}", f"{row.highest:.4g}", *_effect(fit, row.mean, row.lower, row.upper))
        for row in found[:MOST_NAMED]
    ]
    header = ("term", "lowest at", "highest at", fit.description.effect_name, "95% interval")
    gloss = "always included; the highest point against the lowest"
    return Section("Smooth terms", gloss, header, "<>>>=", rows, _more(len(found) - len(rows), "smooth()"))


def _nuisance(fit: "Result") -> Section:
    nuisance = fit.nuisance
    of_prior = nuisance.index.isin(["size", "rate", "size(pairs)", "size(curves)"])
    kept = of_prior | (np.cumsum(~of_prior) <= MOST_ROWS)
    rows = [
        (
            label(name),
            *estimate(row["mean"], row["lower"], row["upper"]),
            f"{row['ess']:,.0f}" if math.isfinite(row["ess"]) else "",
            f"{row['rhat']:.3f}" if math.isfinite(row["rhat"]) else "",
        )
        for name, row in nuisance[kept].iterrows()
    ]
    header, more = (
        ("parameter", "mean", "95% interval", "ess", "R-hat"),
        _more(len(kept) - len(rows), "nuisance"),
    )
    counts = "units" if len(fit.posterior.units.wide) else "candidates"
    gloss = f"size is the number of {counts} included" * ("size" in nuisance.index)
    return Section("Nuisance parameters", gloss, header, "<>=>>", rows, more)


def _more(count: int, member: str) -> list[str]:
    return [f"{count:,} more in fit.{member}."] if count > 0 else []
