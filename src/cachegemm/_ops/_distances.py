"""`cdist` and `pdist`: matrices of distances, computed as products with another operation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks
from .._backends import cpu
from .._base import _overlap
from .._base._dtypes import Array
from .._base._packed import unwrap
from .._base._problem import DISTANCES
from .._base._tracing import outside_compiler
from .._machine import _native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_NUMBERS = {name: number for number, name in enumerate(DISTANCES)}


@outside_compiler
def cdist(
    x: ArrayLike,
    y: ArrayLike,
    metric: str = "euclidean",
    *,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> Array:
    """Return the distance from each row of `x` to each row of `y`, as scipy's `cdist` does.

    Args:
        x: Shape `(m, d)`, of any real type and layout.
        y: Shape `(n, d)`, likewise.
        metric: "euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation",
            "hamming" or "jaccard"; or "bit_hamming" or "bit_jaccard", for rows of `numpy.packbits`.
        out: A C-contiguous array of shape `(m, n)`, which gets the result and is returned.
        dtype: The result's type: float64, which is the default unless `out` says otherwise, or
            float32.
        threads: The most CPU threads to use, in place of `get_num_threads()`.
    """
    return _distances((x, y), metric, out, dtype, threads)


@outside_compiler
def pdist(
    x: ArrayLike,
    metric: str = "euclidean",
    *,
    out: Array | None = None,
    dtype: DTypeLike | None = None,
    threads: int | None = None,
) -> Array:
    """Return the distances between the `m` rows of `x`, each pair once, as scipy's `pdist` does.

    The result has shape `(m * (m - 1) // 2,)`. It holds the upper triangle of `cdist(x, x)`, row by
    row and without the diagonal. The arguments are those of `cdist`.
    """
    return _distances((x,), metric, out, dtype, threads)


def _distances(sets: tuple[Any, ...], metric: Any, out: Any, dtype: Any, threads: Any) -> Array:
    if dtype is None and threads is None and type(metric) is str and metric in _NUMBERS:
        result = _native.plain_distances(_NUMBERS[metric], out, *sets)
        if result is not None:
            return result
    distances = _checks.build_distances(tuple(map(unwrap, sets)), metric, out, dtype)
    x, y, _, target = distances
    count = cpu.thread_count(threads)
    if out is None:
        cpu.find_distances(distances, count)
        return target
    _checks.announce_write(out)
    if _overlap.share(target, x) or (y is not None and _overlap.share(target, y)):
        distances = distances._replace(out=np.empty(target.shape, target.dtype))
    cpu.find_distances(distances, count)
    if distances.out is not target:
        target[...] = distances.out
    return out  # type: ignore[no-any-return]
