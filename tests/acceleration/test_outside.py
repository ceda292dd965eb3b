"""numpy's and scipy's own tests pass under `cachegemm run`, on our kernels."""

import outside
import pytest


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "at_least"), [("numpy-products", 80), ("numpy-einsum", 20)])
def test_numpys_tests_pass_on_our_kernels(suite, at_least):
    outcome = outside.check(suite, "reproducible")
    assert outcome.failed == []
    assert outcome.on_our_kernels >= at_least


@pytest.mark.slow
def test_scipys_tests_of_distances_pass_on_our_kernels():
    pytest.importorskip("scipy")
    outcome = outside.check("scipy-distances", "reproducible")
    assert outcome.failed == []
    assert outcome.on_our_kernels >= 80
