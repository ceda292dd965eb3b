"""Carries pickles and reproducible results between two systems.

python tests/windows/crossing.py write FILE    # on one
python tests/windows/crossing.py check FILE    # on the other
"""

import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import cachegemm

# C's long has 32 bits on Windows, and numpy has a type for each of int, long and long long.
TYPES = [*"?bBhHiIlLqQefdFD", ml_dtypes.bfloat16]
METRICS = ["euclidean", "cityblock", "cosine", "correlation"]


def draw(shape, dtype, random):
    values = 5 * random.standard_normal((*shape, 2))
    kind = np.dtype(dtype).kind
    values = values.view(complex)[..., 0] if kind == "c" else values[..., 0]
    return (abs(values) if kind == "u" else values > 9 if kind == "b" else values).astype(dtype)


def calls():
    """Yield the name, arguments and keywords of calls whose bits are promised."""
    random, exact = np.random.default_rng(0), {"mode": "reproducible"}
    for dtype in TYPES:
        for m, n, k in (1, 50, 700), (5, 3, 4), (70, 90, 300):
            a, b = draw((m, k), dtype, random), draw((k, n), dtype, random)
            yield "gemm", (a, b), exact
            yield "gemm", (a, cachegemm.pack(b)), exact
            yield "einsum", ("ik,kj->ji", a, b), exact
    for dtype in "fd":
        a, b = draw((40, 320), dtype, random), draw((320, 60), dtype, random)
        for bits in 4, 8:
            yield "gemm", (a, cachegemm.quantize(b, bits=bits)), exact
        yield "gemm", (a, b), {"alpha": 0.01, "bias": b[0], "activation": "relu", **exact}
        for metric in METRICS:
            yield "cdist", (a, b.T, metric), {}
            yield "nearest", (a, cachegemm.pack(b), 5), {"metric": metric}


def outcome(name, arguments, keywords):
    results = getattr(cachegemm, name)(*arguments, **keywords)
    results = results if isinstance(results, tuple) else [results]
    return [(x.dtype.name, x.shape, x.tobytes()) for x in results]


def write(file):
    file.write_bytes(pickle.dumps([(call, outcome(*call)) for call in calls()]))


def check(file):
    stored = pickle.loads(file.read_bytes())
    differing = [
        (number, call[0], expected[0][:2])
        for number, (call, expected) in enumerate(stored)
        if outcome(*call) != expected
    ]
    assert stored
    assert not differing, differing
    print(f"On {sys.platform}, {len(stored)} calls from {file.name} give the same bits.")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
