"""The hooks in scipy's calls of its BLAS. Small whole numbers as data make every sum exact."""

import itertools
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import fuzz_scipy_blas
import numpy as np
import pytest
from support.children import python

import cachegemm
from cachegemm._backends import cpu
from cachegemm._integrations.accelerate import _scipy_blas

from .helpers import RUN, assert_unchanged, from_cython, runs_on_our_kernels, taking_all

linalg = pytest.importorskip("scipy.linalg")
pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="no slots are found there")
TYPES = fuzz_scipy_blas.TYPES


def whole(letter, *shape):
    parts = np.random.default_rng(shape).integers(1, 5, (2, *shape))
    return np.asfortranarray(
        parts[0] + 1j * parts[1] if letter in "cz" else parts[0], TYPES[letter]
    )


def assert_same_values(call, **options):
    """Adding 0 hides the sign of a zero, which differs between any two BLAS libraries."""
    assert_unchanged(lambda: call() + 0, **options)


@pytest.mark.parametrize("letter", TYPES)
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (-2, 1), (3 + 1j, 2 - 1j)])
def test_every_routine_gives_scipys_result(letter, alpha, beta):
    real_alpha, real_beta = alpha.real, beta.real
    alpha, beta = (alpha, beta) if letter in "cz" else (real_alpha, real_beta)

    def check(name, *arguments, **keywords):
        assert_same_values(lambda: getattr(linalg.blas, letter + name)(*arguments, **keywords))

    for left, right in itertools.product(range(3), repeat=2):
        a, b = whole(letter, *(7, 13)[:: -1 if left else 1]), whole(letter, 13, 19)
        check("gemm", alpha, a, b.T if right else b, beta, whole(letter, 7, 19), left, right)
    a, x = whole(letter, 9, 14), whole(letter, 60)
    for trans, incx, incy in itertools.product(range(3), (1, 2, -3), (1, -2)):
        check("gemv", alpha, a, x, beta, x, offx=1, incx=incx, offy=2, incy=incy, trans=trans)
    for turned, lower in itertools.product((0, 1), repeat=2):
        c = whole(letter, *[a.shape[turned]] * 2)
        check("syrk", alpha, a, beta, c, trans=turned, lower=lower)
        if letter in "cz":
            check("herk", real_alpha, a, real_beta, c, trans=2 * turned, lower=lower)


@pytest.mark.parametrize("letter", TYPES)
def test_cythons_calls_keep_to_their_blocks_of_one_matrix(letter):
    one, zero = TYPES[letter](1), TYPES[letter](0)

    def update(beta):
        x = whole(letter, 30, 30)
        x[8:, 8:25] *= 1 if beta else np.nan
        blocks = x[8:, :8], 30, x[:8, 8:], 30, beta, x[8:, 8:], 30
        from_cython(f"{letter}gemm", "n", "N", 22, 17, 8, one, *blocks)
        assert np.isfinite(x).all()
        return x

    assert_same_values(lambda: update(one))
    assert_same_values(lambda: update(zero))


def test_random_calls():
    for seed in range(300):
        fuzz_scipy_blas.check(seed)


def test_what_is_no_product_or_at_fault_goes_to_the_blas():
    def call(m=5, k=4, alpha=1.0, lda=5, trans="N"):
        a, c = whole("d", 5, 5), whole("d", 5, 5).copy("F")
        from_cython("dgemm", trans, "N", m, 5, k, alpha, a, lda, a, 5, 2.0, c, 5)
        return c

    for change in {"m": 0}, {"k": 0}, {"alpha": 0.0}, {"m": -1}, {"lda": 4}, {"trans": "X"}:
        assert_unchanged(lambda change=change: call(**change), served=False)
    assert_unchanged(call)


def test_a_result_that_overlaps_a_factor_is_the_blas_s_or_that_of_copies():
    def in_place():
        a = whole("d", 40, 40)
        return linalg.blas.dgemm(1.0, a, a, 1.0, a, overwrite_c=True)

    assert_unchanged(in_place, served=False, modes=["standard"])
    a = whole("d", 40, 40)
    expected = a @ a + a
    with cachegemm.accelerate(mode="reproducible"):
        assert np.array_equal(in_place(), expected)


@pytest.mark.parametrize("mode", ["reproducible", "batch_invariant"])
@pytest.mark.parametrize("shape", [(2, 3, 2), (33, 700, 21)])
def test_promised_bits_are_those_of_gemm(mode, shape):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal(shape[:2]), rng.standard_normal(shape[1:])
    with cachegemm.accelerate(mode=mode):
        found = linalg.blas.dgemm(1.0, a, b), linalg.blas.dgemv(1.0, a, b[:, 0])
        triangle = linalg.blas.dsyrk(1.0, a)
    assert np.array_equal(found[0], cachegemm.gemm(a, b, mode=mode))
    assert np.array_equal(found[1], cachegemm.gemm(a, b[:, 0], mode=mode))
    assert np.array_equal(triangle, np.triu(cachegemm.gemm(a, a.T, mode=mode)))


