"""Calls libxsmm from C, since a Python loop over a stack's members would take all of the time."""

from __future__ import annotations

import subprocess
import tempfile
from functools import cache, partial
from pathlib import Path

import cffi
import numpy as np

from .layers import Call

ffi = cffi.FFI()
ffi.cdef("""
    const char *version(void);
    void *generate(int m, int n, int k, int size);
    void multiply(void *kernel, long members, char *, long, char *, long, char *, long);
""")


@cache
def _loop():
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("xsmm_loop.c"), f"{folder}/loop.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-lxsmm", "-o", built], check=True)
        return ffi.dlopen(built)


def describe() -> str:
    return f"libxsmm {ffi.string(_loop().version()).decode()}"


def stack_call(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Call:
    """Multiply stacks of C-ordered matrices, on one thread."""
    members, m, n = out.shape
    kernel = _loop().generate(m, n, a.shape[-1], out.itemsize)
    places = [y for x in (a, b, out) for y in (ffi.cast("char *", x.ctypes.data), x.strides[0])]
    return partial(_loop().multiply, kernel, members, *places)
