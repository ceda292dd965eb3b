"""What the runtime asks of torch and of CuPy: the current stream, and memory for a result."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import cache
from importlib import import_module
from typing import Any, Protocol, TypeAlias

from ....._base._dtypes import DType
from ....._base._problem import Shape

Maker: TypeAlias = Callable[[], tuple[Any, int]]  # of a new array, and its address


class Library(Protocol):
    kinds: frozenset[type]  # of array, for `signature`

    def current_stream(self, device: int) -> int: ...

    def maker(self, shape: Shape, dtype: DType, device: int) -> Maker:
        """Return what allocates such arrays. It is called with the device's context current."""

    def signature(self, array: Any) -> tuple[Hashable, int]:
        """Quickly return all that decides how an array is read, and its address.

        The address is 0 for an array that needs a closer look.
        """


class _Torch:
    def __init__(self) -> None:
        self._torch = torch = import_module("torch")
        self.kinds = frozenset({torch.Tensor, torch.nn.Parameter})
        # What torch's own compiler calls. `torch.cuda.current_stream` takes as long as a launch.
        self.current_stream = torch._C._cuda_getCurrentRawStream

    def maker(self, shape: Shape, dtype: DType, device: int) -> Maker:
        torch = self._torch
        empty, own, place = (
            torch.empty_strided,
            getattr(torch, dtype.name),
            torch.device("cuda", device),
        )
        strides = tuple(math.prod(filter(None, shape[i + 1 :])) for i in range(len(shape)))

        def make() -> tuple[Any, int]:
            try:
                result = empty(shape, strides, dtype=own, device=place)
            except torch.cuda.OutOfMemoryError as error:
                raise MemoryError(f"no room for the result: {error}") from error
            return result, result.data_ptr()

        return make

    def signature(self, x: Any) -> tuple[Hashable, int]:
        if not x.is_cuda or x.is_conj() or x.is_neg():
            return None, 0
        if x.requires_grad and self._torch.is_grad_enabled():
            return None, 0
        try:
            return (x.shape, x.stride(), x.dtype, x.get_device()), x.data_ptr()
        except RuntimeError:  # sparse, nested, or with no memory of its own
            return None, 0


class _CuPy:
    def __init__(self) -> None:
        self._cupy = import_module("cupy")
        self.kinds = frozenset({self._cupy.ndarray})

    def current_stream(self, device: int) -> int:
        stream: int = self._cupy.cuda.get_current_stream(device).ptr
        return stream

    def maker(self, shape: Shape, dtype: DType, device: int) -> Maker:
        def make() -> tuple[Any, int]:
            result = self._cupy.ndarray(shape, dtype)
            return result, result.data.ptr

        return make

    def signature(self, x: Any) -> tuple[Hashable, int]:
        memory = x.data
        return (x.shape, x.strides, x.dtype, memory.device_id), memory.ptr


@cache
def named(name: str) -> Library:
    return _Torch() if name == "torch" else _CuPy()
