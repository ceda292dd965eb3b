"""`Packed` is a snapshot that serves any left operand and mode, and survives pickling."""

import copy
import functools
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.data import (
    ALL_TYPES,
    HALVES,
    assert_equal,
    assert_same_bits,
    each,
    exact,
    full_range,
    mixed,
    operands,
    small,
    wrapped,
)
from support.layouts import LAYOUTS, laid_out

import cachegemm


@pytest.fixture
def pack(where):
    return functools.partial(cachegemm.pack, **where)


@each("dtype", ALL_TYPES, on_opencl=["float32", "bfloat16", "complex64", "int8", "bool"])
@pytest.mark.parametrize(("k", "n"), [(1, 1), (5, 3), (300, 70), (777, 130), (0, 4), (4, 0)])
def test_a_packed_operand_gives_the_same_product(pack, dtype, k, n):
    b = small((k, n), dtype)
    packed = pack(b)
    assert (packed.shape, packed.dtype) == (b.shape, b.dtype)
    assert packed.nbytes >= b.nbytes // 8
    assert_same_bits(np.asarray(packed), b)
    for shape in [(k,), (1, k), (8, k), (75, k), (3, 5, k), (0, k)]:
        a = small(shape, dtype, 1)
        result = a @ packed
        assert result.dtype == cachegemm.gemm(a, b).dtype
        assert_equal(result, exact(a, b), shape)


@each("left", ALL_TYPES, on_opencl=["float32"])
@each("right", ALL_TYPES, on_opencl=["float16", "int8"])
def test_any_left_operand_serves(gemm, pack, left, right):
    b = small((270, 45), right)
    packed = pack(b)
    for m in (1, 30):
        a = small((m, 270), left, 1)
        assert_equal(gemm(a, packed), exact(a, b))


@each("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64"], on_opencl=["int8"])
def test_packed_integers_are_exact_whatever_each_side_holds(gemm, pack, dtype):
    for right in (small, full_range):
        b = right((300, 45), dtype)
        packed = pack(b)
        assert_same_bits(np.asarray(packed), b)
        for left in (small, full_range):
            a = left((30, 300), dtype, 1)
            assert_equal(gemm(a, packed), wrapped(a, b))


