"""Each function gives numpy's values, types, shapes, memory order and errors."""

import itertools
import operator
import tracemalloc
from functools import partial

import numpy as np
import pytest
from support.data import ALL_TYPES, assert_same_bits, full_range, mixed
from support.formula import reproducible
from support.layouts import LAYOUTS, laid_out

import cachegemm

from .helpers import assert_unchanged, runs_on_our_kernels, seen

BUILT_IN = [dtype for dtype in ALL_TYPES if dtype.name != "bfloat16"] + [np.dtype("q")]


def values(shape, dtype="float64"):
    """Return small positive numbers, so that not even the sign of a zero is open."""
    real, imaginary = np.random.default_rng(sum(shape)).integers(1, 3, (2, *shape))
    kind = np.dtype(dtype).kind
    return np.array({"c": 3 * real + 1j * imaginary, "b": real > imaginary}.get(kind, real), dtype)


def einsum(subscripts, **keywords):
    return lambda *operands: np.einsum(subscripts, *operands, **keywords)


CALLS = {
    "@": (operator.matmul, (5, 7), (7, 3)),
    "@ of vectors": (operator.matmul, (7,), (7,)),
    "@ of a matrix and a vector": (operator.matmul, (5, 7), (7,)),
    "@ of stacks": (operator.matmul, (2, 1, 5, 7), (3, 7, 4)),
    "@=": (lambda a, b: operator.imatmul(a.copy(), b), (5, 7), (7, 7)),
    "matvec": (lambda a, b: np.matvec(a, b), (2, 5, 7), (2, 7)),
    "vecmat": (lambda a, b: np.vecmat(a, b), (2, 7), (7, 3)),
    "vecdot": (lambda a, b: np.vecdot(a, b), (4, 7), (4, 7)),
    "dot": (np.dot, (5, 7), (7, 3)),
    "dot of vectors": (np.dot, (7,), (7,)),
    "dot of a vector and a matrix": (np.dot, (7,), (7, 3)),
    "dot of a tensor and a vector": (np.dot, (2, 5, 7), (7,)),
    "dot of tensors": (np.dot, (2, 5, 7), (3, 2, 7, 4)),
    "dot by keyword": (lambda a, b: np.dot(b=b, a=a, out=None), (5, 7), (7, 3)),
    "ndarray.dot": (np.ndarray.dot, (5, 7), (7, 3)),
    "inner": (np.inner, (5, 7), (3, 7)),
    "inner of tensors": (np.inner, (2, 5, 7), (4, 3, 7)),
    "vdot": (np.vdot, (2, 7), (7, 2)),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([0, 2], [1, 0])), (2, 5, 3), (3, 2, 4)),
    "einsum": (einsum("abc,cdb->da"), (5, 2, 3), (3, 4, 2)),
    "einsum, optimized": (einsum("abc,cdb->da", optimize=True), (5, 2, 3), (3, 4, 2)),
    "multi_dot": (lambda a, b: np.linalg.multi_dot([a, b, a]), (2, 3), (3, 2)),
    "matrix_power": (lambda a, _: np.linalg.matrix_power(a, 3), (3, 3), ()),
}
PRESENT = [name for name in CALLS if name[:3] not in ("vec", "mat") or name == "matrix_power"]
PRESENT += [name for name in ("matvec", "vecmat", "vecdot") if hasattr(np, name)]


@pytest.mark.parametrize("name", PRESENT)
def test_every_type(name):
    function, *shapes = CALLS[name]
    for dtype in BUILT_IN:
        a, b = (values(shape, dtype) for shape in shapes)
        assert_unchanged(lambda a=a, b=b: function(a, b))


@pytest.mark.parametrize("name", PRESENT)
def test_every_layout(name):
    function, *shapes = CALLS[name]
    for layout in LAYOUTS:
        a, b = (laid_out(values(shape or (1,), "complex64"), layout) for shape in shapes)
        assert_unchanged(lambda a=a, b=b: function(a, b))


