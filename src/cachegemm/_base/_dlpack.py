"""Reads a DLPack capsule. torch's own reader aborts the process on negative strides."""

from __future__ import annotations

import ctypes
import math
from typing import Any

from . import _dtypes
from ._dtypes import DType

_DEFAULT_STREAM = 1  # DLPack's name for the stream whose handle is 0
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}  # by the capsule's name

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),  # in elements; NULL for C order
        ("byte_offset", ctypes.c_uint64),
    )


def export(value: Any, stream: int) -> Any:
    """Return a capsule, whose array is ready for work on `stream`. Dropping it ends the loan."""
    try:
        return value.__dlpack__(stream=stream or _DEFAULT_STREAM, max_version=(1, 0))
    except TypeError:  # the protocol's way to say that it predates versions
        return value.__dlpack__(stream=stream or _DEFAULT_STREAM)


def read(capsule: Any) -> tuple[int, DType, tuple[int, ...], tuple[int, ...]]:
    """Return the first element's address, the type, the shape, and the strides in bytes."""
    name = _name(capsule)
    if name not in _TENSOR_OFFSETS:
        raise BufferError(f"its capsule is named {name!r}")
    tensor = _Tensor.from_address(_pointer(capsule, name) + _TENSOR_OFFSETS[name])
    if tensor.kind not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"there is no kernel for its type, of code {tensor.kind} in DLPack")
    kind = _KINDS[tensor.kind]
    dtype = _dtypes.named(kind if kind == "bool" else f"{kind}{tensor.bits}")
    shape = tuple(tensor.shape[: tensor.ndim])
    dense = (math.prod(shape[i + 1 :]) for i in range(tensor.ndim))
    steps = tensor.strides[: tensor.ndim] if tensor.strides else dense
    # CuPy divides a negative stride as if it were unsigned, which this product undoes by wrapping.
    strides = tuple(ctypes.c_int64(x * dtype.itemsize).value for x in steps)
    return tensor.data + tensor.byte_offset, dtype, shape, strides
