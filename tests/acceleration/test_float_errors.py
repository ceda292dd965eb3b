"""`errstate` and warnings are numpy's."""

import threading

import numpy as np
import pytest
from support.float_modes import FLOAT_MODES, float_mode
from support.paths import instruction_sets

import cachegemm
from cachegemm._backends import cpu

from .helpers import assert_unchanged, runs_on_our_kernels, seen, taking_all

FUNCTIONS = [np.matmul, np.dot, np.ndarray.dot, np.inner, np.vdot]


def spoiled(dtype, fault, side=4):
    info, (a, b) = np.finfo(dtype), np.ones((2, side, side), dtype)
    if fault == "under":
        a[-1], b[-1], b[:, -1] = (info.smallest_normal,) * 3
    else:
        a[-1, -1], b[-1, -1] = (info.max, info.max) if fault == "over" else (np.inf, 0)
    return a, b


@pytest.mark.parametrize("function", [*FUNCTIONS, lambda a, b: np.einsum("ij,jk", a, b)])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("fault", ["over", "invalid", "under"])
@pytest.mark.parametrize("action", ["warn", "raise", "ignore"])
def test_an_error_is_reported_as_numpy_reports_it(function, dtype, fault, action):
    a, b = spoiled(dtype, fault)
    with np.errstate(**{"all": "ignore", fault: action}):
        assert_unchanged(lambda: function(a, b).shape)


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_padding_raises_nothing(isa, dtype):
    """The zeros that fill a tile meet the infinities, and a NaN elsewhere is no evidence."""
    with cpu.overridden(isa), taking_all(), np.errstate(all="raise"):
        for m, n, k in [(2, 1, 3), (2, 37, 3), (37, 1, 70), (5, 7, 3), (67, 75, 301)]:
            a, b = np.ones((m, k), dtype), np.ones((k, n), dtype)
            a[-1, -1], b[-1, -1], a[0, 0] = np.inf, np.inf, np.nan
            for result in (a @ b, np.dot(b.T, a.T).T, (np.stack([a] * 3) @ np.stack([b] * 3))[1]):
                assert np.isnan(result[0]).all()
                assert np.isposinf(result[-1]).all()


@pytest.mark.parametrize("isa", instruction_sets())
def test_float16_overflows_wherever_it_is_rounded(isa):
    a = np.ones((3, 2), "float16")
    with cpu.overridden(isa), taking_all(), np.errstate(over="raise"):
        for column in 0, 40, 69:
            b = np.ones((2, 70), "float16")
            b[:, column] = 65504, 15.99
            assert (a @ b)[0, column] == 65504
            b[1, column] = 16  # half-way to the next, which is infinite
            with pytest.raises(FloatingPointError, match="overflow"):
                a @ b


@pytest.mark.parametrize("isa", instruction_sets())
def test_float16_underflows_wherever_it_is_rounded(isa):
    a = np.full((3, 1), 1e-4, "float16")
    with cpu.overridden(isa), taking_all(), np.errstate(under="raise"):
        for column in 0, 40, 69:
            b = np.ones((1, 70), "float16")
            b[0, column] = 2**-4  # which leaves a denormal that needs no rounding
            np.full((3, 1), 2**-14, "float16") @ b
            b[0, column] = 1e-4
            with pytest.raises(FloatingPointError, match="underflow"):
                a @ b


@pytest.mark.parametrize("fault", ["over", "invalid", "under"])
def test_a_workers_error_reaches_the_caller_and_no_later_call(fault):
    a, b = spoiled("float32", fault, 400)
    clean = np.ones_like(a)
    with taking_all(), np.errstate(**{"all": "ignore", fault: "raise"}):
        for _ in range(10):
            with pytest.raises(FloatingPointError, match=fault):
                a @ b
            clean @ clean


def test_an_error_reaches_a_caller_with_a_small_stack():
    (a, b), outcomes = spoiled("float32", "over", 200), []
    before = threading.stack_size(32 * 1024)
    try:
        thread = threading.Thread(target=lambda: outcomes.append(seen(lambda: (a @ b).ndim)))
        with taking_all():
            thread.start()
            thread.join()
    finally:
        threading.stack_size(before)
    assert [text for _, text, *_ in outcomes[0][1]] == ["overflow encountered in matmul"]


def test_an_error_in_an_early_member_outlasts_the_later_ones():
    a = np.ones((3, 2, 4, 4), "float32")[:, :, :3]
    a[0, 0] = 1e30
    assert_unchanged(lambda: a @ np.full((3, 1, 4, 4), 1e30, "float32")[:, :, :, :2] > 0)


@pytest.mark.parametrize("mode", FLOAT_MODES)
def test_a_callers_own_float_mode_is_numpys_to_serve(mode):
    a = np.ones((500, 3, 3), "float32")
    with float_mode(mode):
        with cachegemm.accelerate():
            assert not runs_on_our_kernels(lambda: a @ a)
        with cachegemm.accelerate(mode="reproducible"):
            assert runs_on_our_kernels(lambda: a @ a)
