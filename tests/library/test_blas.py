"""BLAS's rules, at sizes that reach every path. netlib's testers stop at small ones."""

import ctypes
import itertools

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, exact, normal, small
from support.formula import reproducible
from support.system import WINDOWS

import cachegemm

from .calling import CONSTANTS, LETTERS, blas, lib

pytestmark = pytest.mark.parametrize("form", ["fortran", "rows", "columns"])
every_type = pytest.mark.parametrize("dtype", [np.dtype(x) for x in LETTERS], ids=str)
FACTORS = [(1, 0), (2, -1), (0, 2), (-1, 1), (2**17, 0)]


def stored(values, form, trans="N"):
    """Return the matrix that `trans` turns into these values, amid NaN, and its stride."""
    values = values.conj() if trans in "CR" else values
    values = values.T if trans in "TC" else values
    order = "C" if form == "rows" else "F"
    whole = np.full([x + 3 for x in values.shape], np.nan, values.dtype, order)
    view = whole[: values.shape[0], : values.shape[1]]
    view[...] = values
    return view, max(whole.strides) // whole.itemsize


def result(shape, dtype, beta):
    """Return what c starts as, and what beta makes of it."""
    c = small(shape, dtype, 3)
    return (c if beta else np.full(shape, np.nan, dtype)), beta * c


def assert_written(c, expected, note):
    whole = np.full_like(c.base, np.nan)
    whole[: c.shape[0], : c.shape[1]] = expected
    assert_equal(c.base, whole, note)


@every_type
def test_gemm(form, dtype):
    shapes = [(1, 1, 1), (7, 5, 3), (3, 700, 300), (700, 3, 300), (143, 284, 395), (5, 6, 0)]
    factors = itertools.cycle([*FACTORS, *[(1j, 1 - 2j)] * (dtype.kind == "c")])
    for (m, n, k), trans in itertools.product(shapes, itertools.product("NTCR", repeat=2)):
        alpha, beta = map(dtype.type, next(factors))
        a, b = small((m, k), dtype, 1), small((k, n), dtype, 2)
        start, kept = result((m, n), dtype, beta)
        c, ldc = stored(start, form)
        inputs = (*stored(a, form, trans[0]), *stored(b, form, trans[1]))
        blas("gemm", dtype, form, *trans, m, n, k, alpha, *inputs, beta, c, ldc)
        assert_written(c, alpha * exact(a, b) + kept, (m, n, k, trans, alpha, beta))


@every_type
def test_gemv_with_any_increments(form, dtype):
    factors = itertools.cycle(FACTORS)
    steps = [(1, 1), (-1, 2), (3, -2), (-2, -1)]
    for shape, trans, (incx, incy) in itertools.product(
        [(1, 9), (5, 3), (900, 700)], "NTCR", steps
    ):
        alpha, beta = map(dtype.type, next(factors))
        a, x = small(shape, dtype, 1), small(shape[1] * abs(incx), dtype, 2)
        y = result(shape[0] * abs(incy), dtype, beta)[0]
        expected = y.copy()
        ends = [slice(None, None, abs(inc)) for inc in (incx, incy)]
        product = exact(a, x[ends[0]][:: np.sign(incx)])[:: np.sign(incy)]
        expected[ends[1]] = alpha * product + (beta * y[ends[1]] if beta else 0)
        a, lda = stored(a, form, trans)
        blas("gemv", dtype, form, trans, *a.shape, alpha, a, lda, x, incx, beta, y, incy)
        assert_equal(y, expected, (shape, trans, incx, incy))


@every_type
def test_openblas_letters_for_a_conjugate(form, dtype):
    a, b, one, zero = small((5, 3), dtype, 1), small((3, 5), dtype, 2), dtype.type(1), dtype.type(0)
    c, ldc = stored(np.zeros((5, 5), dtype), form)
    inputs = (*stored(a, form, "R"), *stored(b, form, "R"))
    blas("gemmt", dtype, form, "L", "R", "R", 5, 3, one, *inputs, zero, c, ldc)
    assert_equal(c, np.tril(exact(a, b)))
    if dtype.kind == "f":
        blas("syrk", dtype, form, "L", "R", 5, 3, one, *inputs[:2], zero, c, ldc)
        assert_equal(c, np.tril(exact(a, a.T)))
    elif form == "fortran":
        for letter, trans in zip("OUSD", "NTRC", strict=True):
            x, y, (given, lda) = b[:, 0].copy(), np.zeros(5, dtype), stored(a, form, trans)
            blas("gemv", dtype, form, letter, *given.shape, one, given, lda, x, 1, zero, y, 1)
            assert_equal(y, exact(a, x.conj()), letter)


TRIANGLES = [(1, 4), (7, 3), (16, 300), (50, 9), (129, 70), (333, 600), (30, 9000), (5, 0)]


def with_triangle(start, values, uplo):
    inside = np.tri(len(start), dtype=bool)
    return np.where(inside if uplo == "L" else inside.T, values, start)


