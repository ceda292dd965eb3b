"""`Packed`: a right-hand operand prepared once for many products, and how numpy sees it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import lru_cache
from opcode import opmap
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import _dtypes
from ._dtypes import Array, DType, Kind
from ._problem import PackedStorage

_matmul, _dot = np.matmul, np.dot
_OPERATORS = {bytes([opmap["BINARY_OP"], 4]): "@", bytes([opmap["BINARY_OP"], 17]): "@="}

# The functions behind the methods. They import this module, so they are handed down to it.
_calls = SimpleNamespace()


def connect(**functions: Callable[..., Any]) -> None:
    vars(_calls).update(functions)


class Packed:
    """A snapshot of a 2-D right-hand operand, in the kernels' own layout. `pack` makes one.

    Multiply with `gemm(x, packed)` or `x @ packed`; `numpy.asarray` gives the matrix back. It never
    changes, so threads may share it. Its pickle is the same everywhere, and opens on the CPU.
    """

    __module__ = "cachegemm"
    __slots__ = ("__weakref__", "_storage")
    __array_priority__ = 100  # makes `x @ packed` call __rmatmul__, where no override does
    ndim = 2

    def __init__(self, storage: PackedStorage) -> None:
        if not isinstance(storage, PackedStorage):
            raise TypeError("a Packed is made by cachegemm.pack(b)")
        self._storage = storage

    @property
    def shape(self) -> tuple[int, int]:
        return self._storage.shape

    @property
    def dtype(self) -> DType:
        return self._storage.dtype

    @property
    def nbytes(self) -> int:
        """The memory that it holds, padding included."""
        return self._storage.nbytes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a Packed cannot be seen as an array without a copy")
        matrix: Array = _calls.unpack(self._storage, self.dtype if dtype is None else dtype)
        return matrix

    def __rmatmul__(self, a: Any) -> Any:
        if isinstance(a, np.ndarray) and _running_operator() == "@=":
            return _in_place(a, self)
        return _calls.gemm(a, self)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        """Serve `numpy.matmul`, and so `@` and `@=`. Any other ufunc gets the plain matrix."""
        if ufunc is _matmul and inputs[-1] is self and method == "__call__":
            a = inputs[0]
            if not keywords:
                alike = type(a) is np.ndarray and _rules_agree(a.dtype, self._storage.dtype)
                if alike or _running_operator() == "@":
                    return _calls.gemm(a, self)
            elif _asks_in_place(a, keywords):
                return _in_place(a, self)
            if _is_served(a) and keywords.keys() <= {"out"}:
                return _like_numpy(_matmul, a, self, *keywords.get("out", ()))
        written = inputs[:1] if method == "at" else keywords.get("out", ())
        if any(isinstance(x, Packed) for x in written):
            return NotImplemented
        others = {name: plain(x) for name, x in keywords.items()}
        return getattr(ufunc, method)(*map(plain, inputs), **others)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        """Serve `numpy.dot`. Any other function runs as if this method were not here."""
        if function is _dot and len(arguments) > 1 and arguments[1] is self:
            a, _, *out = arguments
            if _is_served(a) and keywords.keys() <= {"out"}:
                return _like_numpy(_dot, a, self, *out, **keywords)
        usual = (Packed.__array_function__, np.ndarray.__array_function__)
        if all(kind.__array_function__ in usual for kind in types):
            original = getattr(function, "__wrapped__", None)
            return original(*arguments, **keywords) if original else NotImplemented
        # Another library has a say, and may refuse a call with a type that it does not know.
        if not _holds_packed([arguments, *keywords.values()]):
            return NotImplemented
        return function(*plain(arguments), **{name: plain(x) for name, x in keywords.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        # A stored pickle names only one of these two functions, which every release keeps.
        if parts := self._storage.to_quantised():
            q, *others = parts
            return _calls.restore_quantised, (_squeezed(q, parts.bits), q.shape, *others)
        return _calls.pack, (self._storage.to_numpy(),)

    def __repr__(self) -> str:
        return f"Packed(shape={self.shape}, dtype={self.dtype}, backend={self._storage.backend!r})"


def _squeezed(q: Array, bits: int) -> Array:
    """Put two 4-bit rows in each byte: the first half of the rows low, and the second high."""
    if bits == 8:
        return q
    half = (len(q) + 1) // 2
    squeezed: Array = q[:half] & 15
    squeezed[: len(q) - half] |= q[half:] << 4
    return squeezed


def unsqueezed(squeezed: Array, shape: tuple[int, int], bits: int) -> Array:
    if bits == 8:
        return squeezed
    return np.concatenate([squeezed << 4 >> 4, squeezed[: shape[0] // 2] >> 4])


class _Absent:
    """Hides an inherited attribute."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        raise AttributeError("__array_ufunc__")


