"""The library keeps to what a program asks of its own BLAS: thread limits and error handlers."""

import sys

import pytest
from support.children import python, run

from .calling import LIBRARY, build

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="preloads, and counts in /proc")

# Workers start when a product first asks for them, and stay.
WORKERS = """
import ctypes, os

def threads():
    return len(os.listdir("/proc/self/task"))

def started(batch=False):
    side, real, before = 700, ctypes.c_double, threads()
    a, c = (real * side**2)(), (real * side**2)()
    if batch:
        words = lambda *values: (ctypes.c_int * len(values))(*values)
        at = ctypes.addressof
        twice = lambda x, step: (ctypes.c_size_t * 2)(at(x), at(x) + step)
        plain, half, whole = words(111), words(side // 2), words(side)
        ctypes.CDLL(None).cblas_dgemm_batch(
            101, plain, plain, half, whole, whole, (real * 1)(1), twice(a, 0), whole, twice(a, 0),
            whole, (real * 1)(0), twice(c, 4 * side**2), whole, 1, words(2))
    else:
        ctypes.CDLL(None).cblas_dgemm(
            101, 111, 111, side, side, side, real(1), a, side, a, side, real(0), c, side)
    return threads() - before
"""


def preloaded(code, **variables):
    return python(WORKERS + code, LD_PRELOAD=str(LIBRARY), **variables).split()


@pytest.mark.parametrize("vendor", ["OPENBLAS", "GOTO", "MKL", "BLIS", "FLEXIBLAS"])
def test_a_variable_alone(vendor):
    assert preloaded("print(started())", **{f"{vendor}_NUM_THREADS": "1"}) == ["0"]


@pytest.mark.parametrize(
    ("variables", "workers"),
    [
        ({}, 7),
        ({"OPENBLAS_NUM_THREADS": "4"}, 3),
        ({"OPENBLAS_NUM_THREADS": "4", "MKL_NUM_THREADS": "3"}, 2),
        ({"OPENBLAS_NUM_THREADS": "many"}, 7),
        ({"OPENBLAS_NUM_THREADS": "1", "CACHEGEMM_NUM_THREADS": "4"}, 3),
    ],
    ids=str,
)
def test_which_variable_counts(variables, workers):
    code = "import numpy; print(started())"
    assert preloaded(code, OMP_NUM_THREADS="8", **variables) == [str(workers)]


def test_the_variables_do_not_reach_pythons_own_pool():
    code = "import cachegemm; print(cachegemm.get_num_threads())"
    assert preloaded(code, OMP_NUM_THREADS="8", OPENBLAS_NUM_THREADS="1") == ["8"]


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("module", ["numpy", "cachegemm"])
def test_threadpoolctl(module, batch, require):
    code = f"""
import {module}, threadpoolctl
if threadpoolctl.threadpool_info()[0]["num_threads"] > 1:
    for limit in 1, 3, None:
        with threadpoolctl.threadpool_limits(limit):
            print(started({batch}))
"""
    started = preloaded(code, CACHEGEMM_NUM_THREADS="8")
    require(started, "two cores")
    assert started[:2] == ["0", "2"]
    assert int(started[2]) > 0


def test_threadpoolctl_lists_it_where_cachegemm_is_imported():
    code = """
import cachegemm, threadpoolctl
with threadpoolctl.ThreadpoolController().select(internal_api="libcachegemm").limit(limits=4):
    print(started())
print(started())
"""
    assert preloaded(code, CACHEGEMM_NUM_THREADS="8") == ["3", "4"]


# What the library sees of MKL. Its handler takes the name first, and netlib's the position.
LIKE_MKL = """
#include <stdio.h>
int limit = 1;
int MKL_Get_Max_Threads(void) { return 99; }
int MKL_Domain_Get_Max_Threads(int domain) { return domain == 1 ? limit : 99; }
void cblas_xerbla(const char *name, int position) { printf("mkl %s %d", name, position); }
"""
LIKE_NETLIB = """
#include <stdio.h>
void cblas_xerbla(int position, const char *name) { printf("netlib %s %d", name, position); }
"""
BAD_CALL = """
#include <stdio.h>
void cblas_dgemv(int, int, int, int, double, void *, int, void *, int, double, void *, int);
#ifdef OWN_HANDLER
void cblas_xerbla(const char *name, int position) { printf("own %s %d", name, position); }
#endif
int main(void) { cblas_dgemv(101, 111, -1, 1, 1, 0, 1, 0, 1, 0, 0, 1); }
"""


def shared(folder, name, source):
    (folder / f"{name}.so.c").write_text(source)
    return build(folder / f"{name}.so.c", folder, "-shared", "-fPIC")


def test_a_blas_that_is_loaded_later_and_privately(tmp_path):
    code = f"""
print(started())
limit = ctypes.c_int.in_dll(ctypes.CDLL("{shared(tmp_path, "libmkl_rt", LIKE_MKL)}"), "limit")
ctypes.CDLL(None).cachegemm_set_num_threads(8)
for limit.value in 3, 5:
    print(started())
"""
    assert preloaded(code, OMP_NUM_THREADS="2") == ["1", "1", "2"]


@pytest.mark.parametrize("handler", ["mkl", "own", "netlib"])
def test_a_bad_argument_goes_to_the_handler_in_the_form_that_it_takes(handler, tmp_path):
    libraries = [shared(tmp_path, "libmkl_intel_lp64", LIKE_MKL)]
    if handler == "netlib":
        libraries.insert(0, shared(tmp_path, "libblas", LIKE_NETLIB))
    (tmp_path / "bad.c").write_text(BAD_CALL)
    flags = ["-Wl,--no-as-needed", f"-Wl,-rpath,{LIBRARY.parent}", LIBRARY, *libraries]
    program = build(tmp_path / "bad.c", tmp_path, *flags, *["-DOWN_HANDLER"] * (handler == "own"))
    assert run([program]) == f"{handler} cblas_dgemv 3"
