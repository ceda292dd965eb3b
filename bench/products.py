"""Describes a product to be timed, and makes the same operands for it in any process."""

from __future__ import annotations

import contextlib
import math
import mmap
import sys
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

POOL = 1_048_573  # random values, repeated to fill an operand; a prime, so that no two rows match
# Where a, b and out start in their first page: 16 bytes into a line, as malloc places large arrays.
OFFSETS = (16, 16 + 21 * 64, 16 + 42 * 64)
HUGE_PAGE, HUGE_FROM = 2 << 20, 4 << 20  # numpy asks for huge pages from this size up

Form = Literal[
    "plain",
    "gram",  # a is b.T
    "stepped",  # a and b are [::2, ::2] views
    "update",  # out -= a @ b, on three blocks of one matrix
    "packed",  # b is prepared beforehand, by the libraries that have a way to
    "cast",  # peers convert to float32, multiply and convert back
    "store",  # a is float32; peers get a ready float32 copy of b
    "complex-real",  # b is real; peers get a's two parts ready, and make two real products
    "real-complex",  # the reverse
    "from C",  # a loop in C calls each library's CBLAS routine, `repeats` times
    "quantised",  # b is whole numbers of `bits` bits, times one scale for each GROUP of them
]
GROUP = 32
MIXED = ("real-complex", "complex-real")  # by which operand is real


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    dtype: str
    form: Form = "plain"
    result: str | None = None  # the type of out, if not `dtype`
    orders: str = "CCC"  # of a, b and out, as stored; "F" makes a stack's axis the innermost
    trans: str = "NN"  # gemm's trans_a and trans_b
    stacks: tuple[int, int] = (0, 0)  # members of a and of b; 0 for a single matrix
    limit: int | None = None  # integers lie within this of zero; by default, anywhere
    bits: int = 0  # of a quantised b
    density: float = 0.5  # the share of booleans that are true

    @property
    def repeats(self) -> int:
        """Return so many calls from C that Python's one does not show."""
        return max(10**6 // (self.m * self.n * self.k), 1) if self.form == "from C" else 1

    @property
    def operations(self) -> int:
        """Count as the schoolbook method does, whatever a library saves."""
        per_term = 2 * math.prod(2 if x.kind == "c" else 1 for x in self.types[:2])
        return per_term * self.m * self.n * self.k * max(*self.stacks, 1) * self.repeats

    @property
    def nbytes(self) -> int:
        """The least traffic: each operand once."""
        a_type, b_type, out_type = self.types
        a = 0 if self.form == "gram" else self.m * self.k * max(self.stacks[0], 1)
        b = self.k * self.n * max(self.stacks[1], 1)
        out = self.m * self.n * max(*self.stacks, 1)
        b_bytes = b * self.bits // 8 or b * b_type.itemsize
        return a * a_type.itemsize + b_bytes + out * out_type.itemsize

    @property
    def types(self) -> tuple[np.dtype, np.dtype, np.dtype]:
        if self.dtype == "bfloat16":
            import ml_dtypes  # noqa: F401  (teaches numpy the name)
        a = "float32" if self.form == "store" else self.dtype
        types = [np.dtype(a), np.dtype(self.dtype), np.dtype(self.result or a)]
        if self.form in MIXED:
            types[MIXED.index(self.form)] = np.finfo(self.dtype).dtype
        return tuple(types)

    @property
    def name(self) -> str:
        words = [f"{self.m}x{self.n}x{self.k}"]
        if any(self.stacks):
            words.insert(0, f"{max(self.stacks)} of")
        if self.form in ("stepped", "update", *MIXED):
            words.append(self.form)
        words += [f"{x}:F" for x, order in zip("abc", self.orders, strict=True) if order == "F"]
        if self.trans != "NN":
            words.append(self.trans)
        if self.bits:
            words.append(f"{self.bits}-bit")
        if self.dtype == "bool":
            words.append(f"{self.density:.0%}")
        return " ".join(words)


class Operands(NamedTuple):
    a: np.ndarray  # as stored: before `Product.trans` is applied
    b: np.ndarray
    out: np.ndarray


def quantised_parts(b: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the signed integers and the scales of a b of that form."""
    (k, n), steps = b.shape, 2 ** (bits - 1)
    return (b * steps).astype(np.int8), np.full((-(-k // GROUP), n), 1 / steps, np.float32)


def apply_trans(x: np.ndarray, trans: str) -> np.ndarray:
    return x if trans == "N" else x.T if trans == "T" else x.conj().T


@cache
def _pool(dtype: np.dtype, limit: int | None, density: float) -> np.ndarray:
    random = np.random.default_rng(0)
    if dtype.kind == "b":
        return random.random(POOL) < density
    if dtype.kind in "iu":
        low, high = (-limit, limit) if limit else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return random.integers(low, high, POOL, dtype, endpoint=True)
    values = random.uniform(-1, 1, 2 * POOL)
    return (values.view(complex) if dtype.kind == "c" else values[:POOL]).astype(dtype)


def _fresh_memory(nbytes: int, offset: int) -> np.ndarray:
    """Map new pages. What malloc gives depends on a process's past, which moved rates by 25%."""
    if sys.platform == "win32":  # whose heap maps a block of this size afresh
        pages = np.empty(nbytes + 3 * HUGE_PAGE, np.uint8)
    else:
        pages = mmap.mmap(-1, nbytes + 3 * HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANON)
    if nbytes >= HUGE_FROM and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # a kernel without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    memory = np.frombuffer(pages, np.uint8)
    return memory[-memory.ctypes.data % HUGE_PAGE + offset :][:nbytes]


def _random(shape: tuple[int, ...], order: str, pool: np.ndarray, which: int) -> np.ndarray:
    flat = _fresh_memory(math.prod(shape) * pool.itemsize, OFFSETS[which]).view(pool.dtype)
    start = which * POOL // 3
    done = 0
    while done < flat.size:
        piece = pool[(start + done) % POOL :][: flat.size - done]
        flat[done : done + piece.size] = piece
        done += piece.size
    return flat.reshape(shape, order=order)


def random_array(shape: tuple[int, ...], dtype: np.dtype, which: int) -> np.ndarray:
    return _random(shape, "C", _pool(dtype, None, 0.5), which)


def make_operands(product: Product) -> Operands:
    """Return random operands. `out` is random too, so a product that skips it is caught."""
    if not isinstance(product, Product):  # another kind of work, which has methods of its own
        return product.make_operands()
    m, n, k = product.m, product.n, product.k

    def matrix(which: int, rows: int, columns: int, members: int = 0) -> np.ndarray:
        shape = (columns, rows) if (product.trans + "N")[which] != "N" else (rows, columns)
        pool = _pool(product.types[which], product.limit, product.density)
        stack = (members,) if members else ()
        return _random(stack + shape, product.orders[which], pool, which)

    if product.form == "update":
        x = matrix(0, k + m, k + n)
        return Operands(x[k:, :k], x[:k, k:], x[k:, k:])
    out = matrix(2, m, n, max(product.stacks))
    if product.form == "quantised":
        # Rounding a to bytes then loses nothing, so every library's result can be checked closely.
        a, b = matrix(0, m, k), matrix(1, k, n)
        np.rint(a * 127, out=a)
        a[:, ::GROUP] = 127
        steps = 2 ** (product.bits - 1)
        np.divide(np.floor(b * (steps - 1)), steps, out=b)
        return Operands(a, b, out)
    if product.form == "stepped":
        return Operands(matrix(0, 2 * m, 2 * k)[::2, ::2], matrix(1, 2 * k, 2 * n)[::2, ::2], out)
    b = matrix(1, k, n, product.stacks[1])
    return Operands(b.T if product.form == "gram" else matrix(0, m, k, product.stacks[0]), b, out)
