"""Quantised weights stay packed on a device, and half-type rows meet bytes on its tensor cores."""

import gc
import itertools
import pickle

import numpy as np
import pytest
from opencl.helpers import HOPPER, cut_unevenly, uncut
from support import data
from support.data import assert_equal, assert_same_bits, bfloat16, normal, small
from support.layouts import laid_out
from support.quantised import FORMS, Form, parts

import cachegemm
from cachegemm import gemm, pack, plan, quantize
from cachegemm._backends.gpu._tuning import overridden
from cachegemm._backends.gpu.plan import _tiles
from cachegemm._backends.gpu.runtime import _packed
from cachegemm._base import _dtypes

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*failed its trial")]

ALL_FORMS = [*FORMS, Form(4, True, 128, False, "float16"), Form(8, True, None, False, "float16")]
forms = pytest.mark.parametrize("form", ALL_FORMS, ids=str)
HALVES = [np.dtype("float16"), np.dtype(bfloat16)]
BYTE_TYPES = _dtypes.resolve(HALVES[0], np.dtype("int8"), None)
# The tiles that read integers themselves, and two that get a copy in halves.
WIDENING = [
    x
    for x in _tiles.candidates(HOPPER, BYTE_TYPES, "standard")
    if x.widens or x.family == "decode" or x.name in ("bulk_256x256x64", "mma_64x64x64")
]


def product(a, w):
    return (a.astype("float64") @ w.astype("float64")).astype("float32")


@forms
def test_it_keeps_its_size_its_values_and_its_pickle(device, form):
    for k, n in [(1, 1), (31, 15), (97, 17), (0, 3), (40, 0), (1023, 130)]:
        q, keywords, w = parts(k, n, form)
        on_host = pack(q, **keywords)
        for packed in pack(q, **keywords, **device.where), pack(on_host, **device.where):
            assert_same_bits(np.asarray(packed), w, (k, n))
            assert len({pickle.dumps(x) for x in (packed, on_host, pack(packed))}) == 1 or not k
    assert packed.nbytes <= 1.02 * on_host.nbytes


def test_its_values_are_rounded_once(device):
    """The products lie halfway between two floats, and only a tiny offset says which way to go."""
    q, scale = np.full((32, 4), 3, "uint8"), np.float32([1 + 2.0**-23] * 2 + [1 + 3 * 2.0**-23] * 2)
    on_host = pack(q, scale=scale, offset=np.float32([1e-30, -1e-30] * 2))
    values = np.asarray(pack(on_host, **device.where))
    assert_same_bits(values, np.asarray(on_host), "")
    assert (values[0, ::2] > values[0, 1::2]).all()


def mostly_thorough(cases, *usual):
    """Each case costs builds, so on OpenCL only those with these numbers always run."""
    marks = [() if i in usual else pytest.mark.thorough for i in range(len(cases))]
    return [pytest.param(*x, id=str(x), marks=y) for x, y in zip(cases, marks, strict=True)]


@pytest.mark.parametrize(("turn", "form"), mostly_thorough([*enumerate(ALL_FORMS)], 0, 5))
def test_the_thin_kernel_reads_it_in_place(device, turn, form):
    device.be_like_a_gpu()
    tile, dtype = [("thin_4x32x256", "f"), ("thin_1x4x1024", "e"), ("thin_4x16x256", "d")][turn % 3]
    for (m, n, k), pick in zip([(1, 37, 1101), (5, 64, 520)], (uncut, cut_unevenly), strict=True):
        q, keywords, w = parts(k, n, form, whole=True)
        a, packed = small((m, k), dtype), pack(q, **keywords, **device.where)
        options = {"dtype": np.result_type(dtype, "f")}
        with overridden(tile=tile, pick=pick):
            assert plan(device.put(a), packed, **options).pack_b == "in place"
            assert_equal(device.get(gemm(device.put(a), packed, **options)), product(a, w))


