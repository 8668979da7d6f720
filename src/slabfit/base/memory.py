"""The memory and cores that this process may use, and refusing a job that is too large before it allocates."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

from slabfit.base.exceptions import InputError

# Requests this small are granted without the cost of asking the system.
_SMALL = 2**24

_MEMBERSHIP, _HIERARCHY = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of all that enclose it. Any of them may set a limit."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, group = line.split(":", 2)
        # Version 2 has one hierarchy, and names no controller.
        if not controllers or controller in controllers.split(","):
            own = Path(group.lstrip("/"))
            yield from (_HIERARCHY / (controllers and controller) / folder for folder in (own, *own.parents))


def available_memory() -> int:
    """The bytes that this process can still allocate, within the limits of its containers."""
    available = psutil.virtual_memory().available
    for group in _control_groups("memory"):
        # For each version: the limit, and the line of the usage report for memory that cannot be reclaimed.
        for limit, key in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with suppress(OSError, KeyError, ValueError):  # The other version, or no limit.
                usage = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                available = min(available, int((group / limit).read_text()) - int(usage[key]))
    return max(available, 0)


def available_cores() -> int:
    """The cores that this process can keep busy. joblib knows the quota of the outermost container only."""
    cores = joblib.cpu_count()
    for group in _control_groups("cpu"):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            with suppress(OSError, ValueError):  # The other version, or no limit.
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def require_memory(n_bytes: int, what: str) -> None:
    """Refuse `what`, with the estimate, unless `n_bytes` are available."""
    if n_bytes > _SMALL and n_bytes > (available := available_memory()):
        raise InputError(
            f"Not enough memory for {what}: it needs about {n_bytes / 1e9:,.2f} GB, and "
            f"{available / 1e9:,.2f} GB is available. Make the job smaller, or use a larger machine."
        )
