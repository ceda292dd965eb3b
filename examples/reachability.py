"""Which nodes of a directed graph reach which, by squaring its boolean matrix."""

import numpy as np
from timing import compare, size_argument

import cachegemm

nodes = size_argument(__doc__, "nodes", 2000)
edges = np.random.default_rng(0).random((nodes, nodes)) < 1.5 / nodes


def closure(square):
    reach = edges | np.eye(nodes, dtype=bool)
    while not np.array_equal(further := square(reach), reach):
        reach = further
    return reach


def square_with_numpy(reach):
    floats = reach.astype(np.float32)  # far faster than numpy's own boolean product
    return floats @ floats > 0


reach, expected = compare(
    f"{nodes} nodes",
    lambda: closure(lambda reach: cachegemm.gemm(reach, reach)),
    lambda: closure(square_with_numpy),
)
assert (reach == expected).all()
print(f"{reach.mean():.1%} of all pairs are connected")
