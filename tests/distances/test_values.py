"""The distances are those of their definitions, for every type, layout, size and kernel."""

import itertools

import numpy as np
import pytest
from support import data
from support.distances import BITS, METRICS, REALS, SCIPYS, assert_close, check, directly, points
from support.float_modes import FLOAT_MODES, float_mode
from support.layouts import LAYOUTS, laid_out
from support.paths import instruction_sets

import cachegemm
from cachegemm import cdist, pdist
from cachegemm._backends import cpu

each_metric = pytest.mark.parametrize("metric", METRICS)
each_of_scipys = pytest.mark.parametrize("metric", SCIPYS)
RESULTS = ("float64", "float32")


@pytest.fixture(params=instruction_sets())
def isa(request):
    with cpu.overridden(request.param, thread_work=1):
        yield request.param


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("euclidean", 5),
        ("sqeuclidean", 25),
        ("cityblock", 7),
        ("chebyshev", 4),
        ("cosine", 1 - 1 / np.sqrt(26)),
        ("correlation", 1 + 1 / np.sqrt(7.5)),
        ("hamming", 0.5),
        ("jaccard", 2 / 3),
        ("bit_hamming", 3),
        ("bit_jaccard", 0.75),
    ],
)
def test_one_pair_by_hand(metric, expected):
    x = np.array([[1, 0, 0, 0], [1, 3, 0, 4]], "uint8")
    assert pdist(x, metric).tolist() == [pytest.approx(expected, 1e-15)]


@each_metric
def test_sizes_around_the_tiles_and_the_runs(isa, metric):
    sizes = zip(
        itertools.cycle([1, 2, 3, 4, 5, 6, 7, 13, 25]),
        itertools.cycle([1, 3, 4, 9, 16, 17, 33, 49, 70, 130]),
        [1, 2, 3, 7, 8, 9, 31, 32, 33, 124, 125, 128, 255, 256, 257, 513, 1023, 1030, 2100],
    )
    for (m, n, d), dtype in zip(sizes, itertools.cycle(RESULTS)):
        x, y = points(metric, (m, d), dtype, 1), points(metric, (n, d), dtype, 2)
        check(cachegemm, x, y, metric, (m, n, d), dtype=dtype, threads=1 + d % 3)
        check(cachegemm, y, None, metric, (n, d), dtype=dtype, threads=1 + d % 3)


@each_metric
@pytest.mark.parametrize(
    ("m", "n", "d"), [(700, 350, 5), (3, 9000, 2), (9000, 2, 3), (5, 4, 90_000)]
)
def test_several_blocks_and_copies(metric, m, n, d):
    x, y = points(metric, (m, d), seed=1), points(metric, (n, d), seed=2)
    assert_close(
        cdist(x, y, metric),
        directly(y, x, metric).T if m > n else directly(x, y, metric),
        metric,
        d,
    )


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "jaccard", "bit_jaccard"])
def test_a_triangle_of_several_blocks_each_way_is_that_of_cdist(metric):
    x = points(metric, (900, {"jaccard": 17_000, "bit_jaccard": 2101}.get(metric, 300)), "int8")
    table = cdist(x, x, metric)
    data.assert_same_bits(pdist(x, metric, threads=1), table[np.triu_indices(len(x), 1)])
    assert_close(table[::299, ::7], directly(x[::299], x[::7], metric), metric, x.shape[1])


@each_of_scipys
def test_every_pair_of_types(metric):
    for left, right in itertools.product(REALS, repeat=2):
        x, y = points(metric, (5, 19), left, 1), points(metric, (7, 19), right, 2)
        assert check(cachegemm, x, y, metric, (left, right)).dtype == "float64"
    for dtype in REALS:
        x = points(metric, (40, 19), dtype)
        assert check(cachegemm, x, None, metric, dtype, dtype="float32").dtype == "float32"


