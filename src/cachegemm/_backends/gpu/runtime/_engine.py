"""What lasts from call to call on one device, and the stream in which one call's work is queued."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeAlias

from ...._base._dtypes import DType
from ...._base._problem import Shape
from ..._protocol import Replayer
from ..codegen._programs import Source
from ..plan import _views
from ..plan._schedule import divide_up
from ..plan._tensor_maps import TensorMap
from ..plan._views import View
from ._protocol import Buffer, Driver, Event, Kernel, Resident
from ._transfer import Staging

IDLE_SHARE = 16  # each pool keeps at most this fraction of the device's memory unused
MOST_LOGGED = 20  # launches: a product that takes more has no need to save its planning


class Engine:
    """One device's built programs, its pinned buffers, and what is known of its kernels."""

    def __init__(self, driver: Driver) -> None:
        self.driver: Any = driver  # a runtime's stream knows more of it than the protocol says
        self.traits = driver.read_traits()
        self.staging = Staging(driver, self.traits.largest_buffer)
        self.proven: set[object] = set()
        self.failed: frozenset[str] = frozenset()  # the names of families and of single tiles
        self.proving = threading.Lock()
        self._building = threading.Lock()
        self._kernels: dict[tuple[Any, ...], Mapping[str, Kernel]] = {}

    def kernels(self, source: Callable[..., Source], *variant: Any) -> Mapping[str, Kernel]:
        """Return the kernels of `source(traits, *variant)` by name, built on first use."""
        key = (source, self.traits, *variant)
        if key not in self._kernels:
            with self._building:
                if key not in self._kernels:
                    text = source(self.traits, *variant)
                    self._kernels[key] = self.driver.build(self.traits, text)
        return self._kernels[key]

    def check_fits(self, size: int) -> None:
        if size > self.traits.largest_buffer:
            raise MemoryError(
                f"an array of {size} bytes cannot live on {self.traits.name}, whose largest buffer "
                f"has {self.traits.largest_buffer}; give gemm numpy arrays instead, which stream "
                "through it in blocks"
            )


Sized: TypeAlias = tuple[int, bytes, tuple[TensorMap, ...]]  # a launch's groups, struct and maps
Resize: TypeAlias = Callable[[int], Sized]


class Launch(NamedTuple):
    """A kernel takes one struct, `parameters`, and then buffers, any of which may be None.

    Last come its tensor maps, if it has any: one each of the first two buffers.
    """

    kernel: Any
    groups: int
    group_items: int
    parameters: bytes
    buffers: Sequence[Any]
    maps: tuple[TensorMap, ...] = ()
    resize: Resize | None = None  # for any other count of rows in the planned range
    cluster: int = 1  # work-groups in each, where the kernel itself does not say

    def resized(self, rows: int) -> Launch:
        assert self.resize is not None
        groups, parameters, maps = self.resize(rows)
        return Launch(
            self.kernel,
            groups,
            self.group_items,
            parameters,
            self.buffers,
            maps,
            None,
            self.cluster,
        )


def unchanged(groups: int, parameters: bytes) -> Resize:
    """Return the `resize` of a launch that does not depend on the rows."""
    return lambda _: (groups, parameters, ())


class Recording(NamedTuple):
    """One call's launches, with numbers in place of their buffers.

    Number 0 is None. Then come those of out, a, b, bias and alpha that exist, and then the scratch.
    """

    shape: Shape  # of the result
    dtype: DType
    launches: list[Launch]
    scratch_sizes: list[int]
    scaled: list[int]  # the launches whose struct starts with the call's factors


class Stream(ABC):
    """One call's launches, which run in order. It is closed by leaving a `with` block.

    They run after all earlier work that writes the call's operands or reads its result, and
    before all later work that writes those or reads this.
    """

    engine: Engine
    queue: Any  # the runtime's own name for where the launches go
    log: list[Launch] | None = None

    @abstractmethod
    def enqueue(self, launch: Launch) -> None: ...

    @abstractmethod
    def mark(self) -> Event | None:
        """Send the launches so far on their way, and return an event for their end, if any."""

    @abstractmethod
    def borrow(self, size: int, *, for_upload: bool = False) -> Buffer:
        """Lend a buffer for the launches to come. One for an upload is free at once."""

    def check_may_upload(self) -> None:  # noqa: B027 - most streams always may
        """Raise if what the host copies to the device now would be lost on this call."""

    @abstractmethod
    def give_back(self, buffers: list[Buffer], *, idle: bool = False) -> None:
        """Take back buffers that only the launches so far use; with `idle`, that nothing uses."""

    @abstractmethod
    def locate(self, array: Any, argument: str) -> Resident:
        """Describe a device array, or raise if kernels cannot address it by elements."""

    @abstractmethod
    def new_result(self, shape: Shape, dtype: DType, like: Any) -> Any:
        """Allocate the C-contiguous array that this call writes, of the same kind as `like`."""

    @abstractmethod
    def prepare(self, recording: Recording) -> Any:
        """Return whatever lets this runtime replay the call soonest.

        That has a method `resized`, which does the same for the recording with other rows.
        """

    @abstractmethod
    def replay(self, prepared: Any, buffers: Sequence[Buffer]) -> None:
        """Enqueue what a stream like this one has prepared, with these as its numbered buffers."""

    @abstractmethod
    def private(self) -> Stream:
        """Return a stream on the same device that has nothing to do with the caller's work."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def launch(
        self,
        kernel: Kernel,
        items: int,
        group_items: int,
        parameters: bytes,
        buffers: Sequence[Any],
        maps: tuple[TensorMap, ...] = (),
        resize: Resize | None = None,
        cluster: int = 1,
    ) -> None:
        groups = divide_up(items, group_items)
        launch = Launch(kernel, groups, group_items, parameters, buffers, maps, resize, cluster)
        self.enqueue(launch)
        if self.log is not None:
            self.log = [*self.log, launch] if len(self.log) < MOST_LOGGED else None


class Scratch:
    """Buffers that are borrowed from a stream, and given back together."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._held: list[Buffer] = []

    def buffer(self, size: int, *, for_upload: bool = False) -> Buffer:
        self._held.append(self._stream.borrow(size, for_upload=for_upload))
        return self._held[-1]

    def view(self, layout: View, *, for_upload: bool = False) -> View:
        return View(self.buffer(_views.nbytes(layout), for_upload=for_upload), *layout[1:])

    def release(self, *, idle: bool = False) -> None:
        """Give the buffers back. After an error this is skipped, and the runtime frees them."""
        if self._held:
            self._stream.give_back(self._held, idle=idle)
            self._held = []


class Runtime(Protocol):
    NAME: str  # as the argument `backend` spells it

    def guarded(self) -> AbstractContextManager[None]:
        """Check that the driver can be called, and report its failures as the documented errors."""

    def open_stream(self, device: Any, arrays: Mapping[str, Any]) -> Stream:
        """Start a call on `device`, or where its device operands live.

        They come by their arguments' names, with "out" first. The call may write only that one.
        """

    def replayers_for(self, array: Any) -> dict[type, Replayer]:
        """Return the replayer for each type of array that this one's library has."""
