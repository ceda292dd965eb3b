"""Gives each library's cheapest public call for a product, with all set-up done beforehand."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.metadata
import importlib.util
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import threadpoolctl

import cachegemm

from . import cblas, layers, xsmm
from .cases import OTHER_BUILD, OURS, Entrant
from .lab import WrongResultError, burst, check
from .layers import Call
from .products import GROUP, MIXED, Operands, Product, apply_trans, quantised_parts

TRIAL_SECONDS = 0.02  # for each of a library's ways to compute one product
# A way is given up if it trails another by this factor: in one call, or on a product's first rows.
FAR, FIRST_ROWS = 4, 32
_session_threads = 1  # ONNX Runtime takes its thread count when a session is made


def installed(library: str) -> bool:
    if library == "xsmm":
        return xsmm.installed()
    if library in ("mkl", "blis"):
        return cblas.path(library) is not None
    return importlib.util.find_spec(library) is not None


def set_threads(library: str, threads: int) -> None:
    global _session_threads
    if library in (OURS, OTHER_BUILD):
        cachegemm.set_num_threads(threads)
        if cblas.path(OURS):
            cblas.load(OURS).cachegemm_set_num_threads(threads)
    elif library == "onnxruntime":
        _session_threads = threads
    elif library == "faiss":
        importlib.import_module(library).omp_set_num_threads(threads)
        threadpoolctl.threadpool_limits(threads, "blas")
    elif library == "mkl":
        cblas.load(library).MKL_Set_Num_Threads(threads)
    elif library == "blis":
        cblas.load(library).bli_thread_set_num_threads(ctypes.c_int64(threads))
    elif library in ("torch", "pytblis"):
        importlib.import_module(library).set_num_threads(threads)
    else:
        threadpoolctl.threadpool_limits(threads, "blas")


def describe(library: str) -> str:
    """Name the version, and the kernel where the library tells."""
    if library == OURS:
        square = np.ones((256, 256), np.float32)
        return f"{OURS} ({cachegemm.plan(square, square).kernel.split('_')[1]})"
    if library == OTHER_BUILD:
        return f"the build in {Path(cachegemm.__file__).parent}"
    if library in ("torch", "onnxruntime", "pytblis", "scipy"):
        return f"{library} {importlib.metadata.version(library)}"
    if library == "xsmm":
        return xsmm.describe()
    if library == "faiss":
        return f"faiss {importlib.import_module(library).__version__}"
    if library != "numpy":
        cblas.load(library)
    details = [
        " ".join(str(found[key]) for key in ("version", "architecture") if found.get(key))
        for found in threadpoolctl.threadpool_info()
        if found["internal_api"] == ("openblas" if library == "numpy" else library)
    ]
    if library == "numpy":
        return f"numpy {np.__version__}" + "".join(f" (OpenBLAS {x})" for x in details[:1])
    return " ".join([library.upper(), *details[:1]])


def _plain_call(library: str, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Call:
    if library == "pytblis":
        return partial(importlib.import_module(library).einsum, "ik,kj->ij", a, b)
    if library == "numpy":
        return partial(np.matmul, a, b, out)
    if library == "xsmm":
        return xsmm.stack_call(a, b, out)
    if library == "torch":
        import torch

        left, right, result = map(torch.from_numpy, (a, b, out))
        return partial(torch.matmul, left, right, out=result)
    return cblas.call(library, a, b, out)


def _cast_call(library: str, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Call:
    wide_a, wide_b, wide_out = (np.empty(x.shape, np.float32) for x in (a, b, out))
    multiply = _plain_call(library, wide_a, wide_b, wide_out)

    def call() -> None:
        wide_a[...], wide_b[...] = a, b
        multiply()
        out[...] = wide_out

    return call


def _two_real_calls(library: str, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Call:
    def parts(x: np.ndarray) -> list[np.ndarray]:
        return [x.real.copy("K"), x.imag.copy("K")] if x.dtype.kind == "c" else [x, x]

    results = parts(out)
    first, second = map(partial(_plain_call, library), parts(a), parts(b), results)

    def call() -> None:
        first()
        second()

    def copy_out(_: None) -> None:
        out.real, out.imag = results

    call.copy_out = copy_out
    return call


def _right_ways(calls: Iterable[Call], entrant: Entrant, operands: Operands) -> dict[Call, float]:
    """Time one call of each way that is right: without VNNI, some of ONNX Runtime's saturate."""
    seconds = {}
    for call in calls:
        with contextlib.suppress(WrongResultError):
            seconds[call] = run_checked(entrant, operands, call)
    return seconds


def _trial(call: Call) -> float:
    return min(burst(call, TRIAL_SECONDS) for _ in range(2))


