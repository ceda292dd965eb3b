"""Decides how many threads to use where the caller does not say."""

from __future__ import annotations

import math
import os
import sys
from itertools import accumulate

from . import _options
from ._caches import system_text

# Plain strings: importing pathlib would take a third of the package's own import time.
CGROUP_ROOT = "/sys/fs/cgroup"
OWN_CGROUPS = "/proc/self/cgroup"


def _quota(folder: str, *files: str) -> float:
    """Return the cores that one cgroup allows, from files that hold its quota and its period."""
    try:
        quota, period = (
            int(word) for name in files for word in system_text(f"{folder}/{name}").split()
        )
    except ValueError:  # no such controller, or "max"
        return math.inf
    return quota / period if quota > 0 else math.inf


def _container_quota() -> float:
    """Return the tightest CPU quota of this process's cgroups (v1 or v2) and their parents."""
    quotas = [math.inf]
    for entry in system_text(OWN_CGROUPS).splitlines():
        _, controllers, path = entry.split(":", 2)
        for folder in accumulate(path.split("/"), "{}/{}".format):
            if not controllers:
                quotas.append(_quota(f"{CGROUP_ROOT}{folder}", "cpu.max"))
            elif "cpu" in controllers.split(","):
                files = ("cpu.cfs_quota_us", "cpu.cfs_period_us")
                quotas.append(_quota(f"{CGROUP_ROOT}/cpu{folder}", *files))
    return min(quotas)


def available_cores() -> int:
    """Count the cores that the affinity mask and the container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min(cores, _container_quota(), _options.MAX_THREADS))


def default_threads() -> int:
    if value := _options.environment("CACHEGEMM_NUM_THREADS"):
        if not value.isdecimal():
            raise ValueError(f"CACHEGEMM_NUM_THREADS must be a positive integer, not {value!r}")
        return _options.thread_count(int(value), "CACHEGEMM_NUM_THREADS")
    # This one lists a count per nesting level. It is shared with other libraries, which skip a
    # value that they cannot use.
    outermost = (_options.environment("OMP_NUM_THREADS") or "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        return min(int(outermost), _options.MAX_THREADS)
    return available_cores()
