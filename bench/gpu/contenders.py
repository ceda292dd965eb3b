"""Sets each library up for a case, so that bursts of calls can be timed."""

from __future__ import annotations

import contextlib
import ctypes
import time
from collections.abc import Callable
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


def _kernel_seconds(queue: cl.CommandQueue, call: Callable[[], Any]) -> Callable[[int], float]:
    """Time the device alone: the calls pile up behind a gate, and the clock starts as it opens."""

    def seconds(calls: int) -> float:
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, [gate])
        try:
            for _ in range(calls):
                call()
        finally:
            start = time.perf_counter()
            gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
        return time.perf_counter() - start

    call()  # builds the kernels
    queue.finish()
    return seconds


def ours(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    results = [None]
    if case.on_host:

        def from_host() -> None:
            results[0] = cachegemm.gemm(a, b, mode=case.mode, device=queue)

        return Contender(wall_seconds(from_host, queue.finish), lambda: results[0])
    a, b = cachegemm.to_device(a, queue), cachegemm.to_device(b, queue)
    names = _tuning.tile_names(a.dtype, queue) if case.portable else []
    tile = next((name for name in names if "mma" not in name), None)

    def call() -> None:
        with _tuning.overridden(tile=tile) if tile else contextlib.nullcontext():
            results[0] = cachegemm.gemm(a, b, results[0], mode=case.mode)

    return Contender(_kernel_seconds(queue, call), lambda: results[0].get())


def standard(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    return ours(case._replace(mode="standard"), a, b, queue)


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

    return Contender(_kernel_seconds(queue, call), arrays[2].get)


def _torch() -> Any:
    import torch

    if not torch.cuda.is_available():
        raise ImportError("torch has no CUDA device")
    torch.backends.cuda.matmul.allow_tf32 = False
    return torch


def cublas(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    torch = _torch()
    if case.dtype == "bfloat16":  # which torch does not take from numpy
        a, b = (torch.from_numpy(x.view(np.int16)).view(torch.bfloat16).cuda() for x in (a, b))
    else:
        a, b = (torch.from_numpy(x).cuda() for x in (a, b))
    product = torch._int_mm if case.dtype == "int8" else torch.matmul
    out = product(a, b)
    seconds = wall_seconds(lambda: product(a, b, out=out), torch.cuda.synchronize)
    return Contender(
        seconds, lambda: (out.float() if out.element_size() == 2 else out).cpu().numpy()
    )


def torch_from_host(case: Case, a: Any, b: Any, queue: cl.CommandQueue) -> Contender:
    torch, results = _torch(), [None]

    def call() -> None:
        results[0] = (torch.from_numpy(a).cuda() @ torch.from_numpy(b).cuda()).cpu().numpy()

    return Contender(wall_seconds(call, torch.cuda.synchronize), lambda: results[0])


RIVALS = {"cuBLAS": cublas, "CLBlast": clblast, "torch": torch_from_host, "standard": standard}
