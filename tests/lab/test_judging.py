"""How times are taken and judged, and how a result is checked. The times here are made up."""

from types import SimpleNamespace

import numpy as np
import pytest
from support.data import ALL_TYPES, small

import cachegemm
from cachegemm.lab import _load, _memory, _timing, _verify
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


@pytest.mark.parametrize("times", [[1, 1, 77, 77, 90, 150], [0.5, 0.6, 1, 1, 1.7, 2]])
def test_rounds_that_disagree_get_no_verdict(times):
    assert _timing.compare(times, [1] * 6).verdict == "too noisy to tell"
    assert _timing.compare([1] * 6, times).verdict == "too noisy to tell"


def test_one_stray_round_does_not_spoil_a_verdict():
    assert _timing.compare([2] * 5 + [77], [1] * 6).verdict == "2.00x faster"


@pytest.mark.posix("imitates /proc/stat")
@pytest.mark.parametrize(
    ("threads", "others", "expected"), [(4, 0.3, 0), (4, 1, 1), (2, 2, 0), (2, 3, 3), (9, 0, 0)]
)
def test_other_programs_count_once_they_take_cpus_that_we_need(
    threads, others, expected, tmp_path, monkeypatch
):
    def after(seconds):
        """We use one CPU of four. A fifth is full, but not ours to use."""
        ticks = round(100 * seconds * (1 + others) / 8)
        lines = [f"cpu{x} {ticks} 0 {ticks} 7777 0 0 0 0" for x in range(4)]
        (tmp_path / "stat").write_text("\n".join([*lines, f"cpu4 {100 * seconds} 0 0 0", "intr 1"]))
        clock = SimpleNamespace(monotonic=lambda: seconds, process_time=lambda: seconds)
        monkeypatch.setattr(_load, "time", clock)

    monkeypatch.setattr(_load, "STATISTICS", tmp_path / "stat")
    monkeypatch.setattr(_load, "_allowed_cpus", lambda: {0, 1, 2, 3})
    monkeypatch.setattr(_load, "get_num_threads", lambda: threads)
    after(10)
    watch = _load.Watch()
    after(12)
    assert watch.crowding() == pytest.approx(expected)
    (tmp_path / "stat").unlink()
    assert _load.Watch().crowding() == 0


def test_calls_are_interleaved_in_alternating_order(monkeypatch):
    monkeypatch.setattr(_timing, "sample", lambda call: call() or 1.0)
    order = []
    _timing.interleave({(x, 0): lambda x=x: order.append(x) for x in "abc"}, silent)
    assert "".join(order) == "abccba" * 3


def test_timers_that_drop_out_take_no_more_turns():
    order = []
    timers = {x: lambda x=x: order.append(x) or len(order) for x in "abc"}
    chosen = iter(["abc", "ac", "abc", ""])
    times = _timing.take_turns(timers, 9, lambda _: next(chosen))
    assert "".join(order) == "abccbaacca"
    assert times == {"a": [1, 6, 7, 10], "b": [2, 5], "c": [3, 4, 8, 9]}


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
