"""Times a burst of calls by the wall clock.

This file imports nothing of cachegemm, so that the benchmarks can use it beside any other build.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from itertools import repeat


def wall_burst(call: Callable[[], object], seconds: float) -> float:
    """Repeat the call for about `seconds`, at least once, and return the time of one."""
    calls, batch, start = 0, 1, time.perf_counter()
    while batch > 0:
        for _ in repeat(None, batch):
            call()
        calls += batch
        elapsed = max(time.perf_counter() - start, 1e-9)
        batch = min(round((seconds - elapsed) * calls / elapsed), 8 * calls)
    return elapsed / calls
