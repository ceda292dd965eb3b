"""Starts the CUDA driver, and turns its status codes into the documented errors."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ....._base._errors import BackendUnavailableError

_FORKED = (
    "CUDA was used before this process was forked, and its driver does not survive a fork; "
    'start workers with multiprocessing\'s "spawn" method, or use backend="cpu"'
)


def check(returned: tuple[Any, ...]) -> Any:
    """Take what a function of the bindings returns, a status and maybe a value. Give the last."""
    status = returned[0]
    if not status:
        return returned[-1]
    if status == cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise MemoryError(
            "the CUDA device is out of memory; if torch or CuPy caches unused blocks, free them "
            "with torch.cuda.empty_cache() or the pool's free_all_blocks()"
        )
    if status == cu.CUresult.CUDA_ERROR_NOT_INITIALIZED:
        raise BackendUnavailableError(_FORKED)
    text = cu.cuGetErrorString(status)[1] or b"no reason given"
    raise BackendUnavailableError(f"the CUDA driver reports {status.name}: {text.decode()}")


@cache
def starting_process() -> int:
    """Start the driver, once, and return the process in which that was."""
    try:
        returned = cu.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise BackendUnavailableError(
            f"no CUDA driver was found; install NVIDIA's driver for your GPU ({error})"
        ) from error
    check(returned)
    return os.getpid()


@contextmanager
def guarded() -> Iterator[None]:
    if starting_process() != os.getpid():
        raise BackendUnavailableError(_FORKED)
    yield
