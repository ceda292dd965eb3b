"""`nearest` on a device gives the CPU's answer, to the bit."""

import itertools

import fuzz_search
import numpy as np
import pytest
from opencl.helpers import HOPPER
from search.test_answers import AWKWARD, METRICS, each_metric, normal
from support.data import bfloat16
from support.layouts import laid_out
from support.neighbours import assert_same

import cachegemm
from cachegemm import nearest, pack, quantize
from cachegemm._backends.gpu.plan import _filter, _tiles
from cachegemm._backends.gpu.run import _search

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*failed its trial")]
thorough = pytest.mark.thorough


def check(device, queries, points, k, **options):
    found = nearest(device.put(queries), device.put(points), k, **options)
    found, expected = [*map(device.get, found)], nearest(queries, points, k, **options)
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    assert_same(found, expected)


@pytest.fixture(params=_filter.SET_SIZES, ids="sets of {}".format)
def sets(request, device, monkeypatch):
    """Let so many points share a merit, in any store that fills a tile."""
    if request.param > 1:
        device.need_tensor_cores()
    monkeypatch.setattr(_filter, "set_sizes", lambda *_: [request.param, 1])
    device.pretend()  # so that no earlier search is replayed


def test_every_shape(device, sets):
    shapes = [(1, 1, 1, 1), (1, 700, 3, 5), (2, 300, 15, 300), (5, 5200, 17, 1), (17, 300, 40, 9)]
    for m, n, d, k in [*shapes, (270, 70, 16, 3), (3, 50, 700, 4), (2, 9000, 8, 1500)]:
        check(device, normal(m, d), normal(n, d, seed=1), k)
    check(device, normal(9), normal(40, 9), 3)
    check(device, normal(0, 9), normal(40, 9), 3)


@each_metric
@pytest.mark.parametrize("dtype", [pytest.param("float32", marks=thorough), "float64"])
def test_awkward_data(device, sets, dtype, metric):
    for name, spoil in AWKWARD.items():
        values = spoil(normal(1306, 18, dtype=dtype))
        print(name)
        for k in (1, 70):
            check(device, values[:6].copy(), values[6:].copy(), k, metric=metric)


@each_metric
@pytest.mark.parametrize("dtype", ["float16", bfloat16], ids=["float16", "bfloat16"])
def test_halves_that_tensor_cores_read_in_place(device, dtype, metric):
    device.need_tensor_cores()
    values = normal(40_006, 64)
    for spoil in (np.array, lambda x: x * 1e-6, lambda x: x * 1e4, AWKWARD["infinities"]):
        own = spoil(values).astype(dtype)
        check(device, own[:6].copy(), own[6:].copy(), 3, metric=metric)
        check(device, spoil(values)[:6].astype("f"), own[6:].copy("F"), 3, metric=metric)


def measuring_tiles():
    """Every tile that can take maxima, by turns at the metrics and the half types."""
    tiles = _tiles.candidates(HOPPER, _filter.product_types(np.dtype("e")), "standard")
    able = [x for x in tiles if x.on_tensor_cores and not x.part[1] % 32]
    cases = zip(able, itertools.cycle(METRICS), itertools.cycle(["float16", "bfloat16"]))
    return [pytest.param(*x, id=f"{x[0].name}-{x[1]}-{x[2]}") for x in cases]


@pytest.mark.parametrize(("tile", "metric", "dtype"), measuring_tiles())
def test_the_product_finds_the_lengths_of_halves(device, monkeypatch, tile, metric, dtype):
    types = _filter.product_types(np.dtype(dtype))
    if tile not in _tiles.candidates(device.engine.traits, types, "standard"):
        pytest.skip("this device has no such kernel")
    monkeypatch.setattr(_search, "_fastest", lambda *_: (8 if tile.part[1] % 128 else 32, tile))
    monkeypatch.setattr(_filter, "_BLOCK_POINTS", 8000)
    device.pretend(units=8)  # so that a work-group of `bulk` takes several tiles
    values, where = normal(20_077, 200), np.random.default_rng(0).random(20_007) < 0.3
    lengths = np.exp(normal(len(values), 1, seed=1))
    tiny, huge = (1e-6, 5e3) if dtype == "float16" else (1e-30, 1e25)
    some = np.random.default_rng(1).choice([0, tiny, huge, 1], (len(values), 1))
    for own in values, values * lengths, values + 8, values * some, AWKWARD["infinities"](values):
        queries, points = own[:70].astype(dtype), own[70:].astype(dtype)
        check(device, queries, points, 3, metric=metric)
        check(device, queries, points, 3, metric=metric, where=where)


@thorough
@each_metric
def test_calls_so_close_that_the_filter_cannot_part_them(device, metric):
    """The rounding of every term goes the same way, which is the worst case of the bound."""
    random = np.random.default_rng(0)
    signs = random.choice([-1, 1], 64)
    points = signs * (1 + random.random((3000, 1)) * 2.0**-9 + random.random((3000, 64)) * 2.0**-13)
    points[::2] *= random.choice([-1, 1], (1500, 64))
    check(device, np.float32([signs * (1 + 2.0**-11.01)]), np.float32(points), 20, metric=metric)