def test_a_new_stack_has_its_axes_in_numpys_order():
    rng = np.random.default_rng(0)

    def shuffled(core):
        shape = [*np.where(rng.random(4) < 0.3, 1, [2, 3, 2, 3])[rng.integers(2) :], *core]
        order = rng.permutation(len(shape))
        x = values(tuple(int(shape[axis]) for axis in order)).transpose(np.argsort(order))
        return x[::-1] if rng.random() < 0.3 else x

    for _ in range(300):
        a, b = shuffled((2, 3)), shuffled((3, 2)) if rng.random() < 0.8 else values((3,))
        a, b = (a, b) if rng.random() < 0.5 else (b.swapaxes(-1, -2 % b.ndim), a.swapaxes(-1, -2))
        assert_unchanged(partial(np.matmul, a, b), modes=["standard"])


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.inner])
def test_every_pair_of_types(function):
    for left, right in itertools.product(BUILT_IN, repeat=2):
        a, b = values((3, 3), left), values((3, 3), right)
        assert_unchanged(lambda a=a, b=b: function(a, b), modes=["standard"])


@pytest.mark.parametrize("function", [np.dot, np.inner, partial(np.tensordot, axes=1)])
def test_a_lone_zero_gives_what_numpy_makes_of_infinities(function):
    column, zero = np.array([[np.inf], [np.nan], [1]]), np.zeros((1, 1))
    assert_unchanged(lambda: function(column, zero), served=False, modes=["standard"])


@pytest.mark.parametrize("function", [np.dot, np.inner, np.vdot])
def test_long_with_long_long_gives_numpys_type(function):
    for left, right in "lq", "ql", "LQ", "iq":
        a, b = values((3, 3), left), values((3, 3), right)
        assert_unchanged(lambda a=a, b=b: function(a, b))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
@pytest.mark.parametrize("function", [np.matmul, np.dot, einsum("ij,jk")])
def test_integers_wrap_in_silence(function, dtype):
    a, b = full_range((30, 50), dtype), full_range((50, 20), dtype, 1)
    assert_unchanged(lambda: function(a, b))


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.inner, np.vdot, einsum("ij,jk")])
@pytest.mark.parametrize("dtype", ["longdouble", "clongdouble", "object", "timedelta64[s]", "U1"])
def test_types_without_a_kernel_stay_with_numpy(function, dtype):
    a = values((3, 3), "int8").astype(dtype)
    is_double = a.dtype.name in ("float64", "complex128")  # as long double is on Windows
    assert_unchanged(lambda: function(a, a), served=is_double)


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.inner, np.vdot, einsum("...j,jk")])
@pytest.mark.parametrize(
    "shapes",
    [[(3, 0), (0, 0)], [(0, 3), (3, 3)], [(), (3, 3)], [(3, 3), ()], [(2, 3), (4, 4)]],
    ids=str,
)
def test_empty_scalar_and_mismatched_operands(function, shapes):
    assert_unchanged(lambda: function(*map(values, shapes)), served=None)


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.inner, np.vdot, einsum("ij,jk")])
def test_lists(function):
    assert_unchanged(lambda: function([[1, 2], [3, 4]], [[0.5, 2], [1, 4]]))
    assert_unchanged(lambda: function([[1, 2], [3]], [[1, 2], [3, 4]]), served=False)


OUTS = {
    "fit": lambda: np.ones((4, 4)),
    "Fortran": lambda: np.ones((4, 4), order="F"),
    "stepped": lambda: np.ones((4, 8))[:, ::2],
    "narrow": lambda: np.ones((4, 4), "float32"),
    "integer": lambda: np.ones((4, 4), int),
    "swapped": lambda: np.ones((4, 4), ">f8"),
    "misshapen": lambda: np.ones((4, 5)),
    "read-only": lambda: np.broadcast_to(np.ones((4, 4)), (4, 4)),
    "overlapping itself": lambda: np.lib.stride_tricks.as_strided(np.ones(7), (4, 4), (8, 8)),
    "list": list,
}


