"""Moves numpy arrays to where a backend keeps its own, and back."""

import numpy as np

import cachegemm

from . import cuda_arrays


def placed(array, backend, device=None):
    if backend == "cuda":
        return cuda_arrays.on_device("cupy", array)
    return cachegemm.to_device(array, device) if backend == "opencl" else array.copy("K")


def on_host(result):
    if isinstance(result, np.ndarray | np.generic):
        return np.asarray(result)
    return result.get() if hasattr(result, "queue") else cuda_arrays.fetched(result)
