"""The type table: result types, the type of the sum, and values at each type's extremes."""

import itertools

import numpy as np
import pytest
from support.data import (
    ALL_TYPES,
    BOOL,
    HALVES,
    INEXACT,
    INTEGERS,
    assert_equal,
    assert_within_bound,
    each,
    exact,
    full_range,
    normal,
    operands,
    small,
    widened,
    wrapped,
)
from support.formula import sum_type

import cachegemm

SHAPES = [(2, 3, 4), (1, 35, 67), (35, 1, 67), (3, 70, 41), (37, 43, 270)]
MIXED_ON_OPENCL = [
    ("bool", "int16"),
    ("uint8", "int8"),
    ("int32", "uint64"),
    ("float32", "int8"),
    ("float32", "float16"),
    ("bfloat16", "float16"),
    ("float64", "complex64"),
]


def pairs(dtypes):
    def case(a, b):
        cheap = a == b or (a.name, b.name) in MIXED_ON_OPENCL
        return pytest.param(a, b, id=f"{a}-{b}", marks=() if cheap else pytest.mark.thorough)

    cases = itertools.starmap(case, itertools.product(dtypes, repeat=2))
    return pytest.mark.parametrize(("left", "right"), list(cases))


def default_result(left, right):
    if left == right == BOOL:
        return BOOL
    if left.kind in "biu" and right.kind in "biu" and max(left.itemsize, right.itemsize) <= 2:
        return np.dtype("int32" if left.itemsize == right.itemsize == 1 else "int64")
    try:
        return np.result_type(left, right)
    except TypeError:  # numpy promotes bfloat16 with few types
        return sum_type(left, right)


@pytest.mark.slow_on_opencl
@pairs(ALL_TYPES)
def test_every_pair_of_types(gemm, left, right):
    for m, n, k in SHAPES:
        a, b = small((m, k), left, 1), small((k, n), right, 2)
        result = gemm(a, b)
        assert result.dtype == default_result(left, right)
        assert_equal(result, exact(a, b), (m, n, k))


@pairs(INTEGERS)
def test_integers_are_exact_over_their_whole_range(gemm, left, right):
    for m, n, k in SHAPES:
        a, b = full_range((m, k), left, 1), full_range((k, n), right, 2)
        dtype = default_result(left, right)
        assert_equal(gemm(a, b, dtype=dtype if dtype.kind != "f" else "int64"), wrapped(a, b))


def test_the_integer_reference_agrees_with_pythons_integers():
    a, b = full_range((3, 9), "int64", 1), full_range((9, 4), "uint64", 2)
    assert wrapped(a, b).tolist() == (a.astype(object) @ b.astype(object) % 2**64).tolist()


@each("dtype", INTEGERS, on_opencl=["int8", "uint16", "int64"])
def test_each_integer_extreme_times_each(gemm, dtype):
    limits = np.iinfo(dtype)
    for x, y in itertools.product([limits.min, limits.max], repeat=2):
        a, b = np.full((20, 600), x, dtype), np.full((600, 40), y, dtype)
        assert_equal(gemm(a, b), np.full((20, 40), 600 * x * y % 2**64, "uint64"), (x, y))


@pytest.mark.slow_on_opencl
@each("result", INTEGERS, on_opencl=["int8", "uint64"])
@each("dtype", INTEGERS, on_opencl=["int8"])
def test_an_integer_result_wraps_or_is_refused(gemm, dtype, result):
    a, b = full_range((21, 300), dtype, 1), full_range((300, 35), dtype, 2)
    out = full_range((21, 35), result, 3)
    if result.itemsize < dtype.itemsize:
        with pytest.raises(TypeError, match=f"out.*{result}.*{dtype}"):
            gemm(a, b, out)
    else:
        expected = wrapped(a, b) * np.uint64(3) - out.astype("uint64")
        assert_equal(gemm(a, b, out, alpha=3, beta=-1), expected)


@pytest.mark.slow_on_opencl
@each("result", INEXACT, on_opencl=["float32"])
@each("dtype", [BOOL, *INTEGERS], on_opencl=["int8"])
def test_integers_may_give_a_scaled_float(gemm, dtype, result):
    a, b = operands(21, 35, 300, dtype)
    scaled = gemm(a, b, alpha=0.25, dtype=result)
    assert scaled.dtype == result
    assert_equal(scaled, exact(a, b) / 4)


