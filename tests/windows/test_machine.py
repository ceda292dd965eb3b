"""What Windows tells of the machine, and the libraries beside ours."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import threadpoolctl
from support.children import python
from support.data import assert_equal, small

import cachegemm
from cachegemm._base import _windows
from cachegemm._integrations.accelerate import _blas
from cachegemm._machine import _profile
from cachegemm.lab import _capacity


def test_the_caches_come_from_the_system():
    caches = cachegemm.cache_info()
    assert (caches.source, caches.notes) == ("system", ())
    assert caches.l1.size < caches.l2.size


def test_cpuinfo_can_stand_in():
    code = "import cachegemm; print(cachegemm.gemm([2], [3]), cachegemm.cache_info().source)"
    assert python(code, CACHEGEMM_CACHES="cpuinfo") in ("6 cpuinfo", "6 default")


def test_memory_and_cpus_are_those_that_psutil_finds():
    assert _capacity.memory() == psutil.virtual_memory().total
    assert len(_windows.allowed_cpus()) == os.cpu_count()
    code = """import psutil; psutil.Process().cpu_affinity([0])
from cachegemm._base import _windows; print(_windows.allowed_cpus())"""
    assert python(code) == "[(0, 0)]"


def test_the_lab_can_pin_a_thread():
    def runs_on(group, cpu):
        _windows.pin_thread(group, cpu)
        return group, ctypes.windll.kernel32.GetCurrentProcessorNumber()

    with ThreadPoolExecutor(1) as pool:
        for cpu in _windows.allowed_cpus():
            assert pool.submit(runs_on, *cpu).result() == cpu


def test_the_busy_time_grows_with_work():
    a, before = np.ones((1500, 1500)), _windows.busy_seconds()
    cachegemm.gemm(a, a.copy())
    assert 0 < _windows.busy_seconds() - before < 1000 * os.cpu_count()


def test_the_profile_is_in_the_users_local_data(monkeypatch):
    monkeypatch.delenv("CACHEGEMM_PROFILE", raising=False)
    assert _profile.path().parent == Path(os.environ["LOCALAPPDATA"], "cachegemm")
    assert "Family" in _profile.machine()["cpu"]


def test_numpys_blas_is_found_through_its_imports():
    rests, count_threads = _blas.numpys()
    with threadpoolctl.threadpool_limits(1, "blas"):
        assert rests
        assert ctypes.CFUNCTYPE(ctypes.c_int)(count_threads)() == 1


def test_threadpoolctl_lists_and_limits_the_package_and_the_c_library():
    library = ctypes.CDLL(str(Path(cachegemm.__file__).parent / "lib" / "cachegemm.dll"))
    with threadpoolctl.threadpool_limits(3, "blas"):
        listed = {x["internal_api"]: x["num_threads"] for x in threadpoolctl.threadpool_info()}
        assert listed["cachegemm"] == cachegemm.get_num_threads() == 3
        assert listed["libcachegemm"] == library.cachegemm_get_num_threads() == 3


@pytest.mark.parametrize("left", "iIlLqQdg")
@pytest.mark.parametrize("right", "ilqg")
def test_types_that_share_a_size_give_what_numpy_gives(left, right):
    """Here long has the size of int, and long double that of double."""
    a, b = abs(small((70, 60))).astype(left), abs(small((60, 80), seed=1)).astype(right)
    functions = [np.matmul, np.dot, lambda x, y: np.einsum("ij,jk", x, y)]
    expected = [function(a, b) for function in functions]
    with cachegemm.accelerate(mode="reproducible"):
        found = [function(a, b) for function in functions]
    ours = [cachegemm.matmul(a, b), cachegemm.dot(a, b), cachegemm.einsum("ij,jk", a, b)]
    for result, wanted in zip(found + ours, 2 * expected, strict=True):
        assert_equal(result, wanted)
    assert [x.dtype.char for x in found] == [x.dtype.char for x in expected]
    assert (cachegemm.gemm(a, cachegemm.pack(b)) == expected[0]).all()
