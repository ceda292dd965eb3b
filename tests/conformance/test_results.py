"""The inputs on which matrix libraries have given wrong answers."""

import itertools
import warnings

import numpy as np
import pytest
from support.data import COMPLEXES, FLOATS, assert_equal, each, exact, normal, operands, small

# One product for each way of looping: tiny, vectors, thin, long and blocked.
SHAPES = [
    (3, 4, 5),
    (17, 33, 5),
    (1, 1, 700),
    (1, 70, 300),
    (70, 1, 300),
    (4, 200, 300),
    (200, 4, 300),
    (17, 33, 1100),
    (150, 170, 600),
]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)


@each("dtype", FLOATS, on_opencl=["float32"])
def test_sizes_around_powers_of_two(gemm, dtype):
    sizes = [size + step for size in (16, 64, 128, 256) for step in (-1, 0, 1)]
    for m, n, k in zip(sizes * 3, np.roll(sizes * 3, 4), sorted(sizes * 3), strict=True):
        a, b = operands(m, n, k, dtype)
        assert_equal(gemm(a, b), exact(a, b), (m, n, k))


@shapes
@each("dtype", [*FLOATS, *COMPLEXES, "float16"], on_opencl=["float32"])
def test_beta_zero_never_reads_out(gemm, dtype, shape):
    a, b = operands(*shape, dtype)
    for order in "CF":
        out = np.full(shape[:2], np.nan, dtype, order)
        assert gemm(a, b, out) is out
        assert_equal(out, exact(a, b))


@pytest.mark.parametrize("beta", [0, 1, 2])
def test_an_empty_sum_still_scales_out(gemm, beta):
    out = np.ones((2, 2), "float32")
    gemm(np.ones((2, 0), "float32"), np.ones((0, 2), "float32"), out, beta=beta, alpha=np.inf)
    assert_equal(out, np.full((2, 2), beta))


@shapes
def test_alpha_zero_never_reads_the_inputs(gemm, shape):
    m, n, k = shape
    a, b = np.full((m, k), np.nan, "float32"), np.full((k, n), np.inf, "float32")
    before = small((m, n))
    assert_equal(gemm(a, b, before.copy(), alpha=0, beta=3), 3 * before)
    assert_equal(gemm(a, b, np.full_like(before, np.nan), alpha=0), np.zeros((m, n)))


@shapes
@each("dtype", [*FLOATS, "float16"], on_opencl=["float32"])
def test_zero_times_infinity_is_nan(gemm, dtype, shape):
    m, n, k = shape
    for left, right in [(0, np.inf), (np.inf, 0)]:
        assert np.isnan(gemm(np.full((m, k), left, dtype), np.full((k, n), right, dtype))).all()


@shapes
@each("dtype", [*FLOATS, "float16"], on_opencl=["float32"])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_one_bad_value_spoils_only_its_row_and_column(gemm, dtype, shape, poison):
    m, n, k = shape
    for order, (i, j, p) in itertools.product("CF", [(0, 0, 0), (m - 1, n - 1, k - 1)]):
        a, b = np.ones((m, k), dtype, order), np.ones((k, n), dtype, order)
        a[i, p] = b[p, j] = poison
        expected = np.full((m, n), float(k))
        expected[i, :] = expected[:, j] = poison
        assert_equal(gemm(a, b), expected)


def test_nan_in_out_spreads_where_beta_reads_it(gemm):
    a, b = operands(17, 33, 5)
    out = np.zeros((17, 33), "float32")
    out[16, 32] = np.nan
    expected = exact(a, b) + out
    assert_equal(gemm(a, b, out, beta=1), expected)


@pytest.mark.parametrize("n", [5, 40, 300])
def test_a_gram_product_mirrors_no_triangle_of_out(gemm, n):
    a, before = small((270, n)), small((n, n), seed=5)
    gram = exact(a.T, a)
    assert_equal(gemm(a.T, a, before.copy(), beta=1), gram + before)
    assert_equal(gemm(a.T, a, bias=before), gram + before)
    assert_equal(gemm(a.T, a, alpha=before[0]), gram * before[0])


