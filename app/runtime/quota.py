"""The CPU and memory that this process may use, which in a container is less than the host has."""

import math
import os
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_AT_REST = 400 << 20


def _text(file: Path) -> str:
    return file.read_text() if os.access(file, os.R_OK) else ""


def _numbers(*files: Path) -> list[int]:
    """The positive whole numbers in these files. `max` and -1 mean no limit."""
    return [int(word) for file in files for word in _text(file).split() if word.isdigit()]


def _groups(controller: str, root: Path, memberships: Path) -> list[Path]:
    """List this process's control groups and all above them, since the limits of each apply.

    A container sees its own as the root. A service of systemd lies further down.
    """
    groups = [root, root / controller]
    for line in _text(memberships).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2, or version 1
            own = Path(path.lstrip("/"))
            groups += [root / (controllers and controller) / each for each in (own, *own.parents)]
    return groups


def cpu_quota(root: Path = _CGROUPS, memberships: Path = _MEMBERSHIPS) -> int:
    cores = os.process_cpu_count() or 1
    for group in _groups("cpu", root, memberships):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return cores


def memory_budget(root: Path = _CGROUPS, memberships: Path = _MEMBERSHIPS) -> int:
    """What work and held models may use: most of what the process itself leaves of the quota."""
    files = [
        group / name
        for group in _groups("memory", root, memberships)
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
    ]
    return budget_within(min([psutil.virtual_memory().total, *_numbers(*files)]))


def budget_within(quota: int) -> int:
    return max((quota - _AT_REST) * 3 // 4, 1 << 26)
