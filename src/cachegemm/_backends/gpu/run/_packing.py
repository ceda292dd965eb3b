"""Packs right-hand operands on a device. Each is complete on return, so any stream may read it."""

from __future__ import annotations

import threading

import numpy as np

from ...._base import _dtypes, _rounding
from ...._base._dtypes import DType
from ...._base._problem import Operand, PackedStorage, Quantised
from ..codegen import _job, _programs
from ..plan import _views
from ..plan._coding import PANEL_COLUMNS, Coding
from ..plan._schedule import round_up
from ..plan._views import View
from ..runtime import _packed
from ..runtime._engine import Engine, Scratch, Stream
from ..runtime._packed import DevicePacked, DeviceQuantised
from ..schemes._launch import Launcher
from . import _resident

_FLOAT32 = np.dtype(np.float32)
_COPIES_SHARE = 2  # the copies of operands that are packed for the CPU may fill this fraction
_copying = threading.Lock()


def _complete(stream: Stream) -> None:
    if event := stream.mark():
        event.wait()


def _matrix_view(matrix: Operand) -> View:
    return _resident.view_of(matrix.source, (1, *matrix.shape), (0, *matrix.strides))


def pack(runtime: str, stream: Stream, matrix: Operand, dtype: DType) -> DevicePacked:
    engine, matrix = stream.engine, _resident.located(stream, matrix, "b")
    if isinstance(matrix.source, np.ndarray) or matrix.source.dtype != dtype:  # else a mere copy
        engine.traits.check_serves(_dtypes.resolve(dtype, dtype, None), reproducible=False)
    packed = DevicePacked(runtime, engine, matrix.shape, dtype)
    packed.allocate()
    if not packed.nbytes:
        return packed
    if isinstance(matrix.source, np.ndarray):
        host = matrix.view()[None]
    else:
        view = _matrix_view(matrix)
        if view.dtype == dtype and not matrix.conjugate and min(matrix.shape) > 1:
            _resident.copy(stream, view, packed.view)
            _complete(stream)
            return packed
        host = _resident.fetch(stream, view)
    engine.staging.upload(host.conj() if matrix.conjugate else host, packed.view)
    return packed


def _room_for(runtime: str, engine: Engine, parts: Quantised) -> DeviceQuantised:
    q, scale, offset, bits, group = parts
    coding = _packed.coding_for(len(q), bits, group, q.dtype.kind == "i", scale, offset)
    return DeviceQuantised(runtime, engine, q.shape, coding, group)


def pack_quantised(runtime: str, engine: Engine, parts: Quantised) -> DeviceQuantised:
    packed = _room_for(runtime, engine, parts)
    packed.allocate()
    packed.fill(parts)
    return packed


def _run_rounding(
    launcher: Launcher, name: str, source: View, coding: Coding, target: View
) -> None:
    """Run a kernel of kernels/quantise.cl."""
    _, k, n = source.shape
    variant = source.dtype, coding._replace(halves=())
    kernel = launcher.stream.engine.kernels(_programs.quantise_source, *variant)[name]
    job = _job.TWO_VIEWS.pack(*source.layout, *target.layout, n, k)
    items = coding.groups(k) * round_up(n, PANEL_COLUMNS)
    launcher.run_pass(kernel, items, job, [source.buffer, target.buffer])


def quantize(
    runtime: str, stream: Stream, matrix: Operand, bits: int, group: int | None
) -> DeviceQuantised:
    """Round a device array as the CPU would."""
    engine, matrix = stream.engine, _resident.located(stream, matrix, "b")
    engine.traits.check_reads(matrix.source.dtype, "b")
    (k, n), source, launcher = matrix.shape, _matrix_view(matrix), Launcher(stream, Scratch(stream))
    peaks = np.zeros((1, n), np.float32)
    if k and n:
        coding = _packed.coding_for(k, bits, group, True, peaks, None)
        room = launcher.scratch.view(_views.padded((1, coding.groups(k), n), _FLOAT32))
        _run_rounding(launcher, "measure", source, coding, room)
        peaks = _resident.fetch(stream, room)[0]
    sides = _rounding.scale_type(peaks, bits)
    largest = peaks / np.float32(max(_rounding.PEAKS[bits]))  # that any scale can turn out
    coding = _packed.coding_for(k, bits, group, True, largest, None)._replace(sides=sides)
    packed = DeviceQuantised(runtime, engine, (k, n), coding, group)
    packed.allocate()
    if packed.nbytes:
        _run_rounding(launcher, "quantise", source, coding, packed.view)
        _complete(stream)
    launcher.scratch.release(idle=True)
    return packed


def kept_copy(
    runtime: str, stream: Stream, b: PackedStorage, *, fills: bool
) -> DevicePacked | None:
    """Return the device's copy of an operand that is packed for the CPU; None if it has no room.

    Without `fills`, a copy that is not there yet is only described.
    """
    engine, traits = stream.engine, stream.engine.traits
    if copy := _packed.copies.get(b, {}).get(engine):
        return copy
    with _copying:
        if copy := _packed.copies.get(b, {}).get(engine):
            return copy
        parts = b.to_quantised()
        copy = (
            _room_for(runtime, engine, parts)
            if parts
            else DevicePacked(runtime, engine, b.shape, b.dtype)
        )
        held = sum(x[engine].nbytes for x in [*_packed.copies.values()] if engine in x)
        room = min(traits.memory // _COPIES_SHARE - held, traits.largest_buffer)
        if not 0 < copy.nbytes <= room:
            return None
        if fills:
            stream.check_may_upload()
            try:
                with engine.driver.guarded():
                    copy.allocate()
                    if isinstance(copy, DeviceQuantised) and parts:
                        copy.fill(parts)
                    else:
                        engine.staging.upload(b.to_numpy()[None], copy.view)
            except MemoryError:
                return None
            _packed.copies.setdefault(b, {})[engine] = copy
        return copy
