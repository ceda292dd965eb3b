"""The short benchmark: a few typical products, checked, and timed beside numpy."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import gemm, plan
from .._base import _dtypes
from .._machine._native import in_default_float_mode
from . import _guards, _load, _steps, _timing, _verify
from ._gpu import Gpu, open_gpu
from ._report import Progress, Report, machine_name, part, silent

NUMPY_LOOP_FLOPS = 3e8  # numpy's rate on the types for which it has no BLAS
BUDGET_SECONDS = 10.0


class Case(NamedTuple):
    m: int
    n: int
    k: int
    dtype: str
    stack: tuple[int, ...] = ()


CPU_CASES = [
    *(Case(side, side, side, "float32") for side in (8, 64, 256, 1024, 2048)),
    Case(1024, 1024, 1024, "float64"),
    Case(512, 512, 512, "complex64"),
    Case(4, 4096, 4096, "float32"),
    Case(4, 4, 4, "float32", (100_000,)),
    Case(256, 256, 256, "float16"),
    Case(256, 256, 256, "int32"),
]
GPU_SIDES, EMULATED_SIDES = (512, 1024, 2048, 4096), (256, 512, 1024)


@dataclass(frozen=True)
class BenchRecord:
    shape: str
    dtype: str
    gops: float  # numpy arrays in and out
    spread: float
    numpy_gops: float
    speedup: float
    verdict: str
    resident_gops: float | None  # with the operands on the device


def _cases(shapes: Sequence[Sequence[int]] | None, dtype: Any, gpu: Gpu | None) -> list[Case]:
    if not (shapes or dtype or gpu):
        return CPU_CASES
    element = _dtypes.named(dtype or "float32")
    sides = GPU_SIDES if gpu and not gpu.is_cpu else EMULATED_SIDES
    cases = []
    for shape in shapes or [[side] for side in (sides if _has_blas(element.name) else (128, 256))]:
        if len(shape) not in (1, 3):
            raise ValueError(f"a size is N or MxNxK, not {'x'.join(map(str, shape))}")
        m, n, k = (_guards.count(side, "size") for side in (list(shape) * 3)[:3])
        cases.append(Case(m, n, k, element.name))
    return list(dict.fromkeys(cases))


def _has_blas(dtype: str) -> bool:
    return np.dtype(dtype).char in "fdFD"


def _check_cost(cases: list[Case], gpu: Gpu | None) -> None:
    what = "size " + ", ".join(f"{x.m}x{x.n}x{x.k}" for x in cases)
    sizes = [
        np.dtype(x.dtype).itemsize * y for x in cases for y in (x.m * x.k, x.k * x.n, x.m * x.n)
    ]
    _guards.fits(what, sum(sizes) + 2 * max(sizes))
    if gpu:
        gpu.check_fits(what, *sizes)
    rates = (_guards.cpu_flops() / 2 if _has_blas(x.dtype) else NUMPY_LOOP_FLOPS for x in cases)
    _guards.ends(
        what, sum(2 * x.m * x.n * x.k / rate for x, rate in zip(cases, rates, strict=True))
    )


def _calls(case: Case, gpu: Gpu | None, mode: str | None) -> dict[str, _timing.Call]:
    m, n, k, dtype, stack = case
    shapes = [(*stack, m, k), (*stack, k, n), (*stack, m, n)]
    buffers = _steps.random_buffers(*(int(np.prod(x)) for x in shapes), dtype=dtype)
    a, b, c = (x.reshape(shape) for x, shape in zip(buffers, shapes, strict=True))
    keywords: dict[str, Any] = {"device": gpu.queue} if gpu else {}
    if mode:
        keywords["mode"] = mode
    calls: dict[str, _timing.Call] = {
        "gemm": partial(gemm, a, b, c, **keywords),
        "numpy": partial(np.matmul, a, b, c),
    }
    for name, call in calls.items():
        c.fill(1)
        call()
        _verify.check(name, a, b, c)
    if gpu:
        resident = _steps.dense(m, n, k, gpu.upload(buffers))
        calls["resident"] = _steps.checked(gpu.gemm_step("gemm", mode), resident)
    return calls


def _record(case: Case, times: dict[tuple[str, Case], _timing.Rounds]) -> BenchRecord:
    m, n, k, dtype, stack = case
    operations = (8 if dtype.startswith("complex") else 2) * m * n * k * int(np.prod(stack))
    ours, numpy, resident = times["gemm", case], times["numpy", case], times.get(("resident", case))
    comparison = _timing.compare(numpy, ours)
    return BenchRecord(
        shape="".join(f"{count:,} of " for count in stack) + f"{m}x{n}x{k}",
        dtype=dtype,
        gops=_timing.gflops(operations, ours),
        spread=_timing.spread(ours),
        numpy_gops=_timing.gflops(operations, numpy),
        speedup=comparison.speedup,
        verdict=comparison.verdict,
        resident_gops=_timing.gflops(operations, resident) if resident else None,
    )


@_load.watched
@in_default_float_mode
def bench(
    shapes: Sequence[Sequence[int]] | None = None,
    *,
    dtype: Any = None,
    mode: str | None = None,
    backend: str | None = None,
    device: Any = None,
    progress: Progress = silent,
) -> Report[BenchRecord]:
    """Time `gemm` beside `numpy.matmul`, on shapes `[n]` or `[m, n, k]`, or on typical ones."""
    gpu = open_gpu(backend, device)
    cases = _cases(shapes, dtype, gpu)
    _check_cost(cases, gpu)
    one = np.ones((1, 1), cases[0].dtype)
    plan(one, one, mode=mode, device=gpu and gpu.queue)  # refuses a type that the device lacks
    records = []
    for done, case in enumerate(cases):
        stage = part(progress, done / len(cases), (done + 1) / len(cases))
        stage(f"checking {case.m}x{case.n}x{case.k} {case.dtype}", 0)
        calls = {(name, case): call for name, call in _calls(case, gpu, mode).items()}
        records.append(_record(case, _timing.interleave(calls, stage, BUDGET_SECONDS / len(cases))))
    tally = _timing.tally([x.verdict for x in records], "cases")
    finding = f"Every result passed its check; {tally}."
    if kernels := os.environ.get("OPENBLAS_CORETYPE"):
        finding += f" OPENBLAS_CORETYPE holds numpy to its {kernels} kernels, which may be slower."
    settings = {"mode": mode, "numpy": np.__version__}
    return Report("bench", machine_name(gpu), settings, records, finding)