@pytest.mark.parametrize("n", [5, 40, 300])
def test_a_product_of_neighbouring_views_is_not_taken_for_a_gram_product(gemm, n):
    x = small((n + 1, n + 1))
    for a, b in [(x[:n].T, x[1:]), (x[:, :n].T, x[:, : n - 1]), (x, x)]:
        assert_equal(gemm(a, b), exact(a, b))
    assert_equal(gemm(x.view("int32").T, x), exact(x.view("int32").T, x))


@pytest.mark.parametrize("k", [255, 256, 512, 65536])
def test_many_true_products_give_the_byte_one(gemm, k):
    result = gemm(np.ones((3, k), bool), np.ones((k, 5), bool))
    assert result.dtype == bool
    assert result.view("uint8").tolist() == [[1] * 5] * 3


def test_any_non_zero_byte_is_true(gemm):
    a, b = np.full((9, 70), 2, "uint8").view(bool), np.full((70, 9), 128, "uint8").view(bool)
    assert (gemm(a, b).view("uint8") == 1).all()
    assert (gemm(a, b, dtype="int32") == 70).all()


def test_int64_does_not_pass_through_a_float(gemm):
    for n in (1, 70):
        a = np.full((n, n), 2**53 + 1)
        assert_equal(gemm(a, np.eye(n, dtype="int64")), a)


def test_int8_is_widened(gemm):
    result = gemm(np.array([[30]], "int8"), np.array([[5]], "int8"))
    assert (result.dtype, result.item()) == ("int32", 150)


@pytest.mark.parametrize("m", [1, 40])
@pytest.mark.parametrize("k", [2, 4096, 140_000])
def test_int8_does_not_saturate(gemm, m, k):
    a, b = np.full((m, k), -128, "int8"), np.full((k, 20), -128, "int8")
    expected = np.full((m, 20), 128 * 128 * k)
    assert_equal(gemm(a, b), expected)  # the longest sum wraps in int32
    assert_equal(gemm(a, b, dtype="int64"), expected)


@pytest.mark.parametrize("m", [1, 3, 40])
def test_float16_is_summed_in_float32(gemm, m):
    result = gemm(np.ones((m, 2050), "float16"), np.ones((2050, m), "float16"))
    assert result.dtype == "float16"
    assert (result == 2050).all()


@pytest.mark.slow_on_opencl
@pytest.mark.parametrize("mode", ["standard", "reproducible"])
def test_a_long_float32_sum_does_not_stall(gemm, mode):
    ones = np.ones(2**25, "float32")
    assert gemm(ones, ones, mode=mode) == 2**25


def test_conjugate_transpose(gemm):
    assert gemm([[1j]], [[1j]], trans_a="C").item() == 1
    assert gemm([[1j]], [[1j]], trans_b="C").item() == 1
    assert gemm([[1j]], [[1j]], trans_a="C", trans_b="C").item() == -1
    assert gemm([[1j]], [[1j]], trans_a="T").item() == -1


def test_denormals_are_kept(gemm):
    a = (np.arange(1, 300 * 300 + 1, dtype="uint32").reshape(300, 300)).view("float32")
    result = gemm(a, np.eye(300, dtype="float32"), threads=4)
    assert result.tobytes() == a.tobytes()
    assert (a * np.float32(1)).tobytes() == a.tobytes(), "the caller now flushes denormals"
    assert np.float32(1) + np.float32(2**-24) * np.float32(1.5) > 1, "its rounding mode changed"


@each("dtype", [*FLOATS, "float16"], on_opencl=["float32"])
def test_no_floating_point_warning_is_raised(gemm, dtype):
    ordinary, huge = normal((33, 33), dtype), np.full((33, 33), np.finfo(dtype).max)
    with warnings.catch_warnings(), np.errstate(all="raise"):
        warnings.simplefilter("error")
        assert np.isfinite(gemm(ordinary, ordinary)).all()
        assert np.isinf(gemm(huge, huge)).all()
        assert np.isnan(gemm(np.full_like(huge, np.inf), np.zeros_like(huge))).all()
        assert (ordinary + 0 == ordinary).all()  # no flag is left set for numpy to trip over
