"""A quantised `Packed`: the matrix that it stands for, its products, its pickles and its errors."""

import itertools
import pickle

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, normal, small
from support.quantised import FORMS, parts

import cachegemm
from cachegemm import pack, quantize

forms = pytest.mark.parametrize("form", FORMS, ids=str)


@forms
def test_it_stands_for_the_formula(form):
    for k, n in [(1, 1), (31, 15), (32, 16), (97, 17), (300, 70), (0, 3), (40, 0)]:
        q, keywords, w = parts(k, n, form)
        packed = pack(q, **keywords)
        assert (packed.shape, packed.dtype) == ((k, n), np.float32)
        assert_same_bits(np.asarray(packed), w, (k, n))
        turned = {name: x.T if isinstance(x, np.ndarray) else x for name, x in keywords.items()}
        wide = q.T.astype(f">{q.dtype.kind}4", order="C")
        assert_same_bits(np.asarray(pack(wide, trans_b=True, **turned)), w, (k, n))


@pytest.mark.parametrize("form", FORMS[::3], ids=str)
def test_products_and_their_epilogue(gemm, where, form):
    q, keywords, w = parts(70, 37, form, whole=True)
    a, bias, before = small((2, 5, 70), "float32"), small((37,), "float32"), small((2, 5, 37), "f")
    expected = np.maximum(3 * (a @ w) - before + bias, 0)
    for packed in pack(q, **keywords), pack(q, **keywords, **where):
        options = {"alpha": 3, "beta": -1, "bias": bias, "activation": "relu"}
        assert_equal(gemm(a, packed, before.copy(), **options), expected)


@forms
def test_a_pickle_keeps_the_bits_and_little_more(form):
    q, keywords, w = parts(1023, 128, form)
    packed = pack(q, **keywords)
    stored = pickle.dumps(packed)
    assert_same_bits(np.asarray(pickle.loads(stored)), w, form)
    sides = keywords["scale"].nbytes * (1 + form.has_offset)
    assert max(len(stored), packed.nbytes) <= 1.03 * (q.size * form.bits / 8 + sides)
    assert pickle.loads(stored).nbytes == packed.nbytes


def test_it_is_a_snapshot():
    q, keywords, w = parts(64, 20, FORMS[1])
    packed = pack(q, **keywords)
    q[...] = keywords["scale"][...] = 0
    assert_equal(np.asarray(packed), w)


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("group", [16, 32, 96, None])
def test_quantize_is_as_near_as_half_a_step_at_any_magnitude(bits, group):
    for size, order in itertools.product([1e-30, 1, 1e30], "CF"):
        w = np.asarray(normal((200, 300), "float64") * size, "float32", order)
        w[:, 7] = 0
        error = np.asarray(quantize(w, bits, group=group), "float64") - w
        for top in range(0, 200, group or 200):
            rows = slice(top, top + (group or 200))
            step = np.abs(w[rows]).max(0).astype("float64") / (2 ** (bits - 1) - 1)
            assert (np.sqrt((error[rows] ** 2).mean(0)) <= step / 2).all()


def test_quantize_takes_any_float_and_a_transpose():
    w = normal((50, 70), "float16")
    expected = np.asarray(quantize(w.astype("float32"), 4))
    for other in w, w.astype(">f8"), w.tolist():
        assert_same_bits(np.asarray(quantize(other, 4)), expected, type(other))
    assert_same_bits(np.asarray(quantize(w.T, 4, trans_b=True)), expected, "transposed")
    for shape in (0, 3), (3, 0):
        assert np.asarray(quantize(np.empty(shape))).shape == shape


@pytest.mark.parametrize("shape", [(), (5,), (1, 5), (3, 1), (3, 5)])
def test_scales_and_offsets_broadcast(shape):
    q = small((40, 5), "int8")
    scale, offset = np.arange(1, 1 + 2 * np.prod(shape, dtype=int)).reshape(2, *shape)
    full = [np.broadcast_to(x, (3, 5)).repeat(16, 0)[:40] for x in (scale, offset)]
    expected = (full[0] * q + full[1]).astype("float32")
    assert_equal(np.asarray(pack(q, scale=scale, offset=offset, group=16)), expected)
    turned = {"scale": np.atleast_2d(scale).T, "offset": np.atleast_2d(offset).T}
    assert_equal(np.asarray(pack(q.T, trans_b=True, group=16, **turned)), expected)


