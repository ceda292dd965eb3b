"""Mode "reproducible" gives the CPU's bits, also at sizes that fill a card."""

import pytest
from support import data

from cachegemm import gemm, to_device


@pytest.mark.slow
@data.each("dtype", data.INEXACT)
@pytest.mark.parametrize("shape", [(2100, 2200, 777), (3, 1500, 2000), (40, 30, 30_000)], ids=str)
def test_the_same_bits(queue, engine, dtype, shape):
    m, n, k = shape
    if not engine.traits.local_bytes:  # a CPU would take long, and has one kernel for all sizes
        m, n = min(m, 70), min(n, 90)
    a, b, old = (data.mixed(x, dtype, seed) for seed, x in enumerate([(m, k), (k, n), (m, n)]))
    keywords = {"alpha": 0.3, "beta": -1.1, "bias": old[0], "mode": "reproducible"}
    expected = gemm(a, b, old.copy(), backend="cpu", **keywords)
    resident = gemm(*(to_device(x, queue) for x in (a, b, old)), **keywords)
    data.assert_same_bits(resident.get(), expected)
    data.assert_same_bits(gemm(a, b, old.copy(), device=queue, **keywords), expected)