@pytest.mark.parametrize("dtype", mostly_thorough([(x,) for x in "fedFh"], 0, 3))
def test_every_type_of_rows_in_any_shape(device, dtype):
    q, keywords, w = parts(70, 37, FORMS[1], whole=True)
    packed, result = pack(q, **keywords, **device.where), np.result_type(dtype, "f")
    for shape, order in [((70,), "C"), ((90, 70), "F"), ((3, 5, 70), "C")]:
        a = small(shape, dtype).copy(order)
        assert_equal(device.get(gemm(device.put(a), packed, dtype=result)), a.astype(result) @ w)
    out = device.put(np.zeros((90, 37), result, "F"))
    gemm(device.put(a := small((90, 70), dtype)), packed, out)
    assert_equal(cachegemm.gemm(a, packed, dtype=result), a.astype(result) @ w)
    assert_equal(device.get(out.T).T, a.astype(result) @ w)


def test_a_small_device_takes_it_in_blocks(device):
    q, keywords, w = parts(700, 150, FORMS[3], whole=True)
    a, packed = small((3, 700), "float32"), pack(q, **keywords, **device.where)
    device.be_like_a_gpu()
    device.pretend(memory=24 * 8 * 256 * 40)
    for tile in "thin_4x32x256", "direct_4x4x256":
        with overridden(tile=tile):
            chosen = plan(device.put(a), packed)
            assert (chosen.nc < 150, chosen.nc % 16) == (True, 0)
            assert_equal(device.get(gemm(device.put(a), packed)), product(a, w))


def test_reproducible_has_the_bits_of_the_cpu(device):
    q, keywords, _ = parts(600, 40, FORMS[1])
    a = normal((7, 600), "float32")
    found = gemm(device.put(a), pack(q, **keywords, **device.where), mode="reproducible")
    assert_same_bits(device.get(found), gemm(a, pack(q, **keywords), mode="reproducible"), "")


@pytest.mark.parametrize(
    ("dtype", "kind"),
    mostly_thorough([*itertools.product([bfloat16, "f"], ["4 bits", "8 bits", "bytes"])], 0),
)
def test_a_row_has_the_same_bits_in_any_batch(device, dtype, kind):
    is_card = device.engine.traits.local_bytes
    k, n, sizes = (2500, 1100, (1, 7, 16, 40, 300, 700)) if is_card else (300, 20, (1, 7, 40))
    if kind == "bytes":
        b = device.put(parts(k, n, FORMS[4])[0].copy("F"))
    else:
        b = pack(quantize(normal((k, n), "float32"), int(kind[0])), **device.where)
    a = normal((sizes[-1], k), dtype)
    options = {"mode": "batch_invariant", "dtype": "float32"}
    whole = device.get(gemm(device.put(a), b, **options))
    for m in sizes:
        assert_same_bits(device.get(gemm(device.put(a[-m:].copy()), b, **options)), whole[-m:], m)


@pytest.mark.parametrize("is_quantised", [True, False])
def test_a_packed_of_the_cpu_goes_up_once_and_leaves_with_it(device, monkeypatch, is_quantised):
    q, keywords, w = parts(128, 48, FORMS[0], whole=True)
    packed, a = pack(q, **keywords) if is_quantised else pack(w), small((3, 128), "float32")
    rows, before = device.put(a), len(_packed.copies)
    plan(rows, packed)
    assert len(_packed.copies) == before
    assert_equal(device.get(gemm(rows, packed)), a @ w)
    with monkeypatch.context() as patch:
        patch.setattr(device.engine.staging, "upload", None)
        for _ in range(3):
            assert_equal(device.get(gemm(rows, packed)), a @ w)
    other = pack(q, **keywords | {"scale": -keywords["scale"]}) if is_quantised else pack(-w)
    assert_equal(device.get(gemm(rows, other)), a @ -w)
    del packed, other
    gc.collect()
    assert len(_packed.copies) <= before


