"""The hooks on torch's calls of cuBLAS read their arguments rightly. A mock stands for cuBLAS."""

import ctypes
import platform
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.children import run

import cachegemm
from cachegemm._integrations.accelerate import _torch_cuda
from cachegemm._machine import _native

from .helpers import taking_all

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the mock is for x86-64 Linux"
)

PLAIN, TRANSPOSED, ADJOINT = range(3)
FLOAT32, FLOAT16, SUMS_IN_16, SUMS_IN_32 = 0, 2, 64, 68
M, N, K = 5, 7, 3


def on_host(x):
    if x is None:
        return None
    extent = sum((size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True))
    memory = (ctypes.c_char * (extent + x.dtype.itemsize)).from_address(x.address)
    return np.ndarray(x.shape, x.dtype, memory, strides=x.strides)


def gemm_on_host(*arrays, bias, **options):
    cachegemm.gemm(*map(on_host, arrays), bias=on_host(bias), **options)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file = tmp_path_factory.mktemp("mock") / "cublas.so"
    run(["cc", "-shared", "-fPIC", Path(__file__).with_name("mock_cublas.c"), "-o", file])
    return ctypes.CDLL(str(file))


@pytest.fixture
def call(library, monkeypatch):
    """Calls a function of cuBLAS's with the hooks on, and tells whether they took the product."""

    def argument(x):
        if isinstance(x, np.generic):
            return np.array(x).ctypes
        return x.ctypes if isinstance(x, np.ndarray) else ctypes.c_int64(x)

    def call(name, *arguments):
        products = ctypes.c_int.in_dll(library, "products")
        before = products.value
        _native.hook_cublas(True)
        assert getattr(library, f"call_cublas{name}")(*map(argument, arguments)) == 0
        return products.value == before

    core = SimpleNamespace(_cuda_getDevice=int, _cuda_isCurrentStreamCapturing=bool)
    getters = (library.get_math_mode, library.get_math_mode, *[library.get_attribute] * 2)
    addresses = [ctypes.cast(x, ctypes.c_void_p).value for x in getters]
    assert _native.find_cublas(lambda *x: _torch_cuda._multiply(core, *x), *addresses)
    monkeypatch.setattr(_torch_cuda, "gemm", gemm_on_host)
    monkeypatch.setattr(_torch_cuda, "_served", {0: True})
    yield call
    _native.hook_cublas(False)


def by_columns(dtype, *shape):
    """Return matrices of small whole numbers, with a gap of two after each column."""
    *stack, rows, columns = shape
    parts = np.random.default_rng(sum(shape)).integers(-3, 4, (2, *stack, columns, rows + 2))
    values = parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]
    return values.astype(dtype).swapaxes(-1, -2)[..., :rows, :]


def spacing(x):
    return x.strides[-1] // x.itemsize, *(x.strides[0] // x.itemsize,) * (x.ndim > 2)


def sgemm(call, out, beta=0):
    a, b = by_columns("f4", K, M), by_columns("f4", K, N)
    factors = (np.float32(2), a, *spacing(a), b, *spacing(b), np.float32(beta))
    taken = call("Sgemm_v2", 0, TRANSPOSED, PLAIN, M, N, K, *factors, out, *spacing(out))
    return taken, 2 * a.T @ b


def test_one_product_is_taken_unless_it_adds_to_its_result_or_is_small(call):
    out = by_columns("f4", M, N)
    with taking_all():
        assert not sgemm(call, out, beta=1)[0]
        taken, expected = sgemm(call, out)
    assert taken
    assert (out == expected).all()
    with cachegemm.accelerate():
        assert not sgemm(call, out)[0]


def test_a_complex_stack(call):
    a, b, out = (by_columns("c16", 4, *x) for x in ((M, K), (N, K), (M, N)))
    one, zero = np.complex128(1), np.complex128(0)
    with taking_all():
        assert call(
            "ZgemmStridedBatched", 0, PLAIN, ADJOINT, M, N, K,
            one, a, *spacing(a), b, *spacing(b), zero, out, *spacing(out), 4,
        )  # fmt: skip
    assert (out == a @ b.conj().swapaxes(1, 2)).all()


@pytest.mark.parametrize("stack", [(), (4,)])
def test_half_floats_are_taken_if_they_are_summed_in_float32(call, stack):
    a, b = by_columns("f2", *stack, M, K), by_columns("f2", *stack, K, N)
    out = by_columns("f4", *stack, M, N)
    arguments = ("GemmStridedBatchedEx" if stack else "GemmEx", 0, PLAIN, PLAIN, M, N, K)
    arguments += (np.float32(1), a, FLOAT16, *spacing(a), b, FLOAT16, *spacing(b))
    arguments += (np.float32(0), out, FLOAT32, *spacing(out), *stack)
    with taking_all():
        assert not call(*arguments, SUMS_IN_16, 0)
        assert call(*arguments, SUMS_IN_32, 0)
    assert (out == a @ b).all()


@pytest.mark.parametrize(("epilogue", "taken"), [(6, True), (128 + 6, False)])
def test_a_product_with_a_bias_and_an_activation(call, epilogue, taken):
    a, b, out = by_columns("f4", K, M), by_columns("f4", K, N), by_columns("f4", M, N)
    bias, product = np.arange(M, dtype="f4"), np.zeros(16, "i8")
    product[[0, 3, 7, 8]] = SUMS_IN_32, TRANSPOSED, epilogue, bias.ctypes.data
    first, second, third = (
        (x, np.array([FLOAT32, 0, *x.shape, *spacing(x), 1, 0])) for x in (a, b, out)
    )
    arguments = (0, product, np.float32(1), *first, *second, np.float32(0), *third, *third)
    with taking_all():
        assert call("LtMatmul", *arguments, 0, 0, 0, 0) == taken
    assert (out == np.maximum(a.T @ b + bias[:, None], 0)).all() == taken


def test_an_exception_leaves_the_product_to_cublas_and_comes_afterwards(call, library, monkeypatch):
    def interrupted(*arrays, **options):
        raise KeyboardInterrupt

    def multiply():
        sgemm(call, by_columns("f4", M, N))
        time.sleep(0.01)

    monkeypatch.setattr(_torch_cuda, "gemm", interrupted)
    before = ctypes.c_int.in_dll(library, "products").value
    with taking_all(), pytest.raises(KeyboardInterrupt):
        multiply()
    assert ctypes.c_int.in_dll(library, "products").value == before + 1
