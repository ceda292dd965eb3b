"""Pickles that earlier releases wrote open whole. torch_models.py opens those of models."""

import pickle

import numpy as np
import pytest

import cachegemm

from . import stored


@pytest.mark.parametrize("folder", stored.FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", stored.PACKED)
def test_a_stored_packed_opens(folder, name):
    arguments, matrix = stored.PACKED[name]
    opened = pickle.loads((folder / f"packed-{name}.pickle").read_bytes())
    np.testing.assert_array_equal(np.asarray(opened), matrix, strict=True)
    fresh = cachegemm.pack(**arguments)
    assert (type(opened), opened.nbytes) == (type(fresh), fresh.nbytes)  # so it is still quantised
    rows = stored.integers((3, stored.K), 0, 3, "int8")
    product = rows @ opened
    assert product.dtype == ("int32" if name == "int8" else matrix.dtype)
    np.testing.assert_array_equal(product, (rows @ matrix.astype(float)).astype(product.dtype))