@pytest.mark.parametrize("mode", ["standard", "reproducible", "fast"])
@pytest.mark.parametrize("order", "CF")
def test_every_mode_and_epilogue_serves(gemm, pack, mode, order):
    (a, b), before, row = operands(40, 70, 600), small((40, 70)), small(70)
    keywords = {"alpha": row, "beta": 2, "bias": row, "activation": "relu", "trans_a": True}
    result = gemm(a.T, pack(b), before.copy(order), mode=mode, **keywords)
    assert_equal(result, np.maximum(row * exact(a, b) + 2 * before + row, 0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_can_be_packed(pack, layout):
    b = small((70, 37), "complex64")
    assert_equal(pack(laid_out(b, layout)), b)
    assert_equal(pack(laid_out(b, layout), trans_b=True), b.T)
    assert_equal(pack(laid_out(b, layout), trans_b="c"), b.conj().T)


@each("dtype", [*HALVES, "float64", "complex64"], on_opencl=["float16"])
def test_it_is_stored_as_dtype(gemm, pack, dtype):
    b = mixed((300, 40), "float32")
    packed = pack(b, dtype=dtype)
    assert_same_bits(np.asarray(packed), b.astype(dtype))
    assert_equal(gemm(np.eye(300, dtype="float32"), packed), b.astype(dtype))


@pytest.mark.parametrize(
    ("value", "own", "dtype", "count"),
    [
        (1e5, "float32", "float16", 1),
        (-65520, ">f4", "float16", 1),
        (65519, "float32", "float16", 0),
        (100_000, "int32", "float16", 1),
        (1e5, "bfloat16", "float16", 1),
        (1e300, "float64", "bfloat16", 1),
        (1e300, "float64", "complex64", 1),
        (1e300j, "complex128", "complex64", 1),
        (1e-300, "float64", "float32", 0),
        (np.inf, "float32", "float16", 0),
    ],
)
def test_a_value_that_overflows_dtype_warns_once(pack, value, own, dtype, count):
    b = np.ones((300, 500), own)
    b[0, 0] = b[-1, -1] = value
    if b.dtype.kind != "i":
        b[0, 1] = b[-1, -2] = np.nan
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        packed = pack(b, dtype=dtype)
    assert [str(x.message) for x in caught] == ["overflow encountered in cast"] * count
    with np.errstate(over="ignore"):
        assert_equal(np.asarray(packed)[:, 0], b[:, 0].astype(dtype))


def test_an_overflow_obeys_errstate(pack, where):
    b = np.full((2, 2), 1e5, "float32")
    on_device = where["backend"] == "opencl"
    for source in [b, cachegemm.to_device(b, where.get("device")).T] if on_device else [b]:
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            pack(source, dtype="float16")


def test_a_narrow_type_saves_memory(pack):
    b = small((1024, 1024))
    assert b.nbytes <= pack(b).nbytes < 1.2 * b.nbytes
    assert pack(b, dtype="float16").nbytes < 0.6 * b.nbytes


def test_it_is_a_snapshot(pack):
    a, b = operands(5, 6, 7)
    packed, expected = pack(b), exact(a, b)
    b[...] = 0
    np.asarray(packed)[...] = 0
    assert_equal(a @ packed, expected)


def test_lists_multiply_from_the_left(pack):
    assert ([[1.0, 2.0]] @ pack([[3.0], [4.0]])).tolist() == [[11]]


def test_threads_may_share_it(pack):
    b = small((300, 90))
    packed = pack(b)
    lefts = [small((1 + 7 * seed, 300), seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(6) as pool:
        for a, result in zip(lefts, pool.map(lambda a: a @ packed, lefts), strict=True):
            assert_equal(result, exact(a, b))


@each("dtype", ["float32", "bfloat16", "int8", "bool"])
def test_its_pickle_opens_on_the_cpu(pack, dtype):
    a, b = operands(5, 37, 70, dtype)
    for restored in (pickle.loads(pickle.dumps(pack(b))), copy.deepcopy(pack(b))):
        assert_same_bits(np.asarray(restored), b)
        assert_equal(cachegemm.gemm(a, restored, backend="cpu"), exact(a, b))


def test_a_pickle_from_the_first_release_opens():
    packed = pickle.loads((Path(__file__).parent / "data" / "packed-0.1.0.pickle").read_bytes())
    assert isinstance(packed, cachegemm.Packed)
    assert_same_bits(np.asarray(packed), np.arange(12, dtype="float32").reshape(3, 4))
    assert (np.ones(3) @ packed).tolist() == [12, 15, 18, 21]


def test_one_packed_for_the_cpu_serves_every_backend(gemm):
    a, b = operands(5, 37, 70)
    assert_equal(gemm(a, cachegemm.pack(b)), exact(a, b))


def test_faults_are_named(gemm, pack):
    b = small((4, 5))
    for shape in [(), (4,), (2, 4, 5)]:
        with pytest.raises(ValueError, match=r"^b must be 2-D"):
            pack(np.ones(shape))
    with pytest.raises(TypeError, match=r"^dtype .*int8.*float32"):
        pack(b, dtype="int8")
    with pytest.raises(TypeError, match=r"^b .*object"):
        pack(b.astype(object))
    with pytest.raises(ValueError, match=r"^trans_b"):
        gemm(b, pack(b), trans_b=True)
    with pytest.raises(ValueError, match=r"\(4, 5\).*\(4, 5\)"):
        b @ pack(b)
    with pytest.raises(TypeError, match=r"cachegemm\.pack"):
        cachegemm.Packed(b)
