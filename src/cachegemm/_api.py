"""The public functions, and the choice of a backend for each call."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _aliasing, _cpu, _dtypes, _operands, _options
from ._packed import Packed
from ._problem import Operand, PackedStorage, Problem

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from pyopencl.array import Array as DeviceArray

    from ._plan import Plan
    from .opencl import Device


@_cpu.with_shortcut(like_numpy=False)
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
            be pyopencl or dask arrays, and `b` may be a `Packed`.
        out: The array to update in place; it may overlap the inputs. By default, a new one.
        alpha: A scalar, one value per column `(n,)`, or one per row `(m, 1)`.
        beta: A scalar. With 0, `out` is not read.
        trans_a, trans_b: `False` or "N", `True` or "T", or "C" for the conjugate transpose.
        dtype: The result's type. By default that of `out`, else the inputs' promoted type, except
            that 8-bit integers give int32 and 16-bit integers int64.
        bias: An array that broadcasts against the result.
        activation: "relu" or "gelu".
        mode: "standard"; "reproducible", for the same bits on every machine; or "fast", for fewer
            or cheaper multiplications and a weaker error bound.
        backend: "cpu", "opencl" or "auto". By default OpenCL if an operand lives there.
        device: An index into `devices()`, part of a name, or a `pyopencl.CommandQueue`.
        threads: The most CPU threads to use, in place of `get_num_threads()`.

    Raises:
        ValueError, TypeError: An argument is at fault; `out` is untouched.
        BackendUnavailableError: The backend or device asked for cannot serve.
    """
    arguments = (a, _unwrap(b), out, alpha, beta, trans_a, trans_b, dtype, bias, activation, mode)
    if _operands.any_lazy(a, b, bias):
        from . import _dask

        return _dask.multiply(_block_gemm(backend, device, threads), *arguments)
    return _multiply(_operands.build(*arguments), out, backend, device, threads)


@_cpu.with_shortcut(like_numpy=True)
def matmul(a: Any, b: Any, /, out: Any = None, **numpy_keywords: Any) -> Any:
    """Stand in for `numpy.matmul`, with its shapes, types and errors.

    Arrays of built-in numeric types, with at most an `out` of the natural shape and type, run on
    cachegemm's kernels. Everything else goes to numpy.
    """
    if not numpy_keywords:
        problem = _matmul_problem(a, b, out)
        if problem is not None:
            return _multiply(problem, out, None, None, None)
    if out is not None:
        numpy_keywords["out"] = out
    return _numpy_matmul(a, b, **numpy_keywords)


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
    if _operands.any_lazy(a, b, bias):
        raise TypeError("a dask array has a plan for each block; pass plan one block's arrays")
    problem = _operands.build(
        a, _unwrap(b), out, alpha, beta, trans_a, trans_b, dtype, bias, activation, mode
    )
    count = _cpu.thread_count(threads)
    if _runs_on_opencl(problem, backend, device, count):
        from . import opencl

        return opencl.plan(_for_opencl(problem), device)
    return _cpu.plan(problem, count)


def pack(
    b: ArrayLike | DeviceArray,
    *,
    trans_b: bool | str = False,
    dtype: DTypeLike | None = None,
    backend: str | None = None,
    device: Any = None,
) -> Packed:
    """Copy a 2-D right-hand operand into the kernels' layout, for use in many products.

    The copy has `trans_b` applied and is stored as `dtype`, by default the type of `b`. With
    `backend="opencl"` or a `device`, it lives on the device.
    """
    source = _operands.as_array(b, "b")
    if len(source.shape) != 2:
        raise ValueError(f"b must be 2-D to be packed, but has shape {source.shape}")
    own = _dtypes.supported(source.dtype, "b")
    stored = own if dtype is None else _dtypes.named(dtype)
    _dtypes.check_holds(stored, own, argument="dtype")
    matrix = _operands.matrix(source, trans_b, "b")
    if _backend(backend, device, matrix) == "opencl":
        from . import opencl

        return Packed(opencl.pack(matrix, stored, device))
    return Packed(_cpu.pack(matrix, stored))


pack.__module__ = "cachegemm"  # the name under which pickles of a Packed find it


def devices() -> list[Device]:
    """List the OpenCL devices, GPUs first. The list is empty without pyopencl or a driver."""
    from . import opencl

    return opencl.devices()


def to_device(a: ArrayLike, device: Any = None) -> Any:
    """Copy an array to an OpenCL device, and return it as a `pyopencl.array.Array`."""
    from . import opencl

    return opencl.to_device(_operands.as_array(a, "a"), device)


_numpy_matmul = np.matmul  # kept, so that `numpy.matmul = cachegemm.matmul` does not recurse


def _unwrap(b: Any) -> Any:
    return b._storage if isinstance(b, Packed) else b


def _block_gemm(backend: Any, device: Any, threads: Any) -> Callable[..., Any]:
    """Return the gemm that dask's workers call, with its options checked here and now."""
    _backend(backend, device)
    _cpu.thread_count(threads)
    return partial(gemm, backend=backend, device=device, threads=threads)


def _matmul_problem(a: Any, b: Any, out: Any) -> Problem | None:
    """Return the product if the kernels can stand in for numpy, which reports any fault itself."""
    arrays = (a, b) if out is None else (a, b, out)
    if not all(
        type(x) in (np.ndarray, np.memmap, Packed) and x.dtype.kind in "biufc" for x in arrays
    ):
        return None
    mode = _options.default_mode()
    try:
        types = _dtypes.resolve_like_numpy(a.dtype.char, b.dtype.char)
        if out is not None and out.dtype != types.result:
            return None
        return _operands.build(a, _unwrap(b), out, mode=mode, types=types)
    except (TypeError, ValueError):
        return None


def _multiply(problem: Problem, out: Any, backend: Any, device: Any, threads: Any) -> Any:
    count = _cpu.thread_count(threads)
    if _runs_on_opencl(problem, backend, device, count):
        from . import opencl

        result = opencl.multiply(_for_opencl(_aliasing.without_aliases(problem)), device)
    else:
        result = _cpu.multiply(_aliasing.without_aliases(problem), count)
    if out is not None:
        return out
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result


def _backend(backend: Any, device: Any, *operands: Operand | None) -> str:
    """Return "cpu", "opencl", or "auto" if the choice is still open."""
    name = None if backend is None else _options.choice(backend, _options.BACKENDS, "backend")
    resident = any(x is not None and _operands.on_device(x.source) for x in operands)
    if name == "cpu" and device is not None:
        raise ValueError(f'device={device!r} names an OpenCL device, but backend is "cpu"')
    if name == "cpu" and resident:
        raise ValueError('an operand lives on an OpenCL device, but backend is "cpu"')
    return "opencl" if resident or device is not None else name or "cpu"


def _runs_on_opencl(problem: Problem, backend: Any, device: Any, threads: int) -> bool:
    name = _backend(backend, device, problem.a, problem.b, problem.out, problem.bias)
    if name != "auto":
        return name == "opencl"
    from . import opencl

    return opencl.beats_cpu(problem, _cpu.expected_seconds(problem, threads))


def _for_opencl(problem: Problem) -> Problem:
    """Replace a `b` that was packed for the CPU with the plain matrix."""
    b = problem.b
    if not isinstance(b.source, PackedStorage) or b.source.on_device:
        return problem
    plain = b.source.to_numpy()
    return problem._replace(b=Operand(plain, b.shape, b.strides[:-2] + plain.strides))
