"""A search keeps to its operands and its memory, and survives signals, forks and small stacks."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.children import in_child
from support.neighbours import assert_same, bytes_at_any_size, directly
from support.paths import instruction_sets
from support.system import SMALLEST_STACK, ctrl_c

import cachegemm
from cachegemm._backends import cpu

from .test_bounds import Fenced
from .test_memory import limit, peak_of


def windows(n, d, seed=0):
    """Return n different points that take the memory of one column."""
    return sliding_window_view(np.random.default_rng(seed).random(n + d - 1, np.float32), d)


@pytest.mark.slow
@in_child
def test_operands_against_inaccessible_pages():
    fences = Fenced(), Fenced()
    for isa in instruction_sets():
        with cpu.overridden(isa):
            for dtype in ("float32", "float64", "float16", "int8"):
                for d in (1, 3, 7, 9, 16, 17, 31):
                    values = [(100 * windows(n, d, n)).astype(dtype) for n in (3, 13)]
                    expected = directly(*values, 13, "cosine")
                    for at_end in (False, True):
                        held = map(Fenced.hold, fences, values, [at_end] * 2)
                        assert_same(cachegemm.nearest(*held, 13, metric="cosine"), expected)


@pytest.mark.slow
@in_child
def test_rounding_and_gathering_against_inaccessible_pages():
    fences = Fenced(), Fenced(), Fenced()
    where = np.arange(45) % 4 != 2
    cases = [("float32", "dot"), ("int8", "dot"), ("uint8", "bit_jaccard"), ("bool", "jaccard")]
    for isa, (dtype, metric), d in product(instruction_sets(), cases, (1, 4, 29, 36, 131)):
        values = [(100 * windows(n, d, n) + 9).astype(dtype) for n in (30, 45)]
        for m, at_end, masked in product((1, 30), (False, True), (False, True)):
            arrays = values[0][:m], values[1], where
            queries, points, mask = map(Fenced.hold, fences, arrays, [at_end] * 3)
            mask = mask if masked else None
            with bytes_at_any_size(isa):
                found = cachegemm.nearest(queries, points, metric=metric, where=mask)
            assert_same(found, directly(queries, points, 1, metric, mask))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="measures peak memory")
@pytest.mark.parametrize("kind", ["bytes", "mask", "parts"])
@in_child
def test_memory_has_no_room_for_a_copy(kind):
    points = windows(300_000, 300)
    m, k = (2100, 120) if kind == "bytes" else (20, 5)
    where = np.arange(len(points)) % 100 > 0 if kind == "mask" else None
    store = {"bytes": points[:30_000, :64], "parts": [points[:9], points[9:]]}.get(kind, points)
    queries = points[:m, : 64 if kind == "bytes" else None]
    peak = peak_of(lambda: cachegemm.nearest(queries, store, k, where=where, threads=2))
    assert peak < limit(2) + m * k * 12


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="measures peak memory")
@pytest.mark.parametrize(
    ("m", "n", "d", "k", "offset"),
    [(400, 200_000, 16, 10, 0), (2, 100_000, 512, 10, 1e5), (1, 1_500_000, 1, 1_500_000, 0)],
    ids=["all scores", "a copy of the points", "a list of all points"],
)
@in_child
def test_memory_has_no_room_for(m, n, d, k, offset):
    values = np.random.default_rng(0).random(n + d - 1, np.float32) + np.float32(offset)
    points, results = sliding_window_view(values, d), m * k * 12
    assert peak_of(lambda: cachegemm.nearest(points[:m], points, k, threads=2)) < limit(2) + results


@pytest.mark.slow
@in_child
def test_ctrl_c_ends_a_long_search():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    points, sent = windows(2_000_000, 4096), []

    def interrupt():
        sent.append(time.process_time())
        ctrl_c()

    unbounded = np.full(4096, np.inf)  # so that every pair is scored directly
    for queries, threads in ((points[:5000], 2), (points[:20], 2), (unbounded, 1)):
        threading.Timer(0.1, interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            cachegemm.nearest(queries, points, 5, threads=threads)
        assert time.process_time() - sent[-1] < threads
    assert cachegemm.nearest(points[7], points[:99])[1] == 7


@pytest.mark.posix("forks")
@pytest.mark.slow
@in_child
def test_a_child_forked_by_a_signal_handler_finishes_the_search():
    points, children = windows(600_000, 256), []
    signal.signal(signal.SIGALRM, lambda *_: children.append(os.fork()))
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    right = cachegemm.nearest(points[:60], points, threads=2)[1].ravel().tolist() == [*range(60)]
    while not children:
        signal.pause()
    if children == [0]:
        os._exit(not right)
    assert right
    assert os.waitpid(children[0], 0)[1] == 0


@in_child
def test_callers_with_small_stacks_share_a_new_packed():
    points = windows(5000, 40).astype("float16")
    packed, expected = cachegemm.pack(points, trans_b=True), directly(points[:4], points, 30, "dot")
    threading.stack_size(SMALLEST_STACK)
    with ThreadPoolExecutor(6) as pool:
        calls = [
            pool.submit(cachegemm.nearest, points[:4], packed, 30, metric="dot", threads=3)
            for _ in range(12)
        ]
        for call in calls:
            assert_same(call.result(), expected)
