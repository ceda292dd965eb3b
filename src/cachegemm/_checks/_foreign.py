"""Sees other libraries' arrays as numpy arrays, without importing those libraries."""

from __future__ import annotations

import sys
from collections import deque
from functools import cache
from typing import Any

import numpy as np

from .._base import _cuda_arrays, _dtypes, _overlap, _tracing
from .._base._dtypes import Array, DType
from .._base._placement import is_instance, on_device
from .._base._problem import PackedStorage
from ._call import Call

_NESTS = (list, tuple, deque)
_ARRAYS = ("out", "a", "b", "bias", "alpha")
_DLPACK_CUDA = (2, 13)  # the codes of device memory and of managed memory
_type_of = cache(_dtypes.named)  # for torch's types


def is_lazy(call: Call) -> bool:
    """Tell whether an operand is a dask array."""
    lazy = getattr(sys.modules.get("dask.array"), "Array", None)
    return lazy is not None and (
        isinstance(call.a, lazy) or isinstance(call.b, lazy) or isinstance(call.bias, lazy)
    )


def as_array(value: Any, argument: str) -> Any:
    """Return a numpy array, on the same memory if possible.

    A pyopencl array or packed storage passes through, and an array in CUDA memory becomes a
    `CudaArray`. A tensor leaves autograd's graph.
    """
    if type(value) is np.ndarray or isinstance(value, PackedStorage) or on_device(value):
        return value
    if is_tensor := _is_tensor(value):
        _tracing.check_eager(value, argument)
    else:
        _check_nothing_is_lost(value, argument)
    try:
        if is_tensor or _cuda_arrays.library_of(value):
            return memory_of(value)
        if is_instance(value, "pandas", "DataFrame", "Series", "Index") or is_instance(
            value, "pandas.api.extensions", "ExtensionArray"
        ):
            return _from_pandas(value)
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        refusal = ValueError if isinstance(error, ValueError) else TypeError
        raise refusal(f"{argument} cannot be read as an array: {error}") from error


def unconjugated(value: Any) -> tuple[Any, bool]:
    """Return the memory of a CUDA tensor that torch conjugates lazily, and whether it is one."""
    if type(value) is not np.ndarray and _is_tensor(value) and value.is_cuda and value.is_conj():
        return value.conj(), True
    return value, False


def resolved(value: Any) -> Any:
    """Return a tensor that torch conjugates or negates lazily as a plain one."""
    if _is_tensor(value) and (value.is_conj() or value.is_neg()):
        return value.resolve_conj().resolve_neg()
    return value


def memory_of(array: Any) -> Any:
    """See a tensor or a CuPy array as `as_array` does, without asking whether torch is watching."""
    return _cuda_arrays.describe(array) if getattr(array, "is_cuda", True) else _from_torch(array)


def _check_nothing_is_lost(value: Any, argument: str) -> None:
    """Refuse what `numpy.asarray` would strip of its meaning."""
    if _instances(value, "numpy.ma", "MaskedArray"):
        raise TypeError(
            f"{argument} is or holds a masked array, whose mask would be lost; use .filled()"
        )
    if is_instance(value, "scipy.sparse", "spmatrix", "sparray"):
        raise TypeError(f"{argument} is a sparse matrix; make it dense with .toarray()")
    if is_instance(value, "torch.fx", "Proxy"):
        raise _tracing.traced(argument, "torch.fx.symbolic_trace")
    torch = sys.modules.get("torch")
    if isinstance(value, _NESTS) and torch and _tracing.may_be_traced(torch):
        for tensor in _instances(value, "torch", "Tensor"):
            _tracing.check_eager(tensor, f"an item of {argument}")


def with_dlpack_inputs(call: Call) -> Call:
    """Let the library of a torch or CuPy operand borrow the other libraries' CUDA arrays.

    With no such operand they stay as they are, for `numpy.asarray` to fetch.
    """
    lent = [name for name in _ARRAYS[1:] if _offers_cuda_memory(getattr(call, name))]
    libraries = (_cuda_arrays.library_of(getattr(call, name)) for name in _ARRAYS)
    for library in filter(None, libraries) if lent else ():
        borrowed: Any = {name: _borrowed(getattr(call, name), library, name) for name in lent}
        return call._replace(**borrowed)
    return call


def _offers_cuda_memory(value: Any) -> bool:
    if type(value) is np.ndarray or not hasattr(type(value), "__dlpack_device__"):
        return False
    is_known = _is_tensor(value) or _cuda_arrays.library_of(value)
    return not is_known and value.__dlpack_device__()[0] in _DLPACK_CUDA


def _borrowed(value: Any, library: str, argument: str) -> _cuda_arrays.CudaArray:
    try:
        return _cuda_arrays.borrow(value, library)
    except (BufferError, ValueError, TypeError, RuntimeError) as error:
        raise TypeError(f"{argument} cannot be taken by DLPack: {error}") from error


