"""A blocked LU factorisation whose updates run in place, on views of one matrix.

It does not pivot, so it suits diagonally dominant matrices such as this one.
"""

import numpy as np
from timing import compare, size_argument

import cachegemm

LEAF = 16


def factorise(x, subtract_product):
    """Overwrite `x` with U, and with L below the diagonal (L's own diagonal is all ones)."""
    if len(x) <= LEAF:
        for j in range(len(x)):
            x[j + 1 :, j] /= x[j, j]
            x[j + 1 :, j + 1 :] -= np.outer(x[j + 1 :, j], x[j, j + 1 :])
        return x
    j = len(x) // 2
    factorise(x[:j, :j], subtract_product)
    solve(x[:j, :j], x[:j, j:], subtract_product, unit=True)
    solve(x[:j, :j].T, x[j:, :j].T, subtract_product, unit=False)
    subtract_product(x[j:, :j], x[:j, j:], x[j:, j:])
    factorise(x[j:, j:], subtract_product)
    return x


def solve(lower, b, subtract_product, *, unit):
    """Overwrite `b` with the solution of a lower triangular system."""
    if len(b) <= LEAF:
        for i in range(len(b)):
            subtract_product(lower[i, :i], b[:i], b[i])
            b[i] /= 1 if unit else lower[i, i]
        return
    j = len(b) // 2
    solve(lower[:j, :j], b[:j], subtract_product, unit=unit)
    subtract_product(lower[j:, :j], b[:j], b[j:])
    solve(lower[j:, j:], b[j:], subtract_product, unit=unit)


n = size_argument(__doc__, "the matrix's order", 3000)
matrix = np.random.default_rng(0).uniform(-1, 1, (n, n)) + n * np.eye(n)
factors, _ = compare(
    f"LU of order {n}",
    lambda: factorise(matrix.copy(), lambda a, b, c: cachegemm.gemm(a, b, c, alpha=-1, beta=1)),
    lambda: factorise(matrix.copy(), lambda a, b, c: np.subtract(c, a @ b, out=c)),
)
lower, upper = np.tril(factors, -1) + np.eye(n), np.triu(factors)
bound = 2 * n * np.finfo(float).eps * (np.abs(lower) @ np.abs(upper))
assert (np.abs(lower @ upper - matrix) <= bound).all()
