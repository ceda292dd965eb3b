"""gemm on dask arrays, under the single-threaded scheduler."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from support.children import python
from support.data import (
    ALL_TYPES,
    INEXACT,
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
from support.float_modes import FLOAT_MODES, float_mode

import cachegemm
from cachegemm import gemm
from cachegemm._backends import cpu


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def computed(lazy):
    assert isinstance(lazy, da.Array)
    result = np.asarray(lazy.compute())
    assert (result.shape, result.dtype) == (lazy.shape, lazy.dtype)
    return result


def test_the_result_is_lazy_and_its_blocks_run_our_kernels():
    a, b = operands(40, 30, 20)
    before = cpu.products()
    lazy = gemm(da.from_array(a, (20, 10)), da.from_array(b, (10, 10)))
    assert (cpu.products(), lazy.chunks) == (before, ((20, 20), (10, 10, 10)))
    assert_equal(computed(lazy), exact(a, b))
    assert cpu.products() == before + 2 * 3 * 2


def test_blocks_run_on_the_backend_asked_for(where):
    a, b = operands(40, 30, 20)
    before = cpu.products()
    assert_equal(computed(gemm(da.from_array(a, 15), b, bias=1, **where)), exact(a, b) + 1)
    assert (cpu.products() > before) == (where["backend"] == "cpu")


@each("dtype", ALL_TYPES)
@pytest.mark.parametrize(
    "chunks", [(-1, -1), (7, 11), (None, 9), (9, None), ((50, 2), (2, 50))], ids=str
)
def test_every_type_and_chunks_that_do_not_line_up(dtype, chunks):
    a, b = operands(13, 17, 45, dtype)
    x, y = (v if c is None else da.from_array(v, c) for v, c in zip((a, b), chunks, strict=True))
    assert_same_bits(computed(gemm(x, y)), gemm(a, b))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((9,), (9,)),
        ((9,), (9, 5)),
        ((5, 9), (9,)),
        ((9,), (3, 9, 5)),
        ((3, 5, 9), (9,)),
        ((4, 1, 5, 9), (3, 9, 4)),
        ((5, 0), (0, 4)),
        ((0, 9), (9, 4)),
        ((0, 5, 9), (9, 4)),
    ],
    ids=str,
)
def test_vectors_stacks_and_the_epilogue(left, right):
    a, b = small(left, seed=1), small(right, seed=2)
    shape = exact(a, b).shape
    for bias in (small(shape), small(shape[-1:]), small(())):
        options = {"alpha": small(shape[-1:], seed=3), "activation": "relu"}
        expected = gemm(a, b, bias=bias, **options)
        for operand in (bias, da.from_array(bias, 3)):
            lazy = gemm(da.from_array(a, 2), da.from_array(b, 4), bias=operand, **options)
            assert_equal(computed(lazy), expected)
        assert_equal(computed(gemm(a, b, bias=da.from_array(bias, 3), **options)), expected)


def test_transpositions_and_alpha_by_row():
    a, b, alpha = small((9, 7), "complex64"), small((8, 9), "complex64"), small((7, 1), "complex64")
    lazy = gemm(da.from_array(a, 4), b, trans_a="C", trans_b=True, alpha=alpha)
    assert_equal(computed(lazy), alpha * exact(a.conj().T, b.T))


@pytest.mark.parametrize("terms", [2, 4, 5, 17, 100])
def test_any_number_of_block_products_is_summed(monkeypatch, terms):
    a, b = operands(3, 4, terms)
    for task_bytes in (1, 100):
        monkeypatch.setattr("cachegemm._ops._dask._TASK_BYTES", task_bytes)
        assert_equal(computed(gemm(da.from_array(a, (3, 1)), b, alpha=2)), 2 * exact(a, b))


def test_a_dask_array_serves_as_alpha():
    (a, b), alpha = operands(4, 5, 6), small(5)
    lazy = gemm(da.from_array(a, 3), b, alpha=da.from_array(alpha, 2))
    assert_equal(computed(lazy), alpha * exact(a, b))


def test_chunks_of_size_zero():
    a, b = operands(4, 5, 6)
    assert_equal(computed(gemm(da.from_array(a, ((0, 4), (2, 0, 4))), b)), exact(a, b))


def test_a_packed_right_operand():
    a, b = operands(13, 17, 45, "int8")
    x, packed = da.from_array(a, 10), cachegemm.pack(b)
    assert_same_bits(computed(gemm(x, packed)), gemm(a, b))
    assert_same_bits(computed(x @ packed), gemm(a, b))


def test_products_that_differ_only_in_options_stay_apart():
    x = da.from_array(small((6, 6)), 3)
    variants = [{}, {"alpha": 2}, {"activation": "relu"}, {"dtype": "float64"}, {"bias": 1}]
    results = dask.compute(*(gemm(x, x, **options) for options in variants))
    for result, options in zip(results, variants, strict=True):
        assert_same_bits(result, gemm(small((6, 6)), small((6, 6)), **options))


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
def test_partial_sums_stay_in_the_accumulators_type(mode):
    swing = np.repeat(np.array([1000, -1000, 1], "float16"), 512)  # overflows float16 on the way
    assert computed(gemm(da.from_array(swing, 64), np.ones(1536, "float16"), mode=mode)) == 512
    a, b = full_range((5, 300), "int32", 1), full_range((300, 6), "int32", 2)
    lazy = gemm(da.from_array(a, 4), b, alpha=0.3, bias=1.5, dtype="float32", mode=mode)
    assert_same_bits(computed(lazy), gemm(a, b, alpha=0.3, bias=1.5, dtype="float32", mode=mode))
    lazy = gemm(da.from_array(a, 4), b, alpha=3, mode=mode)
    assert_equal(computed(lazy), wrapped(a, b) * np.uint64(3))


@each("dtype", INEXACT)
@pytest.mark.parametrize("depth", [100, 256, 700])
def test_reproducible_gives_the_single_machines_bits(dtype, depth):
    a, b = mixed((9, 2000), dtype, 1), mixed((2000, 11), dtype, 2)
    options = {"alpha": 0.3, "bias": mixed((11,), dtype, 3), "mode": "reproducible"}
    lazy = gemm(da.from_array(a, (4, depth)), da.from_array(b, (333, 5)), **options)
    assert_same_bits(computed(lazy), gemm(a, b, **options))


def test_a_float64_sum_is_rounded_to_bfloat16_once():
    lazy = gemm(da.from_array(np.array([1, 2.0**-8, 2.0**-40]), 1), np.ones(3), dtype="bfloat16")
    assert computed(lazy) == 1 + 2.0**-7


def test_a_persisted_operand_is_not_changed():
    a = small((8, 8))
    x = da.from_array(a.copy(), 2).persist()
    for _ in range(2):
        assert_equal(computed(gemm(x, x, bias=x)), exact(a, a) + a)


@pytest.mark.parametrize("trans", "NC")
def test_a_mapped_operand_is_not_copied(tmp_path, trans):
    mapped = np.lib.format.open_memmap(tmp_path / "b.npy", "w+", "complex64", (2000, 2000))
    mapped[:3, :3] = small((3, 3), "complex64")
    a = small((2, 2000), "complex64")
    tracemalloc.start()
    try:
        lazy = gemm(da.from_array(a, 500), mapped, trans_b=trans)
        gemm(da.ones((2000, 2), chunks=500), np.ones((2, 2000), "complex64"), bias=mapped)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mapped.nbytes / 4
    assert_equal(computed(lazy), gemm(a, mapped, trans_b=trans))


def test_an_array_in_memory_may_be_reused_before_the_result_is_computed():
    (a, b), alpha = operands(4, 70_000, 2), small(70_000)
    lazy, expected = gemm(da.from_array(a, 2), b, alpha=alpha), alpha * exact(a, b)
    b[...] = alpha[...] = 0
    assert_equal(computed(lazy), expected)


@pytest.mark.parametrize("mode", ["standard", "reproducible", "fast", "batch_invariant"])
@pytest.mark.parametrize("other", [2, 2.0**20])
def test_a_zero_in_alpha_hides_terms_that_are_not_finite(mode, other):
    a, b = np.ones((2, 600), "float32"), np.ones((600, 3), "float32")
    a[0, ::100] = np.inf
    lazy = gemm(da.from_array(a, (2, 256)), b, alpha=[[0], [other]], bias=1, mode=mode)
    assert_equal(computed(lazy), [[1] * 3, [600 * other + 1] * 3])


@pytest.mark.parametrize(("alpha", "last", "expected"), [(1e37, -1, 0), (np.inf, -0.5, np.inf)])
def test_a_large_alpha_scales_the_whole_sum(alpha, last, expected):
    a = da.from_array(np.repeat(np.array([1, last], "float32"), 500), 100)
    assert computed(gemm(a, np.ones(1000, "float32"), alpha=alpha)) == expected


@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_a_workers_float_mode_changes_no_bit(monkeypatch, mode):
    monkeypatch.setattr("cachegemm._ops._dask._TASK_BYTES", 1)
    a, whole = da.from_array(mixed((5, 60), "float32"), 6), full_range((60, 60), "int32")
    products = [
        gemm(a, mixed((60, 7), "float32", 1, tiny=True)),
        gemm(a, mixed((60, 7), "float64", 1), dtype="float32"),
        gemm(da.from_array(whole, 30), whole[:, :7], alpha=1e-44, dtype="float32"),
    ]
    for lazy in products:
        with float_mode(mode):
            result = computed(lazy)
        assert_same_bits(result, computed(lazy))


def test_query_planning_is_refused_by_name():
    code = """import cachegemm, dask.array as da
