"""How numpy's operators and functions multiply by a `Packed` without unpacking it."""

from __future__ import annotations

import sys
from functools import lru_cache
from opcode import opmap
from typing import Any

import numpy as np

from .._base import _dtypes
from .._base._dtypes import Array, DType
from .._base._packed import PackedBase, holds_packed, plain
from .._base._tracing import outside_compiler
from ._gemm import gemm
from ._matmul import matmul
from .einsum import dot
from .einsum._converting import has_a_say

_matmul, _dot = np.matmul, np.dot
_OPERATORS = {bytes([opmap["BINARY_OP"], 4]): "@", bytes([opmap["BINARY_OP"], 17]): "@="}


class NumpyOperand(PackedBase):
    __slots__ = ()
    __array_priority__ = 100  # makes `x @ packed` call __rmatmul__, where no override does

    def __rmatmul__(self, a: Any) -> Any:
        if isinstance(a, np.ndarray) and _running_operator() == "@=":
            return _in_place(a, self)
        return gemm(a, self)

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
        """Serve `numpy.matmul`, and so `@` and `@=`. Any other ufunc gets the plain matrix."""
        if ufunc is _matmul and inputs[-1] is self and method == "__call__":
            a = inputs[0]
            if not keywords:
                alike = type(a) is np.ndarray and _rules_agree(a.dtype, self._storage.dtype)
                if alike or _running_operator() == "@":
                    return gemm(a, self)
            elif _asks_in_place(a, keywords):
                return _in_place(a, self)
            if _is_served(a) and keywords.keys() <= {"out"}:
                return _like_numpy(_matmul, a, self, *keywords.get("out", ()))
        written = inputs[:1] if method == "at" else keywords.get("out", ())
        if any(isinstance(x, PackedBase) for x in written):
            return NotImplemented
        others = {name: plain(x) for name, x in keywords.items()}
        is_matmul = ufunc is _matmul and method == "__call__"
        return (matmul if is_matmul else getattr(ufunc, method))(*map(plain, inputs), **others)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        """Serve `numpy.dot`. Any other function runs as if this method were not here."""
        if function is _dot and len(arguments) > 1 and arguments[1] is self:
            a, _, *out = arguments
            if _is_served(a) and keywords.keys() <= {"out"}:
                return _like_numpy(_dot, a, self, *out, **keywords)
            if not has_a_say(a):
                return dot(a, plain(self), *out, **keywords)
        usual = (NumpyOperand.__array_function__, np.ndarray.__array_function__)
        if all(kind.__array_function__ in usual for kind in types):
            original = getattr(function, "__wrapped__", None)
            return original(*arguments, **keywords) if original else NotImplemented
        # Another library has a say, and may refuse a call with a type that it does not know.
        if not holds_packed([arguments, *keywords.values()]):
            return NotImplemented
        return function(*plain(arguments), **{name: plain(x) for name, x in keywords.items()})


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
@outside_compiler
def _numpys_type(function: Any, a: DType, b: DType) -> DType:
    result: DType = function(np.empty((0, 0), a), np.empty((0, 0), b)).dtype
    return result


@lru_cache(maxsize=1024)
@outside_compiler
def _rules_agree(a: DType, b: DType) -> bool:
    """Tell whether gemm and `numpy.matmul` sum and return these types alike."""
    if a.name not in _dtypes.KINDS:
        return False
    types = _dtypes.resolve(a, b, None)
    return types.sum == types.scale and types.result == _numpys_type(_matmul, a, b)


@outside_compiler
def _like_numpy(function: Any, a: Array, b: Any, out: Any = None) -> Any:
    """Compute `numpy.matmul` or `numpy.dot`, which differ here only in their types and errors."""
    dtype = _numpys_type(function, a.dtype, b.dtype)
    fits = out is None or (
        type(out) in (np.ndarray, np.memmap)
        and (out.shape, out.dtype) == (a.shape[:-1] + b.shape[1:], dtype)
        and (function is _matmul or out.flags.carray)
    )
    if not fits or a.shape[-1] != b.shape[0] or dtype.kind == "O":  # some mixes with bfloat16
        return (matmul if function is _matmul else dot)(a, plain(b), out)
    if "bfloat16" in (a.dtype.name, b.dtype.name):  # which matmul would hand back to numpy
        return gemm(a, b, out, dtype=dtype)
    return matmul(a, b, out)


def _asks_in_place(a: Any, keywords: dict[str, Any]) -> bool:
    """Tell whether these are the keywords with which `ndarray` turns `@=` into `numpy.matmul`."""
    if keywords.keys() != {"out", "axes"} or keywords["out"][0] is not a:
        return False
    own = (-1,) if a.ndim == 1 else (-2, -1)
    return bool(keywords["axes"] == [own, (-2, -1), own])


@outside_compiler
def _in_place(a: Array, b: Any) -> Any:
    """Compute `a @= b`. A result that `a` cannot take is a new array, as for Python's numbers."""
    fits = a.shape[-1:] == b.shape[1:] and a.flags.writeable
    if fits and _dtypes.resolve(a.dtype, b.dtype, None).result == _dtypes.supported(a.dtype, "a"):
        return gemm(a, b, a)
    return gemm(a, b)