class _NarrowPacked(Packed):
    """A `Packed` of bool or of 8- or 16-bit integers, which `numpy.matmul` has to unpack.

    With such operands `@` widens the result, and `numpy.matmul` wraps it. An override cannot tell
    `operator.matmul` from `numpy.matmul`, and a wrong guess would wrap sums in silence.
    """

    __slots__ = ()
    __array_ufunc__ = _Absent()


def wrap(storage: PackedStorage) -> Packed:
    narrow = _dtypes.kind(storage.dtype) <= Kind.INTEGER and storage.dtype.itemsize <= 2
    return _NarrowPacked(storage) if narrow else Packed(storage)


def plain(value: Any) -> Any:
    """Replace a `Packed`, also inside lists and tuples, with its matrix."""
    if isinstance(value, Packed):
        return value.__array__()
    return type(value)(map(plain, value)) if _holds_packed(value) else value


def _holds_packed(value: Any) -> bool:
    if type(value) in (list, tuple):
        return any(map(_holds_packed, value))
    return isinstance(value, Packed)


def _running_operator() -> str | None:
    """Return "@" or "@=" if the method that asks was reached by that operator.

    numpy's protocols pass on neither: `@` arrives as `numpy.matmul` does, and without an override
    `@=` arrives as `@` does.
    """
    frame = sys._getframe(1).f_back
    return frame and _OPERATORS.get(frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2])


def _is_served(a: Any) -> bool:
    return type(a) in (np.ndarray, np.memmap) and a.ndim > 0 and a.dtype.name in _dtypes.KINDS


@lru_cache(maxsize=1024)
def _numpys_type(function: Any, a: DType, b: DType) -> DType:
    result: DType = function(np.empty((0, 0), a), np.empty((0, 0), b)).dtype
    return result


@lru_cache(maxsize=1024)
def _rules_agree(a: DType, b: DType) -> bool:
    """Tell whether gemm and `numpy.matmul` sum and return these types alike."""
    if a.name not in _dtypes.KINDS:
        return False
    types = _dtypes.resolve(a, b, None)
    return types.sum == types.scale and types.result == _numpys_type(_matmul, a, b)


def _like_numpy(function: Any, a: Array, b: Packed, out: Any = None) -> Any:
    """Compute `numpy.matmul` or `numpy.dot`, which differ here only in their types and errors."""
    dtype = _numpys_type(function, a.dtype, b.dtype)
    fits = out is None or (
        type(out) in (np.ndarray, np.memmap)
        and (out.shape, out.dtype) == (a.shape[:-1] + b.shape[1:], dtype)
        and (function is _matmul or out.flags.carray)
    )
    if not fits or a.shape[-1] != b.shape[0] or dtype.kind == "O":  # some mixes with bfloat16
        return function(a, plain(b), out)
    if "bfloat16" in (a.dtype.name, b.dtype.name):  # which matmul would hand back to numpy
        return _calls.gemm(a, b, out, dtype=dtype)
    return _calls.matmul(a, b, out)


def _asks_in_place(a: Any, keywords: dict[str, Any]) -> bool:
    """Tell whether these are the keywords with which `ndarray` turns `@=` into `numpy.matmul`."""
    if keywords.keys() != {"out", "axes"} or keywords["out"][0] is not a:
        return False
    own = (-1,) if a.ndim == 1 else (-2, -1)
    return bool(keywords["axes"] == [own, (-2, -1), own])


def _in_place(a: Array, b: Packed) -> Any:
    """Compute `a @= b`. A result that `a` cannot take is a new array, as for Python's numbers."""
    fits = a.shape[-1:] == b.shape[1:] and a.flags.writeable
    if fits and _dtypes.resolve(a.dtype, b.dtype, None).result == _dtypes.supported(a.dtype, "a"):
        return _calls.gemm(a, b, a)
    return _calls.gemm(a, b)
