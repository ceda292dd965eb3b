"""What the manual says of contractions, beyond their agreement with numpy."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import opt_einsum
import pytest
from faults.test_memory import limit, peak_of
from ml_dtypes import bfloat16
from support.children import in_child
from support.data import assert_equal, assert_same_bits, mixed, normal, small, widened

import cachegemm
from cachegemm import einsum
from cachegemm._backends import cpu
from cachegemm._ops import einsum as contractions

from .drawing import laid_out

X, T = small((4, 4), "float64"), small((4, 4, 4), "float64")


def test_reproducible_has_the_bits_of_gemm_on_the_reshaped_operands_in_any_layout():
    a, b = mixed((9, 30, 5, 21), "float32", 1), mixed((21, 4, 30, 6), "float32", 2)
    rows, columns = a.transpose(0, 2, 1, 3).reshape(45, -1), b.transpose(2, 0, 1, 3).reshape(-1, 24)
    expected = cachegemm.gemm(rows, columns, mode="reproducible").reshape(9, 5, 4, 6)
    rng = np.random.default_rng(0)
    for threads in (1, 2, 3, 8):
        x, y = laid_out(rng, a), laid_out(rng, b)
        options = {"mode": "reproducible", "threads": threads}
        assert_same_bits(einsum("izjy,ykzl->ijkl", x, y, **options), expected)
        assert_same_bits(cachegemm.tensordot(x, y, ([1, 3], [2, 0]), **options), expected)
    reversed_sum = cachegemm.tensordot(a, b, ([3, 1], [0, 2]), mode="reproducible")
    assert reversed_sum.tobytes() != expected.tobytes()


def test_threads_change_no_bit():
    a, b = normal((40, 20, 24, 48), seed=1), normal((48, 20, 30, 40), seed=2)
    with cpu.overridden(thread_work=1):
        results = [einsum("abcd,dbea->ec", a, b, threads=threads) for threads in (1, 2, 5)]
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize("dtype", ["float16", bfloat16])
def test_half_types_are_summed_in_float32_through_every_step(dtype):
    ones, scale = np.ones((2, 3, 35_000), dtype), np.full((2, 2), 2.0**-10, dtype)
    path = ["einsum_path", (0, 1), (0, 1)]  # the first sums pass float16's largest value
    result = einsum("iab,jab,jk->ik", ones, ones, scale, optimize=path)
    assert result.dtype == dtype
    assert_equal(result, np.full((2, 2), 2 * 105_000 / 1024))


def test_bfloat16_works_though_numpys_einsum_lacks_it():
    x = X.astype(bfloat16)
    for subscripts in "ij,jk", "ij,ij->ij", "ij,kl->", "i...,i...":
        assert_equal(einsum(subscripts, x, x), np.einsum(subscripts, X, X))
    assert_equal(cachegemm.dot(x, x), X @ X)


def test_a_sum_of_one_half_operand_is_rounded_once_too():
    assert_equal(einsum("ij->j", np.ones((20_000, 2), "float16")), [20_000, 20_000])


@pytest.mark.parametrize("optimize", [True, "greedy", "optimal", False])
def test_optimize_changes_only_the_order(optimize):
    narrow, small_ints = np.full((3, 50), 200, "uint8"), np.full((5, 5), 100, "int8")
    for subscripts, *operands in [
        ("ij,i->i", narrow, np.ones(3)),
        ("ij,k->ik", narrow > 0, np.ones(2000)),
        ("ij,jk,kl", small_ints, small_ints, np.ones((5, 5))),
        ("ij,j->", X, X[0]),
    ]:
        result, numpys = (
            einsum(subscripts, *operands, optimize=optimize),
            np.einsum(subscripts, *operands),
        )
        assert type(result) is type(numpys)
        assert_equal(result, numpys)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_dot_of_subclasses_has_numpys_class_and_the_modes_bits(tmp_path):
    a, b = mixed((5, 700), "float32", 1), mixed((700, 4), "float32", 2)
    mapped = np.memmap(tmp_path / "b", b.dtype, "w+", shape=b.shape)
    mapped[:] = b
    for x, y in (np.matrix(a), b), (a, mapped), (mapped.T, mapped), (a[0], np.matrix(b)):
        result, numpys = cachegemm.dot(x, y, mode="reproducible"), np.dot(x, y)
        assert (type(result), result.shape) == (type(numpys), numpys.shape)
        assert result.tobytes() == cachegemm.gemm(x, y, mode="reproducible").tobytes()


def test_many_operands_are_ordered_by_default():
    chain = [np.eye(60)] * 9  # numpy's one loop would take 60**10 steps
    assert_equal(einsum("ab,bc,cd,de,ef,fg,gh,hi,ij->aj", *chain), chain[0])


def test_a_chain_may_have_more_terms_than_an_index_can_count():
    assert_equal(einsum("ab,bc,cd,de,ef,fg,gh->ah", *[np.eye(300)] * 7), np.eye(300))


def test_by_default_the_members_of_a_stack_are_not_interleaved():
    x, form = small((2, 5, 3, 4)), "bqhd,bkhd->bhqk"
    numpys = np.einsum(form, x, x)
    assert einsum(form, x, x).flags.c_contiguous
    assert_equal(einsum(form, x, x), numpys)
    assert einsum(form, x, x, order="K").strides == numpys.strides
    assert einsum(form, x, x, optimize=False).strides == numpys.strides
    assert einsum("ij,jk->ki", X, X).strides == np.einsum("ij,jk->ki", X, X).strides


def test_a_tensor_times_itself_may_have_a_scattered_result():
    x = small((20, 15, 40))
    assert_equal(einsum("abk,cdk->acbd", x, x, order="C"), np.einsum("abk,cdk->acbd", x, x))


def test_a_state_of_qubits():
    state, gate = small((2,) * 14, "complex64"), small((2,) * 4, "complex64")
    state = state.transpose(np.random.default_rng(0).permutation(14))
    for axes in ([2, 3], [0, 13]), ([2, 3], [9, 4]):
        assert_equal(cachegemm.tensordot(gate, state, axes), np.tensordot(gate, state, axes))


def test_sublists_and_other_forms_of_operands():
    expected = np.einsum("ij,...kj->k...i", X, T)
    assert_equal(einsum(X, [0, 30], T, [..., 2, 30], [2, ..., 0]), expected)
    assert_equal(einsum(b"ij, ...kj -> k...i", X.tolist(), T), expected)
    assert_equal(einsum("ij,...kj->k...i", cachegemm.pack(X), T), expected)
    assert_equal(einsum(X, iter([0, 1]), X, iter([0, 1]), iter([0, 1])), X * X)
    assert einsum("ij,jk", X, X, dtype=">f8").dtype == np.einsum("ij,jk", X, X, dtype=">f8").dtype
    assert [cachegemm.tensordot([value], [2], 1) for value in (3, 3, 4)] == [6, 6, 8]


@pytest.mark.parametrize("subscripts", ["ij,ij->ij", "ij,jk", "ij,ij,ij->i", "ij->j"])
@pytest.mark.parametrize("optimize", [True, False])
def test_dtype_may_have_the_other_byte_order(subscripts, optimize):
    operands, dtype = [X] * (subscripts.count(",") + 1), X.dtype.newbyteorder()
    result = einsum(subscripts, *operands, dtype=dtype, optimize=optimize)
    assert result.dtype == dtype
    assert_equal(result, np.einsum(subscripts, *operands))


def test_out_may_overlap_an_input_or_be_of_another_type():
    for _ in range(2):  # the second call finds its program ready
        t = T.copy()
        assert einsum("ijk,lj->kil", t, X, out=t) is t
        assert_equal(t, np.einsum("ijk,lj->kil", T, X))
        assert_equal(einsum("ijk,lj->kil", T, X, out=np.empty_like(T)), t)
    narrow = np.full((2, 2), 100, "int8")
    assert_equal(einsum("ij,jk", narrow, narrow, out=np.empty((2, 2))), np.full((2, 2), 20_000))
    assert_equal(
        einsum("ij,jk", X + 0.5, X, dtype=int, casting="unsafe"), (X + 0.5).astype(int) @ X
    )


def test_other_libraries_and_subclasses_keep_their_say():
    lazy = dask.array.from_array(X)
    for result in einsum("ij,jk", lazy, X), cachegemm.dot(lazy, X), cachegemm.tensordot(lazy, X, 1):
        assert isinstance(result, dask.array.Array)
    assert type(cachegemm.dot(X.view(np.recarray), X)) is type(np.dot(X.view(np.recarray), X))


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("einsum", ("ij,jk", X, X[:3]), {}),
        ("einsum", ("ii,ik", X[:1], X), {}),
        ("einsum", ("ij,jk->il", X, X), {}),
        ("einsum", ("...j,jk->k", X, X), {}),
        ("einsum", ("ij,j$", X, X), {}),
        ("einsum", ("ij,jk", X, X), {"dtype": "float32"}),
        ("einsum", ("ij,jk", X, X), {"order": "Z"}),
        ("einsum", ("ij,jk", X, X), {"casting": "maybe"}),
        ("einsum", ("ij,jk", X, X), {"colour": 1}),
        ("einsum", ("ij,jk", X, X), {"out": np.zeros((4, 3))}),
        ("einsum", ("ij,jk", X, X), {"out": np.broadcast_to(0.0, (4, 4))}),
        ("einsum", ("ij,jk", X, X), {"out": [0]}),
        ("einsum", ("ij,jk,kl", X, X, X), {"optimize": "best"}),
        ("einsum", (X, [0, 1], X, [1, 52]), {}),
        ("einsum", (), {}),
        ("dot", (T, T[:, :3]), {}),
        ("dot", (X, X, np.zeros((4, 4), order="F")), {}),
        ("dot", (T, T, np.zeros((4,) * 4, complex)), {}),
        ("tensordot", (T, X[:1]), {}),
        ("tensordot", (T, X, 3), {}),
        ("tensordot", (T, X, ([0, 1], [0])), {}),
        ("tensordot", (T, X, 1.5), {}),
    ],
)
def test_errors_are_numpys(name, arguments, keywords):
    with pytest.raises((TypeError, ValueError, IndexError, KeyError)) as numpys:
        getattr(np, name)(*arguments, **keywords)
    for _ in range(2):
        with pytest.raises(numpys.type) as ours:
            getattr(cachegemm, name)(*arguments, **keywords)
        assert str(ours.value) == str(numpys.value)


@pytest.mark.parametrize("option", [{"mode": "exact"}, {"threads": 0}, {"threads": True}], ids=str)
def test_a_bad_option_is_named(option):
    for call in cachegemm.dot, cachegemm.tensordot, lambda *x, **y: einsum("ij,jk", *x, **y):
        call(X, X, threads=1)
        with pytest.raises((TypeError, ValueError), match=next(iter(option))):
            call(X, X, **option)


def test_a_repeated_call_is_not_read_again_and_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(contractions, "_MOST_PROGRAMS", 5)
    for size in range(2, 20):
        einsum("i,i", np.ones(size), np.ones(size), order="C")
    assert 0 < len(contractions._programs) <= 5
    monkeypatch.setattr(contractions, "_readers", None)
    assert einsum("i,i", np.full(19, 2.0), np.ones(19), order="C") == 38
    assert einsum("i,i", [3.0] * 19, np.ones(19).view(np.recarray), order="C") == 57


def test_plain_calls_are_planned_by_the_core_alone(monkeypatch):
    monkeypatch.setattr(contractions, "signature", None)
    expected, out = np.einsum("ijk,kl,lm->ijm", T, X, X), np.empty_like(T)
    for options in {}, {"optimize": True, "out": out}, {"mode": "fast", "threads": 1, "out": None}:
        assert_equal(einsum("ijk,kl,lm->ijm", T, X, X, **options), expected)
    assert_equal(out, expected)
    assert_equal(einsum(T, [0, 1, 2], X, [2, 3]), T @ X)
    assert_equal(cachegemm.tensordot(T, X, axes=1, mode="reproducible"), T @ X)
    assert_equal(cachegemm.dot(X, T), np.dot(X, T))


@pytest.mark.parametrize("subscripts", ["ij,ij->j", "ij,ij->i", "ij,ij,ij->i", "ij,ik,ij->k"])
@pytest.mark.parametrize("shape", [(30, 40), (700, 300)])
def test_who_computes_a_sum_depends_neither_on_threads_nor_on_the_way_in(subscripts, shape):
    operands = [normal(shape, seed=seed) for seed in range(subscripts.count(",") + 1)]
    options = [{"threads": 1}, {"threads": 8}, {"casting": "safe"}]
    assert len({einsum(subscripts, *operands, **x).tobytes() for x in options}) == 1


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@pytest.mark.parametrize("dtype", ["float16", "int64"])
@pytest.mark.parametrize(
    "path",
    [
        [(0, 1, 2, 3)],
        [(0, 1, 2), (0, 1)],
        [(1, 3), (0, 1, 2)],
        [(0,), (0, 1), (2,), (0, 2), (0, 1), (0,)],
    ],
    ids=str,
)
def test_a_path_may_take_any_number_of_values_at_a_time(path, dtype, mode):
    operands, subscripts = [x.astype(dtype) % 2 for x in (T, X, X, X)], "abc,bd,de,ef->fa"
    result = einsum(subscripts, *operands, optimize=["einsum_path", *path], mode=mode)
    assert_equal(result, np.einsum(subscripts, *operands))


def test_there_may_be_more_operands_than_numpys_loop_takes():
    x = np.array([1, -1, 1])
    assert_equal(einsum(",".join("i" * 67) + "->", *[x] * 67), 1)
    assert_equal(einsum(",".join("i" * 64) + "->i", *[x] * 64), [1, 1, 1])


def test_opt_einsum_takes_cachegemm_as_a_backend():
    before = cpu.products()
    result = opt_einsum.contract("bij,jk,bkl,lm->bmi", T, X, T, X, backend="cachegemm")
    assert cpu.products() >= before + 3
    assert_equal(result, np.einsum("bij,jk,bkl,lm->bmi", T, X, T, X))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="measures peak memory")
@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@in_child
def test_no_operand_and_no_result_is_copied_whole(mode):
    large, thin = np.ones((75,) * 4, "float32"), np.ones((75, 75, 8, 75), "float32")  # 126 MB
    assert peak_of(lambda: einsum("abcd,dbea->ec", large, thin, mode=mode, threads=2)) < limit(2)
    a, b = np.ones((2, 75, 4, 75), "float32")
    assert peak_of(lambda: einsum("aec,deb->abcd", a, b, out=large, mode=mode, threads=2)) < limit(
        2
    )
    assert widened(large[::7, ::7, ::7, ::7]).min() == 4


@pytest.mark.parametrize("types", ["bBe", "hHf", "HbF", "fhH", "hhHf", "bBbe", "ibe"])
def test_three_types_are_promoted_together(types):
    operands = [np.ones((40, 40), x) for x in types]
    subscripts = ",".join(["ij", "jk", "kj", "ji"][: len(types)]) + "->i"
    expected = np.einsum(subscripts, *operands)
    assert_same_bits(einsum(subscripts, *operands), expected)
    with cachegemm.accelerate():
        assert_same_bits(np.einsum(subscripts, *operands), expected)


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
@pytest.mark.parametrize(("dtype", "shape"), [("int32", (3, 4)), ("float32", (2, 3, 4))])
def test_dot_with_a_scalar_takes_the_outs_of_multiply(mode, dtype, shape):
    a, factor = np.asfortranarray(small(shape, dtype)), np.dtype(dtype).type(2)
    assert cachegemm.dot(a, factor, mode=mode).strides == np.dot(a, factor).strides
    for out in np.zeros_like(a), np.zeros(shape, "float64"):
        assert cachegemm.dot(a, factor, out, mode=mode) is out
        assert (out == 2 * a).all()
    with pytest.raises(TypeError, match="Cannot cast"):
        cachegemm.dot(a, factor, np.zeros(shape, bool), mode=mode)


@in_child
def test_a_tiny_contraction_runs_on_the_smallest_stack():
    einsum("ij,ij->ij", X, X)
    threading.stack_size(32768)
    with ThreadPoolExecutor(1) as pool:
        assert_equal(pool.submit(einsum, "ij,ij->ij", X, X).result(), X * X)
