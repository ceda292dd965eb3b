"""What `accelerate` takes follows from the call and the machine's table, and from nothing else."""

import copy
import math
import tracemalloc
from functools import partial

import numpy as np
import pytest
from support.data import small

import cachegemm
from cachegemm._backends import cpu
from cachegemm._backends.cpu import ffi, lib
from cachegemm._ops import einsum

from .helpers import assert_unchanged, runs_on_our_kernels, taking_all, with_margins


def ones(*shape, dtype="float64"):
    return np.ones(shape, dtype)


SLOW_IN_NUMPY = [
    lambda: ones(3, 3) @ ones(3, 3),
    lambda: ones(32, 32, dtype="float16") @ ones(32, 32, dtype="float16"),
    lambda: np.linalg.matrix_power(ones(32, 32, dtype=int), 4),
    lambda: np.eye(100, dtype=bool).dot(np.eye(100, dtype=bool)),
    lambda: ones(1000, 3, 3) @ ones(1000, 3, 3),
    lambda: np.matmul(ones(1000, 3, 3), ones(1000, 3, 3), dtype=float),
    lambda: np.dot(ones(20, 30, 40), ones(5, 40, 30)),
    lambda: np.tensordot(ones(9, 8, 7), ones(8, 6, 9), axes=[(0, 1), [-1, 0]]),
    lambda: np.einsum("abcd,cdef", ones(9, 9, 9, 9), ones(9, 9, 9, 9)),
    lambda: np.einsum("...ab, ...bc -> ...ac", ones(9, 30, 30), ones(1, 30, 30)),
    lambda: np.einsum(ones(80, 80), [0, 1], ones(80, 80), (1, 2), [..., 2, 0]),
    lambda: np.einsum("ij,jk", ones(400, 30, dtype="int32"), ones(30, 400, dtype="float16")),
    lambda: np.einsum("ij,jk", *ones(2, 300, 300), order="F"),
    lambda: np.einsum("ab,bc,cd", *ones(3, 40, 40)),
    lambda: np.einsum("nij,nj->ni", ones(2000, 3, 3), ones(2000, 3)),
    lambda: np.einsum("ir,jr,kr->ijk", *ones(3, 30, 10)),
    lambda: np.einsum("ni,ij,nj->n", ones(500, 20), ones(20, 20), ones(500, 20)),
    lambda: np.einsum("nij,njk,nkl->nil", *ones(3, 500, 3, 3)),
]


@pytest.mark.parametrize("call", SLOW_IN_NUMPY)
def test_what_numpy_is_slow_at_is_taken_unless_the_table_forbids_it(call):
    expected = call()
    with cachegemm.accelerate():
        assert runs_on_our_kernels(call)
        assert (call() == expected).all()
    with with_margins(math.inf):
        assert not runs_on_our_kernels(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.einsum("a,a,a,a,a", *ones(5, 8)),
        lambda: np.einsum("ij,ij->ij", ones(300, 300).T, ones(300, 300, 2)[..., 0].T),
        lambda: np.einsum("ij,jk", *ones(2, 20, 20), order="F"),  # which Python would have to plan
        lambda: np.dot(ones(2, 900, dtype=bool), ones(30, 900, 2, dtype=bool)),
    ],
)
def test_what_numpy_does_as_fast_is_left_unless_the_table_says_otherwise(call):
    with cachegemm.accelerate():
        assert not runs_on_our_kernels(call)
    with with_margins(0):
        assert runs_on_our_kernels(call)


@pytest.mark.parametrize("subscripts", ["ij,jk", "ij,ij->", "ij,ij->i"])
def test_the_smallest_einsum_is_weighed_too(subscripts):
    with with_margins(0):
        assert runs_on_our_kernels(lambda: np.einsum(subscripts, *ones(2, 3, 3)))


def test_what_is_no_product_or_not_served_is_never_taken():
    with with_margins(0):
        assert not runs_on_our_kernels(lambda: np.einsum("ii", ones(800, 800)))
        assert not runs_on_our_kernels(lambda: np.einsum("ij,jk", *ones(2, 50, 50, dtype="O")))
        wide = ones(2, 50, 50, dtype="g")
        assert runs_on_our_kernels(lambda: np.einsum("ij,jk", *wide)) == (wide.itemsize == 8)


