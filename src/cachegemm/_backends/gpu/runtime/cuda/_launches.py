"""Launches kernels whose arguments lie ready for the driver, but for the buffers' addresses."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from cuda.bindings import driver as cu

from ...plan._schedule import round_up
from ...plan._tensor_maps import TensorMap
from .._engine import Launch
from ._calls import check

_MAP_BYTES = 128  # the size of an encoded map, and its alignment
# Its sizes, its strides, its box, and the steps between the elements that it takes.
_MAP_FIELDS, _FIELDS = struct.Struct("=3Q 2Q 3I 3I"), (0, 24, 40, 52)
_MAP_OPTIONS = (
    int(cu.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE),
    int(cu.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B),
    int(cu.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B),
    int(cu.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),  # which fills with zeros
)
_launch, _readdress = cu.cuLaunchKernelEx, cu.cuTensorMapReplaceAddress

_EARLY_START = cu.CUlaunchAttribute()
_EARLY_START.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_EARLY_START.value.programmaticStreamSerializationAllowed = 1


@cache
def _clusters_of(size: int) -> Any:
    own = cu.CUlaunchAttribute()
    own.id = cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    own.value.clusterDim.x, own.value.clusterDim.y, own.value.clusterDim.z = size, 1, 1
    return own


def _configuration(launch: Launch) -> Any:
    own = cu.CUlaunchConfig()
    own.blockDimX = launch.group_items
    own.gridDimY = own.gridDimZ = own.blockDimY = own.blockDimZ = 1
    own.sharedMemBytes = launch.kernel.large_local_bytes
    attributes = [_EARLY_START] + [_clusters_of(launch.cluster)] * (launch.cluster > 1)
    own.attrs, own.numAttrs = attributes, len(attributes) * launch.kernel.starts_early
    return own


@cache
def _encoder() -> Any:
    """Return the driver's own function. Its binding writes to memory that is not aligned for it."""
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    return driver.cuTensorMapEncodeTiled


@cache
def _element_type(itemsize: int) -> int:
    return int(getattr(cu.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * itemsize}"))


class _Map:
    """Room for one tensor map, at `place`, and the arguments with which the driver fills it."""

    def __init__(self, number: int) -> None:
        self.number = number  # of its buffer
        self.description: TensorMap | None = None  # of what it holds
        self._room = ctypes.create_string_buffer(2 * _MAP_BYTES + _MAP_FIELDS.size)
        self.place = round_up(ctypes.addressof(self._room), _MAP_BYTES)
        self._handle = cu.CUtensorMap(_ptr=self.place)
        fields = ctypes.addressof(self._room) + 2 * _MAP_BYTES
        self._pointers = [ctypes.c_void_p(x) for x in (self.place, *map(fields.__add__, _FIELDS))]

    def aim(self, description: TensorMap, address: int) -> None:
        if description is self.description:
            check(_readdress(self._handle, address + description.start))
            return
        start, itemsize, strides, sizes, box = description
        _MAP_FIELDS.pack_into(self._room, 2 * _MAP_BYTES, *sizes, *strides, *box, 1, 1, 1)
        place, *fields = self._pointers
        kind, first = _element_type(itemsize), ctypes.c_void_p(address + start)
        if status := _encoder()(place, kind, len(sizes), first, *fields, *_MAP_OPTIONS):
            check((cu.CUresult(status),))
        self.description = description


class Launches:
    """The launches name their buffers by places in a list of so many addresses."""

    def __init__(self, launches: Sequence[Launch], count: int, scaled: Sequence[int] = ()) -> None:
        self._addresses = (ctypes.c_uint64 * count)()
        self._set = struct.Struct(f"={count}Q").pack_into
        self._queue: Any = None  # that the configurations name
        self._launches: object = None  # whose sizes and structs are in place
        self._structs = [ctypes.create_string_buffer(len(x.parameters)) for x in launches]
        self._scaled = [self._structs[index] for index in scaled]
        self._maps: list[tuple[_Map, int, int]] = []  # each with its launch, and its place there
        self._tables, self._calls = [], []
        for index, launch in enumerate(launches):
            maps = list(map(_Map, launch.buffers[: len(launch.maps)]))
            self._maps += ((x, index, side) for side, x in enumerate(maps))
            places = [ctypes.addressof(self._structs[index])]
            places += (ctypes.addressof(self._addresses) + 8 * x for x in launch.buffers)
            places += (x.place for x in maps)
            self._tables.append(table := (ctypes.c_void_p * len(places))(*places))
            call = _configuration(launch), launch.kernel.handle, ctypes.addressof(table)
            self._calls.append(call)

    def run(
        self, queue: Any, launches: Sequence[Launch], addresses: list[int], factors: bytes = b""
    ) -> None:
        """Run the first launches again, or others that differ only in their sizes.

        One thread at a time may call this. The driver copies all arguments at each launch.
        """
        self._set(self._addresses, 0, *addresses)
        for own, index, side in self._maps:
            own.aim(launches[index].maps[side], addresses[own.number])
        if launches is not self._launches:
            self._launches = None  # in case this is interrupted
            for launch, room, call in zip(launches, self._structs, self._calls, strict=True):
                call[0].gridDimX, room.raw = launch.groups, launch.parameters
            self._launches = launches
        for room in self._scaled if factors else ():
            room.raw = factors
        if queue is not self._queue:
            self._queue = None
            for configuration, _, _ in self._calls:
                configuration.hStream = queue
            self._queue = queue
        for configuration, handle, table in self._calls:
            returned = _launch(configuration, handle, table, 0)
            if returned[0]:
                check(returned)
