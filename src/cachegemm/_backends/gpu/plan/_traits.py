"""What the planner knows about a device: its limits, and rough rates for the cost model."""

from __future__ import annotations

from dataclasses import dataclass

from ...._base._dtypes import DType, Types
from ...._base._errors import BackendUnavailableError
from ._fit import Fit

KIB = 1 << 10

# NVIDIA's driver reports 48 KiB of local memory, but a static array may take what CUDA documents
# for the compute capability. Capabilities from 8.0 on that are not listed have at least this.
_NVIDIA_LOCAL_BYTES = {(8, 0): 163 * KIB, (9, 0): 227 * KIB, (10, 0): 227 * KIB}
_NVIDIA_LEAST_LOCAL_BYTES = 99 * KIB
_NVIDIA_FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}
_NVIDIA_HALF_WIDTH = {(6, 0), (7, 0), (7, 5), (8, 0)}  # 64 float32 lanes to a unit, not 128

# OpenCL does not report memory bandwidth. Across cards it stays within a few times of this.
_OPERATIONS_PER_BYTE = 16
_REACHED_BANDWIDTH = 0.87  # of the peak
# Drivers report clocks of 0, of 1, and in the wrong unit. The usual one stands in for those.
_CREDIBLE_MEGAHERTZ, _USUAL_MEGAHERTZ = range(200, 6001), 1000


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
    fit: Fit
    known_fast_float64: bool = False  # for what `capability` does not cover
    # Only CUDA offers the rest.
    clusters: bool = False  # whether work-groups can be launched in clusters
    early_starts: bool = False  # whether a kernel can start while the one before it ends
    known_bandwidth: float = 0  # the memory's peak, in bytes a second

    @property
    def bandwidth(self) -> float:
        """What a plain pass over memory moves in a second."""
        guess = self.units * self.unit_rate / _OPERATIONS_PER_BYTE
        return self.known_bandwidth * _REACHED_BANDWIDTH or guess

    @property
    def is_compute_card(self) -> bool:
        """Whether float64 and TF32 run at full rate, as on NVIDIA's data-centre cards."""
        return self.capability in _NVIDIA_FAST_FLOAT64

    @property
    def needs_trials(self) -> bool:
        """Whether tensor-core kernels could be wrong here. They are tested on Hopper under CUDA."""
        return not (self.clusters and self.capability == (9, 0))

    @property
    def fast_float64(self) -> bool:
        """Whether float64 runs at about half the rate of float32."""
        return self.is_compute_card or self.known_fast_float64

    @property
    def unit_local_bytes(self) -> int:
        """The local memory that the work-groups on one compute unit share."""
        if self.capability is None or self.capability < (8, 0):
            return self.local_bytes
        return _NVIDIA_LOCAL_BYTES.get(self.capability, _NVIDIA_LEAST_LOCAL_BYTES)

    def check_reads(self, dtype: DType, argument: str) -> None:
        """Raise unless kernels can convert from this type, which an array on the device has."""
        if not self.float64 and dtype.name in ("float64", "complex128"):
            raise BackendUnavailableError(
                f"{self.name} has no float64 arithmetic, which it needs to read {argument}, a "
                f"device array of {dtype}; pass a numpy array, or one of float32"
            )

    def check_searches(self) -> None:
        if not self.float64:
            raise BackendUnavailableError(
                f"{self.name} has no float64 arithmetic, in which nearest scores its answers; "
                "search numpy arrays instead"
            )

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


def nvidia_lanes(capability: tuple[int, int]) -> int:
    """Count the float32 FMAs that a compute unit starts in a cycle."""
    return 64 if capability in _NVIDIA_HALF_WIDTH else 128


def unit_rate(megahertz: int, lanes: int) -> float:
    return 2e6 * (megahertz if megahertz in _CREDIBLE_MEGAHERTZ else _USUAL_MEGAHERTZ) * lanes