@pytest.mark.slow
@every_type
@pytest.mark.parametrize("routine", ["gemmt", "syrk", "herk"])
def test_a_triangle_leaves_the_other_untouched(form, dtype, routine):
    hermitian = routine == "herk"
    routine = "syrk" if hermitian and dtype.kind == "f" else routine
    factors = itertools.cycle(FACTORS)
    for (n, k), uplo, trans in itertools.product(TRIANGLES, "UL", "NC" if hermitian else "NT"):
        alpha, beta = map((np.finfo(dtype).dtype if hermitian else dtype).type, next(factors))
        a = small((n, k), dtype, 1)
        b = small((k, n), dtype, 2) if routine == "gemmt" else a.conj().T if hermitian else a.T
        start, kept = result((n, n), dtype, beta)
        c, ldc = stored(start, form)
        letters, inputs = [uplo, trans], stored(a, form, trans)
        if routine == "gemmt":
            letters, inputs = [*letters, "N"], (*inputs, *stored(b, form))
        blas(routine, dtype, form, *letters, n, k, alpha, *inputs, beta, c, ldc)
        total = alpha * exact(a, b) + kept
        if hermitian and (k or beta != 1):
            np.fill_diagonal(total, total.diagonal().real)
        assert_written(c, with_triangle(start, total, uplo), (n, k, uplo, trans, alpha, beta))


@every_type
def test_quick_returns_read_nothing(form, dtype):
    zero, one = dtype.type(0), dtype.type(1)
    for m, n, k, alpha in (0, 4, 4, one), (4, 0, 4, one), (4, 4, 0, one), (4, 4, 4, zero):
        blas("gemm", dtype, form, "N", "N", m, n, k, alpha, None, 4, None, 4, one, None, 4)
    c = np.full((4, 4), np.nan, dtype)
    blas("gemv", dtype, form, "N", 4, 0, one, None, 4, None, 1, zero, c, 1)
    assert np.isnan(c).all()
    blas("gemm", dtype, form, "N", "N", 4, 4, 4, zero, None, 4, None, 4, zero, c, 4)
    assert_equal(c, np.zeros((4, 4)))


def stack(count, rows, cols, dtype, form, seed):
    if form == "rows":
        return small((count, rows, cols), dtype, seed), cols
    return small((count, cols, rows), dtype, seed).swapaxes(1, 2), rows


@every_type
@pytest.mark.parametrize("shared", [False, True])
def test_a_strided_batch(form, dtype, shared):
    for count, m, n, k in (500, 3, 4, 5), (7, 40, 50, 60), (0, 2, 2, 2):
        (a, lda), (b, ldb), (c, ldc) = (
            stack(count, *x, dtype, form, i) for i, x in enumerate([(m, k), (k, n), (m, n)])
        )
        expected = 2 * exact(a, b[:1] if shared else b) - c
        inputs = (dtype.type(2), a, lda, m * k, b, ldb, 0 if shared else k * n, dtype.type(-1))
        blas("gemm_batch_strided", dtype, form, "N", "N", m, n, k, *inputs, c, ldc, m * n, count)
        assert_equal(c, expected)


@every_type
def test_a_batch_of_groups_in_any_order(form, dtype):
    groups = np.array([(900, 3, 4, 5), (0, 2, 2, 2), (9, 70, 60, 50), (40, 8, 1, 8)], np.intc)
    alphas, betas = np.array([[1, 5, 2, -1], [0, 5, 1, 3]], dtype)
    matrices = [
        [stack(count, *x, dtype, form, i) for i, x in enumerate([(m, k), (k, n), (m, n)])]
        for count, m, n, k in groups
    ]
    expected = [
        alpha * exact(a, b) + beta * c
        for alpha, beta, ((a, _), (b, _), (c, _)) in zip(alphas, betas, matrices, strict=True)
    ]
    order = np.arange(groups[:, 0].sum())
    np.random.default_rng(0).shuffle(order[300:400])

    def lists(which):
        places = [member.ctypes.data for group in matrices for member in group[which][0]]
        return np.array(places, np.uintp)[order], np.array([x[which][1] for x in matrices], np.intc)

    trans = "NNNN" if form == "fortran" else np.full(4, CONSTANTS["N"], np.intc)
    sizes, *shapes = groups.T.copy()
    arguments = (*shapes, alphas, *lists(0), *lists(1), betas, *lists(2), 4, sizes)
    blas("gemm_batch", dtype, form, trans, trans, *arguments)
    for group, wanted in zip(matrices, expected, strict=True):
        assert_equal(group[2][0], wanted)


ONE = np.float64(1)
# A valid call of each routine. `...` stands for a matrix, and the list names the checked places.
VALID = {
    "gemm": (("N", "N", 2, 2, 2, ONE, ..., 2, ..., 2, ONE, ..., 2), [1, 2, 3, 4, 5, 8, 10, 13]),
    "gemv": (("N", 2, 2, ONE, ..., 2, ..., 1, ONE, ..., 1), [1, 2, 3, 6, 8, 11]),
    "syrk": (("U", "N", 2, 2, ONE, ..., 2, ONE, ..., 2), [1, 2, 3, 4, 7, 10]),
    "gemmt": (("U", "N", "N", 2, 2, ONE, ..., 2, ..., 2, ONE, ..., 2), [1, 2, 3, 4, 5, 8, 10, 13]),
    "gemm_batch_strided": (
        ("N", "N", 2, 2, 2, ONE, ..., 2, 4, ..., 2, 4, ONE, ..., 2, 4, 2),
        [1, 2, 3, 4, 5, 8, 9, 11, 12, 15, 16, 17],
    ),
}


