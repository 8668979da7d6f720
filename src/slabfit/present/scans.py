"""A scan as a summary and as a report: the jobs by their signals, the strongest findings, and what went wrong."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.output import atomic
from slabfit.base.version import __version__
from slabfit.base.wording import counted, listing
from slabfit.present.figures import drawn
from slabfit.present.page import Section
from slabfit.present.plots.enrichment import enrichment_plot
from slabfit.present.plots.genome import LOCUS
from slabfit.present.plots.locus import scanned_locus
from slabfit.present.report import MOST_ROWS, QUESTIONS, render
from slabfit.present.summary import Summary, as_summary
from slabfit.present.text import probability

SUMMARY_ROWS, REPORT_FINDINGS, PLOTS, ANNOTATIONS = 10, 30, 6, 20
LONGER = "Run the same scan with a larger max_time (--max-time): it fits only these again."
FDR = 0.05
MANY = 5
"""Jobs with this many signals or more are counted together."""


@dataclass(frozen=True)
class Overview:
    """A scan's tables. `candidates` gives one job's rows of `pip`."""

    title: str
    seed: int
    jobs: pd.DataFrame
    sets: pd.DataFrame
    candidates: Callable[[str], pd.DataFrame]
    enrichment: pd.DataFrame
    notes: tuple[str, ...]

    @cached_property
    def errors(self) -> pd.Series:
        """Of the jobs that gave no fit."""
        return self.jobs["error"].dropna()

    @cached_property
    def unsettled(self) -> pd.Series:
        """Of the jobs that did not converge."""
        return self.jobs["unsettled"].dropna()

    @cached_property
    def failed_checks(self) -> dict[str, list[str]]:
        """For each check, the jobs that fail it."""
        names = self.jobs["failed_checks"].dropna().map(lambda text: text.split(",")).explode()
        return {str(check): own.index.tolist() for check, own in names.groupby(names)}

    @cached_property
    def signals(self) -> dict[str, int]:
        """The number of converged jobs with each number of credible sets."""
        counts = np.bincount(self.jobs.loc[self.jobs["converged"], "signals"].to_numpy(int).clip(max=MANY))
        return {f"{number}{' or more' * (number == MANY)}": int(count) for number, count in enumerate(counts)}

    @cached_property
    def findings(self) -> pd.DataFrame:
        """The sets of converged jobs, by how many standard deviations their lead's effect is from zero."""
        jobs = self.jobs.loc[self.sets["job"].tolist()].set_axis(self.sets.index)
        sets = self.sets.assign(failed_checks=jobs["failed_checks"])[jobs["converged"]]
        sets = sets.assign(strength=lambda own: (own["mean_in"] / own["sd_in"]).abs())
        return sets.sort_values("strength", ascending=False, kind="stable")

    @property
    def verdict(self) -> str:
        """How the jobs ended."""
        total = len(self.jobs)
        settled = int(self.jobs["converged"].sum())
        ends = {"did not converge": self.unsettled, "gave no fit": self.errors}
        text = ", ".join([f"{settled:,} of {counted(total, 'job')} converged", *_counts(ends)]) + "."
        doubtful = int(self.jobs["failed_checks"].notna().sum())
        return text + f" In {doubtful:,}, the model fails a check against the data." * bool(doubtful)

    @property
    def found(self) -> str:
        """What was found."""
        sets = self.findings
        single = f", {count:,} of them with a single member" if (count := int((sets["size"] == 1).sum())) else ""
        return f"In {counted(sets['job'].nunique(), 'converged job')}: {counted(len(sets), 'credible set')}{single}."

    @property
    def significant(self) -> list[str]:
        """A sentence on the jobs' p-values, unless the scan is older than those."""
        rates = self.jobs["q"].dropna()
        if rates.empty:
            return []
        count = int((rates < FDR).sum())
        return [
            f"{count:,} of {counted(len(rates), 'job')} show an effect, at a false-discovery rate (q) of {FDR:.0%}."
        ]

    @cached_property
    def enriched(self) -> list[tuple[str, str, str]]:
        """Each annotation, its ratio and that ratio's limits. If there are very many, the clearest come first."""
        table = self.enrichment
        if len(table) > ANNOTATIONS:
            clarity = np.abs(np.log(table["mean"])) / np.log(table["upper"] / table["lower"])
            table = table.loc[clarity.sort_values(ascending=False, kind="stable").index]
        return [
            (name, _ratio(mean), f"{_ratio(low)} to {_ratio(high)}") for name, mean, low, high in table.itertuples()
        ]


def summarise(scan: Overview) -> Summary:
    """The page."""
    return as_summary(_sections(scan))


