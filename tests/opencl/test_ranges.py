"""One recording serves a range of rows, and any factors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import data

import cachegemm
from cachegemm import gemm, to_device
from cachegemm._backends.gpu.plan._schedule import top_of_range
from cachegemm._backends.gpu.runtime import _recordings


@given(st.integers(1, 1 << 31))
def test_a_range_is_narrow_and_ends_at_its_top(rows):
    top = top_of_range(rows)
    assert rows <= top == top_of_range(top) < rows * (1.5 if rows <= 512 else 1.25)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "n", "k"), [("f", 30, 2000), ("e", 3, 600), ("e", 400, 131)])
def test_other_rows_are_not_planned_and_get_the_planned_bits(
    queue, like_a_gpu, monkeypatch, dtype, n, k
):
    rows, b, bias = (data.normal(x, dtype, 1) for x in ((512, k), (k, n), n))
    weights, shift = to_device(b, queue), to_device(bias, queue)

    def product(lead):
        a = rows[: np.prod(lead)].reshape(*lead, k)
        return gemm(to_device(a, queue), weights, bias=shift, alpha=1 / len(a)).get()

    leads = [(1, 512), (1, 449), (2, 240), (500, 1)]
    for _ in range(2):
        product((1, 470))
    with monkeypatch.context() as patch:
        patch.setattr(cachegemm._checks, "build", None)
        replayed = list(map(product, leads))
    for lead, result in zip(leads, replayed, strict=True):
        _recordings.forget()
        data.assert_same_bits(result, product(lead), lead)
        expected = data.exact(rows[: np.prod(lead)], b) / lead[0] + bias
        np.testing.assert_allclose(result.reshape(-1, n), expected, rtol=2e-3, atol=2e-3)


@data.each("dtype", ["float32", "complex128"])
def test_the_values_of_the_factors_are_no_part_of_a_key(queue, monkeypatch, dtype):
    (a, b), old = data.operands(9, 13, 20, dtype), data.small((9, 13), dtype)
    left, right = to_device(a, queue), to_device(b, queue)
    factors = [(2, 3, 1), (2, 3, 1), (0.5, -1.0, 0), (np.float32(-4), 0.25, 7.5)]
    for turn, (alpha, beta, bias) in enumerate(factors):
        if turn == 2:
            monkeypatch.setattr(cachegemm._checks, "build", None)
        out = gemm(left, right, to_device(old, queue), alpha=alpha, beta=beta, bias=bias)
        data.assert_equal(out.get(), alpha * data.exact(a, b) + beta * old + bias)


def test_a_zero_still_switches_its_term_off(queue):
    a, nans = np.ones((4, 4), "f"), np.full((4, 4), np.nan, "f")
    for alpha, beta, left, old in [(2.0, 2.0, a, a), (0.0, 8.0, nans, a), (2.0, 0.0, a, nans)] * 2:
        arrays = (to_device(x, queue) for x in (left, a, old))
        assert (gemm(*arrays, alpha=alpha, beta=beta).get() == (10 if alpha and beta else 8)).all()


def test_integers_factors_still_decide_the_type_and_what_is_allowed(queue):
    a = to_device(np.full((4, 4), 100, "b"), queue)
    for alpha in (2, 2, 1 << 20, 3):
        assert (gemm(a, a, alpha=alpha).get() == alpha * 40_000).all()
    with pytest.raises((TypeError, ValueError), match="alpha"):
        gemm(a, a, alpha=2.5)


def test_other_rows_can_bring_out_to_overlap_an_input(queue):
    x, b = data.small((300, 16)), data.small((16, 16), seed=2)
    right = to_device(b, queue)
    for rows in (97, 97, 97, 128):
        whole = to_device(x, queue)
        gemm(whole[:rows], right, whole[100 : 100 + rows])
        data.assert_equal(whole.get()[100 : 100 + rows], data.exact(x[:rows], b), rows)
