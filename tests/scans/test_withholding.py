"""A scan's folder holds no sample's data unless it is asked to."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import slabfit as sf

pytestmark = pytest.mark.filterwarnings("ignore:.* gave no fit")

IDS = [f"secret{i}" for i in range(40)]
VALUES = np.random.default_rng(0).standard_normal((40, 6))
TABLE = pd.DataFrame(VALUES, IDS, ["y", "y2", "x0", "x1", "x2", "age"]).assign(y=lambda own: own["y"] + 2 * own["x0"])
RELATED = pd.DataFrame(np.kron(np.eye(20), [[1, 0.5], [0.5, 1]]), IDS, IDS)
CALLS = {
    "frame": {"data": TABLE.assign(y2=np.inf)},
    "lists": {"data": TABLE.reset_index(names="IID").to_dict("list")},
    "matrix": {"data": TABLE[["y", "y2"]], "candidates": VALUES[:, 2:], "covariates": TABLE["age"] ** 2},
    "sparse": {"data": TABLE[["y", "y2"]], "candidates": sparse.csc_array(VALUES[:, 2:])},
    "kinship": {"data": TABLE, "errors": sf.Kinship(RELATED)},
}


def scan(name, out, **more):
    return sf.scan("trait ~ .", **CALLS[name], traits=["y", "y2"], out=out, workers=1, seed=1, progress=False, **more)


def holds_samples(folder):
    files = [path.read_bytes() for path in folder.rglob("*.*")]
    with zipfile.ZipFile(io.BytesIO((folder / "call.zip").read_bytes())) as archive:
        files += map(archive.read, archive.namelist())
    marks = [b"secret", VALUES[0, 3].tobytes(), repr(float(VALUES[0, 3])).encode()]
    return any(mark in content for content in files for mark in marks)


@pytest.mark.parametrize("name", CALLS)
def test_a_loaded_scan_fits_a_job_from_the_data_that_it_is_given_or_has_kept(name, tmp_path):
    expected = scan(name, tmp_path, keep_data=True).pip.query("job == 'y'")["pip"].tolist()
    assert holds_samples(tmp_path)
    assert sf.load(tmp_path).fit("y").pip.tolist() == expected
    scan(name, tmp_path)
    assert not holds_samples(tmp_path)
    with pytest.raises(sf.InputError, match=r"fit\(job, data=\.\.\..*keep_data=True"):
        sf.load(tmp_path).fit("y")
    assert sf.load(tmp_path).fit("y", **CALLS[name]).pip.tolist() == expected


def test_other_data_are_refused(tmp_path):
    scan("frame", tmp_path)
    with pytest.raises(sf.InputError, match="data= is not what the scan was given"):
        sf.load(tmp_path).fit("y", data=TABLE)
