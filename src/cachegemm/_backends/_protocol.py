"""What every backend does."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from .._base._dtypes import DType
from .._base._problem import Operand, PackedStorage, Problem, Quantised

if TYPE_CHECKING:
    from .._base._plan import Plan


# A way to serve a call like an earlier one, before any argument is checked.
# It takes out, a, b, bias and a tuple of gemm's other arguments. It returns the result, or else
# None and the key, if any, under which the backend is to remember this call.
Replayer: TypeAlias = Callable[..., tuple[Any, Hashable]]


class Backend(Protocol):
    """A place to compute, with one call's options for it: a thread count, or a device."""

    def multiply(self, problem: Problem) -> Any:
        """Compute the product and return the result's array. No host input overlaps `out`."""

    def plan(self, problem: Problem) -> Plan:
        """Say how `multiply` would compute it."""

    def pack(self, matrix: Operand, dtype: DType) -> PackedStorage:
        """Copy a right-hand operand into the layout that this backend reads fastest."""

    def pack_quantised(self, parts: Quantised) -> PackedStorage:
        """The same for a quantised one, which stays so."""

    def seconds(self, problem: Problem, limit: float) -> float:
        """Estimate the time of `multiply`. Where that is sure to be over `limit`, say infinity."""
