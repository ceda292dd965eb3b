"""The fuzzer's calls of cdist and pdist, against their definitions and against each other."""

import random

import numpy as np
from support import data, distances
from support.float_modes import FLOAT_MODES, float_mode
from support.layouts import LAYOUTS, laid_out
from support.paths import instruction_sets

import cachegemm
from cachegemm._backends import cpu

MOST_WORK = 2_000_000
EDGES = [size + step for size in (4, 8, 24, 32, 48, 124, 256, 336, 512) for step in (-1, 0, 1)]


def _sizes(rng):
    while True:
        m, n, d = (
            rng.choice(
                [rng.randint(0, 5), rng.randint(1, 60), rng.choice(EDGES), rng.randint(1, 9000)]
            )
            for _ in range(3)
        )
        if (m + 1) * (n + 1) * (d + 8) <= MOST_WORK and m < 1000:
            return m, n, d


def _points(rng, metric, shape, dtype):
    x = distances.points(metric, shape, dtype, rng.getrandbits(16))
    if metric not in distances.BITS and rng.random() < 0.2:  # which take narrower kernels
        x = data.small(shape, rng.choice(["bool", "uint8", dtype]), len(x)).astype(dtype)
    for _ in range(rng.choice([0, 0, 3]) if x.size else 0):
        row = x[rng.randrange(len(x))]
        if x.dtype.kind in "fV" and rng.random() < 0.5:
            row[rng.randrange(len(row))] = rng.choice([np.nan, np.inf, -np.inf, -0.0])
        else:
            row[...] = rng.choice([0, x[0]])
    return laid_out(x, rng.choice(["C"] * 6 + ["F"] * 3 + list(LAYOUTS)))


def check(seed):
    rng = random.Random(seed)
    metric, (m, n, d) = rng.choice(distances.METRICS), _sizes(rng)
    types = [rng.choice(distances.REALS + data.FLOATS * 4) for _ in range(2)]
    x = _points(rng, metric, (m, d), types[0])
    alone = m * m * (d + 8) <= 2 * MOST_WORK and rng.random() < 0.4
    y = None if alone else _points(rng, metric, (n, d), types[rng.random() < 0.3])
    choices = {"isa": instruction_sets(), "mc": [1, 50], "nc": [1, 40], "thread_work": [1]}
    tuning = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
    options = {"dtype": rng.choice([None, None, "float32"]), "threads": rng.choice([None, 1, 3, 8])}
    sets = (x,) if y is None else (x, y)
    described = [(z.dtype, z.shape, z.strides) for z in sets]
    note = f"seed {seed}: {metric} of {described}, {options}, {tuning}"
    with cpu.overridden(**tuning):
        with float_mode(rng.choice(FLOAT_MODES) if rng.random() < 0.3 else None):
            result = (cachegemm.pdist if y is None else cachegemm.cdist)(*sets, metric, **options)
        distances.assert_close(result, distances.directly(x, y, metric), metric, d, note)
        if options["dtype"] is None:  # then the way round makes no difference
            turned = cachegemm.cdist(sets[-1], x, metric, threads=2).T
            turned = turned[np.triu_indices(m, 1)] if y is None else turned
            assert np.array_equal(result, turned, equal_nan=True), note