def on_host(value: Any, argument: str) -> Array:
    """Like `as_array`, but wait for a device array and fetch it."""
    array = as_array(value, argument)
    _dtypes.supported(array.dtype, argument)
    if isinstance(array, _cuda_arrays.CudaArray):
        own = array.array
        try:
            return _from_torch(own.cpu()) if array.library == "torch" else np.asarray(own.get())
        except RuntimeError as error:
            raise RuntimeError(
                f"{argument} cannot be fetched from its device, as happens while a CUDA graph is "
                "being captured; pass a number"
            ) from error
    return np.asarray(array.get() if on_device(array) else array)


def as_output(out: Any) -> Any:
    """Return an array whose elements are `out`'s own, and may all be written."""
    if _is_tensor(out):
        if out.is_conj() or out.is_neg():
            raise ValueError(
                "out is a tensor that is conjugated or negated lazily, so it cannot be written; "
                "use .resolve_conj().resolve_neg()"
            )
    elif not (isinstance(out, np.ndarray) or on_device(out) or _cuda_arrays.library_of(out)):
        raise TypeError(
            f"out must be a numpy, torch, CuPy or pyopencl array, not {type(out).__name__}"
        )
    target = as_array(out, "out")
    if isinstance(target, np.ndarray):
        if _is_tensor(out) and target.size and not out.data_ptr():
            raise TypeError(f"out is a {type(out).__name__}, which has no memory of its own")
        if _overlap.overlaps_itself(target):
            raise ValueError(f"out overlaps itself: shape {target.shape}, strides {target.strides}")
        if not target.flags.writeable:
            raise ValueError("out is read-only")
    return target


def check_no_gradient(call: Call) -> None:
    """Raise if torch would record this product for a backward pass, which cachegemm cannot."""
    if "torch" in sys.modules:
        for argument in ("a", "b", "out", "alpha", "beta", "bias"):
            check_gradient_of(getattr(call, argument), argument)


def check_gradient_of(value: Any, argument: str) -> None:
    if _is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(
            f"{argument} requires a gradient, which would be lost; "
            "call under torch.no_grad(), or use .detach()"
        )


def announce_write(out: Any) -> None:
    """Let autograd refuse a backward pass that needs the values which a tensor held until now."""
    if type(out) is not np.ndarray and _is_tensor(out) and not out.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(out)


def _is_tensor(value: Any) -> bool:
    return is_instance(value, "torch", "Tensor")


def _instances(value: Any, module: str, name: str) -> list[Any]:
    """Find the instances of an optional package's class: the value, or those in nested lists."""
    wanted = getattr(sys.modules.get(module), name, None)
    if wanted is None or not isinstance(value, _NESTS):
        return [value] if isinstance(value, wanted or ()) else []
    found: list[Any] = []
    waiting, seen = [value], {id(value)}
    while waiting:
        items = waiting.pop()
        kinds = set(map(type, items))  # spares a row of numbers a loop in Python
        if any(issubclass(kind, wanted) for kind in kinds):
            found += (x for x in items if isinstance(x, wanted))
        if any(issubclass(kind, _NESTS) for kind in kinds):
            waiting += (x for x in items if isinstance(x, _NESTS) and id(x) not in seen)
            seen.update(map(id, items))
    return found


class _TensorMemory:
    """Lends a CPU tensor's memory to numpy, and keeps the tensor alive meanwhile."""

    __slots__ = ("__array_interface__", "_tensor")

    def __init__(self, tensor: Any, address: int, dtype: DType) -> None:
        size = dtype.itemsize
        self._tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "shape": tensor.shape,
            "strides": None if tensor.is_contiguous() else tuple(size * x for x in tensor.stride()),
            "typestr": dtype.str,
            "data": (address, False),
        }


def _from_torch(tensor: Any) -> Array:
    """Like `numpy.asarray`, which refuses parameters, lazy conjugates and bfloat16.

    That also forbids the tensor ever to be resized again, so it serves only the unusual ones.
    """
    torch, dtype = sys.modules["torch"], _type_of(tensor.dtype)
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu
    if is_plain and tensor.layout is torch.strided and tensor.numel():
        if not (address := tensor.data_ptr()):
            raise TypeError("this tensor has no memory of its own")
        array = np.asarray(_TensorMemory(tensor, address, dtype))
        return array.view(dtype) if dtype.kind == "V" else array  # the interface has no bfloat16
    tensor = tensor.detach()
    bits = tensor.view(torch.int16) if tensor.dtype is torch.bfloat16 else tensor
    return np.asarray(bits).view(dtype)


def _from_pandas(table: Any) -> Array:
    """Like `numpy.asarray`, which makes objects of nullable columns, or of bool beside numbers.

    A missing value becomes NaN, and makes integers and bool float64, as in pandas' own conversions.
    """
    given = set(table.dtypes) if table.ndim == 2 else {table.dtype}
    plain = [getattr(dtype, "numpy_dtype", dtype) for dtype in given]
    if not (plain and all(isinstance(x, np.dtype) and x.kind in "biufc" for x in plain)):
        return np.asarray(table)
    common = np.result_type(*plain)
    if all(isinstance(x, np.dtype) for x in given) or not np.asarray(table.isna()).any():
        return np.asarray(table.to_numpy(dtype=common))
    holds_nan = common if common.kind in "fc" else np.float64
    return np.asarray(table.to_numpy(dtype=holds_nan, na_value=np.nan))
