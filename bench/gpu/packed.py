"""The scoreboard's cases of packed weights and of search. They run on torch tensors alone."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import cachegemm
from cachegemm.lab._timing import take_turns

from .workloads import GRAPH_ROUNDS, ROTATED_BYTES, Times, _error, _normal, graph_of, rotated

_MANY_ROWS, _FEW_CALLS = 1000, 4  # a graph of such products is long enough with so few
_NEIGHBOURS, _CHECKED = 10, 8
_PEER_QUERIES = 2000  # at a time, since all their scores have to fit


@functools.lru_cache(maxsize=1)
def _weights(dtype: str, kind: str, n: int, k: int) -> tuple[list[Any], list[Any], Any]:
    """Return torch's weights, enough packed ones to overflow the cache, and the first's values."""
    import torch

    def packed(w: Any) -> Any:
        if kind == "int8":
            return (w * 30).clamp(-127, 127).to(torch.int8).T
        return cachegemm.quantize(w, int(kind), trans_b=True)

    plain = rotated(dtype, n, k)
    own = [packed(plain[0])]
    own += [packed(plain[0]) for _ in range(ROTATED_BYTES // own[0].nbytes)]
    return plain, own, cachegemm.gemm(torch.eye(k, device="cuda"), own[0])


class PackedLayer(NamedTuple):
    """Rows times weights of 4 or 8 bits, or of plain int8, against the same layer in `dtype`."""

    dtype: str
    shape: tuple[int, int, int]
    weights: str
    mode: str

    @property
    def name(self) -> str:
        return "x".join(map(str, self.shape)) + f" {self.weights}-bit" * self.weights.isdecimal()

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.shape)

    def run(self, paired: Any) -> tuple[Times, float]:
        import torch

        m, n, k = self.shape
        x, (plain, packed, values) = (
            _normal(self.dtype, m, k),
            _weights(self.dtype, self.weights, n, k),
        )
        own = functools.partial(cachegemm.gemm, x, dtype=x.dtype, mode=self.mode)
        calls = _FEW_CALLS if m > _MANY_ROWS else len(plain)
        packed = packed * max(calls // len(packed), 1)
        timers = {
            "CUDA": graph_of([functools.partial(own, w) for w in packed[:calls]]),
            "torch": graph_of(
                [functools.partial(torch.nn.functional.linear, x, w) for w in plain[:calls]]
            ),
        }
        return take_turns(timers, GRAPH_ROUNDS), _error(own(packed[0]), x.float() @ values)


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

    def run(self, paired: Any) -> tuple[Times, float]:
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
