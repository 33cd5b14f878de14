"""Which CPU the kernels are compiled for: this one, or a common level that was built ahead."""

import hashlib
import os
import platform
from pathlib import Path
from typing import NamedTuple

import platformdirs
from llvmlite import binding
from numba import config
from numba.core.codegen import get_host_cpu_features

CACHE_ROOT = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("kindred"))


class Target(NamedTuple):
    cpu: str
    features: str  # as LLVM lists them: +avx2,-avx512f

    @property
    def folder(self) -> Path:
        return CACHE_ROOT / f"{self.cpu}-{hashlib.sha256(self.features.encode()).hexdigest()[:8]}"

    def can_run(self, build: Target) -> bool:
        return set(build.features.split(",")) <= set(self.features.split(","))


# The levels of the x86-64 psABI. The highest also has VNNI, which doubles the pace of int16 products.
_V2 = "+cx16,+popcnt,+sahf,+sse3,+sse4.1,+sse4.2,+ssse3"
_V3 = f"{_V2},+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_V4 = f"{_V3},+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl,+avx512vnni"
X86_LEVELS = (Target("x86-64-v4", _V4), Target("x86-64-v3", _V3), Target("x86-64-v2", _V2))
LEVELS = X86_LEVELS if platform.machine() == "x86_64" else (Target("generic", "+neon"),)


def choose_target(host: Target) -> Target:
    """Take the best build in the cache that this CPU can run, or else start one for it."""
    usable = (host, *filter(host.can_run, LEVELS))
    return next((each for each in usable if os.path.isdir(each.folder)), host)


if config.CPU_NAME is None:
    TARGET = choose_target(Target(binding.get_host_cpu_name(), get_host_cpu_features()))
else:
    TARGET = Target(config.CPU_NAME, config.CPU_FEATURES or "")
config.CPU_NAME, config.CPU_FEATURES = TARGET
