"""Device arrays in any layout, and the traits of cards that need not be present."""

import dataclasses

import numpy as np
from support.layouts import allocation, laid_out, only_writes

from cachegemm._backends.gpu.plan import _fit
from cachegemm._backends.gpu.plan._traits import Traits

H100 = Traits(
    name="NVIDIA H100",
    units=132,
    group_items=1024,
    local_bytes=48 << 10,
    memory=80 << 30,
    largest_buffer=20 << 30,
    float64=True,
    exact_float32=True,
    capability=(9, 0),
    unit_rate=2 * 128 * 1.98e9,
    fit=_fit.for_device("NVIDIA H100"),
)


def card(**traits):
    return dataclasses.replace(H100, **traits)


HOPPER = card(clusters=True, early_starts=True, known_bandwidth=3.35e12)  # the same under CUDA


def on_device(queue, view):
    """Copy a view's whole allocation to the device, and return the same view of the copy."""
    import pyopencl as cl
    import pyopencl.array

    memory = allocation(view)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, hostbuf=memory.ravel("K").view(np.uint8))
    offset = view.ctypes.data - memory.ctypes.data
    return pyopencl.array.Array(
        queue, view.shape, view.dtype, data=buffer, offset=offset, strides=view.strides
    )


def resident(queue, values, layout="C"):
    return on_device(queue, laid_out(values, layout))


def read_back(array, view):
    """Update `view` from its copy on the device, in which nothing else may have changed."""
    import pyopencl as cl

    with only_writes(view):
        memory = allocation(view).ravel("K").view(np.uint8)
        cl.enqueue_copy(array.queue, memory, array.base_data, wait_for=array.events)
    return view


def uncut(options):
    return options[0]


def cut_unevenly(options):
    """Prefer whole tiles beside shared ones, and shares that straddle two tiles."""
    return max(
        options,
        key=lambda x: (x.split > 0, x.tile_steps % x.worker_steps > 0, x.whole > 0, x.worker_steps),
    )
