"""A row's result changes with the batch that it comes in; in mode "reproducible" it stays put."""

import functools

import numpy as np
from timing import compare, size_argument

import cachegemm

width = size_argument(__doc__, "the layer's width", 2048)
rng = np.random.default_rng(0)
inputs = rng.standard_normal((1000, width), np.float32)
weights = rng.standard_normal((width, width), np.float32)
reproducible = functools.partial(cachegemm.gemm, mode="reproducible")


def changed(multiply, batch):
    """Count the outputs of the first row that differ from those it gets alone."""
    return (multiply(inputs[:batch], weights)[0] != multiply(inputs[:1], weights)[0]).sum()


print(f"Of the first row's {width} outputs, how many change when other rows come along:")
print("batch  numpy  cachegemm")
for batch in (2, 8, 64, 1000):
    print(f"{batch:5}  {changed(np.matmul, batch):5}  {changed(reproducible, batch):9}")
    assert changed(reproducible, batch) == 0

ours, numpys = compare("1000 rows", lambda: reproducible(inputs, weights), lambda: inputs @ weights)
bound = width * np.finfo(np.float32).eps * (np.abs(inputs) @ np.abs(weights))
assert (np.abs(ours - numpys) <= bound).all()
