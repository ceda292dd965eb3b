"""Sends scikit-learn's exhaustive search for the k nearest points to `nearest`.

Its neighbours' models and `pairwise_distances_argmin` all search through `ArgKmin.compute`, which
multiplies blocks and keeps a heap for each query. `nearest` selects inside the product instead.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np

from ... import _checks
from ..._backends import cpu
from ..._base._dtypes import Array
from ..._base._options import promises_bits
from ..._base._problem import Mode
from ..._machine import _native

MODULE = "sklearn.metrics._pairwise_distances_reduction"
_PARAMETERS = (
    "X",
    "Y",
    "k",
    "metric",
    "chunk_size",
    "metric_kwargs",
    "strategy",
    "return_distance",
)
_METRICS = {x: x for x in ("euclidean", "sqeuclidean", "cityblock", "chebyshev")} | {
    "l2": "euclidean",
    "l1": "cityblock",
    "manhattan": "cityblock",
    "infinity": "chebyshev",
}
_BY_PRODUCTS = ("euclidean", "sqeuclidean")  # it has plain loops for the others
_STRATEGIES = (None, "auto", "parallel_on_X", "parallel_on_Y")
# A sample of the queries is searched first. With more ties than so many, the data is too coarse.
_SAMPLE, _MOST_TIED = 12, 3
_ROUNDINGS = 16  # by which scikit-learn's distances may be off

Compute = Callable[..., Any]
_mode: Mode | None = None


def _is_served(call: dict[str, Any]) -> bool:
    """A call that is at fault goes on to scikit-learn, which has the words for it."""
    x, y, k, metric = call.get("X"), call.get("Y"), call.get("k"), call["metric"]
    return bool(
        call.keys() <= set(_PARAMETERS)
        and type(x) in (np.ndarray, np.memmap)
        and type(y) in (np.ndarray, np.memmap)
        and _are_alike(call["X"], call["Y"])
        and isinstance(k, int | np.integer)
        and 1 <= k <= len(call["Y"])
        and isinstance(metric, str)
        and metric in _METRICS
        and call.get("chunk_size") is None
        and call.get("metric_kwargs") in (None, {})
        and call.get("strategy") in _STRATEGIES
    )


def _are_alike(x: Array, y: Array) -> bool:
    is_dense = all(z.ndim == 2 and z.size and z.flags.c_contiguous for z in (x, y))
    is_float = x.dtype == y.dtype and x.dtype in (np.float32, np.float64)
    return is_dense and is_float and x.shape[1] == y.shape[1]


def _openmp_threads() -> int:
    return int(sys.modules["sklearn.utils._openmp_helpers"]._openmp_effective_n_threads())


def _threads() -> int:
    return min(cpu.get_num_threads(), _openmp_threads())


@_native.in_default_float_mode
def _nearest(x: Array, y: Array, k: int, metric: str) -> tuple[Array, Array]:
    search = _checks.build_search(x, y, k, _METRICS[metric], None, None)
    return cpu.find_nearest(search._replace(distance_type=np.dtype(np.float64)), _threads())


def _strategy(call: dict[str, Any]) -> str:
    """Return the one that scikit-learn takes for the whole call. It sets the order of ties."""
    settings, m, n = sys.modules["sklearn"].get_config(), len(call["X"]), len(call["Y"])
    strategy = call.get("strategy") or settings.get("pairwise_dist_parallel_strategy", "auto")
    has_many = n < m or 4 * settings["pairwise_dist_chunk_size"] * _openmp_threads() < m
    return str(strategy if strategy != "auto" else f"parallel_on_{'X' if has_many else 'Y'}")


@np.errstate(all="ignore")
def _tied(x: Array, distances: Array, metric: str) -> Array:
    """Return the queries with two distances that scikit-learn's rounding may make equal, or swap.

    By products, it finds a squared distance from the squared lengths, and errs in their last bits.
    """
    if metric in _BY_PRODUCTS:
        roots = np.sqrt(distances) if metric == "sqeuclidean" else distances
        lengths = np.sqrt(np.einsum("ij,ij->i", x, x))[:, None] + roots[:, 1:]
        gaps, slack = np.diff(roots * roots), _ROUNDINGS * np.finfo(float).eps * lengths * lengths
    else:
        gaps, slack = np.diff(distances), _ROUNDINGS * np.finfo(x.dtype).eps * distances[:, 1:]
    return np.flatnonzero((gaps <= slack).any(1))


def _search(
    original: Compute, call: dict[str, Any], keeps_ties: bool
) -> tuple[Array, Array] | None:
    """Among equal distances, scikit-learn's choice follows from its heaps and its threads.

    With `keeps_ties`, it therefore gets the queries that have any, and None leaves all to it.
    For k = 1 it takes the lowest index, as we do.
    """
    x, y, k, metric = call["X"], call["Y"], int(call["k"]), call["metric"]
    keeps_ties &= k > 1
    wanted, start = min(k + keeps_ties, len(y)), time.perf_counter()
    if keeps_ties and len(x) > _SAMPLE:
        sample = x[:: len(x) // _SAMPLE][:_SAMPLE]
        if len(_tied(sample, _nearest(sample, y, wanted, metric)[0], metric)) > _MOST_TIED:
            return None
    found = _nearest(x, y, wanted, metric)
    operands = (x.shape, x.dtype), (y.shape, y.dtype)
    _native.tally(f"sklearn.ArgKmin {metric}", operands, time.perf_counter() - start)
    distances, indices = (np.ascontiguousarray(z[:, :k]) for z in found)
    if keeps_ties and len(rows := _tied(x, found[0], metric)):
        rest = {"X": x[rows], "strategy": _strategy(call), "return_distance": True}
        distances[rows], indices[rows] = original(**call | rest)
    return distances, indices


@cache
def _holds(original: Compute) -> bool:
    """Try it on a few points, at first use: by then scikit-learn would have started OpenMP too."""
    y = np.array([[0.0, 1], [3, 5], [9, 2], [3, 5], [-4, 0]])
    call: dict[str, Any] = {
        "X": np.array([[-1.0, 0], [4, 4]]),
        "Y": y,
        "k": 2,
        "metric": "euclidean",
    }
    try:
        theirs = original(**call, strategy=_strategy(call), return_distance=True)
        ours = _nearest(call["X"], y, 2, "euclidean")
        is_alike = [x.dtype for x in theirs] == [x.dtype for x in ours]
        if is_alike and np.allclose(theirs[0], ours[0]) and (y[theirs[1]] == y[ours[1]]).all():
            return True
    except (AttributeError, KeyError, TypeError, ValueError):  # it has been changed
        pass
    _warn()
    return False


def _warn() -> None:
    version = sys.modules["sklearn"].__version__
    message = f"cachegemm cannot reach the search for neighbours in scikit-learn {version}"
    warnings.warn(f"{message}; scikit-learn runs that", RuntimeWarning, stacklevel=2)


def _is_taken(call: dict[str, Any], is_promised: bool) -> bool:
    if not _is_served(call):
        return False
    # Without its check of the data, NaN could come this far, and scikit-learn does not put it last.
    is_checked = not sys.modules["sklearn"].get_config()["assume_finite"]
    sizes = len(call["X"]), len(call["Y"]), call["X"].shape[1], call["k"]
    has_threads = 2 * _threads() > _openmp_threads()  # a limit on the BLAS binds us, and not it
    return is_promised or (is_checked and has_threads and _native.takes_search(*sizes))


@cache
def _hook(module: Any) -> tuple[Any, Any] | None:
    """Return the method that is there, and the one to put in its place."""
    method = vars(getattr(module, "ArgKmin", object)).get("compute")
    if not isinstance(method, classmethod):
        _warn()
        return None
    original = module.ArgKmin.compute

    @wraps(method.__func__)
    def compute(cls: type, *arguments: Any, **keywords: Any) -> Any:
        named, mode = dict(zip(_PARAMETERS, arguments, strict=False)), _mode
        call, is_promised = {"metric": "euclidean"} | named | keywords, promises_bits(mode)
        binds = len(named) == len(arguments) and not named.keys() & keywords.keys()
        takes = mode and binds and _is_taken(call, is_promised) and _holds(original)
        if takes and (found := _search(original, call, not is_promised)):
            return found if call.get("return_distance") else found[1]
        return method.__func__(cls, *arguments, **keywords)

    return method, classmethod(compute)


def switch(mode: Mode | None) -> None:
    """Where another's method has come on top, ours stays under it and passes every call on."""
    global _mode
    _mode, module = mode, sys.modules[MODULE]
    if methods := _hook(module):
        old, new = methods if mode else methods[::-1]
        if vars(module.ArgKmin)["compute"] is old:
            module.ArgKmin.compute = new
