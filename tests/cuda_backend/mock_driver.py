"""Stands in for the CUDA driver of an H100 and for CuPy, and notes each launch instead.

It changes modules for good, so it is for child processes.
"""

import ctypes
import itertools
import math
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as cu

ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": 9,
    "COMPUTE_CAPABILITY_MINOR": 0,
    "CLOCK_RATE": 1_980_000,
    "MEMORY_CLOCK_RATE": 2_619_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
    "MULTIPROCESSOR_COUNT": 132,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_SHARED_MEMORY_PER_BLOCK": 48 << 10,
    "CLUSTER_LAUNCH": 1,
}
KERNELS = ("product", "gather", "pack", "reset", "assemble", "permute", "spread", "measure")
MAP_BYTES = 64  # of the driver's arguments, which stand in for an encoded map

launched = []  # each launch's program and kernel, grid, struct and tensor maps
programs = []  # that were loaded
_addresses = itertools.count(1 << 40, 1 << 36)


class Array:
    def __init__(self, shape, dtype="f", strides=None):
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        dense = (self.dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape)))
        self.strides = strides or tuple(dense)
        self.data = SimpleNamespace(ptr=next(_addresses), device_id=0)
        self.device = SimpleNamespace(id=0)


def _encode(place, kind, rank, address, sizes, *others):
    ctypes.memmove(place, sizes, MAP_BYTES)
    return 0


def _load(code):
    programs.append(code)
    return 0, len(programs)


def _launch(configuration, handle, table, extra):
    from cachegemm._backends.gpu.codegen import _job

    program, kernel = handle
    places = (ctypes.c_void_p * 11).from_address(table)
    size = {"pack": _job.MOVE.size, "product": _job.JOB.size, "gather": _job.JOB.size}
    has_maps = kernel == "product" and b"cp.async.bulk.tensor" in programs[program - 1]
    maps = [ctypes.string_at(places[i], MAP_BYTES) for i in (9, 10) if has_maps]
    grid = configuration.gridDimX, configuration.blockDimX
    launched.append((handle, grid, ctypes.string_at(places[0], size.get(kernel, 4)), maps))
    return (0,)


def install(launch=_launch):
    answers = {
        "cuDeviceGetName": b"NVIDIA H100 80GB HBM3\0",
        "cuDriverGetVersion": 99_000,
        "cuDeviceTotalMem": 80 << 30,
        "cuFuncGetAttribute": 1024,
        "cuStreamIsCapturing": 0,
    }
    for name in dir(cu):
        if name.startswith("cu") and name[2].isupper():
            setattr(cu, name, partial(lambda answer, *_: (0, answer), answers.get(name, 1)))
    cu.cuDeviceGetAttribute = lambda x, _: (0, ATTRIBUTES[x.name.split("ATTRIBUTE_")[1]])
    cu.cuModuleLoadData, cu.cuLaunchKernelEx = _load, launch
    cu.cuModuleEnumerateFunctions = lambda _, module: (0, [(module, x) for x in KERNELS])
    cu.cuFuncGetName = lambda handle: (0, handle[1].encode())
    cu.cuCtxGetDevice = lambda: (0, 0)
    stream = SimpleNamespace(ptr=0)
    streams = SimpleNamespace(get_current_stream=lambda device: stream)
    sys.modules["cupy"] = SimpleNamespace(ndarray=Array, cuda=streams)

    from cachegemm._backends.gpu.runtime.cuda import _compiler, _launches

    _compiler.machine_code = lambda capability, source: source.text.encode()
    _compiler.version = lambda: (13, 0)
    _launches._encoder = lambda: _encode
