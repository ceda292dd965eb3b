"""Data that stays on a device: where it lies, and how it is copied."""

from __future__ import annotations

import numpy as np

from ...._base import _overlap
from ...._base._dtypes import Array
from ...._base._problem import Operand, PackedStorage, Shape
from ..plan import _views
from ..plan._views import View
from ..runtime import _transfer
from ..runtime._engine import Scratch, Stream
from ..runtime._packed import DevicePacked
from ..runtime._protocol import Resident
from ..schemes import _launch


def located(stream: Stream, operand: Operand, argument: str) -> Operand:
    """Return an operand with a `Resident` in place of a device array, and with plain integers."""
    source = operand.source
    if not isinstance(source, np.ndarray | PackedStorage):
        source = stream.locate(source, argument)
    shape, strides = tuple(map(int, operand.shape)), tuple(map(int, operand.strides))
    return Operand(source, shape, strides, operand.conjugate)


def view_of(source: Resident | DevicePacked, shape: Shape, strides: Shape, offset: int = 0) -> View:
    """See a resident operand through three axes, given in bytes as an `Operand` has them."""
    members, rows, columns = shape
    if isinstance(source, DevicePacked):
        return source.view._replace(
            shape=(members, rows, columns), strides=(0, *source.view.strides[1:])
        )
    size = source.dtype.itemsize
    steps = (strides[0] // size, strides[1] // size, strides[2] // size)
    start = (source.offset + offset) // size
    return View(source.buffer, source.dtype, (members, rows, columns), steps, start)


def _stand_in(x: Resident) -> Array:
    return _overlap.stand_in(x.address, x.shape, x.strides, x.dtype.itemsize)


def overlaps_itself(array: Resident) -> bool:
    return _overlap.overlaps_itself(_stand_in(array))


def overlap(x: Resident, y: Resident) -> bool:
    return x.space == y.space and _overlap.share(_stand_in(x), _stand_in(y))


def copy(stream: Stream, source: View, target: View) -> None:
    """Copy matrices to a dense layout of either order, in which broadcast axes are stored once."""
    if not _views.is_row_major(target):
        source, target = _views.transposed(source), _views.transposed(target)
    members, rows, columns = (
        x if step else 1 for x, step in zip(target.shape, target.strides, strict=True)
    )
    _launch.pack(stream, source._replace(shape=(members, rows, columns)), target)


def snapshot(stream: Stream, scratch: Scratch, view: View) -> View:
    """Copy matrices on the device, in their own order."""
    room = scratch.view(_views.mirror(view, view.dtype))
    copy(stream, view, room)
    return room


def fetch(stream: Stream, view: View) -> Array:
    host, scratch = np.empty(view.shape, view.dtype), Scratch(stream)
    dense = snapshot(stream, scratch, view)
    _transfer.finish(stream.engine.staging.download(dense, host, stream.mark(), last=True))
    scratch.release(idle=True)
    stored = tuple(slice(None) if step else slice(1) for step in dense.strides)
    return np.broadcast_to(host[stored], host.shape)