@pytest.mark.parametrize("cause", ["no slots", "64-bit integers"])
def test_a_promise_that_does_not_reach_the_blas_is_said(monkeypatch, cause):
    if cause == "no slots":
        monkeypatch.setattr(_scipy_blas, "reaches", lambda module: False)
    else:
        monkeypatch.delitem(sys.modules, _scipy_blas.PYTHONS)
    cachegemm.accelerate().undo()
    with pytest.warns(RuntimeWarning, match="cannot reach this scipy's BLAS"):
        cachegemm.accelerate(mode="reproducible").undo()


def test_threads_may_call_while_the_hooks_come_and_go():
    a = whole("d", 70, 70)
    expected = a @ a

    def work(_):
        c = np.empty_like(a)
        from_cython("dgemm", "N", "N", 70, 70, 70, 1.0, a, 70, a, 70, 0.0, c, 70)
        return np.array_equal(c, expected)

    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(work, x) for x in range(300)]
        while not results[-1].done():
            cachegemm.accelerate(mode="reproducible").undo()
    assert all(x.result() for x in results)
    assert not runs_on_our_kernels(lambda: work(0))


def test_scikit_learns_parallel_loops_and_expm_are_reached():
    cluster = pytest.importorskip("sklearn.cluster")
    x = np.random.default_rng(0).standard_normal((3000, 12))
    model = cluster.KMeans(5, init=x[:5], max_iter=4)
    expected = model.fit(x).labels_, linalg.expm(x[:12])
    with taking_all():
        before = cpu.products()
        assert np.array_equal(model.fit(x).labels_, expected[0])
        assert cpu.products() - before >= 4 * 3000 // 256
        assert runs_on_our_kernels(lambda: linalg.expm(x[:12]))
        np.testing.assert_allclose(linalg.expm(x[:12]), expected[1], atol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are calls bound lazily")
def test_a_call_that_is_passed_on_does_not_unseat_a_hook():
    code = """import os, sys, numpy as np, cachegemm
from cachegemm._backends import cpu
sys.setdlopenflags(os.RTLD_LAZY)
cachegemm.accelerate()
from scipy.linalg.blas import dgemm
dgemm(1.0, np.eye(2), np.eye(2))
cachegemm.accelerate(mode="reproducible")
before = cpu.products()
print(dgemm(1.0, np.eye(2), np.eye(2)).sum(), cpu.products() - before)"""
    assert python(code) == "2.0 1"


def test_the_report_has_them_and_what_is_not_reached(start, tmp_path):
    pytest.importorskip("pandas")
    (
        tmp_path / "work.py"
    ).write_text("""import pickle, numpy as np, pandas, scipy.linalg, scipy.sparse
x = np.eye(5, 3); frame = pandas.DataFrame(x).astype({0: "int64"})
scipy.linalg.blas.dgemm(1.0, x, x, trans_a=True)
scipy.linalg.blas.sgemv(1.0, x, x[0])
scipy.linalg.blas.ddot(x[0], x[1])
np.linalg.inv(np.eye(4))
scipy.linalg.get_lapack_funcs("potrf", [x])(np.eye(2))
scipy.sparse.csr_array(x) @ x[0]
np.convolve(x[:, 0], x[0])
np.dot(frame, frame.iloc[0])
frame @ x.T
import scipy.signal; scipy.signal.convolve2d(x, x.T)
from scipy.sparse._sparsetools import csr_matvec
assert pickle.loads(pickle.dumps(csr_matvec)) is csr_matvec
assert scipy.linalg.lapack.dgesv._cpointer and "dgesv" in scipy.linalg.lapack.dgesv.__doc__
""")
    status, _, report = start(*RUN, "--mode=batch_invariant", "--report", "work.py")
    assert status == 0, report
    _, unreached, _, *lines = report.splitlines()
    works = ["LAPACK", "convolutions", "scipy's BLAS", "sparse products"]
    assert sorted(re.findall(r"\d\.\d\d s in ([^,.]+)", unreached)) == works
    rows = [re.split(r"  +", x.strip())[2:] for x in lines if "work.py" in x]
    frames = "float64+int64 DataFrame, float64 Series"
    assert sorted(rows, key=lambda row: int(row[1][8:])) == [
        ["cachegemm", "work.py:3", "scipy.dgemm", "float64", "3x5, 5x3"],
        ["cachegemm", "work.py:4", "scipy.sgemv", "float32", "5x3, 3x1"],
        ["scipy's BLAS (not reached)", "work.py:5", "ddot", "float64", "3, 3"],
        ["LAPACK (not reached)", "work.py:6", "inv", "float64", "4x4"],
        ["LAPACK (not reached)", "work.py:7", "dpotrf", "float64", "2x2"],
        ["sparse products (not reached)", "work.py:8", "csr_matvec", "float64", "3, 3"],
        ["convolutions (not reached)", "work.py:9", "correlate", "float64", "5, 3"],
        ["cachegemm", "work.py:10", "dot", frames, "5x3, 3"],
        ["cachegemm", "work.py:11", "dot", "float64", "5x3, 3x5"],
        ["convolutions (not reached)", "work.py:12", "convolve2d", "float64", "5x3, 3x5"],
    ]
