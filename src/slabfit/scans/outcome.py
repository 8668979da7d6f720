"""What is kept of a job: one Parquet file of its candidates, with its verdict and its sets in the footer."""

import hashlib
import json
import math
import re
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from slabfit.api import Fit
from slabfit.base.blas import single_threaded_blas
from slabfit.base.exceptions import InputError
from slabfit.models.checks.verdict import check_table, without_labels
from slabfit.models.options import Options
from slabfit.results.positions import with_variants
from slabfit.results.signals import Signals, signal_names
from slabfit.scans.plan import Fitter, Job, fit_job, job_seed
from slabfit.scans.significance import combined_p

EFFECTS = ["pip", "mean", "sd", "mean_in", "sd_in"]
STATISTICS = ["beta", "se", "p"]
PRIOR_WEIGHT, SCORE_WEIGHT = "prior_weight", "score_weight"
TYPES = dict.fromkeys(("job", "response", "candidate", "chromosome", "effect_allele", "other_allele"), pa.string())
TYPES |= dict.fromkeys(("credible_set", "position"), pa.int64())
"""All other columns of the candidates hold floats."""
_FACTOR, _DIRECTION = "log_factor:", "direction:"
"""Before a signal's name. Jobs differ in these columns, so they are read apart from the others."""
_FOOTER, _CHECKSUM = b"slabfit", b"slabfit.checksum"
_ROW_LABEL = re.compile(r"""\brow (?:'[^']*'|"[^"]*"|\(.*?\)|[0-9]+)""")
"""In a refusal. A row's label may be a sample's ID."""

Verdict = dict[str, Any]
"""A job's cells of the table `jobs`, its `sets`, and the `key` of the scan that it belongs to."""


def perform(fitter: Fitter, options: Options, key: str, job: Job) -> bytes:
    """Fit a job, on a worker. Whatever goes wrong is that job's `error`."""
    began = time.monotonic()
    try:
        with warnings.catch_warnings(action="ignore"), single_threaded_blas():
            fit = fit_job(fitter, options, job)
            candidates, sets = _tables(fit)
            if job.weights is not None:
                candidates[PRIOR_WEIGHT] = job.weights.reindex(candidates["candidate"]).to_numpy()
            verdict = _verdict(fit) | {"key": key, "sets": sets, "p": combined_p(candidates["p"].to_numpy())}
            verdict["seconds"] = time.monotonic() - began
            return _packed(candidates.assign(job=job.name)[["job", *candidates.columns]], verdict)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return failure(
            key, job_seed(options.seed or 0, job.name), _ROW_LABEL.sub("a row", cause), time.monotonic() - began
        )


def failure(key: str, seed: int, error: str, seconds: float = math.nan) -> bytes:
    """The file of a job that gave no fit."""
    return _packed(pd.DataFrame(), {"key": key, "seed": seed, "error": error, "seconds": seconds})


def unweighted(path: Path, key: str) -> bytes:
    """A first pass's file as the second's, for a job to which the annotations give no weights."""
    verdict = read_verdict(path, checksummed=True) | {"key": key}
    candidates = _read(path).to_pandas()
    return _packed(candidates.assign(**{PRIOR_WEIGHT: 1.0}), verdict)


def read_verdict(path: Path, *, checksummed: bool) -> Verdict:
    """From a job's file. Those of format 1 have no checksum."""
    footer = parquet.read_metadata(path)
    text = footer.metadata[_FOOTER]
    if checksummed and footer.metadata[_CHECKSUM] != _checksum(text, footer.schema.names, footer.num_rows):
        raise ValueError("its footer has changed")
    return json.loads(text)


def read_candidates(path: Path) -> pa.Table:
    """From a job's file."""
    table = _read(path)
    return table.drop_columns([name for name in table.column_names if name.startswith((_FACTOR, _DIRECTION))])


def read_signals(path: Path) -> Signals | None:
    """From a job's file. None if it has none."""
    table = _read(path)
    factors, directions = (
        [table[name].to_numpy() for name in table.column_names if name.startswith(start)]
        for start in (_FACTOR, _DIRECTION)
    )
    return Signals(np.column_stack(factors), np.column_stack(directions).astype(np.int8)) if factors else None