@pytest.mark.slow_on_opencl
@each("dtype", INTEGERS, on_opencl=["int32", "uint64"])
@each("result", ["float32", "float64"], on_opencl=["float32"])
def test_an_integer_sum_is_exact_before_it_becomes_a_float(gemm, dtype, result):
    for m, n, k in [*SHAPES, (7, 20, 1500)]:
        a, b = full_range((m, k), dtype, 1), full_range((k, n), dtype, 2)
        total = wrapped(a, b).view("int64" if dtype.kind == "i" else "uint64")
        assert_equal(gemm(a, b, dtype=result), total.astype(result), (m, n, k))


@pytest.mark.slow_on_opencl
@each("signed", [np.dtype("int8"), np.dtype("int64")], on_opencl=["int64"])
def test_uint64_with_a_signed_type_wraps_only_if_that_is_asked_for(gemm, signed):
    a, b = np.full((3, 2), 2**63, "uint64"), np.full((2, 5), -3, signed)
    for _ in range(3):
        assert_equal(gemm(a, b), np.full((3, 5), -6 * 2.0**63))
        assert_equal(gemm(b.T, a.T), np.full((5, 3), -6 * 2.0**63))
        assert_equal(gemm(a, b, dtype="float64"), np.zeros((3, 5)))
    times, difference = np.array([2**60 + 7, 2**60], "uint64"), np.array([1, -1], signed)
    assert gemm(times, difference, dtype="int64") == 7
    assert gemm(times, difference, mode="reproducible") == 7


def test_a_long_int8_sum_does_not_wrap_on_its_way_to_a_float(gemm):
    a = np.full((3, 140_000), -128, "int8")
    assert_equal(gemm(a, a.T.copy(), dtype="float32"), np.full((3, 3), 128 * 128 * 140_000.0))


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (np.uint8(255), np.uint8(255)),
        (np.int8(-128), np.int8(-128)),
        (np.int8(-128), np.uint8(255)),
    ],
    ids=str,
)
def test_bytes_give_int64_from_the_first_k_that_could_overflow_int32(gemm, where, x, y):
    term = int(x) * int(y)
    longest = (2**31 - 1) // abs(term)
    for k, dtype in (longest, "int32"), (longest + 1, "int64"):
        a, b = np.full((2, k), x), np.full((k, 3), y)
        packed = cachegemm.pack(b, **where)
        for result in gemm(a, b), gemm(a.T, packed, trans_a=True), gemm(a[0], b[:, 0]):
            assert result.dtype == dtype
            assert (result == k * term).all()
        assert gemm(a, b, dtype="int32").dtype == np.int32


@pytest.mark.parametrize(
    ("keywords", "dtype"),
    [
        ({"alpha": 1000}, "int32"),
        ({"alpha": -100_000}, "int64"),
        ({"alpha": 1e5}, "int64"),
        ({"alpha": np.array([1, 2, 1000])}, "int32"),
        ({"alpha": np.array([1, 2, -100_000], "int32")}, "int64"),
        ({"bias": np.array([1, 2, 2**30])}, "int32"),
        ({"bias": np.array([1, 2, 2**31 - 1 - 65536], "int32")}, "int32"),
        ({"bias": np.array([1, 2, 2**31 - 65536], "int32")}, "int64"),
        ({"bias": np.array([[1], [-(2**40)]])}, "int64"),
        ({"bias": np.array([1, 2, 2**32 - 1], "uint32")}, "int64"),
        ({"bias": 2.0**40}, "int64"),
        ({"alpha": 2**14, "bias": 2**30}, "int64"),
    ],
    ids=str,
)
def test_alpha_and_bias_do_not_overflow_the_default_type_of_bytes(gemm, keywords, dtype):
    a, b = np.full((2, 4), -128, "int8"), np.full((4, 3), -128, "int8")
    result = gemm(a, b, **keywords)
    alpha, bias = (np.int64(keywords.get(*x)) for x in [("alpha", 1), ("bias", 0)])
    assert result.dtype == dtype
    assert (result == 65536 * alpha + bias).all()


@each("dtype", INEXACT)
def test_floats_keep_the_componentwise_bound(gemm, dtype):
    for m, n, k in [*SHAPES, (5, 6, 3000)]:
        a, b = normal((m, k), dtype, 1), normal((k, n), dtype, 2)
        assert_within_bound(gemm(a, b), a, b, sum_type(dtype))


@each("result", INEXACT, on_opencl=["float16", "float64"])
@each("dtype", INEXACT, on_opencl=["float32", "float64"])
def test_the_sum_is_in_the_widest_type_and_rounded_once(gemm, dtype, result):
    a, b = normal((19, 700), dtype, 1), normal((700, 37), dtype, 2)
    if dtype.kind == "c" and result.kind != "c":
        with pytest.raises(TypeError, match=f"dtype.*{result}.*{dtype}"):
            gemm(a, b, dtype=result)
    else:
        assert_within_bound(gemm(a, b, dtype=result), a, b, sum_type(dtype, result))


