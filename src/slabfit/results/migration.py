"""From the records of an earlier format to those of the next. No class is named here, so none can change a step."""

from typing import Any

import numpy as np

from slabfit.base.record import Record
from slabfit.results.schema import rebuilt

ADDED_IN_2: dict[str, dict[str, Any]] = {
    "options": {"family": "gaussian", "event": None},
    "timeline": {"clock": None},
    "prior.geometric": {"max_odds": None},
    "prior.spike_slab": {"groups": None, "pairs": Record("prior.geometric", mean=1.0, max_odds=None)},
    "errors.student": {"centre": "bulk"},
    "draws.student": {"shift": None},
    "draws.measured": {"groups": ()},
}
"""The values of new fields that leave a record's meaning as it was."""


def from_format_1(content: dict[str, Any]) -> Record:
    """Format 1 has dicts for the fit and its design, and no checks. Its prior and its error models are kept."""
    options, posterior = (_with_fields(content[part], ADDED_IN_2) for part in ("options", "posterior"))
    # A candidate that the weights did not name had the weight 1.
    options["prior"]["other_weight"] = 1.0 if options["prior"]["weights"] else None
    several = len(posterior["pip"]) > 1
    if not several:
        # The default was always normal. Left unsaid, a refit might now choose another law.
        options["errors"] = options["errors"] or (Record("errors.normal", variance=None),)
    errors = options["errors"] or (Record("errors.unstructured", position=None, by=None, prior=None),)
    posterior["errors"] = tuple(sorted(errors, key=lambda model: model.kind != "errors.variance_spline"))
    # Each level of a text column was a candidate of its own.
    posterior["units"] = Record("units", names=(), starts=np.zeros(1, int), members=np.zeros(0, int), factors=())
    design = _design(content["design"])
    twins = content["twin_classes"]
    return Record("fit", design=design, options=options, posterior=posterior, twin_classes=twins, checks=None)


ADDED_IN_3: dict[str, dict[str, Any]] = {
    "options": {"censored": None, "levels": None, "mismatch": True, "debias": True},
    "prior.spike_slab": {
        "debias": True,
        "background": None,
        "curves": Record("prior.geometric", mean=2.0, max_odds=None),
    },
    "posterior": {"confounding": (), "acceptances": {}, "settings": {}, "further": None, "background": None},
    "draws.student": {"slopes": None, "origin": None, "shape": None},
    "design": {"summaries": None, "bends": None},
    "candidates": {"flagged": []},
    "family.cox": {"statuses": None, "other_causes": None},
    "draws.measured": {"series": None},
    "relationship": {"has_candidates": True, "region_share": 0.0},
    "locus": {"dropped": None},
    "variants": {"ploidy": None},
}
"""Likewise. Format 2 does not say which variants were left out."""


def from_format_2(content: Record) -> Record:
    """Format 2 keeps a family, or the noise of summary statistics, among the factors of the errors."""
    content = _with_fields(content, ADDED_IN_3)
    prior = content["options"]["prior"]
    prior["debias"] = prior["rate"] != "theory"
    if content["checks"] is not None:
        content["checks"] = [(*verdict, None) for verdict in content["checks"]]
    posterior = content["posterior"]
    *scales, last = posterior["noise"]
    law = Record("draws.none")
    if last.kind == "draws.summary":
        fields = {"mismatch": last["mismatch"], "outlying": last["outliers"], "expected": last["expected"]}
        observation = Record("summary_statistics", **fields, detectable=None, background=None)
        content["options"]["mismatch"] = last["mismatch"] is not None
    elif last.kind.startswith("family."):
        observation = last
    else:
        observation = Record("family.gaussian")
        law = last
    posterior["noise"] = Record("draws.errors", scales=tuple(scales), law=law)
    lacking = dict.fromkeys(("sets", "row_summaries", "associations", "signals"))
    return Record("fit", **content, observation=observation, **lacking)


MIGRATIONS = {1: from_format_1, 2: from_format_2}
"""By the format that each one reads."""


def _with_fields(content: Any, added: dict[str, dict[str, Any]]) -> Any:
    """With the `added` fields in every record of their kind."""

    def extend(value: Any) -> Any:
        return Record(value.kind, **value, **added.get(value.kind, {})) if isinstance(value, Record) else value

    return rebuilt(content, extend)


def _design(old: dict[str, Any]) -> Record:
    candidates = Record("candidates", **old["candidates"], variants=None)
    if imputation := candidates["imputation"]:
        regressions = Record("regressions", **imputation["regressions"])
        candidates["imputation"] = Record("imputation", **imputation | {"regressions": regressions})
    changed = {
        "pairs": False,  # `.:.` stood for the candidates alone.
        "call": Record("call", **old["call"], covariates=[]),
        "table": [[name, _column(column)] for name, column in old["table"]],
        "index": [Record("index_level", name=level["name"], labels=_column(level["labels"])) for level in old["index"]],
        "candidates": candidates,
    }
    return Record("design", **old | changed, subjects=[], kinship=None)


def _column(old: dict[str, Any]) -> Record:
    if "categories" in old:
        return Record("column.categories", **old | {"categories": _column(old["categories"])})
    return Record("column.times" if "ticks" in old else "column.numbers" if "numbers" in old else "column.text", **old)
