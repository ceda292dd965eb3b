"""Checks that `accelerate` takes no product on which it loses: `python -m bench.choices`.

It draws products of every type, shape and layout, and times those that are taken against numpy.
"""

from __future__ import annotations

import argparse
import math
import os
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, partial

# As under `cachegemm run`. While OpenBLAS's idle threads spin, no threaded product is taken.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "18"

import numpy as np

import cachegemm
from cachegemm._backends import cpu
from cachegemm.lab._timing import burst, speedup, take_turns

from .report import FLOOR, table

ELEMENTS = 3_000_000  # in an operand or a result, at most
ROUNDS, BURST_SECONDS = 6, 0.0005
FLOATS = ("float32", "float64") * 3 + ("complex64", "complex128")
OTHERS = ("bool", "int8", "int16", "int32", "int64", "int64", "float16")


@cache
def _values(dtype: str) -> np.ndarray:
    values = np.random.default_rng(0).random(4 * ELEMENTS, "float32")
    return (values > 0.8 if dtype == "bool" else values * 4).astype(dtype)


def _size(rng: random.Random, *limits: int) -> int:
    return round(rng.choice(limits) ** rng.random())


def _array(rng: random.Random, dtype: str, shape: tuple[int, ...], second: bool) -> np.ndarray:
    values = _values(dtype)[2 * ELEMENTS * second :: rng.choice([1] * 11 + [2])]
    line = values[: math.prod(shape)]
    if rng.random() < 0.6:
        return line.reshape(shape)
    return line.reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2)


def _draw(rng: random.Random) -> tuple[str, Callable[[], object], str] | None:
    """Return a product's kind, the call and a description; or None for one that is too large."""
    dtype = rng.choice(rng.choice([FLOATS, FLOATS, OTHERS]))
    form = rng.choice(["matrices"] * 4 + ["stacks", "dot of tensors", "einsum", "einsum", "chain"])
    stack = () if form in ("matrices", "chain") else (_size(rng, 4, 20_000),)
    m, n, k = (_size(rng, *((8, 40, 300) if stack else (64, 3000, 100_000))) for _ in range(3))
    members, by_blas = math.prod(stack), dtype in FLOATS and form in ("matrices", "stacks")
    turns = members * m * n * k * (n if form == "chain" else 1)
    if turns > (1e8 if by_blas else 3e6) or members * max(m * k, k * n, m * n, n * n) > ELEMENTS:
        return None
    shared = form == "dot of tensors" or rng.random() < 0.25
    shapes = [(*stack, m, k), (*(() if shared else stack), k, n), (n, n)]
    arrays = [_array(rng, dtype, x, i > 0) for i, x in enumerate(shapes[: 2 + (form == "chain")])]
    function = {
        "matrices": rng.choice([np.matmul, np.dot]),
        "stacks": np.matmul,
        "dot of tensors": np.dot,
        "einsum": partial(np.einsum, "...ij,...jk->...ik"),
        "chain": partial(np.einsum, "ij,jk,kl->il"),
    }[form]
    operands = ", ".join(
        f"{x.shape} by {tuple(s // x.itemsize for s in x.strides)}" for x in arrays
    )
    kind = f"{form}, {'BLAS types' if dtype in FLOATS else 'other types'}"
    return kind, partial(function, *arrays), f"{form}, {dtype}, {operands}"


def _ratio(call: Callable[[], object]) -> float:
    def turn(context: Callable) -> float:
        with context():
            call()
            return burst(call, BURST_SECONDS)

    timers = {x: partial(turn, x) for x in (nullcontext, cachegemm.accelerate)}
    return speedup(*take_turns(timers, ROUNDS).values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.choices", description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, end = random.Random(options.seed), time.monotonic() + options.seconds
    ratios = defaultdict(list)
    np.seterr(all="ignore")
    while time.monotonic() < end:
        if not (drawn := _draw(rng)):
            continue
        kind, call, description = drawn
        with cachegemm.accelerate():
            before = cpu.products()
            call()
        if cpu.products() > before:
            ratios[kind].append(_ratio(call))
            if ratios[kind][-1] < FLOOR:
                print(f"{ratios[kind][-1]:.2f}  {description}", flush=True)
    lines = [
        [kind, len(x), f"{statistics.median(x):.1f}", sum(r < FLOOR for r in x), f"{min(x):.2f}"]
        for kind, x in sorted(ratios.items())
    ]
    print(table(["Products", "Taken", "Median ratio", f"Under {FLOOR}", "Lowest"], lines))


if __name__ == "__main__":
    main()
