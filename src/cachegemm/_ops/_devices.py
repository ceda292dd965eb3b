"""`devices` and `to_device`, for OpenCL."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _checks
from .._base._placement import backend_of
from .._machine import _native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from .._backends.gpu import Device


def devices() -> list[Device]:
    """List the OpenCL devices, GPUs first. The list is empty without pyopencl or a driver."""
    from .._backends import gpu

    return gpu.devices()


@_native.in_default_float_mode
def to_device(a: ArrayLike, device: Any = None) -> Any:
    """Copy an array to an OpenCL device, and return it as a `pyopencl.array.Array`."""
    from .._backends import gpu

    array = _checks.as_array(a, "a")
    if backend_of(array) == "cuda":
        raise ValueError("a is in CUDA memory, where gemm takes it as it is; it needs no to_device")
    return gpu.to_device(array, device)
