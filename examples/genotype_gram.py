"""The exact Gram matrix of int8 genotypes, from which kinship is estimated."""

import numpy as np
from timing import compare, size_argument

import cachegemm

people = size_argument(__doc__, "people", 2000)
variants = 10 * people
rng = np.random.default_rng(0)
genotypes = rng.binomial(2, rng.uniform(0.05, 0.5, variants), (people, variants)).astype(np.int8)


def with_numpy():
    # numpy's own int8 product is slow and overflows. float32 is exact while sums stay under 2**24.
    floats = genotypes.astype(np.float32)
    return (floats @ floats.T).astype(np.int32)


gram, expected = compare(
    f"{people} people by {variants} variants",
    lambda: cachegemm.gemm(genotypes, genotypes.T),
    with_numpy,
)
assert gram.dtype == np.int32
assert (gram == expected).all()
