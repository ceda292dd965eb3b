"""The core's threads in a Windows process: where they run, how they rest, and how they end."""

import _ctypes
import ctypes
import os
import shutil
import signal
import threading
import time
import warnings
from ctypes import wintypes
from pathlib import Path

import numpy as np
import psutil
import pytest
import threadpoolctl
from support.children import in_child, python
from support.data import assert_equal, small

import cachegemm

LIBRARY = Path(cachegemm.__file__).parent / "lib" / "cachegemm.dll"
kernel32 = ctypes.WinDLL("kernel32")
kernel32.GetModuleHandleW.restype = kernel32.CreateJobObjectW.restype = wintypes.HANDLE


def dgemm(library, a, b):
    by_rows, plain = 101, 111
    (m, k), n = a.shape, b.shape[1]
    out = np.empty((m, n))
    x, y, z = (ctypes.c_void_p(array.ctypes.data) for array in (a, b, out))
    one, zero = ctypes.c_double(1), ctypes.c_double(0)
    library.cblas_dgemm(by_rows, plain, plain, m, n, k, one, x, k, y, n, zero, z, n)
    return out


def operands():
    a, b = small((400, 300)).astype(float), small((300, 500), seed=1).astype(float)
    return a, b, np.einsum("ij,jk", a, b)


def endless_product():
    ones = np.broadcast_to(np.float32(1), (200, 1 << 40))
    cachegemm.gemm(ones, ones.T, threads=3)


def test_the_processs_affinity_sets_the_thread_count():
    code = "import psutil; psutil.Process().cpu_affinity({})\n"
    code += "import cachegemm; print(cachegemm.get_num_threads())"
    cpus = psutil.Process().cpu_affinity()
    assert python(code.format(cpus[-1:])) == "1"
    assert python(code.format(cpus)) == str(len(cpus))


@in_child
def test_a_thread_that_pins_itself_does_not_narrow_the_count():
    kernel32.SetThreadAffinityMask(wintypes.HANDLE(-2), ctypes.c_size_t(1))
    assert ctypes.CDLL(str(LIBRARY)).cachegemm_get_num_threads() == os.cpu_count()


@in_child
def test_a_jobs_cpu_rate_sets_the_thread_count():
    rate_control, hard_cap = 15, 0x5
    job = wintypes.HANDLE(kernel32.CreateJobObjectW(None, None))
    limit = (wintypes.DWORD * 2)(hard_cap, 10000 // os.cpu_count())
    in_force = kernel32.SetInformationJobObject(job, rate_control, limit, 8)  # never under Wine
    assert kernel32.AssignProcessToJobObject(job, wintypes.HANDLE(-1))
    threads = ctypes.CDLL(str(LIBRARY)).cachegemm_get_num_threads()
    assert threads == (1 if in_force else os.cpu_count())


@in_child
def test_idle_workers_rest():
    a, b, expected = operands()
    threads = psutil.Process().num_threads()
    assert_equal(cachegemm.gemm(a, b, threads=4), expected)
    assert psutil.Process().num_threads() > threads
    time.sleep(0.5)  # numpy's own workers spin after the import
    before = time.process_time()
    time.sleep(1)
    assert time.process_time() - before < 0.05


@in_child
def test_ctrl_c_stops_a_product_and_the_next_is_right():
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()  # as the console does
    with pytest.raises(KeyboardInterrupt):
        endless_product()
    a, b, expected = operands()
    assert_equal(cachegemm.gemm(a, b, threads=3), expected)


@in_child
def test_the_process_exits_while_threads_multiply():
    threads = psutil.Process().num_threads()
    threading.Thread(target=endless_product, daemon=True).start()
    while psutil.Process().num_threads() < threads + 2:
        time.sleep(0.01)


@in_child
def test_the_library_can_be_freed_and_loaded_again(tmp_path):
    a, b, expected = operands()
    path = str(shutil.copy(LIBRARY, tmp_path / "copy.dll"))
    for threads in (1, 4, 4, 1):
        library = ctypes.CDLL(path)
        library.cachegemm_set_num_threads(threads)
        assert_equal(dgemm(library, a, b), expected)
        _ctypes.FreeLibrary(library._handle)  # while the workers are still awake
    assert kernel32.GetModuleHandleW(path)


@in_child
def test_blass_names_obey_a_limit_on_numpys_blas():
    a, b, expected = operands()
    library, before = ctypes.CDLL(str(LIBRARY)), psutil.Process().num_threads()
    library.cachegemm_set_num_threads(4)
    with threadpoolctl.ThreadpoolController().select(internal_api="openblas").limit(limits=1):
        assert_equal(dgemm(library, a, b), expected)
    assert psutil.Process().num_threads() == before or os.cpu_count() == 1
    assert_equal(dgemm(library, a, b), expected)
    assert psutil.Process().num_threads() > before


@in_child
def test_a_thread_with_the_smallest_stack_can_multiply():
    a, b, expected = operands()
    results = []
    threading.stack_size(64 * 1024)
    thread = threading.Thread(target=lambda: results.append(cachegemm.gemm(a, b)))
    thread.start()
    thread.join()
    assert_equal(results[0], expected)


@in_child
def test_the_callers_floating_point_modes_are_ignored_and_kept():
    control = ctypes.CDLL("ucrtbase")._controlfp
    a, b = np.full((300, 300), 1e-41, np.float32), np.eye(300, dtype=np.float32)
    x = np.random.default_rng(0).normal(size=(300, 300))
    expected = cachegemm.gemm(x, x)
    flush_and_round_up, mask = 0x01000200, 0x03000300
    modes = control(flush_and_round_up, mask)
    results = [cachegemm.gemm(a, b, threads=3), cachegemm.gemm(x, x, threads=3)]
    assert control(0, 0) == modes
    control(0, mask)
    assert_equal(results[0], a)
    assert_equal(results[1], expected)


def test_an_error_in_one_product_is_not_found_again_in_the_next():
    infinite, ones = np.full((301, 301), np.inf), np.ones((301, 301))
    with cachegemm.accelerate(mode="reproducible"), warnings.catch_warnings():
        for _ in range(5):
            with pytest.warns(RuntimeWarning, match="invalid value"):
                infinite @ (0 * ones)
            warnings.simplefilter("error")
            assert (infinite @ ones == np.inf).all()  # only the padding of a tile is invalid
