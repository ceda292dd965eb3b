"""Distances keep to their operands and memory, and survive signals, forks and small stacks."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.children import in_child
from support.distances import METRICS, check, points
from support.paths import instruction_sets
from support.system import SMALLEST_STACK, ctrl_c

import cachegemm
from cachegemm._backends import cpu

from .test_bounds import Fenced
from .test_memory import limit, peak_of


def windows(n, d, dtype="float32"):
    """Return n different points that take the memory of one column."""
    values = np.random.default_rng(0).integers(0, 200, n + d - 1, "uint8")
    return sliding_window_view(values.astype(dtype), d)


@in_child
def test_operands_against_inaccessible_pages():
    fences = Fenced(), Fenced(), Fenced()
    for isa in instruction_sets():
        for metric in METRICS:
            for dtype, d in ("f8", 3), ("f4", 17), ("f2", 7), ("?", 33), ("u1", 4), ("i2", 130):
                x, y = (points(metric, (n, d), dtype, n) for n in (7, 13))
                out = np.zeros((7, 13), "f4" if dtype == "f4" else "f8")
                for at_end, order in (False, "C"), (True, "C"), (True, "F"):
                    *sets, held = map(
                        Fenced.hold, fences, (x, y, out), [at_end] * 3, (order, order, "C")
                    )
                    with cpu.overridden(isa):
                        check(cachegemm, *sets, metric, out=held)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="measures peak memory")
@in_child
def test_memory_has_no_room_for_a_copy_of_the_points():
    for metric in "euclidean", "correlation", "jaccard", "bit_jaccard":
        for n, d in (200_000, 1001), (3, 20_000_001):
            x, out = windows(n, d, "uint8"), np.ones((2, n))
            peak = peak_of(lambda: cachegemm.cdist(x[:2], x, metric, out=out, threads=2))  # noqa: B023
            assert peak < limit(2) // 4, (metric, n)


@pytest.mark.slow
@in_child
def test_ctrl_c_ends_a_long_call():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent = []

    def interrupt():
        sent.append(time.process_time())
        ctrl_c()

    endless = np.broadcast_to(np.float32(1), (3, 2**40))
    for x, metric in (
        (windows(3000, 10**6), "cityblock"),
        (endless, "correlation"),
        (endless, "cosine"),
    ):
        threading.Timer(0.1, interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            cachegemm.pdist(x, metric, threads=2)
        assert time.process_time() - sent[-1] < 2
    check(cachegemm, windows(30, 9), None, "cosine")


@pytest.mark.posix("forks")
@pytest.mark.slow
@in_child
def test_a_child_forked_by_a_signal_handler_finishes_the_call():
    x, children = windows(1500, 3000, "float64"), []
    signal.signal(signal.SIGALRM, lambda *_: children.append(os.fork()))
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    found = cachegemm.pdist(x, threads=2)
    while not children:
        signal.pause()
    right = np.array_equal(found, cachegemm.pdist(x, threads=1))
    if children == [0]:
        os._exit(not right)
    assert right
    assert os.waitpid(children[0], 0)[1] == 0


@in_child
def test_callers_with_small_stacks_run_side_by_side():
    x = np.asfortranarray(windows(200, 300, "uint8"))
    threading.stack_size(SMALLEST_STACK)
    with ThreadPoolExecutor(5) as pool:
        calls = {metric: pool.submit(cachegemm.pdist, x, metric, threads=3) for metric in METRICS}
    for metric, call in calls.items():
        assert np.array_equal(call.result(), cachegemm.pdist(x, metric))
