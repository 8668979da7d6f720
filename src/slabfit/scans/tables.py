"""A scan's tables, and their Parquet and TSV files. The long one is written a few jobs at a time."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv, parquet

from slabfit.base.output import SPREADSHEET_FORMULA, atomic
from slabfit.data.read.genotypes.variants import Region, chromosome_key
from slabfit.scans.folder import Folder
from slabfit.scans.layout import SCORE, TABLES
from slabfit.scans.outcome import EFFECTS, SCORE_WEIGHT, STATISTICS, TYPES, Verdict
from slabfit.scans.significance import false_discovery_rates

UNFINISHED = "It has not been run. Run the scan again to resume."
GROUP_ROWS = 2**16
"""The least rows of a Parquet row group, but for the last."""
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
JOBS = pa.schema(
    {"job": _TEXT, "trait": _TEXT, "region": _TEXT, "rows": _WHOLE, "candidates": _WHOLE, "signals": _WHOLE}
    | {"p": _REAL, "q": _REAL, "converged": pa.bool_(), "seconds": _REAL, "seed": _WHOLE}
    | dict.fromkeys(("error", "model", "failed_checks", "remedy", "unsettled", "notes"), _TEXT)
)
SETS = pa.schema(
    {"job": _TEXT, "response": _TEXT, "credible_set": _WHOLE, "members": pa.list_(_TEXT), "probability": _REAL}
    | {"purity": _REAL, "chromosome": _TEXT, "start": _WHOLE, "end": _WHOLE, "size": _WHOLE, "lead": _TEXT}
    | dict.fromkeys(("lead_pip", "mean_in", "sd_in"), _REAL)
)
ENRICHMENT = pa.schema({"annotation": _TEXT} | dict.fromkeys(("mean", "lower", "upper"), _REAL))
SCORE_COLUMNS = {"candidate": "variant", "effect_allele": "effect_allele", SCORE_WEIGHT: "weight"}
_OPTIONAL = {"response": "response"} | dict.fromkeys(("chromosome", "start", "end"), "position")
"""The sets have each of these columns if the candidates have the other."""


class Tables:
    """Of the jobs that a folder has now."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.verdicts: list[Verdict] = [folder.verdict(j) or {"error": UNFINISHED} for j in range(len(folder.jobs))]

    def frame(self, name: str) -> pd.DataFrame:
        """One of them, with whole numbers kept whole beside an empty cell, and lists as lists."""
        table = pa.concat_tables(self._parts(name))
        frame = table.to_pandas(types_mapper={_WHOLE: pd.Int64Dtype()}.get)
        if "members" in frame:
            frame["members"] = pd.Series(table["members"].to_pylist(), dtype=object)
        return frame

    def write(self) -> None:
        """Each file is whole or absent."""
        for name in TABLES:
            if name != "enrichment" or self.folder.enrichment:
                self._write(name, self._parts(name))
        if SCORE_COLUMNS.keys() <= set(self._columns):
            with atomic(self.folder.path / SCORE) as text, text.open("wb") as file:
                file.write("\t".join(SCORE_COLUMNS.values()).encode() + b"\n")
                for part in self._score():
                    _write_rows(part, file)

    def _parts(self, name: str) -> Iterator[pa.Table]:
        return {"jobs": self._jobs, "credible_sets": self._sets, "pip": self._pip, "enrichment": self._enrichment}[
            name
        ]()

    def _jobs(self) -> Iterator[pa.Table]:
        rows = [
            {"job": name, "trait": trait, "region": region, "converged": False, **verdict}
            | {"signals": len(verdict["sets"]) if "sets" in verdict else None}
            for (name, trait, region), verdict in zip(self.folder.jobs, self.verdicts, strict=True)
        ]
        rates = false_discovery_rates([row.get("p") for row in rows])
        yield pa.Table.from_pylist([row | {"q": q} for row, q in zip(rows, rates, strict=True)], JOBS)

    def _enrichment(self) -> Iterator[pa.Table]:
        yield pa.Table.from_pylist(self.folder.enrichment.get("rows", []), ENRICHMENT)

    def _score(self) -> Iterator[pa.Table]:
        """The variants whose weight is not zero. Where regions overlap, the first has the say."""
        earlier: dict[str, list[tuple[int, int]]] = {}
        for number in self._fitted:
            region = Region.parse(self.folder.jobs[number][2])
            spans = earlier.setdefault(chromosome_key(region.chromosome), [])
            table = self.folder.candidates(number)
            positions = table["position"].to_numpy()
            wanted = np.nan_to_num(table[SCORE_WEIGHT].to_numpy()) != 0
            for start, end in spans:
                wanted &= (positions < start) | (positions > end)
            spans.append(region.ends)
            yield table.select(list(SCORE_COLUMNS)).filter(wanted)

    def _sets(self) -> Iterator[pa.Table]:
        pairs = zip(self.folder.jobs, self.verdicts, strict=True)
        rows = [{"job": name, **found} for (name, *_), verdict in pairs for found in verdict.get("sets", ())]
        absent = [name for name, needs in _OPTIONAL.items() if needs not in self._columns]
        yield pa.Table.from_pylist(rows, SETS).drop_columns(absent)

    def _pip(self) -> Iterator[pa.Table]:
        """A row for each candidate of each job, in parts. There is at least one part."""
        held = []
        rows = 0
        first = True
        for number in self._fitted:
            held.append(self.folder.candidates(number))
            if (rows := rows + len(held[-1])) >= GROUP_ROWS:
                yield pa.concat_tables(held)
                held = []
                rows = 0
                first = False
        if held:
            yield pa.concat_tables(held)
        elif first:
            names = ("job", "candidate", *EFFECTS, "credible_set", *STATISTICS)
            yield pa.schema({name: TYPES.get(name, _REAL) for name in names}).empty_table()

    @property
    def _fitted(self) -> list[int]:
        return [number for number, verdict in enumerate(self.verdicts) if "sets" in verdict]

    @cached_property
    def _columns(self) -> list[str]:
        return [name for number in self._fitted[:1] for name in self.folder.candidates(number).column_names]

    def _write(self, name: str, parts: Iterator[pa.Table]) -> None:
        first = next(parts)
        repeated = [field.name for field in first.schema if field.type != _REAL]
        with (
            atomic(self.folder.path / f"{name}.parquet") as binary,
            atomic(self.folder.path / f"{name}.tsv") as text,
            parquet.ParquetWriter(binary, first.schema, use_dictionary=repeated) as writer,
            text.open("wb") as file,
        ):
            file.write("\t".join(first.column_names).encode() + b"\n")
            for part in chain([first], parts):
                writer.write_table(part)
                _write_rows(part, file)


def _write_rows(table: pa.Table, file: BinaryIO) -> None:
    """Text that a spreadsheet would compute gets an apostrophe. A cell has quotes only if some cell needs them."""
    columns = []
    special = False
    for column in table.columns:
        if pa.types.is_list(column.type):
            column = compute.call_function("binary_join", [column, pa.scalar(",")])
        if column.type == _TEXT:
            guard = compute.ReplaceSubstringOptions(f"^({SPREADSHEET_FORMULA})", r"'\1")
            column = compute.call_function("replace_substring_regex", [column], guard)
            marks = compute.call_function("match_substring_regex", [column], compute.MatchSubstringOptions('["\t\r\n]'))
            special |= bool(compute.call_function("any", [marks]).as_py())
        columns.append(column)
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="needed" if special else "none")
    csv.write_csv(pa.table(columns, table.column_names), file, options)
