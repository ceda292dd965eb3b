"""A call's own memory is bounded, levels off, and may run out."""

import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.children import in_child
from support.data import assert_equal, exact, operands
from support.paths import PRODUCTS, product
from support.system import WINDOWS, address_space

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="measures peak memory")

MIB = 1 << 20


def status(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) << 10


def resident():
    return psutil.Process().memory_info().rss


def sampled_peak_of(call):
    before = peak = resident()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while not wait([running], 0.001).done:
            peak = max(peak, resident())
    running.result()
    return max(peak, resident()) - before


def peak_of(call):
    """Return how far resident memory rose during a call."""
    if WINDOWS:  # which cannot reset its peak
        return sampled_peak_of(call)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def limit(threads):
    return (64 + 4 * threads) * MIB


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def filled(m, n, k, left="float32", right=None, result=None):
    return ones(m, k, dtype=left), ones(k, n, dtype=right or left), ones(m, n, dtype=result or left)


def gram(a):
    return a.T, a, ones(a.shape[1], a.shape[1])


def side_by_side(x, k):
    return x[:, :k], ones(k, x.shape[1] - k), x[:, k:]


def blocks(x, j):
    return x[j:, :j], x[:j, j:], x[j:, j:]


# In each, a copy or a cast of the largest operand, or a wide copy of `out`, would break the limit.
HUNGRY = {
    "steps": lambda: (ones(70, 6000), ones(6000, 12000)[:, ::2], ones(70, 6000)),
    "stepped out": lambda: (ones(6000, 30), ones(30, 6000), ones(6000, 12000)[:, ::2]),
    "tall": lambda: filled(400_000, 40, 100),
    "long": lambda: filled(32, 32, 1_000_000),
    "swapped": lambda: filled(6000, 70, 6000, ">f4"),
    "mixed": lambda: filled(70, 6000, 6000, right="int8"),
    "narrow out": lambda: filled(6000, 6000, 300, "float16"),
    "wide sum": lambda: filled(5000, 5000, 300, "int8", result="float32"),
    "small integers": lambda: filled(70, 7000, 7000, "int64"),
    "bool": lambda: (np.eye(40, 30_000, dtype=bool), np.zeros((30_000, 30_000), bool), None),
    "dot": lambda: filled(1, 1, 2**25, "float16", "int8"),
    "gram": lambda: gram(ones(400_000, 100)),
    "shared right": lambda: (ones(20_000, 2, 1000), ones(1000, 40), ones(20_000, 2, 40)),
    "shared left": lambda: (ones(40, 1000), ones(20_000, 1000, 2), ones(20_000, 40, 2)),
    "tiny stack": lambda: [ones(2_000_000, 4, 4, dtype="float16") for _ in range(3)],
    "update in place": lambda: blocks(ones(6000, 6000), 32),
    "disjoint blocks": lambda: side_by_side(ones(400_000, 140), 100),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HUNGRY)
@in_child
def test_a_call_stays_within_its_limit(name):
    a, b, out = HUNGRY[name]()
    assert peak_of(lambda: gemm(a, b, out, threads=2)) < limit(2)
    assert peak_of(lambda: gemm(a, b, out, threads=2, mode="reproducible")) < limit(2)


@in_child
def test_the_limit_grows_slowly_with_threads():
    a, b, out = ones(2500, 600), ones(600, 9000), ones(2500, 9000)
    assert peak_of(lambda: gemm(a, b, out, threads=64)) < limit(64)


@pytest.mark.slow
@in_child
def test_a_full_size_bias_is_not_copied():
    a, out = ones(6000, 8, dtype="int8"), ones(6000, 6000, dtype="int32")
    bias = ones(6000, 6000, dtype="float16")
    assert peak_of(lambda: gemm(a, a, out, trans_b=True, bias=bias, threads=2)) < limit(2)


@pytest.mark.slow
@in_child
def test_fast_mode_takes_at_most_the_three_operands_again():
    a, b, out = (ones(3000, 3000) for _ in range(3))
    with cpu.overridden(strassen_min=300):
        assert cachegemm.plan(a, b, out, mode="fast").strassen_levels
        assert peak_of(lambda: gemm(a, b, out, mode="fast", threads=2)) < limit(2) + 3 * a.nbytes


