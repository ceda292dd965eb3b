"""The arguments of cdist and pdist, and their errors."""

import fuzz_distances
import numpy as np
import pytest
from support import data
from support.distances import METRICS, SCIPYS, check, points

import cachegemm
from cachegemm import cdist, pdist

X, Y = data.small((5, 3), "float64", 1), data.small((4, 3), "float64", 2)


def test_lists_matrices_and_capitals():
    expected = check(cachegemm, X, Y, "cityblock")
    with pytest.warns(PendingDeprecationWarning):
        matrix = np.matrix(Y)
    found = cdist(X.astype(int).tolist(), matrix, "CityBlock")
    assert type(found) is np.ndarray
    data.assert_same_bits(found, expected)


def test_tables_are_compared_by_position_as_in_scipy():
    pd = pytest.importorskip("pandas")
    x, y = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=list("cba"))
    data.assert_same_bits(cdist(x, y.astype("Int32")), cdist(X, Y))


def test_mapped_files_in_and_out(tmp_path):
    np.save(tmp_path / "x.npy", points("cosine", (400, 30), "float16"))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", "float32", (400 * 399 // 2,))
    assert check(cachegemm, x, None, "cosine", out=out) is out


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_out_is_returned_and_nothing_around_it_is_written(metric, dtype):
    x, y = points(metric, (7, 9), seed=1), points(metric, (5, 9), seed=2)
    for others, shape in (y, (7, 5)), (None, (21,)):
        memory = np.full(np.prod(shape) + 40, -1, dtype)
        out = memory[20:-20].reshape(shape)
        out[...] = np.nan
        assert check(cachegemm, x, others, metric, out=out) is out
        assert (memory[:20] == -1).all()
        assert (memory[-20:] == -1).all()


def test_out_may_overlap_the_points():
    for side in range(2):
        sets = [data.normal((400, 400), "float64", seed) for seed in range(2)]
        expected = cdist(*sets)
        data.assert_same_bits(cdist(*sets, out=sets[side]), expected)
    x = data.normal((9, 4), "float64")
    expected = pdist(x)
    data.assert_same_bits(pdist(x, out=x.reshape(-1)), expected)


def test_an_unknown_metric_gets_the_list():
    for metric in "minkowski", "dot", "", np.dot:
        with pytest.raises(ValueError, match=", ".join(map(repr, METRICS))):
            cdist(X, Y, metric)


def test_pdist_of_two_sets_points_to_cdist():
    with pytest.raises(TypeError, match="not ndarray; cdist compares two sets"):
        pdist(X, Y)


def read_only(shape):
    out = np.zeros(shape)
    out.flags.writeable = False
    return out


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "words"),
    [
        ((X[0], Y), {}, ValueError, "x must be a 2-dimensional"),
        ((X, Y[None]), {}, ValueError, "y must be a 2-dimensional"),
        ((X, None), {}, ValueError, "y must be a 2-dimensional"),
        ((X, Y[:, :2]), {}, ValueError, "same number of columns, not 3 and 2"),
        ((X, Y + 1j), {}, ValueError, "y has type complex128"),
        ((X.astype(object), Y), {}, ValueError, "x has type object"),
        (([[1, 2], [3]], Y), {}, ValueError, "x cannot be read"),
        ((np.ma.masked_less(X, 0), Y), {}, TypeError, "masked"),
        ((X, cachegemm.pack(Y)), {}, TypeError, "y is a Packed"),
        ((X, Y, 3), {}, TypeError, "metric must be a string"),
        ((X, Y, "Manhattan"), {}, ValueError, "called 'cityblock' here"),
        ((X > 0, Y > 0, "bit_hamming"), {}, TypeError, "x has type bool.*packbits"),
        ((np.broadcast_to(True, (1, 2**31)),) * 2 + ("jaccard",), {}, ValueError, "too wide"),
        ((X, Y), {"dtype": "float16"}, ValueError, "dtype must be float64 or float32"),
        ((X, Y), {"threads": 0}, ValueError, "threads must be"),
        ((X, Y), {"out": [[0.0] * 4] * 5}, TypeError, "a numpy array or a CPU tensor, not list"),
        ((X, Y), {"out": np.zeros((4, 5))}, ValueError, r"shape \(4, 5\).*\(5, 4\)"),
        ((X, Y), {"out": np.zeros((5, 4), order="F")}, ValueError, "C-contiguous"),
        ((X, Y), {"out": np.zeros((5, 4), int)}, ValueError, "out must be float64"),
        ((X, Y), {"out": np.zeros((5, 4), np.dtype(float).newbyteorder())}, ValueError, "native"),
        ((X, Y), {"out": read_only((5, 4))}, ValueError, "read-only"),
        ((X, Y), {"out": np.zeros((5, 4)), "dtype": "f4"}, ValueError, "dtype is float32, but out"),
    ],
)
def test_an_error_names_its_cause_and_leaves_out_alone(arguments, keywords, error, words):
    with pytest.raises(error, match=words):
        cdist(*arguments, **keywords)
    assert not np.any(keywords.get("out", 0))


@pytest.mark.parametrize("metric", SCIPYS)
def test_awkward_values_give_what_scipy_gives(metric):
    distance = pytest.importorskip("scipy.spatial.distance")
    nan, inf = np.nan, np.inf
    x = np.array(
        [
            *([0, 0, 0], [1, 2, 4], [2, 2, 2], [nan, 2, 3], [1, 2, nan], [nan] * 3, [inf, 2, 3]),
            *([-inf, 2, inf], [1e200, 2e200, 0], [1e-200, 2e-200, 0]),
        ]
    )
    for values in x, x[:0], x[:1], x[:, :1], np.array([[2**60, 1], [2**60 + 1, 1]]):
        with np.errstate(all="ignore"):
            expected = distance.cdist(values, values, metric), distance.pdist(values, metric)
        found = cdist(values, values, metric), pdist(values, metric)
        for result, wanted in zip(found, expected, strict=True):
            assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_allclose(result, wanted, 1e-15, 1e-15 * metric.startswith("co"))


def test_a_brief_run_of_the_fuzzer():
    for seed in range(200):
        fuzz_distances.check(seed)
