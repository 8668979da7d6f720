"""GEMMA's example: 1,940 mice of 85 families, at 12,226 variants."""

import gzip
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import slabfit as sf
from benchmarks.settings import Settings, Unavailable


@contextmanager
def mice(settings: Settings) -> Iterator[tuple[Path, pd.DataFrame]]:
    """The `.bed` of a PLINK set named `mice` in a scratch folder, and the phenotypes, in the same order."""
    if not (source := settings.data / "genotypes/mice").is_dir():
        raise Unavailable(f"{source} is absent: name the folder of the real data sets with --data.")
    with tempfile.TemporaryDirectory() as folder:
        (bed := Path(folder, "mice.bed")).write_bytes(gzip.decompress((source / "mouse_hs1940.bed.gz").read_bytes()))
        for suffix in (".bim", ".fam"):
            shutil.copyfile(source / f"mouse_hs1940{suffix}", bed.with_suffix(suffix))
        yield bed, pd.read_csv(shutil.copyfile(source / "pheno.tsv", bed.with_name("pheno.tsv")), sep="\t")


def cpu_fit(settings: Settings, formula: str, data: Any, **options: Any) -> tuple["sf.Fit", float]:
    """A fit on one thread, and the processor's seconds from the files to the result."""
    options = {"max_time": settings.max_time, "progress": False, "threads": 1, "seed": 1} | options
    with warnings.catch_warnings(action="ignore", category=sf.ConvergenceWarning):
        start = time.process_time()
        return sf.fit(formula, data, **options), time.process_time() - start
