"""`nearest`: exact nearest neighbours, selected inside the product."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _checks
from .._backends import cpu
from .._base._dtypes import Array
from .._machine import _native
from ._packed import Packed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@_native.in_default_float_mode
def nearest(
    queries: ArrayLike,
    points: ArrayLike | Packed,
    k: int = 1,
    *,
    metric: str = "euclidean",
    threads: int | None = None,
) -> tuple[Array, Array]:
    """Find each query's `k` best rows of `points`, and return `(distances, indices)`, best first.

    The answer is the one that scoring each pair directly in float64 gives. Ties go to the lower
    index, and NaN comes last. The scores are never all in memory.

    Args:
        queries: Shape `(m, d)`, for results of shape `(m, k)`; or `(d,)`, for `(k,)`.
        points: Shape `(n, d)`, of any real type and layout; or `pack(points, trans_b=True)`.
        k: From 1 to `n`.
        metric: "euclidean" for the distance; "cosine" for one minus the cosine, which is 1 for a
            zero vector; or "dot" for the product, largest first.
        threads: The most CPU threads to use, in place of `get_num_threads()`.

    Returns:
        Distances in float64 if either input is, or if both are integers, and else in float32; and
        indices in int64.
    """
    search = _checks.build_search(queries, points, k, metric)
    return cpu.find_nearest(search, cpu.thread_count(threads))