def test_a_transposed_matrix_takes_a_scale_for_each_of_its_rows():
    q, scale = small((5, 64), "int8"), np.arange(5, dtype="float32")
    assert_equal(np.asarray(pack(q, trans_b=True, scale=scale)), q.T * scale)
    by_group = pack(q[:2], trans_b=True, scale=[1, 2], group=32)  # as numpy would broadcast it
    assert_equal(np.asarray(by_group), q[:2].T * np.float32([1, 2]).repeat(32)[:, None])


@pytest.mark.parametrize("bits", [4, 8])
def test_a_zero_point_is_subtracted_whatever_its_type(bits):
    random = np.random.default_rng(0)
    q = random.integers(0, 2**bits, (64, 48), "uint8")
    scale, before = normal((2, 48), "float16"), q.copy()
    plain = pack(q, scale=scale, bits=bits, group=32)
    for zero in random.integers(0, 2**bits, (2, 48), "uint8"), np.uint8(2 ** (bits - 1)), 0, 1.5:
        packed = pack(q, scale=scale, zero_point=zero, bits=bits, group=32)
        steps = q - np.broadcast_to(zero, (2, 48)).repeat(32, 0).astype("float32")
        assert_equal(np.asarray(packed), steps * scale.repeat(32, 0))
        assert (packed.nbytes == plain.nbytes) == (np.ndim(zero) == 0 and zero != 1.5)
    assert_equal(q, before)


GOOD = {"b": np.ones((40, 3), "int8"), "scale": np.ones((2, 3)), "group": 32}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"scale": np.ones((3, 2))}, ValueError, r"^scale has shape \(3, 2\).*\(2, 3\)"),
        ({"offset": np.ones(2)}, ValueError, r"^offset has shape \(2,\).*\(2, 3\)"),
        ({"zero_point": np.ones((1, 2, 3))}, ValueError, r"^zero_point has shape \(1, 2, 3\)"),
        ({"zero_point": 1, "offset": 1}, ValueError, "offset or zero_point, not both"),
        ({"zero_point": 1, "scale": None, "group": None}, ValueError, "need a scale"),
        ({"group": 8}, ValueError, "^group must be 16, .*not 8"),
        ({"group": None}, ValueError, r"^scale .*group=None.*\(1, 3\)"),
        ({"scale": np.ones((2, 3), complex)}, TypeError, "^scale .*real"),
        ({"group": 48}, ValueError, "^group .*multiple of 32.*48"),
        ({"group": 0}, ValueError, "^group .*0"),
        ({"group": 32.0}, TypeError, "^group .*integer"),
        ({"bits": 5}, ValueError, "^bits .*4 or 8.*5"),
        ({"b": np.full((40, 3), 8, "int8"), "bits": 4}, ValueError, "^b holds 8.*-8 to 7"),
        ({"b": np.full((40, 3), 16, "uint8"), "bits": 4}, ValueError, "^b holds 16.*0 to 15"),
        ({"b": np.full((40, 3), -129)}, ValueError, "^b holds -129.*-128 to 127"),
        ({"b": np.ones((40, 3))}, TypeError, "^b .*integers.*quantize"),
        ({"b": np.ones(40, "int8")}, ValueError, "^b must be 2-D"),
        ({"dtype": "float32"}, ValueError, "^dtype .*scale"),
        ({"scale": None}, ValueError, "need a scale"),
        ({"scale": None, "group": None, "bits": 8}, ValueError, "need a scale"),
    ],
)
def test_pack_names_what_is_wrong(change, error, message):
    with pytest.raises(error, match=message):
        cachegemm.pack(**GOOD | change)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_quantize_refuses_what_is_not_finite(value):
    w = np.ones((70, 5))
    w[69, 4] = value
    with pytest.raises(ValueError, match="not finite"):
        quantize(w)


def test_quantize_refuses_integers():
    with pytest.raises(TypeError, match="real floats, not int8"):
        quantize(np.ones((2, 2), "int8"))
