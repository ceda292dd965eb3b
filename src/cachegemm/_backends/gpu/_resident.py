"""Data that stays on a device: pyopencl arrays, and right-hand operands packed there."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from ... import _dtypes, _overlap
from ..._dtypes import Array, DType
from ..._problem import Operand, PackedStorage, Shape
from . import _devices, _launch, _transfer, _views
from ._engine import Scratch, Stream, open_stream
from ._views import View


def _own_buffer(stream: Stream, layout: View) -> View:
    size = _views.nbytes(layout)
    _check_size(stream, size)
    return layout._replace(buffer=cl.Buffer(stream.engine.context, cl.mem_flags.READ_WRITE, size))


def _check_size(stream: Stream, size: int) -> None:
    traits = stream.engine.traits
    if size > traits.largest_buffer:
        raise MemoryError(
            f"an array of {size} bytes cannot live on {traits.name}, whose largest buffer has "
            f"{traits.largest_buffer}; pass numpy arrays, which stream through it in blocks"
        )


class DevicePacked(PackedStorage):
    """A matrix with padded lines in a buffer of its own, which is never written again."""

    on_device = True
    queue = None
    events = ()

    def __init__(self, stream: Stream, matrix: Array, dtype: DType) -> None:
        self._staging, self.context = stream.engine.staging, stream.engine.context
        self.shape, self.dtype = (matrix.shape[0], matrix.shape[1]), dtype
        # Tensor cores read 8-bit operands only along k.
        layout = _views.padded((1, *self.shape), dtype)
        if dtype.itemsize == 1:
            layout = _views.transposed(_views.padded((1, *self.shape[::-1]), dtype))
        self.view, self.nbytes = layout, 0
        if matrix.size:
            self.view, self.nbytes = _own_buffer(stream, layout), _views.nbytes(layout)
            self._staging.upload(matrix[None], self.view)

    def to_numpy(self) -> Array:
        matrix = np.empty(self.shape, self.dtype)
        if matrix.size:
            with _devices.driver():
                _transfer.finish(self._staging.download(self.view, matrix[None], None, last=True))
        return matrix


def check_array(array: Any, argument: str) -> None:
    """Raise unless kernels can address this pyopencl array by elements."""
    size = array.dtype.itemsize
    if not array.dtype.isnative or array.offset % size or any(x % size for x in array.strides):
        raise ValueError(
            f"{argument} is a device array with swapped bytes or unaligned elements (type "
            f"{array.dtype}, offset {array.offset}, strides {array.strides}); "
            "make it with cachegemm.to_device"
        )
    if array.size and not isinstance(array.base_data, cl.MemoryObjectHolder):
        raise TypeError(f"{argument} is in shared virtual memory; make it with cachegemm.to_device")


def view_of(source: Any, shape: Shape, strides: Shape, offset: int = 0) -> View:
    """See a resident operand through three axes, given in bytes as an `Operand` has them."""
    members, rows, columns = shape
    if isinstance(source, DevicePacked):
        return source.view._replace(
            shape=(members, rows, columns), strides=(0, *source.view.strides[1:])
        )
    size = source.dtype.itemsize
    steps = (strides[0] // size, strides[1] // size, strides[2] // size)
    start = (source.offset + offset) // size
    return View(source.base_data, source.dtype, (members, rows, columns), steps, start)


def place(source: Any) -> tuple[Any, object]:
    """Return the buffer of an operand's source, if it has one, and where in that it lies."""
    if isinstance(source, DevicePacked):
        return source.view.buffer, source.view.strides
    return (None, None) if isinstance(source, np.ndarray) else (source.base_data, source.offset)


def root(buffer: Any) -> tuple[int, int]:
    """Return the identity of a buffer, or of a sub-buffer's parent, and its first byte there."""
    parent = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    if parent is None:
        return buffer.int_ptr, 0
    return parent.int_ptr, buffer.get_info(cl.mem_info.OFFSET)


class _Phantom:
    """Describes a device array's bytes to numpy, which can then reason about their overlap."""

    def __init__(self, array: Any) -> None:
        start = root(array.base_data)[1] + array.offset
        self.__array_interface__ = {
            "version": 3,
            "data": (start + (1 << 12), True),  # never read; 0 would mean no data
            "typestr": f"|V{array.dtype.itemsize}",
            "shape": tuple(map(int, array.shape)),
            "strides": tuple(map(int, array.strides)),
        }


def overlaps_itself(array: Any) -> bool:
    return not array.flags.forc and _overlap.overlaps_itself(np.asarray(_Phantom(array)))


def overlap(x: Any, y: Any) -> bool:
    if root(x.base_data)[0] != root(y.base_data)[0]:
        return False
    return _overlap.share(np.asarray(_Phantom(x)), np.asarray(_Phantom(y)))


def snapshot(stream: Stream, scratch: Scratch, view: View) -> View:
    """Copy matrices on the device, storing broadcast axes once."""
    if not _views.is_row_major(view):
        flipped: View = _views.transposed(snapshot(stream, scratch, _views.transposed(view)))
        return flipped
    copy = scratch.view(_views.mirror(view, view.dtype))
    members, rows, columns = (
        x if step else 1 for x, step in zip(view.shape, view.strides, strict=True)
    )
    _launch.lay(stream, view._replace(shape=(members, rows, columns)), copy)
    return copy


def new_array(stream: Stream, shape: Shape, dtype: DType, like: Any) -> Any:
    """Allocate a result as pyopencl would for an operation on `like`, or else from the pool."""
    size = math.prod(shape) * int(dtype.itemsize)
    _check_size(stream, size)
    engine, allocator, data = stream.engine, like.allocator, None
    if allocator is None and stream.queue == engine.queue and size:
        data = engine.allocate_result(size)
    return pyopencl.array.Array(stream.queue, shape, dtype, allocator=allocator, data=data)


def to_device(a: Any, device: Any) -> Any:
    if isinstance(a, pyopencl.array.Array):
        stream = open_stream(device, [("a", a)])
        return a.with_queue(stream.queue) if a.queue != stream.queue else a
    dtype = _dtypes.supported(a.dtype, "a")
    stream = open_stream(device)
    _check_size(stream, a.nbytes)
    order = "F" if a.flags.fnc else "C"
    array = pyopencl.array.Array(stream.queue, a.shape, dtype, order)
    if a.size:
        flat = View(array.base_data, dtype, (1, 1, a.size), (0, 0, 1))
        stream.engine.staging.upload(a.ravel(order)[None, None], flat)
    return array


def _fetch(stream: Stream, matrix: Operand) -> Array:
    check_array(matrix.source, "b")
    host = np.empty(matrix.shape, matrix.source.dtype)
    if host.size:
        scratch = Scratch(stream)
        copy = snapshot(
            stream, scratch, view_of(matrix.source, (1, *matrix.shape), (0, *matrix.strides))
        )
        stream.queue.flush()
        stored = tuple(slice(None) if step else slice(1) for step in copy.strides)
        _transfer.finish(stream.engine.staging.download(copy, host[None], stream.last, last=True))
        host = np.broadcast_to(host[None][stored][0], host.shape)
        scratch.release()
    return host


def pack(matrix: Operand, dtype: DType, device: Any) -> DevicePacked:
    on_host = isinstance(matrix.source, np.ndarray)
    stream = open_stream(device, [] if on_host else [("b", matrix.source)])
    stream.engine.traits.check_serves(_dtypes.resolve(dtype, dtype, None), reproducible=False)
    host = matrix.view() if on_host else _fetch(stream, matrix)
    return DevicePacked(stream, host.conj() if matrix.conjugate else host, dtype)
