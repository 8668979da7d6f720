"""A finding that rests on one or two rows."""

from collections import Counter

import numpy as np

from slabfit.base.arrays import Floats
from slabfit.base.wording import counted, listing
from slabfit.models.checks.evidence import Evidence, Response
from slabfit.models.checks.regression import standardised
from slabfit.models.checks.verdict import Verdict

MOST_COLUMNS = 100
"""Of the named columns, and of the candidates."""
CLEAR_BEFORE, CLEAR_AFTER, SHARE_LEFT = 3.0, 2.0, 1 / 3
"""In standard errors: an effect that is above the first fails if it falls below the second, and to this share."""


def check_influence(evidence: Evidence) -> Verdict | None:
    """Refit the findings, each without the one or two rows that support it most."""
    tested = False
    failing = []
    for response in evidence.responses:
        names, columns = findings_and_columns(evidence, response)
        if not any(names) or len(columns) > len(response.y) - 4:
            continue
        which = np.flatnonzero([bool(name) for name in names])
        before, after, rows = evidence.without_two(response, columns, which)
        tested = True
        for name, size, left, gone in zip(filter(None, names), before, after, rows, strict=True):
            lost = left < min(CLEAR_AFTER, SHARE_LEFT * size)
            if size >= CLEAR_BEFORE and lost.any():
                count = int(lost.argmax()) + 1
                whose = f" on {response.name}" if evidence.several else ""
                failing.append((size, left[count - 1], name + whose, response.rows[gone[:count]]))
    if not failing:
        return Verdict(True, "No finding rests on one or two rows.") if tested else None
    (before, after, name, rows), *rest = sorted(failing, key=lambda found: -found[0])
    # Labels may identify people, so they stay out of the finding, which the report shows.
    labels = evidence.rows.index[np.sort(rows)].tolist()
    finding = (
        f"The effect of {name} rests on {counted(len(labels), 'row')}, without which "
        f"it falls from {before:.1f} standard errors to {max(after, 0):.1f}."
    )
    if rest:
        finding += f" Also resting on one or two rows: {listing([found[2] for found in rest], 3)}."
    return Verdict(False, finding, f"data.drop(index={labels!r})")


def findings_and_columns(evidence: Evidence, response: Response, with_levels: bool = False) -> tuple[list[str], Floats]:
    """Names, empty for what cannot be a finding, and the columns, (k, m): named terms, then candidates.

    Unless asked for, the levels of a factor are no findings: a rare level is known to rest on its few rows. Nor are
    `covariates`, which are only adjusted for, and may be there to absorb a few odd samples. A unit of several columns
    is one, its fitted effect.
    """
    design = evidence.design
    widths = Counter(evidence.design.named_terms)
    named = np.argsort([widths[term] for term in design.named_terms], kind="stable")[:MOST_COLUMNS]
    single = [(with_levels or widths[design.named_terms[j]] == 1) and not (design.intercept and j == 0) for j in named]
    names = [
        design.named[j] if alone and design.named_terms[j] not in design.covariates else ""
        for j, alone in zip(named, single, strict=True)
    ]
    found = evidence.found(response, 0.5)[:MOST_COLUMNS]
    own = evidence.columns(response, found, response.rows)
    if not design.intercept:
        own = own + design.mean[found, None]
    columns = np.vstack((evidence.rows.named[:, named].T[:, response.rows], own))
    if design.intercept:
        columns[1:] = standardised(columns[1:])
    return names + evidence.names(found), columns
