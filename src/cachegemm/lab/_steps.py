"""The kernels that experiments compare, behind one interface; and those that run on the CPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import cache_info, gemm
from .._backends import cpu
from .._base._dtypes import Array, Kind, kind
from . import _timing, _verify
from ._timing import Call

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

FLOAT_BYTES = 4  # the teaching kernels multiply float32


class Matrix(NamedTuple):
    """Rows that lie `ld` elements apart in a flat buffer, on the host or on a device."""

    buffer: Any
    rows: int
    columns: int
    ld: int
    offset: int = 0

    def view(self) -> Any:
        span = self.buffer[self.offset : self.offset + self.rows * self.ld]
        return span.reshape(self.rows, self.ld)[:, : self.columns]


class Product(NamedTuple):
    """c = a @ b."""

    a: Matrix
    b: Matrix
    c: Matrix

    @property
    def operations(self) -> int:
        return 2 * self.c.rows * self.c.columns * self.a.columns

    def views(self) -> list[Any]:
        return [matrix.view() for matrix in self]

    def top(self, rows: int) -> Product:
        """Return the product that gives the first rows of c."""
        return Product(self.a._replace(rows=rows), self.b, self.c._replace(rows=rows))

    def on(self, buffers: list[Any]) -> Product:
        return Product(*(x._replace(buffer=y) for x, y in zip(self, buffers, strict=True)))


def dense(m: int, n: int, k: int, buffers: list[Any]) -> Product:
    a, b, c = buffers
    return Product(Matrix(a, m, k, k), Matrix(b, k, n, n), Matrix(c, m, n, n))


class Step(NamedTuple):
    name: str
    bind: Callable[[Product], Call]
    # A slow kernel may be timed on the first rows alone, this many at least: all rows cost alike.
    least_rows: int | None = None


def random_buffer(count: int, dtype: DTypeLike = np.float32, seed: int = 0) -> Array:
    """Return random values of both signs, starting on a cache line."""
    element, line, random = np.dtype(dtype), cache_info().l1.line, np.random.default_rng(seed)
    memory = np.empty(count * element.itemsize + line, np.uint8)
    values: Array = memory[-cpu.address(memory) % line :][: count * element.itemsize].view(element)
    if kind(element) <= Kind.INTEGER:
        values[...] = (
            random.integers(-1, 1, count, np.int8)
            if element.kind == "b"
            else (random.integers(-100, 101, count, np.int8))
        )
    else:
        parts = values.view(values.real.dtype)
        parts[...] = random.random(parts.size, np.float32) - np.float32(0.5)
    return values


def random_buffers(*counts: int, dtype: DTypeLike = np.float32) -> list[Array]:
    return [random_buffer(count, dtype, seed) for seed, count in enumerate(counts)]


def _on_host(matrix: Matrix) -> Array:
    if not isinstance(matrix.buffer, np.ndarray):
        matrix = matrix._replace(
            buffer=matrix.buffer[: matrix.offset + matrix.rows * matrix.ld].get()
        )
    view: Array = matrix.view()
    return view


def checked(step: Step, product: Product) -> Call:
    """Return the step's call on the product, having run it once and checked the result."""
    call = step.bind(product)
    # Another step may have left the right answer there. A device array's `fill` builds a kernel.
    used = product.c.buffer[: product.c.offset + product.c.rows * product.c.ld]
    used[:] = np.ones(used.shape, used.dtype)
    call()
    _verify.check(step.name, *map(_on_host, product))
    return call


def affordable_rows(step: Step, product: Product, seconds: float) -> int:
    """Return how many rows of the product the step computes in about `seconds`."""
    whole = product.c.rows
    rows = min(step.least_rows or whole, whole)
    while rows < whole:
        call = step.bind(product.top(rows))
        if min(_timing.burst(call, 0) for _ in range(2)) > seconds / 2:
            break
        rows = min(2 * rows, whole)
    return rows


def block_side() -> int:
    """Return the side, a multiple of 16, of a square block that fills half of L1."""
    return max(math.isqrt(cache_info().l1.size // 2 // FLOAT_BYTES) // 16 * 16, 16)


def _teaching(name: str, product: Product, *extra: Any) -> Call:
    """Return a call of a C kernel. It holds bare pointers: the caller keeps the buffers alive."""
    a, b, c = product
    record = cpu.ffi.new("cg_lab_product *", {"m": c.rows, "n": c.columns, "k": a.columns})
    record.a, record.b, record.c = (
        cpu.ffi.from_buffer("float[]", x.buffer) + x.offset for x in product
    )
    record.lda, record.ldb, record.ldc = a.ld, b.ld, c.ld
    return partial(getattr(cpu.lib, f"cg_lab_{name}"), record, *extra)


def _scratch(count: int) -> Any:
    return cpu.ffi.from_buffer("float[]", np.empty(count, np.float32))


def _room_for_b(x: Product) -> Any:
    return _scratch(x.b.rows * x.b.columns)


def _packed(x: Product) -> Call:
    block = block_side()
    return _teaching("packed", x, block, _scratch((block + 4) * block))


def gemm_step(name: str, **keywords: Any) -> Step:
    return Step(name, lambda x: partial(gemm, *x.views(), **keywords))


PLAIN = Step("plain loop", lambda x: _teaching("plain", x, cpu.ffi.NULL), 1)
BLOCKED = Step("blocked", lambda x: _teaching("blocked", x, block_side(), cpu.ffi.NULL), 16)
TRANSPOSED = Step("transposed b", lambda x: _teaching("plain", x, _room_for_b(x)), 64)
BLOCKED_TRANSPOSED = Step(
    "blocked", lambda x: _teaching("blocked", x, block_side(), _room_for_b(x)), 64
)
PACKED = Step("packed", _packed, 64)
GEMM = gemm_step("gemm")
NUMPY = Step("numpy", lambda x: partial(np.matmul, *x.views()))


def stand_ins(m: int, n: int, k: int, dtype: DTypeLike) -> list[Array]:
    """Return operands for `plan`, which may scan them. Pages of zeros take no memory.

    An extreme value makes integers stand for their whole range: small ones get a faster kernel.
    Floats stay zeros, which mode "fast" takes for ordinary data. With one value they are sparse.
    """
    operands: list[Array] = [np.zeros(shape, dtype) for shape in ((m, k), (k, n))]
    for x in operands:
        x[0, 0] = np.iinfo(x.dtype).max if kind(x.dtype) == Kind.INTEGER else x.dtype == bool
    return operands
