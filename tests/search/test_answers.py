"""`nearest` gives the answer of direct scoring, whatever the data, types, layouts and threads."""

import ml_dtypes
import numpy as np
import pytest
from support.layouts import LAYOUTS, laid_out
from support.neighbours import assert_same, directly, in_little_memory
from support.paths import instruction_sets

import cachegemm
from cachegemm._backends import cpu

METRICS = ("euclidean", "cosine", "dot")
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
TYPES = ["bool", *INTEGERS, "float16", ml_dtypes.bfloat16, "float32", "float64"]
each_metric = pytest.mark.parametrize("metric", METRICS)


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def check(queries, points, k, metric, **options):
    """Search the array and its Packed: twice, since the second time has the lengths at hand."""
    expected = directly(queries, points, k, metric)
    packed = cachegemm.pack(points, trans_b=True)
    for store in (points, packed, packed):
        assert_same(cachegemm.nearest(queries, store, k, metric=metric, **options), expected)


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_shape_on_every_instruction_set(isa, dtype):
    shapes = [(1, 1, 1, 1), (1, 700, 3, 5), (2, 300, 15, 300), (5, 520, 17, 1), (17, 300, 40, 9)]
    with cpu.overridden(isa):
        for m, n, d, k in [*shapes, (70, 270, 16, 3), (400, 40, 2, 1), (3, 50, 700, 4)]:
            for metric in METRICS:
                check(normal(m, d, dtype=dtype), normal(n, d, dtype=dtype, seed=1), k, metric)


@pytest.mark.parametrize("dtype", TYPES, ids=lambda dtype: np.dtype(dtype).name)
def test_every_type(dtype):
    for d, metric in zip((5, 37, 48), METRICS, strict=True):
        values = np.random.default_rng(d).integers(0, 2 if dtype == "bool" else 120, (303, d))
        points = values.astype(dtype)
        check(points[:3], points[3:], 7, metric)
        check(normal(3, d, dtype="float64") * 60, points, 7, metric)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_every_layout(layout, dtype):
    queries, points = normal(5, 21, dtype=dtype), normal(300, 21, dtype=dtype)
    found = cachegemm.nearest(laid_out(queries, layout), laid_out(points, layout), 4)
    assert_same(found, directly(queries, points, 4, "euclidean"))


def test_a_mapped_file_and_a_broadcast_row(tmp_path):
    np.save(tmp_path / "points.npy", normal(500, 20, dtype="float16"))
    check(normal(3, 20), np.load(tmp_path / "points.npy", mmap_mode="r"), 5, "cosine")
    check(normal(3, 20), np.broadcast_to(normal(20), (500, 20)), 5, "dot")


@each_metric
@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_points(bits, metric):
    for m, n, d, k, offset in [(1, 1200, 70, 5, 0), (45, 300, 40, 3, 0), (5, 700, 64, 20, 1e4)]:
        packed = cachegemm.quantize(normal(n, d) + offset, bits, trans_b=True)
        queries = normal(m, d) + offset
        found = cachegemm.nearest(queries, packed, k, metric=metric)
        assert_same(found, directly(queries, np.asarray(packed).T, k, metric))


