"""Refusing a job that is too large for memory, before it allocates."""

from pathlib import Path

import psutil

from slabfit.exceptions import InputError

# Requests this small are granted without the cost of asking the system.
_SMALL = 2**24

# A container's limit, its usage report, and the report's line for memory that cannot be reclaimed.
_CONTROL_GROUPS = (
    ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat", "anon"),
    ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.stat", "total_rss"),
)


def available_memory() -> int:
    """The bytes that this process can still allocate, within its container's limit if it has one."""
    available = psutil.virtual_memory().available
    for limit, report, key in _CONTROL_GROUPS:
        try:
            usage = dict(line.split() for line in Path(report).read_text().splitlines())
            available = min(available, int(Path(limit).read_text()) - int(usage[key]))
        except (OSError, KeyError, ValueError):
            continue  # No such container, or one without a limit.
    return max(available, 0)


def require_memory(n_bytes: int, what: str) -> None:
    """Refuse `what`, with the estimate, unless `n_bytes` are available."""
    if n_bytes > _SMALL and n_bytes > (available := available_memory()):
        raise InputError(
            f"Not enough memory for {what}: it needs about {n_bytes / 1e9:,.2f} GB, and "
            f"{available / 1e9:,.2f} GB is available. Make the job smaller, or use a larger machine."
        )
