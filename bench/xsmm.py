"""Calls libxsmm from C, since a Python loop over a stack's members would take all of the time."""

from __future__ import annotations

import ctypes
from functools import partial
from pathlib import Path

import numpy as np

from .compiled import compiled
from .layers import Call

LOOP = """
    uintptr_t version(void);
    void *generate(int m, int n, int k, int size);
    void multiply(void *kernel, long members, uintptr_t, long, uintptr_t, long, uintptr_t, long);
"""
_loop = partial(compiled, "xsmm_loop.c", LOOP, "-lxsmm", "-lxsmmnoblas", "-lm")


def installed() -> bool:
    """Look for Debian's libxsmm-dev."""
    return Path("/usr/include/libxsmm.h").exists()


def describe() -> str:
    return f"libxsmm {ctypes.string_at(_loop().version()).decode()}"


def stack_call(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Call:
    """Multiply stacks of C-ordered matrices, on one thread."""
    members, m, n = out.shape
    kernel = _loop().generate(m, n, a.shape[-1], out.itemsize)
    places = [y for x in (a, b, out) for y in (x.ctypes.data, x.strides[0])]
    return partial(_loop().multiply, kernel, members, *places)
