"""The limits of nested control groups."""

import joblib
import pytest

from slabfit.base import memory

VERSION_2 = {
    "membership": "0::/job/step\n",
    "job/memory.max": "5000",
    "job/memory.stat": "anon 1000\nfile 3000",
    "job/cpu.max": "250000 100000",
    "job/step/memory.max": "max",
    "job/step/memory.stat": "anon 500",
    "job/step/cpu.max": "max 100000",
}
VERSION_1 = {
    "membership": "4:memory:/job/step\n1:cpu,cpuacct:/job\n0::/\n",
    "memory/job/step/memory.limit_in_bytes": "5000",
    "memory/job/step/memory.stat": "total_rss 1000",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100000",
    "cpu/job/cpu.cfs_quota_us": "250000",
    "cpu/job/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_tightest_enclosing_limit_counts(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_HIERARCHY", tmp_path)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    assert (memory.available_memory(), memory.available_cores()) == (4000, 3)
