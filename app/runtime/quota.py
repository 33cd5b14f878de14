"""The CPU and memory that this process may use, which in a container is less than the host has."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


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