def test_a_packed_that_the_device_cannot_keep_streams_through_it(device):
    q, keywords, w = parts(512, 600, FORMS[4], whole=True)
    packed, a = pack(q, **keywords), small((3, 512), "float32")
    device.pretend(memory=500_000)
    assert_equal(gemm(a, packed, **device.where), product(a, w))
    assert packed._storage not in _packed.copies
    with pytest.raises(MemoryError, match="other bits"):
        gemm(a, packed, mode="batch_invariant", **device.where)


@pytest.mark.parametrize(
    ("bits", "group", "dtype", "size"),
    mostly_thorough(
        [(4, 32, "f", 1), (8, 96, bfloat16, 1e-20), (4, None, "d", 1e20), (8, 16, "e", 1)], 0, 1
    ),
)
def test_quantize_gives_the_bits_of_the_cpu(device, bits, group, dtype, size):
    for shape, trans_b in [((200, 37), False), ((50, 130), True), ((0, 3), False), ((3, 0), False)]:
        w = (normal(shape, "float64") * size).astype(dtype)
        w[: len(w) // 3, 2:5] = 0
        found = quantize(device.put(w), bits, group=group, trans_b=trans_b)
        assert device.where["backend"] in repr(found)
        assert pickle.dumps(found) == pickle.dumps(quantize(w, bits, group=group, trans_b=trans_b))


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_quantize_refuses_what_is_not_finite(device, value):
    w = np.ones((70, 5), "float32")
    w[69, 4] = value
    with pytest.raises(ValueError, match="not finite"):
        quantize(device.put(w), 4)
    with pytest.raises(TypeError, match="real floats, not int8"):
        quantize(device.put(np.ones((2, 2), "int8")))


def force(device, tile, pick, coding=None):
    device.need_tensor_cores()
    if tile not in _tiles.candidates(device.engine.traits, BYTE_TYPES, "fast", coding):
        pytest.skip("this device has no such kernel for these weights")
    return overridden(tile=tile.name, pick=pick)


def shapes_around(tile):
    rows, columns, depth = tile.rows, tile.columns, tile.depth
    sizes = [(1, 1, 1), (rows + 1, columns + 17, 9 * depth + 13), (2 * rows, columns, 5 * depth)]
    return itertools.product(sizes, (uncut, cut_unevenly))


def decoding_cases():
    """Every form on two tiles, and every tile on some form. Each case costs a build."""
    names = ("decode_16x32x512", "mma_16x64x64_widening")
    pairs = [(x, form) for x in WIDENING if x.name in names for form in ALL_FORMS]
    pairs += ((x, FORMS[0]) for x in WIDENING if x.family == "decode")  # which all of them take
    pairs += zip(WIDENING, itertools.cycle(ALL_FORMS[::-1]))
    cases = zip(pairs, itertools.cycle(HALVES), strict=False)
    return [pytest.param(*x, half, id=f"{x[0].name}-{x[1]}-{half}") for x, half in cases]


@pytest.mark.parametrize(("tile", "form", "half"), decoding_cases())
def test_tensor_cores_on_quantised_weights(device, tile, form, half):
    for (m, n, k), pick in shapes_around(tile):
        device.need_tensor_cores()
        q, keywords, w = parts(k, n, form, whole=True)
        a, packed = laid_out(small((m, k), half), "range"), pack(q, **keywords, **device.where)
        with force(device, tile, pick, packed._storage.coding):
            found = gemm(device.put(a), packed, dtype="f", mode="fast")
        assert_equal(
            device.get(found), product(a, w if tile.family == "decode" else w.astype(half))
        )


@pytest.mark.parametrize(("turn", "tile"), [*enumerate(WIDENING)], ids=[x.name for x in WIDENING])
def test_tensor_cores_on_bytes(device, turn, tile):
    half, byte, order = HALVES[turn % 2], ("int8", "uint8")[turn // 2 % 2], "FFC"[turn % 3]
    for (m, n, k), pick in shapes_around(tile):
        a = small((2, m, k), half)
        b = np.random.default_rng(k).integers(0, 256, (k, n)).astype(byte, order)
        with force(device, tile, pick):
            found = gemm(device.put(a), device.put(b), dtype="f")
        assert_equal(device.get(found), product(a, b), (m, n, k))


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_bytes_times_halves(device, half):
    device.need_tensor_cores()
    a, b = small((300, 200), "int8") * np.int8(30), small((200, 260), half)
    assert_equal(device.get(gemm(device.put(a), device.put(b), dtype="f")), product(a, b))


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("bits", [4, 8])
def test_standard_keeps_its_bound_where_offsets_cancel(device, half, bits):
    random, (k, n) = np.random.default_rng(0), (512, 64)
    zeros = random.integers(0, 2**bits, (k // 32, n))
    q = (zeros.repeat(32, 0) + (random.random((k, n)) < 0.01)).clip(0, 2**bits - 1)
    q[:, 0] = zeros[:, 0].repeat(32)
    scale = random.integers(1, 2**12, zeros.shape) / np.float32(2**12)
    options = {"scale": scale, "offset": -scale * zeros, "bits": bits, "group": 32}
    packed, a = pack(q.astype("uint8"), **options, **device.where), normal((9, k), half)
    w, rows = np.asarray(packed, "float64"), a.astype("float64")
    found = device.get(gemm(device.put(a), packed, dtype="float32"))
    assert (abs(found - rows @ w) <= k * 2.0**-24 * (abs(rows) @ abs(w))).all()


def test_huge_rows_infinities_and_nan_give_what_the_weights_give(device):
    q = np.random.default_rng(0).integers(100, 256, (128, 20)).astype("uint8")
    q[5, :2], sides = (0, 128), np.full((4, 20), 2.0**-20)
    packed = pack(q, scale=sides, offset=-128 * sides, group=32, **device.where)
    a = np.ones((4, 128), "float32")
    a[0], a[1, 5], a[2, 100] = 2.0**126, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = (a[..., None].astype("float64") * np.asarray(packed)).sum(1)
    found = device.get(gemm(device.put(a.astype(bfloat16)), packed, dtype="float32"))
    np.testing.assert_array_equal(found, expected.astype("float32"))


@pytest.mark.parametrize("size", [1e-9, 1e6])
def test_fast_leaves_weights_beyond_the_range_of_float16_unrounded(device, size):
    packed = quantize(device.put(normal((256, 300), "float32") * np.float32(size)), 4)
    a, w = normal((300, 256), "float16"), np.asarray(packed, "float64")
    found = device.get(gemm(device.put(a), packed, dtype="float32", mode="fast"))
    assert np.linalg.norm(found - a @ w) <= 256 * 2.0**-24 * np.linalg.norm(a @ w)


def test_an_epilogue_and_many_counts_of_rows(device):
    q, keywords, w = parts(192, 80, FORMS[0], whole=True)
    packed, bias = pack(q, **keywords, **device.where), small((80,), "float32")
    for m, mode in itertools.product((5, 6, 5, 70, 90), ("standard", "fast")):
        a = data.small((m, 192), "float16", m)
        options = {"alpha": 2, "bias": device.put(bias), "activation": "relu", "mode": mode}
        found = gemm(device.put(a), packed, dtype="float32", **options)
        assert_equal(device.get(found), np.maximum(2 * product(a, w) + bias, 0))


def test_a_quantised_transpose_is_expanded_only_on_request(device):
    packed = pack(quantize(small((64, 20), "float32"), 4), **device.where)
    assert "dtype=float32, bits=4, group=32, backend=" in repr(packed)
    for given, where in itertools.product((packed, pack(packed)), (device.where, {})):
        with pytest.raises(ValueError, match="give a dtype to expand it"):
            pack(given, trans_b=True, **where)
        plain = pack(given, trans_b=True, dtype="float32", **where)
        assert "bits" not in repr(plain)
        assert_equal(np.asarray(plain), np.asarray(packed).T)
    assert_equal(np.asarray(quantize(packed, trans_b=True)), np.asarray(quantize(plain)))
