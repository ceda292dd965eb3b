"""The OpenCL runtime, over pyopencl. This module imports without it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._devices import Device, devices, guarded

if TYPE_CHECKING:
    from ...._protocol import Replayer
    from .._engine import Stream

__all__ = ["NAME", "Device", "devices", "guarded", "open_stream", "replayers_for", "to_device"]

NAME = "opencl"


def open_stream(device: Any, arrays: Mapping[str, Any]) -> Stream:
    from . import _streams

    return _streams.open_stream(device, arrays)


def to_device(a: Any, device: Any = None) -> Any:
    with guarded():
        from . import _streams

        return _streams.to_device(a, device)


def replayers_for(array: Any) -> dict[type, Replayer]:
    from . import _replay

    return _replay.replayers()
