"""Checks that `accelerate` takes no product from cuBLAS on which it loses.

`python -m bench.gpu.torch_choices` draws products, and times those that are taken with and without
the hooks, by the wall clock. With `--everything` it takes all, which shows where the limits belong.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import random
import statistics
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import pairwise

import torch

import cachegemm
from cachegemm._integrations.accelerate import _hooks, _torch, _torch_cuda
from cachegemm.lab._timing import speedup, take_turns

from .cases import Case
from .contenders import wall_seconds
from .sweep import BANDWIDTH, RATES, operands

Call = Callable[[], torch.Tensor]

TYPES = ("float16", "bfloat16", "float32", "float32", "float64", "complex64", "complex128")
WEIGHTS = (2, 2, 2, 2, 1.5, 0.7, 0.5)
SHORTEST, MOST_BYTES = 5e-6, 1.5e9  # the first is the least time that the card could need
# For each kind: how often it is drawn, the logarithms of its sides, and its longest time.
KINDS = {
    "stack": (5, (0, 6.5), 1e-3),
    "thin": (3, (5, 15), 1e-3),
    "any": (10, (5, 15), 2e-3),
    "large": (1, (10, 13.5), 4e-2),
}
ROUNDS, BURST_SECONDS = 3, 0.002


def _draw(rng: random.Random) -> tuple[Case, str]:
    """Return a product and a mode."""
    dtype = rng.choices(TYPES, WEIGHTS)[0]
    kind = rng.choices(list(KINDS), [x[0] for x in KINDS.values()])[0]
    size, (_, sides, longest) = getattr(torch, dtype).itemsize, KINDS[kind]
    is_fast = size > 2 and (kind == "large" or (kind == "any" and rng.random() < 0.7))

    def side(low: float, high: float) -> int:
        grain = rng.choice([1, 2, 8, 64, 64]) if low > 4 else 1
        return -(-int(2 ** rng.uniform(low, high)) // grain) * grain

    while True:
        members = side(8, 20) if kind == "stack" else side(1, 9) if rng.random() < 0.1 else 1
        m, n, k = side(0, 6) if kind == "thin" else side(*sides), side(*sides), side(*sides)
        case = Case(dtype, (m, n, k), members, rng.choice(["CC", "CF", "CF", "FC"]))
        traffic = members * (m * k + k * n + m * n) * size
        least = max(case.operations / RATES[dtype], traffic / BANDWIDTH)
        if SHORTEST < least < longest and traffic < MOST_BYTES:
            return case, "fast" if is_fast else "standard"


def _call(case: Case) -> Call:
    a, b = operands(case)
    if case.members == 1 and case.orders == "CF" and case.shape[2] % 3:
        return partial(torch.nn.functional.linear, a, b.T, b[0].clone())
    return partial(torch.matmul, a, b)


def _taken(everything: bool, drawn: list[tuple[Case, str]]) -> Iterator[tuple[Case, str, Call]]:
    for case, mode in drawn:
        call = _call(case)
        with cachegemm.accelerate(mode=mode):
            _hooks.switch(mode, everything=everything)
            _torch_cuda._warm.clear()
            call()
            if _torch_cuda._warm:
                yield case, mode, call


def _compile(everything: bool, drawn: list[tuple[Case, str]]) -> None:
    for _ in _taken(everything, drawn):
        torch.cuda.empty_cache()


def _measure(mode: str, rounds: int, call: Call, reference: Call) -> tuple[float, float]:
    """Return torch's seconds a call, and those over ours."""
    found = call()
    _torch.switch(None)
    expected = reference()
    if not (found - expected).abs().max() <= 0.03 * expected.abs().max():
        raise AssertionError(f"the result of {call} is wrong")
    burst = wall_seconds(call, torch.cuda.synchronize)
    calls = max(2, round(2 * BURST_SECONDS / burst(2)))

    def timer(own: str | None) -> float:
        _torch.switch(own)
        return burst(calls) / calls

    times = take_turns({own: partial(timer, own) for own in (None, mode)}, rounds)
    return statistics.median(times[None]), speedup(*times.values())


def _training_step(dtype: torch.dtype, *widths: int) -> tuple[Call, Call]:
    """Return a step, and the same in float32: in bfloat16, cuBLAS's gradients are 3% off."""
    layers = [torch.nn.Linear(*x, device="cuda", dtype=dtype) for x in pairwise(widths)]
    model = torch.nn.Sequential(*(x for layer in layers for x in (torch.nn.GELU(), layer)))
    inputs = torch.randn(4096, widths[0], device="cuda", dtype=dtype)
    labels = torch.randint(widths[-1], (4096,), device="cuda")

    def step(model: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy(model(inputs), labels, reduction="sum")
        return torch.autograd.grad(loss, [*model.parameters()])[0]

    return partial(step, model, inputs), partial(step, deepcopy(model).float(), inputs.float())


def _programs() -> dict[str, tuple[str, int, Call, Call]]:
    tiny = _call(Case("float32", (4, 4, 4), 1, "CC"))
    head = _training_step(torch.bfloat16, 768, 3072, 768, 50257)
    layers = _training_step(torch.float32, 1024, 4096, 4096, 1000)
    return {
        "4x4 matrices": ("standard", 51, tiny, tiny),
        "training GPT-2's last layers in bfloat16": ("standard", 7, *head),
        "training a float32 perceptron": ("fast", 7, *layers),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.torch_choices", description=__doc__)
    parser.add_argument("--cases", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--everything", action="store_true")
    options = parser.parse_args()
    rng, cores = random.Random(options.seed), min(os.cpu_count() or 1, 14)
    drawn = [_draw(rng) for _ in range(options.cases)]
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        pool.map(partial(_compile, options.everything), [drawn[i::cores] for i in range(cores)])
    ratios = []
    for case, mode, call in _taken(options.everything, drawn):
        seconds, ratio = _measure(mode, ROUNDS, call, call)
        ratios.append(ratio)
        shape = "x".join(map(str, case.shape))
        print(f"{ratio:6.2f} {seconds * 1e6:8.1f} us", mode, case.dtype, case.members, shape,
              case.orders, call.func.__name__, flush=True)  # fmt: skip
    mean, losses = statistics.geometric_mean(ratios), sum(x < 0.95 for x in ratios)
    print(f"{len(ratios)} taken, at a geometric mean of {mean:.2f}; {losses} under 0.95")
    for name, (mode, *program) in _programs().items():
        with cachegemm.accelerate(mode=mode):
            seconds, ratio = _measure(mode, *program)
        print(f"{name}, {mode}: {ratio:.2f} of torch's {seconds * 1e6:.0f} us")


if __name__ == "__main__":
    main()
