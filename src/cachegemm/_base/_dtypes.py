"""Which element types are supported, and in which types a product is summed and returned."""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

DType: TypeAlias = "np.dtype[Any]"
Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


class Kind(IntEnum):
    """Families of types; each can hold the values of those before it."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


# By name, so that bfloat16 is recognised without importing ml_dtypes.
KINDS = {
    "bool": Kind.BOOL,
    **{f"{sign}int{bits}": Kind.INTEGER for bits in (8, 16, 32, 64) for sign in ("", "u")},
    **dict.fromkeys(("float16", "bfloat16", "float32", "float64"), Kind.FLOAT),
    **dict.fromkeys(("complex64", "complex128"), Kind.COMPLEX),
}

_FLOAT32 = np.dtype(np.float32)
_INT32 = np.dtype(np.int32)
_INT64 = np.dtype(np.int64)


class Types(NamedTuple):
    """The types of one product, all in native byte order.

    Products are added up in `sum`: bool, int32, int64, uint64, or a float or complex type of 32
    bits a part or more. Alpha, beta and bias apply in `scale`, which differs from `sum` only where
    integer inputs give a float or complex result. That value is rounded or wrapped to `result`.
    """

    a: DType
    b: DType
    result: DType
    sum: DType
    scale: DType


@lru_cache
def kind(dtype: DType) -> Kind:
    return KINDS[dtype.name]


@lru_cache
def supported(dtype: DType, argument: str) -> DType:
    """Return `dtype` in native byte order, or raise if no kernel takes it."""
    if dtype.name not in KINDS:
        raise TypeError(
            f"{argument} has type {dtype}, for which there is no kernel; convert it with astype to "
            "bool, an integer, float16, bfloat16, float32, float64, complex64 or complex128"
        )
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def bfloat16() -> DType:
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("bfloat16 needs the package ml_dtypes") from None
    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def named(dtype: Any) -> DType:
    """Read the argument `dtype`: whatever `numpy.dtype` takes, or one of torch's."""
    try:
        name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
        # numpy knows this name only once ml_dtypes has been imported.
        is_bfloat16 = isinstance(name, str) and name == "bfloat16"
        return supported(bfloat16() if is_bfloat16 else np.dtype(name), "dtype")
    except (TypeError, ValueError, SyntaxError) as error:
        raise TypeError(f"dtype={dtype!r} cannot be used: {error}") from None


def check_holds(target: DType, *sources: DType, argument: str) -> None:
    """Raise if `target` is of a lower kind than a source, or a narrower integer."""
    for source in sources:
        narrower = kind(target) == Kind.INTEGER and target.itemsize < source.itemsize
        if narrower or kind(target) < kind(source):
            raise TypeError(
                f"{argument} has type {target}, which cannot hold values of type {source}; "
                "choose a wider type, or convert with astype"
            )


def _widest(*dtypes: DType) -> DType:
    floats = (_FLOAT32 if dtype.name == "bfloat16" else dtype for dtype in dtypes)
    return np.result_type(_FLOAT32, *floats)


def _default_result(a: DType, b: DType) -> DType:
    if max(kind(a), kind(b)) == Kind.INTEGER and max(a.itemsize, b.itemsize) <= 2:
        return _INT32 if a.itemsize == b.itemsize == 1 else _INT64
    try:
        return np.result_type(a, b)
    except TypeError:  # numpy has no rule for bfloat16 with float16 or the wider integers
        return _widest(a, b)


@lru_cache(maxsize=1024)
def resolve(a: DType, b: DType, result: DType | None, argument: str = "dtype") -> Types:
    """Apply gemm's type rules. `result` is the type that `argument` asks for, if any."""
    a, b = supported(a, "a"), supported(b, "b")
    result = _default_result(a, b) if result is None else supported(result, argument)
    check_holds(result, a, b, argument=argument)
    if kind(result) == Kind.BOOL:
        return Types(a, b, result, result, result)
    if kind(result) == Kind.INTEGER:
        total: DType = _INT32 if result.itemsize <= 4 else _INT64
        return Types(a, b, result, total, total)
    if max(kind(a), kind(b)) <= Kind.INTEGER:
        total = _INT64 if "i" in (a.kind, b.kind) else np.dtype(np.uint64)
        return Types(a, b, result, total, _widest(result))
    total = _widest(a, b, result)
    return Types(a, b, result, total, total)


def resolve_for_call(a: DType, b: DType, out: DType | None, dtype: Any) -> Types:
    """Apply gemm's type rules to the types of its arrays, and its argument `dtype`."""
    asked = None if dtype is None else named(dtype)
    if out is None:
        return resolve(a, b, asked)
    if asked is not None and asked != supported(out, "out"):
        raise TypeError(f"dtype is {asked}, but out has type {out}; they must agree")
    return resolve(a, b, out, "out")


@lru_cache(maxsize=1024)
def resolve_like_numpy(a: str, b: str) -> Types:
    """Apply numpy.matmul's rules to two type characters, which tell long from long long."""
    result = np.result_type(a, b)
    types = resolve(np.dtype(a), np.dtype(b), result)
    # The sum differs only for uint64 with a signed integer, which numpy multiplies as float64.
    return types._replace(result=result, sum=types.scale)
