"""Checks that `accelerate` takes no product of torch's on which it loses.

`python -m bench.torch_choices` draws products, times each with and without the hooks, and lists
them by their ratio. With `--everything` it takes all of them, which shows where the limits belong.
"""

from __future__ import annotations

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch

import cachegemm
from cachegemm._backends import cpu
from cachegemm._integrations.accelerate import _hooks, _torch
from cachegemm.lab._timing import ratios, take_turns

TYPES = ("float32", "float32", "float32", "float64", "complex64", "float16", "bfloat16", "int32")
ROUNDS, BURST_SECONDS = 5, 0.003
MOST_WORK = {"float16": 2e7, "bfloat16": 2e7, "int32": 2e7}  # torch takes long over these


def _draw(rng: random.Random, dtype: str) -> tuple[str, float, Callable[[], object]]:
    def side(most: int) -> int:
        size = round(most ** rng.random())
        return size if size < 32 or rng.random() < 0.3 else size // 32 * 32

    def operand(*shape: int) -> torch.Tensor:
        return (torch.randn(shape) * 3).to(getattr(torch, dtype))

    while True:
        members = side(512) if rng.random() < 0.2 else 1
        m, n, k = side(2048), side(4096), side(4096)
        if 1e3 < members * m * n * k < MOST_WORK.get(dtype, 1e9) and members * n * max(m, k) < 2e7:
            break
    form, stack = rng.choice(["NN", "NT", "NT", "TN"]), [members] * (members > 1)
    a = operand(*stack, m, k) if form[0] == "N" else operand(*stack, k, m).mT
    b = operand(*stack, k, n) if form[1] == "N" else operand(*stack, n, k).mT
    call = partial(torch.matmul, a, b)
    if members == 1 and m == 1 and rng.random() < 0.3:
        form, call = f"{form} mv", partial(torch.mv, b.T, a[0])
    elif members == 1 and form == "NT":
        call = partial(torch.addmm, operand(n), a, b)
    return f"{dtype} {members}x {m}x{n}x{k} {form}", members * m * n * k, call


def _ratio(call: Callable[[], object]) -> float:
    def timer(mode: str | None, count: int) -> float:
        _torch.switch(mode)
        call()
        start = time.perf_counter()
        for _ in range(count):
            call()
        return time.perf_counter() - start

    count = math.ceil(BURST_SECONDS / timer(None, 1))
    timers = {"torch": partial(timer, None, count), "ours": partial(timer, "standard", count)}
    return statistics.median(ratios(*take_turns(timers, ROUNDS).values()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.torch_choices", description=__doc__)
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--type", nargs="+", default=TYPES)
    parser.add_argument("--everything", action="store_true")
    options = parser.parse_args()
    rng, rows = random.Random(options.seed), []
    with cachegemm.accelerate(mode="standard"):
        _hooks.switch("standard", everything=options.everything)
        for _ in range(options.cases):
            name, work, call = _draw(rng, rng.choice(options.type))
            for threads in sorted({1, cachegemm.get_num_threads()}):
                torch.set_num_threads(threads)
                _torch.switch("standard")
                before = cpu.products()
                call()
                if cpu.products() > before:
                    rows.append((_ratio(call), name, threads, work))
    for ratio, name, threads, work in sorted(rows):
        print(f"{ratio:7.2f}  {name}, {threads} threads, {work:.1e} multiply-adds")
    mean = statistics.geometric_mean(row[0] for row in rows)
    losses = sum(row[0] < 0.95 for row in rows)
    print(f"{len(rows)} taken, at a geometric mean of {mean:.2f}; {losses} under 0.95")


if __name__ == "__main__":
    main()
