"""Every pair of types in every mode, against torch with a cast: `python -m bench.gpu.pairs`."""

from __future__ import annotations

import argparse
import itertools
import multiprocessing
import statistics
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch

import cachegemm
from cachegemm._base import _dtypes, _options
from cachegemm.lab._timing import speedup, take_turns

from .. import pages, records
from . import tables
from .contenders import wall_seconds

SIDE, CALLS, ROUNDS, SLOW = 3072, 2, 3, 0.7
# Of integers, by their bytes. Sums then fit in their type, and are exact in float64 too.
_LIMITS = {1: 128, 2: 800, 4: 800, 8: 1 << 20}


class Pair(NamedTuple):
    a: str
    b: str
    mode: str


def _is_exact(name: str) -> bool:
    return _dtypes.KINDS[name] <= _dtypes.Kind.INTEGER


def pairs() -> Iterator[Pair]:
    """Integers have the same kernels in every mode."""
    for a, b in itertools.product(_dtypes.TYPES, repeat=2):
        for mode in _options.MODES[: 1 if _is_exact(a) and _is_exact(b) else None]:
            yield Pair(a, b, mode)


def _operand(name: str) -> torch.Tensor:
    dtype = getattr(torch, name)
    if not _is_exact(name):
        return torch.randn(SIDE, SIDE, dtype=dtype, device="cuda")
    limit = 2 if name == "bool" else _LIMITS[dtype.itemsize]
    return torch.randint(limit, (SIDE, SIDE), device="cuda").to(dtype)


def _by_torch(pair: Pair, a: torch.Tensor, b: torch.Tensor, result: Any) -> Callable[[], Any]:
    """Return torch's fastest way to such a result. It is exact for sums under 2**53."""
    if not (_is_exact(pair.a) and _is_exact(pair.b)) or result.is_floating_point:
        return lambda: a.to(result) @ b.to(result)
    if {pair.a, pair.b} <= {"bool", "int8"}:
        return lambda: torch._int_mm(a.view(torch.int8), b.view(torch.int8)).to(result)
    return lambda: (a.double() @ b.double()).to(result)


def _calls(pair: Pair) -> tuple[Callable[[], Any], Callable[[], Any]]:
    a, b = _operand(pair.a), _operand(pair.b).T
    own = partial(cachegemm.gemm, a, b, mode=pair.mode)
    found = own()
    rival = _by_torch(pair, a, b, found.dtype)
    found, expected = (x.to(torch.complex64) for x in (found, rival()))
    if not (found - expected).norm() <= 0.01 * expected.norm():
        raise AssertionError(f"the result of {pair} is wrong")
    return own, rival


def _compile(pair: Pair) -> None:
    _calls(pair)


def ratio(pair: Pair) -> float:
    timers = (partial(wall_seconds(x, torch.cuda.synchronize), CALLS) for x in _calls(pair))
    times = take_turns(dict(zip(("own", "rival"), timers, strict=True)), ROUNDS)
    return speedup(times["rival"], times["own"])


def record_of(ratios: dict[Pair, float]) -> records.Record:
    rows = []
    for mode in _options.MODES:
        own = {pair: x for pair, x in ratios.items() if pair.mode == mode}
        worst = min(own, key=own.__getitem__)
        rows.append(
            {
                "mode": mode,
                "pairs": str(len(own)),
                "mean": f"{statistics.geometric_mean(own.values()):.2f}",
                "slow": str(sum(x < SLOW for x in own.values())),
                "worst": f"{worst.a} by {worst.b}: {own[worst]:.2f}",
            }
        )
    return records.Record({"side": str(SIDE)}, rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.pairs", description=__doc__)
    parser.add_argument("--write", action="store_true", help="record it, and rewrite the docs")
    options = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = False
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as workers:
        list(workers.map(_compile, pairs(), chunksize=4))
    ratios = {pair: ratio(pair) for pair in pairs()}
    for pair, found in ratios.items():
        if found < SLOW:
            print(*pair, f"{found:.2f}")
    print(tables.pairs(record := record_of(ratios)))
    if options.write:
        records.add("gpu-pairs", record, torch.cuda.get_device_name())
        pages.write_tables()


if __name__ == "__main__":
    main()
