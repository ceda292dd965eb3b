"""`gemm` and `plan`, and the choice of a backend for each call."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _backends, _checks
from .._base import _dtypes
from .._base._dtypes import DType, Types
from .._base._packed import PackedBase, unwrap
from .._base._placement import on_device
from .._base._problem import Problem
from .._base._tracing import outside_compiler
from .._checks import Call
from .._machine import _native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from pyopencl.array import Array as DeviceArray

    from .._base._plan import Plan


@_native.with_shortcut
def gemm(
    a: ArrayLike | DeviceArray,
    b: ArrayLike | DeviceArray | PackedBase,
    out: Any = None,
    *,
    alpha: ArrayLike = 1,
    beta: complex | np.number[Any] = 0,
    trans_a: bool | str = False,
    trans_b: bool | str = False,
    dtype: DTypeLike | None = None,
    bias: ArrayLike | DeviceArray | None = None,
    activation: str | None = None,
    mode: str | None = None,
    backend: str | None = None,
    device: Any = None,
    threads: int | None = None,
) -> Any:
    """Compute `out = activation(alpha * op(a) @ op(b) + beta * out + bias)` and return `out`.

    Args:
        a, b: Vectors, matrices or stacks, shaped as for `numpy.matmul`, with any strides. They may
            be torch, CuPy, pyopencl or dask arrays, and `b` may be a `Packed`.
        out: The array to update in place; it may overlap the inputs. By default, a new one.
        alpha: A scalar, or an array that broadcasts against the result.
        beta: A scalar. With 0, `out` is not read.
        trans_a, trans_b: `False` or "N", `True` or "T", or "C" for the conjugate transpose.
        dtype: The result's type. By default that of `out`, else the inputs' promoted type, except
            that 16-bit integers give int64, and 8-bit ones int32, or int64 if that could overflow.
        bias: An array that broadcasts against the result.
        activation: "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
        mode: "standard"; "reproducible", for the same bits on every machine; "batch_invariant", for
            rows whose bits do not depend on their batch; or "fast", for fewer or cheaper
            multiplications and a weaker error bound.
        backend: "cpu", "opencl", "cuda" or "auto". By default, where the operands live.
        device: An index into `devices()`, part of a name, or a `pyopencl.CommandQueue`.
        threads: The most CPU threads to use, in place of `get_num_threads()`.

    Raises:
        ValueError, TypeError: An argument is at fault; `out` is untouched.
        BackendUnavailableError: The backend or device asked for cannot serve.
    """
    right, key = unwrap(b), None
    options = (alpha, beta, trans_a, trans_b, dtype, activation, mode, backend, device, threads)
    if type(a) is np.ndarray and type(backend) is str and backend == "auto":
        key = _backends.auto_key(out, a, right, bias, options)
        if _backends.stays_on_cpu(key):
            return gemm(
                a, b, out, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b, dtype=dtype,
                bias=bias, activation=activation, mode=mode, threads=threads,
            )  # fmt: skip
    elif replay := _backends.replayers.get(type(a)):
        result, key = replay(out, a, right, bias, options)
        if result is not None:
            if result is out:
                _checks.announce_write(out)
            return result
    call = Call(
        a, right, out, alpha, beta, trans_a, trans_b, dtype, bias, activation, mode, backend,
        device, threads,
    )  # fmt: skip
    _checks.check_no_gradient(call)
    call = _checks.aligned(call)
    if _checks.is_lazy(call):
        from . import _dask

        _backends.for_operands(backend, device, threads)  # a fault shows here, not on a worker
        in_tasks = partial(gemm_as, backend=backend, device=device, threads=threads)
        return _dask.multiply(call, in_tasks)
    return multiply(_checks.build(call), call, key)


@_native.in_default_float_mode
def plan(
    a: ArrayLike | DeviceArray,
    b: ArrayLike | DeviceArray | PackedBase,
    out: Any = None,
    *,
    alpha: ArrayLike = 1,
    beta: complex | np.number[Any] = 0,
    trans_a: bool | str = False,
    trans_b: bool | str = False,
    dtype: DTypeLike | None = None,
    bias: ArrayLike | DeviceArray | None = None,
    activation: str | None = None,
    mode: str | None = None,
    backend: str | None = None,
    device: Any = None,
    threads: int | None = None,
) -> Plan:
    """Say how `gemm` would compute the product with these arguments, without computing it."""
    call = Call(
        a, unwrap(b), out, alpha, beta, trans_a, trans_b, dtype, bias, activation, mode,
        backend, device, threads,
    )  # fmt: skip
    if _checks.is_lazy(call):
        raise TypeError("a dask array has a plan for each block; pass plan one block's arrays")
    problem = _checks.build(_checks.aligned(call))
    return _backends.for_problem(problem, backend, device, threads).plan(problem)


@cache
def _promoted(a: Any, b: Any) -> Types:
    """Apply numpy's rules to two types, of numpy or of torch."""
    return _dtypes.resolve_like_numpy(_dtypes.named(a).name, _dtypes.named(b).name)


@outside_compiler
def like_numpy(a: Any, b: Any, out: Any, mode: Any = None, threads: Any = None) -> Any:
    """Multiply arrays, of which some are on a device, with the types of `numpy.matmul`."""
    return gemm_as(_promoted(a.dtype, b.dtype), a, b, out, mode=mode, threads=threads)


def gemm_as(types: Types, a: Any, b: Any, out: Any = None, **options: Any) -> Any:
    """Call gemm where the types are settled already, as for one part of a larger product."""
    if types.sum.kind == "f" and types.a.kind in "iu" and types.b.kind in "iu":
        return _summed_in(types.sum, Call(a, b, out, dtype=types.result, **options))
    return gemm(a, b, out, dtype=types.result, **options)


@_native.in_default_float_mode
def _summed_in(floats: DType, call: Call) -> Any:
    """Sum integers as floats. No argument of gemm says that: with a `dtype`, it sums integers."""
    problem = _checks.build(call)
    return multiply(problem._replace(types=problem.types._replace(sum=floats)), call)


def multiply(problem: Problem, call: Call, key: Any = None) -> Any:
    """Compute a checked product where the call says, and return what gemm does."""
    chosen = _backends.for_problem(problem, call.backend, call.device, call.threads, key)
    _checks.announce_write(call.out)
    result = chosen.multiply(_checks.without_aliases(problem))
    if key is None and on_device(problem.a.source):
        _backends.allow_replays(problem.a.source)
    if call.out is not None:
        return call.out
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result
