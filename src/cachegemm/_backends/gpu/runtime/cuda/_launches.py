"""Launches kernels whose arguments lie ready for the driver, but for the buffers' addresses."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ...plan._schedule import round_up
from ...plan._tensor_maps import TensorMap
from .._engine import Launch
from ._calls import check

_MAP_BYTES = 128  # the size of an encoded map, and its alignment
_launch, _readdress = cu.cuLaunchKernelEx, cu.cuTensorMapReplaceAddress

_EARLY_START = cu.CUlaunchAttribute()
_EARLY_START.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_EARLY_START.value.programmaticStreamSerializationAllowed = 1


def _configuration(launch: Launch) -> Any:
    own = cu.CUlaunchConfig()
    own.gridDimX, own.blockDimX = launch.groups, launch.group_items
    own.gridDimY = own.gridDimZ = own.blockDimY = own.blockDimZ = 1
    own.sharedMemBytes = launch.kernel.large_local_bytes
    own.attrs, own.numAttrs = [_EARLY_START], int(launch.kernel.starts_early)
    return own


@cache
def _encoder() -> Any:
    """Return the driver's own function. Its binding writes to memory that is not aligned for it."""
    return ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled


def _encode(place: int, description: TensorMap, address: int) -> None:
    start, itemsize, strides, sizes, box = description
    long, word = ctypes.c_uint64, ctypes.c_uint32
    status = _encoder()(
        ctypes.c_void_p(place),
        int(getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}")),
        len(sizes),
        ctypes.c_void_p(address + start),
        (long * 3)(*sizes),
        (long * 2)(*strides),
        (word * 3)(*box),
        (word * 3)(1, 1, 1),  # no element is skipped
        int(cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE),
        int(cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B),
        int(cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B),
        int(cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),  # which fills with zeros
    )
    check((cu.CUresult(status),))


class Launches:
    """The launches name their buffers by places in a list of addresses, like the one given."""

    def __init__(self, launches: Sequence[Launch], addresses: list[int]) -> None:
        self._addresses = (ctypes.c_uint64 * len(addresses))()
        self._set = struct.Struct(f"={len(addresses)}Q").pack_into
        self._queue: Any = None  # that the configurations name
        self._kept: list[Any] = []
        self._maps, self._calls = [], []
        for launch in launches:
            parameters = ctypes.create_string_buffer(launch.parameters)
            places = [ctypes.addressof(parameters)]
            places += (ctypes.addressof(self._addresses) + 8 * x for x in launch.buffers)
            for description, number in zip(launch.maps, launch.buffers, strict=False):
                room = ctypes.create_string_buffer(2 * _MAP_BYTES)
                place = round_up(ctypes.addressof(room), _MAP_BYTES)
                _encode(place, description, addresses[number])
                self._maps.append((cu.CUtensorMap(_ptr=place), number, description.start))
                self._kept.append(room)
                places.append(place)
            table = (ctypes.c_void_p * len(places))(*places)
            self._kept += (parameters, table)
            call = _configuration(launch), launch.kernel.handle, ctypes.addressof(table)
            self._calls.append(call)

    def run(self, queue: Any, addresses: list[int]) -> None:
        """One thread at a time may call this. The driver copies all arguments at each launch."""
        self._set(self._addresses, 0, *addresses)
        for encoded, number, start in self._maps:
            check(_readdress(encoded, addresses[number] + start))
        if queue is not self._queue:
            self._queue = None  # in case this is interrupted
            for configuration, _, _ in self._calls:
                configuration.hStream = queue
            self._queue = queue
        for configuration, handle, table in self._calls:
            returned = _launch(configuration, handle, table, 0)
            if returned[0]:
                check(returned)
