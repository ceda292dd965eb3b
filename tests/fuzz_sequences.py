"""The fuzzer's sequences: calls that differ only in one argument's value, as caches must notice."""

import contextlib
import random

import numpy as np
from acceleration.helpers import taking_all
from support import data, devices

import cachegemm


def check_products(seed, backend):
    """`a` and `out` are rows of one array, so where they start decides whether they overlap."""
    rng = random.Random(seed)
    n, dtype = rng.choice([3, 16, 70]), rng.choice(["float32", "float64", "int32"])
    step = rng.choice([1, -1])
    draws = {
        "values": lambda: rng.getrandbits(16),
        "start": lambda: rng.choice([0, 1, n // 2, n, 2 * n]),
        "alpha": lambda: rng.choice([0, 1, 1.0, True, 2, -1, np.int8(3), np.array(2), np.array(0)]),
        "beta": lambda: rng.choice([0, 1, 2, np.array(0), np.array(3)]),
        "trans_a": lambda: rng.choice([False, True, "N", "T"]),
        "trans_b": lambda: rng.choice([0, 1, np.False_, np.True_]),
        "mode": lambda: rng.choice([None, "standard", "reproducible", "fast", "batch_invariant"]),
    }
    now = {name: draw() for name, draw in draws.items()} | {"start": 0}
    for name in ["values", *rng.choices(list(draws), [3, 4, 3, 2, 1, 1, 1], k=7)]:
        now[name] = draws[name]()
        options = dict(now)
        values, rows = options.pop("values"), slice(options["start"], options.pop("start") + n)
        memory, b = data.small((3 * n, n), dtype, values), data.small((n, n), dtype, values + 1)
        bias = data.small((n,), dtype, values + 2)
        left, right = (
            x.T if options[trans] in (True, "T") else x
            for x, trans in ((memory[n : 2 * n][::step], "trans_a"), (b, "trans_b"))
        )
        expected = memory.copy()
        expected[rows] = options["alpha"] * (left @ right) + options["beta"] * memory[rows] + bias
        placed, b, bias = (devices.placed(x, backend) for x in (memory, b, bias))
        cachegemm.gemm(placed[n : 2 * n][::step], b, placed[rows], bias=bias, **options)
        data.assert_equal(devices.on_host(placed), expected, f"seed {seed}, after {name} of {now}")


def check_contractions(seed):
    """The axes come as lists or arrays, which are either new or changed in place."""
    rng = random.Random(seed)
    shape, dtype = (rng.choice([2, 5, 12]),) * 3, rng.choice(["float32", "int64", "complex128"])
    kind, count, in_place = rng.choice([list, np.array]), rng.randint(1, 2), rng.random() < 0.5
    lists = [kind([0] * length) for length in (count, count, 3, 3, 2)]
    for _ in range(5):
        a, b = (data.small(shape, dtype, rng.getrandbits(16)) for _ in "ab")
        drawn = [rng.sample(range(3), count) for _ in "ab"]
        drawn += [rng.sample(range(4), 3) for _ in "ab"]
        drawn += [rng.sample(sorted({*drawn[2], *drawn[3]}), 2)]
        lists = lists if in_place else list(map(kind, drawn))
        for held, new in zip(lists, drawn, strict=True):
            held[:] = new
        calls = {"tensordot": (a, b, lists[:2]), "einsum": (a, lists[2], b, *lists[3:])}
        for name, arguments in calls.items():
            expected = getattr(np, name)(*arguments)
            for module, way in (cachegemm, contextlib.nullcontext), (np, taking_all):
                with way():
                    result = getattr(module, name)(*arguments)
                data.assert_equal(result, expected, f"seed {seed}, {module.__name__}.{name}")