@pytest.mark.parametrize(
    ("of_queries", "of_points", "layout", "metric"),
    [
        pytest.param("float64", "int8", "F", "euclidean", marks=thorough),
        ("bool", "uint8", "both steps", "cosine"),
        pytest.param("int64", "float16", "C", "dot", marks=thorough),
        pytest.param(bfloat16, bfloat16, "range", "cosine", marks=thorough),
    ],
)
def test_other_types_and_layouts(device, of_queries, of_points, layout, metric):
    values = np.random.default_rng(0).integers(0, 100, (405, 40))
    queries, points = values[:5].astype(of_queries), values[5:].astype(of_points)
    check(device, laid_out(queries, layout), laid_out(points, layout), 7, metric=metric)


@pytest.mark.parametrize("exponent", [-1000, -482, 498, 1020])
def test_squares_beyond_the_range_of_float64(device, exponent):
    values = np.ldexp(normal(205, 19, dtype="float64"), exponent)
    for metric in METRICS[:2]:
        check(device, values[:5].copy(), values[3:].copy(), 9, metric=metric)


@pytest.mark.parametrize("metric", ["euclidean", pytest.param("cosine", marks=thorough), "dot"])
def test_a_mask_and_a_radius(device, metric):
    queries, points = normal(7, 12), normal(2000, 12, seed=1)
    points[::50, 0] = np.nan
    radius = float(nearest(queries, points, 6, metric=metric)[0][0, -1])
    check(device, queries, points, 10, metric=metric, radius=radius)
    for share in (0, 0.002, 0.5):
        where = np.random.default_rng(0).random(4000)[::2] < share
        expected = nearest(queries, points, 2100, metric=metric, where=where)
        for mask, k in (where, 10), (device.put(where), 2100):
            found = nearest(device.put(queries), device.put(points), k, metric=metric, where=mask)
            assert_same([*map(device.get, found)], [x[:, :k] for x in expected])


def test_parts_of_any_kind_and_the_points_among_themselves(device):
    points = normal(400, 40)
    points[300:] = np.asarray(rounded := quantize(points[300:], 4, trans_b=True)).T
    parts = [
        device.put(points[:130].copy()),
        pack(points[130:300], trans_b=True, **device.where),
        pack(rounded, **device.where),
    ]
    where = np.arange(400) % 3 > 0
    for queries in None, normal(5, 40):
        found = nearest(None if queries is None else device.put(queries), parts, 4, where=where)
        assert_same([*map(device.get, found)], nearest(queries, points, 4, where=where))


def test_queries_from_the_host_get_their_answer_there(device):
    queries, points = normal(5, 8), normal(99, 8)
    for store in device.put(points), pack(points, trans_b=True, **device.where):
        found = nearest(queries.astype(">f4"), store, 3)
        assert [type(x) for x in found] == [np.ndarray] * 2
        assert_same(found, nearest(queries, points, 3))


def test_a_like_search_is_replayed_on_its_own_arrays(device, monkeypatch):
    for seed in range(3):
        check(device, normal(4, 8, seed=seed), normal(300, 8, seed=seed), 3)
        monkeypatch.setattr(_filter, "set_sizes", None)  # which planning would call


def test_nothing_to_compare(device):
    check(device, normal(3, 0), normal(5, 0), 2)
    check(device, normal(3, 4), normal(0, 4), 2, radius=1)


def test_a_small_device_goes_by_blocks_in_bounded_memory(device, monkeypatch):
    queries, points = normal(70, 20), np.r_[normal(1500, 20), np.ones((900, 20), "f")]
    queries[:9] = 1
    device.pretend(memory=24 * 100_000)
    kind = type(device.stream)
    sizes, borrow = [], kind.borrow
    monkeypatch.setattr(
        kind, "borrow", lambda x, size, **y: sizes.append(size) or borrow(x, size, **y)
    )
    check(device, queries, points, 12)
    assert max(sizes) < 110_000 < 4 * len(queries) * len(points)


@thorough
@pytest.mark.parametrize("seed", range(12))
def test_random_searches(device, seed):
    fuzz_search.check(seed, device.where["backend"])


def test_faults_are_named(device):
    host, there = normal(5, 8), device.put(normal(5, 8))
    with pytest.raises(TypeError, match=r"^queries lives .* but the points on the host"):
        nearest(there, host)
    with pytest.raises(TypeError, match=r"points\[1\] on the host"):
        nearest(there, [there, host])
    with pytest.raises(ValueError, match=r'"cityblock" needs points on the host.*"dot"'):
        nearest(there, there, metric="cityblock")
    with pytest.raises(MemoryError):
        nearest(there, there, 2**40, radius=1)
    device.pretend(float64=False)
    with pytest.raises(cachegemm.BackendUnavailableError, match="no float64"):
        nearest(there, there)
