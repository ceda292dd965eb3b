"""How times are taken and judged, and how a result is checked. The times here are made up."""

import numpy as np
import pytest
from support.data import ALL_TYPES, small

import cachegemm
from cachegemm.lab import _memory, _timing, _verify
from cachegemm.lab._report import silent


def noisy(seed, factor=1.0, noise=0.05, rounds=15):
    return factor * np.exp(np.random.default_rng(seed).normal(0, noise, rounds))


def test_noise_is_seldom_called_a_difference():
    verdicts = [_timing.compare(noisy(2 * x), noisy(2 * x + 1)).verdict for x in range(400)]
    assert verdicts.count("no difference") >= 0.95 * 400


def test_pairing_sees_through_a_drift_larger_than_the_difference():
    drift = noisy(0, noise=0.4)
    assert _timing.compare(1.1 * drift, drift).verdict == "1.10x faster"
    assert _timing.compare(drift, 1.1 * drift).verdict == "1.10x slower"


def test_a_steady_one_percent_or_too_few_rounds_is_no_difference():
    assert _timing.compare([1.01] * 15, [1] * 15).verdict == "no difference"
    assert _timing.compare([2] * 5, [1] * 5).verdict == "no difference"
    assert _timing.compare([2] * 6, [1] * 6).verdict == "2.00x faster"


def test_calls_are_interleaved_in_alternating_order(monkeypatch):
    monkeypatch.setattr(_timing, "sample", lambda call: call() or 1.0)
    order = []
    _timing.interleave({(x, 0): lambda x=x: order.append(x) for x in "abc"}, silent)
    assert "".join(order) == "abccba" * 3


def test_plateaus_are_found_despite_slopes_between_them():
    curve = [1.6, 1.7, 1.6, 1.7, 4.3, 4.4, 4.3, 6, 15, 17, 18, 19, 90, 130, 150, 160]
    assert _memory.plateaus(curve, 4) == [range(4), range(4, 8), range(8, 12), range(12, 16)]


@pytest.mark.parametrize(
    ("latencies", "ways"),
    [([1] * 8 + [5] * 8, 8), ([1, 4, 1, 1, 5, 5, 5], 4), ([1] * 16, None), ([5] * 16, None)],
)
def test_ways_are_where_the_latency_jumps_for_good(latencies, ways):
    assert _memory.last_below(latencies, 3) == ways


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
@pytest.mark.parametrize("corner", [(0, 0, 0), (-1, -1, -1)])
def test_the_check_passes_a_product_and_fails_a_wrong_corner(dtype, corner):
    a, b = small((9, 30, 7), dtype), small((7, 40), dtype, seed=1)
    c = cachegemm.gemm(a, b)
    assert _verify.is_product(a, b, c)
    c[corner] = c[corner] == 0
    assert not _verify.is_product(a, b, c)


def test_the_check_notices_a_lost_run_of_a_long_sum_and_a_nan():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 12, 200_000)).astype(np.float32)
    assert _verify.is_product(a, b.T, a @ b.T)
    assert not _verify.is_product(a, b.T, a[:, 256:] @ b.T[256:])
    assert not _verify.is_product(a, b.T, a @ b.T * np.float32("nan"))
