"""What every backend does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

from .._dtypes import DType
from .._problem import Operand, PackedStorage, Problem

if TYPE_CHECKING:
    from .._plan import Plan


class Backend(Protocol):
    """A place to compute, with one call's options for it: a thread count, or a device."""

    def multiply(self, problem: Problem) -> Any:
        """Compute the product and return the result's array. No host input overlaps `out`."""

    def plan(self, problem: Problem) -> Plan:
        """Say how `multiply` would compute it."""

    def pack(self, matrix: Operand, dtype: DType) -> PackedStorage:
        """Copy a right-hand operand into the layout that this backend reads fastest."""

    def seconds(self, problem: Problem, limit: float) -> float:
        """Estimate the time of `multiply`. Where that is sure to be over `limit`, say infinity."""
