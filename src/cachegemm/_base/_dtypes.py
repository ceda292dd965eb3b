"""Names the element types, and asks csrc/core/rules.c in which a product is summed and returned.

numpy's long equals its long long, and a dtype with metadata equals one without. So a cache that
returns dtypes is `typed`, which tells the first two apart, and returns them without metadata.
"""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ._compiled import lib

DType: TypeAlias = "np.dtype[Any]"
Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


class Kind(IntEnum):
    """Families of types; each can hold the values of those before it."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2
    COMPLEX = 3


# In the order of cg_type. By name, so that bfloat16 is recognised without importing ml_dtypes.
KINDS = {
    "bool": Kind.BOOL,
    **{f"{sign}int{bits}": Kind.INTEGER for bits in (8, 16, 32, 64) for sign in ("", "u")},
    **dict.fromkeys(("float16", "bfloat16", "float32", "float64"), Kind.FLOAT),
    **dict.fromkeys(("complex64", "complex128"), Kind.COMPLEX),
}
TYPES = tuple(KINDS)

RUN: int = lib.CG_REPRODUCIBLE_RUN  # the terms in one run of mode "reproducible"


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
def type_code(dtype: DType) -> int:
    """Return the cg_type of a supported type."""
    return TYPES.index(dtype.name)


@lru_cache
def _is_supported(dtype: DType) -> bool:
    return dtype.name in KINDS


def supported(dtype: DType, argument: str) -> DType:
    """Return `dtype` in native byte order, or raise if no kernel takes it."""
    if not _is_supported(dtype):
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
        if not lib.cg_can_hold(type_code(target), type_code(source)):
            raise TypeError(
                f"{argument} has type {target}, which cannot hold values of type {source}; "
                "choose a wider type, or convert with astype"
            )


def _chosen(code: int, *inputs: DType) -> DType:
    """Return the dtype for a cg_type. Like numpy, take long long if an input has it."""
    alike = [dtype for dtype in inputs if type_code(dtype) == code]
    return max(alike, key=lambda dtype: dtype.num) if alike else np.dtype(TYPES[code])


def _types(a: DType, b: DType, result: DType, codes: Any) -> Types:
    if kind(result) == Kind.BOOL:  # the core counts in integers, but a GPU does not
        return Types(a, b, result, result, result)
    return Types(a, b, result, _chosen(codes.sum), _chosen(codes.scale))


def _plain(dtype: DType, argument: str) -> DType:
    return np.dtype(supported(dtype, argument).type)


@lru_cache(maxsize=1024, typed=True)
def resolve(a: DType, b: DType, result: DType | None, argument: str = "dtype") -> Types:
    """Apply gemm's type rules. `result` is the type that `argument` asks for.

    Without one, this gives the default of a sum that is too short to overflow.
    """
    a, b = _plain(a, "a"), _plain(b, "b")
    result = default_result(a, b, 0) if result is None else _plain(result, argument)
    check_holds(result, a, b, argument=argument)
    return _types(a, b, result, lib.cg_choose_types(*map(type_code, (a, b, result))))


def default_result(a: DType, b: DType, k: int, alpha: float = 1, bias: float = 0) -> DType:
    """Choose a type where none is asked for. `alpha` and `bias` are their largest magnitudes."""
    return _chosen(lib.cg_default_result(type_code(a), type_code(b), k, alpha, bias), a, b)


def resolve_for_call(a: DType, b: DType, out: DType | None, dtype: Any) -> Types:
    """Apply gemm's type rules to the types of its arrays, and its argument `dtype`."""
    asked = None if dtype is None else named(dtype)
    if out is None:
        return resolve(a, b, asked)
    if asked is not None and asked != supported(out, "out"):
        raise TypeError(f"dtype is {asked}, but out has type {out}; they must agree")
    return resolve(a, b, out, "out")


@lru_cache(maxsize=1024)
def resolve_like_numpy(left: str, right: str) -> Types:
    """Apply numpy.matmul's rules to two type characters, which tell long from long long."""
    a, b = supported(np.dtype(left), "a"), supported(np.dtype(right), "b")
    codes = lib.cg_types_like_numpy(type_code(a), type_code(b))
    promoted = np.dtype(np.intc)  # on Windows numpy's int32 is long, but its promotions give int
    return _types(a, b, _chosen(codes.result, a, b, promoted), codes)


def sum_and_scale(types: Types) -> tuple[int, int]:
    """Return the core's types. For a bool result it counts true products, and compares with 0."""
    if types.sum.kind == "b":
        return lib.CG_I32, lib.CG_I32
    return type_code(types.sum), type_code(types.scale)
