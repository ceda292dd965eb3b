"""Mode "fast" on a device: Strassen's method, split products, and the scan that guards them."""

import numpy as np
import pytest
from support import data
from support.layouts import laid_out

import cachegemm
from bench import accuracy
from cachegemm._backends.gpu._tuning import overridden, tile_names
from cachegemm._backends.gpu.schemes._complex import ComplexSplit
from cachegemm._backends.gpu.schemes._strassen import Strassen

from .helpers import on_device, read_back, resident


@pytest.fixture
def strassen(queue, pretend, monkeypatch):
    """Make Strassen's method pay at any size."""
    monkeypatch.setattr(Strassen, "margin", 0)
    pretend()  # new traits, for which no choice is remembered


@pytest.fixture
def split(queue):
    names = [name for name in tile_names("float32", queue, "fast") if "split" in name]
    if not names:
        pytest.skip("this device has no TF32 tensor cores")
    with overridden(tile=names[0]):
        yield


@pytest.mark.slow
@data.each("dtype", ["float32", "float64", "complex64"])
def test_strassen_on_any_size_and_layout(queue, strassen, dtype):
    layouts = [("C", "F", "range"), ("F range", "both steps", "F"), ("reversed", "C", "C")]
    for turn, (m, n, k) in enumerate(
        [(64, 64, 64), (65, 37, 51), (30, 34, 1), (1, 9, 7), (143, 284, 395)]
    ):
        of_a, of_b, of_out = layouts[turn % 3]
        (a, b), old, bias = (
            data.operands(m, n, k, dtype),
            data.small((m, n), dtype),
            data.small(n, dtype),
        )
        host = laid_out(old, of_out)
        arrays = resident(queue, a.conj().T, of_a), resident(queue, b, of_b), on_device(queue, host)
        keywords = {"alpha": 2, "beta": -1, "bias": bias, "trans_a": "C", "mode": "fast"}
        assert cachegemm.plan(*arrays, **keywords).strassen_levels == 1
        out = cachegemm.gemm(*arrays, **keywords)
        data.assert_equal(read_back(out, host), 2 * data.exact(a, b) - old + bias, (m, n, k))


@data.each("dtype", ["float32", "complex64"])
def test_strassen_stays_within_32_times_the_worst_error_of_standard(queue, strassen, dtype):
    taken = set()
    for name, (a, b) in accuracy.data(201, dtype).items():
        standard, fast = (cachegemm.gemm(a, b, mode=x, device=queue) for x in ("standard", "fast"))
        reference = accuracy.Reference(a, b)
        assert reference.worst(fast) <= 32 * reference.worst(standard), name
        if np.abs(fast - standard).max():
            taken.add(name)
    assert {"normal", "the same, and columns of `b` too", "sparse, 80% filled"} <= taken


def test_strassen_keeps_lines_of_zeros_and_tiny_lines(queue, strassen):
    a, b = data.normal((70, 90), seed=1), data.normal((90, 50), seed=2)
    a[3] = b[:, -1] = 0
    result = cachegemm.gemm(a, b, mode="fast", device=queue)
    assert not np.array_equal(result, cachegemm.gemm(a, b, device=queue))
    assert not result[3].any()
    assert not result[:, -1].any()
    a[3] = 1e-30  # whose squares vanish
    result = cachegemm.gemm(a, b, mode="fast", device=queue)
    assert accuracy.Reference(a, b).worst(result) < 90


@pytest.mark.parametrize("method", ["strassen", "split"])
@pytest.mark.parametrize("extreme", [np.nan, np.inf, 3e38])
def test_extreme_values_take_the_standard_product(request, queue, method, extreme):
    request.getfixturevalue(method)
    a, b = data.normal((70, 90), seed=1), data.normal((90, 50), seed=2) / 8
    with overridden():
        standard = cachegemm.gemm(a, b, device=queue)
    fast = cachegemm.gemm(a, b, mode="fast", device=queue)
    assert not np.array_equal(fast, standard)
    a[69, 89] = extreme
    with overridden():
        standard = cachegemm.gemm(a, b, device=queue)
    np.testing.assert_array_equal(cachegemm.gemm(a, b, mode="fast", device=queue), standard)
    assert np.isfinite(standard[:69]).all()


def test_a_split_keeps_tiny_values(queue, split):
    a = data.normal((130, 130)) * np.float32(1e-38)
    data.assert_equal(cachegemm.gemm(a, np.eye(130, dtype="f"), mode="fast", device=queue), a)


@pytest.mark.parametrize("k", [100, 4096, 65536])
@pytest.mark.parametrize("sign", [np.positive, np.abs])
def test_a_split_keeps_its_error_bound(queue, split, k, sign):
    a, b = sign(data.normal((130, k), seed=1)), sign(data.normal((k, 140), seed=2))
    error = cachegemm.gemm(a, b, mode="fast", device=queue) - data.exact(a, b)
    # In units of roundoff: 12 for the split, 2 for each of a run's 48 truncations, and one a run.
    assert (abs(error) <= (12 + 96 + k / 128) * 2.0**-24 * data.exact(abs(a), abs(b))).all()


@pytest.fixture
def complex_split(queue, pretend, monkeypatch):
    if not any("split" in name for name in tile_names("float32", queue, "fast")):
        pytest.skip("this device has no TF32 tensor cores")
    monkeypatch.setattr(ComplexSplit, "margin", 0)
    pretend()


@pytest.mark.parametrize(("of_a", "of_b"), [("C", "F"), ("F steps", "reversed")])
@pytest.mark.parametrize("other", ["complex64", "float32"])
def test_complex_numbers_take_three_split_products(queue, complex_split, of_a, of_b, other):
    a, b = data.small((143, 395), "F", 1), data.small((395, 285), other, 2)
    old = data.small((143, 285), "F")
    arrays = resident(queue, a.conj().T, of_a), resident(queue, b, of_b), resident(queue, old)
    keywords = {"alpha": 2j, "beta": -1, "trans_a": "C", "mode": "fast"}
    assert cachegemm.plan(*arrays, **keywords).pack_a == "split"
    data.assert_equal(cachegemm.gemm(*arrays, **keywords).get(), 2j * data.exact(a, b) - old)


def test_a_complex_split_keeps_its_bound_and_leaves_extreme_values(queue, complex_split):
    a, b = data.normal((130, 4096), "F", 1), data.normal((4096, 140), "F", 2)
    error = cachegemm.gemm(a, b, mode="fast", device=queue) - data.exact(a, b)
    assert (abs(error) <= 4 * (110 + 4096 / 128) * 2.0**-24 * data.exact(abs(a), abs(b))).all()
    a[5, 5], b[5] = 2e38 + 2e38j, 0.25
    standard = cachegemm.gemm(a, b, device=queue)
    data.assert_same_bits(cachegemm.gemm(a, b, mode="fast", device=queue), standard)
