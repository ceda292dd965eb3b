"""Notices other programs that take the CPUs which a timing needs. macOS does not tell of them."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from .. import get_num_threads
from ._report import Report

Arguments = ParamSpec("Arguments")
AnyReport = TypeVar("AnyReport", bound=Report[Any])

STATISTICS = Path("/proc/stat")
TICKS = 64 if sys.platform == "win32" else 100  # a second, in the system's accounts
# A library that waits for all of its threads slows many times over when one has to share a CPU.
TOLERATED_CPUS, TOLERATED_SHARE = 0.4, 0.05


def _allowed_cpus() -> set[int]:
    if sys.platform == "win32":  # it tells of all CPUs together
        return set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


def _others_seconds(cpus: set[int]) -> float:
    """Return the time that other programs have run on these CPUs, from an arbitrary start."""
    if sys.platform == "win32":
        from .._base import _windows

        return _windows.busy_seconds() - time.process_time()
    try:
        lines = [line.split() for line in STATISTICS.read_text().splitlines()]
    except OSError:
        return 0
    names = {f"cpu{x}" for x in cpus}
    ticks = sum(int(x) for words in lines if words and words[0] in names for x in words[1:4])
    own = os.times()
    return ticks / TICKS - time.process_time() - own.children_user - own.children_system


class Watch:
    """Starts to watch when it is made."""

    def __init__(self) -> None:
        self._cpus = _allowed_cpus()
        self._start, self._others = time.monotonic(), _others_seconds(self._cpus)

    def crowding(self) -> float:
        """Return how many CPUs other programs have used, or 0 if that left enough for us."""
        seconds, cpus = max(time.monotonic() - self._start, 1e-9), len(self._cpus)
        used = _others_seconds(self._cpus) - self._others
        room = max(cpus - get_num_threads(), 0) + max(TOLERATED_CPUS, TOLERATED_SHARE * cpus)
        rounding = (cpus + 2) / TICKS
        return min(used / seconds, cpus) if used - rounding > room * seconds else 0


def watched(experiment: Callable[Arguments, AnyReport]) -> Callable[Arguments, AnyReport]:
    """Let an experiment's finding say so, if the machine was busy while it ran."""

    @wraps(experiment)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> AnyReport:
        watch = Watch()
        report = experiment(*arguments, **keywords)
        if not (cpus := watch.crowding()):
            return report
        warning = (
            f"Other programs used {cpus:.1f} CPUs meanwhile, so the measured figures are not to be "
            "trusted; run it again when the machine is idle."
        )
        return replace(report, finding=f"{report.finding} {warning}")

    return run
