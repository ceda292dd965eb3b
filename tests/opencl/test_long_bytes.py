"""Byte products whose sums pass int32, which are summed in int32 a slice of k at a time."""

import numpy as np
import pytest
from support import data

from cachegemm import gemm
from cachegemm._backends.gpu import schemes
from cachegemm._backends.gpu.plan._choice import Extent, Task
from cachegemm._backends.gpu.schemes._long_bytes import SLICE, LongBytes
from cachegemm._base import _dtypes

from .helpers import H100, HOPPER, resident


@pytest.fixture
def launched(queue, pretend, monkeypatch):
    """Make the scheme pay at any size, and list the blocks that it runs."""
    blocks, launch = [], LongBytes.launch
    monkeypatch.setattr(LongBytes, "margin", 0)
    monkeypatch.setattr(LongBytes, "launch", lambda *x: blocks.append(x[3]) or launch(*x))
    pretend()  # new traits, for which no choice is remembered
    return blocks


@pytest.mark.parametrize("k", [SLICE + 1, 2 * SLICE, 4 * SLICE + 77])
@pytest.mark.parametrize(("a_type", "b_type"), ["BB", pytest.param(*"bB", marks=pytest.mark.slow)])
def test_sums_pass_int32_in_any_layout(queue, launched, a_type, b_type, k):
    for stack, layouts in [((), "CF"), ((), "FC"), ((2,), "CC")]:
        a, b = (
            data.full_range((*stack, 3, k), a_type, 1),
            data.full_range((*stack, k, 5), b_type, 2),
        )
        a[..., 0, :], b[..., 0] = max(np.iinfo(a_type).max, np.iinfo(a_type).min, key=abs), 255
        out = gemm(*map(resident, [queue] * 2, (a, b), layouts), dtype="int64", bias=7)
        data.assert_equal(out.get(), a.astype("int64") @ b.astype("int64") + 7, layouts)
    assert len(launched) >= 3


@pytest.mark.parametrize("traits", [H100, HOPPER])
@pytest.mark.parametrize("extent", [(1, 784, 784, 60_000), (1, 4096, 4096, 40_000)])
def test_it_keeps_a_large_product_on_tensor_cores(traits, extent):
    types = _dtypes.resolve(np.dtype("B"), np.dtype("B"), np.dtype("int64"))
    choice = schemes.choose(traits, Task(Extent(*extent), types, "standard"))
    assert (type(choice.scheme), choice.tile.on_tensor_cores) == (LongBytes, True)