@each_metric
def test_every_layout_gives_the_same_bits(metric):
    for dtype, d in ("float64", 40), ("float32", 300), ("int16", 7), ("bool", 70):
        x, y = points(metric, (9, d), dtype, 1), points(metric, (37, d), dtype, 2)
        expected = check(cachegemm, x, y, metric), pdist(y, metric)
        for layout in LAYOUTS:
            left, right = laid_out(x, layout), laid_out(y, layout)
            data.assert_same_bits(cdist(left, right, metric), expected[0], layout)
            data.assert_same_bits(pdist(right, metric), expected[1], layout)
        check(cachegemm, np.broadcast_to(x[0], x.shape), y, metric)


@each_metric
@pytest.mark.parametrize("d", [3, 100, 700])
def test_a_distance_depends_on_its_two_points_alone(isa, metric, d):
    x = points(metric, (110, d))
    table = cdist(x, x, metric, threads=1)
    data.assert_same_bits(table.T.copy(), table)
    data.assert_same_bits(cdist(x, x, metric, threads=7), table)
    data.assert_same_bits(pdist(x, metric, threads=3), table[np.triu_indices(len(x), 1)])
    for rows, cols in itertools.product([np.s_[5:6], np.s_[7:10], np.s_[:]], repeat=2):
        data.assert_same_bits(cdist(x[rows], x[cols], metric), table[rows, cols].copy())


@each_metric
@pytest.mark.parametrize("result", RESULTS)
def test_promised_bits_are_the_same_with_every_instruction_set(metric, result):
    x, found = points(metric, (35, 300), "float32"), []
    for isa in instruction_sets():
        with cachegemm.accelerate(mode="reproducible"), cpu.overridden(isa):
            found.append(check(cachegemm, x, x, metric, dtype=result))
            data.assert_same_bits(cdist(x[:1], x, metric, dtype=result), found[0][:1])
        data.assert_same_bits(found[-1], found[0], isa)


@pytest.mark.parametrize("metric", SCIPYS[:6])
@pytest.mark.parametrize("dtype", RESULTS)
def test_equal_points_are_at_zero_far_from_the_origin(isa, metric, dtype):
    for d in 3, 600:
        x = data.normal((40, d), dtype) + np.dtype(dtype).type(1e4)
        assert not cdist(x, x.copy(), metric, dtype=dtype).diagonal().any()


def test_close_points_far_from_the_origin_keep_their_distance():
    x = np.array([[1e9, 1e9, 0], [1e9 + 3, 1e9 + 4, 0]])
    assert pdist(x) == pdist(x, dtype="float32") == 5
    assert pdist(np.array([[1, 2, 3], [3, 2, 1]]) + 1e12, "correlation") == pytest.approx(2, 1e-15)


def test_points_with_no_value_in_common_have_a_cosine_of_exactly_zero():
    x = np.kron(np.eye(9), np.ones(5)) * data.normal((9, 45), "float64")
    assert (pdist(x, "cosine") == 1).all()


def test_a_constant_point_has_no_correlation_however_its_mean_rounds():
    for d in 3, 10, 1001:
        assert np.isnan(cdist(np.full((1, d), 0.1), data.normal((4, d)), "correlation")).all()


@each_of_scipys
@pytest.mark.parametrize("dtype", RESULTS)
def test_nan_infinity_and_zero_points(isa, metric, dtype):
    for d in 4, 300:
        x = data.small((40, d), dtype)
        x[0], x[1], x[2], x[3] = 0, -0.0, 2, np.nan
        x[4, 0], x[5, -1], x[6, 1], x[7, 1], x[8, 1] = np.nan, np.nan, np.inf, np.inf, -np.inf
        check(cachegemm, x, x, metric, dtype=dtype)
        check(cachegemm, x, None, metric, dtype=dtype)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("scale", [1e-30, 1e-22, 1e22, 1e30])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_float32_results_survive_squares_beyond_that_type(metric, scale, layout):
    x = data.normal((300, 20))
    x[-2:] *= np.float32(scale)
    for left, right in (x, x[-40:]), (x[-40:], x), (x[-2:], x):
        check(cachegemm, laid_out(left, layout), laid_out(right, layout), metric, dtype="float32")


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev"])
def test_sums_of_integers_are_exact_on_both_sides_of_what_float32_holds(metric):
    for types in ("uint8", "uint8"), ("int8", "uint8"), ("int16", "uint16"):
        for d in 1, 63, 64, 65, 127, 129, 256, 257, 259, 32_769, 65_536, 65_795:
            x, y = np.full((1, d), np.iinfo(types[0]).min), np.full((1, d), np.iinfo(types[1]).max)
            found = cdist(x.astype(types[0]), y.astype(types[1]), metric)
            assert found == directly(x, y, metric), (types, d)


