"""The filter in bytes dismisses no point that belongs."""

import numpy as np
import pytest
from support.neighbours import assert_same, bytes_at_any_size, directly
from support.paths import instruction_sets

import cachegemm
from cachegemm import nearest

from .test_answers import AWKWARD, each_metric, normal

K, POINTS, QUERIES = 3, 2000, 26


@pytest.fixture(autouse=True)
def _in_bytes():
    with bytes_at_any_size():
        yield


def check(queries, points, metric, k=K, stores=None):
    """Search with all queries, with a few and with one: each takes other kernels."""
    distances, indices = directly(queries, points, k, metric)
    for store in stores or (points, cachegemm.pack(points, trans_b=True)):
        for m in (len(queries), 7, 1):
            assert_same(nearest(queries[:m], store, k, metric=metric), (distances[:m], indices[:m]))


def with_huge_feature(x):
    x[:, 5] *= 1000
    return x


def flat_in_pairs(x):
    """All of the length lies in the values that share a 16-bit sum, and many vectors are alike."""
    signs = np.sign(x[np.arange(len(x)) % 40]) * (np.arange(x.shape[1]) % 4 < 2)
    return signs + x / 200


HARD = {
    "normal": lambda x: x,
    "one huge feature": with_huge_feature,
    "one huge constant": lambda x: x + 1000 * (np.arange(x.shape[1]) == 5),
    "near duplicates": lambda x: x[np.arange(len(x)) % 200] + 1e-3 * x,
    "lengths that vary a millionfold": lambda x: x * 10 ** (3 * np.sin(9 * x[:, :1])),
    "positive": np.abs,
    "a narrow cone": lambda x: 0.1 * x + x[0],
    "sparse": lambda x: x * (abs(x) > 2),
    "flat in pairs": flat_in_pairs,
}


@each_metric
@pytest.mark.parametrize("name", HARD)
def test_data_that_is_hard_for_bytes(name, metric):
    data = HARD[name](normal(QUERIES + POINTS, 37)).astype("float32")
    check(data[:QUERIES], data[QUERIES:], metric)


@each_metric
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_in_bytes(name, metric):
    dtype = "float64" if len(name) % 2 else "float32"
    data = AWKWARD[name](normal(QUERIES + 700, 18, dtype=dtype))
    check(data[:QUERIES], data[QUERIES:], metric, stores=[data[QUERIES:]])


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("d", [16, 127, 128, 129, 260, 2100])
def test_sums_of_16_bits_hold_the_largest_products(d, isa):
    """A point that equals its query takes each of those sums to its limit."""
    points = flat_in_pairs(normal(400, d))
    points[::3] = np.sign(points[::3])
    points[1::7] *= -1
    with bytes_at_any_size(isa):
        for metric in ("dot", "euclidean"):
            found = nearest(points[:QUERIES], points, metric=metric)
            assert_same(found, directly(points[:QUERIES], points, 1, metric))


@each_metric
@pytest.mark.parametrize("swollen", ["points", "queries"])
def test_a_rounding_error_that_lines_up_with_the_other_vector(swollen, metric):
    """One large value sets the scale, so all others round to zero, and the bound has no slack."""
    points, queries = normal(POINTS, 64), np.sign(normal(QUERIES, 64))
    points[:, 0] = queries[:, 0] = 0
    points[: 40 * QUERIES : 40] = queries
    if swollen == "points":  # decoys, which bytes hold exactly, are only a little worse
        points[1 : 40 * QUERIES : 40] = queries * 0.99
        points[: 40 * QUERIES : 40, 0] = 172
    else:
        queries[:, 0] = 192
    check(queries, points, metric, k=1)


@each_metric
@pytest.mark.parametrize("dtype", ["int8", "uint8", "float16", "int32", "float64"])
def test_stores_of_other_types(dtype, metric):
    low = 0 if dtype == "uint8" else -128
    points = np.random.default_rng(0).integers(low, low + 256, (POINTS, 35)).astype(dtype)
    check(np.r_[points[:30] + normal(30, 35), points[30:60]], points, metric)


@each_metric
@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_stores(bits, metric):
    packed = cachegemm.quantize(normal(POINTS, 70), bits, trans_b=True)
    check(normal(50, 70), np.asarray(packed).T, metric, stores=[packed])


@each_metric
def test_a_quantised_kernel_rounds_each_block_of_the_query(metric):
    points, queries = normal(POINTS, 64), np.sign(normal(9, 64))
    points[:, ::32] = queries[:, ::32] = 0
    points[:9], points[100:109] = queries, queries
    points[:9, 1:4] *= -1  # these come first, and are only a little worse
    queries[:, ::32] = 260  # so all other values round to zero
    packed = cachegemm.quantize(points, 8, trans_b=True)
    check(queries, np.asarray(packed).T, metric, k=1, stores=[packed])


@each_metric
def test_quantised_offsets_that_cancel_their_integers(metric):
    rng = np.random.default_rng(0)
    q = np.where(rng.random((64, POINTS)) < 0.9, 15, 14).astype("uint8")
    scale = rng.uniform(1, 2, (2, POINTS)).astype("float32")
    packed = cachegemm.pack(q, scale=scale, offset=-15 * scale, bits=4, group=32)
    check(normal(9, 64), np.asarray(packed).T, metric, stores=[packed])


@pytest.mark.parametrize("threads", [1, 3])
def test_many_neighbours_start_from_a_sample(threads):
    queries, points = normal(QUERIES, 16), normal(3000, 16)
    points[::34] /= 3  # which misleads it
    with bytes_at_any_size(thread_work=1):
        for store in (points, points[1:]):
            found = nearest(queries, store, 70, threads=threads)
            assert_same(found, directly(queries, store, 70, "euclidean"))


def test_a_packed_keeps_its_bytes_for_each_instruction_set():
    queries, points = normal(QUERIES, 40), normal(POINTS, 40) + 2
    packed = cachegemm.pack(points, trans_b=True)
    for metric in ("cosine", "euclidean", "dot", "correlation"):
        expected = directly(queries, points, K, metric)
        for isa in instruction_sets():
            with bytes_at_any_size(isa):
                assert_same(nearest(queries, packed, K, metric=metric), expected)