try:
    print(cachegemm.gemm(da.ones(4, chunks=2), da.ones(4, chunks=2)).compute())
except ValueError as error:
    print(error)
"""
    printed = python(code, DASK_ARRAY__QUERY_PLANNING="True")
    assert '"array.query-planning" is on' in printed


X = da.ones((4, 4), chunks=2)
SOME = X[X[:, 0] > 0]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"out": np.ones((4, 4))}, ValueError, "^out .*dask"),
        ({"beta": 1}, ValueError, "^beta "),
        ({"b": X[:3]}, ValueError, r"\(4, 4\).*\(3, 4\)"),
        ({"b": SOME, "a": np.ones((4, 4))}, ValueError, "a has 1 and b has 2.*compute_chunk_sizes"),
        ({"a": SOME, "bias": np.ones((4, 4))}, ValueError, "a has 2 and bias has 1"),
        ({"a": X[:1], "bias": SOME}, ValueError, "a has 1 and bias has 2"),
        ({"a": X[None], "bias": SOME[:, None]}, ValueError, "bias has 2 and the result has 1"),
        ({"a": SOME, "bias": SOME[:, None]}, ValueError, "bias has 2 and the result has 1"),
        ({"a": SOME, "alpha": np.ones((4, 1))}, ValueError, "^alpha .*compute_chunk_sizes"),
        ({"a": SOME, "b": X[:3]}, ValueError, "4 columns and b 3 rows"),
        ({"a": SOME.T, "b": SOME, "mode": "reproducible"}, ValueError, "^mode .*compute_chunk"),
        ({"a": SOME.T, "b": SOME, "dtype": "bfloat16"}, ValueError, "bfloat16 .*compute_chunk"),
        ({"b": X.astype(object)}, TypeError, "^b .*object"),
        ({"a": da.ma.masked_array(X)}, TypeError, "^a .*masked"),
        ({"dtype": "int32"}, TypeError, "^dtype "),
        ({"mode": "exact"}, ValueError, "^mode "),
        ({"mode": "reproducible", "activation": "gelu"}, ValueError, "gelu"),
        ({"backend": "metal"}, ValueError, "^backend "),
        ({"threads": 0}, ValueError, "^threads "),
    ],
)
def test_faults_are_raised_before_anything_is_computed(arguments, error, message):
    with pytest.raises(error, match=message):
        gemm(**{"a": X, "b": X, **arguments})


def test_plan_does_not_compute_a_dask_array():
    with pytest.raises(TypeError, match="dask"):
        cachegemm.plan(X, X)


@pytest.mark.parametrize("shape", [(4, 1, 1), (6, 5), (4, 6, 1), (4, 6, 5)], ids=str)
def test_an_alpha_that_broadcasts(shape):
    a, b, alpha = small((4, 6, 8)), small((8, 5)), small(shape, seed=1)
    result = gemm(da.from_array(a, (3, 4, 4)), da.from_array(b, (4, 2)), alpha=alpha)
    assert_equal(result.compute(), alpha * (a @ b))


KEEP = np.array([1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0], bool)  # in fours: 3, none and 1


def filtered(spec, seed, dtype="float32"):
    """Make a lazy operand and its values. An axis is a size, or "?" for one that is filtered."""
    values = small([len(KEEP) if x == "?" else x for x in spec], dtype, seed=seed)
    lazy = da.from_array(values, [4 if x == "?" else 2 for x in spec])
    for axis in (i for i, x in enumerate(spec) if x == "?"):
        lazy = lazy[(slice(None),) * axis + (da.from_array(KEEP, 4),)]
        values = values.compress(KEEP, axis)
    return lazy, values


@pytest.mark.parametrize(
    ("left", "right", "bias"),
    [
        (("?", 5), (5, 3), (3,)),
        (("?", 5), (5, 3), ("?", 1)),
        (("?", 2), (2, 3), ("?", 3)),
        (("?", 5), (5,), ("?",)),
        ((3, 5), (5, "?"), ("?",)),
        ((5,), (5, "?"), ()),
        ((3, "?"), ("?", 5), (3, 5)),
        (("?",), ("?",), ()),
        (("?", "?"), ("?", "?"), (1, "?")),
        (("?", 3, 5), (5, 4), ("?", 1, 4)),
        (("?", 3, 5), (1, 5, 4), (4,)),
        ((2, 1, 3, 5), ("?", 5, 4), (3, 1)),
        (("?", 3, 5), ("?", 5, 4), (3, 4)),
    ],
    ids=str,
)
@pytest.mark.parametrize("trans", [False, True])
def test_unknown_sizes(left, right, bias, trans):
    (x, a), (y, b), (z, c) = (filtered(spec, i) for i, spec in enumerate((left, right, bias)))
    if trans:
        x, y = (v.swapaxes(-1, -2) if v.ndim > 1 else v for v in (x, y))
    before = cpu.products()
    lazy = gemm(x, y, alpha=2, bias=z, trans_a=trans, trans_b=trans)
    assert cpu.products() == before
    np.testing.assert_array_equal(lazy.compute(), a @ b + a @ b + c, strict=True)
    expected = np.shape(a @ b)
    assert all(np.isnan(x) or x == y for x, y in zip(lazy.shape, expected, strict=True))


def test_unknown_rows_beside_numpy_arrays_keep_the_reproducible_bits():
    rng = np.random.default_rng(0)
    a, b, alpha = rng.random((12, 700)), rng.random((700, 3)), rng.random(3)
    lazy = da.from_array(a, (4, 300))[da.from_array(KEEP, 4)]
    options = {"alpha": alpha, "mode": "reproducible"}
    assert_same_bits(gemm(lazy, b, **options).compute(), gemm(a[KEEP], b, **options))


def test_one_block_of_unknown_size_meets_a_numpy_array():
    a, b = small((3, 12)), small((4, 5), seed=1)
    lazy = da.from_array(a, (2, 12))[:, da.from_array(KEEP, 12)]
    assert_equal(gemm(lazy, b, mode="reproducible").compute(), a[:, KEEP] @ b)
    with pytest.raises(ValueError, match="4 columns and b 3 rows"):
        gemm(lazy, b[:3]).compute()


def test_an_unknown_number_of_bytes_cannot_wrap():
    images = da.full((70_000, 2), 255, np.uint8, chunks=(35_000, 2))
    kept = images[images[:, 0] > 0]
    assert gemm(kept, kept, trans_a=True).compute().tolist() == [[70_000 * 255**2] * 2] * 2


@pytest.mark.parametrize("k_chunk", [4, 2])
def test_blocks_of_unknown_size_that_differ_are_not_broadcast(k_chunk):
    x = da.ones((4, 4), chunks=(2, k_chunk))
    first, others = (x[da.from_array(np.array(m, bool), 2)] for m in ([1, 1, 0, 0], [1, 0, 1, 0]))
    for lazy in gemm(first, x, bias=others), gemm(first[:, None], others[:, :, None]):
        with pytest.raises(ValueError, match="turn out to differ"):
            lazy.compute()


@pytest.mark.parametrize("chunks", [2, 6])
def test_uint64_with_a_signed_type_is_summed_in_floats(chunks):
    a, b = np.full((3, 6), 2**63, "uint64"), np.full((6, 2), -2, "int64")
    assert_equal(computed(gemm(da.from_array(a, chunks), b)), np.full((3, 2), -12 * 2.0**63))
    lazy = gemm(b.T, da.from_array(a.T, chunks), alpha=-0.5, bias=2.0**63, activation="relu")
    assert_equal(computed(lazy), np.full((2, 3), 7 * 2.0**63))