def _read(path: Path) -> pa.Table:
    """Each page has a checksum of its own."""
    with parquet.ParquetFile(path, page_checksum_verification=True) as file:
        table = file.read(use_threads=False).replace_schema_metadata()
        if len(table) != file.metadata.num_rows:
            raise ValueError("it has lost rows")
        return table


def _checksum(verdict: bytes, columns: list[str], rows: int) -> bytes:
    return hashlib.sha256(verdict + repr((columns, rows)).encode()).hexdigest().encode()


def _packed(candidates: pd.DataFrame, verdict: Verdict) -> bytes:
    columns = {name: pa.array(own, TYPES.get(name, pa.float64()), from_pandas=True) for name, own in candidates.items()}
    text = json.dumps(verdict).encode()
    table = pa.table(
        columns, metadata={_FOOTER: text, _CHECKSUM: _checksum(text, list(map(str, columns)), len(candidates))}
    )
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink, compression="zstd", use_dictionary=False, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def _verdict(fit: Fit) -> Verdict:
    checks = check_table(without_labels(fit.check_records))
    failed = checks[~checks["passed"].astype(bool)]
    family = fit.description.settings.get("Family")
    notes = [*([] if family is None else [f"Family: {family}."]), *fit.notes]
    return {
        "rows": fit.design.sample_count,
        "candidates": len(fit.design.listed),
        "converged": fit.converged,
        "model": " + ".join([fit.family, *(type(model).__name__ for model in fit.errors)]),
        "failed_checks": ",".join(failed.index) or None,
        "remedy": "; ".join(filter(None, failed["remedy"])) or None,
        "unsettled": " ".join(fit.unsettled[:3]) or None,
        "notes": " ".join(notes) or None,
        "seed": fit.seed,
        "max_time": fit.options.max_time,
    }


def _tables(fit: Fit) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """A row for each candidate and response, and a record of each credible set."""
    design = fit.design
    units = fit.posterior.units
    sets = []
    # First, since it refuses a fit that has no one effect for each row.
    statistics = fit.statistics[STATISTICS].to_numpy()
    places = np.arange(len(fit.pooled_coef)).reshape(len(design.responses), -1)[:, len(fit.posterior.named_names) :]
    coefficients = fit.pooled_coef.iloc[places.ravel()].set_axis(fit.pip.index)
    table = coefficients[EFFECTS].assign(credible_set=math.nan)
    listed = set(design.listed_names)
    for number, found in enumerate(fit.credible_sets().astype(object).to_dict("records"), start=1):
        names = units.spelt_out(members := found["members"], design.candidates)
        names = [name for name in names if name in listed]
        keys = [(found["response"], name) for name in names] if "response" in found else names
        table.loc[keys, "credible_set"] = number
        # Of identical columns, the first may never have been drawn. A unit of several has no one effect.
        single = names == members
        at = int(table.loc[keys, "mean_in"].notna().argmax()) if single else 0
        lead = table.loc[keys[at]]
        own = {"lead": members[at], "lead_pip": lead["pip"]} | (dict(lead[["mean_in", "sd_in"]]) if single else {})
        sets.append({"credible_set": number, **found, "size": len(members), **own})
    table = with_variants(table, fit.variants).assign(**fit.observation.candidate_columns(fit))
    table[STATISTICS] = statistics
    if (scale := fit.observation.allele_scale(fit)) is not None:
        table[SCORE_WEIGHT] = coefficients["predictive"].to_numpy() / scale
    return table.assign(**_signal_columns(fit)).reset_index(), sets


def _signal_columns(fit: Fit) -> dict[str, np.ndarray]:
    if (signals := fit.signals_to_keep()) is None:
        return {}
    columns = {}
    for k, name in enumerate(signal_names(signals.log_factors.shape[1])):
        columns[_FACTOR + name] = signals.log_factors[:, k]
        columns[_DIRECTION + name] = signals.directions[:, k]
    return columns
