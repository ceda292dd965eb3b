"""A sum of bytes that passes int32 is right by default, whichever way leads to it."""

import dask.array as da
import numpy as np
import pytest

import cachegemm
from cachegemm.cli import _npy, main

IMAGES = np.full((60_000, 4), 250, np.uint8)
GRAM = [[60_000 * 250 * 250] * 4] * 4


def test_the_operators_of_a_packed():
    packed, x = cachegemm.pack(IMAGES), IMAGES.T.copy()
    assert (x @ packed).tolist() == GRAM
    x @= packed
    assert x.tolist() == GRAM


def test_bool_beside_bytes():
    k = 2**31 // 255 + 1
    mask, values = np.broadcast_to(True, k), np.broadcast_to(np.uint8(255), k)
    assert cachegemm.gemm(mask, values).item() == cachegemm.gemm(values, mask).item() == 255 * k
    assert cachegemm.gemm(mask[1:], values[1:]).dtype == np.int32
    assert cachegemm.gemm(mask, mask).dtype == bool


def test_plan_describes_the_wider_product():
    x = np.broadcast_to(IMAGES[:, :1], (60_000, 2000))
    wide, narrow = (cachegemm.plan(x.T, x, dtype=dtype) for dtype in ("int64", "int32"))
    assert cachegemm.plan(x.T, x) == wide != narrow


def test_matmul_keeps_numpys_type():
    np.testing.assert_array_equal(
        cachegemm.matmul(IMAGES.T, IMAGES), IMAGES.T @ IMAGES, strict=True
    )


def test_dask_counts_the_whole_sum_and_not_a_chunks():
    lazy = da.from_array(IMAGES, (5000, 4))
    assert cachegemm.gemm(lazy.T, lazy).compute().tolist() == GRAM


@pytest.mark.parametrize(("value", "dtype"), [(2**40, "int64"), (2.0**40, "int64"), (7, "int32")])
def test_a_lazy_bias_counts_by_its_type(value, dtype):
    bias = da.full(4, value, dtype=dtype if isinstance(value, int) else float)
    result = cachegemm.gemm(IMAGES[:4], IMAGES[:4], bias=bias)
    assert result.dtype == result.compute().dtype == dtype
    assert (result.compute() == 4 * 250 * 250 + value).all()


def test_the_command_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(_npy, "PIECE_WORK", 1)
    monkeypatch.setattr(_npy, "PIECE_SIDE", 1)
    images, gram = str(tmp_path / "images.npy"), str(tmp_path / "gram.npy")
    np.save(images, IMAGES)
    main(["multiply", images, images, "--trans-a", "-o", gram])
    assert np.load(gram).tolist() == GRAM