@pytest.mark.parametrize("kind", OUTS)
@pytest.mark.parametrize("function", [np.matmul, np.dot, np.ndarray.dot])
def test_out(function, kind):
    def call():
        out = OUTS[kind]()
        assert function(values((4, 3)), values((3, 4)), out=out) is out
        return out

    assert_unchanged(call, served=kind == "fit" or None)


@pytest.mark.parametrize("function", [np.matmul, np.dot])
@pytest.mark.parametrize("shift", [0, 1])
def test_out_may_overlap_an_input(function, shift):
    def call():
        x = values((41, 40))
        function(x[:40], x[:40], x[shift : 40 + shift])
        return x

    assert_unchanged(call)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.dot(x),
        lambda x: np.dot(x, x, None, None),
        lambda x: np.dot(x, x, a=x),
        lambda x: x.dot(x, mode="fast"),
        lambda x: x.dot(),
        lambda x: np.inner(x, x, None),
        lambda x: np.einsum("ij,jk", x, x, threads=1),
        lambda x: np.einsum("ij,jk->l", x, x),
        lambda x: np.einsum("ij,j\N{DEGREE SIGN}", x, x),
        lambda x: np.einsum("ij,jk,kl", x, x),
        lambda x: np.einsum(x, [0, 1], x, [1, 99]),
        lambda x: np.einsum(),
    ],
)
def test_a_call_at_fault_gets_numpys_error(call):
    x = values((80, 80))
    assert_unchanged(lambda: call(x), served=False)
    with cachegemm.accelerate(), pytest.raises((TypeError, ValueError)):
        call(x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "complex128"])
def test_reproducible_gives_the_formulas_bits_by_every_route(dtype):
    a, b = mixed((3, 600), dtype), mixed((600, 4), dtype, 1)
    expected = reproducible(a, b, dtype=a.dtype)
    with cachegemm.accelerate(mode="reproducible"):
        results = [a @ b, np.dot(a, b), a.dot(b), np.inner(a, b.T), np.tensordot(a, b, 1)]
        results += [np.einsum("ij,jk", a, b), [row @ b for row in a], np.asfortranarray(a) @ b]
        results += [[[np.dot(row, column) for column in b.T] for row in a]]
    for index, result in enumerate(results):
        assert_same_bits(np.array(result), expected, index)


@pytest.mark.parametrize("function", [np.dot, np.ndarray.dot, np.inner])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_short_vectors_keep_numpys_bits_and_warnings(function, dtype):
    a, b = np.random.default_rng(0).standard_normal((2, 2100)).astype(dtype)
    pairs = [(a[:k], b[:k]) for k in (0, 1, 2, 3, 33, 1024)]
    x, y = values((2, 6)).astype(dtype)
    pairs += [(x[::2], y[:3]), (x[:3], y[:4]), (x, y.astype("f2")), (x.astype(">f8"), y)]
    pairs += [(x[:3], values((3, 2)))]
    pairs += [(np.full(3, np.finfo(dtype).max, dtype),) * 2, (a[:3], b[:3])]
    calls = [lambda pair=pair: function(*pair) for pair in pairs]
    expected = list(map(seen, calls))
    with cachegemm.accelerate():
        assert list(map(seen, calls)) == expected


@pytest.mark.parametrize("keywords", [{}, {"order": "K"}])
@pytest.mark.parametrize(
    "powers", [(-100, 70, 70), (100, -80, -80), (np.inf, 0, 0), (0, 0, np.inf)]
)
def test_a_chain_whose_steps_leave_the_range_goes_to_numpy(powers, keywords):
    shapes = (100, 100), (100, 100), (100, 2)  # so that the last two are multiplied first
    a, b, c = (np.full(x, 2.0**y, "float32") for x, y in zip(shapes, powers, strict=True))
    b[:, 0] = b[0] = 0
    call = partial(np.einsum, "ij,jk,kl", a, b, c, **keywords)
    assert_unchanged(call, served=None, modes=["standard"])


