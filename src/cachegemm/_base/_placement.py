"""Tells where an operand lives, without importing the library that made it."""

from __future__ import annotations

import sys

import numpy as np

from ._cuda_arrays import CudaArray, library_of
from ._problem import PackedStorage

PLACES = {"cpu": "on the host", "opencl": "on an OpenCL device", "cuda": "in CUDA memory"}


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Test against classes of an optional package, without importing it."""
    loaded = sys.modules.get(module)
    for name in classes if loaded else ():  # noqa: SIM110 (a generator takes twice as long)
        if isinstance(value, getattr(loaded, name, ())):
            return True
    return False


def backend_of(value: object) -> str:
    """Name the backend in whose memory an operand lives, once the checks have read it."""
    if type(value) is np.ndarray:
        return "cpu"
    if isinstance(value, PackedStorage):
        return value.backend
    if isinstance(value, CudaArray):
        return "cuda"
    return "opencl" if is_instance(value, "pyopencl.array", "Array") else "cpu"


def is_device_array(value: object) -> bool:
    """Tell whether an argument, as the caller gave it, is an array on a GPU."""
    if type(value) is np.ndarray:
        return False
    return bool(library_of(value)) or is_instance(value, "pyopencl.array", "Array")


def on_device(value: object) -> bool:
    return backend_of(value) != "cpu"
