"""Random calls of `nearest`, against direct scoring."""

import random

import ml_dtypes
import numpy as np
from support import cuda_arrays
from support.devices import on_host
from support.layouts import LAYOUTS, laid_out
from support.neighbours import METRICS, assert_same, bytes_at_any_size, directly, in_little_memory
from support.paths import instruction_sets

import cachegemm
from cachegemm._backends import cpu

FLOATS = ["float32", "float32", "float32", "float64", "float16", ml_dtypes.bfloat16]
INTEGERS = ["int8", "uint8", "int16", "int64", "bool"]
# Each gives normal data another character.
SHAPINGS = [
    lambda x, rng: x,
    lambda x, rng: x + rng.choice([1, 10, 1e4]),
    lambda x, rng: x * 10 ** rng.uniform(-3, 3, (len(x), 1)),
    lambda x, rng: x * 10 ** rng.uniform(-2, 2, x.shape[1]),
    lambda x, rng: x[rng.integers(min(len(x), 30), size=len(x))] + x * rng.choice([0, 1e-4, 0.1]),
    lambda x, rng: x * (rng.random(x.shape) < rng.choice([0.05, 0.5])),
    lambda x, rng: np.sign(x),
    lambda x, rng: x * 10.0 ** rng.choice([-200, -35, -20, -12, 12, 17, 35, 200]),
    lambda x, rng: np.where(
        rng.random(x.shape) < 0.1 / x.shape[1], rng.choice([np.nan, np.inf]), x
    ),
]


def draw_sizes(rng):
    """Return m, n, d and k: for small searches, for the filter in bytes, or as in k-means."""
    d = rng.choice([rng.randint(1, 20), rng.randint(16, 70), rng.randint(120, 140), 260])
    kind = rng.random()
    if kind < 0.4:
        return rng.choice([1, 2, 5, 70]), rng.randint(1, 400), d, rng.choice([1, 3, 20, 500])
    if kind < 0.55:
        return rng.randint(128, 450), rng.randint(1, 70), min(d, 64), 1
    m = rng.choice([1, 3, rng.randint(4, 24), rng.randint(24, 60)])
    return (
        m,
        rng.randint(400, max(4_000_000 // (m + 8) // (d + 16), 400)),
        d,
        rng.choice([1, 2, 9, 70]),
    )


def draw_vectors(rng, count, d, dtype):
    generator = np.random.default_rng(rng.getrandbits(64))
    x = generator.standard_normal((count, d))
    with np.errstate(all="ignore"):
        for _ in range(rng.choice([0, 1, 1, 2])):
            x = rng.choice(SHAPINGS)(x, generator)
        if dtype in INTEGERS:
            x = np.nan_to_num(x * rng.choice([1, 40])).clip(-128, 127).astype(int)
        return x.astype(dtype)


def draw_store(rng, points, metric):
    """Return the points in parts of several kinds, and the matrix that those stand for."""
    cuts = sorted(rng.randint(0, len(points)) for _ in range(rng.choice([0, 0, 1, 3])))
    parts, values = [], []
    for part in np.split(points, cuts):
        kind = rng.random()
        can_quantise = part.dtype == "float32" and part.size and (abs(part) < 1e4).all()
        if kind < 0.15 and can_quantise and not metric.startswith("bit_"):
            parts.append(cachegemm.quantize(part, rng.choice([4, 8]), trans_b=True))
            part = np.asarray(parts[-1]).T
        elif kind < 0.5:
            parts.append(cachegemm.pack(part, trans_b=True))
        else:
            parts.append(
                laid_out(part, rng.choice([*LAYOUTS])) if kind < 0.7 and part.size else part
            )
        values.append(part)
    return parts if cuts else parts[0], np.concatenate(values)


def on_device(backend, queries, store, k, metric, **options):
    """Search a copy of the store there. Queries from the host get their answer on the host."""

    def moved(part):
        if isinstance(part, cachegemm.Packed):
            return cachegemm.pack(part, backend=backend)
        if backend == "opencl":
            return cachegemm.to_device(np.ascontiguousarray(part))
        dense = np.array(part, part.dtype.newbyteorder("="))
        return cuda_arrays.on_device("torch", dense)

    parts = [*map(moved, store if isinstance(store, list) else [store])]
    return [*map(on_host, cachegemm.nearest(queries, parts, k, metric=metric, **options))]


def check(seed, backend="cpu"):
    rng = random.Random(f"search {seed}")
    m, n, d, k = draw_sizes(rng)
    metric = rng.choice([*METRICS, *["euclidean", "cosine", "dot"] * 3])
    if backend != "cpu":
        metric = rng.choice(["euclidean", "cosine", "dot"])
    dtype = rng.choice(["uint8", "int8"] if metric.startswith("bit_") else FLOATS * 2 + INTEGERS)
    if metric.startswith("bit_"):
        d = d // 4 + 1
    vectors = draw_vectors(rng, m + n, d, dtype)
    queries = vectors[:m] if n > 200 or rng.random() < 0.7 else None
    if queries is not None and not metric.startswith("bit_") and rng.random() < 0.2:
        queries = draw_vectors(rng, m, d, rng.choice(FLOATS))
    store, points = draw_store(rng, vectors[m:], metric)
    options = {}
    if rng.random() < 0.3 or k > n - (queries is None):
        options["where"] = np.random.default_rng(seed).random(n) < rng.choice([0, 0.02, 0.5, 0.98])
    expected = directly(queries, points, k, metric, **options)
    distances = expected[0][np.isfinite(expected[0])]
    # Among float64 results, a radius keeps exactly the distances up to it.
    if rng.random() < 0.5 and distances.size and np.dtype(dtype) == "float64":
        options["radius"] = float(distances[rng.randrange(distances.size)])
        expected = directly(queries, points, k, metric, **options)
    memory, threads = rng.choice([0, 0, 0, 0, 3000]), rng.choice([1, 2, 5])
    isa = rng.choice([cpu.isa(), cpu.isa(), *instruction_sets()])
    tuning = rng.choice([{}, {}, {"kc": 37}, {"nc": 1, "mc": 13}])
    limits = rng.choice([cpu.overridden, bytes_at_any_size, bytes_at_any_size])
    for _ in range(2):  # a Packed keeps things from its first search
        with limits(isa, thread_work=1, **tuning):
            if backend == "cpu":
                found = in_little_memory(queries, store, k, metric, threads, memory, **options)
            else:
                found = on_device(backend, queries, store, k, metric, **options)
        try:
            assert_same(found, expected)
        except AssertionError as error:
            described = f"{metric} of {m} in {n}x{d} {np.dtype(dtype)}, k={k}, with {[*options]}"
            raise AssertionError(f"seed {seed}: {described} on {isa}") from error
