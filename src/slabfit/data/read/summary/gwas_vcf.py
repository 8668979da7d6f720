"""GWAS-VCF: summary statistics in a VCF, with a sample for each trait. Effects count the alternative allele."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slabfit.base.exceptions import InputError
from slabfit.base.wording import counted, listing
from slabfit.data.read.cells import as_text
from slabfit.data.read.formats import text_lines
from slabfit.data.read.summary.columns import columns_argument
from slabfit.data.read.table import Header, Table, fold

FIXED = ["chrom", "pos", "id", "ref", "alt", "qual", "filter", "info", "format"]
KEYS = {"ES": "beta", "SE": "se", "LP": "log10p", "AF": "af_alt", "NE": "n_eff"}
"""The keys of FORMAT, and the columns that they become. `EZ` is left out: `ES` and `SE` were made from it."""
SIZES = ("SS", "NS")


def is_vcf(header: Header) -> bool:
    """Whether a table has the columns of a VCF."""
    return list(map(fold, header.names[: len(FIXED)])) == FIXED


def refuse_bcf(stats: Any) -> None:
    """It is no text."""
    if isinstance(stats, str | os.PathLike) and Path(stats).suffix.lower() == ".bcf":
        raise InputError(f"{stats} is a BCF. If it holds a GWAS-VCF's statistics, convert it with bcftools view -Oz.")


class GwasVcf:
    """One trait of a file."""

    def __init__(self, stats: Any, header: Header, given: Mapping[str, str | None]) -> None:
        self._traits = header.names[len(FIXED) :]
        self._origin = header.origin
        self._chosen = given.get("trait")
        self._is_file = isinstance(stats, str | os.PathLike) and Path(stats).expanduser().is_file()
        self._stats = stats
        self._totals: tuple[float, float] | None = None

    def plain(self, table: Table) -> Table:
        """Some records as an ordinary table, with a row for each alternative allele."""
        formats = as_text(table.column(FIXED.index("format")))
        if not formats.str.contains(r"\bE[SZ]\b", na=False).any():
            raise InputError(
                f"{self._origin} is a VCF, but no GWAS-VCF: its FORMAT has no effects, ES. Genotypes go in ld, the "
                "second argument."
            )
        values = _by_key(formats, table.column(table.header.place(self._trait())))
        names = ["chromosome", "position", "rsid", "other_allele", "effect_allele"]
        frame = table.frame.iloc[:, : len(names)].set_axis(names, axis="columns").reset_index(drop=True)
        frame["rsid"] = _ids(frame["rsid"], table.column(FIXED.index("info")), values)
        frame = pd.concat(
            [frame, values[[key for key in values if key in (*KEYS, *SIZES, "EZ", "NC")]]], axis="columns"
        )
        frame = _one_allele_a_row(frame, list(frame.columns[len(names) :]))
        lines = None if table.lines is None else table.lines[frame.index]
        keyed = Table.of(frame.reset_index(drop=True), self._origin, lines=lines)
        columns = {name: keyed.named(name) for name in names}
        columns |= {name: _numbers(keyed, key) for key, name in KEYS.items()} | self._sizes(keyed)
        if not keyed.has("ES"):
            columns["z"] = _numbers(keyed, "EZ")
        frame = pd.DataFrame(columns)
        effective = frame.pop("n_eff")
        frame["n"] = effective.fillna(frame["n"])
        frame["n_cases"] = frame["n_cases"].where(effective.isna())
        return replace(Table.of(frame, self._origin), lines=lines)

    def _trait(self) -> str:
        if self._chosen is None and len(self._traits) != 1:
            raise InputError(
                f"{self._origin} is a GWAS-VCF of {counted(len(self._traits), 'trait')}: {listing(self._traits)}. "
                f"Choose one, as with {columns_argument(trait=next(iter(self._traits), 'NAME'))}."
            )
        return self._chosen or self._traits[0]

    def _sizes(self, keyed: Table) -> dict[str, pd.Series]:
        """Each variant's own counts, or else the study's."""
        if self._totals is None:
            self._totals = _totals(Path(self._stats).expanduser(), self._trait()) if self._is_file else (np.nan, np.nan)
        all_samples, all_cases = self._totals
        samples = _numbers(keyed, SIZES[0]).fillna(_numbers(keyed, SIZES[1])).fillna(all_samples)
        cases = _numbers(keyed, "NC").fillna(samples * all_cases / all_samples)
        return {"n": samples, "n_cases": cases, "n_controls": samples - cases}


def _by_key(formats: pd.Series, cells: pd.Series) -> pd.DataFrame:
    """A column of text for each key. Records may differ in their keys, and leave out the last values."""
    parts = []
    for keys, rows in formats.groupby(formats).indices.items():
        names = str(keys).split(":")
        split = pd.DataFrame([str(cell).split(":") for cell in cells.iloc[rows].tolist()], rows, dtype=object)
        parts.append(split.reindex(columns=range(len(names))).set_axis(names, axis="columns"))
    return pd.concat(parts).reindex(range(len(cells)))


def _ids(ids: pd.Series, info: pd.Series, values: pd.DataFrame) -> pd.Series:
    """Versions of the format have the rsID in ID, in INFO or in FORMAT."""
    if ids.hasnans:
        ids = ids.astype(object).fillna(as_text(info).str.extract(r"\bRSID=([^;]+)")[0])
    return ids.fillna(values["ID"]) if "ID" in values and ids.hasnans else ids


def _one_allele_a_row(frame: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Indexed by record."""
    counts = np.array([str(alleles).count(",") + 1 for alleles in frame["effect_allele"].tolist()])
    if (counts == 1).all():
        return frame
    frame = frame.iloc[np.repeat(np.arange(len(frame)), counts)]
    which = frame.groupby(level=0).cumcount().to_numpy()
    several = np.flatnonzero(np.repeat(counts, counts) > 1)
    for key in ("effect_allele", *keys):
        cells = frame[key].to_numpy(object, copy=True)
        for row in several:
            parts = str(cells[row]).split(",")
            is_shared = len(parts) == 1 and key in (*SIZES, "NC", "NE")
            cells[row] = parts[0] if is_shared else parts[which[row]] if which[row] < len(parts) else None
        frame = frame.assign(**{key: cells})
    return frame


def _numbers(keyed: Table, key: str) -> pd.Series:
    if not keyed.has(key):
        return pd.Series(np.full(len(keyed), np.nan))
    cells = keyed.named(key).to_numpy(object)
    try:
        return pd.Series(np.where(cells == ".", np.nan, cells).astype(float))
    except ValueError as error:
        raise InputError(f"{key} in {keyed.header.origin} should be a number: {error}.") from None


def _totals(path: Path, trait: str) -> tuple[float, float]:
    """The study's samples and cases, from the lines above the header."""
    with closing(text_lines(path)) as lines:
        for line in takewhile(lambda line: not line.startswith("#CHROM"), lines):
            if re.match(rf"##(SAMPLE|trait)=<ID={re.escape(trait)}[,>]", line):
                found = {key: float(count) for key, count in re.findall(r"\bTotal([A-Za-z]+)=([0-9.]+)", line)}
                cases = found.get("Cases", np.nan)
                # OpenGWAS counts all the samples of a continuous trait as controls.
                samples = found.get("Samples", found.get("Controls", np.nan) + np.nan_to_num(cases))
                return samples or np.nan, cases
    return np.nan, np.nan
