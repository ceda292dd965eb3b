"""The public functions, and the choice of a backend for each call."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _backends, _dtypes, _front, _native, _options, _packed
from ._front import Call
from ._homes import home
from ._packed import Packed
from ._problem import PackedStorage, Problem

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from pyopencl.array import Array as DeviceArray

    from ._backends.gpu import Device
    from ._plan import Plan


@_native.with_shortcut(like_numpy=False)
def gemm(
    a: ArrayLike | DeviceArray,
    b: ArrayLike | DeviceArray | Packed,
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
            that 8-bit integers give int32 and 16-bit integers int64.
        bias: An array that broadcasts against the result.
        activation: "relu", "gelu", "gelu_tanh", "silu", "sigmoid" or "tanh".
        mode: "standard"; "reproducible", for the same bits on every machine; or "fast", for fewer
            or cheaper multiplications and a weaker error bound.
        backend: "cpu", "opencl", "cuda" or "auto". By default, where the operands live.
        device: An index into `devices()`, part of a name, or a `pyopencl.CommandQueue`.
        threads: The most CPU threads to use, in place of `get_num_threads()`.

    Raises:
        ValueError, TypeError: An argument is at fault; `out` is untouched.
        BackendUnavailableError: The backend or device asked for cannot serve.
    """
    right, key = _unwrap(b), None
    options = (alpha, beta, trans_a, trans_b, dtype, activation, mode, backend, device, threads)
    if type(a) is np.ndarray and type(backend) is str and backend == "auto":
        key = _backends.auto_key(out, a, right, bias, options)
        if key in _backends.kept_on_cpu:
            return gemm(
                a, b, out, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b, dtype=dtype,
                bias=bias, activation=activation, mode=mode, threads=threads,
            )  # fmt: skip
    elif repeat := _backends.repeaters.get(type(a)):
        result, key = repeat(out, a, right, bias, options)
        if result is not None:
            if result is out:
                _front.announce_write(out)
            return result
    call = Call(
        a, right, out, alpha, beta, trans_a, trans_b, dtype, bias, activation, mode, backend,
        device, threads,
    )  # fmt: skip
    _front.check_no_gradient(call)
    if _front.is_lazy(call):
        from . import _dask

        _backends.for_operands(backend, device, threads)  # a fault shows here, not on a worker
        return _dask.multiply(call, partial(gemm, backend=backend, device=device, threads=threads))
    return _multiply(_front.build(call), call, key)


@_native.with_shortcut(like_numpy=True)
def matmul(a: Any, b: Any, /, out: Any = None, **numpy_keywords: Any) -> Any:
    """Stand in for `numpy.matmul`, with its shapes, types and errors.

    Arrays of built-in numeric types, with at most an `out` of the natural shape and type, run on
    cachegemm's kernels. Everything else goes to numpy.
    """
    if not numpy_keywords:
        problem = _matmul_problem(a, b, out)
        if problem is not None:
            return _multiply(problem, Call(a, b, out))
    if out is not None:
        numpy_keywords["out"] = out
    return _numpy_matmul(_packed.plain(a), _packed.plain(b), **numpy_keywords)


@_native.in_default_float_mode
def plan(
    a: ArrayLike | DeviceArray,
    b: ArrayLike | DeviceArray | Packed,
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
        a, _unwrap(b), out, alpha, beta, trans_a, trans_b, dtype, bias, activation, mode,
        backend, device, threads,
    )  # fmt: skip
    if _front.is_lazy(call):
        raise TypeError("a dask array has a plan for each block; pass plan one block's arrays")
    problem = _front.build(call)
    return _backends.for_problem(problem, backend, device, threads).plan(problem)


