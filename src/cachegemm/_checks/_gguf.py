"""Reads the tensors of GGUF, llama.cpp's file format, without expanding them.

A row of such a tensor is a series of blocks of 32 or 256 weights. Each reader takes a matrix with
the bytes of a block in each row, and returns the blocks' integers, scales and offsets.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._base import _dtypes
from .._base._dtypes import Array
from .._base._placement import is_instance
from .._base._problem import Quantised
from ._pieces import PIECE_ELEMENTS
from ._quantising import compact

_Parts: TypeAlias = "tuple[Array, Array, Array | None]"


def _half(blocks: Array, at: int) -> Array:
    return blocks[:, at : at + 2].view("<f2").astype(np.float32)


def _fields(data: Array, bits: int, run: int) -> Array:
    """Unpack values of so many bits. `run` bytes hold `run` values lowest, then the next, etc."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    values: Array = data.reshape(len(data), -1, 1, run) >> shifts & (1 << bits) - 1
    return values.reshape(len(data), -1)


def _less(values: Array, zero: int) -> Array:
    signed: Array = values.view(np.int8) - np.int8(zero)
    return signed


def _five_bits(data: Array) -> Array:
    values: Array = _fields(data[:, 4:], 4, 16) | _fields(data[:, :4], 1, 1) << 4
    return values


def _scales_and_offsets(blocks: Array) -> tuple[Array, Array]:
    """Read the start of Q4_K and Q5_K: two factors, then eight scales and minima of six bits."""
    scales, minima, rest = np.split(blocks[:, 4:16], 3, 1)
    scales = np.hstack([scales & 63, rest & 15 | scales >> 6 << 4])
    minima = np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4])
    return _half(blocks, 0) * scales, -_half(blocks, 2) * minima


def _q2_k(x: Array) -> _Parts:
    sides = x[:, :16]
    return _fields(x[:, 16:80], 2, 32), _half(x, 80) * (sides & 15), -_half(x, 82) * (sides >> 4)


def _q3_k(x: Array) -> _Parts:
    q = _fields(x[:, 32:96], 2, 32) | _fields(x[:, :32], 1, 32) << 2
    scales = _fields(x[:, 96:104], 4, 8) | _fields(x[:, 104:108], 2, 4) << 4
    return _less(q, 4), _half(x, 108) * _less(scales, 32), None


def _q5_k(x: Array) -> _Parts:
    return _fields(x[:, 48:], 4, 32) | _fields(x[:, 16:48], 1, 32) << 4, *_scales_and_offsets(x)


def _q6_k(x: Array) -> _Parts:
    q = _fields(x[:, :128], 4, 64) | _fields(x[:, 128:192], 2, 32) << 4
    return _less(q, 32), _half(x, 208) * x[:, 192:208].view(np.int8), None


class _Type(NamedTuple):
    block_bytes: int
    bits: int  # in which its integers are held
    group: int
    read: Callable[[Array], _Parts]


_TYPES = {
    "Q4_0": _Type(18, 4, 32, lambda x: (_less(_fields(x[:, 2:], 4, 16), 8), _half(x, 0), None)),
    "Q4_1": _Type(20, 4, 32, lambda x: (_fields(x[:, 4:], 4, 16), _half(x, 0), _half(x, 2))),
    "Q5_0": _Type(22, 8, 32, lambda x: (_less(_five_bits(x[:, 2:]), 16), _half(x, 0), None)),
    "Q5_1": _Type(24, 8, 32, lambda x: (_five_bits(x[:, 4:]), _half(x, 0), _half(x, 2))),
    "Q8_0": _Type(34, 8, 32, lambda x: (x[:, 2:].view(np.int8), _half(x, 0), None)),
    "Q2_K": _Type(84, 4, 16, _q2_k),
    "Q3_K": _Type(110, 4, 16, _q3_k),
    "Q4_K": _Type(144, 4, 32, lambda x: (_fields(x[:, 16:], 4, 32), *_scales_and_offsets(x))),
    "Q5_K": _Type(176, 8, 32, _q5_k),
    "Q6_K": _Type(210, 8, 16, _q6_k),
}
_FLOATS = ("F32", "F16", "BF16")


def is_gguf(value: Any) -> bool:
    return is_instance(value, "gguf.gguf_reader", "ReaderTensor")


def from_gguf(tensor: Any) -> Array | Quantised:
    """Return the `b` of the tensor's layer, which is the transpose of what it stores."""
    name, data = tensor.tensor_type.name, np.asarray(tensor.data)
    subject = f"the GGUF tensor {tensor.name!r}"
    if name not in (*_FLOATS, *_TYPES):
        raise TypeError(
            f"{subject} has the type {name}, and pack takes {', '.join((*_FLOATS, *_TYPES))}; "
            "expand it with gguf.dequantize, and pass that to quantize"
        )
    if data.ndim != 2:
        raise ValueError(f"{subject} must be 2-D to be packed, but has {data.ndim} axes")
    if data.dtype.kind == "f":
        return data.T
    if not np.asarray(tensor.shape).dtype.isnative:  # the reader leaves the blocks as they are
        raise ValueError(f"{subject} is big-endian; convert its file with gguf-convert-endian")
    data = np.ascontiguousarray(data)
    if name == "BF16":
        return data.view(_dtypes.named("bfloat16")).T
    kind = _TYPES[name]
    if not data.size or data.dtype != np.uint8 or data.shape[1] % kind.block_bytes:
        raise ValueError(f"the rows of {subject} are not whole blocks of {name}")
    with np.errstate(all="ignore"):
        parts = _read(data.reshape(-1, kind.block_bytes), kind)
    q, scale, *offset = (x.reshape(len(data), -1).T for x in parts)
    return compact(Quantised(q, scale, offset[0] if offset else None, kind.bits, kind.group))


def _read(blocks: Array, kind: _Type) -> list[Array]:
    """Read a piece at a time, so that the temporary arrays stay small."""
    step = PIECE_ELEMENTS // kind.block_bytes
    first = (x for x in kind.read(blocks[:1]) if x is not None)
    wholes = [np.empty((len(blocks), x.shape[1]), x.dtype) for x in first]
    for at in range(0, len(blocks), step):
        for whole, piece in zip(wholes, kind.read(blocks[at : at + step]), strict=False):
            whole[at : at + step] = piece
    return wholes
