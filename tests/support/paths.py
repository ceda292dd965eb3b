"""One product for each way in which the CPU backend loops."""

import numpy as np

import cachegemm
from cachegemm._backends import cpu

from .data import assert_equal, exact, small

# The shapes of a and b. Where b has none, it is the transpose of a.
PRODUCTS = {
    "tiny": ((3, 5), (5, 4)),
    "small": ((30, 40), (40, 50)),
    "slight and tall": ((300, 7), (7, 6)),
    "slight and deep": ((3, 250), (250, 5)),
    "dot": ((1, 9000), (9000, 1)),
    "row": ((1, 300), (300, 500)),
    "column": ((500, 300), (300, 1)),
    "few rows": ((4, 300), (300, 500)),
    "streamed row": ((1, 300), (300, 512)),
    "streamed rows": ((4, 300), (300, 512)),
    "few columns": ((500, 300), (300, 4)),
    "short row": ((1, 3000), (3000, 13)),
    "points": ((5000, 3), (3, 3)),
    "long": ((9, 40_000), (40_000, 10)),
    "blocked": ((210, 530), (530, 230)),
    "gram": ((210, 530), None),
    "long gram": ((42, 6000), None),
    "narrow gram": ((3, 30_000), None),
    "tiny stack": ((900, 3, 3), (900, 3, 3)),
    "stack": ((7, 40, 50), (7, 50, 30)),
    "shared right": ((30, 5, 70), (70, 60)),
    "shared left": ((60, 70), (90, 70, 1)),
}


def instruction_sets():
    return sorted({kernel.isa for kernel in cpu.kernels() if kernel.available})


def product(name, dtype="float32", values=small, order="C"):
    left, right = PRODUCTS[name]
    a = np.asarray(values(left, dtype, 1), order=order)
    return a, np.asarray(values(right, dtype, 2), order=order) if right else a.T


def check_every_path(dtypes=("float32",), **options):
    for dtype in dtypes:
        for name in PRODUCTS:
            a, b = product(name, dtype)
            assert_equal(cachegemm.gemm(a, b, **options), exact(a, b), (name, dtype))
