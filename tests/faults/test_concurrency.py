"""The pool under concurrent callers, small stacks, fork, idleness and Ctrl-C."""

import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.lib.stride_tricks import as_strided
from support.children import in_child
from support.data import assert_equal, exact, operands
from support.paths import PRODUCTS, check_every_path, product
from support.system import SMALLEST_STACK, address_space, ctrl_c

import cachegemm
from cachegemm._backends import cpu
from cachegemm._machine import _cores


def thread_count():
    return psutil.Process().num_threads()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [3, 8])
@in_child
def test_twelve_callers_at_once(workers):
    def call(dtype):
        check_every_path([dtype] * 2, threads=workers)

    with cpu.overridden(thread_work=1), ThreadPoolExecutor(12) as pool:
        list(pool.map(call, ["float32", "float64", "int8", "float16"] * 3))


@pytest.mark.slow
@in_child
def test_the_thread_count_may_change_during_products():
    with cpu.overridden(thread_work=1), ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(check_every_path) for _ in range(6)]
        while not all(caller.done() for caller in callers):
            for count in (1, 7, 2, 16):
                cachegemm.set_num_threads(count)
                time.sleep(0.001)
    assert [caller.exception() for caller in callers] == [None] * 6


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(400, 400, 400), (1, 1, 2**22), (2, 2, 2**20)], ids=str)
@in_child
def test_the_gil_is_released(shape):
    a, b = operands(*shape)
    out = cachegemm.gemm(a, b)
    sys.setswitchinterval(1000)  # now only a release lets the other thread run
    go, ran = threading.Event(), []
    threading.Thread(target=lambda: go.wait() and ran.append(True)).start()
    go.set()
    for _ in range(500):
        cachegemm.gemm(a, b, out, threads=1)
        if ran:
            break
    assert ran


@in_child
def test_the_first_call_from_a_thread_with_a_small_stack():
    def call(a, b, **options):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(cachegemm.gemm, a, b, **options).result()

    threading.stack_size(SMALLEST_STACK)
    for dtype in ["float32", "complex128", "float16", "int8", "int64", "bool"]:
        for name in PRODUCTS:
            a, b = product(name, dtype)
            assert_equal(call(a, b), exact(a, b))
    a, b = product("blocked")
    with cpu.overridden(strassen_min=16):
        assert_equal(call(a, b, mode="fast"), exact(a, b))
    a, b = product("tiny")
    scales, bias = np.arange(4, dtype="float16"), np.arange(4, dtype=">i2")
    assert_equal(call(a, b, alpha=scales, bias=bias), exact(a, b) * scales + bias)


def threaded_product():
    a, b = operands(300, 300, 300, "int32")
    assert_equal(cachegemm.gemm(a, b, threads=4), a @ b)


