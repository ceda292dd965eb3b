"""Contractions of OpenCL arrays stay on the device."""

import numpy as np
import pytest
from support.data import assert_equal, assert_same_bits, mixed, small

import cachegemm
from cachegemm import einsum, to_device

pytestmark = pytest.mark.slow  # for the kernel builds

SIZES = dict(zip("abcdez1", (3, 4, 5, 6, 2, 0, 1), strict=True))


@pytest.fixture(autouse=True)
def _needs_a_device(require):
    require(cachegemm.devices(), "an OpenCL platform")


@pytest.mark.parametrize(
    "subscripts",
    [
        "ab,bc->ca",
        "abcd,dbea->ec",
        "aeb,dce->abcd",
        "abc,acd->bad",
        "aab,bc,cd->d",
        "ab,ab",
        "ab,c->bca",
        "aba->b",
        "az,zb->ba",
    ],
)
def test_einsum_on_a_device(subscripts):
    terms = subscripts.split("->")[0].split(",")
    operands = [small(tuple(SIZES[x] for x in term), seed=seed) for seed, term in enumerate(terms)]
    expected = np.einsum(subscripts, *operands)
    result = einsum(subscripts, *map(to_device, operands))
    assert_equal(result.get(), expected)
    assert_equal(einsum(subscripts, *operands[:-1], to_device(operands[-1])).get(), expected)
    out = to_device(np.ones(expected.shape[::-1], "float32"))
    view = out.T if expected.ndim else out
    assert einsum(subscripts, to_device(operands[0]), *operands[1:], out=view) is view
    assert_equal(out.get().T, expected)


def test_dot_and_tensordot_have_the_cpus_reproducible_bits():
    a, b = mixed((20, 3, 21), "float32", 1), mixed((20, 21, 4), "float32", 2)
    for call, *axes in (cachegemm.dot,), (cachegemm.tensordot, ([2, 0], [1, 0])):
        result = call(to_device(a), to_device(b), *axes, mode="reproducible")
        assert_same_bits(result.get(), call(a, b, *axes, mode="reproducible"))


def test_a_fault_is_named():
    x = to_device(small((3, 4)))
    with pytest.raises(ValueError, match=r"differ in size.*\(3, 4\)"):
        einsum("ij,jk", x, x)
    with pytest.raises(ValueError, match="C order"):
        einsum("ij,kj", x, x, order="F")


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_copies_of_any_word_and_order(dtype):
    """Each operand is copied, by squares or by runs, and so is the result."""
    a, b = small((18, 3, 40, 6), dtype, 1), small((40, 5, 3, 17), dtype, 2)
    for subscripts in "aebf,bceg->gafc", "aebf,bceg->cafg":
        for _ in range(3):
            result = einsum(subscripts, to_device(a), to_device(b))
            assert_equal(result.get(), np.einsum(subscripts, a, b))


def test_a_repeated_contraction_is_not_planned_again(monkeypatch):
    a, b = small((6, 3, 40, 7), seed=1), small((40, 5, 3), seed=2)
    for _ in range(3):
        einsum("aebf,bce->fca", to_device(a), to_device(b))
    monkeypatch.setattr(cachegemm._checks, "check_no_gradient", None)
    left, right = to_device(-a), to_device(b)
    assert_equal(einsum("aebf,bce->fca", left, right).get(), np.einsum("aebf,bce->fca", -a, b))


def test_matmul_has_numpys_types():
    a, b = small((5, 70), "int8", 1) * 9, small((70, 4), "int8", 2) * 9
    assert_same_bits(cachegemm.matmul(to_device(a), to_device(b)).get(), a @ b)
