"""Calls the libraries that have CBLAS's names, from a loop in C."""

from __future__ import annotations

import ctypes.util
import importlib.metadata
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import threadpoolctl

import cachegemm

from .compiled import compiled
from .layers import Call

NO_TRANSPOSE, TRANSPOSE = 111, 112
LOOPS = """
    void repeat_gemm(uintptr_t, long, int, int, int, int, int,
                     uintptr_t, int, uintptr_t, int, uintptr_t);
    void repeat_gemv(uintptr_t, long, int, int, int, uintptr_t, int, uintptr_t, uintptr_t);
"""


@cache
def path(library: str) -> str | None:
    if library == "cachegemm":
        return str(next(Path(cachegemm.__file__).parent.glob("lib/libcachegemm.*"), "")) or None
    if library == "numpy":
        return next(
            x["filepath"] for x in threadpoolctl.threadpool_info() if "64_" in x["filepath"]
        )
    if library == "blis":  # `make bench` puts conda-forge's in the environment
        own = sorted(Path(sys.prefix, "blis", "lib").glob("libblis.[sd]*"))
    else:
        wheels = importlib.metadata.distributions(name="mkl")
        own = [x.locate() for wheel in wheels for x in wheel.files if "libmkl_rt." in x.name]
    return (
        str(own[0]) if own else ctypes.util.find_library("mkl_rt" if library == "mkl" else library)
    )


@cache
def load(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(path(library))


def call(library: str, a: np.ndarray, b: np.ndarray, out: np.ndarray, times: int = 1) -> Call:
    """Call gemm, or gemv for a vector, on contiguous matrices and a C-ordered `out`."""
    (m, k), n = a.shape, b.shape[1]

    def stored(x: np.ndarray) -> tuple[int, tuple[int, int]]:
        return (NO_TRANSPOSE, x.shape) if x.flags.c_contiguous else (TRANSPOSE, x.shape[::-1])

    if 1 in (m, n):
        matrix, vector = (a, b) if n == 1 else (b.T, a)
        trans, shape = stored(matrix)
        routine, inputs = "gemv", (trans, *shape, matrix.ctypes.data, shape[1], vector.ctypes.data)
    else:
        (trans_a, (_, lda)), (trans_b, (_, ldb)) = stored(a), stored(b)
        routine, inputs = (
            "gemm",
            (trans_a, trans_b, m, n, k, a.ctypes.data, lda, b.ctypes.data, ldb),
        )
    letter, real = ("s", "float") if out.dtype == np.float32 else ("d", "double")
    name, index = f"cblas_{letter}{routine}", "int32_t"
    if library == "numpy":
        name, index = f"scipy_{name}64_", "int64_t"
    loops = compiled("from_c.c", LOOPS, f"-DREAL={real}", f"-DINDEX={index}")
    address = ctypes.cast(load(library)[name], ctypes.c_void_p).value
    ready = partial(getattr(loops, f"repeat_{routine}"), address, times, *inputs, out.ctypes.data)
    ready.arrays = (a, b, out)  # the addresses do not keep them alive
    return ready
