"""The planner's division of work among 16 and 64 threads, judged by a model and not by a clock.

The model has equal cores. It leaves out that an idle thread takes rows over from a busy one.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from support.paths import instruction_sets

from cachegemm import plan
from cachegemm._backends import cpu
from cachegemm._backends.cpu import _product, _settings
from cachegemm._machine._caches import CacheLevel

CACHES = SimpleNamespace(
    l1=CacheLevel(32 << 10, 64, 8, 64, 1),
    l2=CacheLevel(1 << 20, 64, 16, 1024, 1),
    l3=CacheLevel(32 << 20, 64, 16, 32768, 8),
)
# The stack's length, m, n and k, each with work enough for every thread.
PRODUCTS = [
    (1, 1000, 1000, 1000),
    (1, 2048, 2048, 2048),
    (1, 5000, 5000, 5000),
    (1, 20_000, 20_000, 500),
    (1, 4096, 4096, 64),
    (1, 128, 8192, 4096),
    (1, 8192, 128, 4096),
    (1, 300, 300, 100_000),
    (1, 32, 32, 2_000_000),
    (1, 2_000_000, 16, 32),
    (1, 1, 16_384, 16_384),
    (1, 16_384, 1, 16_384),
    (1, 8, 8192, 8192),
    (1, 8192, 8, 8192),
    (3, 2000, 2000, 2000),
    (20, 700, 700, 700),
    (100, 256, 256, 256),
    (1_000_000, 4, 4, 4),
]


def up(x, y):
    return -(-x // y)


@pytest.fixture(params=[x for x in instruction_sets() if x != "portable"])
def divide(request, monkeypatch):
    """Return the core's own report on a product, whose operands are never touched."""
    monkeypatch.setattr(_settings, "cache_info", lambda: CACHES)
    reports, explain = [], _product._explain
    monkeypatch.setattr(_product, "_explain", lambda *x: reports.append(explain(*x)) or reports[-1])

    def report(members, m, n, k, threads):
        a, b = np.empty((members, m, k), "float32"), np.empty((members, k, n), "float32")
        with cpu.overridden(request.param):
            plan(a, b, threads=threads, mode="standard")
        return reports[-1]

    return report


def parts_of(r):
    """Return the rows and columns of what a thread takes at a time, and the number of such."""
    if not r.nc:  # whole members
        return r.m, r.n, 1
    if not r.row_groups:  # the thin path
        return r.m, min(r.block_cols, r.n), up(r.n, r.block_cols)
    rows = up(up(min(r.mc, r.m), r.chunk), r.row_groups) * r.chunk
    return min(rows, r.m), min(r.nc, r.n), r.row_groups * up(min(r.block_cols, r.n), r.nc)


def longest_share(r):
    """Count the multiply-adds of the thread that has most."""
    inner = r.threads // (r.member_threads * r.slice_threads)
    rows, cols, parts = parts_of(r)
    blocks = up(r.m, r.mc) * up(r.n, r.block_cols) if r.row_groups else 1
    steps = up(r.k, r.kc) if r.row_groups else 1  # a macro-tile may change hands after each
    turns = max(up(parts * steps, inner) / steps, 1)
    batch = max(r.slice_batch, 1)
    slices = sum(
        up(min(batch, r.k_splits - x), r.slice_threads) for x in range(0, r.k_splits, batch)
    )
    members = up(up(r.members, r.grain), r.member_threads) * r.grain
    return members * slices * blocks * turns * rows * cols * r.k


def words_moved(r):
    """Count what reaches the cores' own caches: each part's inputs, and its sums at every step."""
    rows, cols, _ = parts_of(r)
    steps = up(r.k, r.kc) if r.row_groups and cols * r.kc * 8 > CACHES.l2.size / 2 else 1
    inputs = r.k * (r.m * up(r.n, cols) + r.n * up(r.m, rows))
    return r.members * r.k_splits * (inputs + r.m * r.n * steps)


@pytest.mark.parametrize("threads", [16, 64])
@pytest.mark.parametrize("shape", PRODUCTS, ids=str)
def test_the_work_is_even_and_moves_little_more_than_it_must(divide, shape, threads):
    report, work = divide(*shape, threads), math.prod(shape)
    assert 1 <= longest_share(report) / (work / threads) <= 1.5
    # A share of v multiply-adds touches at least 3 v^(2/3) words (Loomis and Whitney).
    shares = max(threads, shape[0])
    least = 3 * (work / shares) ** (2 / 3) * shares
    assert words_moved(report) <= 2 * max(least, words_moved(divide(*shape, 1)))
