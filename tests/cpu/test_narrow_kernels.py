"""The kernels for 8- and 16-bit types, which read a `Packed` where it lies."""

import itertools

import numpy as np
import pytest
from support.data import (
    assert_equal,
    assert_same_bits,
    assert_within_bound,
    exact,
    full_range,
    normal,
    operands,
    small,
    wrapped,
)
from support.paths import instruction_sets

from cachegemm import gemm, pack, plan
from cachegemm._backends import cpu

NARROW = ["float16", "bfloat16", "int8", "uint8", "int16", "uint16"]


@pytest.fixture(params=instruction_sets(), autouse=True)
def isa(request):
    with cpu.overridden(request.param):
        yield request.param


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize("rows", [1, 7, 16])
def test_the_usual_call_repacks_nothing(isa, dtype, rows):
    if isa == "portable":
        pytest.skip("the portable kernels widen while they pack")
    a, b = (
        normal(x, dtype) if "float" in dtype else full_range(x, dtype)
        for x in [(rows, 300), (300, 200)]
    )
    assert plan(a, pack(b)).pack_b == "prepacked"


@pytest.mark.parametrize("dtype", NARROW)
def test_every_edge_of_a_packed_operand(dtype):
    depths = itertools.cycle([*range(1, 10), 31, 64, 67, 1100])
    for m, n in itertools.product([*range(1, 10), 17, 70], [1, 16, 17, 23, 32, 49, 64, 65, 200]):
        a, b = operands(m, n, next(depths), dtype)
        packed = pack(b)
        assert_equal(np.asarray(packed), b)
        for left in a, a.astype("float32"), np.asfortranarray(a), a.astype("float64"):
            assert_equal(gemm(left, packed), exact(a, b), (m, n, b.shape, left.dtype))


@pytest.mark.parametrize(
    "types", list(itertools.product(["int8", "uint8"], repeat=2)), ids="-".join
)
@pytest.mark.parametrize("packing", [pack, np.asarray, np.asfortranarray])
def test_bytes_of_either_sign_never_saturate(types, packing):
    ends = [(np.iinfo(x).min, np.iinfo(x).max) for x in types]
    for m, k in itertools.product([1, 5, 40], [3, 130, 1027]):
        pairs = [(full_range((m, k), types[0], 1), full_range((k, 70), types[1], 2))]
        pairs += [
            (np.full((m, k), x, types[0]), np.full((k, 70), y, types[1]))
            for x, y in itertools.product(*ends)
        ]
        for a, b in pairs:
            for left in a, np.asfortranarray(a):  # which may have the product transposed
                assert_equal(gemm(left, packing(b), dtype="int32"), wrapped(a, b), (m, k))


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_wider_types_with_small_values_may_become_bytes(dtype):
    a, b = operands(40, 70, 50, dtype)
    assert_equal(gemm(a, b, dtype="int64"), wrapped(a, b))


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "int64"])
def test_a_packed_operand_remembers_one_large_value(dtype):
    for corner in itertools.product([0, 1500, -1], [0, -1]):
        a, b = small((40, 2100), dtype, 1), small((2100, 70), dtype, 2)
        b[corner] = np.iinfo(dtype).max
        assert_equal(gemm(a, pack(b), dtype="int64"), wrapped(a, b), corner)


@pytest.mark.parametrize("packing", [pack, np.asarray])
@pytest.mark.parametrize("exponents", [(-130, 100), (100, -130), (-70, -70)])
def test_bfloat16_keeps_denormals(packing, exponents):
    a, b = np.zeros((2, 50, 50), "bfloat16")
    a[-1, -1], b[-1, -1] = (2.0**x for x in exponents)
    assert gemm(a, packing(b), dtype="float32")[-1, -1] == 2.0 ** sum(exponents)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("rows", [1, 9, 100])
def test_packed_half_floats_keep_each_modes_promise(dtype, rows):
    a, b = normal((rows, 700), dtype, 1), normal((700, 90), dtype, 2)
    packed = pack(b)
    alone = gemm(a, packed, dtype="float32", threads=1)
    assert_within_bound(alone, a, b, "float32")
    assert_same_bits(gemm(a, packed, dtype="float32", threads=3), alone)
    assert_same_bits(gemm(a, packed, mode="reproducible"), gemm(a, b, mode="reproducible"))
