"""Moves packed weights to a CUDA device, and reads their values there without leaving it."""

from __future__ import annotations

import gc
from typing import Any

import torch
from torch import Tensor

from .. import _backends, _checks
from .._base._packed import unwrap
from .._ops._packed import Packed, pack

_OCTET = 8  # weights that the device expands at once
_RELEASE_SECONDS = 0.5  # in which the driver has ample time to report that a graph is gone


def device_of(packed: Packed) -> torch.device | None:
    """Return where it lives; None on an OpenCL device."""
    storage = unwrap(packed)
    if storage.backend == "cuda":
        return torch.device("cuda", storage.engine.driver.index)
    return torch.device("cpu") if storage.backend == "cpu" else None


def moved(packed: Packed, device: torch.device) -> Packed:
    with torch.cuda.device(device):
        return pack(packed, backend="cuda")


def note_use(handle: Tensor) -> None:
    """Let a graph that is capturing a use of this weight keep it alive.

    The graph keeps the handle's memory too. torch.compile records anew when that has another
    address, so no later handle may get the same.
    """
    if torch.cuda.is_current_stream_capturing():
        _releases().hold(handle.untyped_storage(), torch.cuda.current_stream().cuda_stream)


def check_uncaptured(handle: Tensor) -> None:
    """Raise if a graph has this weight. It would go on with these values, whatever came later."""
    if not (handle.is_cuda and _releases().is_held(handle.untyped_storage())):
        return
    gc.collect()  # the graph may have been dropped
    torch.cuda.synchronize(handle.device)
    if _releases().is_held(handle.untyped_storage(), _RELEASE_SECONDS):
        raise RuntimeError(
            "a CUDA graph has captured this packed weight, and would go on with its old values; "
            "delete the graph (for torch.compile, call torch.compiler.reset()), change the "
            "weight, and capture anew"
        )


def _releases() -> Any:
    """Import it on first use, since it needs the extra `cuda`."""
    from .._backends.gpu.runtime.cuda import _releases

    return _releases


class _Memory:
    """Lends a plain packed matrix's bytes to torch, and keeps them alive meanwhile."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage
        self.__cuda_array_interface__ = {
            "version": 2,
            "shape": (storage.nbytes,),
            "typestr": "|u1",
            "data": (int(storage.view.buffer), False),
        }


def values(
    packed: Packed,
    dtype: torch.dtype | None = None,
    outputs: Tensor | None = None,
    inputs: slice = slice(None),
) -> Tensor:
    """Return a new matrix with a row for each output, or for those listed.

    `inputs` starts at a multiple of 64. Without a `dtype`, the values keep their own.
    """
    storage, device, own = unwrap(packed), device_of(packed), getattr(torch, packed.dtype.name)
    (k, n), dtype = packed.shape, dtype or own
    start, stop, _ = inputs.indices(k)
    shape = (n if outputs is None else len(outputs), stop - start)
    if not all(shape):
        return torch.empty(shape, dtype=dtype, device=device)
    if not storage.bits:
        memory = torch.as_tensor(_Memory(storage), device=device).view(own)
        matrix = memory.as_strided((n, k), storage.view.strides[:0:-1])[:, inputs]
        if outputs is None:
            return matrix.to(dtype, copy=True)
        return matrix.index_select(0, outputs).to(dtype)
    if outputs is not None:  # torch checks them on the device, as it does for any embedding
        outputs = torch.arange(n, device=device).index_select(0, outputs)
    room = (shape[0], -(-shape[1] // _OCTET) * _OCTET)
    result = torch.empty(room, dtype=dtype, device=device)[:, : shape[1]]
    card: Any = _backends.for_arrays(storage)
    card.expand(
        storage,
        _checks.memory_of(result),
        start,
        None if outputs is None else _checks.memory_of(outputs),
    )
    return result