def test_bools_go_by_how_soon_numpy_would_find_a_true_term():
    dense, sparse = ones(30, 40, 3000, dtype=bool), np.zeros((30, 40, 3000), bool)
    with cachegemm.accelerate():
        for _ in range(2):
            assert not runs_on_our_kernels(lambda: dense @ dense.swapaxes(1, 2))
            assert runs_on_our_kernels(lambda: sparse @ sparse.swapaxes(1, 2))


def test_an_empty_row_among_dense_bools_is_noticed():
    x = np.random.default_rng(0).random((200, 10_000)) < 0.5
    x[0] = False
    with cachegemm.accelerate():
        assert runs_on_our_kernels(lambda: x @ x.T)


@pytest.mark.parametrize("keywords", [{}, {"order": "K"}])
@pytest.mark.parametrize("subscripts", ["ni,ij,nj->n", "ni,ji,kj->njk"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_a_missing_value_does_not_send_a_chain_back_to_numpy(dtype, subscripts, keywords):
    x, w = small((60, 5), dtype), small((5, 5), dtype)
    x[7, 3] = np.nan
    w[:] += 1 / 3  # so that each order of the sums has its own bits
    call = partial(np.einsum, subscripts, x, w, x, **keywords)
    expected = call()
    with taking_all():
        result = call()
        x[7, 3] = 0
        complete = call()
    known = ~np.isnan(expected)
    assert (np.isnan(result) != known).all()
    assert (result[known] == complete[known]).all()
    assert (result[known] != expected[known]).any()


def test_a_call_gets_the_same_decision_whatever_came_before():
    rng, pool = np.random.default_rng(0), ones(2, 1600)
    calls = []
    for m, n, k in rng.integers(1, 40, (3000, 3)):  # enough to push each other out of the table
        a, b = pool[0, : m * k].reshape(m, k), pool[1, : k * n].reshape(n, k).T
        calls += partial(np.dot, a, b), partial(np.einsum, "ij,jk,jk->i", a, b, b)
    with with_margins(2):
        first = list(map(runs_on_our_kernels, calls))
        assert list(map(runs_on_our_kernels, calls[::-1])) == first[::-1]
    assert 100 < sum(first) < len(first) - 100


def test_a_plain_einsum_of_new_shapes_is_not_planned_in_python():
    einsum._programs.clear()
    with cachegemm.accelerate():
        for n in range(300, 320):
            x, w, out = small((n, 20), "f8"), small((20, 20), "f8"), np.empty(n)
            assert runs_on_our_kernels(partial(np.einsum, "ni,ij,nj->n", x, w, x, out=out))
            assert (out == (x @ w * x).sum(1)).all()
    assert not einsum._programs


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8", "int64"])
def test_a_step_that_is_no_product_goes_to_numpys_loop(dtype):
    x, w = small((200, 1, 300), dtype), small((600,), dtype)[::2]
    call = partial(np.einsum, "iaj,j,iaj,kj->aik", x, w, x[::-1], small((30, 300), dtype))
    expected = call()
    with cachegemm.accelerate():
        before = cpu.products()
        assert (call() == expected).all()
        assert 0 < cpu.products() - before < 3


def test_an_einsum_whose_steps_would_be_large_is_sliced():
    x, w = np.broadcast_to(ones(16), (1_000_000, 16)), ones(16, 16)
    with cachegemm.accelerate():
        tracemalloc.start()
        result, peak = np.einsum("ni,ij,nj->n", x, w, x), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (result == 256).all()
    assert peak < result.nbytes + lib.CG_INTERMEDIATE_BYTES + (1 << 20)


@pytest.mark.parametrize("function", [np.matmul, np.dot])
@pytest.mark.parametrize("types", ["fd", "ld", "?f", "Be", "dD", "Ff", "bB", (">f8", "f4")])
def test_operands_of_two_types_give_numpys_values_and_warnings(function, types):
    a, b = small((20, 30), types[0]), small((30, 9), types[1])
    assert_unchanged(lambda: function(a, b))
    a[1, 1], b[1] = np.inf if a.dtype.kind in "fc" else 1, 1
    with np.errstate(all="ignore"):
        expected = function(a, b)
        with taking_all():
            result = function(a, b)
    assert (np.isfinite(result) == np.isfinite(expected)).all()
    assert (np.isnan(result) == np.isnan(expected)).all()


@pytest.mark.parametrize(
    "axes",
    [0, 1, 2, 3, 4, -1, True, 2.0, None, np.int64(1), (1, 1), ([0], 0), [[], []], ([0, 0], [1, 1]),
     ([0, 1], [1]), (3, 0), (-4, 0), (0, 2), (2**70, 0), [[0, 2], (1, -1)], (0, 1, 2), "ab"],
)  # fmt: skip
def test_tensordot_reads_its_axes_as_numpy_does(axes):
    a, b = small((4, 4, 4), "f8"), small((4, 4, 1), "f8")
    assert_unchanged(lambda: np.tensordot(a, b, copy.deepcopy(axes)), served=None)
    assert_unchanged(lambda: np.tensordot(a, a.T, axes=copy.deepcopy(axes)), served=None)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("end", ["max", "tiny"])
def test_tensordot_warns_as_numpy_does(dtype, end):
    x = np.full((3, 4, 5), getattr(np.finfo(dtype), end), dtype)
    with np.errstate(all="warn"):
        assert_unchanged(lambda: np.tensordot(x, x[::-1], ([0, 2], [0, 2])))


@pytest.mark.parametrize("function", [np.matmul, np.dot, partial(np.tensordot, axes=1)])
def test_an_underflow_is_reported_whenever_the_settings_ask_for_it(function):
    x = np.full((8, 8), 1e-4, "float16")
    for setting in ["ignore", "raise", "ignore", "warn"] * 5:  # new ones may reuse old ones' memory
        with np.errstate(under=setting):
            assert_unchanged(lambda: function(x, x[0]), modes=["standard"])


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0), (0, 2, 1)])
def test_a_stack_has_numpys_order_in_memory(axes):
    a, b = small((4, 4, 4, 2, 3), "f8").transpose(*axes, 3, 4), small((4, 1, 4, 3, 2), "f8")
    assert_unchanged(lambda: a @ b)
    assert_unchanged(lambda: a @ b[0, 0, 0])


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_matrix_times_its_transpose_is_exactly_symmetric(dtype):
    rng = np.random.default_rng(0)
    with taking_all():
        for n, k in [(n, k) for n in range(2, 45) for k in (3, 17, 70, 700)]:
            x = rng.random((k, n)) + (1j * rng.random((k, n)) if dtype == "complex64" else 0)
            for y in x.astype(dtype), x.astype(dtype, order="F"):
                assert ((gram := y.T @ y) == gram.T).all(), (n, k, y.strides)


def row_of(vendor, family, vector_bytes):
    return lib.cg_find_microarch(ffi.new("cg_cpu_id *", (vendor, family, 1))[0], vector_bytes)


def test_mkl_keeps_its_products_but_on_amds_recent_cpus():
    for vendor, family, width in (
        (lib.CG_INTEL, 6, 64),
        (lib.CG_INTEL, 6, 32),
        (lib.CG_AMD, 0x17, 32),
    ):
        rivals = row_of(vendor, family, width).rivals
        assert rivals.mkl_margin == rivals.mkl_sure_work == math.inf
    assert row_of(lib.CG_AMD, 0x19, 32).rivals.mkl_margin < 2
    assert {row_of(lib.CG_AMD, x, 64).rivals.mkl_sure_work for x in (0x19, 0x1A, 0x1B)} == {2**15}
    assert row_of(lib.CG_OTHER_VENDOR, 0, 16).rivals.torch_margin == math.inf


def test_every_way_has_a_price():
    prices, counts = cpu.machine().arch.rivals.prices, ffi.typeof("cg_work").fields
    for way in range(lib.CG_WAY_COUNT):
        assert any(getattr(prices[way], x) > 0 for x, _ in counts), ffi.typeof("cg_way").elements[
            way
        ]
