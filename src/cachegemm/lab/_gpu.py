"""Runs the experiments' kernels on an OpenCL device."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache, partial
from importlib.resources import files
from typing import Any

import numpy as np

from .. import gemm, to_device
from .._base import _options
from .._base._dtypes import Array, DType
from . import _guards, _steps, _timing
from ._steps import FLOAT_BYTES, Matrix, Product, Step
from ._timing import Call

PART = 4  # as in teaching.cl
CHAINS = 8  # as many sums hide the latency of a GPU's multiply-adds, and of a CPU's
UNIT_ITEMS = 8192  # work-items that fill a compute unit several times over
FMA_STEPS, COPIED_BYTES, CEILING_TRIES = 4096, 1 << 28, 5


class Gpu:
    """One device. Calls that it hands out return when the device has finished."""

    def __init__(self, device: Any) -> None:
        from .._backends.gpu import _tuning

        self.queue = _tuning.queue(device)  # says what to install, before pyopencl is imported
        import pyopencl.array

        self.cl: Any = pyopencl
        self.overridden: Callable[..., AbstractContextManager[None]] = _tuning.overridden
        self.tile_names: Callable[[DType], list[str]] = partial(
            _tuning.tile_names, device=self.queue
        )
        self.handle = handle = self.queue.device
        self.name: str = handle.name.strip()
        self.is_cpu = bool(handle.type & self.cl.device_type.CPU)
        self.flops = _guards.cpu_flops() / 4 if self.is_cpu else _guards.GPU_FLOPS
        self._side = next(side for side in (16, 8, 4, 1) if side**2 <= handle.max_work_group_size)
        self._width = min(max(handle.native_vector_width_float, 4), 16)
        self._program = cache(self._build)

    def check_fits(self, what: str, *buffer_bytes: int) -> None:
        _guards.fits(what, sum(buffer_bytes), self.handle.global_mem_size, self.name)
        largest = self.handle.max_mem_alloc_size
        _guards.fits(what, max(buffer_bytes), largest, f"the largest buffer of {self.name}")

    def upload(self, buffers: list[Array]) -> list[Any]:
        return [to_device(buffer, self.queue) for buffer in buffers]

    def stand_ins(self, m: int, n: int, k: int, dtype: DType) -> list[Any]:
        """Return operands for `plan`: on the device if they fit there, else on the host."""
        if max(m * k, k * n) * dtype.itemsize > self.handle.max_mem_alloc_size:
            return _steps.stand_ins(m, n, k, dtype)
        return [self.cl.array.empty(self.queue, shape, dtype) for shape in ((m, k), (k, n))]

    def _build(self, file: str, padding: int = 0) -> Any:
        source = files(__package__).joinpath(file).read_text()
        options = f"-DSIDE={self._side} -DPADDING={padding} -DCHAINS={CHAINS}"
        options += f" -DVECTOR=float{self._width}"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", self.cl.CompilerWarning)  # some drivers always log
            return self.cl.Program(self.queue.context, source).build(options)

    def _timed(self, enqueue: Call) -> Call:
        def once() -> None:
            enqueue()
            self.queue.finish()

        def device_seconds(count: int) -> float:
            """Let the calls pile up behind a gate, and start the clock as it opens."""
            gate = self.cl.UserEvent(self.queue.context)
            self.cl.enqueue_barrier(self.queue, [gate])
            try:
                for _ in range(count):
                    enqueue()
            finally:
                start = time.perf_counter()
                gate.set_status(self.cl.command_execution_status.COMPLETE)
            self.queue.finish()
            return time.perf_counter() - start

        return _timing.DeviceCall(once, device_seconds)

    def _launch(self, kernel: Any, grid: tuple[int, int], *arguments: Any) -> Call:
        """Return a call that queues a work-item for each column and row of `grid`."""
        group = (self._side, self._side)
        items = tuple(-(-count // self._side) * self._side for count in grid)
        return partial(kernel, self.queue, items, group, *arguments)

    def _teaching(self, name: str, x: Product, *, part: int = 1, padding: int = 0) -> Call:
        kernel = self.cl.Kernel(self._program("teaching.cl", padding), name)
        m, n, k = x.c.rows, x.c.columns, x.a.columns
        matrices = [value for y in x for value in (y.buffer.data, np.int64(y.ld))]
        starts = (np.int32(y.offset) for y in x)
        grid = (-(-n // part), -(-m // part))
        return self._launch(kernel, grid, *map(np.int32, (m, n, k)), *matrices, *starts)

    def _transposed(self, x: Product) -> Call:
        k, n = x.b.rows, x.b.columns
        [scratch] = self.upload([np.empty(n * k, np.float32)])
        kernel = self.cl.Kernel(self._program("teaching.cl", 0), "transpose")
        source = (x.b.buffer.data, np.int64(x.b.ld), np.int32(x.b.offset))
        transpose = self._launch(kernel, (n, k), np.int32(n), np.int32(k), *source, scratch.data)
        multiply = self._teaching("transposed", x._replace(b=Matrix(scratch, n, k, k)))
        return lambda: (transpose(), multiply())

    def teaching_steps(self) -> list[Step]:
        def step(
            name: str, rows: int, bind: Callable[..., Call], *kernel: str, **more: int
        ) -> Step:
            return Step(name, lambda x: self._timed(bind(*kernel, x, **more)), rows)

        side, tile, teaching = self._side, self._side * PART, self._teaching
        return [
            step("one item per element", side, teaching, "per_element"),
            step("transposed b", tile, self._transposed),
            step("local tiles", side, teaching, "local_tiles"),
            step("register blocks", tile, teaching, "register_blocks", part=PART),
            step("bank padding", tile, teaching, "register_blocks", part=PART, padding=1),
        ]

    def gemm_step(self, name: str, mode: str | None = "standard", **overrides: Any) -> Step:
        def multiply(*views: Any) -> None:
            with self.overridden(**overrides):
                gemm(*views, mode=mode)

        return Step(name, lambda x: self._timed(partial(multiply, *x.views())))

    def ceilings(self) -> tuple[float, float]:
        """Measure float32 operations a second, and bytes a second through global memory."""
        program = self._program("ceilings.cl", 0)
        vectors = min(COPIED_BYTES, self.handle.max_mem_alloc_size) // (self._width * FLOAT_BYTES)
        items = min(UNIT_ITEMS * self.handle.max_compute_units, vectors - CHAINS)
        buffers = self.upload([np.zeros(vectors * self._width, np.float32)] * 2)

        def seconds(name: str, count: int, *scalars: Any) -> float:
            kernel, memory = self.cl.Kernel(program, name), [x.data for x in buffers]
            run = partial(kernel, self.queue, (count,), None, *scalars, *memory)
            return min(_timing.sample(self._timed(run)) for _ in range(CEILING_TRIES))

        arithmetic = seconds("multiply_add", items, np.int32(FMA_STEPS), np.float32(0.5))
        operations = 2 * self._width * CHAINS * FMA_STEPS * items
        return operations / arithmetic, 2 * buffers[0].nbytes / seconds("copy", vectors)


def open_gpu(backend: Any, device: Any) -> Gpu | None:
    """Return the device that gemm's `backend` and `device` name, or None for the CPU."""
    name = None if backend is None else _options.choice(backend, ("cpu", "opencl"), "backend")
    if name == "cpu" and device is not None:
        raise ValueError(f'device={device!r} names an OpenCL device, but backend is "cpu"')
    return Gpu(device) if name == "opencl" or device is not None else None
