"""The native interface against Python's `gemm`, and what the library exports."""

import itertools
import re
import sys

import numpy as np
import pytest
from support.children import run
from support.data import ALL_TYPES, assert_equal, assert_same_bits, exact, normal, operands, small

import cachegemm

from .calling import HEADER, LIBRARY, STRICT, ffi, lib, matrix, options


@pytest.mark.posix("needs cc")
def test_the_header_is_c_and_cpp_and_has_the_packages_version():
    for language, standard in ("c", "c99"), ("c++", "c++11"):
        run(["cc", "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", HEADER])
    assert ffi.string(lib.cachegemm_version()).decode() == cachegemm.__version__


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF")
def test_only_the_headers_names_and_blass_are_exported():
    exported = set(run(["nm", "-D", "--defined-only", "--just-symbols", LIBRARY]).split())
    routines = ["gemm", "gemv", "syrk", "gemmt", "gemmtr", "gemm_batch", "gemm_batch_strided"]
    names = ["cherk", "zherk", *map("".join, itertools.product("sdcz", routines))]
    native = re.findall(r"\b(cachegemm_\w+)\(", HEADER.read_text())
    assert exported == {*native, *(f"cblas_{x}" for x in names), *(f"{x}_" for x in names)}
    assert "python" not in run(["ldd", LIBRARY]).lower()


def test_info_prints_where_they_are():
    command = [sys.executable, "-m", "cachegemm", "info"]
    assert run([*command, "--library"]) == f"{LIBRARY}\n"
    assert run([*command, "--include"]) == f"{HEADER.parent}\n"


def test_every_mix_of_types_follows_pythons_rules():
    for left, right, result in itertools.product(ALL_TYPES, repeat=3):
        a, b = (
            small(shape, x) if x.kind in "biu" else normal(shape, x)
            for shape, x in [((3, 9), left), ((9, 4), right)]
        )
        out = np.zeros((3, 4), result)
        settings = options(mode=lib.CACHEGEMM_REPRODUCIBLE)
        status = lib.cachegemm_gemm(matrix(a), matrix(b), matrix(out), settings)
        try:
            expected = cachegemm.gemm(a, b, np.zeros_like(out), mode="reproducible")
        except TypeError:
            assert status == lib.CACHEGEMM_BAD_TYPE, (left, right, result)
        else:
            assert status == lib.CACHEGEMM_OK, (left, right, result)
            assert_same_bits(out, expected, (left, right, result))


def test_a_batch_invariant_row_has_the_same_bits_alone():
    a, b = normal((70, 900), seed=1), normal((50, 900), seed=2).T
    whole, alone = np.zeros((70, 50), "f"), np.zeros((1, 50), "f")
    settings = options(mode=lib.CACHEGEMM_BATCH_INVARIANT, activation=lib.CACHEGEMM_GELU)
    for rows, out in (a, whole), (a[33:34], alone):
        status = lib.cachegemm_gemm(matrix(rows), matrix(b), matrix(out), settings)
        assert status == lib.CACHEGEMM_OK
    assert_same_bits(alone, whole[33:34])
    assert_same_bits(whole, cachegemm.gemm(a, b, activation="gelu", mode="batch_invariant"))


def test_a_stack_with_strides_and_an_epilogue():
    a, b = normal((5, 70, 600), seed=1)[:, ::-1, ::2], normal((90, 300), "float16", 2).T
    alpha, bias, out = normal((5, 70, 1), seed=3), normal((1, 90), seed=4), normal((5, 70, 90))
    expected = cachegemm.gemm(a, b, out.copy(), alpha=alpha, beta=2, bias=bias, activation="silu")
    sides = {"alphas": matrix(alpha), "bias": matrix(bias)}
    settings = options(**sides, beta=(2, 0), activation=lib.CACHEGEMM_SILU, stack=5, threads=5000)
    assert lib.cachegemm_gemm(matrix(a), matrix(b), matrix(out), settings) == lib.CACHEGEMM_OK
    assert_same_bits(out, expected)


def test_conjugation_and_a_complex_alpha():
    a, b = operands(20, 30, 40, "complex64")
    out = np.empty((20, 30), "complex64")
    lib.cachegemm_gemm(matrix(a, conjugate=True), matrix(b), matrix(out), options(alpha=(1, 2)))
    assert_equal(out, (1 + 2j) * exact(a.conj(), b))


