"""`nearest`: exact nearest neighbours, selected inside the product."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _backends, _checks
from .._backends import cpu
from .._base._dtypes import Array
from .._machine import _native
from ._packed import Packed

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike


@_native.in_default_float_mode
def nearest(
    queries: ArrayLike | None,
    points: ArrayLike | Packed | Sequence[ArrayLike | Packed],
    k: int = 1,
    *,
    metric: str = "euclidean",
    where: ArrayLike | None = None,
    radius: float | None = None,
    threads: int | None = None,
) -> tuple[Array, Array]:
    """Find each query's `k` best rows of `points`, and return `(distances, indices)`, best first.

    The answer is the one that scoring each pair directly in float64 gives. Ties go to the lower
    index, and NaN comes last. The scores are never all in memory.

    Args:
        queries: Shape `(m, d)`, for results of shape `(m, k)`; or `(d,)`, for `(k,)`. With None,
            each point is a query, and its own index is left out.
        points: Shape `(n, d)`, of any real type and layout; or `pack(points, trans_b=True)`; or a
            pandas column of vectors; or a list of such parts, which are numbered through.
        k: From 1 to `n`. With `where` or `radius` it may be more, and places that are left over
            hold the index -1 and infinity (for "dot", minus infinity).
        metric: One of `cdist`'s, or "dot" for the product, largest first. A zero vector's "cosine"
            distance is 1, and so is a constant one's "correlation".
        where: A bool for each point. Only those with True are found.
        radius: Only distances up to it are found; for "dot", products from it up.
        threads: The most CPU threads to use, in place of `get_num_threads()`.

    Returns:
        Distances in float64 if any input is, or if all are integers, and else in float32; and
        indices in int64.
    """
    search = _checks.build_search(queries, points, k, metric, where, radius)
    count = cpu.thread_count(threads)
    if card := _backends.for_arrays(search.queries, search.where, *search.parts):
        return card.find_nearest(search)
    return cpu.find_nearest(search, count)
