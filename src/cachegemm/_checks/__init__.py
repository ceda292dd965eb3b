"""Checks a call's arguments, once, and turns them into a `Problem`.

`_foreign`, `_operands` and `_factors` each read one kind of argument, for any operation. `_product`
and `_packing` put them together, for gemm and for pack.
"""

from ._aliasing import without_aliases
from ._call import Call
from ._distances import build_distances
from ._foreign import (
    announce_write,
    as_array,
    as_output,
    check_no_gradient,
    is_lazy,
    memory_of,
    resolved,
)
from ._gguf import from_gguf, is_gguf
from ._labels import aligned, axes_of
from ._packing import may_overflow, packable, report_overflow
from ._product import build
from ._quantising import bits_and_group, quantised, roundable, rounded, sides_shape
from ._search import build_search

__all__ = [
    "Call",
    "aligned",
    "announce_write",
    "as_array",
    "as_output",
    "axes_of",
    "bits_and_group",
    "build",
    "build_distances",
    "build_search",
    "check_no_gradient",
    "from_gguf",
    "is_gguf",
    "is_lazy",
    "may_overflow",
    "memory_of",
    "packable",
    "quantised",
    "report_overflow",
    "resolved",
    "roundable",
    "rounded",
    "sides_shape",
    "without_aliases",
]
