"""Padded arrays are ordinary numpy arrays whose rows follow the padding rule."""

import itertools
import math

import numpy as np
import pytest
from support.data import ALL_TYPES, assert_equal, exact, small

import cachegemm

from .test_caches import machine  # noqa: F401


def by_the_rule(n, itemsize):
    info = cachegemm.cache_info()
    if n * itemsize < 256:
        return n
    lines = (
        count
        for count in itertools.count(math.ceil(n * itemsize / info.l1.line))
        if math.gcd(count, 2 * info.l1.sets * info.l2.sets) == 1
    )
    return next(lines) * info.l1.line // itemsize


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_leading_dimension_follows_the_rule(dtype):
    for n in [*range(600), 1023, 1024, 1025, 4096, 2**40]:
        assert cachegemm.leading_dimension(n, dtype) == by_the_rule(n, dtype.itemsize)


@pytest.mark.posix("imitates sysfs")
def test_the_rule_on_known_machines(machine):  # noqa: F811
    machine([("1", "Data", "32K", "64", "8", "1"), ("2", "Unified", "512K", "64", "8", "1")])
    assert [cachegemm.leading_dimension(n, "f4") for n in (63, 64, 1024, 1040)] == [
        63,
        80,
        1040,
        1040,
    ]
    # 2560 sets: 65 lines would share the factor 5.
    machine([("1", "Data", "32K", "64", "8", "1"), ("2", "Unified", "1280K", "64", "8", "1")])
    assert cachegemm.leading_dimension(1024, "f4") == 67 * 16
    machine([("1", "Data", "128K", "128", "8", "1"), ("2", "Unified", "4M", "128", "8", "1")])
    assert cachegemm.leading_dimension(1024, "f4") == 33 * 32


@pytest.mark.parametrize("make", [cachegemm.empty, cachegemm.zeros])
@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
@pytest.mark.parametrize("order", ["C", "F", "f"])
def test_rows_are_aligned_and_spaced(make, dtype, order):
    x = make((512, 3, 512), dtype, order)
    assert (type(x), x.shape, x.dtype, x.flags.writeable) == (
        np.ndarray,
        (512, 3, 512),
        dtype,
        True,
    )
    row = cachegemm.leading_dimension(512, dtype) * dtype.itemsize
    assert (x if order == "C" else x.T).strides == (3 * row, row, dtype.itemsize)
    assert x.ctypes.data % cachegemm.cache_info().l1.line == 0


@pytest.mark.parametrize(
    "shape", [(), 5, np.int64(300), (0,), (0, 300), (300, 0), [2, 300]], ids=str
)
def test_shapes_are_numpys(shape):
    np.testing.assert_array_equal(cachegemm.zeros(shape), np.zeros(shape), strict=True)


@pytest.mark.parametrize("order", "CF")
def test_pad_copies_and_keeps_the_order(order):
    a = small((256, 256)).copy(order)
    padded = cachegemm.pad(a)
    assert not np.shares_memory(padded, a)
    assert padded.strides == cachegemm.empty(a.shape, a.dtype, order).strides != a.strides
    assert_equal(cachegemm.gemm(padded, padded, cachegemm.pad(a)), exact(a, a))


def test_pad_takes_lists_and_either_byte_order():
    assert cachegemm.pad([[1, 2]]).tolist() == [[1, 2]]
    assert cachegemm.pad(np.array([1.5], ">f8")).tolist() == [1.5]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cachegemm.leading_dimension(-1, "f4"), ValueError, "^n "),
        (lambda: cachegemm.leading_dimension(2**64, "f4"), ValueError, "^n "),
        (lambda: cachegemm.leading_dimension(1.5, "f4"), TypeError, "^n "),
        (lambda: cachegemm.leading_dimension(4, object), TypeError, "^dtype"),
        (lambda: cachegemm.empty((2, -1)), ValueError, "^shape "),
        (lambda: cachegemm.empty((2, 1.5)), TypeError, "^shape "),
        (lambda: cachegemm.empty((2**40, 2**40)), ValueError, "^shape .*too large"),
        (lambda: cachegemm.zeros(2, order="K"), ValueError, "^order "),
        (lambda: cachegemm.pad(np.ma.ones(2)), TypeError, "masked"),
        (lambda: cachegemm.pad(["text"]), TypeError, "^a has type"),
    ],
)
def test_faults_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