@pytest.mark.parametrize("metric", [*SCIPYS[:5], "hamming"])
def test_whole_numbers_in_wide_types_give_the_same_bits_as_one_point_at_a_time(isa, metric):
    """Only a call with many points looks at their values, to find a narrower arithmetic."""
    ranges = (
        (0, 1),
        (-1, 0),
        (0, 255),
        (-127, 127),
        (-128, 128),
        (0, 256),
        (0, 4000),
        (0, 2**24 + 1),
    )
    types = itertools.cycle(["float64", "int64", "float32"])
    for (low, high), dtype in zip(ranges, types, strict=False):
        x = (
            np.random.default_rng(high)
            .choice([low, low + 1, high - 1, high], (33, 12))
            .astype(dtype)
        )
        alone = np.concatenate([cdist(x[i : i + 1], x, metric) for i in range(len(x))])
        data.assert_same_bits(check(cachegemm, x, x, metric, (low, high)), alone)


@pytest.mark.parametrize("odd", [0.5, -1, 256, 2**24, 2**32, 2**52 + 1, 1e-300, np.nan, np.inf])
def test_one_odd_value_among_whole_numbers_is_noticed(odd):
    for (side, row, column), layout in itertools.product(
        [(0, 0, 0), (0, 299, 8), (1, 299, 8)], "CF"
    ):
        sets = [laid_out(data.small((300, 9), "bool", i).astype(float), layout) for i in range(2)]
        sets[side][row, column] = odd
        for metric in "hamming", "cityblock":
            check(cachegemm, *sets, metric, (side, row, layout))


def test_hamming_is_the_rounded_quotient_for_every_count(isa):
    for d in *range(1, 70), 255, 1021, 1100:
        x = np.tril(np.full((d + 1, d), 7, "uint8"), -1)
        for dtype in RESULTS:
            expected = np.arange(d + 1, dtype=dtype) / np.dtype(dtype).type(d)
            data.assert_same_bits(cdist(x[:1], x, "hamming", dtype=dtype)[0], expected)


def test_a_bool_is_true_whatever_its_byte():
    x = np.array([[0, 1, 2, 255] * 2], "uint8")
    assert (
        cdist(x.view(bool), x.clip(0, 1), "hamming") == cdist(x.view(bool), x > 0, "hamming") == 0
    )


def test_a_count_goes_beyond_what_float32_holds():
    x, y = (np.broadcast_to(np.int8(value), (1, 2**24 + 3)) for value in (0, 1))
    assert cdist(x, y, "hamming") == cdist(x, y, "jaccard") == 1
    assert cdist(x, y, "bit_hamming") == 2**24 + 3


@pytest.mark.parametrize("metric", BITS)
def test_bits_that_all_differ_overflow_no_counter(isa, metric):
    for d in 123, 124, 125, 128, 220, 224, 5000:
        x = np.repeat(np.array([[0], [255], [255]] * 3, "uint8"), d, axis=1)
        check(cachegemm, x, x.view("int8"), metric)


@each_metric
def test_empty_sets_and_points_without_values(metric):
    for m, n, d in (0, 3, 2), (3, 0, 2), (0, 0, 0), (2, 3, 0), (1, 1, 1):
        x, y = np.ones((m, d), "uint8"), np.ones((n, d), "uint8")
        check(cachegemm, x, y, metric)
        check(cachegemm, x, None, metric, dtype="float32")


@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_the_callers_float_mode_changes_nothing(mode):
    x = np.concatenate([data.normal((5, 9), "float64"), data.normal((5, 9), "float64") * 1e-310])
    expected = pdist(x, "cityblock")
    with float_mode(mode):
        found = pdist(x, "cityblock"), pdist(x, "cityblock", threads=2)
    for result in found:
        data.assert_same_bits(result, expected)
