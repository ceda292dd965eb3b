"""Recycles the memory of results on cachegemm's own queue, where nobody else has seen it.

OpenCL is slow to allocate, and NVIDIA's driver waits for the device when it frees. A queue's order
lets the next product take a dropped result's buffer at once, unless a kernel on another queue still
reads it. No query tells that: on NVIDIA's driver and on PoCL, even a sub-buffer's destructor
callback comes while such a kernel runs. But other code can reach the buffer only through the
array's `base_data`. So a result lacks that attribute until it is first read, and from then on the
buffer is an ordinary one, which the driver frees when that is safe.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from ...plan._traits import Traits
from .. import _pool
from .._engine import IDLE_SHARE

_SIZE_BITS = 5  # results may be kept for long, so their sizes are rounded more finely


class Results:
    """It takes no lock, since a result may be dropped anywhere. Its count of bytes is a guide."""

    def __init__(self, allocate: Callable[[int], cl.Buffer]) -> None:
        # Not pyopencl's ImmediateAllocator: with several threads, it crashed NVIDIA's driver.
        self._allocate = allocate
        self.idle: defaultdict[int, list[cl.Buffer]] = defaultdict(list)  # by size
        self.idle_bytes = 0

    def maker(self, traits: Traits, model: Any) -> Callable[[], Any]:
        """Return what makes arrays like `model`, in less time than their constructor takes."""
        size, spare = _pool.rounded(traits, model.nbytes, _SIZE_BITS), traits.memory // IDLE_SHARE
        attributes = {name: x for name, x in vars(model).items() if name != "base_data"}

        def make() -> Any:
            if self.idle_bytes > spare:
                self.idle, self.idle_bytes = defaultdict(list), 0
            try:
                buffer = self.idle[size].pop()
                self.idle_bytes -= size
            except IndexError:
                buffer = self._allocate(size)
            result: Any = object.__new__(Array)
            result.__dict__ = attributes.copy()
            result.events, result._cachegemm_loan = [], (loan := _Loan())
            loan.buffer, loan.size, loan.lender = buffer, size, self
            return result

        return make


class _Loan:
    """Lives as long as a result, and then gives its buffer back, unless that was revealed."""

    lender: Results | None = None
    buffer: cl.Buffer
    size: int

    def __del__(self) -> None:
        if self.lender:
            self.lender.idle[self.size].append(self.buffer)
            self.lender.idle_bytes += self.size


def _reveal(array: Any) -> Any:
    loan = array._cachegemm_loan
    loan.lender = None
    return loan.buffer


# An array that has the attribute never gets here, so nothing changes for any other. A subclass
# would change the type of results, and of all that pyopencl makes of them.
Array.base_data = _on_first_read = cached_property(_reveal)  # type: ignore[assignment]
_on_first_read.__set_name__(Array, "base_data")


def buffer_of(array: Any) -> Any:
    """Return an array's `base_data`, without counting that as a read."""
    loan = getattr(array, "_cachegemm_loan", None)
    return loan.buffer if loan and loan.lender else array.base_data