@pytest.mark.posix("reads /proc")
@pytest.mark.slow
@in_child
def test_a_large_workspace_is_kept_only_until_the_system_wants_it():
    def reclaimable():
        text = Path("/proc/self/smaps_rollup").read_text()
        return int(re.search(r"LazyFree:\s*(\d+) kB", text)[1]) << 10

    a, b, out = (ones(3000, 3000) for _ in range(3))
    before = status("VmRSS")
    with cpu.overridden(strassen_min=1024):
        gemm(a, b, out, mode="fast", threads=2)
        assert reclaimable() > 64 * MIB
        assert status("VmRSS") - before - reclaimable() < 16 * MIB
        assert peak_of(lambda: gemm(a, b, out, alpha=2, mode="fast", threads=2)) < 16 * MIB
    assert (out == 6000).all()


@pytest.mark.posix("needs a sparse file")
@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "int8"])
@in_child
def test_a_search_over_a_store_of_2_gb(tmp_path, dtype):
    rows = 2**31 // 768 // np.dtype(dtype).itemsize
    store = np.memmap(tmp_path / "store", dtype, "w+", shape=(rows, 768))
    (tmp_path / "store").unlink()
    store[-1] = 1
    assert store[:, 0].sum(dtype=int) == 1  # maps every page now, so that none counts below
    queries, scores = ones(4, 768), ones(4, rows)
    assert peak_of(lambda: gemm(queries, store, scores, trans_b=True, threads=2)) < limit(2)
    assert scores.argmax(axis=1).tolist() == [rows - 1] * 4


@in_child
def test_the_measure_sees_a_copy():
    a = ones(6000, 6000)
    assert peak_of(a.copy) > limit(2)


def assert_levels_off(work):
    work()
    memory, threads = resident(), psutil.Process().num_threads()
    for _ in range(3):
        work()
    assert resident() - memory < 2 * MIB
    deadline = time.monotonic() + 30  # joined threads take a moment to go
    while psutil.Process().num_threads() > threads and time.monotonic() < deadline:
        time.sleep(0.01)
    assert psutil.Process().num_threads() <= threads


@pytest.mark.slow
@in_child
def test_many_calls_level_off():
    (a, b), (c, d) = operands(4, 4, 4), operands(40, 40, 40, "int8")
    references = sys.getrefcount(a), sys.getrefcount(c), sys.getrefcount(a.dtype)

    def work():
        for _ in range(5000):
            gemm(a, b), gemm(a, b, alpha=2, bias=b), gemm(c, d, threads=3), a @ cachegemm.pack(b)
            with pytest.raises(ValueError, match="do not fit"):
                gemm(a, d)

    with cpu.overridden(thread_work=10_000):
        assert_levels_off(work)
    assert (sys.getrefcount(a), sys.getrefcount(c)) == references[:2]
    assert sys.getrefcount(a.dtype) < references[2] + 100


@pytest.mark.slow
@in_child
def test_many_short_lived_callers_level_off():
    a, b = operands(150, 150, 150)

    def work():
        for _ in range(500):
            caller = threading.Thread(target=gemm, args=(a, b), kwargs={"threads": 3})
            caller.start()
            caller.join()

    with cpu.overridden(thread_work=1):
        assert_levels_off(work)


@pytest.mark.posix("limits the address space")
@pytest.mark.slow
@pytest.mark.parametrize("spare", [0, MIB // 2, 3 * MIB, 20 * MIB])
@in_child
def test_without_memory_a_call_raises_or_uses_fewer_threads(spare):
    cases = [product(name, dtype) for name in PRODUCTS for dtype in ("float32", "float16")]
    cases = [(a, b, np.full(exact(a, b).shape, 7, a.dtype)) for a, b in cases]
    cachegemm.plan(*cases[0])
    refused = set()
    with cpu.overridden(thread_work=1):
        with address_space(spare):
            for index, case in enumerate(cases):
                try:
                    gemm(*case, threads=64)
                except MemoryError:
                    refused.add(index)
        assert refused or psutil.Process().num_threads() < 64, "the limit never bit"
        for index, (a, b, out) in enumerate(cases):
            assert_equal(out, np.full_like(out, 7) if index in refused else exact(a, b))
            assert_equal(gemm(a, b, threads=8), exact(a, b))