@each("result", HALVES)
def test_a_float64_sum_is_not_rounded_through_float32(gemm, result):
    step = 2.0**-10 if result == "float16" else 2.0**-7
    just_over_a_tie = np.tile([1, step / 2, 2.0**-40], (20, 1))
    for n in (1, 40):
        product = gemm(just_over_a_tie, np.ones((3, n)), dtype=result)
        assert (widened(product) == 1 + step).all()


@pytest.mark.slow_on_opencl
@each("dtype", HALVES)
def test_every_half_value_survives_a_product_with_one(gemm, dtype):
    values = np.arange(2**16, dtype="uint16").view(dtype)
    with np.errstate(invalid="ignore"):
        expected = widened(values)
    for n in (1, 20):
        spread = np.broadcast_to(expected[:, None], (2**16, n))
        assert_equal(gemm(values[:, None], np.ones((1, n), dtype)), spread)
        assert_equal(gemm(np.ones((n, 1), dtype), values[None]), spread.T)


@each("result", HALVES)
def test_rounding_to_a_half_goes_to_nearest_even(gemm, result):
    # Every exponent, with the low bits just under, at and just over each type's ties.
    high = np.arange(2**16, dtype="uint32")[:, None] << 16
    low = np.array([0x0FFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000], "uint32")
    values = (high | low).view("float32").reshape(1, -1)
    with np.errstate(invalid="ignore"):
        assert_equal(gemm(np.ones((1, 1), "float32"), values, dtype=result), values)


@pytest.mark.parametrize("density", [0, 0.02, 0.5, 1])
def test_bool_is_an_or_of_ands(gemm, density):
    rng = np.random.default_rng(0)
    for m, n, k in [*SHAPES, (70, 130, 63), (70, 130, 64), (70, 130, 65), (50, 70, 2100)]:
        a, b = rng.random((m, k)) < density, rng.random((k, n)) < density
        assert_equal(gemm(a, b).view("uint8"), exact(a, b) > 0, (m, n, k))


@pytest.mark.parametrize("k", [1, 64, 65, 700, 20_000])
def test_bool_finds_one_pair_at_the_end_of_a_sum(gemm, k):
    a, b = np.zeros((30, k), bool), np.zeros((k, 50), bool)
    a[:, 0] = b[0, :49] = a[29, -1] = b[-1, 49] = True
    assert_equal(gemm(a, b), exact(a, b))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("late", [None, False, True], ids=["all early", "one false", "one late"])
def test_bool_may_stop_early_only_where_all_is_true(gemm, order, late):
    a, b = np.ones((2, 150, 600), bool, order), np.ones((600, 170), bool, order)
    if late is not None:
        a[-1, -1], b[:, -1] = np.arange(600) % 2, ~(np.arange(600) % 2).astype(bool)
        b[-1, -1] = late
    expected = exact(a, b)
    assert_equal(gemm(a, b), expected)
    assert_equal(gemm(a[-1], b), expected[-1])
    out = np.zeros(expected.shape, bool)
    assert_equal(gemm(a, b, out, beta=1, alpha=np.arange(170) > 0), expected * (np.arange(170) > 0))


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (0, 1), (True, False), (1.0, 0), (0, 0)])
def test_bool_factors(gemm, alpha, beta):
    (a, b), before = operands(20, 30, 10, bool), small((20, 30), bool)
    result = gemm(a, b, before.copy(), alpha=alpha, beta=beta)
    assert_equal(result, alpha * exact(a, b) + beta * before)


@pytest.mark.parametrize("shape", [(30,), (20, 1)], ids=str)
def test_bool_alpha_may_mask_rows_or_columns(gemm, shape):
    (a, b), alpha = operands(20, 30, 40, bool), np.arange(shape[0]).reshape(shape) % 2
    assert_equal(gemm(a, b, alpha=alpha), alpha * exact(a, b))


@pytest.mark.parametrize("spelling", [float, "d", "float64", np.float64, np.dtype(">f8")], ids=str)
def test_every_spelling_of_a_dtype(gemm, spelling):
    a, b = operands(3, 4, 5)
    assert gemm(a, b, dtype=spelling).dtype == np.float64
    assert_equal(gemm(a, b, np.zeros((3, 4)), dtype=spelling), exact(a, b))


def test_c_integer_types_of_one_size_are_alike(gemm):
    a, b = small((3, 4), np.longlong), small((4, 5), np.int64)
    assert_equal(gemm(a, b, np.zeros((3, 5), np.longlong)), exact(a, b))
