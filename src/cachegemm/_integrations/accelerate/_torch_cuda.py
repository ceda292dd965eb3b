"""Computes the products that the hooks on torch's calls of cuBLAS have chosen."""

from __future__ import annotations

import sys
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, TypeAlias

from ..._base import _dtypes, _options
from ..._base._cuda_arrays import CudaArray
from ..._base._errors import BackendUnavailableError
from ..._base._tracing import outside_compiler
from ..._machine import _native
from ..._ops._gemm import gemm
from .. import _torch_library

# Its address, type, shape and strides, and whether it is conjugated.
_Stack: TypeAlias = tuple[int, int, tuple[int, int, int], tuple[int, int, int], bool]

_CALLER = "_ZN2at4cuda26getCurrentCUDABlasLtHandleEv"  # any function of torch's that calls cuBLAS
_GETTERS = ("GetMathMode", "LtMatmulDescGetAttribute", "LtMatrixLayoutGetAttribute")
_TIMED_GENERATION = 9  # the H100's, on which csrc/python/torch/choice.c's limits were set
_ACTIVATIONS = (None, *_options.ACTIVATIONS)

_served: dict[int, bool] = {}  # by device: whether it is a timed one, on which the backend works
_warm: set[Any] = set()  # the kinds of call whose kernels are loaded
_MOST_WARM = 4096


def find(torch: Any) -> bool:
    """Return False if torch uses cuBLAS in a way that the hooks cannot reach."""
    if not torch.version.cuda or not all(map(find_spec, ("cuda", "ml_dtypes"))):
        return True
    addresses = [_torch_library.address(x) for x in (_CALLER, *(f"cublas{x}" for x in _GETTERS))]
    return all(addresses) and _native.find_cublas(partial(_multiply, torch._C), *addresses)


def _is_timed(device: int) -> bool:
    return bool(sys.modules["torch"].cuda.get_device_capability(device)[0] == _TIMED_GENERATION)


@cache
def _dtype(code: int) -> _dtypes.DType:
    return _dtypes.named(_dtypes.TYPES[code])


def _array(device: int, stack: _Stack) -> Any:
    """Describe a stack, or the transpose of one that is to be conjugated."""
    address, code, shape, strides, conjugate = stack
    if conjugate:
        shape, strides = (shape[0], shape[2], shape[1]), (strides[0], strides[2], strides[1])
    first = shape[0] == 1
    return CudaArray(None, "torch", device, address, _dtype(code), shape[first:], strides[first:])


@outside_compiler
def _multiply(
    core: Any, a: _Stack, b: _Stack, c: _Stack, bias: int, alpha: float, activation: int, mode: int
) -> bool:
    """Tell whether the product was queued on torch's current stream. If not, cuBLAS computes it."""
    device = core._cuda_getDevice()
    if device not in _served:
        _served[device] = _is_timed(device)
    if not _served[device]:
        return False
    kind = (a[1:], b[1:], c[1:], not bias, activation, mode, device)
    if kind not in _warm and core._cuda_isCurrentStreamCapturing():
        return False  # to load a kernel could spoil the graph
    out = _array(device, c)
    row = out._replace(address=bias, shape=c[2][2:], strides=c[3][2:]) if bias else None
    try:
        gemm(
            _array(device, a), _array(device, b), out, alpha=alpha, bias=row,
            trans_a="C" if a[4] else False, trans_b="C" if b[4] else False,
            activation=_ACTIVATIONS[activation], mode=_options.MODES[mode],
        )  # fmt: skip
    except BackendUnavailableError:
        _served[device] = False
        return False
    except MemoryError:  # for scratch, which cuBLAS can do without
        return False
    if len(_warm) >= _MOST_WARM:
        _warm.clear()
    _warm.add(kind)
    return True