@_native.in_default_float_mode
def pack(
    b: ArrayLike | DeviceArray,
    *,
    trans_b: bool | str = False,
    dtype: DTypeLike | None = None,
    backend: str | None = None,
    device: Any = None,
    scale: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    bits: int = 8,
    group: int | None = None,
) -> Packed:
    """Copy a 2-D right-hand operand into the kernels' layout, for use in many products.

    The copy has `trans_b` applied and is stored as `dtype`, by default the type of `b`. With
    a GPU `backend`, a `device` or a device array, it lives on the device. A value that overflows
    `dtype` warns, as in `astype`.

    With `scale`, `b` holds integers of 4 or 8 `bits`, and the result stands for the float32 matrix
    `scale[p // group, j] * b[p, j] + offset[p // group, j]`. `group` is a multiple of 32, or None
    for whole columns. `trans_b` transposes `scale` and `offset` too.
    """
    if scale is not None:
        if dtype is not None:
            raise ValueError("dtype does not go with scale: a quantised matrix stands for float32")
        on_cpu = isinstance(_backends.for_operands(backend, device, None), _backends.cpu.Cpu)
        parts = _front.quantised(b, trans_b, scale, offset, bits, group)
        storage = _backends.cpu.QuantisedPanels(parts)
        return (
            Packed(storage) if on_cpu else pack(storage.to_numpy(), backend=backend, device=device)
        )
    if offset is not None or bits != 8 or group is not None:
        raise ValueError("offset, bits and group need a scale; quantize finds one for floats")
    matrix, stored = _front.packable(b, trans_b, dtype)
    chosen = _backends.for_operands(backend, device, None, matrix)
    values, own = matrix.source, _dtypes.supported(matrix.source.dtype, "b")
    if _front.may_overflow(own, stored):
        on_host = values if isinstance(values, np.ndarray) else chosen.pack(matrix, own).to_numpy()
        _front.report_overflow(on_host, stored)
    return _packed.wrap(chosen.pack(matrix, stored))


@_native.in_default_float_mode
def quantize(
    b: ArrayLike, bits: int = 8, *, group: int | None = 32, trans_b: bool | str = False
) -> Packed:
    """Round a 2-D matrix of finite floats to 4 or 8 bits, and pack it.

    Every `group` values down a column (a multiple of 32, or None for all) share a scale.
    `numpy.asarray` of the result gives the float32 matrix that it stands for.
    """
    return Packed(_backends.cpu.QuantisedPanels(_front.rounded(b, trans_b, bits, group)))


def _restore_quantised(
    squeezed: Any, shape: tuple[int, int], scale: Any, offset: Any, bits: int, group: int | None
) -> Packed:
    q = _packed.unsqueezed(squeezed, shape, bits)
    return pack(q, scale=scale, offset=offset, bits=bits, group=group)


# The name under which pickles of a Packed find them.
pack.__module__ = _restore_quantised.__module__ = "cachegemm"


def devices() -> list[Device]:
    """List the OpenCL devices, GPUs first. The list is empty without pyopencl or a driver."""
    from ._backends import gpu

    return gpu.devices()


@_native.in_default_float_mode
def to_device(a: ArrayLike, device: Any = None) -> Any:
    """Copy an array to an OpenCL device, and return it as a `pyopencl.array.Array`."""
    from ._backends import gpu

    array = _front.as_array(a, "a")
    if home(array) == "cuda":
        raise ValueError("a is in CUDA memory, where gemm takes it as it is; it needs no to_device")
    return gpu.to_device(array, device)


_numpy_matmul = np.matmul  # kept, so that `numpy.matmul = cachegemm.matmul` does not recurse


def _unwrap(b: Any) -> Any:
    return b._storage if isinstance(b, Packed) else b


@_native.in_default_float_mode
def _unpack(storage: PackedStorage, dtype: DTypeLike) -> Any:
    return storage.to_numpy().astype(dtype, copy=False)


_packed.connect(
    gemm=gemm, matmul=matmul, pack=pack, unpack=_unpack, restore_quantised=_restore_quantised
)


def _matmul_problem(a: Any, b: Any, out: Any) -> Problem | None:
    """Return the product if the kernels can stand in for numpy, which reports any fault itself."""
    arrays = (a, b) if out is None else (a, b, out)
    if not all(
        (type(x) in (np.ndarray, np.memmap) or isinstance(x, Packed)) and x.dtype.kind in "biufc"
        for x in arrays
    ):
        return None
    mode = _options.default_mode()
    try:
        types = _dtypes.resolve_like_numpy(a.dtype.char, b.dtype.char)
        if out is not None and out.dtype != types.result:
            return None
        return _front.build(Call(a, _unwrap(b), out, mode=mode), types)
    except (TypeError, ValueError):
        return None


def _multiply(problem: Problem, call: Call, key: Any = None) -> Any:
    chosen = _backends.for_problem(problem, call.backend, call.device, call.threads, key)
    _front.announce_write(call.out)
    result = chosen.multiply(_front.without_aliases(problem))
    if call.out is not None:
        return call.out
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result