def spoiled(points, *values):
    rng, points = np.random.default_rng(0), points.copy()
    for value in values:
        points[rng.integers(len(points), size=len(points) // 9), rng.integers(3)] = value
    return points


def with_zero_rows(points):
    return points * (np.arange(len(points)) % 7 > 2)[:, None]


# Each makes awkward data of normal data. The first rows are the queries.
AWKWARD = {
    "far from the origin": lambda x: x + 1e5,
    "at the limit of the type": lambda x: 1 + x * np.finfo(x.dtype).eps,
    "clusters far apart": lambda x: x + 1e4 * np.sign(x[:, :1]),
    "near duplicates": lambda x: x[np.arange(len(x)) % 3] + 1e-6 * x,
    "duplicates": lambda x: x[np.arange(len(x)) % 5],
    "runs of duplicates": lambda x: x[np.arange(len(x)) // 40 % 4],
    "all equal": lambda x: x[np.zeros(len(x), int)],
    "all zero": np.zeros_like,
    "some zero": with_zero_rows,
    "many ties": np.sign,
    "each beats the last": lambda x: np.r_[x[:6] + 9, np.sort(x[6:], axis=0)],
    "NaN": lambda x: spoiled(x, np.nan),
    "mostly NaN": lambda x: np.where(np.arange(len(x))[:, None] % 400 > 3, np.nan, x),
    "infinities": lambda x: spoiled(with_zero_rows(x), np.inf, -np.inf, np.nan),
    "squares overflow": lambda x: x * np.finfo(x.dtype).max ** 0.5,
    "squares underflow": lambda x: x * np.finfo(x.dtype).tiny ** 0.55,
    "every size": lambda x: x * np.finfo(x.dtype).max ** (0.9 * np.sin(9 * x[:, :1])),
}


@each_metric
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name, dtype, metric):
    data = AWKWARD[name](normal(1306, 18, dtype=dtype))
    assert data.dtype == dtype
    queries, points = data[:6], data[6:]
    distances, indices = directly(queries, points, len(points), metric)
    for store in (points, cachegemm.pack(points, trans_b=True)):
        for k in (1, 12, 70, len(points)):
            found = cachegemm.nearest(queries, store, k, metric=metric)
            assert_same(found, (distances[:, :k], indices[:, :k]))
    found = in_little_memory(queries, points, 50, metric, threads=1, memory=1500)
    assert_same(found, (distances[:, :50], indices[:, :50]))


@pytest.mark.parametrize("exponent", [-1000, -600, -482, -300, 300, 498, 600, 1020])
def test_a_common_scale_changes_no_neighbour_and_no_digit(exponent):
    queries, points = normal(5, 19, dtype="float64"), normal(400, 19, dtype="float64")
    points[7] = queries[0]
    for metric, growth in ("euclidean", exponent), ("cosine", 0):
        distances, indices = cachegemm.nearest(queries, points, 9, metric=metric)
        scaled = np.ldexp(points, exponent)
        for store in scaled, cachegemm.pack(scaled, trans_b=True):
            found = cachegemm.nearest(np.ldexp(queries, exponent), store, 9, metric=metric)
            assert_same(found, (np.ldexp(distances, growth), indices))


def test_one_query_meets_distances_of_every_size():
    sizes = np.r_[0, np.ldexp(1.0, np.arange(-1074, 1021, 3))]
    order = np.random.default_rng(0).permutation(len(sizes))
    points = sizes[order, None] * [3, 4]
    for k in 1, 200, len(sizes):
        expected = 5 * sizes[:k], np.argsort(order)[:k]
        assert_same(cachegemm.nearest(np.zeros(2), points, k), expected)
    distances, _ = cachegemm.nearest([2.0**-1000, 0], points, len(sizes), metric="cosine")
    assert distances.tolist() == [1 - 3 / 5] * (len(sizes) - 1) + [1]


@each_metric
def test_queries_beyond_the_range_of_the_points_type(metric):
    sizes = np.array([1e-320, 1e-200, 1e-40, 1, 1e25, 1e40, 1e200])[:, None]
    check(normal(7, 20, dtype="float64") * sizes, normal(300, 20), 5, metric)


@each_metric
@pytest.mark.parametrize(("m", "n"), [(3, 20_000), (330, 1100)], ids=["points", "queries"])
def test_threads_share_the_work_and_change_nothing(m, n, metric):
    queries, points = normal(m, 6).round(), normal(n, 6).round()
    expected = directly(queries, points, 20, metric)
    with cpu.overridden(thread_work=1):
        for threads in (1, 2, 5):
            found = cachegemm.nearest(queries, points, 20, metric=metric, threads=threads)
            assert_same(found, expected)
            assert_same(in_little_memory(queries, points, 20, metric, threads, 700), expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("period", [1, 17, 34])
def test_a_sample_that_misleads_changes_nothing(period, threads):
    """A large k starts from every 17th point, and here those are the nearest."""
    queries, points = normal(3, 5), normal(40_000, 5)
    points[::period] /= 4
    with cpu.overridden(thread_work=1):
        check(queries, points, 150, "euclidean", threads=threads)


@pytest.mark.parametrize("blocks", [{"kc": 8, "nc": 1, "mc": 1}, {"kc": 4096, "nc": 4096}], ids=str)
def test_any_block_sizes(blocks):
    with cpu.overridden(**blocks):
        check(normal(100, 30), normal(400, 30), 6, "euclidean")


@pytest.mark.parametrize(("m", "n", "d"), [(2, 30, 17_000), (60, 20, 5000)])
def test_wide_points(m, n, d):
    check(normal(m, d), normal(n, d, dtype="float16"), 3, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_against_scikit_learn(metric):
    neighbors = pytest.importorskip("sklearn.neighbors")
    queries, points = normal(40, 25, dtype="float64"), normal(900, 25, dtype="float64")
    points[17] = 0
    model = neighbors.NearestNeighbors(algorithm="brute", metric=metric).fit(points)
    for k in (8, len(points)):
        distances, indices = cachegemm.nearest(queries, points, k, metric=metric)
        their_distances, their_indices = model.kneighbors(queries, k)
        np.testing.assert_array_equal(indices, their_indices)
        np.testing.assert_allclose(distances, their_distances, rtol=1e-13)


@pytest.mark.parametrize(
    ("metric", "distances", "indices"),
    [
        ("euclidean", [0, 0, 5, 5, 10, np.nan], [2, 4, 1, 3, 5, 0]),
        ("cosine", [0, 0, 0, 1, 2, np.nan], [2, 3, 4, 1, 5, 0]),
        ("dot", [50, 25, 25, 0, -25, np.nan], [3, 2, 4, 1, 5, 0]),
    ],
)
def test_an_answer_worked_out_by_hand(metric, distances, indices):
    points = [[np.nan, 0], [0, 0], [3, 4], [6, 8], [3, 4], [-3, -4]]
    found = cachegemm.nearest([3, 4], points, 6, metric=metric)
    assert_same(found, (np.array(distances), indices))
