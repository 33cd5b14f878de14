"""The CPU and memory that this process may use, which in a container is less than the host has."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_AT_REST = 400 << 20


def _numbers(*files: Path) -> list[int]:
    """The positive whole numbers in these files. `max` and -1 mean no limit."""
    words = [
        word for file in files if os.access(file, os.R_OK) for word in file.read_text().split()
    ]
    return [int(word) for word in words if word.isdigit()]


def cpu_quota(cgroup: Path = _CGROUP) -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    version_1 = (cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us")
    match _numbers(cgroup / "cpu.max") or _numbers(*version_1):
        case [quota, period]:
            return min(cores, math.ceil(quota / period))
    return cores


def memory_budget(cgroup: Path = _CGROUP) -> int:
    """What work and held models may use: most of what the process itself leaves of the quota."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    quota = min(
        [physical, *_numbers(cgroup / "memory.max", cgroup / "memory/memory.limit_in_bytes")]
    )
    return budget_within(quota)


def budget_within(quota: int) -> int:
    return max((quota - _AT_REST) * 3 // 4, 1 << 26)
