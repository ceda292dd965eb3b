"""What the backend asks of a runtime, the thin layer over one way to drive a device.

A runtime is a package that meets `Runtime` in _engine.py. It supplies a `Driver`, described
here, and a subclass of `Stream`.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from ...._base._dtypes import Array, DType
from ...._base._problem import Shape

if TYPE_CHECKING:
    from ..codegen._programs import Source
    from ..plan._traits import Traits

# Device memory that starts on a cache sector. It has a `size` in bytes, equals another buffer for
# the same memory, and is freed once it is dropped and no queued kernel uses it.
Buffer: TypeAlias = Any


class Event(Protocol):
    """A point in a stream's work."""

    def wait(self) -> None: ...


class Kernel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def group_items(self) -> int:
        """The largest work-group that this build can run."""


class Resident(NamedTuple):
    """Where a caller's device array lies."""

    array: Any
    dtype: DType
    shape: Shape
    strides: Shape  # in bytes, as are the next two
    buffer: Buffer
    offset: int  # of the first element, in `buffer`
    address: int  # of the same, in `space`
    space: object  # arrays can overlap only if this is equal

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Driver(Protocol):
    """One device. Any thread may call these."""

    def guarded(self) -> AbstractContextManager[None]:
        """The same as `Runtime.guarded`."""

    def read_traits(self) -> Traits: ...

    def build(self, traits: Traits, source: Source) -> Mapping[str, Kernel]:
        """Compile a program, and return its kernels by name."""

    def allocate(self, size: int) -> Buffer: ...

    def allocate_pinned(self, size: int) -> Array:
        """Return bytes on the host that the device can copy at full speed."""

    def write(self, buffer: Buffer, start: int, pinned: Array) -> None:
        """Copy bytes to the device, beside any running kernel, and return when that is done."""

    def read(self, buffer: Buffer, start: int, pinned: Array) -> None:
        """The same from the device."""
