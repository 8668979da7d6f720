import gzip
import logging
import shutil
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reference posteriors beside the checkout."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return path


@pytest.fixture
def local_cluster():
    """Starts a Dask cluster of so many separate processes, on free ports of this machine."""
    distributed = pytest.importorskip("distributed")
    places = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    start = partial(distributed.LocalCluster, threads_per_worker=1, silence_logs=logging.CRITICAL, **places)
    return lambda count: start(n_workers=count)


@pytest.fixture(scope="session")
def mice(shared, tmp_path_factory):
    """The `.bed` of GEMMA's related mice, with `pheno.tsv` beside it."""
    folder = shutil.copytree(shared / "data/genotypes/mice", tmp_path_factory.mktemp("mice"), dirs_exist_ok=True)
    folder.chmod(0o700)
    (bed := folder / "mouse_hs1940.bed").write_bytes(gzip.decompress((folder / "mouse_hs1940.bed.gz").read_bytes()))
    return bed
