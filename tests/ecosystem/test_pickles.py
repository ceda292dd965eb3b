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


FIELDS = ("data", "shape", "scale", "offset", "bits", "group")


@pytest.mark.parametrize("name", ["4-bits-offsets", "8-bits-offsets"])
@pytest.mark.parametrize(
    ("field", "damage"),
    [
        *[("shape", lambda _, x=x: x) for x in [(101, 5), (68, 5), (5, 5), (69, 4), (69,), None]],
        ("data", lambda x: x[1:]),
        ("data", lambda x: x[:, 1:]),
        ("data", lambda x: x.ravel()),
        ("data", lambda x: x.astype("int16")),
        ("scale", lambda x: x[:1]),
        ("scale", lambda x: x.view("int16")),
        ("scale", lambda _: None),
        ("offset", lambda x: x[:, :1]),
        ("offset", lambda x: x.view("uint16")),
        ("bits", lambda x: 12 - x),
        ("bits", lambda x: x + 1),
        ("group", lambda _: 96),
        ("group", lambda _: 33),
        ("group", lambda _: None),
    ],
)
def test_a_field_that_disagrees_with_the_others_is_refused(name, field, damage):
    restore, values, _ = cachegemm.pack(**stored.PACKED[name][0]).__reduce__()
    fields = dict(zip(FIELDS, values, strict=True))
    with pytest.raises(ValueError, match="pickle of this Packed is damaged"):
        restore(*(fields | {field: damage(fields[field])}).values())


def test_a_shape_that_drops_the_last_half_byte_is_refused():
    whole = pickle.dumps(cachegemm.quantize(np.ones((38, 5), np.float32), 4), protocol=4)
    with pytest.raises(ValueError, match="one more row"):
        pickle.loads(whole.replace(b"K\x26K\x05\x86", b"K\x25K\x05\x86"))
