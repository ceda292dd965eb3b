"""Wide integers as products of their bytes, which a device with tensor cores prefers."""

import itertools

import numpy as np
import pytest
from support import data

import cachegemm
from cachegemm import gemm
from cachegemm._backends.gpu import schemes
from cachegemm._backends.gpu.plan import _choice
from cachegemm._backends.gpu.schemes import _digits
from cachegemm._base import _dtypes

from .helpers import H100, card, resident


@pytest.fixture
def by_digits(queue, pretend, monkeypatch):
    """Make the method pay at any size."""
    monkeypatch.setattr(_digits.Digits, "margin", 0)
    pretend()  # new traits, for which no choice is remembered


@pytest.mark.parametrize(
    ("a_type", "b_type", "result"),
    [
        ("int32", "int32", "int32"),
        pytest.param("uint64", "int64", "int64", marks=pytest.mark.slow),
        pytest.param("int16", "uint8", "int64", marks=pytest.mark.slow),
        pytest.param("int8", "uint32", "int64", marks=pytest.mark.slow),
    ],
)
def test_any_values_sizes_and_layouts(queue, by_digits, a_type, b_type, result):
    for shapes, layouts in [
        (((70, 45), (45, 37)), ("C", "range")),
        (((3, 5, 64), (3, 64, 9)), ("both steps", "C")),
        (((5, 1), (4, 1, 130)), ("C", "C")),
    ]:
        a, b = data.full_range(shapes[0], a_type, 1), data.full_range(shapes[1], b_type, 2)
        arrays = resident(queue, a, layouts[0]), resident(queue, b, layouts[1])
        keywords = {"alpha": 3, "bias": data.small(b.shape[-1], result), "dtype": result}
        assert cachegemm.plan(*arrays, **keywords).pack_a == "split into bytes"
        expected = 3 * data.wrapped(a, b) + keywords["bias"].astype("uint64")
        data.assert_equal(gemm(*arrays, **keywords).get(), expected, shapes)


@pytest.mark.parametrize("dtype", ["int32", pytest.param("int64", marks=pytest.mark.slow)])
def test_one_value_anywhere_brings_in_the_diagonals_that_it_needs(queue, by_digits, dtype):
    """These are replays, whose scratch still has the sums of the calls before."""
    a, b = data.small((70, 45), dtype, 1), data.small((45, 67), dtype, 2)
    edges = [np.iinfo(dtype).min, 0x7F7F7F80, -0x8081, -0x8080, 0x7F80, 0x7F7F, 128, -129, 127, 0]
    for a[69, 44], b[44, 66] in itertools.product(edges, repeat=2):
        data.assert_equal(gemm(resident(queue, a), resident(queue, b)).get(), data.wrapped(a, b))


@pytest.mark.slow
def test_no_diagonal_overflows_in_a_long_sum(queue, by_digits):
    a = np.full((2, 3 * _digits.LONGEST_K + 5), -0x80808080, "int64")  # four digits of -128
    data.assert_equal(gemm(a, a.T, device=queue), data.wrapped(a, a.T))


def test_it_is_chosen_for_large_products_on_tensor_cores():
    def is_chosen(traits, dtype, size):
        types = _dtypes.resolve(np.dtype(dtype), np.dtype(dtype), None)
        task = _choice.Task(_choice.Extent(1, size, size, size), types, "standard")
        return isinstance(schemes.choose(traits, task).scheme, _digits.Digits)

    assert all(is_chosen(H100, dtype, 2048) for dtype in ("int16", "int32", "int64"))
    assert not any(is_chosen(H100, *x) for x in [("int32", 128), ("int8", 2048), ("bool", 2048)])
    assert not is_chosen(card(capability=None), "int64", 2048)
