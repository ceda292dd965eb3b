"""Sets each library up for a case, so that bursts of calls can be timed."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array

import cachegemm
from cachegemm._backends.gpu import _tuning

from .cases import Case

_CLBLAST_ROW_MAJOR, _CLBLAST_PLAIN = 101, 111


class Contender(NamedTuple):
    seconds: Callable[[int], float]  # of that many calls
    result: Callable[[], Any]  # of the last one, as a numpy array


def wall_seconds(call: Callable[[], Any], wait: Callable[[], Any]) -> Callable[[int], float]:
    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait()
        return time.perf_counter() - start

    return seconds


def _keeping(call: Callable[[], Any], wait: Callable[[], Any], fetch: Any) -> Contender:
    """Time calls that allocate their results, as a user's loop does."""
    return Contender(wall_seconds(call, wait), lambda: fetch(call()))


def _torch() -> Any:
    import torch

    if not torch.cuda.is_available():
        raise ImportError("torch has no CUDA device")
    torch.backends.cuda.matmul.allow_tf32 = False
    return torch


def _tensor(x: np.ndarray) -> Any:
    torch = _torch()
    if x.dtype.name == "bfloat16":  # which torch does not take from numpy
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16).cuda()
    return torch.from_numpy(x).cuda()


def _from_tensor(x: Any) -> np.ndarray:
    return (x.float() if x.element_size() == 2 else x).cpu().numpy()


def _product(case: Case, a: Any, b: Any, queue: cl.CommandQueue, **options: Any) -> Any:
    call = partial(cachegemm.gemm, a, b, mode=case.mode, **options)
    if not case.portable:
        return call
    tile = next(name for name in _tuning.tile_names(case.dtype, queue) if "tiled" in name)

    def forced() -> Any:
        with _tuning.overridden(tile=tile):
            return call()

    return forced


def opencl(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    if case.on_host:
        return _keeping(_product(case, a, b, queue, device=queue), queue.finish, np.asarray)
    a, b = cachegemm.to_device(a, queue), cachegemm.to_device(b, queue)
    return _keeping(_product(case, a, b, queue), queue.finish, lambda x: x.get())


def cuda(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    wait = _torch().cuda.synchronize
    if case.on_host:
        return _keeping(_product(case, a, b, queue, backend="cuda"), wait, np.asarray)
    return _keeping(_product(case, _tensor(a), _tensor(b), queue), wait, _from_tensor)


def standard(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    return opencl(case._replace(mode="standard"), a, b, queue)


def clblast(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    letter, real = ("S", ctypes.c_float) if case.dtype == "float32" else ("D", ctypes.c_double)
    gemm = getattr(ctypes.CDLL("libclblast.so.1"), f"CLBlast{letter}gemmWithTempBuffer")
    size, pointer = ctypes.c_size_t, ctypes.c_void_p
    m, n, k = case.shape
    arrays = [cachegemm.to_device(x, queue) for x in (a, b, np.zeros((m, n), a.dtype))]
    # With a temporary buffer of ours, CLBlast does not pay for one in every call.
    room = 2 * sum(x.nbytes for x in arrays) + (1 << 20)
    temporary = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, room)

    def call() -> None:
        left, right, out = ((pointer(x.data.int_ptr), size(0), size(x.shape[1])) for x in arrays)
        status = gemm(
            *(_CLBLAST_ROW_MAJOR, _CLBLAST_PLAIN, _CLBLAST_PLAIN, size(m), size(n), size(k)),
            *(real(1), *left, *right, real(0), *out),
            *(ctypes.byref(pointer(queue.int_ptr)), None, pointer(temporary.int_ptr)),
        )
        if status:
            raise RuntimeError(f"CLBlast failed with status {status}")

    return _keeping(call, queue.finish, lambda _: arrays[2].get())


def with_torch(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    torch = _torch()
    product, wait = torch._int_mm if case.dtype == "int8" else torch.matmul, torch.cuda.synchronize
    if case.dtype == "bool":  # it is several times as fast with `b` in Fortran order

        def product(a: Any, b: Any) -> Any:
            return torch._int_mm(a.view(torch.int8), b.T.contiguous().T.view(torch.int8)) > 0

    if case.on_host:
        return _keeping(lambda: product(_tensor(a), _tensor(b)).cpu().numpy(), wait, np.asarray)
    return _keeping(partial(product, _tensor(a), _tensor(b)), wait, _from_tensor)


def adding(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    """Move as much memory as a product of square members has to. There is no result to check."""
    torch = _torch()
    return _keeping(
        partial(torch.add, _tensor(a), _tensor(b)), torch.cuda.synchronize, lambda _: None
    )


def with_cupy(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    import cupy

    call = partial(cupy.matmul, cupy.asarray(a), cupy.asarray(b))
    return _keeping(call, cupy.cuda.Device().synchronize, cupy.asnumpy)


OURS = {"OpenCL": opencl, "CUDA": cuda}
RIVALS = {
    "torch": with_torch,
    "CuPy": with_cupy,
    "CLBlast": clblast,
    "standard": standard,
    "torch.add": adding,
}
