"""The fuzzer's calls of scipy's BLAS under `accelerate`, against the same calls without it.

The data are small whole numbers, so every sum is exact, and the results have to be equal.
"""

import random

import numpy as np
from acceleration.helpers import from_cython, taking_all

TYPES = {"s": np.float32, "d": np.float64, "c": np.complex64, "z": np.complex128}


def check(seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    letter = rng.choice(list(TYPES))
    is_complex, kind = letter in "cz", TYPES[letter]
    routine = rng.choice(["gemm", "gemm", "gemv", "syrk", "herk"][: 4 + is_complex])
    m, n, k = (rng.randint(1, rng.choice([3, 20, 300])) for _ in range(3))

    def data(size):
        parts = values.integers(-3, 4, (2, size))
        return (parts[0] + 1j * parts[1] if is_complex else parts[0]).astype(kind)

    def matrix(rows, cols, trans="N"):
        rows, cols = (rows, cols) if trans in "Nn" else (cols, rows)
        leading = rows + rng.choice([0, 0, 1, 13])
        return [data(leading * cols), leading]

    def vector(length):
        step = rng.choice([1, 1, 1, 2, -1, -3])
        return [data(length * abs(step)), step]

    alpha, beta = (rng.choice([kind(x), data(1)[0]]) for x in (1, 0))
    left, right = rng.choices("NNnTtC", k=2)
    if routine == "gemm":
        factors = [*matrix(m, k, left), *matrix(k, n, right)]
        call = [left, right, m, n, k, alpha, *factors, beta, *matrix(m, n)]
    elif routine == "gemv":
        x, y = (n, m) if left in "Nn" else (m, n)
        call = [left, m, n, alpha, *matrix(m, n), *vector(x), beta, *vector(y)]
    else:
        trans = rng.choice("NC" if routine == "herk" else "NT")
        alpha, beta = (alpha.real, beta.real) if routine == "herk" else (alpha, beta)
        call = [rng.choice("ULu"), trans, n, k, alpha, *matrix(n, k, trans), beta, *matrix(n, n)]
    found = call[-2].copy()
    from_cython(letter + routine, *call)
    with taking_all(rng.choice(["standard", "reproducible"])):
        from_cython(letter + routine, *call[:-2], found, call[-1])
    assert np.array_equal(found, call[-2]), f"seed {seed}: {letter}{routine} of {m}, {n}, {k}"
