"""The scoreboard's cases that are not one product in a loop. They run on torch tensors."""

from __future__ import annotations

import dataclasses
import functools
import math
import random
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import cachegemm
from cachegemm.lab._timing import take_turns

ROTATED_BYTES = 200_000_000  # of a layer's weights, which is several times the cache
GRAPH_CALLS, GRAPH_ROUNDS = 24, 9
LENGTHS, LENGTH_ROUNDS = 300, 5

Times = dict[str, list[float]]  # each contender's seconds a call, round by round


def _normal(dtype: str, *shape: int) -> Any:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")


def _error(found: Any, expected: Any) -> float:
    return float((found - expected).norm() / expected.norm())


def graph_of(calls: list[Callable[[], Any]]) -> Callable[[], float]:
    """Return what replays the calls as one CUDA graph, and gives the device's seconds a call."""
    import torch

    for call in calls[:2]:
        call()
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        calls[0]()  # cuBLAS has a workspace for each stream
        graph.capture_begin()
        for call in calls:
            call()
        graph.capture_end()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def seconds() -> float:
        graph.replay()  # which keeps the device busy while the host queues the rest
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / len(calls)

    torch.cuda.synchronize()
    return seconds


def rotated(dtype: str, n: int, k: int) -> list[Any]:
    """Return the weights for each call of a graph."""
    first = _normal(dtype, n, k)
    count = math.ceil(ROTATED_BYTES / first.nbytes)
    weights = [first, *(_normal(dtype, n, k) for _ in range(min(count, GRAPH_CALLS) - 1))]
    return weights * (GRAPH_CALLS // len(weights))


class Layer(NamedTuple):
    """Rows times weights that the cache does not hold, by the device's time in a CUDA graph."""

    dtype: str
    shape: tuple[int, int, int]
    mode: str = "standard"

    @property
    def name(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.shape)

    def run(self, paired: Any, queue: Any) -> tuple[Times, float]:
        import torch

        m, n, k = self.shape
        x, weights = _normal(self.dtype, m, k), rotated(self.dtype, n, k)
        own = functools.partial(cachegemm.gemm, trans_b=True, mode=self.mode)
        timers = {
            name: graph_of([functools.partial(product, x, w) for w in weights])
            for name, product in {"CUDA": own, "torch": torch.nn.functional.linear}.items()
        }
        error = _error(own(x, weights[0]), x.float() @ weights[0].float().T)
        return take_turns(timers, GRAPH_ROUNDS), error


class Lengths(NamedTuple):
    """Sequence lengths that neither library has seen, through four layers, by the wall clock."""

    dtype: str
    layers: tuple[tuple[int, int], ...]  # each one's n and k
    longest: int

    @property
    def name(self) -> str:
        return f"up to {self.longest} rows of {self.layers[0][1]}"

    @property
    def operations(self) -> float:
        return self.longest * statistics.mean(n * k for n, k in self.layers)

    def run(self, paired: Any, queue: Any) -> tuple[Times, float]:
        import torch

        from cachegemm._backends.gpu.runtime import _recordings, cuda

        weights = [_normal(self.dtype, *layer) for layer in self.layers]
        inputs = [_normal(self.dtype, self.longest, k) for _, k in self.layers]
        lengths = random.Random(0).sample(range(1, self.longest), LENGTHS * LENGTH_ROUNDS)
        own = functools.partial(cachegemm.gemm, trans_b=True)
        with cuda.open_stream(None, {}) as stream:
            engine = stream.engine

        def through(product: Any, rows: list[int]) -> float:
            pairs = [(x[:m], w) for m in rows for x, w in zip(inputs, weights, strict=True)]
            torch.cuda.synchronize()
            start = time.perf_counter()
            for x, w in pairs:
                product(x, w)
            torch.cuda.synchronize()
            return (time.perf_counter() - start) / len(pairs)

        def timer(product: Any) -> Callable[[], float]:
            rounds = (lengths[i::LENGTH_ROUNDS] for i in range(LENGTH_ROUNDS))

            def seconds() -> float:
                # With new traits, cachegemm has no plan and no kernel but those on disk.
                engine.traits = dataclasses.replace(engine.traits)
                _recordings.forget()
                through(product, [self.longest] * 2)
                return through(product, next(rounds))

            return seconds

        through(own, lengths)  # which compiles
        timers = {"CUDA": timer(own), "torch": timer(torch.nn.functional.linear)}
        times, x = take_turns(timers, LENGTH_ROUNDS), inputs[0][: lengths[-1]]
        return times, _error(own(x, weights[0]), x.float() @ weights[0].float().T)


class Einsum(NamedTuple):
    """One call of `einsum` in a loop. Either library may return its result in any order."""

    dtype: str
    subscripts: str
    sizes: tuple[int, ...]  # of the letters, in alphabetical order

    @property
    def name(self) -> str:
        return f"{self.subscripts} {'x'.join(map(str, self.sizes))}".replace(",", " ")

    @property
    def operations(self) -> int:
        return 2 * math.prod(self.sizes)

    def run(self, paired: Any, queue: Any) -> tuple[Times, float]:
        import torch

        from .contenders import Contender, wall_seconds

        sizes = dict(zip(sorted({*self.subscripts} - {*",->"}), self.sizes, strict=True))
        terms = self.subscripts.split("->")[0].split(",")
        operands = [_normal(self.dtype, *(sizes[x] for x in term)) for term in terms]
        calls = {
            name: functools.partial(library.einsum, self.subscripts, *operands)
            for name, library in {"CUDA": cachegemm, "torch": torch}.items()
        }
        wide = torch.promote_types(operands[0].dtype, torch.float32)
        expected = torch.einsum(self.subscripts, *(x.to(wide) for x in operands))
        error = max(_error(calls["CUDA"](), expected) for _ in range(3))
        wait = torch.cuda.synchronize
        return paired({x: Contender(wall_seconds(y, wait), y) for x, y in calls.items()}), error
