"""Copies numpy arrays to CUDA memory in the same layout, as torch or CuPy arrays, and back."""

import functools
from importlib import import_module

import numpy as np

import cachegemm

from .layouts import allocation, only_writes

LIBRARIES = ("torch", "cupy")


@functools.cache
def has_device():
    try:
        cachegemm.plan(np.ones(0), np.ones((0, 0)), backend="cuda")
    except cachegemm.BackendUnavailableError:
        return False
    return True


def can_hold(library, view):
    """Both libraries lack swapped bytes, and torch negative strides. gemm wants whole elements."""
    steps = (view.ctypes.data - allocation(view).ctypes.data, *view.strides)
    whole = view.dtype.isnative and not any(x % view.itemsize for x in steps)
    return whole and (library == "cupy" or min(steps) >= 0)


def on_device(library, view):
    """Copy a view's whole allocation to the device, and return the same view of the copy."""
    module, memory = import_module(library), allocation(view)
    raw, offset = memory.ravel("K").view(np.uint8), view.ctypes.data - memory.ctypes.data
    raw = np.r_[raw, np.zeros(16 - raw.size % 16, np.uint8)]
    if library == "cupy":
        return module.ndarray(
            view.shape, view.dtype, module.asarray(raw).data + offset, view.strides
        )
    elements = module.from_numpy(raw).cuda().view(getattr(module, view.dtype.name))
    strides = [x // view.itemsize for x in view.strides]
    return elements.as_strided(view.shape, strides, offset // view.itemsize if view.size else 0)


def _raw(array):
    """Return the bytes of an array's whole allocation, and the offset of its first element."""
    if hasattr(array, "untyped_storage"):
        torch = import_module("torch")
        whole = torch.empty(0, dtype=torch.uint8, device=array.device).set_(array.untyped_storage())
        return whole.cpu().numpy(), array.storage_offset() * array.itemsize
    cupy, memory = import_module("cupy"), array.data.mem
    whole = cupy.ndarray(memory.size, np.uint8, cupy.cuda.MemoryPointer(memory, 0))
    return whole.get(), array.data.ptr - memory.ptr


def fetched(array):
    """Return a numpy copy, made without the library's kernels, which lack some types."""
    is_tensor = hasattr(array, "untyped_storage")
    dtype = np.dtype(str(array.dtype).removeprefix("torch."))
    if 0 in array.shape:
        return np.empty(array.shape, dtype)
    strides = [x * dtype.itemsize for x in array.stride()] if is_tensor else array.strides
    return np.ndarray(array.shape, dtype, *_raw(array), strides).copy()


def read_back(array, view):
    """Update `view` from its copy on the device, in which nothing else may have changed."""
    with only_writes(view):
        memory = allocation(view).ravel("K").view(np.uint8)
        memory[:] = _raw(array)[0][: memory.size]
    return view
