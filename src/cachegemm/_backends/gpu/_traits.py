"""What the planner knows about a device: its limits, and rough rates for the cost model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..._dtypes import Types
from ..._errors import BackendUnavailableError
from ._devices import has_float64

KIB = 1 << 10

# NVIDIA's driver reports 48 KiB of local memory, but a static array may take what CUDA documents
# for the compute capability. Capabilities from 8.0 on that are not listed have at least this.
_NVIDIA_LOCAL_BYTES = {(8, 0): 163 * KIB, (9, 0): 227 * KIB, (10, 0): 227 * KIB}
_NVIDIA_LEAST_LOCAL_BYTES = 99 * KIB
_NVIDIA_FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}
_NVIDIA_HALF_WIDTH = {(6, 0), (7, 0), (7, 5), (8, 0)}  # 64 float32 lanes to a unit, not 128

# OpenCL does not report memory bandwidth. Across cards it stays within a few times of this.
_OPERATIONS_PER_BYTE = 16


@dataclass(frozen=True, eq=False)
class Traits:
    name: str
    units: int
    group_items: int  # the most work-items in a work-group
    local_bytes: int  # 0 where local memory is only the cache
    memory: int
    largest_buffer: int
    float64: bool
    exact_float32: bool  # denormals, infinities, rounding to nearest and a true FMA
    capability: tuple[int, int] | None  # NVIDIA's compute capability
    unit_rate: float  # peak float32 operations a second, on one compute unit

    @property
    def bandwidth(self) -> float:
        return self.units * self.unit_rate / _OPERATIONS_PER_BYTE

    @property
    def is_compute_card(self) -> bool:
        """Whether float64 and TF32 run at full rate, as on NVIDIA's data-centre cards."""
        return self.capability in _NVIDIA_FAST_FLOAT64

    @property
    def unit_local_bytes(self) -> int:
        """The local memory that the work-groups on one compute unit share."""
        if self.capability is None or self.capability < (8, 0):
            return self.local_bytes
        return _NVIDIA_LOCAL_BYTES.get(self.capability, _NVIDIA_LEAST_LOCAL_BYTES)

    def check_serves(self, types: Types, reproducible: bool) -> None:
        if not self.float64 and types.scale.char in "dD":
            raise BackendUnavailableError(
                f"{self.name} has no float64 arithmetic, which a product of {types.a} and "
                f'{types.b} with a result of {types.result} needs; use float32, or backend="cpu"'
            )
        if reproducible and types.scale.kind in "fc" and not self.exact_float32:
            raise BackendUnavailableError(
                f'{self.name} cannot keep the promise of mode "reproducible": its float32 '
                "arithmetic flushes denormals or is not IEEE 754's; use another mode or device"
            )


def _lanes(handle: Any, capability: tuple[int, int] | None) -> int:
    """Guess how many float32 FMAs a compute unit starts in a cycle."""
    import pyopencl as cl

    if capability is not None:
        return 64 if capability in _NVIDIA_HALF_WIDTH else 128
    if handle.type & cl.device_type.CPU:
        return int(handle.native_vector_width_float)
    return 8 if "intel" in handle.vendor.lower() else 64


def read(handle: Any) -> Traits:
    import pyopencl as cl

    capability = None
    if "cl_nv_device_attribute_query" in handle.extensions and "NVIDIA" in handle.platform.name:
        capability = (handle.compute_capability_major_nv, handle.compute_capability_minor_nv)
    config = cl.device_fp_config
    exact = config.DENORM | config.INF_NAN | config.ROUND_TO_NEAREST | config.FMA
    has_local = handle.local_mem_type == cl.device_local_mem_type.LOCAL
    return Traits(
        name=handle.name.strip(),
        units=handle.max_compute_units,
        group_items=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
        local_bytes=handle.local_mem_size if has_local else 0,
        memory=handle.global_mem_size,
        largest_buffer=handle.max_mem_alloc_size,
        float64=has_float64(handle),
        exact_float32=handle.single_fp_config & exact == exact,
        capability=capability,
        unit_rate=2e6 * (handle.max_clock_frequency or 1000) * _lanes(handle, capability),
    )
