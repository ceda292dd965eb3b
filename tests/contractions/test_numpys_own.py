"""numpy's own tests of einsum, dot and tensordot, run against ours."""

import functools
import re

import numpy as np
import pytest
from numpy._core.tests import test_einsum, test_multiarray, test_numeric

import cachegemm
from cachegemm._backends import cpu

pytestmark = pytest.mark.slow

# These reach the kernels, so the substitution is known to work.
ON_KERNELS = ("test_einsum_sums_int32", "test_random_cases", "test_dotmatmat", "test_dot_3args")
# Those of long doubles, and of calls that only numpy's own steps accept or have the words for.
REFUSED = (
    r"longdouble|-[gG]\]|AmongMethods::test_overlap|test_einsum_0d_out|test_path_type_input_invalid"
)


# In mode "reproducible" nothing is left to numpy for being small or elementwise.
@pytest.fixture(autouse=True, params=[None, "reproducible"])
def _ours_in_numpys_place(request, monkeypatch):
    if request.param and re.search(REFUSED, request.node.nodeid):
        pytest.skip("needs numpy to compute, which this mode refuses")
    for name in ("einsum", "dot", "tensordot"):
        monkeypatch.setattr(
            np, name, functools.partial(getattr(cachegemm, name), mode=request.param)
        )
    monkeypatch.setattr(test_multiarray, "dot", np.dot, raising=False)
    before = cpu.products()
    yield
    assert cpu.products() > before or request.node.originalname not in ON_KERNELS


class TestEinsum(test_einsum.TestEinsum):
    pass


class TestEinsumPath(test_einsum.TestEinsumPath):
    pass


class TestDot(test_multiarray.TestDot):
    test_huge_vectordot = None  # needs 18 GB


class TestTensordot(test_numeric.TestTensordot):
    pass


class TestDotAmongMethods:
    test_dot_equivalent = getattr(test_multiarray.TestMethods, "test_dot", None)
    test_type_mismatch = test_multiarray.TestMethods.test_dot_type_mismatch
    test_overlap = test_multiarray.TestMethods.test_dot_out_mem_overlap


test_overlap = test_einsum.test_overlap