@pytest.mark.parametrize("size", [1e25, 1e-25])
def test_the_range_is_that_of_the_type_asked_for(size):
    operands = np.full((256, 64), 1 / size), np.full((64, 64), size), np.full((64, 4), size)
    options = {"dtype": "float32", "casting": "same_kind"}
    call = einsum("ij,jk,kl", **options)
    assert_unchanged(lambda: call(*operands), served=None, modes=["standard"])


@pytest.mark.parametrize("last", [1, 2.0**100, np.inf])
def test_the_range_is_watched_in_every_slice_and_in_any_out(last, monkeypatch):
    monkeypatch.setattr("cachegemm._ops.einsum._programs", {})
    monkeypatch.setattr("cachegemm._ops.einsum._slices._MOST_BYTES", 200)
    a, b = np.ones((40, 12), "float32")[:, ::2], np.full((6, 6), 2.0**60, "float32")
    c = np.full((40, 12), 2.0**-60, "float32")[:, ::2]
    a[-1], b[0] = last, 0

    def call():
        out = np.empty(80, "float32")[::2]
        return np.einsum("ni,ij,nj->n", a, b, c, out=out)

    assert_unchanged(call, served=None, modes=["standard"])


@pytest.mark.parametrize("function", [np.dot, np.inner])
@pytest.mark.parametrize("dtype", ["bool", "int16", "float16", "float32", "complex64"])
def test_tensors_of_short_axes_keep_numpys_values_and_warnings(function, dtype):
    a, b = values((7, 1, 2, 3)).astype(dtype), values((3, 3, 1, 30)).astype(dtype).T[::-1]
    assert_unchanged(lambda: function(a, b))
    if a.dtype.kind == "f":
        a[-1, 0, 0], b[0] = np.finfo(dtype).max, 2
        assert_unchanged(lambda: function(a, b)[-1, 0, 0, 0])


def test_a_sum_that_is_taken_early_does_not_overflow():
    a, b = np.full((8, 64, 64), 2.0**126, "float32"), np.full((64, 64), 2.0**-100, "float32")
    assert_unchanged(lambda: np.einsum("xij,jk->ik", a, b), served=None, modes=["standard"])
    assert_unchanged(lambda: np.einsum("xij,jk->ik", a / 2**30, b))
    assert (cachegemm.einsum("xij,jk->ik", a, b, optimize=False) == 2.0**35).all()


def test_the_look_at_the_range_copies_no_operand():
    store, weights = np.ones((200_000, 64), "float16"), np.full(200_000, 2**-14, "float16")
    with cachegemm.accelerate():
        tracemalloc.start()
        call = partial(np.einsum, "n,ni,ij->j", weights, store, np.ones((64, 64), "float16"))
        served, peak = runs_on_our_kernels(call), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert served
    assert peak < store.nbytes / 8


def test_a_narrower_dtype_keeps_numpys_memory_order():
    b, c = np.broadcast_to(values((7, 4)), (3, 9, 7, 4)), values((9, 5))
    assert_unchanged(lambda: np.einsum("be,cbda->acde", c, b, dtype="f4", casting="same_kind"))


@pytest.mark.parametrize("mode", ["standard", "reproducible"])
def test_a_scalar_gives_numpys_type_in_our_own_contractions(mode):
    """This folder also runs on numpy 1, where only einsum goes by the scalar's value."""
    a = np.full((2, 3), 100, "int8")
    for scalar in 1, 2.5, np.int64(1), np.array(1, "int32"):
        calls = {"dot": (a, scalar), "tensordot": (a, scalar, 0), "einsum": ("ij,", a, scalar)}
        for name, arguments in calls.items():
            expected = getattr(np, name)(*arguments)
            assert_same_bits(getattr(cachegemm, name)(*arguments, mode=mode), expected)
        out = np.zeros_like(expected)
        assert_same_bits(cachegemm.einsum(*arguments, out=out, mode=mode), expected)
