"""Work on the same arrays keeps its order, across queues and on one that is out of order.

A product is held up by a user event, so no test depends on which of two commands is faster.
"""

import copy
import gc
import threading
import time
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

import cachegemm
from cachegemm import gemm, to_device

cl = pytest.importorskip("pyopencl")
tools = pytest.importorskip("pyopencl.tools")
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
N = 8


@pytest.fixture(params=["two queues", "out of order", "both out of order"])
def queues(request, queue):
    flags = 0 if request.param == "two queues" else OUT_OF_ORDER
    first = cl.CommandQueue(queue.context, properties=flags)
    if request.param == "out of order":
        if "NVIDIA" in queue.device.platform.name:
            pytest.skip("this driver runs a queue's commands in order, whatever it is asked")
        return first, first
    return first, cl.CommandQueue(queue.context, properties=flags)


def full(value, queue):
    return to_device(np.full((N, N), value, "f"), queue)


@contextmanager
def held(array):
    """Keep whatever uses `array` waiting, and give all else the time to overtake it."""
    gate = cl.UserEvent(array.context)
    array.add_event(gate)
    try:
        yield
        time.sleep(0.03)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)


def finishes(array):
    deadline = time.monotonic() + 60
    while any(x.command_execution_status > 0 for x in array.events):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


@pytest.mark.parametrize("role", ["a", "b", "bias", "a view"])
def test_a_writer_waits_for_the_readers(queues, role):
    first, second = queues
    for _ in range(3):  # planned, and then replayed
        x, late, ones = full(1, first), full(1, first), full(1, second)
        gemm(ones, ones, full(0, second)).finish()
        a, b, bias = {
            "a": (x, late, None),
            "b": (late, x, None),
            "bias": (late, late, x),
            "a view": (x[:4].T.T, late, None),
        }[role]
        with held(late):
            read = gemm(a, b, bias=bias)
            gemm(x, ones, device=first)  # a later reader does not stand for the first
            gemm(ones, ones, x, device=second)
        assert (read.get() == N + (role == "bias")).all()
        assert (x.get() == N).all()


def test_pyopencls_own_writes_wait_for_a_reader(queues):
    first, second = queues
    x, late = full(1, first), full(1, first)
    full(0, second).__iadd__(5).finish()
    with held(late):
        read = gemm(x, late)
        x.with_queue(second).__iadd__(5)
    assert (read.get() == N).all()


def test_readers_wait_for_a_writer_but_not_for_each_other(queues):
    first, second = queues
    x, late, ones = full(0, first), full(1, first), full(1, second)
    with held(late):
        gemm(late, late, x)
        results = [gemm(x, ones, device=queue) for queue in (first, first, second, second)]
    assert all((y.get() == N * N).all() for y in results)
    with held(late):
        gemm(late, x)
        assert finishes(gemm(ones, x, device=second))


@pytest.mark.parametrize("way", ["a numpy result", "pack", "alpha"])
def test_transfers_to_the_host_wait_for_a_writer(queues, way):
    first, second = queues
    x, late, host = full(0, first), full(1, first), np.eye(N, dtype="f")
    gate = cl.UserEvent(first.context)
    late.add_event(gate)
    gemm(late, late, x)
    threading.Timer(0.05, gate.set_status, [cl.command_execution_status.COMPLETE]).start()
    if way == "pack":
        seen = np.asarray(cachegemm.pack(x, dtype="d", device=second))
    elif way == "alpha":
        seen = gemm(np.ones((N, N), "f"), host, alpha=x[0], device=second)
    else:
        seen = gemm(host, x, device=second)
    assert (seen == N).all()


@pytest.mark.parametrize("pool", ["ours", "the caller's"])
def test_pooled_memory_is_not_reused_under_a_reader_on_another_queue(queue, pool):
    other = cl.CommandQueue(queue.context)
    allocator = None if pool == "ours" else tools.MemoryPool(tools.ImmediateAllocator(queue))
    ones = cl.array.to_device(queue, np.ones((N, N), "f"), allocator)
    late, x = full(1, other), gemm(ones, ones)
    with held(late):
        read = gemm(late, x)
        del x
        gc.collect()
        later = [gemm(ones, ones, alpha=-1) for _ in range(8)]
        assert all(map(finishes, later))
    assert (read.get() == N * N).all()


LATE_COPY = """kernel void copy(volatile global float *x, global float *y, int delay) {
    float idle = 0;
    for (int i = 0; i < delay; i++)
        idle = idle * 0.5f + 1;
    y[get_global_id(0)] = x[get_global_id(0) + (idle < 0)];
}"""


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("state", ["waiting", "running"])
@pytest.mark.parametrize(
    "through", [lambda x: x, lambda x: x.T, copy.copy], ids=["x", "x.T", "copy"]
)
def test_a_dropped_result_is_not_reused_under_the_callers_kernel(queue, state, through):
    other, ones = cl.CommandQueue(queue.context), full(1, queue)
    kernel = cl.Kernel(cl.Program(queue.context, LATE_COPY).build(), "copy")
    [gemm(ones, ones, alpha=-1) for _ in range(8)]
    x, seen = gemm(ones, ones), full(0, other)
    x.finish()
    delay, items = (0, N * N) if state == "waiting" else (20_000_000, 1)
    with held(seen) if state == "waiting" else nullcontext():
        kernel(
            other, (items,), None, through(x).data, seen.data, np.int32(delay), wait_for=seen.events
        )
        other.flush()
        del x
        later = [gemm(ones, ones, alpha=-1) for _ in range(9)]
        assert all(map(finishes, later))
    assert (seen.get().ravel()[:items] == N).all()


def test_results_that_only_products_have_seen_are_recycled(queue, engine, monkeypatch):
    start, shift = np.diag(np.arange(N, dtype="f")), np.roll(np.eye(N, dtype="f"), 1, 1)
    x, right = to_device(start, queue), to_device(shift, queue)
    for turn in range(11):
        if turn == 3:
            monkeypatch.setattr(engine.driver.results, "_allocate", None)
        x = gemm(x, right)
    assert (x.get() == np.roll(start, 11, 1)).all()


def test_idle_results_take_a_bounded_memory(queue, engine, pretend):
    pretend(memory=16 << 20)
    column = to_device(np.ones((512, 1), "f"), queue)
    for rows in range(256, 512, 16):
        gemm(column[:rows], column.T)
    idle = [x.size for own in engine.driver.results.idle.values() for x in own]
    assert 0 < sum(idle) <= 2 << 20  # a sixteenth, and the last result


def test_an_arrays_events_do_not_pile_up(queues):
    x, late = full(1, queues[0]), full(1, queues[0])
    with held(late):
        for queue in queues * 20:
            gemm(x, late, device=queue)
        assert len(x.events) <= 2


def test_a_queue_is_flushed_after_every_call_and_before_another_waits_for_it(queue, monkeypatch):
    first, second = (cl.CommandQueue(queue.context) for _ in range(2))
    x, ones = full(1, first), full(1, second)
    flushed, flush = [], cl.CommandQueue.flush
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda own: flushed.append(own) or flush(own))
    for _ in range(3):
        gate = cl.UserEvent(queue.context)
        x.add_event(cl.enqueue_marker(first, wait_for=[gate]))
        flushed.clear()
        gemm(ones, x)
        gate.set_status(cl.command_execution_status.COMPLETE)
        assert (flushed[0], flushed[-1]) == (first, second)
