"""Mode "reproducible", written out one scalar at a time with the C library's fma."""

import ctypes

import numpy as np

from .data import rounded
from .system import libm as _libm

RUN = 256

_libm.fmaf.restype, _libm.fmaf.argtypes = ctypes.c_float, [ctypes.c_float] * 3
_libm.fma.restype, _libm.fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3


def sum_type(*dtypes):
    """The widest of these types and float32."""
    return np.result_type("float32", *(t for t in map(np.dtype, dtypes) if t.name != "bfloat16"))


def _chain(fma, xs, ys):
    s = 0.0
    for x, y in zip(xs.tolist(), ys.tolist(), strict=True):
        s = fma(x, y, s)
    return s


def _scaled(beta, old):
    """Return beta times one element of `out`."""
    re, im = beta.real * old.real, beta.real * old.imag
    if beta.imag:
        fma = _libm.fmaf if type(re) is np.float32 else _libm.fma
        re, im = fma(-beta.imag, old.imag, re), fma(beta.imag, old.real, im)
    return complex(re, im) if old.dtype.kind == "c" else re


def _element(row, column, alpha, total):
    real = row.real.dtype.type
    fma = _libm.fmaf if real is np.float32 else _libm.fma
    re, im = total.real, total.imag
    for start in range(0, len(row) if alpha else 0, RUN):
        x, y = row[start : start + RUN], column[start : start + RUN]
        if row.dtype.kind == "c":
            rr, ii = real(_chain(fma, x.real, y.real)), real(_chain(fma, x.imag, y.imag))
            ri, ir = real(_chain(fma, x.real, y.imag)), real(_chain(fma, x.imag, y.real))
            re, im = fma(alpha.real, rr - ii, re), fma(alpha.real, ri + ir, im)
            if alpha.imag:
                re, im = fma(-alpha.imag, ri + ir, re), fma(alpha.imag, rr - ii, im)
        else:
            re = fma(alpha, _chain(fma, x, y), re)
    return complex(re, im) if row.dtype.kind == "c" else re


def reproducible(a, b, out=None, *, dtype, alpha=1, beta=0, bias=None, activation=None):
    """Return what gemm must give for these matrices or stacks; `out` is only read."""
    total_type = sum_type(a.dtype, b.dtype, dtype)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x.astype(total_type), stack + x.shape[-2:]) for x in (a, b))
    total = np.zeros((*stack, a.shape[-2], b.shape[-1]), total_type)
    alpha = np.broadcast_to(np.asarray(alpha, total_type), total.shape)
    with np.errstate(all="ignore"):
        for *member, i, j in np.ndindex(total.shape):
            row, column, at = a[(*member, i)], b[(*member, ..., j)], (*member, i, j)
            if beta:
                total[at] = _scaled(total_type.type(beta), out[at].astype(total_type))
            total[at] = _element(row, column, alpha[at], total[at])
        if bias is not None:
            total += bias.astype(total_type)
    if activation == "relu":
        total[total < 0] = 0
    return rounded(total, dtype)
