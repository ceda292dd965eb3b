"""The scoreboard's cases of packed weights and of search."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import cachegemm
from cachegemm.lab._timing import take_turns

from .workloads import GRAPH_ROUNDS, ROTATED_BYTES, Times, _error, _normal, graph_of, rotated

_MANY_ROWS, _FEW_CALLS = 1000, 4  # a graph of such products is long enough with so few
_HOLDING_SIDE = 4096  # of a float32 product, which takes longer than queueing the calls does
_NEIGHBOURS, _CHECKED = 10, 8
_PEER_QUERIES = 2000  # at a time, since all their scores have to fit


def _in_opencl(tensor: Any, queue: Any) -> Any:
    import torch

    dtype = ml_dtypes.bfloat16 if tensor.is_floating_point() else np.int8
    return cachegemm.to_device(tensor.view(torch.int8).cpu().numpy().view(dtype), queue)


@functools.lru_cache(maxsize=1)
def _weights(
    dtype: str, kind: str, n: int, k: int, queue: Any
) -> tuple[list[Any], dict[str, list[Any]], Any]:
    """Return torch's weights, each runtime's packed ones, and the values that those all have."""
    import torch

    def packed(w: Any) -> Any:
        if kind == "int8":
            return (w.clone() if torch.is_tensor(w) else w.copy()).T
        return cachegemm.quantize(w, int(kind), trans_b=True)

    plain = rotated(dtype, n, k)
    given = (plain[0] * 30).clamp(-127, 127).to(torch.int8) if kind == "int8" else plain[0]
    first, sources = packed(given), {"CUDA": given, "OpenCL": _in_opencl(given, queue)}
    copies = range(ROTATED_BYTES // first.nbytes + 1)
    own = {name: [packed(w) for _ in copies] for name, w in sources.items()}
    return plain, own, cachegemm.gemm(torch.eye(k, device="cuda"), first)


def _queued(calls: list[Callable[[], Any]], queue: Any) -> Callable[[], float]:
    """Stand in for a graph, which OpenCL lacks: the calls are queued while the device is busy."""
    square = cachegemm.to_device(np.ones((_HOLDING_SIDE,) * 2, np.float32), queue)
    hold = functools.partial(cachegemm.gemm, square, square, square.copy())

    def seconds() -> float:
        held = hold().events[-1]
        for call in calls:
            call()
        held.wait()
        start = time.perf_counter()
        queue.finish()
        return (time.perf_counter() - start) / len(calls)

    seconds()
    return seconds


class PackedLayer(NamedTuple):
    """Rows times weights of 4 or 8 bits, or of plain int8, against the same layer in `dtype`."""

    dtype: str
    shape: tuple[int, int, int]
    weights: str
    mode: str

    @property
    def name(self) -> str:
        kind = f"{self.weights}-bit" if self.weights.isdecimal() else self.mode
        return f"{'x'.join(map(str, self.shape))} {kind}"

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.shape)

    def run(self, paired: Any, queue: Any) -> tuple[Times, float]:
        import torch

        m, n, k = self.shape
        plain, packed, values = _weights(self.dtype, self.weights, n, k, queue)
        x, calls = _normal(self.dtype, m, k), _FEW_CALLS if m > _MANY_ROWS else len(plain)
        rows, own = _in_opencl(x, queue), functools.partial(cachegemm.gemm, mode=self.mode)
        out = own(rows, packed["OpenCL"][0], dtype=rows.dtype)

        def each(product: Any, weights: list[Any]) -> list[Any]:
            turns = weights * max(calls // len(weights), 1)
            return [functools.partial(product, w) for w in turns[:calls]]

        timers = {
            "OpenCL": _queued(each(lambda w: own(rows, w, out), packed["OpenCL"]), queue),
            "CUDA": graph_of(each(lambda w: own(x, w, dtype=x.dtype), packed["CUDA"])),
            "torch": graph_of(each(lambda w: torch.nn.functional.linear(x, w), plain)),
        }
        results = (
            torch.from_numpy(out.get().astype("f")).cuda(),
            own(x, packed["CUDA"][0], dtype=x.dtype),
        )
        error = max(_error(y, x.float() @ values) for y in results)
        return take_turns(timers, GRAPH_ROUNDS), error


class Nearest(NamedTuple):
    """The ten nearest points, by the wall clock. torch is given the points' lengths for nothing."""

    dtype: str
    shape: tuple[int, int, int]  # queries, points, and their width

    @property
    def name(self) -> str:
        return "{} in {}x{}".format(*self.shape)

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.shape)

    def run(self, paired: Any, queue: Any) -> tuple[Times, float]:
        import torch

        from .contenders import Contender, wall_seconds

        m, n, d = self.shape
        queries, points = _normal(self.dtype, m, d), _normal(self.dtype, n, d)
        terms = (points.float().square().sum(1) / -2).to(points.dtype)

        def peer() -> Any:
            blocks = queries.split(_PEER_QUERIES)
            return [torch.addmm(terms, x, points.T).topk(_NEIGHBOURS) for x in blocks]

        own = functools.partial(cachegemm.nearest, queries, points, _NEIGHBOURS)
        exact = torch.cdist(queries[-_CHECKED:].double(), points.double())
        wrong = own()[1][-_CHECKED:] != exact.topk(_NEIGHBOURS, largest=False).indices
        peer()
        calls, wait = {"CUDA": own, "torch": peer}, torch.cuda.synchronize
        entrants = {x: Contender(wall_seconds(y, wait), y) for x, y in calls.items()}
        return paired(entrants), float(wrong.float().mean())
