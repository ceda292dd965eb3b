"""Times loads whose pattern of addresses reveals the caches."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .. import cache_info
from .._backends import cpu
from .._base._dtypes import Array

HUGE_PAGE = 2 << 20  # within one, the low bits of an address are those that the caches see
PAGE = 4096
MOST_WAYS = 40
REVISITS = 13
EVICTED = 1.5  # a page that has left a cache takes at least this much longer to read
EVICTION_LEAD, EVICTION_SECONDS = 4, 10
WORD = 8  # bytes of a link
CHASE_LOADS = 100_000
WARMING_LOADS = 1 << 21  # at most: enough to pass twice through the largest cache
GATHER_LOADS = 1 << 17


class Memory:
    """A large array, aligned to a huge page, in which the patterns are laid."""

    def __init__(self, nbytes: int) -> None:
        words = np.ones((nbytes + HUGE_PAGE) // WORD, np.int64)  # numpy asks for huge pages
        self._words = words[-cpu.address(words) % HUGE_PAGE // WORD :][: nbytes // WORD]
        self._pointer = cpu.ffi.from_buffer("int64_t[]", self._words)
        self._random = np.random.default_rng(0)
        self._line = cache_info().l1.line

    def latency(self, count: int, stride: int) -> float:
        """Return the nanoseconds of a load, among `count` that lie `stride` bytes apart.

        Each load gives the address of the next, in a random cycle that no prefetcher can guess.
        """
        places = self._random.permutation(count) * (stride // WORD)
        self._words[places] = np.roll(places, -1)
        warming = 2 * count if 2 * count <= WARMING_LOADS else 0
        at = cpu.lib.cg_lab_chase(self._pointer, places[0], warming)
        start = time.perf_counter()
        cpu.lib.cg_lab_chase(self._pointer, at, CHASE_LOADS)
        return (time.perf_counter() - start) / CHASE_LOADS * 1e9

    def evicting_pages(self, size: int) -> int | None:
        """Count the fewest pages that push another out of a cache of `size` bytes: its ways.

        No stride keeps to one set where the index is hashed, or a hypervisor scatters the pages.
        But among a few caches' worth of pages, enough share the first page's sets: drop the others
        while a second visit to the first stays slow. Return None if noise spoiled this try.
        """
        steps = PAGE // self._line
        pages = self._random.permutation(8 * size // PAGE)[: 3 * size // PAGE] * (PAGE // WORD)
        for page in pages:
            places = page + self._random.permutation(steps) * (self._line // WORD)
            self._words[places] = np.roll(places, -1)
        target, others = pages[0], pages[1:]

        def revisit(after: Array) -> float:
            starts = cpu.ffi.from_buffer("int64_t[]", after)
            arguments = (self._pointer, target, starts, len(after), steps)
            times = sorted(cpu.lib.cg_lab_revisit(*arguments) for _ in range(REVISITS))
            return float(times[REVISITS // 4])

        def evicts(after: Array) -> bool:  # asked twice, since a page dropped in error stays lost
            return revisit(after) > limit and revisit(after) > limit

        limit = EVICTED * revisit(others[: size // PAGE // 4])
        for groups in (16, 24, 32, MOST_WAYS, MOST_WAYS):
            for group in np.array_split(others, min(groups, max(len(others), 1))):
                if evicts(fewer := np.setdiff1d(others, group, assume_unique=True)):
                    others = fewer
        least = 1 < len(others) <= MOST_WAYS and evicts(others) and not evicts(others[2:])
        return len(others) if least else None

    def ways_by_eviction(self, size: int) -> int | None:
        """Return the count of `evicting_pages` once it leads every other by EVICTION_LEAD tries."""
        votes: Counter[int] = Counter()
        deadline = time.monotonic() + EVICTION_SECONDS
        while time.monotonic() < deadline:
            if count := self.evicting_pages(size):
                votes[count] += 1
                (leader, most), (_, second), *_ = [*votes.most_common(2), (0, 0)]
                if most - second >= EVICTION_LEAD:
                    return leader
        return None

    def stride_cost(self, stride: int) -> float:
        """Return the nanoseconds of a load, among independent ones `stride` bytes apart in DRAM."""
        words, step = len(self._words), stride // WORD
        count = min(words // step - 1, GATHER_LOADS * max(self._line // stride, 1))
        lines = max(stride // self._line, 1)
        # Each pass starts in another line of the stride, so that it finds nothing in the caches.
        firsts = self._random.permutation(lines)[: max(GATHER_LOADS // count, 1)]
        window = self._random.integers((words - count * step) // step) * step
        starts = [self._pointer + int(window + first * self._line // WORD) for first in firsts]
        start = time.perf_counter()
        for pointer in starts:
            cpu.lib.cg_lab_gather(pointer, step, count)
        return (time.perf_counter() - start) / (count * len(starts)) * 1e9


def plateaus(latencies: Sequence[float], count: int) -> list[range]:
    """Cut a rising curve into the `count` stretches that are flattest on a logarithmic scale."""
    logs: Array = np.log(latencies)
    ends = range(len(logs) + 1)
    costs = {
        (x, y): float(abs(logs[x:y] - np.median(logs[x:y])).sum())
        for x, y in itertools.combinations(ends, 2)
    }
    best = min(
        (
            list(itertools.pairwise([0, *cuts, len(logs)]))
            for cuts in itertools.combinations(ends[1:-1], count - 1)
        ),
        key=lambda stretches: sum(costs[x] for x in stretches),
    )
    return [range(*x) for x in best]


def last_below(values: Sequence[float], limit: float) -> int | None:
    """Count the values before those that stay above `limit`; None if none or all of them do."""
    count = max((index + 1 for index, x in enumerate(values) if x <= limit), default=0)
    return count if 0 < count < len(values) - 1 else None