def multiplied(a, handle, out):
    assert lib.cachegemm_gemm_packed(matrix(a), handle[0], matrix(out), ffi.NULL) == 0
    lib.cachegemm_free_packed(handle[0])
    return out


@pytest.mark.parametrize("dtype", ALL_TYPES[1:], ids=str)
def test_packed_weights(dtype):
    a, b = operands(9, 100, 70, dtype)
    handle = ffi.new("cachegemm_packed **")
    assert lib.cachegemm_pack(matrix(b), matrix(b).type, handle) == 0
    out = np.empty((9, 100), "complex128" if dtype.kind == "c" else "float64")
    assert_equal(multiplied(a, handle, out), exact(a, b))


@pytest.mark.parametrize(
    ("bits", "dtype", "group"), [(4, "int8", 32), (4, "int8", 16), (8, "uint8", 0)]
)
def test_quantised_weights(bits, dtype, group):
    a, q = normal((3, 70)), small((70, 50), dtype)
    scale, offset = normal((2, -(-len(q) // group) if group else 1, 50), "float16")
    handle = ffi.new("cachegemm_packed **")
    sides = matrix(scale), matrix(offset)
    assert lib.cachegemm_pack_quantised(matrix(q), bits, group, *sides, handle) == 0
    packed = cachegemm.pack(q, scale=scale, offset=offset, bits=bits, group=group or None)
    assert_same_bits(multiplied(a, handle, np.empty((3, 50), "float32")), cachegemm.gemm(a, packed))


@pytest.mark.parametrize(("bits", "group", "value"), [(3, 32, 0), (4, 48, 0), (4, 32, 8)])
def test_bad_quantisation_is_refused(bits, group, value):
    q, scale = np.full((32, 2), value, "int8"), np.ones((1, 2), "float32")
    handle = ffi.new("cachegemm_packed **")
    status = lib.cachegemm_pack_quantised(matrix(q), bits, group, matrix(scale), ffi.NULL, handle)
    assert (status, handle[0]) == (lib.CACHEGEMM_BAD_QUANTISATION, ffi.NULL)


@pytest.mark.parametrize(
    ("name", "a_fields", "option_fields"),
    [
        ("NULL_POINTER", {"data": ffi.NULL}, {}),
        ("BAD_SHAPE", {"cols": 3}, {}),
        ("BAD_SHAPE", {"rows": -1}, {}),
        ("BAD_TYPE", {"type": 0}, {}),
        ("BAD_TYPE", {"type": lib.CACHEGEMM_COMPLEX64}, {}),
        ("BAD_OPTION", {}, {"size": 0}),
        ("BAD_OPTION", {}, {"threads": -1}),
        ("BAD_OPTION", {}, {"mode": 9}),
        ("BAD_FACTOR", {}, {"alpha": (1, 1)}),
        ("BAD_FACTOR", {}, {"beta": (1e300, 0)}),
        ("OVERLAP", {}, {"stack": 2}),
        ("NOT_REPRODUCIBLE", {}, {"mode": 2, "activation": lib.CACHEGEMM_GELU}),
    ],
)
def test_an_error_has_its_own_status_and_writes_nothing(name, a_fields, option_fields):
    x, out = np.ones((2, 4, 4), "float32")
    a = matrix(x)
    for field, value in a_fields.items():
        setattr(a, field, value)
    status = lib.cachegemm_gemm(a, matrix(x), matrix(out), options(**option_fields))
    assert status == getattr(lib, f"CACHEGEMM_{name}")
    assert ffi.string(lib.cachegemm_status_text(status)) != b"unknown status"
    assert (out == 1).all()


def test_options_from_a_later_header_serve_while_their_new_fields_are_zero():
    size = ffi.sizeof("cachegemm_options")
    memory = ffi.new("char[]", size + 8)
    later = ffi.cast("cachegemm_options *", memory)
    later[0] = options(size=size + 8)[0]
    x, out = np.ones((2, 4, 4))
    assert lib.cachegemm_gemm(matrix(x), matrix(x), matrix(out), later) == lib.CACHEGEMM_OK
    memory[size] = b"\1"
    assert lib.cachegemm_gemm(matrix(x), matrix(x), matrix(out), later) == lib.CACHEGEMM_BAD_OPTION