def _fastest(calls: Iterable[Call], entrant: Entrant, operands: Operands) -> Call:
    seconds = _right_ways(calls, entrant, operands)
    if not seconds:
        raise WrongResultError(f"{entrant.library} gave a wrong result in each of its ways")
    # A short first call may be mostly set-up, so only a long one tells that a way is slow.
    close = [x for x in seconds if seconds[x] < FAR * max(min(seconds.values()), TRIAL_SECONDS)]
    if len(close) > 1:
        return min(close, key=_trial)
    close[0].checked_seconds = seconds[close[0]]  # which spares another call
    return close[0]


def _fastest_layer(
    ways: Callable[..., Iterable[Call]], entrant: Entrant, operands: Operands
) -> Call:
    """A poor layout can take half a minute a call, so many rows are tried by the first few."""
    (a, b, out), calls = operands, list(ways(*operands))
    if len(a) > FIRST_ROWS and len(calls) > 1:
        times = [burst(x, 0) for x in ways(a[:FIRST_ROWS], b, out[:FIRST_ROWS])]
        limit = FAR * max(min(times), TRIAL_SECONDS)
        calls = [x for x, seconds in zip(calls, times, strict=True) if seconds < limit]
    return _fastest(calls, entrant, operands)


def _peer_call(library: str, product: Product, a, b, out) -> Call:
    if product.form == "cast":
        return _cast_call(library, a, b, out)
    if product.form in MIXED:
        return _two_real_calls(library, a, b, out)
    if product.form == "update":
        scratch = np.empty(out.shape, out.dtype)
        return lambda: np.subtract(out, np.matmul(a, b, scratch), out)
    if product.form == "store":
        b = b.astype(np.float32)
    trans_a, trans_b = product.trans
    if "C" in product.trans:  # numpy has to conjugate a copy on each call
        return lambda: np.matmul(apply_trans(a, trans_a), apply_trans(b, trans_b), out)
    return _plain_call(library, apply_trans(a, trans_a), apply_trans(b, trans_b), out)


def _our_call(product: Product, mode: str | None, a, b, out) -> Call:
    keywords = {} if mode is None else {"mode": mode}
    for name, trans in zip(("trans_a", "trans_b"), product.trans, strict=True):
        if trans != "N":
            keywords[name] = True if trans == "T" else trans
    if product.form == "update":
        keywords |= {"alpha": -1, "beta": 1}
    if product.form == "packed":
        b = cachegemm.pack(b)
    if product.form == "quantised":
        q, scale = quantised_parts(b, product.bits)
        b = cachegemm.pack(q, scale=scale, bits=product.bits, group=GROUP)
    return partial(cachegemm.gemm, a, b, out, **keywords)


def make_call(entrant: Entrant, operands: Operands) -> Call:
    library, product, mode = entrant
    if not isinstance(product, Product):
        return product.make_call(library, operands)
    if product.form == "from C":
        a, b = map(apply_trans, operands[:2], product.trans)
        own = OURS if library == OTHER_BUILD else library
        return cblas.call(own, a, b, operands.out, product.repeats)
    constant = product.form == "packed"
    if library in (OURS, OTHER_BUILD):
        return _our_call(product, mode, *operands)
    if library == "onnxruntime" and product.bits:
        return layers.n_bits_call(*operands, product.bits, mode == "fast", _session_threads)
    if library == "onnxruntime":
        calls = layers.onnxruntime_calls(*operands, constant, _session_threads)
        return _fastest(calls, entrant, operands)
    if library == "torch" and product.dtype in ("int8", "bfloat16"):
        return _fastest_layer(partial(layers.torch_calls, constant=constant), entrant, operands)
    call = _peer_call(library, product, *operands)
    if library == "numpy" and any(product.stacks) and "F" in product.orders:
        einsum = partial(np.einsum, "...ik,...kj->...ij", operands.a, operands.b, out=operands.out)
        return _fastest([call, einsum], entrant, operands)
    return call


def run_checked(entrant: Entrant, operands: Operands, call: Call) -> float:
    """Make the call, check the product that it leaves in `out`, and return its time.

    A call that allocates its result has a `copy_out`, which takes that to `out` off the clock.
    """
    if not isinstance(entrant.product, Product):
        return entrant.product.run_checked(entrant.library, operands, call)
    a, b, out = operands
    start = out.copy() if entrant.product.form == "update" else None
    if start is None:
        out[...] = 1  # an earlier entrant may have left the right answer there
    began = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - began
    if hasattr(call, "copy_out"):
        call.copy_out(result)
    left, right = map(apply_trans, (a, b), entrant.product.trans)
    check(entrant.library, left, right, out, start)
    return seconds
