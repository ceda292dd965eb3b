"""A quantised `Packed`: the matrix that it stands for, its products, its pickles and its errors."""

import importlib
import itertools
import pickle

import numpy as np
import pytest
from support.children import ROOT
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
@pytest.mark.parametrize("group", [32, 96, None])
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


@pytest.fixture
def gguf(require):
    try:
        import gguf
    except ImportError:
        require(False, "gguf")
    return gguf


@pytest.mark.parametrize(("bits", "name"), [(4, "Q4_0"), (8, "Q8_0")])
def test_quantize_loses_no_more_than_gguf_in_any_group(gguf, bits, name):
    kind = gguf.GGMLQuantizationType[name]
    w = np.random.default_rng(0).standard_t(4, (48, 256)).astype("float32") / 50
    theirs = gguf.dequantize(gguf.quantize(w, kind), kind)
    ours = np.asarray(quantize(w, bits, trans_b=True)).T
    losses = [((x - w).astype("float64") ** 2).reshape(-1, 32).sum(1) for x in (ours, theirs)]
    assert (losses[0] <= losses[1] * (1 + 32 * 2**-23)).all()  # the choice sums in float32
    assert losses[0].sum() < losses[1].sum()
    assert quantize(w, bits, trans_b=True).nbytes <= 1.06 * gguf.quantize(w, kind).nbytes


@pytest.mark.parametrize("name", ["Q4_0", "Q4_1", "Q4_K", "Q8_0"])
def test_it_holds_ggufs_blocks_exactly(gguf, name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (20, 512 // values, size), np.uint8)
    blocks[..., 1] &= 0xBF  # finite scales
    blocks[..., 3] &= 0xFF if name.endswith("0") else 0xBF
    rows = blocks.reshape(20, -1)
    packed = importlib.import_module("gguf_layer").pack_gguf(rows, kind)
    assert_equal(np.asarray(packed).T, gguf.dequantize(rows, kind))


GOOD = {"b": np.ones((40, 3), "int8"), "scale": np.ones((2, 3)), "group": 32}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"scale": np.ones((3, 2))}, ValueError, r"^scale has shape \(3, 2\).*\(2, 3\)"),
        ({"offset": np.ones(3)}, ValueError, r"^offset has shape \(3,\).*\(2, 3\)"),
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
