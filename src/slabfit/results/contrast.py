"""Differences between the levels of a named factor, or of a text candidate."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.arrays import Floats
from slabfit.base.exceptions import InputError
from slabfit.data.design.design import Design
from slabfit.data.read.cells import as_text
from slabfit.data.read.table import Header
from slabfit.models.draws.labels import SPARE_INTERCEPT, as_names, band, field_frame
from slabfit.models.draws.posterior import Posterior

MOST_CELLS = 2000
"""Combinations of the factor's levels and those of `by`."""


def contrast(design: Design, posterior: Posterior, term: str, reference: Any, by: Any) -> pd.DataFrame:
    """Set the factor and `by` to each combination in every fitted row, and compare the named terms' means."""
    table = design.rows.table
    if str(term) not in table and (str(term) in design.factors or str(term) in design.two_levels):
        return _of_a_candidate(design, posterior, str(term), reference, by)
    names = [_column(table, name) for name in [*([] if by is None else as_names(by)), term]]
    if len(set(names)) < len(names):
        raise InputError("contrast: term and by must be different columns.")
    if any(name == names[-1] or name.startswith(f"{names[-1]}[") for name in design.candidates):
        raise InputError(f"contrast: {names[-1]!r} is also a candidate. Name it in the formula: + {names[-1]}.")
    *strata, levels = (table[name].drop_duplicates().sort_values().tolist() for name in names)
    if np.prod([float(len(values)) for values in (*strata, levels)]) > MOST_CELLS:
        raise InputError(f"contrast: {', '.join(names)} have over {MOST_CELLS:,} combinations. It is for factors.")
    base = _reference(levels, reference, names[-1])
    keys = []
    differences = []
    for stratum in product(*strata):
        means = [_mean_columns(design, dict(zip(names, (*stratum, level), strict=True))) for level in levels]
        others = [j for j in range(len(levels)) if j != base]
        keys += [(*stratum, f"{levels[j]} - {levels[base]}") for j in others]
        differences += [means[j] - means[base] for j in others]
    if not np.any(differences):
        raise InputError(f"contrast: no named term of the formula changes with {names[-1]!r}.")
    # A likelihood without a level shows no intercept.
    hidden = design.intercept and posterior.named_names[:1] not in (("Intercept",), (SPARE_INTERCEPT,))
    shown = list(range(hidden, len(design.named)))
    draws = posterior.named[:, :, : len(shown)] @ np.transpose(differences)[shown]
    index = pd.MultiIndex.from_tuples(keys, names=names)
    return _table(draws, design, index if strata else index.get_level_values(0))


def _of_a_candidate(design: Design, posterior: Posterior, name: str, reference: Any, by: Any) -> pd.DataFrame:
    """Averaged over models, so that a difference is zero in those without the column."""
    if by is not None or design.singles < design.unbent or len(design.terms.dots) > 1:
        raise InputError(f"contrast: for {name!r} by other columns, or in products, name it in the formula: + {name}.")
    levels = design.levels(name)
    columns = np.array(design.factors.get(name) or [design.two_levels[name]])
    count = len(posterior.named)
    responses = len(design.responses)
    effects = np.zeros((count, responses, len(levels)))
    for r in range(responses):
        effects[:, r, -len(columns) :] = posterior.theta[:, r * len(design.candidates) + columns].toarray()
    base = _reference(levels, reference, name)
    others = [j for j in range(len(levels)) if j != base]
    index = pd.Index([f"{levels[j]} - {levels[base]}" for j in others], name=name)
    return _table(effects[:, :, others] - effects[:, :, [base]], design, index)


def _table(draws: Floats, design: Design, index: pd.Index) -> pd.DataFrame:
    fields = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0)} | band(draws)
    fields["positive"] = np.mean(draws > 0, axis=0)
    return field_frame(fields, design.responses, index)


def _column(table: pd.DataFrame, name: Any) -> str:
    """A column, which may be written as in the formula: `C(arm)`."""
    header = Header(list(table.columns), "the formula's named terms")
    text = str(name)
    if text not in header and text.startswith("C(") and text.endswith(")"):
        text = text[2:-1].strip("` ")
    return header.names[header.place(text)]


def _reference(levels: list[Any], reference: Any, name: str) -> int:
    if reference is None:
        return 0
    for known in (levels, as_text(pd.Series(levels)).tolist()):
        if np.isscalar(reference) and reference in known:
            return known.index(reference)
    raise InputError(f"contrast: {name!r} has no level {reference!r}. Its levels are {levels[:10]}.")


def _mean_columns(design: Design, values: dict[str, Any]) -> Floats:
    table = design.rows.table
    fixed = {name: pd.Series([value] * len(table), dtype=table[name].dtype) for name, value in values.items()}
    return design.encode_named(table.assign(**fixed)).mean(axis=0)
