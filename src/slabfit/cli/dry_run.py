"""`slabfit fit --dry-run`: how the table and the formula were understood."""

from pathlib import Path
from typing import Any

import pandas as pd

from slabfit.base.wording import counted, listing
from slabfit.cli.terminal import say, say_json
from slabfit.data.read.cells import is_factor
from slabfit.fitting.run import read_rows, workers
from slabfit.models.kinship.default import with_relatives
from slabfit.models.observations.registry import choose_observation
from slabfit.models.options import Options


def explain(
    formula: str, data: Path, candidates: Any, covariates: Any, arguments: dict[str, Any], *, as_json: bool
) -> None:
    """Check everything that a fit would check, and print the design without sampling."""
    options = Options(**arguments)
    design = read_rows(formula, data, candidates, options, covariates)
    observation, _ = choose_observation(design, options)
    design = with_relatives(design, options)
    with workers(options) as pool:
        observation.target(design, options, pool, lambda: True)
    rows = design.rows
    notes = (*design.notes, *(design.kinship.notes if design.kinship else ()))
    lists = {
        "responses": design.responses,
        "family": [observation.modelled(rows) or observation.name],
        "named": design.named,
        "smooths": [f"s({smooth.name})" for smooth in design.smooths],
        "random": [f"({' + '.join(g.columns)} | {g.name}): {len(g.levels):,} groups" for g in design.groups],
        "measured": [f"me({', '.join(term.names)})" for term in design.measured],
        "errors": [repr(model) for model in options.errors],
        "candidates": design.listed_names,
        "factors": [f"{name}: {len(positions)} levels" for name, positions in design.factors.items()],
        "groups": [f"{name}: {counted(len(own), 'column')}" for name, own in (options.prior.groups or {}).items()],
    }
    columns = {name: _describe(rows.table[name]) for name in rows.table}
    if as_json:
        say_json({"formula": formula, "rows": len(rows), **lists, "columns": columns, "notes": notes})
        return
    lines = [f"Formula     {formula}", f"Rows        {len(rows):,}"]
    for title, names in lists.items():
        count = f"{len(names):,}: " * (title == "candidates")
        lines += [f"{title.capitalize():<12}{count}{listing(names, 12)}"] * bool(names)
    lines += [f"Prior       {options.prior!r}"[:300]] * design.selects
    lines += ["", *(f"{name}: {text}" for name, text in columns.items()), "", *notes]
    say("\n".join(lines).rstrip())


def _describe(column: pd.Series) -> str:
    if is_factor(column):
        levels = [str(level) for level in column.dropna().unique()]
        return f"{counted(len(levels), 'level')}: {listing(levels)}"
    if column.dtype.kind in "Mm":
        return f"dates from {column.min()} to {column.max()}"
    return f"numbers from {float(column.min()):g} to {float(column.max()):g}"