@pytest.mark.parametrize("routine", VALID)
def test_a_bad_argument_is_named_and_nothing_is_written(form, routine, capfd):
    if not WINDOWS and hasattr(ctypes.CDLL(None), "xerbla_"):
        pytest.skip("this process has an xerbla of its own, which may end it")
    valid, positions = VALID[routine]
    memory = np.ones(8)
    for position in positions:
        arguments = [memory if x is ... else x for x in valid]
        good = arguments[position - 1]
        arguments[position - 1] = "X" if isinstance(good, str) else 0 if good == 1 else -1
        blas(routine, "float64", form, *arguments)
        assert f"argument {position + (form != 'fortran')} of " in capfd.readouterr().err
        assert (memory == 1).all()


@every_type
def test_the_reproducible_mode_gives_pythons_bits(form, dtype):
    a, start = normal((150, 700), dtype, 1), normal((150, 150), dtype, 2)
    alpha, beta = map(dtype.type, (0.3 - 1.1j, -1.7 + 0.9j) if dtype.kind == "c" else (0.3, -1.7))
    expected = cachegemm.gemm(a, a.T, start.copy(), alpha=alpha, beta=beta, mode="reproducible")
    (whole, ldc), (half, _) = stored(start, form), stored(start, form)
    column = start[:, 0].copy()
    lib.cachegemm_set_mode(lib.CACHEGEMM_REPRODUCIBLE)
    try:
        inputs = stored(a, form)
        blas("gemm", dtype, form, "N", "T", 150, 150, 700, alpha, *inputs * 2, beta, whole, ldc)
        blas("syrk", dtype, form, "L", "N", 150, 700, alpha, *inputs, beta, half, ldc)
        blas("gemv", dtype, form, "N", 150, 700, alpha, *inputs, a[0], 1, beta, column, 1)
    finally:
        lib.cachegemm_set_mode(lib.CACHEGEMM_DEFAULT_MODE)
    corner = reproducible(a[-2:], a[:2].T, start[-2:, :2], alpha=alpha, beta=beta, dtype=dtype)
    assert_same_bits(whole[-2:, :2], corner)
    assert_same_bits(whole, expected)
    assert_same_bits(column, expected[:, 0])
    assert_same_bits(half, with_triangle(start, expected, "L"))


def test_a_remembered_call_serves_no_call_that_differs_in_one_argument(form):
    """Small calls are remembered, so each of these follows others that it might be taken for."""
    choices = ["NT", "NT", (3, 4), (5, 6), (7, 300), (0.3, 0, 1e30), (0, 0.7), ("f", "d")]
    values = normal((300, 300), "float64")
    for *trans, m, n, k, alpha, beta, code in itertools.product(*choices):
        a, b, start = (x.astype(code) for x in (values[:m, :k], values[:k, -n:], values[:m, :n]))
        alpha, beta = a.dtype.type(alpha), a.dtype.type(beta)
        inputs = (*stored(a, form, trans[0]), *stored(b, form, trans[1]))
        expected = cachegemm.gemm(a, b, start.copy(), alpha=alpha, beta=beta, mode="reproducible")
        for mode in lib.CACHEGEMM_STANDARD, lib.CACHEGEMM_REPRODUCIBLE:
            c, ldc = stored(start, form)
            lib.cachegemm_set_mode(mode)
            blas("gemm", code, form, *trans, m, n, k, alpha, *inputs, beta, c, ldc)
        lib.cachegemm_set_mode(lib.CACHEGEMM_DEFAULT_MODE)
        assert_same_bits(c, expected, (trans, m, n, k, alpha, beta, code))


@pytest.mark.parametrize(("dtype", "side"), [("float32", 650), ("complex128", 270)])
def test_mode_fast_is_that_of_gemm(form, dtype, side):
    dtype = np.dtype(dtype)
    one, zero = dtype.type(1), dtype.type(0)
    (a, lda), (b, ldb) = (stored(normal((side, side), dtype, seed), form) for seed in (1, 2))
    c, ldc = stored(np.zeros((side, side), dtype), form)
    whole, ld = stored(small((side, side), dtype), form)
    lib.cachegemm_set_mode(lib.CACHEGEMM_FAST)
    try:
        blas("gemm", dtype, form, "N", "N", side, side, side, one, a, lda, b, ldb, zero, c, ldc)
        assert_same_bits(c, cachegemm.gemm(a, b, np.empty_like(c), mode="fast"))
        c[...] = np.nan
        blas("syrk", dtype, form, "U", "N", side, side, one, whole, ld, zero, c, ldc)
        assert_written(c, np.where(np.tri(side, k=-1), np.nan, exact(whole, whole.T)), "syrk")
    finally:
        lib.cachegemm_set_mode(lib.CACHEGEMM_DEFAULT_MODE)
