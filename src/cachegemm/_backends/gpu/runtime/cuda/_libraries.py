"""What the runtime asks of torch and of CuPy: the current stream, and memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, Protocol, TypeAlias

import numpy as np
from cuda.bindings import driver as cu

from ....._base import _cuda_arrays, _tracing
from ....._base._dtypes import DType
from ....._base._problem import Shape
from . import _releases
from ._calls import check
from ._driver import beside_captures

Maker: TypeAlias = Callable[[], tuple[Any, int]]  # of a new array, and its address


class Reader(Protocol):
    kind: type  # of array
    may_be_traced: Callable[[], bool]  # in which case only the checks can tell what is allowed

    def signature(self, array: Any) -> tuple[Any, int]:
        """Quickly return all that decides how an array is read, and its address.

        That starts with its shape and strides, and ends with whether it is conjugated lazily. The
        address is 0 for an array that needs a closer look.
        """


class Library(Reader, Protocol):
    current_stream: Callable[[int], int]  # of a device
    knows_graphs: bool  # whether what it allocates during a capture stays reserved for the graph

    def maker(self, shape: Shape, dtype: DType, device: int) -> Maker:
        """Return what allocates such arrays. It is called with the device's context current."""


class Records:
    """Reads `CudaArray`s, in which `accelerate` passes torch's memory."""

    kind: type = _cuda_arrays.CudaArray
    may_be_traced: Callable[[], bool] = bool

    def signature(self, x: Any) -> tuple[Any, int]:
        _, library, device, address, dtype, shape, strides, is_borrowed = x
        is_torchs = library == "torch" and not is_borrowed
        return (shape, strides, dtype, device, library, False), address if is_torchs else 0


@cache
def _torch_type(dtype: DType) -> Any:
    return getattr(import_module("torch"), dtype.name)


class _Torch:
    knows_graphs = True

    def __init__(self) -> None:
        self._torch = torch = import_module("torch")
        self.kind: type = torch.Tensor
        self.current_stream = _cuda_arrays.stream_getter("torch")
        self.may_be_traced: Callable[[], bool] = partial(_tracing.may_be_traced, torch)

    def maker(self, shape: Shape, dtype: DType, device: int) -> Maker:
        torch, own, step, steps = self._torch, _torch_type(dtype), 1, []
        for size in reversed(shape):
            steps.append(step)
            step *= size or 1
        strides = tuple(reversed(steps))

        # What torch's own compiler calls. It is microseconds faster, but takes no device.
        empty_here, here = torch._C._dynamo.guards._empty_strided_cuda, torch._C._cuda_getDevice

        def make() -> tuple[Any, int]:
            try:
                if here() == device:
                    result = empty_here(shape, strides, own)
                else:
                    result = torch.empty_strided(shape, strides, dtype=own, device=f"cuda:{device}")
            except torch.cuda.OutOfMemoryError as error:
                raise MemoryError(f"no room for the result, or for scratch: {error}") from error
            return result, result.data_ptr()

        return make

    def signature(self, x: Any) -> tuple[Any, int]:
        if not x.is_cuda or x.is_neg():
            return None, 0
        if x.requires_grad and self._torch.is_grad_enabled():
            return None, 0
        try:
            return (x.shape, x.stride(), x.dtype, x.get_device(), x.is_conj()), x.data_ptr()
        except RuntimeError:  # sparse, nested, or with no memory of its own
            return None, 0


class _CuPy:
    knows_graphs = False

    def __init__(self) -> None:
        self._cupy = import_module("cupy")
        self.kind: type = self._cupy.ndarray
        self.current_stream = _cuda_arrays.stream_getter("cupy")
        self.may_be_traced: Callable[[], bool] = lambda: False

    def maker(self, shape: Shape, dtype: DType, device: int) -> Maker:
        def make() -> tuple[Any, int]:
            result = self._cupy.ndarray(shape, dtype)
            return result, result.data.ptr

        return make

    def signature(self, x: Any) -> tuple[Any, int]:
        memory = x.data
        return (x.shape, x.strides, x.dtype, memory.device_id, False), memory.ptr


@cache
def named(name: str) -> Library:
    return _Torch() if name == "torch" else _CuPy()


def scratch_maker(library: Library, size: int, device: int) -> Callable[[Any], tuple[Any, int]]:
    """Return what allocates scratch for the launches on the library's current stream, given that.

    CUDA's own allocations would become nodes of a captured graph, which then could not be cloned.
    """
    make = library.maker((size,), np.dtype(np.uint8), device)

    def make_scratch(queue: Any) -> tuple[Any, int]:
        if library.knows_graphs:
            return make()
        _releases.collect()
        if not check(cu.cuStreamIsCapturing(queue)):
            return make()
        with beside_captures():
            array, address = make()
            _releases.hold(array, queue)
        return array, address

    return make_scratch
