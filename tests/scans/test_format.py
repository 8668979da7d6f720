"""Folders that earlier releases wrote."""

from pathlib import Path

import pandas as pd
import pytest

import slabfit as sf

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("name", ["traits", "loci"])
def test_a_folder_of_format_1_has_the_tables_that_it_wrote(name, tmp_path):
    scan = sf.load(FORMAT_1 / name)
    for table, found in (("jobs", scan.jobs.reset_index()), ("pip", scan.pip), ("credible_sets", scan.credible_sets)):
        written = pd.read_parquet(FORMAT_1 / name / f"{table}.parquet", dtype_backend="numpy_nullable")
        assert len(written)
        assert found[written.columns].to_json(double_precision=15) == written.to_json(double_precision=15)
    assert scan.converged
    scan.report(tmp_path / "report.html")
    assert scan.credible_sets["lead"][0] in (tmp_path / "report.html").read_text()