def write_report(scan: Overview, path: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    """Write the report, whole or not at all."""
    contents: dict[str, Any] = {"scan": scan, "findings": scan.findings.head(REPORT_FINDINGS).to_dict("records")}
    contents |= {"plots": _plots(scan), "effect": _effect, "causes": _causes(scan), "questions": QUESTIONS}
    contents |= {"place": _place, "fails": _fails, "most": MOST_ROWS, "version": __version__, "longer": LONGER}
    contents["enrichment"] = _enrichment_plot(scan)
    with atomic(path, inputs) as partial_file:
        partial_file.write_text(render("scan.html", contents), "utf-8")


def _sections(scan: Overview) -> Iterator[Section]:
    yield Section("Scan", scan.title, sentences=[scan.verdict, *scan.significant, scan.found, f"Seed {scan.seed}."])
    counts = [["Jobs", *(f"{count:,}" for count in scan.signals.values())]] * bool(scan.signals)
    yield Section("Jobs by number of signals", "", ["Signals", *scan.signals], "<" + ">" * len(scan.signals), counts)
    rows = [
        [own["job"], own["lead"], probability(own["lead_pip"]), f"{own['size']:,}", _effect(own), _fails(own)]
        for own in scan.findings.head(SUMMARY_ROWS).to_dict("records")
    ]
    header = ["job", "lead", "pip", "set", "effect (sd)", ""]
    yield Section("Strongest credible sets", "each with its likeliest member", header, "<<>>><", rows)
    rows = [list(row) for row in scan.enriched[:ANNOTATIONS]]
    rest = len(scan.enriched) - len(rows)
    notes = [*[f"And {rest:,} more, in the table of enrichment."] * bool(rest), *scan.notes]
    header = ["annotation", "ratio", "95%"]
    yield Section("Enrichment", "the ratio of prior odds of an effect", header, "<>>", rows, sentences=notes)
    causes = _causes(scan)
    more = [f"And {len(causes) - SUMMARY_ROWS:,} other errors, in the table of jobs."] * (len(causes) > SUMMARY_ROWS)
    yield Section("No fit", sentences=[f"{listing(jobs, 3)}: {text}" for text, jobs in causes[:SUMMARY_ROWS]] + more)
    remedy = f"{listing(scan.unsettled.index.tolist(), SUMMARY_ROWS)}. Their numbers are not to be relied on. {LONGER}"
    yield Section("Not converged", sentences=[remedy] * bool(len(scan.unsettled)))
    failed = [f"{name}: {listing(jobs, 3)}" for name, jobs in scan.failed_checks.items()]
    yield Section("Failed checks", "the table of jobs has the remedies", sentences=failed)


def _counts(ends: dict[str, pd.Series]) -> list[str]:
    return [f"{len(jobs):,} {end}" for end, jobs in ends.items() if len(jobs)]


def _causes(scan: Overview) -> list[tuple[str, list[str]]]:
    """Each error with its jobs, the commonest first."""
    causes = [(str(text), own.index.tolist()) for text, own in scan.errors.groupby(scan.errors, sort=False)]
    return sorted(causes, key=lambda cause: -len(cause[1]))


def _effect(found: dict[Any, Any]) -> str:
    return "" if pd.isna(found["mean_in"]) else f"{found['mean_in']:#.3g} ({found['sd_in']:#.2g})"


def _ratio(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def _enrichment_plot(scan: Overview) -> str | None:
    table = scan.enrichment.loc[[name for name, *_ in scan.enriched[:ANNOTATIONS]]]
    if (table["mean"] == 1).all():
        return None
    return drawn(partial(enrichment_plot, table), 1.1 + 0.22 * len(table))


def _fails(found: dict[Any, Any]) -> str:
    return "" if pd.isna(checks := found["failed_checks"]) else f"fails {checks}"


def _place(found: dict[Any, Any]) -> str:
    if pd.isna(found.get("start")):
        return ""
    return f"{found['chromosome']}:{found['start']:,}" + f"-{found['end']:,}" * (found["end"] > found["start"])


def _plots(scan: Overview) -> list[tuple[str, str]]:
    """The jobs of the strongest findings, each with the locus round its strongest."""
    plots = []
    placed = scan.findings.dropna(subset="start") if "start" in scan.findings else scan.findings[:0]
    for found in placed.drop_duplicates("job").head(PLOTS).to_dict("records"):
        own = scan.candidates(found["job"])
        own = own[own["response"] == found["response"]] if "response" in own else own
        near = own["position"].between(found["start"] - LOCUS // 2, found["end"] + LOCUS // 2)
        plots.append(
            (found["job"], drawn(partial(scanned_locus, own[near & (own["chromosome"] == found["chromosome"])])))
        )
    return plots
