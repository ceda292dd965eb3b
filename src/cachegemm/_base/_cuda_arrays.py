"""Describes torch and CuPy arrays in CUDA memory, without importing either library."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _dtypes
from ._dtypes import DType


class CudaArray(NamedTuple):
    """An array that stays where it is. The front reads it as it would a numpy array."""

    array: Any  # or the DLPack capsule that keeps it alive
    library: str  # "torch" or "cupy"
    device: int
    address: int  # of the first element
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    is_borrowed: bool = False  # whether a third library owns the memory, and lent it by DLPack

    @property
    def ndim(self) -> int:
        return len(self.shape)


def library_of(value: Any) -> str | None:
    """Name the library of a torch or CuPy array in CUDA memory; for all else return None."""
    tensor: Any = getattr(sys.modules.get("torch"), "Tensor", ())
    if isinstance(value, tensor):
        return "torch" if value.is_cuda else None
    return "cupy" if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())) else None


def describe(array: Any) -> CudaArray:
    """Describe an array that `library_of` knows. A lazily conjugated tensor is resolved first."""
    if library_of(array) == "cupy":
        place = ("cupy", array.device.id, array.data.ptr)
        return CudaArray(array, *place, array.dtype, array.shape, array.strides)
    if array.layout != sys.modules["torch"].strided:
        raise TypeError(f"its layout is {array.layout}; make it dense with .to_dense()")
    try:
        dtype = _dtypes.named(array.dtype)
    except TypeError:
        if str(array.dtype) == "torch.bfloat16":  # that error names the missing package
            raise
        raise TypeError(f"there is no kernel for {array.dtype}; convert it with .to()") from None
    array = array.resolve_conj().resolve_neg()
    address = array.data_ptr()
    if array.numel() and not address:
        raise TypeError(f"this {type(array).__name__} has no memory of its own")
    strides = tuple(x * dtype.itemsize for x in array.stride())
    return CudaArray(array, "torch", array.get_device(), address, dtype, (*array.shape,), strides)


def view(array: Any, shape: tuple[int, ...], steps: tuple[int, ...]) -> Any:
    """See a torch or CuPy array's memory in another shape, with strides in elements."""
    if library_of(array) == "torch":
        return array.as_strided(shape, steps)
    strides = tuple(x * array.itemsize for x in steps)
    return sys.modules["cupy"].ndarray(shape, array.dtype, array.data, strides)


def true_beside(array: Any) -> Any:
    """Return one True, on the device of a torch or CuPy array."""
    if library_of(array) == "torch":
        return array.new_ones((), dtype=sys.modules["torch"].bool)
    with array.device:
        return sys.modules["cupy"].ones((), bool)


def stream_getter(library: str) -> Callable[[int], int]:
    """Return what gives the handle of a library's current stream on a device."""
    module = sys.modules[library]
    if library == "cupy":
        return lambda device: module.cuda.get_current_stream(device).ptr
    # What torch's own compiler calls. `torch.cuda.current_stream` takes as long as a launch.
    getter: Callable[[int], int] = module._C._cuda_getCurrentRawStream
    return getter


def borrow(value: Any, library: str) -> CudaArray:
    """Take another library's array by DLPack, which orders it on `library`'s current stream."""
    from . import _dlpack

    device = value.__dlpack_device__()[1]
    capsule = _dlpack.export(value, stream_getter(library)(device))
    return CudaArray(capsule, library, device, *_dlpack.read(capsule), is_borrowed=True)
