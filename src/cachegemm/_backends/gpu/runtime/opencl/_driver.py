"""One OpenCL device in one context: its traits, its compiler and its memory."""

from __future__ import annotations

import re
import threading
import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from ....._base._dtypes import Array
from ....._base._errors import BackendUnavailableError
from ...codegen._programs import Source
from ...plan import _fit, _traits
from ...plan._traits import Traits
from .._pool import Pool
from . import _devices
from ._results import Results

_HIDDEN = "//hopper "
_PRELUDE = f"""\
#define MAKE(type) (type)
#define LOCAL_ARRAY local
#define LARGE_LOCAL_ARRAY(name, bytes) local uint4 name[(bytes) / 16]
#define LOCAL_ADDRESS(pointer) (uint)(size_t)(pointer)
#define PARAMETERS const
#define HIDDEN "{_HIDDEN}"
#define AWAIT_EARLIER_KERNELS
"""
_BYTE = np.dtype(np.uint8)
_FAST_FLOAT64_AMD = ("gfx906", "gfx908", "gfx90a", "gfx94", "gfx95")  # the data-centre cards


class Kernel:
    def __init__(self, handle: cl.Kernel, device: cl.Device) -> None:
        self.handle, self.name = handle, handle.function_name
        query: Any = cl.kernel_work_group_info.WORK_GROUP_SIZE
        self.group_items: int = handle.get_work_group_info(query, device)
        self.lock = threading.Lock()  # it holds one set of arguments at a time
        self.arguments = handle.num_args
        self.used: object = None  # which of them were last given buffers


def _lanes(handle: Any) -> int:
    """Guess how many float32 FMAs a compute unit starts in a cycle, on all but NVIDIA's cards."""
    if handle.type & cl.device_type.CPU:
        return int(handle.native_vector_width_float)
    return 8 if "intel" in handle.vendor.lower() else 64


def read_traits(handle: Any) -> Traits:
    capability = None
    if "cl_nv_device_attribute_query" in handle.extensions and "NVIDIA" in handle.platform.name:
        capability = (handle.compute_capability_major_nv, handle.compute_capability_minor_nv)
    config = cl.device_fp_config
    exact = config.DENORM | config.INF_NAN | config.ROUND_TO_NEAREST | config.FMA
    has_local = handle.local_mem_type == cl.device_local_mem_type.LOCAL
    lanes = _traits.nvidia_lanes(capability) if capability else _lanes(handle)
    return Traits(
        name=handle.name.strip(),
        units=handle.max_compute_units,
        group_items=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_bytes=handle.local_mem_size if has_local else 0,
        memory=handle.global_mem_size,
        largest_buffer=handle.max_mem_alloc_size,
        float64=_devices.has_float64(handle),
        exact_float32=handle.single_fp_config & exact == exact,
        capability=capability,
        unit_rate=_traits.unit_rate(handle.max_clock_frequency, lanes),
        fit=_fit.for_device(handle.name),
        known_fast_float64=bool(handle.type & cl.device_type.CPU)
        or handle.name.startswith(_FAST_FLOAT64_AMD),
    )


class Driver:
    guarded = staticmethod(_devices.guarded)

    def __init__(self, context: cl.Context, handle: cl.Device) -> None:
        self.context, self.handle = context, handle
        self.queue, self._up, self._down = (cl.CommandQueue(context, handle) for _ in range(3))
        self.scratch = Pool(self.allocate, lambda event: event.command_execution_status <= 0)
        self.results = Results(self.allocate)

    def read_traits(self) -> Traits:
        return read_traits(self.handle)

    def _program(self, traits: Traits, source: Source) -> Any:
        context, handle, options = self.context, self.handle, ["-w"]
        if traits.capability is not None and source.registers is not None:
            options.append(f"-cl-nv-maxrregcount={source.registers}")
        program = cl.Program(context, _PRELUDE + source.text).build(options, [handle])
        if "HIDDEN WGMMA" not in source.text:
            return program
        # NVIDIA's binaries are PTX text, and its assembler accepts what its compiler does not.
        ptx = program.binaries[program.devices.index(handle)].replace(_HIDDEN.encode(), b"")
        ptx = re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx)
        return cl.Program(context, [handle], [ptx]).build(options, [handle])

    def build(self, traits: Traits, source: Source) -> dict[str, Kernel]:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)  # some drivers always log
                handles = self._program(traits, source).all_kernels()
        except OSError as error:
            raise BackendUnavailableError(
                f"pyopencl cannot write its cache ({error}); set XDG_CACHE_HOME to a folder that "
                "can be written, or PYOPENCL_NO_CACHE=1"
            ) from error
        kernels = {x.function_name: Kernel(x, self.handle) for x in handles}
        if traits.capability is not None and source.registers is not None:
            # This driver reports 256 for any kernel. The limit on registers is what makes it fit.
            kernels["product"].group_items = traits.group_items
        return kernels

    def allocate(self, size: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)

    def allocate_pinned(self, size: int) -> Array:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        access: Any = cl.map_flags.READ | cl.map_flags.WRITE
        buffer = cl.Buffer(self.context, flags, size)
        mapped: Any = cl.enqueue_map_buffer(self._up, buffer, access, 0, (size,), _BYTE)
        memory: Array = mapped[0]
        return memory

    def write(self, buffer: Any, start: int, pinned: Array) -> None:
        cl.enqueue_copy(self._up, buffer, pinned, dst_offset=start, is_blocking=False).wait()

    def read(self, buffer: Any, start: int, pinned: Array) -> None:
        cl.enqueue_copy(self._down, pinned, buffer, src_offset=start, is_blocking=False).wait()