def fork_and_multiply():
    """Multiply in a forked child, which must get workers of its own."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        try:
            signal.alarm(200)
            threaded_product()
            os._exit(0 if thread_count() > 1 else 2)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@pytest.mark.posix("forks")
@in_child
def test_fork_after_a_product():
    with cpu.overridden(thread_work=1):
        threaded_product()
        fork_and_multiply()
        threaded_product()
    assert thread_count() >= 4


@pytest.mark.posix("forks")
@pytest.mark.slow
@pytest.mark.parametrize("forkers", [1, 2])
@in_child
def test_fork_during_products(forkers):
    a, b = operands(300, 300, 300, "int32")
    expected, stop = a @ b, threading.Event()

    def keep_multiplying():
        while not stop.is_set():
            assert_equal(cachegemm.gemm(a, b, threads=4), expected)

    with cpu.overridden(thread_work=1), ThreadPoolExecutor(1 + forkers) as pool:
        threaded_product()
        background = pool.submit(keep_multiplying)
        try:
            list(pool.map(lambda _: fork_and_multiply(), range(12)))
        finally:
            stop.set()
        background.result()


@pytest.mark.slow
@in_child
def test_idle_workers_sleep():
    a, b = operands(300, 300, 300)
    pause, used = 0.1, 0
    time.sleep(1)  # numpy's own workers spin for a while after its import
    for _ in range(10):
        cachegemm.gemm(a, b, threads=2)
        start = time.process_time()
        time.sleep(pause)
        used += time.process_time() - start
    assert used < 0.05 * 10 * pause


@pytest.mark.slow
@in_child
def test_the_interpreter_exits_during_products_in_daemon_threads():
    class Lingering:
        """Keeps the process alive after Python has begun to end its threads."""

        def __del__(self, sleep=time.sleep):
            sleep(0.3)

    a, b = endless((500, 2**24), (2**24, 500), "float32")
    for _ in range(12):
        threading.Thread(target=lambda: cachegemm.gemm(a, b, threads=4), daemon=True).start()
    time.sleep(0.3)
    sys.lingering = Lingering()


@pytest.mark.posix("forks")
@pytest.mark.slow
@pytest.mark.parametrize(("beta", "threads", "expected"), [(0, 2, 0), (1, 1, 0), (1, 2, 3)])
@in_child
def test_a_child_forked_by_a_signal_handler_finishes_the_product_or_says_so(
    beta, threads, expected
):
    a, b = endless((200, 2**20), (2**20, 200), "float32")
    out, children = np.zeros((200, 200), "float32"), []

    def fork(*_):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            children.append(os.fork())
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(200)

    cachegemm.gemm(a[:, :1000], b[:1000])
    signal.signal(signal.SIGALRM, fork)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        status = int((cachegemm.gemm(a, b, out, beta=beta, threads=threads) != 2**20).any())
    except RuntimeError as error:
        status = 3 if "forked" in str(error) else 4
    if children == [0]:
        os._exit(status)
    assert status == 0
    assert os.waitstatus_to_exitcode(os.waitpid(children[0], 0)[1]) == expected


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs affinity masks")
@in_child
def test_a_pinned_thread_that_multiplies_first_pins_nobody_else():
    allowed, before = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))

    def pinned():
        os.sched_setaffinity(0, {min(allowed)})
        threaded_product()
        return str(threading.get_native_id())

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(pinned).result()
    time.sleep(0.2)  # for the workers to start
    workers = set(os.listdir("/proc/self/task")) - before - {caller}
    assert workers
    assert all(os.sched_getaffinity(int(worker)) == allowed for worker in workers)
    assert cachegemm.get_num_threads() == _cores.within_quota(len(allowed))


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@in_child
def test_the_pool_grows_again_after_the_system_refused_a_thread():
    a = np.ones((2000, 32, 32), "float32")
    out = cachegemm.gemm(a, a, threads=1)
    alone = thread_count()
    with address_space(spare=1 << 19):
        cachegemm.gemm(a, a, out, threads=2)
    assert thread_count() == alone
    cachegemm.gemm(a, a, out, threads=2)
    assert thread_count() == alone + 1


def endless(left, right, dtype):
    """Return operands that take little memory, since every stride is one element or none."""

    def windows(shape):
        if sum(shape) > 2**30:
            return np.broadcast_to(np.ones((), dtype), shape)
        values = np.full(sum(shape), dtype != "bool", dtype)  # all true would end a product early
        return as_strided(values, shape, [values.itemsize] * len(shape))

    a = windows(left)
    return a, windows(right) if right else a.T


LONG_PRODUCTS = {
    "blocked": ((2000, 2**22), (2**22, 2000), "float32"),
    "gram": ((2000, 2**22), None, "float64"),
    "row": ((1, 2**20), (2**20, 2**20), "float32"),
    "column": ((2**20, 2**20), (2**20, 1), "float32"),
    "few rows": ((4, 2**20), (2**20, 2**18), "float16"),
    "integer scan": ((2**18, 2**20), (2**20, 20), "int64"),
    "bool": ((2**16, 2**20), (2**20, 200), "bool"),
    "stack": ((2**16, 4, 2**20), (2**16, 2**20, 4), "float32"),
    "fast": ((2600, 2**22), (2**22, 2600), "float32"),
    "dot": ((1, 2**46), (2**46, 1), "float32"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", LONG_PRODUCTS)
@in_child
def test_ctrl_c_ends_a_long_product(name):
    a, b = endless(*LONG_PRODUCTS[name])
    out = np.zeros((*a.shape[:-1], b.shape[-1]), a.dtype)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sent = []

    def interrupt():
        sent.append(time.process_time())
        ctrl_c()

    for threads in (1, 2):
        threading.Timer(0.3, interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            cachegemm.gemm(a, b, out, threads=threads, mode="fast" if name == "fast" else None)
        assert time.process_time() - sent[-1] < threads  # a second each, however busy the machine
        written = out.copy()
        time.sleep(0.1)
        assert_equal(out, written)
        threaded_product()


@pytest.mark.posix("needs a timer signal")
@pytest.mark.slow
@in_child
def test_a_signal_whose_handler_returns_does_not_disturb_a_product():
    a, b = operands(1500, 1500, 1500)
    expected, ticks = exact(a, b) + 1, []

    def tick(*_):
        ticks.append(cachegemm.gemm(a[:200], b[:, :200])[0, 0])

    signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.05)
    results = [cachegemm.gemm(a, b, np.ones_like(a), beta=1) for _ in range(4)]
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert set(ticks) == {expected[0, 0] - 1}
    for result in results:
        assert_equal(result, expected)
